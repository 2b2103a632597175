"""A routed fabric in place of the rails' wires: a leaf for each rail, and a spine between them.

Each NIC has a link of its own to its leaf, so no frame passes from one node to another.
"""

import contextlib
import ipaddress
import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lab import network
from lab.process import run, wait_for


@dataclass(frozen=True)
class Router:
    """A network namespace, which lasts as long as this process."""

    pid: int

    def run(self, *command: str, stdin: str = "") -> str:
        return run("nsenter", "--net", f"--target={self.pid}", *command, stdin=stdin)

    def ip(self, *commands: str) -> None:
        self.run("ip", "-batch", "-", stdin="\n".join(commands))

    def received_bytes(self) -> int:
        links = json.loads(self.run("ip", "-json", "-statistics", "link"))
        return sum(link["stats64"]["rx"]["bytes"] for link in links)


@contextlib.contextmanager
def _router() -> Iterator[Router]:
    def has_its_namespace() -> bool:
        return Path(f"/proc/{holder.pid}/comm").read_text() == "cat\n"

    with subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE) as holder:
        wait_for("a router's namespace", has_its_namespace)
        router = Router(holder.pid)
        # The filter drops a packet that leaves a pod on another rail than its source address's.
        settings = ("ipv4/ip_forward", "ipv6/conf/all/forwarding", "ipv4/conf/all/rp_filter")
        script = "".join(f"echo 1 >/proc/sys/net/{setting};" for setting in settings)
        router.run("sh", "-ec", f"{script} echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad")
        yield router


@dataclass(frozen=True)
class Fabric:
    spine: Router
    leaves: dict[int, Router]

    def add_gateway(self, node: int, rail: int, gateway: str) -> None:
        """Gives the leaf's port towards that NIC an address, such as 172.16.0.1/31."""
        interface = ipaddress.ip_interface(gateway)
        self.leaves[rail].ip(f"address add {interface} dev node{node}")
        leaf = _uplink(rail, 2)[interface.version]
        self.spine.ip(f"route add {interface.network} via {leaf}")


def _uplink(rail: int, end: int) -> dict[int, str]:
    """By IP version, the address of the spine (1) or the leaf (2) on the link between them."""
    return {4: f"198.51.100.{4 * rail + end}", 6: f"2001:db8:ffff:{rail}::{end}"}


def _connect_leaf(spine: Router, leaf: Router, rail: int) -> None:
    spine.ip(f"link add leaf{rail} type veth peer name spine netns {leaf.pid}")
    for router, name, end in ((spine, f"leaf{rail}", 1), (leaf, "spine", 2)):
        own = _uplink(rail, end)
        router.ip(
            f"link set {name} up",
            f"address add {own[4]}/30 dev {name}",
            f"address add {own[6]}/64 dev {name}",
        )
    leaf.ip(*(f"route add default via {address}" for address in _uplink(rail, 1).values()))


@contextlib.contextmanager
def _cabled(leaf: Router, node: int, rail: int) -> Iterator[None]:
    """The tap must stay in the lab's namespace, so a bridge joins it to the leaf's port."""
    cable, port, tap = f"cable{node}-{rail}", f"leaf{rail}-{node}", network.tap(node, rail)
    commands = [
        f"link add {cable} type bridge mcast_snooping 0",
        f"link add {port} master {cable} type veth peer name node{node} netns {leaf.pid}",
        f"link set {tap} master {cable}",
    ]
    for name in (cable, port):
        commands += [f"link set {name} addrgenmode none", f"link set {name} up"]
    try:
        run("ip", "-batch", "-", stdin="\n".join(commands))
        leaf.ip(f"link set node{node} up")
        yield
    finally:
        undo = (f"link set {tap} master wire{rail}", f"link delete {cable}", f"link delete {port}")
        run("ip", "-batch", "-", stdin="\n".join(undo))


@contextlib.contextmanager
def fabric(nics: tuple[int, ...] = network.RAILS) -> Iterator[Fabric]:
    with contextlib.ExitStack() as stack:
        spine = stack.enter_context(_router())
        leaves = {rail: stack.enter_context(_router()) for rail in nics}
        for rail, leaf in leaves.items():
            _connect_leaf(spine, leaf, rail)
            for node in network.NODES:
                stack.enter_context(_cabled(leaf, node, rail))
        yield Fabric(spine, leaves)
