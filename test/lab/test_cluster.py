"""What the cluster sees of the rails, through an API server with RBAC and the chart's policy."""

import re
import time
from collections.abc import Callable

import pytest
import yaml

from lab import leaks, lldp, machine, node, pods, session, traffic
from lab.cluster import Cluster, Object
from lab.process import wait_for
from lab.product import RAIL_POLICY, SLOTS, VFS_PER_RAIL, Pool, Product, bundle

DOMAIN = "rdma.internal"
OBJECTS = f"/apis/{DOMAIN}/v1alpha1"
BUNDLE = bundle(1, 2)
# It stays on offer while a rail is down, so only the affinity can keep a pod off that node.
ANY_RAIL = Pool("example.com/shared", SLOTS, {"mode": "shared", "subnet": "10.201.0.0/16"})


def status(cluster: Cluster) -> Object:
    return dict(cluster.get(f"{OBJECTS}/rdmanodes/{node.name()}").get("status", {}))


def labels(cluster: Cluster) -> dict[str, str]:
    every = cluster.get(f"nodes/{node.name()}")["metadata"]["labels"].items()
    return {key.partition("/")[2]: value for key, value in every if key.startswith(f"{DOMAIN}/")}


def condition(cluster: Cluster) -> str:
    conditions = cluster.node_status()["conditions"]
    return "".join(each["status"] for each in conditions if each["type"] == "RdmaReady")


def fleet_view(cluster: Cluster) -> dict[str, list[str]]:
    """For each node, the columns from Ready to Held."""
    rows = map(str.split, cluster.kubectl("get", "rdmanodes", "--no-headers").splitlines())
    return {row[0]: row[1:6] for row in rows}


def wait_for_all(expectations: dict[str, Callable[[], object]]) -> None:
    """Prints how long each took. The lab is too slow and uneven for a limit to be asserted."""
    began, waiting = time.monotonic(), dict(expectations)

    def all_hold() -> bool:
        for what in [what for what, holds in waiting.items() if holds()]:
            print(f"{what}: after {time.monotonic() - began:.1f} s")
            del waiting[what]
        return not waiting

    try:
        wait_for("the cluster to follow", all_hold, interval=0.5)
    finally:
        assert not waiting


def wait_for_healthy_rails(cluster: Cluster, count: int, pod: str = "", reason: str = "") -> None:
    is_whole = count == len(machine.RAILS)
    wanted = {"rails": "3", "rails-healthy": str(count), "ready": str(is_whole).lower()}
    expectations: dict[str, Callable[[], object]] = {
        "status": lambda: status(cluster).get("healthyRails") == f"{count}/3",
        "labels": lambda: wanted.items() <= labels(cluster).items(),
        "condition": lambda: condition(cluster) == str(is_whole),
    }
    if pod:
        expectations[f"event {reason}"] = lambda: any(
            event["reason"] == reason and "ail 2" in event["message"]
            for event in pods.events(cluster, pod)
        )
    wait_for_all(expectations)


def test_the_status_names_holders_and_leaf_switches(product: Product) -> None:
    cluster = product.cluster
    product.install(BUNDLE, ANY_RAIL, rails=RAIL_POLICY)
    with lldp.announced():
        (pod,) = product.start({BUNDLE.resource: 1}, "holder")
        held = [
            ("default/holder", each.function.pci_address, each.name, [f"{each.address}/16"])
            for each in pod.interfaces()
        ]
        leaves = [(lldp.switch_name(rail), lldp.port_name(1)) for rail in machine.RAILS]

        def shown_holders() -> list[tuple[object, ...]]:
            keys = ("pod", "function", "interface", "addresses")
            return [tuple(map(each.get, keys)) for each in status(cluster).get("allocations", [])]

        def shown_leaves() -> list[tuple[object, ...]]:
            shown = (rail.get("leaf", {}) for rail in status(cluster).get("rails", []))
            return [(leaf.get("name"), leaf.get("port")) for leaf in shown]

        wait_for_all(
            {
                "holders": lambda: shown_holders() == held,
                "leaves": lambda: shown_leaves() == leaves,
                "leaf group": lambda: labels(cluster).get("leaf-group"),
            }
        )
    wait_for_healthy_rails(cluster, 3)
    assert fleet_view(cluster)["node1"] == ["true", "3/3", "ether", str(VFS_PER_RAIL - 1), "1"]


def the_manuals_affinity() -> Object:
    page = (session.PROJECT / "docs/how-to/monitoring.md").read_text()
    block = next(
        each for each in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL) if "nodeAffinity" in each
    )
    parsed = yaml.safe_load(block)
    return dict(parsed.get("spec", parsed)["affinity"])


