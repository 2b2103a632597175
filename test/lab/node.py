"""A root shell on an emulated node, and what tests do there.

Everything here acts on the first node, except in a `with node.on(2)` block.
"""

import contextlib
import contextvars
import hashlib
import ipaddress
import json
import re
import shlex
import socket
import subprocess
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from lab import machine, network, platform
from lab.process import PATIENCE, LabError, Result, T, output_of, side_by_side, wait_for

CNI_BIN = platform.CURRENT.cni_bin
CNI_CONFIG = platform.CURRENT.cni_config
CLUSTER_NETWORK = f"{CNI_CONFIG}/10-cluster.conflist"
RDMA_MODULES = "rdma_rxe rdma_ucm ib_umad ib_uverbs"

_AGENT_PORT = 7000
_PCI = "/sys/bus/pci"
_current = contextvars.ContextVar("node", default=1)


@contextlib.contextmanager
def on(node: int) -> Iterator[None]:
    token = _current.set(node)
    try:
        yield
    finally:
        _current.reset(token)


def number() -> int:
    return _current.get()


def name() -> str:
    """The node's name in Kubernetes."""
    return f"node{number()}"


def number_of(name: str) -> int:
    return int(name.removeprefix("node"))


def on_each(nodes: Iterable[int], work: Callable[[], T]) -> list[T]:
    """Does the work on those nodes at the same time."""

    def there(node: int) -> T:
        with on(node):
            return work()

    return side_by_side(there, nodes)


def attempt(script: str, stdin: bytes = b"", timeout: float = PATIENCE) -> Result:
    """Runs a script under `sh -e`. What it leaves running must not keep its output open."""
    line = script.replace("\\", "\\\\").replace("\n", "\\n") + "\n"
    agent = (network.node_address(number()), _AGENT_PORT)
    with socket.create_connection(agent, timeout=2) as link:
        link.settimeout(timeout)
        link.sendall(line.encode() + stdin)
        link.shutdown(socket.SHUT_WR)
        with link.makefile("rb") as stream:
            answer = stream.read().decode(errors="replace").rsplit("\0", 2)
    if len(answer) != 3:
        raise LabError(f"the node hung up during: {script}")
    return subprocess.CompletedProcess(script, int(answer[1]), answer[0], answer[2])


def run(script: str, stdin: bytes = b"") -> str:
    return output_of(attempt(script, stdin))


def write(path: str, content: bytes | str | Path, mode: int = 0o644) -> None:
    """Replaces a file atomically, with the given content or that of a local file."""
    if isinstance(content, Path):
        content = content.read_bytes()
    folder, target = shlex.quote(str(PurePosixPath(path).parent)), shlex.quote(path)
    run(
        f"install -D -m {mode:o} /dev/null {folder}/.new; cat >{folder}/.new;"
        f" mv {folder}/.new {target}",
        content.encode() if isinstance(content, str) else content,
    )


def files(*folders: str) -> list[str]:
    """The files and links below those of the folders that exist."""
    return sorted(attempt(f"find {shlex.join(folders)} ! -type d").stdout.splitlines())


def import_image(archive: Path) -> None:
    run(platform.CURRENT.import_image, archive.read_bytes())


def update_image(archive: Path) -> str:
    """Imports the archive unless it equals the last one of that name. Returns its hash."""
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    stamp = f"/var/lib/lab-images/{archive.name}"
    if attempt(f"cat {shlex.quote(stamp)}").stdout != digest:
        import_image(archive)
        write(stamp, digest)
    return digest


def wait_for_boot() -> None:
    wait_for("the node to boot", lambda: attempt("true").returncode == 0)
    wait_for_rdma_devices()
    wait_for_runtime()


def wait_for_runtime() -> None:
    probe = platform.CURRENT.probe
    wait_for("the runtime", lambda: attempt(probe).returncode == 0, interval=1)


def reboot() -> None:
    """Resets the machine with no shutdown, so nothing is torn down."""
    run("sync")
    machine.reset(number())
    wait_for_boot()


@contextlib.contextmanager
def stopped(service: str) -> Iterator[None]:
    """Kills the "kubelet" or the "runtime", and keeps it down for the length of the block."""
    run(f": >/run/lab/hold-{service}; read pid </run/lab/{service}.pid; kill -KILL $pid")
    try:
        yield
    finally:
        run(f"rm -f /run/lab/hold-{service}")


def pf(rail: int) -> str:
    return f"ens{rail}f0"


def pf_address(rail: int) -> str:
    """Each rail takes four buses: two for its switch, one for the NIC and one for the GPU."""
    return f"0000:{4 * rail - 1:02x}:00.0"


def pf_folder(rail: int) -> str:
    return f"{_PCI}/devices/{pf_address(rail)}"


def unbind(pci_address: str) -> None:
    driver = f"{_PCI}/devices/{pci_address}/driver"
    run(f"[ ! -e {driver} ] || echo {pci_address} >{driver}/unbind")


def bind(pci_address: str) -> None:
    run(f"echo {pci_address} >{_PCI}/drivers_probe")


