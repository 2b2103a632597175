"""Pools that are offered through DRA, with the real scheduler and kubelet."""

import contextlib
import random
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from lab import checks, controlplane, dra, gpus, leaks, machine, node, peers, pods, session, traffic
from lab.cluster import Cluster, Object
from lab.gpus import ALIGNED, assert_aligned, rails_of_gpus
from lab.pods import Pod
from lab.process import wait_for
from lab.product import (
    CHART,
    GPU,
    RAIL_POLICY,
    STATE,
    USUAL,
    VF,
    VFS_PER_RAIL,
    Attach,
    Pool,
    Product,
    bundle,
    share,
)

VFS = Pool(
    VF,
    2 * VFS_PER_RAIL,
    {"mode": "sriov", "rails": ["1", "2"], "subnet": "10.203.0.0/16", "memlock": "unlimited"},
).through_dra()
SHARES = share(1, 2).through_dra()
BUNDLES = bundle(1, 2).through_dra()
# It stays with the device plugin.
BESIDE = Pool(
    "example.com/beside", VFS_PER_RAIL, {"mode": "sriov", "rails": ["3"], "subnet": "10.230.0.0/16"}
)

needs_joining = pytest.mark.skipif(USUAL is Attach.MULTUS, reason="needs a node without Multus")


def on_rail(product: Product, name: str, rail: int, **parameters: object) -> Object:
    """With the manual's selector, since the API server refuses some for their cost."""
    page = (session.PROJECT / "docs/how-to/dra.md").read_text()
    (selector,) = re.findall(r"expression: '(.*)'", page)
    selector = selector.replace('"2"', f'"{rail}"')
    wanted = dra.request("rdma", dra.device_class(VF), selector=selector)
    pod = product.manifest(name, {})
    pod["metadata"] = product.manifest(name, {VF: 1})["metadata"]
    return dra.add_claim(product.cluster, pod, wanted, **parameters)


def wait_for_network_data(cluster: Cluster, pod: Pod) -> None:
    (interface,) = pod.interfaces()
    wanted = {
        "interfaceName": interface.name,
        "ips": [f"{interface.address}/16"],
        "hardwareAddress": interface.link["address"],
    }

    def shown() -> list[Object]:
        (claim,) = dra.claims_of(cluster, pod.name)
        return [device.get("networkData") for device in claim["status"].get("devices", [])]

    wait_for(f"{wanted} in the claim's status", lambda: shown() == [wanted])


def test_a_selected_vf_and_shares_pass_traffic_beside_a_device_plugin_pool(
    product: Product, attach: Attach
) -> None:
    cluster = product.cluster
    product.install(VFS, SHARES, BESIDE, attach=attach)
    with leaks.checked(product):
        chosen, sharer, mixed = pods.start(
            cluster,
            on_rail(product, "chosen", 2),
            product.manifest("sharer", {SHARES.resource: 1}),
            product.manifest("mixed", {SHARES.resource: 1, BESIDE.resource: 1}),
        )
        (interface,) = chosen.interfaces()
        address = interface.function.pci_address
        assert interface.function.rail == 2
        assert dra.allocated(cluster, "chosen") == [
            "pci-" + address.replace(":", "-").replace(".", "-")
        ]
        assert [each["pciAddress"] for each in chosen.devices()] == [address]
        assert chosen.run("ls /dev/infiniband/uverbs*").count("uverbs") == 1
        assert "unlimited" in node.run(f"grep 'locked memory' /proc/{chosen.pid}/limits")
        assert checks.failures(checks.check(chosen)) == []
        wait_for_network_data(cluster, chosen)

        # One /run/rdma describes what came through both APIs.
        assert sorted(each["rail"] for each in mixed.devices()) == ["1", "2", "3"]
        flows = traffic.flows(sharer, mixed)
        assert [flow.rail for flow in flows] == [1, 2]
        for flow in flows:
            traffic.write_bandwidth(flow)

        second, plain = pods.start(
            cluster, on_rail(product, "second", 2), product.manifest("plain", {BESIDE.resource: 1})
        )
        for pair in ((chosen, second), (mixed, plain)):
            (flow,) = traffic.flows(*pair)
            traffic.ping(flow, messages=3)


@pytest.mark.long
@needs_joining
def test_what_a_tenant_writes_in_a_claim(product: Product) -> None:
    cluster = product.cluster
    product.install(VFS, SHARES, BESIDE)
    with leaks.checked(product):
        cluster.apply(on_rail(product, "greedy", 1, vlan=7))
        assert pods.failure(cluster, "greedy", "vlan")
        (named,) = pods.start(cluster, on_rail(product, "named", 1, interfaceName="fabric0"))
        assert [interface.name for interface in named.interfaces()] == ["fabric0"]

        # The kubelet prepares a claim once, so only the CNI can refuse its second pod.
        (claim,) = dra.claims_of(cluster, "named")
        twin = dra.use_template(product.manifest("twin", {}), "")
        twin["spec"]["resourceClaims"] = [
            {"name": "c0", "resourceClaimName": claim["metadata"]["name"]}
        ]
        cluster.apply(twin)
        print(pods.failure(cluster, "twin", claim["metadata"]["name"]))
        assert [interface.name for interface in named.interfaces()] == ["fabric0"]


