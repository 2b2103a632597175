"""What a pod that holds devices costs as the node fills, and as it asks for more slots."""

import contextlib
import statistics
from collections.abc import Iterator
from typing import Any

import cni
import hosts
from apiserver.cluster import start_with_cluster
from kubelet import Claim, Container, Node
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
    "dra": (sriov(api="dra", allocation="bundle", network=NETWORK), 1),
}

Costs = dict[str, float]


@contextlib.contextmanager
def _charged(costs: Costs, step: str, pid: int) -> Iterator[None]:
    """To the daemon and the CNI together."""
    before = process_seconds(pid) + children_seconds()
    yield
    costs[step] = process_seconds(pid) + children_seconds() - before


def _pod_costs(node: Node, runtime: Any, kind: str, stays: bool) -> Costs:
    """A pod that does not stay is measured: each step then begins with an idle daemon."""
    costs: Costs = {}
    count = KINDS[kind][1]

    def step(name: str) -> contextlib.AbstractContextManager[None]:
        if not stays:
            wait_until_idle(node.daemon.pid)
        return _charged(costs, name, node.daemon.pid)

    if kind == "dra":
        pod = node.kubelet.admit([Container({}, claims=[Claim({"nics": (VFS, count)})])])
        with step("`NodePrepareResources`"):
            node.kubelet.dra.prepare(pod)
    else:
        with step("`Allocate`"):
            pod = node.kubelet.admit({VFS: count})
    sandbox = runtime.pod(pod.name, **pod.identity)
    with step("ADD"):
        sandbox.add(CHAINED, ifname="eth0")
    with contextlib.nullcontext() if kind == "dra" else step("`PreStartContainer`"):
        node.kubelet.start_pod(pod)
    if not stays:
        if len(sandbox.links()) != RAILS:
            raise RuntimeError(f"ADD left {sandbox.links()}")
        sandbox.delete(CHAINED, ifname="eth0")
        node.kubelet.delete(pod)
    return costs


def _median_costs(node: Node, runtime: Any, kind: str) -> Costs:
    samples = [_pod_costs(node, runtime, kind, stays=False) for _ in range(ROUNDS)]
    return {step: statistics.median(each[step] for each in samples) for step in samples[0]}


def fill_rows(kind: str) -> Iterator[Row]:
    progress(f"{PODS} pods of a {kind} pool")
    pool, count = KINDS[kind]
    with sandbox_with_disk() as sandbox, Node(sandbox) as node:
        runtime = cni.Runtime(sandbox)
        node.show_logs = False
        node.host = runtime.build(hosts.rail_host, rails=RAILS, vfs=0 if kind == "shared" else PODS)
        if kind == "dra":
            start_with_cluster(node, config(pool))[0].wait_for_driver()
        else:
            node.start(config(pool)).wait_for(VFS, PODS * count)
        first = _median_costs(node, runtime, kind)
        for _ in range(PODS - 1):
            _pod_costs(node, runtime, kind, stays=True)
        last = _median_costs(node, runtime, kind)
    for step in first:
        ms = {"ours": 1000 * last[step], "floor": 1000 * first[step]}
        work = f"CPU for {step} of pod {PODS}, `{kind}` (floor: the first)"
        yield Row.of(work, "ms", ms, within(1.5, ms))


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