@pytest.mark.long
@pytest.mark.usefixtures("two_nodes")
def test_a_pulled_cable_shows_and_steers_new_pods_to_the_other_node(product: Product) -> None:
    cluster = product.cluster
    product.install(BUNDLE, ANY_RAIL, rails=RAIL_POLICY)

    def choosy(name: str) -> Object:
        """It prefers the first node, and requires what the manual does."""
        manifest = product.manifest(name, {ANY_RAIL.resource: 1})
        del manifest["spec"]["nodeSelector"]
        manifest["spec"]["affinity"] = affinity = the_manuals_affinity()
        first = {"key": "kubernetes.io/hostname", "operator": "In", "values": ["node1"]}
        affinity["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"] = [
            {"weight": 100, "preference": {"matchExpressions": [first]}}
        ]
        return manifest

    with lldp.announced(), leaks.checked(product):
        pair = product.start_across({BUNDLE.resource: 1})
        product.on_every_node(lambda: wait_for_healthy_rails(cluster, 3))

        def leaf_groups() -> set[str | None]:
            return set(product.on_every_node(lambda: labels(cluster).get("leaf-group")))

        wait_for("one leaf group", lambda: len(groups := leaf_groups()) == 1 and all(groups))
        group = leaf_groups()

        machine.set_link(2, up=False)
        try:
            print("The cable is pulled.")
            wait_for_healthy_rails(cluster, 2, "server", "RailDown")
            view = fleet_view(cluster)
            assert (view["node1"][:2], view["node2"][:2]) == (["false", "2/3"], ["true", "3/3"])
            assert "RailDown" in cluster.kubectl("describe", "node", "node1")
            assert "RailDown" not in cluster.kubectl("describe", "pod", "client")
            assert leaf_groups() == group
            assert pods.start(cluster, choosy("during"))[0].node == 2
            assert cluster.allocatable()[ANY_RAIL.resource] == SLOTS
        finally:
            machine.set_link(2, up=True)

        print("The cable is back.")
        wait_for_healthy_rails(cluster, 3, "server", "RailUp")
        assert pods.start(cluster, choosy("after"))[0].node == 1
        traffic.ping(traffic.flows(*pair)[1])


@pytest.mark.long
def test_helm_upgrade_alone_resizes_each_rail_after_its_last_holder(product: Product) -> None:
    cluster = product.cluster

    def policy(count: int) -> list[Object]:
        return [rail | {"numVfs": count, "resize": "whenIdle"} for rail in RAIL_POLICY]

    def shown() -> list[tuple[int, int]]:
        return [(rail["vfs"], rail["vfsWanted"]) for rail in status(cluster)["rails"]]

    def resized(count: int) -> Pool:
        return Pool(BUNDLE.resource, count, BUNDLE.keys)

    product.install(BUNDLE, rails=policy(VFS_PER_RAIL))
    pair = product.start_pair({BUNDLE.resource: 1})
    try:
        product.install(resized(0), rails=policy(6))
        wait_for("the free rail", lambda: shown() == [(4, 6), (4, 6), (6, 6)], interval=1)
        assert node.vf_counts() == [4, 4, 6]
        assert 'rdma_rail_vfs_wanted{rail="1"} 6' in product.metrics()
        assert [pods.running(cluster, pod.name) for pod in pair] == list(pair)
        traffic.ping(traffic.flows(*pair)[0])

        pods.delete_all(cluster)
        cluster.wait_for_allocatable({BUNDLE.resource: 6})
        assert node.vf_counts() == [6, 6, 6]
        wait_for("the status to follow", lambda: shown() == [(6, 6)] * 3, interval=1)
        traffic.ping(traffic.flows(*product.start_pair({BUNDLE.resource: 1}))[0])
    finally:
        pods.delete_all(cluster)
        product.install(BUNDLE, rails=policy(VFS_PER_RAIL))
        wait_for("the old counts", lambda: node.vf_counts() == [VFS_PER_RAIL] * 3, interval=1)


@pytest.mark.long
def test_uninstall_leaves_no_label_condition_or_object(product: Product) -> None:
    cluster = product.cluster
    product.install(BUNDLE)
    wait_for_healthy_rails(cluster, 3)
    product.uninstall()
    assert (labels(cluster), condition(cluster)) == ({}, "")
    wait_for("the CRDs to go", lambda: DOMAIN not in cluster.kubectl("get", "crd", "-o", "name"))
    kinds = "clusterroles,clusterrolebindings,validatingadmissionpolicies,jobs,serviceaccounts"
    assert "rdma-device-plugin" not in cluster.kubectl("get", "-A", kinds, "-o", "name")