@pytest.mark.long
@peers.needs_multus
def test_a_pod_that_does_not_name_its_network_never_starts(product: Product) -> None:
    product.install(VFS, SHARES, BESIDE, attach=Attach.MULTUS)
    with leaks.checked(product):
        forgetful = product.manifest("forgetful", {VF: 1})
        forgetful["metadata"]["annotations"] = {}
        product.cluster.apply(forgetful)
        print(pods.failure(product.cluster, "forgetful"))
        (container,) = pods.status(product.cluster, "forgetful")["containerStatuses"]
        assert "running" not in container["state"]


@pytest.mark.long
def test_a_dead_rails_free_vfs_leave_the_slices_and_a_held_one_stays(product: Product) -> None:
    product.install(VFS, SHARES, BESIDE)
    pods.start(product.cluster, on_rail(product, "holder", 2))
    machine.set_link(2, up=False)
    try:
        wait_for("fewer devices", lambda: dra.offered(product.cluster) == {VF: VFS_PER_RAIL + 1})
    finally:
        machine.set_link(2, up=True)
    product.wait_for_offer(VFS, SHARES, BESIDE)


@pytest.mark.long
def test_a_pool_changes_its_api_under_running_pods(product: Product) -> None:
    cluster = product.cluster
    with leaks.checked(product):
        product.install(BESIDE)
        (old,) = product.start({BESIDE.resource: 1}, "old")
        free = Pool(BESIDE.resource, VFS_PER_RAIL - 1, BESIDE.keys).through_dra()
        product.deploy(USUAL, {"pools": [free.values(USUAL)]})
        wait_for("the free VFs", lambda: dra.offered(cluster) == {free.resource: free.amount})
        (new,) = product.start({BESIDE.resource: free.amount}, "new")
        assert len({each.function for pod in (old, new) for each in pod.interfaces()}) == 4
        pods.delete(cluster, "old")
        product.wait_for_offer(BESIDE.through_dra())

        product.deploy(USUAL, {"pools": [BESIDE.values(USUAL)]})
        cluster.wait_for_allocatable({BESIDE.resource: 1})
        (last,) = product.start({BESIDE.resource: 1}, "last")
        assert len({each.function for pod in (new, last) for each in pod.interfaces()}) == 4
        pods.delete(cluster, "new")
        product.wait_for_offer(BESIDE)
        wait_for("the last slice to go", lambda: not dra.slices(cluster))


@pytest.fixture
def gpu_driver(product: Product) -> Iterator[None]:
    with gpus.dra_driver(product.cluster):
        yield
        pods.delete_all(product.cluster)


def trainer(product: Product, name: str, minors: list[int], same_claim: bool) -> Object:
    """It claims those GPUs and as many NICs, and nothing ties the one to the other."""
    uuids = " || ".join(
        f"device.attributes['{dra.GPU_DRIVER}'].uuid.endsWith('{minor}')" for minor in minors
    )
    wanted = dra.request("gpu", dra.GPU_DRIVER, len(minors), uuids)
    pod = product.manifest(name, {VF: len(minors)})
    if not same_claim:
        return dra.add_claim(product.cluster, pod, wanted)
    pod["spec"] = product.manifest(name, {})["spec"]
    nics = dra.request("rdma", dra.device_class(VF), len(minors))
    return dra.add_claim(product.cluster, pod, wanted, nics)


def assert_trainers_are_aligned(product: Product, count: int, may_share_a_claim: bool) -> None:
    generator = random.Random(1)
    with leaks.checked(product):
        (peer,) = product.start({VF: len(machine.RAILS)}, "peer")
        for number in range(count):
            minors = sorted(generator.sample(range(3), 2 if number % 3 == 2 else 1))
            same_claim = may_share_a_claim and number % 2 == 0
            manifest = trainer(product, f"trainer-{number}", minors, same_claim)
            (pod,) = pods.start(product.cluster, manifest)
            assert rails_of_gpus(pod) == [minor + 1 for minor in minors]
            assert_aligned(pod, peer)
            product.cluster.kubectl("delete", "pod", "--wait=false", pod.name)


@pytest.mark.long
@pytest.mark.usefixtures("gpu_driver")
def test_twenty_pods_are_aligned_with_gpus_of_the_same_claim_or_another(
    product: Product, attach: Attach
) -> None:
    product.install(ALIGNED.through_dra(), attach=attach)
    assert_trainers_are_aligned(product, 20, may_share_a_claim=True)


@pytest.mark.long
@pytest.mark.usefixtures("gpu_driver")
def test_a_device_plugin_pool_is_aligned_with_claimed_gpus(product: Product) -> None:
    product.install(ALIGNED)
    assert_trainers_are_aligned(product, 4, may_share_a_claim=False)