@dataclass(frozen=True)
class Function:
    """A rail's PF, or one of its VFs. The names are those that it has on Ethernet."""

    rail: int
    vf: int | None
    pci_address: str

    @property
    def _suffix(self) -> str:
        return "" if self.vf is None else f"v{self.vf}"

    @property
    def netdev(self) -> str:
        return pf(self.rail) + self._suffix

    @property
    def rdma_device(self) -> str:
        return f"roce{self.rail}{self._suffix}"


def functions() -> dict[str, Function]:
    """Every PF and VF by its PCI address, wherever its netdev is."""
    present = run(f"ls {_PCI}/devices").split()
    found = [Function(nic, None, pf_address(nic)) for nic in network.NICS]
    found = [function for function in found if function.pci_address in present]
    script = f"""
        for link in {_PCI}/devices/*/virtfn*; do
            [ ! -e $link ] || {{ cd -P $link; echo $link ${{PWD##*/}}; }}
        done
    """
    rails = {function.pci_address: function.rail for function in found}
    for parent, vf, pci in re.findall(r"([^/]+)/virtfn(\d+) (\S+)", run(script)):
        found.append(Function(rails[parent], int(vf), pci))
    return {function.pci_address: function for function in found}


def gpus() -> dict[int, str]:
    """The PCI address of each rail's stand-in GPU."""
    return dict(zip(machine.RAILS, run("ls /proc/driver/nvidia/gpus").split(), strict=True))


def links() -> dict[str, Any]:
    """`ip -details link` of the node's own namespace, by name."""
    return {link["ifname"]: link for link in json.loads(run("ip -json -details link"))}


def rdma_devices() -> list[str]:
    return run("ls /sys/class/infiniband").split()


def rdma_packets() -> dict[str, int]:
    """How many packets each RDMA device has received."""
    lines = run("cd /sys/class/infiniband; grep -H . */ports/1/hw_counters/rcvd_pkts").split()
    return {line.partition("/")[0]: int(line.partition(":")[2]) for line in lines}


def ipv4_gids(device: str) -> dict[int, str]:
    """The addresses in a device's GID table, by index. Soft-RoCE has only RoCE v2 entries."""
    table = run(f"cd /sys/class/infiniband/{device}/ports/1/gids; grep -H :ffff: * || true")
    rows = (line.split(":", 1) for line in table.split())
    gids = {int(index): ipaddress.IPv6Address(gid).ipv4_mapped for index, gid in rows}
    return {index: str(gids[index]) for index in sorted(gids) if gids[index]}


def vf_counts() -> list[int]:
    paths = (f"{pf_folder(rail)}/sriov_numvfs" for rail in machine.RAILS)
    return [int(count) for count in run(f"cat {' '.join(paths)}").split()]


def wait_for_rdma_devices() -> None:
    """Waits until every Ethernet PF and VF has its RDMA device, and the PFs are active."""
    script = """
        for function in /sys/bus/pci/drivers/igb/0*; do
            read state <$(echo $function/infiniband/*/ports/1/state)
            [ "$state" = "4: ACTIVE" ]
            for vf in $function/virtfn*; do [ ! -e $vf ] || [ -e $vf/infiniband_verbs ]; done
        done
    """
    wait_for("the RDMA devices", lambda: attempt(script).returncode == 0)


def unload_rdma_modules() -> None:
    """The kernel lists the newest module first, so each comes before those that it needs."""
    run("""
        for module in $(cut -d ' ' -f 1 /proc/modules); do
            [ ! -e /sys/module/ib_core/holders/$module ] || rmmod $module
        done
        rmmod ib_core
    """)


def set_vf_counts(*counts: int) -> None:
    """Gives each rail that many VFs, as an administrator would."""
    for rail, old, new in zip(machine.RAILS, vf_counts(), counts, strict=True):
        if old != new:
            path = f"{pf_folder(rail)}/sriov_numvfs"
            run(f"echo 0 >{path}; echo {new} >{path}")
    wait_for_rdma_devices()


def _set_rdma_namespace_mode(mode: str) -> None:
    """The kernel refuses while any pod's namespace exists, and those die in the background."""
    command = f"rdma system set netns {mode}"
    wait_for(command, lambda: attempt(command).returncode == 0)


@contextlib.contextmanager
def exclusive_mode() -> Iterator[None]:
    """Gives each RDMA device to one network namespace, for the length of the block."""
    _set_rdma_namespace_mode("exclusive")
    try:
        yield
    finally:
        _set_rdma_namespace_mode("shared")


@contextlib.contextmanager
def background(name: str, command: str) -> Iterator[int]:
    """Runs a program on the node for the length of the block, and gives its process ID.

    It logs to /var/log/<name>.log.
    """
    pid = int(run(f"{command} </dev/null >/var/log/{name}.log 2>&1 & echo $!"))
    try:
        yield pid
    finally:
        run(f"kill {pid} || cat /var/log/{name}.log >&2; while kill -0 {pid}; do sleep 0.2; done")
