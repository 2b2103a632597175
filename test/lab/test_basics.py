"""The chart's default pools, VF settings, exclusive mode and a restart of the kubelet."""

import re
from collections.abc import Iterator

import pytest

from lab import leaks, node, pods, traffic
from lab.process import wait_for
from lab.product import NAMESPACE, RELEASE, SHARED, VF, VFS_PER_RAIL, Attach, Pool, Product


# The default pool gives two pods VFs of different rails.
@pytest.mark.usefixtures("one_wire")
def test_two_pods_exchange_traffic_over_vfs(product: Product, attach: Attach) -> None:
    product.install_defaults(attach)
    with leaks.checked(product):
        (flow,) = traffic.crossing(*product.start_pair({VF: 1}))
        traffic.write_bandwidth(flow)
    server, client = flow.server.interface, flow.client.interface
    assert server.function != client.function
    assert None not in (server.function.vf, client.function.vf)
    assert server.name == ("net1" if attach is Attach.MULTUS else "rdma0")


@pytest.mark.usefixtures("one_wire")
def test_two_pods_exchange_traffic_over_macvlans(product: Product, attach: Attach) -> None:
    product.install_defaults(attach)
    with leaks.checked(product):
        flows = traffic.crossing(*product.start_pair({SHARED: 1}))
        assert flows
        for flow in flows:
            traffic.write_bandwidth(flow)
            for end in (flow.server, flow.client):
                assert end.interface.link["linkinfo"]["info_kind"] == "macvlan"


def test_helm_test_passes(product: Product, attach: Attach) -> None:
    product.install_defaults(attach)
    assert "PASSED" in product.helm("test", "--logs", RELEASE)
    check = f"namespaces/{NAMESPACE}/pods/{RELEASE}-check"
    wait_for("the test's pod to go", lambda: not product.cluster.get(check))


@pytest.mark.usefixtures("one_wire")
def test_a_container_gets_its_own_device_alone_also_after_a_kubelet_restart(
    product: Product,
) -> None:
    product.install_defaults()
    (first,) = product.start({VF: 1}, "first")
    daemon = product.daemon_status()["containerID"]

    with node.stopped("kubelet"):
        wait_for("the daemon to notice", lambda: not product.is_ready())
    wait_for("the daemon to register again", product.is_ready)
    product.install_defaults()
    (second,) = product.start({VF: 1}, "second")

    assert pods.running(product.cluster, "first") == first
    assert product.daemon_status()["containerID"] == daemon
    for pod in (first, second):
        (interface,) = pod.interfaces()
        (device,) = pod.devices()
        function = interface.function
        assert pod.environment()["PCIDEVICE_NVIDIA_COM_SRIOVLEGACY"] == function.pci_address
        assert (device["rdmaDevice"], device["netdev"]) == (function.rdma_device, interface.name)
        assert pod.run("ls /dev/infiniband/uverbs*").split() == [device["uverbs"]]
        assert function.rdma_device in pod.run('. /run/rdma/env; echo "$NCCL_IB_HCA"')
    traffic.write_bandwidth(*traffic.crossing(first, second))


def test_inspect_pairs_each_rail_with_the_gpu_on_its_switch(product: Product) -> None:
    product.install_defaults()
    rails = product.ask("inspect")["rails"]
    assert [(rail["name"], rail["rdmaDevice"], rail["gpus"]) for rail in rails] == [
        (str(rail), f"roce{rail}", [gpu]) for rail, gpu in node.gpus().items()
    ]
    assert {check["id"] for check in product.ask("doctor")["checks"]} >= {"modules", "port", "cni"}


def rail_1_pool(**cni: object) -> Pool:
    keys = {"mode": "sriov", "rails": ["1"], "subnet": "10.203.0.0/16"}
    return Pool(VF, VFS_PER_RAIL, keys, cni)


def test_vf_settings_are_applied_and_restored(product: Product, attach: Attach) -> None:
    mac = "02:00:00:00:12:34"
    settings = {"vlan": 100, "vlanQoS": 3, "max_tx_rate": 500, "spoofchk": "off", "trust": "on"}
    product.install(rail_1_pool(mac=mac, mtu=1400, **settings), attach=attach)
    before = leaks.snapshot()

    (pod,) = product.start({VF: 1}, "tuned")
    (interface,) = pod.interfaces()
    assert interface.function.vf is not None
    assert (interface.link["address"], interface.link["mtu"]) == (mac, 1400)
    assert leaks.vf_settings(node.links()[node.pf(1)], interface.function.vf) == {
        "address": mac,
        "vlan_list": [{"vlan": 100, "qos": 3}],
        "rate": {"max_tx": 500, "min_tx": 0},
        "spoofchk": False,
        "trust": True,
    }

    pods.delete(product.cluster, pod.name)
    leaks.assert_restored(before)


def test_a_setting_that_the_nic_refuses_is_named_and_leaves_nothing(product: Product) -> None:
    product.install(rail_1_pool(vlan=100, trust="on", link_state="enable"))
    before = leaks.snapshot()
    product.cluster.apply(product.manifest("refused", {VF: 1}))
    assert "the PF refuses to set link" in pods.failure(product.cluster, "refused")
    pods.delete(product.cluster, "refused")
    leaks.assert_restored(before)


@pytest.fixture
def exclusive_mode(product: Product) -> Iterator[None]:
    with node.exclusive_mode():
        yield
        pods.delete_all(product.cluster)


@pytest.mark.usefixtures("exclusive_mode")
def test_exclusive_mode_moves_the_rdma_device_and_withdraws_shared_pools(
    product: Product, attach: Attach
) -> None:
    vfs = rail_1_pool()
    shared = Pool(SHARED, 0, {"mode": "shared", "subnet": "10.201.0.0/16"})
    product.install(vfs, shared, attach=attach)
    before = leaks.snapshot()

    server, client = product.start_pair({VF: 1})
    (flow,) = traffic.flows(server, client)
    for end in (flow.server, flow.client):
        device = end.interface.function.rdma_device
        assert end.pod.run("ls /sys/class/infiniband").split() == [device]
        assert device not in node.rdma_devices()
    traffic.write_bandwidth(flow)
    assert product.cluster.allocatable() == {VF: vfs.amount}

    # The host's sysfs does not show these devices now.
    samples = re.findall(r'counter="rcvd_pkts"(.*)} [1-9]', product.metrics())
    for pod in (server, client):
        assert [labels for labels in samples if f'pod="{pod.name}"' in labels] == [
            f',rail="1",namespace="default",pod="{pod.name}"'
        ]

    pods.delete_all(product.cluster)
    leaks.assert_restored(before)
