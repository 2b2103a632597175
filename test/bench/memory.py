"""The daemon's memory on its first start, and at its limits."""

import contextlib
import re
import socket
from collections.abc import Iterator
from pathlib import Path

import hosts
from apiserver.cluster import start_with_cluster
from kubelet import Claim, Container, Node
from kubelet.daemon import METRICS_PORT, Config
from kubelet.pools import VFS, config, shared, sriov

from .cpu import wait_until_idle
from .place import RAILS, progress, sandbox_with_disk
from .plugins import LARGE, PEER_CONFIG
from .report import Row, at_most

VALUES = Path(__file__).parents[2] / "deploy/helm/values.yaml"
SHARED_POOLS, SLOTS = 10, 10000
COUNTERS = 41  # with those of a generated port, as many as a ConnectX has
SCRAPERS = 128


def _resident_row(work: str, node: Node, limit: int) -> Row:
    """After a rescan, since memory peaks once two snapshots have met."""
    wait_until_idle(node.daemon.pid, 2)
    before = node.daemon.status_kib("VmRSS")
    node.settle()
    wait_until_idle(node.daemon.pid, 2)
    mib = max(before, node.daemon.status_kib("VmRSS")) / 1024
    return Row(work, "MiB", mib, target=at_most(f"{limit} MiB", mib, limit))


def _first_start(whose: str, content: Config, resource: str) -> Row:
    with sandbox_with_disk() as sandbox, Node(sandbox) as node:
        node.show_logs = False
        node.build(hosts.rail_host, rails=RAILS, vfs=LARGE // RAILS)
        node.start(content).wait_for(resource, LARGE)
        node.kubelet.run({resource: RAILS})
        return _resident_row(
            f"Resident memory, {LARGE:,} VFs, first start, {whose} config", node, 9
        )


def _with_dra() -> Row:
    with sandbox_with_disk() as sandbox, Node(sandbox) as node:
        node.show_logs = False
        node.build(hosts.rail_host, rails=RAILS, vfs=LARGE // RAILS)
        kubelet, _ = start_with_cluster(node, config(sriov(api="dra")))
        kubelet.run([Container({}, claims=[Claim({"nics": (VFS, RAILS)})])])
        return _resident_row(f"Resident memory, {LARGE:,} VFs, first start, with DRA", node, 14)


def first_start_rows() -> Iterator[Row]:
    progress("first starts")
    yield _first_start("our", config(sriov()), VFS)
    yield _first_start("a Go plugin's", PEER_CONFIG, "intel.com/vfs")
    yield _with_dra()


def _charts_limit_mib() -> int:
    [mib] = re.findall(r"^resources:\n.*\n  limits: {memory: (\d+)Mi}", VALUES.read_text(), re.M)
    return int(mib)


def limit_rows() -> Iterator[Row]:
    progress("memory at the limits")
    pools = [shared(f"rdma/pool{n}", rdmaHcaMax=SLOTS) for n in range(SHARED_POOLS)]
    with sandbox_with_disk() as sandbox, Node(sandbox) as node, contextlib.ExitStack() as clients:
        node.show_logs = False
        for vf in node.build(hosts.rail_host, rails=RAILS, vfs=LARGE // RAILS).vfs:
            for number in range(COUNTERS):
                vf.set_counter(f"hw_counters/roce_adp_retrans_{number}", 123456)
        kubelet = node.start(config(sriov(allocation="bundle"), *pools))
        for number in range(LARGE // RAILS):
            kubelet.admit({VFS: 1}, f"llama-pretrain-worker-{number}", "research")
        for pool in pools:
            kubelet.run({pool["resourceName"]: SLOTS})
        for _ in range(SCRAPERS):
            client = clients.enter_context(socket.create_connection(("127.0.0.1", METRICS_PORT)))
            client.sendall(b"GET /metrics HTTP/1.1\r\n\r\n")
        node.settle()
        kubelet.start_pod(kubelet.pods[0])
        wait_until_idle(node.daemon.pid)
        mib = node.daemon.status_kib("VmHWM") / 1024
    limit = _charts_limit_mib()
    work = f"Peak memory, {LARGE:,} VFs and {SHARED_POOLS * SLOTS:,} slots held, stuck scrapers"
    yield Row(work, "MiB", mib, target=at_most(f"the chart's {limit} MiB", mib, limit))
