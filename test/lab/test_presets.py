"""A user of a preset chooses a network and a quantity, and gets every device working."""

import json
from collections.abc import Iterator

import pytest
import yaml

from lab import checks, infiniband, leaks, machine, node, peers, pods, traffic
from lab.cluster import Object
from lab.pods import Pod
from lab.process import wait_for
from lab.product import (
    CHART,
    DEFAULT_VF_COUNTS,
    SHARED,
    SHARED_IB,
    SLOTS,
    VF,
    VFS_PER_RAIL,
    Attach,
    Product,
)

pytestmark = [
    pytest.mark.long,
    peers.needs_multus,
]

ALL_VFS = sum(DEFAULT_VF_COUNTS)
OPENSHIFT_VF = "openshift.io/sriovlegacy"
# The quantity, and how often the network is named. Each batch fits beside the server.
BATCHES = [[(1, 1), (2, 1)], [(3, 1)], [(2, 2)]]


def install(product: Product, preset: str, offered: dict[str, int]) -> None:
    """The preset as it is, but for the folder in which this node's runtime looks for plugins."""
    values = yaml.safe_load((CHART / f"examples/{preset}.yaml").read_text())
    values["cni"]["binDir"] = node.CNI_BIN
    product.deploy(Attach.MULTUS, values | {"ipam": {}})
    product.cluster.wait_for_allocatable(offered)


def manifest(resource: str, network: str, quantity: int, times: int = 1, name: str = "") -> Object:
    networks = [f"default/{network}"] * times
    return pods.manifest(name or f"q{quantity}-named{times}", {resource: quantity}, networks)


def assert_every_device_carries_traffic(server: Pod, client: Pod, count: int) -> None:
    ours = {interface.function.rail: interface for interface in server.interfaces()}
    interfaces = client.interfaces()
    assert len(interfaces) == count
    held = {device["pciAddress"]: device["rdmaDevice"] for device in client.devices()}
    assert {interface.function.pci_address for interface in interfaces} == set(held)
    listed = client.run('. /run/rdma/env; echo "$NCCL_IB_HCA"').strip("=\n").split(",")
    assert sorted(listed) == sorted(f"{device}:1" for device in held.values())

    for interface in interfaces:
        device = held[interface.function.pci_address]
        before = node.rdma_packets()[device]
        peer = traffic.End(server, ours[interface.function.rail])
        traffic.ping(traffic.Flow(peer, traffic.End(client, interface)), messages=3)
        assert node.rdma_packets()[device] > before, f"{interface.name} did not use {device}"


def assert_status_names_no_wrong_device(product: Product, pod: Pod) -> None:
    metadata = product.cluster.get(f"namespaces/default/pods/{pod.name}")["metadata"]
    status = json.loads(metadata["annotations"]["k8s.v1.cni.cncf.io/network-status"])
    actual = {interface.name: interface for interface in pod.interfaces()}
    entries = [entry for entry in status if entry["interface"] != "eth0"]
    assert {entry["interface"] for entry in entries} == set(actual)
    for entry in entries:
        interface = actual[entry["interface"]]
        assert interface.address in entry["ips"]
        named = entry.get("device-info", {}).get("pci", {}).get("pci-address")
        assert named in (None, interface.function.pci_address)


def try_every_quantity(product: Product, resource: str, network: str, rails: int) -> None:
    """rails is how many a unit has. The server has an interface on each that a client can get."""
    is_shared = resource.startswith((SHARED, SHARED_IB))
    with leaks.checked(product):
        units = len(machine.RAILS) if rails == 1 else 1
        (server,) = pods.start(product.cluster, manifest(resource, network, units, name="server"))
        for batch in BATCHES:
            manifests = [manifest(resource, network, *request) for request in batch]
            clients = pods.start(product.cluster, *manifests)
            for (quantity, times), client in zip(batch, clients, strict=True):
                count = rails * (times if is_shared else quantity)
                assert_every_device_carries_traffic(server, client, count)
                assert_status_names_no_wrong_device(product, client)
            pods.delete(product.cluster, *(client.name for client in clients))


@pytest.mark.parametrize(
    ("preset", "resource", "amount", "network", "rails"),
    [
        ("ecs", VF, ALL_VFS, "sriovib-network", 1),
        ("ecs-multirail", f"{VF}_12", VFS_PER_RAIL, "sriovib-network", 2),
        ("ecs", f"{SHARED}_123", SLOTS, "roce-network", 3),
        ("ecs-multirail", f"{SHARED}_123", SLOTS, "roce-network", 3),
        ("openshift", OPENSHIFT_VF, ALL_VFS, "sriovib-network", 1),
        ("openshift", SHARED, SLOTS, "roce-network", 3),
        ("openshift-multirail", f"{OPENSHIFT_VF}_12", VFS_PER_RAIL, "sriovib-network", 2),
        ("openshift-multirail", f"{SHARED}_123", SLOTS, "roce-network", 3),
    ],
)
def test_every_device_of_every_quantity_carries_traffic(
    product: Product, preset: str, resource: str, amount: int, network: str, rails: int
) -> None:
    install(product, preset, {resource: amount})
    # The leak check must not see the daemon give the VFs of another pool their MACs.
    wait_for("every pool's VFs", lambda: "rdma_pool_unhealthy_devices{" not in product.metrics())
    try_every_quantity(product, resource, network, rails)


def test_two_pods_of_the_ecs_preset_pass_the_two_pod_check(product: Product) -> None:
    install(product, "ecs", {VF: ALL_VFS})
    manifests = [manifest(VF, "sriovib-network", 1, name=name) for name in ("server", "client")]
    for findings in checks.meet(*pods.start(product.cluster, *manifests), checks.BRIEF):
        assert (checks.failures(findings), checks.measured_rails(findings)) == ([], ["1"])


def test_a_network_named_too_often_or_not_at_all_gives_the_fix(product: Product) -> None:
    install(product, "ecs", {VF: ALL_VFS})
    with leaks.checked(product):
        product.cluster.apply(*(manifest(VF, "sriovib-network", 1, times) for times in (2, 0)))
        assert "more often" in pods.failure(product.cluster, "q1-named2", "sriovlegacy")
        told = pods.failure(product.cluster, "q1-named0", "default/sriovib-network")
        assert "k8s.v1.cni.cncf.io/networks" in told


@pytest.fixture
def on_infiniband(product: Product) -> Iterator[None]:
    infiniband.unplug()
    infiniband.plug_in(VFS_PER_RAIL)
    yield
    pods.delete_all(product.cluster)
    infiniband.back_to_ethernet()
    node.set_vf_counts(*DEFAULT_VF_COUNTS)


@pytest.mark.usefixtures("on_infiniband")
def test_the_same_holds_on_infiniband(product: Product) -> None:
    install(product, "ecs", {VF: ALL_VFS})
    try_every_quantity(product, VF, "sriovib-network", 1)


@pytest.mark.usefixtures("on_infiniband")
def test_the_same_holds_for_ipoib_children(product: Product) -> None:
    install(product, "openshift", {SHARED_IB: SLOTS})
    try_every_quantity(product, SHARED_IB, "ipoib-network", len(machine.RAILS))
