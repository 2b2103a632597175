"""How soon the kubelet hears of a change. Our daemon alone: the peers do not follow most."""

import random
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import hosts
from kubelet import Node, wait_until
from kubelet.pools import VFS, config, sriov

from .place import RAILS, progress, sandbox_with_disk
from .plugins import SMALL
from .report import VERDICTS, markdown

VFS_PER_RAIL = SMALL // RAILS


def _until_listed(node: Node, change: Callable[[], object], healthy: int) -> float:
    """The seconds from the end of the change to the list that shows it."""
    resource = node.kubelet.resources[VFS]
    lists = len(resource.lists)
    change()
    changed = time.monotonic()
    wait_until(lambda: len(resource.lists) > lists, "another list")
    return max(0, node.kubelet.wait_for(VFS, healthy).listed_at - changed)


def _row(change: str, seconds: list[float], limit: int) -> list[str]:
    figures = [f"{value:.2f} s" for value in (statistics.median(seconds), max(seconds))]
    return [change, *figures, f"{limit} s", VERDICTS[max(seconds) <= limit]]


def _changes(node: Node) -> Iterator[list[str]]:
    def add_vfs(more: int) -> float:
        pf = node.host.pfs[0]
        return _until_listed(node, lambda: pf.set_num_vfs(VFS_PER_RAIL + more), SMALL + more)

    yield _row("VFs made or removed", [add_vfs(more) for more in (1, 2, 3, 1, 0)], 2)

    def edit(rails: int) -> float:
        edited = config(sriov(rails=[str(n + 1) for n in range(rails)]))
        return _until_listed(node, lambda: node.write_config(edited), rails * VFS_PER_RAIL)

    yield _row("Config edited", [edit(rails) for rails in (1, 2, 3, 4, RAILS)], 2)


def _ports(node: Node) -> Iterator[list[str]]:
    """A generated port raises no event, which is the slower case and InfiniBand's."""

    def set_ports(pfs: list[Any], state: str, healthy: int) -> float:
        time.sleep(random.random())  # anywhere in the daemon's one-second round
        return _until_listed(node, lambda: [pf.set_port(state) for pf in pfs], healthy)

    pfs = node.host.pfs[:3]
    down = [set_ports([pf], "DOWN", SMALL - n * VFS_PER_RAIL) for n, pf in enumerate(pfs, 1)]
    yield _row("Port dies", down, 2)
    yield _row("Port returns", [set_ports(pfs, "ACTIVE", SMALL)], 10)


def _rows() -> Iterator[list[str]]:
    progress("reactions")
    for registry in (False, True):
        with sandbox_with_disk() as sandbox, Node(sandbox) as node:
            node.show_logs = False
            node.build(hosts.rail_host, rails=RAILS, vfs=VFS_PER_RAIL)
            node.start(config(sriov()), registry=registry).wait_for(VFS, SMALL)
            seconds = [_until_listed(node, node.kubelet.restart, SMALL) for _ in range(5)]
            way = "plugins_registry" if registry else "Register"
            yield _row(f"Kubelet restarts, `{way}`", seconds, 1)
            if registry:
                yield from _changes(node)
                yield from _ports(node)


def table() -> str:
    heading = [f"Change, on {SMALL} VFs", "Median", "Slowest", "Limit", "Met"]
    return markdown([heading, ["---", "---:", "---:", "---:", "---"], *_rows()])
