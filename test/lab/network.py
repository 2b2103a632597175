"""The lab's private network namespace and its wires.

A wire is a bridge with a tap for each node. One joins the nodes to the control plane, and each rail
has its own, so no frame passes from one rail to another.
"""

import contextlib
import ctypes
import os
from collections.abc import Iterator
from pathlib import Path

from lab.process import LabError, run

CONTROL_PLANE_ADDRESS = "192.0.2.1"
# The address of the service "kubernetes". The lab has no proxy, so the control plane has it itself.
API_SERVICE_ADDRESS = "10.96.0.1"
NODES = (1, 2)
RAILS = (1, 2, 3)
# A fourth NIC, with a wire and no GPU. A node shows it only while a test asks for it.
SPARE = 4
NICS = (*RAILS, SPARE)
# The number of the wire that is no rail.
MANAGEMENT = 0

_LARGEST_MTU = 9216
_CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


def node_address(node: int) -> str:
    return f"192.0.2.{node + 1}"


def tap(node: int, wire: int) -> str:
    return f"node{node}port{wire}"


def _check(status: int) -> None:
    if status:
        raise LabError(f"cannot change network namespace: {os.strerror(ctypes.get_errno())}")


@contextlib.contextmanager
def _returning() -> Iterator[None]:
    with open("/proc/thread-self/ns/net") as original:
        try:
            yield
        finally:
            _libc.setns(original.fileno(), _CLONE_NEWNET)


@contextlib.contextmanager
def created() -> Iterator[None]:
    """Moves this thread, and what it starts, into a new namespace."""
    with _returning():
        _check(_libc.unshare(_CLONE_NEWNET))
        commands = ["link set lo up"]
        for wire in (MANAGEMENT, *NICS):
            commands += _wire_commands(wire)
        commands.append(f"address add {CONTROL_PLANE_ADDRESS}/24 dev wire{MANAGEMENT}")
        commands.append(f"address add {API_SERVICE_ADDRESS}/32 dev lo")
        for node in NODES:
            commands.append(f"route add 10.244.{node}.0/24 via {node_address(node)}")
        run("ip", "-batch", "-", stdin="\n".join(commands))
        yield


def _wire_commands(wire: int) -> list[str]:
    # A bridge with no address of its own takes a port's, and changes it as ports come and go.
    commands = [f"link add wire{wire} address 02:00:00:00:00:0{wire} type bridge mcast_snooping 0"]
    taps = [tap(node, wire) for node in NODES]
    for name in taps:
        commands.append(f"tuntap add {name} mode tap")
        commands.append(f"link set {name} mtu {_LARGEST_MTU} master wire{wire}")
    for name in (f"wire{wire}", *taps):
        # Without a link-local address, this namespace sends nothing of its own on a rail.
        commands += [f"link set {name} addrgenmode none", f"link set {name} up"]
    return commands


@contextlib.contextmanager
def recabled(node: int, wires: dict[int, int]) -> Iterator[None]:
    """Plugs the NICs of those rails into other rails' wires, for the length of the block."""
    try:
        for rail, wire in wires.items():
            run("ip", "link", "set", tap(node, rail), "master", f"wire{wire}")
        yield
    finally:
        for rail in wires:
            run("ip", "link", "set", tap(node, rail), "master", f"wire{rail}")


@contextlib.contextmanager
def joined(pid: int) -> Iterator[None]:
    """Moves this thread, and what it starts, into the namespace of a running lab."""
    with _returning(), Path(f"/proc/{pid}/ns/net").open() as namespace:
        _check(_libc.setns(namespace.fileno(), _CLONE_NEWNET))
        yield
