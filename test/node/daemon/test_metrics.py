"""Metrics, probes and the log."""

import re
import socket
import subprocess
from pathlib import Path

import pytest

import hosts
from kubelet import DAEMON, GPU, STATE_DIR, wait_until
from kubelet.daemon import METRICS_PORT
from kubelet.pools import ETH, VFS, config, shared, sriov

COUNTERS = "rdma_port_stat_total"


@pytest.mark.needs("promtool")
def test_promtool_accepts_the_metrics_of_a_busy_node(node):
    host = node.build(hosts.rail_host, vfs=2)
    host.pfs[0].set_port("DOWN")
    host.pfs[1].rename(rdma='odd"name\\')
    kubelet = node.start(config(sriov(allocation="gpu"), shared()))
    node.wait_until_ready()
    kubelet.run({VFS: 1, ETH: 1, GPU: 1})
    wait_until(lambda: node.daemon.samples(COUNTERS, device='odd"name\\'), "port counters")
    wait_until(lambda: node.daemon.samples("rdma_doctor_check"), "the doctor's findings")
    text = node.daemon.get("/metrics")[1]
    done = subprocess.run(
        ["promtool", "check", "metrics"], input=text, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    series = [line.rpartition(" ")[0] for line in text.splitlines() if not line.startswith("#")]
    assert len(series) == len(set(series))


def test_pools_rails_calls_and_version(node):
    host = node.build(hosts.rail_host, vfs=3)
    host.pfs[1].set_num_vfs(1)
    host.pfs[1].set_port("DOWN")
    kubelet = node.start()
    node.wait_until_ready()
    kubelet.run({VFS: 1}), kubelet.run({VFS: 1})
    metric = node.daemon.metric
    assert metric("rdma_pool_devices", resource=VFS, health="healthy") == 3
    assert metric("rdma_pool_devices", resource=VFS, health="unhealthy") == 1
    assert metric("rdma_pool_devices", resource=ETH, health="unhealthy") == 0
    assert metric("rdma_pool_unhealthy_devices", resource=VFS) == 1
    assert metric("rdma_rail_up", rail="1", pf=host.pfs[0].address) == 1
    assert metric("rdma_rail_up", rail="2", pf=host.pfs[1].address) == 0
    assert metric("rdma_config_valid") == 1
    for method in ("GetPreferredAllocation", "Allocate", "PreStartContainer"):
        assert metric("rdma_rpc_duration_seconds_count", method=method) == 2
        assert metric("rdma_rpc_duration_seconds_bucket", method=method, le="+Inf") == 2
        assert metric("rdma_rpc_duration_seconds_sum", method=method) > 0
    [(labels, _)] = node.daemon.samples("rdma_build_info")
    assert labels["version"] in node.command("--version").stdout


def test_port_counters_name_the_pod_and_the_rail(node):
    host = node.build(hosts.rail_host, vfs=2)
    vf, pf = host.vfs[2], host.pfs[0]
    vf.set_counter("hw_counters/out_of_sequence", 17)
    pf.set_counter("counters/port_xmit_packets", 2**63 + 1)
    kubelet = node.start()
    kubelet.wait_for(VFS)
    kubelet.run({VFS: [vf.address]}, name="trainer", namespace="ml")
    labels = {"device": vf.rdma, "port": "1", "rail": "2", "namespace": "ml", "pod": "trainer"}
    node.daemon.wait_for_metric(COUNTERS, 17, counter="out_of_sequence", **labels)
    assert f" {2**63 + 1}\n" in node.daemon.get("/metrics")[1]
    assert not node.daemon.samples(COUNTERS, counter="lifespan")  # a setting, not a counter
    assert not node.daemon.samples(COUNTERS, device=pf.rdma, pod="trainer")


def test_readiness_follows_the_kubelet_and_liveness_does_not(node):
    node.build(hosts.rail_host, vfs=1)
    kubelet = node.start()
    node.wait_until_ready()
    kubelet.stop()
    wait_until(lambda: node.daemon.get("/readyz")[0] == 503, "/readyz to fail")
    node.daemon.wait_for_metric("rdma_pool_registered", 0)
    assert VFS in node.daemon.get("/readyz")[1]
    assert node.daemon.get("/healthz")[0] == 200
    kubelet.start()
    node.wait_until_ready()


def test_other_requests_are_refused(node):
    node.build(hosts.rail_host)
    node.start()
    node.wait_until_ready()
    assert node.daemon.get("/../ledger.json")[0] in (400, 404)
    assert node.daemon.get("/metrics", "POST")[0] in (405, 501)
    assert node.daemon.get("/metrics?x=1")[0] == 200
    with socket.create_connection(("127.0.0.1", METRICS_PORT), timeout=20) as client:
        with pytest.raises(ConnectionError):
            client.sendall(b"GET / HTTP/1.1\r\nX: " + b"x" * (64 << 20))
    assert node.daemon.get("/healthz")[0] == 200


def test_no_port_is_opened_unless_asked_for(node):
    host = node.build(hosts.rail_host)
    kubelet = node.start_kubelet()
    node.start_program([DAEMON, f"--host-root={host.root}"])
    kubelet.wait_for(ETH)
    for table in Path("/proc/thread-self/net").glob("tcp*"):
        assert table.read_text().splitlines()[1:] == []


def test_nothing_is_logged_sent_or_written_while_nothing_changes(node):
    """Standing problems are told once, however often the daemon looks."""
    host = node.build(hosts.dell_xe9680, vfs=1)
    host.rails[0].set_port("DOWN")
    host.set_rdma_cm(False)
    kubelet = node.start(config(sriov(), shared(), sriov("a/none", selectors={"pfNames": ["x"]})))
    node.wait_until_ready()
    kubelet.run({VFS: 1, ETH: 1})
    node.settle()

    def traces():
        files = {path: path.stat().st_mtime_ns for path in STATE_DIR.rglob("*")}
        return node.daemon.log, files, [len(each.lists) for each in kubelet.resources.values()]

    before = traces()
    node.sandbox.uevent()
    node.daemon.get("/metrics"), node.daemon.get("/readyz")
    node.settle()
    assert traces() == before
    assert len(before[0].splitlines()) <= 30


def test_one_dead_port_is_not_logged_once_for_each_vf(node):
    host = node.build(hosts.rail_host, vfs=16)
    kubelet = node.start()
    node.wait_until_ready()
    node.settle()
    before = node.daemon.log
    host.pfs[0].set_port("DOWN")
    node.settle()
    kubelet.wait_for(VFS, healthy=16)
    added = node.daemon.log.removeprefix(before)
    assert 1 <= len(added.splitlines()) <= 3
    assert re.search(f"{host.pfs[0].address}|{host.pfs[0].rdma}", added)
