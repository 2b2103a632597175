"""A node with four NICs in legacy mode, and the real Open vSwitch."""

import contextlib
import json
from collections.abc import Iterator

from lab import network, node
from lab.process import wait_for

_RUN = "/var/run/openvswitch"
_DATABASE = "/etc/openvswitch/conf.db"
_SERVERS = {"ovsdb-server": f"{_DATABASE} --remote=punix:{_RUN}/db.sock", "ovs-vswitchd": ""}


def start_ovs() -> None:
    """Bridges and ports that the database has come back."""
    node.run(f"""
        modprobe openvswitch
        mkdir -p {_RUN}
        [ -e {_DATABASE} ] || ovsdb-tool create {_DATABASE}
    """)
    for server, arguments in _SERVERS.items():
        node.run(f"{server} {arguments} --pidfile --detach --log-file </dev/null >/dev/null 2>&1")
    node.run("ovs-vsctl init")


def signal_ovs(server: str, signal: str) -> None:
    node.run(f"read pid <{_RUN}/{server}.pid; kill -{signal} $pid")


def _kill_ovs() -> None:
    for server in _SERVERS:
        signal_ovs(server, "KILL")
    node.run(f"for pid in $(cat {_RUN}/*.pid); do while kill -0 $pid; do sleep 0.2; done; done")


@contextlib.contextmanager
def ovs_stopped() -> Iterator[None]:
    _kill_ovs()
    try:
        yield
    finally:
        start_ovs()


def bridges() -> dict[str, list[str]]:
    """Each bridge's ports, but for its own."""
    script = "for name in $(ovs-vsctl list-br); do echo $name $(ovs-vsctl list-ports $name); done"
    return {name: ports for name, *ports in map(str.split, node.run(script).splitlines())}


def switched_bytes(bridge: str) -> int:
    total = node.run(f"ovs-ofctl dump-aggregate {bridge}")
    return int(total.partition("byte_count=")[2].split()[0])


def kill_cni_once_it_has_a_port() -> None:
    """Ends the runtime's call of rdma-cni as soon as a representor is in the database."""
    node.run("""
        until ovs-vsctl --bare --columns=name list port | grep -q 'f0r[0-9]'; do sleep 0.1; done
        read runtime </run/lab/runtime.pid
        for child in $(cat /proc/$runtime/task/*/children); do
            ! grep -q '^rdma-cni' /proc/$child/comm || { kill -KILL $child; exit 0; }
        done
        exit 1
    """)


def representor(function: node.Function) -> str:
    return f"{node.pf(function.rail)}r{function.vf}"


def _devlink(command: str) -> dict[str, object]:
    (answer,) = json.loads(node.run(f"devlink --json dev {command}")).values()
    return dict(answer)


def mode(nic: int) -> str:
    (device,) = _devlink(f"eswitch show pci/{node.pf_address(nic)}").values()
    assert isinstance(device, dict)
    return str(device["mode"])


def parameter(nic: int, name: str) -> object:
    (found,) = _devlink(f"param show pci/{node.pf_address(nic)} name {name}").values()
    assert isinstance(found, list)
    return found[0]["values"][0]["value"]


def reload_driver(nic: int) -> None:
    """The PF comes back in legacy mode, with its default parameters and no VFs."""
    node.run(f"echo 0 >{node.pf_folder(nic)}/sriov_numvfs")
    node.unbind(node.pf_address(nic))
    node.bind(node.pf_address(nic))


def show_spare_nic() -> None:
    node.run("echo 1 >/sys/bus/pci/rescan")
    wait_for("the fourth NIC", lambda: node.pf(network.SPARE) in node.links())


def set_up() -> None:
    show_spare_nic()
    for nic in network.NICS:
        reload_driver(nic)
    node.wait_for_rdma_devices()
    start_ovs()


def tear_down() -> None:
    for name in bridges():
        node.run(f"ovs-vsctl del-br {name}")
    _kill_ovs()
    node.run(f"rm -r {_DATABASE} {_RUN}; rmmod openvswitch")
    for nic in network.NICS:
        reload_driver(nic)
    node.run(f"echo 1 >{node.pf_folder(network.SPARE)}/remove")
    node.wait_for_rdma_devices()