@pytest.mark.long
@needs_joining
def test_the_preset_aligns_its_claims_with_a_device_plugins_gpus(product: Product) -> None:
    cluster = product.cluster
    product.deploy(Attach.JOINED, yaml.safe_load((CHART / "examples/dra.yaml").read_text()))
    product.wait_for_offer(ALIGNED.through_dra())
    with gpus.device_plugin(cluster), leaks.checked(product):
        all_rails = dra.request("rdma", dra.device_class(VF), len(machine.RAILS))
        (peer,) = pods.start(cluster, dra.add_claim(cluster, pods.manifest("peer", {}), all_rails))
        for number in range(3):
            manifest = pods.manifest(f"trainer-{number}", {GPU: 1})
            (pod,) = pods.start(cluster, dra.use_template(manifest, dra.device_class(VF)))
            assert_aligned(pod, peer)
    product.helm("test", "rdma-device-plugin", "--timeout=5m")


@contextlib.contextmanager
def slices_come_back(cluster: Cluster, after: str) -> Iterator[None]:
    """Prints how long they were gone. The lab is too slow and uneven for a limit."""
    with ThreadPoolExecutor() as pool:
        outage = pool.submit(dra.seconds_without_slices, cluster)
        time.sleep(1)
        yield
        print(f"After {after}, the slices were gone for {outage.result():.2f} s.")


@pytest.mark.long
def test_restarts_lose_no_claim_and_the_slices_come_back(product: Product) -> None:
    cluster = product.cluster
    product.install(BUNDLES, BESIDE, rails=RAIL_POLICY)
    with leaks.checked(product):
        pair = product.start_pair({BUNDLES.resource: 1})
        streams = [traffic.Stream(flow) for flow in traffic.flows(*pair)]

        def assert_recovered(name: str) -> None:
            """A new pod gets other VFs, and gives them back."""
            product.wait_for_offer(BUNDLES, BESIDE)
            cluster.apply(product.manifest(name, {BUNDLES.resource: 1}))
            third = pods.running(cluster, name, tolerant=True)
            assert len({each.function for pod in (*pair, third) for each in pod.interfaces()}) == 6
            pods.delete(cluster, name)
            traffic.check(streams)
            assert [pods.running(cluster, pod.name) for pod in pair] == list(pair)

        with slices_come_back(cluster, "kubectl delete"):
            cluster.kubectl("delete", "resourceslices", "--all", "--wait=false")
        with slices_come_back(cluster, "a restart of the kubelet"), node.stopped("kubelet"):
            traffic.check(streams)
        assert_recovered("after-kubelet")

        restarts = product.daemon_status()["restartCount"]
        node.run(f"kill -KILL {product.daemon().pid}")
        wait_for("a new daemon", lambda: product.daemon_status()["restartCount"] > restarts)
        wait_for("the daemon to be ready", product.is_ready)
        assert_recovered("after-daemon")

        with controlplane.api_server_stopped(cluster):
            time.sleep(5)
            traffic.check(streams)
        assert_recovered("after-api-server")
        with slices_come_back(cluster, "the API server's restart and kubectl delete"):
            cluster.kubectl("delete", "resourceslices", "--all", "--wait=false")
    wait_for("the claims' records to go", lambda: not node.files(f"{STATE}/allocations"))


@pytest.mark.long
def test_claims_outlast_a_reboot(product: Product) -> None:
    """The pods come back with their own VFs. One is deleted while the node is down."""
    cluster = product.cluster
    product.install(BUNDLES, BESIDE, rails=RAIL_POLICY)
    *pair, _ = product.start({BUNDLES.resource: 1}, "server", "client", "doomed")
    held = [[each.function for each in pod.interfaces()] for pod in pair]

    def restarted(old: Pod) -> Pod | None:
        (status,) = pods.status(cluster, old.name)["containerStatuses"]
        is_new = "running" in status["state"] and old.container_id not in status["containerID"]
        return pods.running(cluster, old.name) if is_new else None

    with node.stopped("kubelet"):
        cluster.kubectl("delete", "pod", "doomed", "--force", "--grace-period=0")
        node.reboot()
    cluster.wait_for_node()
    pair = [wait_for("the pod", lambda old=old: restarted(old), interval=1) for old in pair]
    assert [[each.function for each in pod.interfaces()] for pod in pair] == held
    for flow in traffic.flows(*pair):
        traffic.write_bandwidth(flow)
    assert len(product.start({BUNDLES.resource: VFS_PER_RAIL - 2}, "rest")[0].interfaces()) == 4

    pods.delete_all(cluster)
    wait_for("the leases and records to go", lambda: not leaks.leases() + leaks.records())
    wait_for("the claims' records to go", lambda: not node.files(f"{STATE}/allocations"))
    assert {function.netdev for function in node.functions().values()} <= set(node.links())
    product.wait_for_offer(BUNDLES, BESIDE)
