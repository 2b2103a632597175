"""The OpenShift preset as shipped, on CRI-O with thick Multus, and beside NetworkManager."""

import re

import pytest

from lab import leaks, network_manager, node, platform, pods, session, traffic
from lab.cluster import Object
from lab.process import wait_for
from lab.product import DEFAULT_VF_COUNTS, SHARED, SLOTS, VFS_PER_RAIL, Attach, Pool, Product

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not platform.IS_CRIO, reason="only for make test-lab-crio"),
]

VF = "openshift.io/sriovlegacy"
RAIL_1 = Pool(VF, VFS_PER_RAIL, {"mode": "sriov", "rails": ["1"], "subnet": "10.203.0.0/16"})
RAIL_1_LINKS = [f"{node.pf(1)}v{vf}" for vf in range(VFS_PER_RAIL)]


def install_preset(product: Product) -> None:
    """In a new release, so that its addresses come from our IPAM and the node's number."""
    product.uninstall()
    product.deploy(Attach.MULTUS, {"ipam": {}})
    product.cluster.wait_for_allocatable({VF: sum(DEFAULT_VF_COUNTS), SHARED: SLOTS})
    wait_for("every VF", lambda: "rdma_pool_unhealthy_devices{" not in product.metrics())


def findings(product: Product, check: str) -> list[Object]:
    return [each for each in product.ask("doctor")["checks"] if each["id"] == check]


def multus_memory(product: Product) -> dict[str, int]:
    """The limit, the counters and the anonymous memory of Multus's cgroup."""
    (multus,) = pods.listed(product.cluster, "app=multus")
    pid = pods.of_container(multus, multus["status"]["containerStatuses"][0]).pid
    text = node.run(f"""
        cd /sys/fs/cgroup$(cut -d : -f 3 /proc/{pid}/cgroup)
        echo pid {pid}; echo limit $(cat memory.max); cat memory.events; grep '^anon ' memory.stat
    """)
    return {name: int(value) for name, value in map(str.split, text.splitlines())}


def test_four_pods_at_once_get_three_rails_each_within_multuss_memory_limit(
    product: Product,
) -> None:
    install_preset(product)
    assert product.cluster.node_status()["nodeInfo"]["containerRuntimeVersion"].startswith("cri-o")
    assert [each["status"] for each in findings(product, "cni") + findings(product, "nri")] == [
        "ok",
        "ok",
    ]
    before = multus_memory(product)
    with leaks.checked(product):
        requests = [({VF: 3}, "default/sriovib-network"), ({SHARED: 1}, "default/roce-network")] * 2
        manifests = [
            pods.manifest(f"pod-{number}", resources, [network])
            for number, (resources, network) in enumerate(requests)
        ]
        started = pods.start(product.cluster, *manifests)
        for pair in (started[0::2], started[1::2]):
            flows = traffic.flows(*pair)
            assert [flow.rail for flow in flows] == [1, 2, 3]
            for flow in flows:
                traffic.ping(flow, messages=3)
    after = multus_memory(product)
    print("Multus's cgroup:", after)
    assert (after["pid"], after["limit"], after["oom_kill"]) == (before["pid"], 50 << 20, 0)


def test_a_pod_that_the_restricted_scc_would_admit_registers_64_mib(product: Product) -> None:
    install_preset(product)
    manifest = pods.restricted(pods.manifest("tenant", {VF: 1}, ["default/sriovib-network"]))
    pods.start(product.cluster, manifest)
    check = ("/run/rdma/rdma-check", "--register-mib=64", "--measure-ms=50")
    assert "PASSED" in product.cluster.kubectl("exec", "tenant", "--", *check)


@pytest.mark.usefixtures("one_wire")
def test_doctor_names_network_manager_when_it_takes_the_vfs(product: Product) -> None:
    product.install(RAIL_1)
    with network_manager.dhcp_server(3), network_manager.running(with_rule=False):
        product.cluster.wait_for_allocatable({VF: 0})
        assert network_manager.LEASED in node.run(f"ip address show {RAIL_1_LINKS[0]}")
        (finding,) = findings(product, "network-manager")
        assert finding["status"] == "warn"
        assert f"NetworkManager manages {VFS_PER_RAIL} VFs" in finding["message"]
        assert "through NetworkManager" in findings(product, "pool")[0]["message"]
    product.wait_for_offer(RAIL_1)


@pytest.mark.usefixtures("one_wire")
def test_the_udev_rule_keeps_it_from_new_and_returning_vfs_but_for_an_exception(
    product: Product,
) -> None:
    page = (session.PROJECT / "docs/how-to/openshift.md").read_text()
    (exception,) = re.findall(r"^```ini\n(.*?)^```", page, re.M | re.S)
    hosts_own = f"{node.pf(2)}v0"
    product.install(RAIL_1)
    with (
        network_manager.dhcp_server(3),
        network_manager.running(True, exception.replace("ens1f0v0", hosts_own)),
    ):
        node.set_vf_counts(0, *DEFAULT_VF_COUNTS[1:])
        product.cluster.wait_for_allocatable({VF: 0})
        node.set_vf_counts(*DEFAULT_VF_COUNTS)
        product.wait_for_offer(RAIL_1)
        product.start({VF: 2}, "borrower")
        pods.delete_all(product.cluster)

        def has_seen_them() -> bool:
            states = network_manager.states()
            return states.keys() >= set(RAIL_1_LINKS) and states[hosts_own] == "connected"

        wait_for("NetworkManager to see the VFs", has_seen_them, interval=1)
        node.run("udevadm settle")
        managed = {name for name, state in network_manager.states().items() if state != "unmanaged"}
        assert managed == {hosts_own}
        assert [each["status"] for each in findings(product, "network-manager")] == ["ok"]
        assert product.cluster.allocatable()[VF] == VFS_PER_RAIL
