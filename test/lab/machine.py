"""An emulated machine: three rails, each a PCIe switch with an SR-IOV NIC and a stand-in GPU."""

import json
import socket
from contextlib import AbstractContextManager
from pathlib import Path

from lab import network
from lab.process import PATIENCE, LabError, program, service

RAILS = network.RAILS

# Defences and self-tests that cost emulated instructions are off.
_KERNEL_ARGUMENTS = """
    console=ttyS0 loglevel=5 panic=0 no_timer_check tsc=reliable nowatchdog
    mitigations=off nokaslr norandmaps init_on_alloc=0 randomize_kstack_offset=off
    hardened_usercopy=off audit=0 lsm=capability cryptomgr.notests rcupdate.rcu_expedited=1
""".split()


def _monitor_address(node: int) -> tuple[str, int]:
    return ("127.0.0.1", 4443 + node)


def _cable(node: int, wire: int) -> str:
    return f"-netdev tap,id=wire{wire},ifname={network.tap(node, wire)},script=no,downscript=no"


def _rail_devices(node: int, rail: int) -> list[str]:
    port = f"xio3130-downstream,bus=switch{rail},chassis={rail}"
    gpu = [f"-device bochs-display,bus=gpu-port{rail},vgamem=4M,romfile="]
    return [
        f"-device pcie-root-port,id=root{rail},chassis={rail},slot=0",
        f"-device x3130-upstream,id=switch{rail},bus=root{rail}",
        f"-device {port},slot=1,id=nic-port{rail}",
        f"-device {port},slot=2,id=gpu-port{rail}",
        # With offloads, a tap would hand the other node packets that no wire could carry.
        f"{_cable(node, rail)},vnet_hdr=off",
        f"-device igb,id=nic{rail},bus=nic-port{rail},netdev=wire{rail}"
        f",mac=52:54:00:00:0{node}:0{rail},romfile=",
        *(gpu if rail in RAILS else []),
    ]


def running(node: int, kernel: Path, disk: Path, logs: Path) -> AbstractContextManager[None]:
    host, port = _monitor_address(node)
    options = [
        # A plain processor model: wide vector instructions are slow to emulate.
        "-M q35 -accel tcg,thread=multi -cpu Nehalem -smp 2",
        # With 3 GiB the firmware runs out of 32-bit addresses for the switches, and hangs.
        "-m 2560M -nodefaults -display none",
        f"-qmp tcp:{host}:{port},server=on,wait=off",
        _cable(node, network.MANAGEMENT),
        f"-device virtio-net-pci,netdev=wire{network.MANAGEMENT},romfile="
        f",mac=52:54:00:00:0{node}:00",
        *(option for rail in network.NICS for option in _rail_devices(node, rail)),
    ]
    # The kernel passes a setting that it does not know to init, as a variable.
    arguments = " ".join([*_KERNEL_ARGUMENTS, f"lab_node={node}"])
    return service(
        logs / "qemu.log",
        program("qemu-system-x86_64"),
        *" ".join(options).split(),
        *("-kernel", kernel / "vmlinuz", "-initrd", disk / "initramfs"),
        *("-append", arguments, "-serial", f"file:{logs}/console.log"),
        *("-drive", f"file={disk}/root.img,format=raw,if=virtio,snapshot=on,cache=unsafe"),
    )


def _monitor(node: int, command: str, **arguments: object) -> None:
    address = _monitor_address(node)
    with socket.create_connection(address, PATIENCE) as link, link.makefile("r") as lines:
        answers = (answer for answer in map(json.loads, lines) if "event" not in answer)
        next(answers)
        for request in (
            {"execute": "qmp_capabilities"},
            {"execute": command, "arguments": arguments},
        ):
            link.sendall(json.dumps(request).encode())
            if error := next(answers).get("error"):
                raise LabError(f"QEMU refused {command}: {error['desc']}")


def set_link(rail: int, up: bool, node: int = 1) -> None:
    """Plugs in or pulls a rail's cable."""
    _monitor(node, "set_link", name=f"nic{rail}", up=up)


def reset(node: int) -> None:
    """Presses the reset button."""
    _monitor(node, "system_reset")
