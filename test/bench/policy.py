"""How long the rail policy takes to make VFs, on modelled adapters whose probes are slow."""

import time
from collections.abc import Iterator

import hosts
from hosts.driver import MODELLED, Driver
from kubelet import Node
from kubelet.pools import VFS, config, rail, sriov

from .place import RAILS, progress, sandbox_with_disk
from .report import Row, in_turns, median_ms, within

VFS_PER_RAIL = 16
PROBE_SECONDS = 0.2
ROUNDS = 3


def _until_offered(rails: int) -> float:
    with sandbox_with_disk() as sandbox, Node(sandbox) as node:
        host = node.build(hosts.rail_host, rails=rails)
        sandbox.add_links(host.netdevs.values())
        node.program, node.show_logs = MODELLED, False
        listed = [rail(str(n), pf, numVfs=VFS_PER_RAIL) for n, pf in enumerate(host.pfs, 1)]
        with Driver(host) as driver:
            driver.before = lambda what, _: time.sleep(PROBE_SECONDS * (what == "probe"))
            kubelet = node.start_kubelet()
            began = time.monotonic()
            node.start_daemon(config(sriov(), rails=listed))
            return kubelet.wait_for(VFS, rails * VFS_PER_RAIL, timeout=120).listed_at - began


def rows() -> Iterator[Row]:
    progress("the rail policy")
    sides = {"ours": lambda: _until_offered(RAILS), "floor": lambda: _until_offered(1)}
    ms = median_ms(in_turns(ROUNDS, sides))
    work = f"The rail policy makes {RAILS} rails of {VFS_PER_RAIL} VFs (floor: one rail)"
    yield Row.of(work, "ms", ms, within(1.5, ms))
