"""What a pod that holds devices costs as the node fills, and as it asks for more slots."""

import contextlib
import functools
import statistics
from collections.abc import Callable, Iterator
from typing import Any

import cni
import hosts
from kubelet import Node
from kubelet.pools import ETH, VFS, config, shared, sriov

from .cpu import children_seconds, process_seconds, wait_until_idle
from .place import CHAINED, PODS, RAILS, progress, sandbox_with_disk
from .report import Row, in_turns, median_ms, within

ROUNDS = 7
FEW_SLOTS, MANY_SLOTS = 100, 1000
NETWORK = {"name": "rails"}

# A pool, and how much of it gives a pod eight links.
KINDS = {
    "spread": (sriov(network=NETWORK), RAILS),
    "ordered": (sriov(allocation="ordered", network=NETWORK), RAILS),
    "bundle": (sriov(allocation="bundle", network=NETWORK), 1),
    "gpu": (sriov(allocation="gpu", network=NETWORK), RAILS),
    "shared": (shared(VFS, rdmaHcaMax=PODS, network=NETWORK), 1),
}

Costs = dict[str, float]


@contextlib.contextmanager
def _charged(costs: Costs, step: str, pid: int) -> Iterator[None]:
    """To the daemon and the CNI together."""
    before = process_seconds(pid) + children_seconds()
    yield
    costs[step] = process_seconds(pid) + children_seconds() - before


def _pod_costs(node: Node, runtime: Any, count: int, stays: bool) -> Costs:
    """A pod that does not stay is measured: each step then begins with an idle daemon."""
    costs: Costs = {}

    def step(name: str) -> contextlib.AbstractContextManager[None]:
        if not stays:
            wait_until_idle(node.daemon.pid)
        return _charged(costs, name, node.daemon.pid)

    with step("`Allocate`"):
        pod = node.kubelet.admit({VFS: count})
    sandbox = runtime.pod(pod.name, **pod.identity)
    with step("ADD"):
        sandbox.add(CHAINED, ifname="eth0")
    with step("`PreStartContainer`"):
        node.kubelet.start_pod(pod)
    if not stays:
        if len(sandbox.links()) != RAILS:
            raise RuntimeError(f"ADD left {sandbox.links()}")
        sandbox.delete(CHAINED, ifname="eth0")
        node.kubelet.delete(pod)
    return costs


def first_and_last(kind: str, pod_costs: Callable[[bool], Costs]) -> Iterator[Row]:
    def medians() -> Costs:
        samples = [pod_costs(False) for _ in range(ROUNDS)]
        return {step: statistics.median(each[step] for each in samples) for step in samples[0]}

    first = medians()
    for _ in range(PODS - 1):
        pod_costs(True)
    last = medians()
    for step in first:
        ms = {"ours": 1000 * last[step], "floor": 1000 * first[step]}
        work = f"CPU for {step} of pod {PODS}, {kind} (floor: the first)"
        yield Row.of(work, "ms", ms, within(1.5, ms))


def fill_rows(kind: str) -> Iterator[Row]:
    progress(f"{PODS} pods of a {kind} pool")
    pool, count = KINDS[kind]
    with sandbox_with_disk() as sandbox, Node(sandbox) as node:
        runtime = cni.Runtime(sandbox)
        node.show_logs = False
        node.host = runtime.build(hosts.rail_host, rails=RAILS, vfs=0 if kind == "shared" else PODS)
        node.start(config(pool)).wait_for(VFS, PODS * count)
        yield from first_and_last(f"`{kind}`", functools.partial(_pod_costs, node, runtime, count))


def slot_rows() -> Iterator[Row]:
    progress(f"{MANY_SLOTS:,} slots in one pod")
    with sandbox_with_disk() as sandbox, Node(sandbox) as node:
        node.show_logs = False
        node.build(hosts.rail_host, rails=RAILS)
        kubelet = node.start(config(shared(allocation="gpu", rdmaHcaMax=MANY_SLOTS)))

        def run(count: int) -> float:
            before = wait_until_idle(node.daemon.pid, 0.2)
            kubelet.delete(kubelet.run({ETH: count}))
            return process_seconds(node.daemon.pid) - before

        sides = {"ours": lambda: run(MANY_SLOTS), "floor": lambda: run(FEW_SLOTS)}
        ms = median_ms(in_turns(ROUNDS, sides))
    work = f"Daemon CPU for a pod with {MANY_SLOTS:,} `gpu` slots (floor: {FEW_SLOTS})"
    yield Row.of(work, "ms", ms, within(12, ms))
