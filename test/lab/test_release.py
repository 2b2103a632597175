"""What we ship: the presets, upgrading and uninstalling the chart, and the plain manifests."""

import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from lab import leaks, node, peers, pods, session, traffic
from lab.cluster import Cluster
from lab.process import wait_for
from lab.product import (
    CHART,
    DEFAULT_VF_COUNTS,
    NAMESPACE,
    SHARED,
    SLOTS,
    VF,
    Attach,
    Product,
    bundle,
)

MANIFESTS = session.PROJECT / "deploy/manifests"
PRESETS = [CHART / "values.yaml", *sorted(CHART.glob("examples/*.yaml"))]


def dry_run(cluster: Cluster, objects: str) -> list[str]:
    """The kinds that the API server would create. Helm's own dry run skips validation."""
    flags = ("--dry-run=server", "--validate=strict", "--warnings-as-errors", "--output=name")
    names = cluster.kubectl("apply", *flags, "-f", "-", stdin=objects).split()
    return [re.split("[./]", name)[0] for name in names]


@pytest.mark.parametrize("preset", PRESETS, ids=[path.stem for path in PRESETS])
def test_the_api_server_accepts_the_preset(cluster: Cluster, preset: Path) -> None:
    peers.define_networks(cluster)
    release = ("dry-run", CHART, f"--namespace={NAMESPACE}", f"--values={preset}")
    # The test's pod is refused until its service account exists.
    objects = cluster.helm(
        "template", *release, "--dry-run=server", "--take-ownership", "--skip-tests"
    )
    assert {"daemonset", "configmap"} <= set(dry_run(cluster, objects))


def test_the_api_server_accepts_the_example_workloads(cluster: Cluster) -> None:
    for example in MANIFESTS.glob("examples/*.yaml"):
        assert dry_run(cluster, example.read_text()) == ["pod"]
    page = (session.PROJECT / "docs/how-to/jobs.md").read_text()
    assert "job" in dry_run(cluster, re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)[0])


@pytest.mark.long
def test_an_upgrade_interrupts_nothing_and_an_uninstall_strands_no_pod(product: Product) -> None:
    pool = bundle(1, 2)
    product.install(pool)
    before = leaks.snapshot()
    pair = product.start_pair({pool.resource: 1})
    streams = [traffic.Stream(flow) for flow in traffic.flows(*pair)]
    assert len(streams) == 2

    old_daemon = product.daemon_pod()["metadata"]["uid"]
    product.install(pool, podAnnotations={"generation": "2"})
    assert product.daemon_pod()["metadata"]["uid"] != old_daemon
    traffic.check(streams)
    assert [pods.running(product.cluster, pod.name) for pod in pair] == list(pair)

    assert "rdma-cni" in node.run(f"cat {node.CLUSTER_NETWORK}")
    product.uninstall()
    assert "rdma-cni" not in node.run(f"cat {node.CLUSTER_NETWORK}")
    traffic.check(streams)
    (ordinary,) = pods.start(product.cluster, pods.manifest("ordinary", {}))
    assert ordinary.interfaces() == []
    pods.delete_all(product.cluster)

    # The runtime tears pods down with the current list, so the manual asks for a sweep.
    def is_swept() -> bool:
        node.run(f"{node.CNI_BIN}/rdma-cni sweep")
        return not leaks.records()

    wait_for("the sweep to finish", is_swept, interval=1)
    leaks.assert_restored(before)


def run_example(cluster: Cluster, name: str) -> None:
    """Runs an example pod, whose command is rdma-check, to its successful end."""
    example = MANIFESTS / f"examples/{name}.yaml"
    cluster.kubectl("apply", "-f", example)
    try:
        assert pods.ended(cluster, "rdma-example") == "Succeeded", cluster.kubectl(
            "logs", "rdma-example"
        )
    finally:
        cluster.kubectl("delete", "-f", example)


@peers.needs_multus
def test_the_readmes_install_needs_neither_whereabouts_nor_a_cidr(product: Product) -> None:
    product.uninstall()
    product.deploy(Attach.MULTUS, {"ipam": {}})
    product.cluster.wait_for_allocatable({VF: sum(DEFAULT_VF_COUNTS)})
    with leaks.checked(product):
        run_example(product.cluster, "sriovlegacy")


@pytest.fixture
def plain_manifests(product: Product) -> Iterator[None]:
    product.uninstall()
    product.load_image()
    product.cluster.wait_for_allocatable({VF: 0, SHARED: 0})
    node.run(f"rm -f {node.CNI_BIN}/rdma-cni")
    product.cluster.kubectl("apply", "-f", MANIFESTS / "rdma-device-plugin.yaml")
    product.cluster.wait_for_allocatable({VF: sum(DEFAULT_VF_COUNTS), SHARED: SLOTS})
    yield
    pods.delete_all(product.cluster)
    manifest = MANIFESTS / "rdma-device-plugin.yaml"
    product.cluster.kubectl("delete", "--cascade=foreground", "-f", manifest)


@pytest.mark.usefixtures("plain_manifests")
def test_the_plain_manifests_install_the_cni_and_serve_devices(product: Product) -> None:
    node.run(f"[ -x {node.CNI_BIN}/rdma-cni ]")
    peers.disable_multus()
    (pod,) = pods.start(product.cluster, pods.manifest("plain", {VF: 1}))
    (device,) = pod.devices()
    assert "Ethernet" in pod.run(f"ibv_devinfo -d {device['rdmaDevice']}")


@peers.needs_multus
@pytest.mark.usefixtures("plain_manifests")
def test_the_example_pods_pass_on_the_plain_manifests_networks(product: Product) -> None:
    cluster = product.cluster
    peers.define_networks(cluster)
    peers.enable_multus()
    # The lab has no whereabouts, and on one node host-local does the same.
    networks = (MANIFESTS / "networks.yaml").read_text()
    networks = networks.replace('"whereabouts"', '"host-local"').replace('"range"', '"subnet"')
    cluster.kubectl("apply", "-f", "-", stdin=networks)
    try:
        run_example(cluster, "sriovlegacy")
        run_example(cluster, "rdma_shared_device_eth")
    finally:
        cluster.kubectl("delete", "-f", "-", stdin=networks)
