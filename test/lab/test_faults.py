"""Cut links, reloaded drivers, killed services and a reboot."""

import pytest

from lab import leaks, machine, node, pods, traffic
from lab.cluster import Object
from lab.process import wait_for
from lab.product import (
    DEFAULT_VF_COUNTS,
    RAIL_POLICY,
    VF,
    VFS_PER_RAIL,
    Pool,
    Product,
    bundle,
    share,
)

BUNDLE = bundle(1, 2)
SHARE = share(1, 2, 3)
RAIL_3 = Pool(VF, VFS_PER_RAIL, {"mode": "sriov", "rails": ["3"], "subnet": "10.203.0.0/16"})
POOLS = (BUNDLE, SHARE, RAIL_3)
ALL_OFFERED = {pool.resource: pool.amount for pool in POOLS}


@pytest.fixture(autouse=True)
def installed(product: Product) -> None:
    product.install(*POOLS, rails=RAIL_POLICY)


def test_a_cut_link_withdraws_what_needs_its_rail_until_it_is_back(product: Product) -> None:
    machine.set_link(2, up=False)
    try:
        product.cluster.wait_for_allocatable(ALL_OFFERED | {BUNDLE.resource: 0, SHARE.resource: 0})
        assert product.cluster.node_status()["capacity"][BUNDLE.resource] == str(BUNDLE.amount)
        assert 'rdma_rail_up{rail="2",pf="0000:07:00.0"} 0' in product.metrics()
    finally:
        machine.set_link(2, up=True)
    product.cluster.wait_for_allocatable(ALL_OFFERED)


def test_the_rdma_modules_unload_and_reload_under_the_daemon(product: Product) -> None:
    daemon = product.daemon_status()["containerID"]
    try:
        node.unload_rdma_modules()
        product.cluster.wait_for_allocatable(dict.fromkeys(ALL_OFFERED, 0))
    finally:
        node.run(f"modprobe -a {node.RDMA_MODULES}")
        node.wait_for_rdma_devices()
    product.cluster.wait_for_allocatable(ALL_OFFERED)

    for flow in traffic.flows(*product.start_pair({BUNDLE.resource: 1})):
        traffic.write_bandwidth(flow)
    assert product.daemon_status()["containerID"] == daemon


def test_killing_the_daemon_the_kubelet_or_the_runtime_interrupts_no_traffic(
    product: Product,
) -> None:
    before = leaks.snapshot()
    pair = product.start_pair({BUNDLE.resource: 1})
    streams = [traffic.Stream(flow) for flow in traffic.flows(*pair)]
    assert len(streams) == 2

    daemon = product.daemon()
    node.run(f"kill -KILL {daemon.pid}")
    traffic.check(streams)
    wait_for("a new daemon", lambda: product.daemon_status()["restartCount"] and product.is_ready())
    for service in ("kubelet", "runtime"):
        with node.stopped(service):
            traffic.check(streams)
        wait_for("the daemon to be ready", product.is_ready)

    # Only a node that has recovered can start a pod, and it must not reuse the others' VFs.
    product.cluster.wait_for_allocatable(ALL_OFFERED)
    product.cluster.apply(product.manifest("third", {BUNDLE.resource: 1}))
    third = pods.running(product.cluster, "third", tolerant=True)
    traffic.check(streams)
    assert [pods.running(product.cluster, pod.name) for pod in pair] == list(pair)
    assert len({each.function for pod in (*pair, third) for each in pod.interfaces()}) == 6
    pods.delete_all(product.cluster)
    leaks.assert_restored(before)


def deployment(pod: Object, replicas: int) -> Object:
    labels = pod["metadata"]["labels"]
    metadata = {"labels": labels, "annotations": pod["metadata"]["annotations"]}
    template = {"metadata": metadata, "spec": pod["spec"]}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": pod["metadata"]["name"]},
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template},
    }


def wait_for_pair(product: Product, other_than: list[pods.Pod]) -> list[pods.Pod]:
    """The Deployment's two running pods, once neither is one of those containers."""
    old = {pod.container_id for pod in other_than}

    def probe() -> list[pods.Pod] | None:
        fresh = [
            pods.of_container(pod, status)
            for pod in pods.listed(product.cluster)
            for status in pod["status"].get("containerStatuses", [])
            if "running" in status["state"] and status["containerID"].partition("://")[2] not in old
        ]
        return fresh if len(fresh) == 2 else None

    return wait_for("the Deployment's pods", probe, interval=1)


@pytest.mark.long
def test_a_deployments_pods_come_back_after_a_reboot_with_nothing_leaked(product: Product) -> None:
    product.cluster.apply(deployment(product.manifest("trainer", {BUNDLE.resource: 1}), 2))
    try:
        old = wait_for_pair(product, [])
        leases, records = len(leaks.leases()), len(leaks.records())
        assert leases == 4 and records > 0

        node.reboot()
        product.cluster.wait_for_node()
        flows = traffic.flows(*wait_for_pair(product, old))
        assert tuple(node.vf_counts()) == DEFAULT_VF_COUNTS
        assert [flow.rail for flow in flows] == [1, 2]
        for flow in flows:
            traffic.write_bandwidth(flow)
        wait_for(
            "the leases and records from before the reboot to go",
            lambda: (len(leaks.leases()), len(leaks.records())) == (leases, records),
        )
    finally:
        product.cluster.kubectl("delete", "deployment", "trainer", "--cascade=foreground")

    assert (leaks.leases(), leaks.records()) == ([], [])
    assert {function.netdev for function in node.functions().values()} <= set(node.links())
    product.cluster.wait_for_allocatable(ALL_OFFERED)
