"""Two rails of two planes, from legacy mode to traffic through real Open vSwitch bridges."""

import ipaddress
import json
from collections.abc import Iterator

import pytest
import yaml

from lab import checks, leaks, machine, node, peers, pods, routers, session, switchdev, traffic
from lab.cluster import Object
from lab.network import NICS, NODES
from lab.pods import Pod
from lab.process import wait_for
from lab.product import CHART, DEFAULT_VF_COUNTS, Attach, Pool, Product

pytestmark = pytest.mark.long

RESOURCE = "nvidia.com/spectrum-x"
VFS = 2
# For each NIC, its rail and plane.
PLACES = {1: (0, 0), 2: (0, 1), 3: (1, 0), 4: (1, 1)}
BRIDGES = {nic: f"br-rail{rail}p{plane}" for nic, (rail, plane) in PLACES.items()}
IDLE = {BRIDGES[nic]: [node.pf(nic)] for nic in NICS}
INTERFACES = {
    Attach.MULTUS: ["net1", "net1r0p1", "net1r1p0", "net1r1p1"],
    Attach.JOINED: ["rdma0", "rdma1", "rdma2", "rdma3"],
}
PRESET = yaml.safe_load((CHART / "examples/spectrum-x.yaml").read_text())


def rails(**keys: object) -> list[Object]:
    """The preset's first two, with the lab's names and a MTU that its routers carry."""
    return [
        {
            **rail,
            "planes": [{"selectors": {"pfNames": [node.pf(nic)]}} for nic in nics],
            "numVfs": VFS,
            "mtu": 1500,
            **keys,
        }
        for rail, nics in zip(PRESET["rails"], ((1, 2), (3, 4)), strict=False)
    ]


FLAT = Pool(
    RESOURCE,
    VFS,
    {"mode": "sriov", "allocation": "bundle", "rails": ["0", "1"], "subnet": "10.208.0.0/16"},
)


@pytest.fixture(scope="module", autouse=True)
def legacy_nodes(installation: Product) -> Iterator[None]:
    """Two nodes with four NICs in legacy mode, with no VFs, no bridges and nothing of ours."""
    with session.second_node(installation.cluster):
        installation.uninstall()
        installation.on_every_node(switchdev.set_up)
        yield
        installation.uninstall()
        installation.on_every_node(switchdev.tear_down)
        node.set_vf_counts(*DEFAULT_VF_COUNTS)


def assert_set_up() -> None:
    for nic in NICS:
        assert switchdev.mode(nic) == "switchdev"
        assert switchdev.parameter(nic, "flow_steering_mode") == "hmfs"
    assert switchdev.bridges() == IDLE


def assert_on_bridges(*holders: Pod) -> None:
    wanted = {name: list(ports) for name, ports in IDLE.items()}
    for function in (each.function for pod in holders for each in pod.interfaces()):
        wanted[BRIDGES[function.rail]].append(switchdev.representor(function))
    with node.on(holders[0].node):
        assert switchdev.bridges() == {name: sorted(ports) for name, ports in wanted.items()}


def assert_traffic(server: Pod, client: Pod, nics: tuple[int, ...] = NICS) -> None:
    """Each flow must pass through its own bridge."""
    flows = [flow for flow in traffic.flows(server, client) if flow.rail in nics]
    assert tuple(flow.rail for flow in flows) == nics
    for flow in flows:
        with node.on(client.node):
            before = switchdev.switched_bytes(BRIDGES[flow.rail])
            traffic.write_bandwidth(flow)
            traffic.ping(flow, messages=3)
            goal = before + traffic.MESSAGES * traffic.MESSAGE_SIZE
            bridge = BRIDGES[flow.rail]
            wait_for(f"bytes on {bridge}", lambda: switchdev.switched_bytes(bridge) > goal)  # noqa: B023


def rail_status(product: Product) -> list[Object]:
    found = product.cluster.get(f"/apis/rdma.internal/v1alpha1/rdmanodes/{node.name()}")
    return list(found["status"]["rails"])


def gateway(number: int, nic: int) -> ipaddress.IPv4Address:
    """By the preset: a /15 for each rail, a /17 for each plane, and a /31 for each node."""
    rail, plane = PLACES[nic]
    return ipaddress.IPv4Address("172.16.0.0") + (rail << 17) + (plane << 15) + 2 * number + 1


@pytest.mark.parametrize(
    "way", [pytest.param(Attach.MULTUS, marks=peers.needs_multus), Attach.JOINED]
)
def test_the_preset_brings_legacy_nodes_to_traffic_on_four_routed_planes(
    product: Product, way: Attach
) -> None:
    (keys,) = (dict(pool) for pool in PRESET["pools"])
    config = keys.pop("multus")["config"] | {"mtu": 1500}
    # Only mlx5 takes a traffic class.
    config["rdmaQoS"].pop("tc", None)
    del keys["resourceName"]
    pool = Pool(RESOURCE, VFS, keys | {"rails": ["0", "1"]}, config)
    others = {key: PRESET[key] for key in ("clusterApi", "memlock", "ipam")}
    product.install(pool, attach=way, rails=rails(), **others)
    product.on_every_node(assert_set_up)

    with routers.fabric(NICS) as fabric, leaks.checked(product):
        numbers = dict(zip(NODES, product.on_every_node(product.node_number), strict=True))
        for each in NODES:
            for nic in NICS:
                fabric.add_gateway(each, nic, f"{gateway(numbers[each], nic)}/31")
        pair = product.start_across({RESOURCE: 1})
        for pod in pair:
            interfaces = pod.interfaces()
            assert [each.name for each in interfaces] == INTERFACES[way]
            assert [each.address for each in interfaces] == [
                str(gateway(numbers[pod.node], nic) - 1) for nic in NICS
            ]
            told = [(int(each["rail"]), each["plane"]) for each in pod.devices()]
            assert told == list(PLACES.values())
            assert_on_bridges(pod)
        assert_traffic(*pair)
        for findings in checks.meet(*pair, checks.BRIEF):
            assert checks.failures(findings) == []
    assert product.on_every_node(switchdev.bridges) == [IDLE, IDLE]


def test_a_cut_plane_is_degraded_and_a_cut_rail_takes_its_pods_links_down(product: Product) -> None:
    cluster = product.cluster
    product.install(FLAT, rails=rails())
    with leaks.checked(product):
        server, client = product.start_across({RESOURCE: 1})

        def live_nics() -> list[int]:
            up = (each for each in server.interfaces() if "LOWER_UP" in each.link["flags"])
            return [each.function.rail for each in up]

        def degraded() -> list[bool]:
            return [rail.get("degraded", False) for rail in rail_status(product)]

        try:
            machine.set_link(2, up=False)
            wait_for("a degraded rail", lambda: degraded() == [True, False])
            wait_for("the event", lambda: "RailDegraded" in str(pods.events(cluster, "server")))
            assert 'rdma_rail_degraded{rail="0"} 1' in product.metrics()
            assert "degraded" in json.dumps(product.ask("doctor"))
            cluster.wait_for_allocatable({RESOURCE: 0})
            assert_traffic(server, client, (1, 3, 4))

            machine.set_link(1, up=False)
            wait_for("the rail's links to go down in the pod", lambda: live_nics() == [3, 4])
        finally:
            machine.set_link(1, up=True)
            machine.set_link(2, up=True)
        wait_for("the links to come back", lambda: live_nics() == list(NICS))
        cluster.wait_for_allocatable({RESOURCE: VFS})
        wait_for("whole rails", lambda: degraded() == [False, False])
        assert_traffic(server, client, (1, 2))


def test_a_cni_that_is_killed_midway_leaves_no_port(product: Product) -> None:
    """ADD waits for ovs-vswitchd, so stopping that holds it with its ports in the database."""
    cluster = product.cluster
    product.install(FLAT, rails=rails())
    with leaks.checked(product):
        for name, gets_to_run in (("retried", True), ("abandoned", False)):
            switchdev.signal_ovs("ovs-vswitchd", "STOP")
            try:
                cluster.apply(product.manifest(name, {RESOURCE: 1}))
                switchdev.kill_cni_once_it_has_a_port()
                assert pods.failure(cluster, name, "killed")
                if not gets_to_run:
                    cluster.kubectl("delete", "pod", "--wait=false", name)
            finally:
                switchdev.signal_ovs("ovs-vswitchd", "CONT")
            if gets_to_run:
                assert_on_bridges(pods.running(cluster, name, tolerant=True))
            pods.delete(cluster, name)
            wait_for("the ports to go", lambda: switchdev.bridges() == IDLE)


def test_a_restart_of_open_vswitch_leaves_no_port(product: Product) -> None:
    cluster = product.cluster
    product.install(FLAT, rails=rails())
    with leaks.checked(product):
        server, client = product.start_pair({RESOURCE: 1})
        with switchdev.ovs_stopped():
            pass
        assert_on_bridges(server, client)
        assert_traffic(server, client, (1, 4))

        vfs = {each.function.netdev for each in client.interfaces()}
        with switchdev.ovs_stopped():
            cluster.kubectl("delete", "pod", "--wait=false", "client")
            wait_for("the VFs to be back", lambda: vfs <= set(node.links()), interval=1)
        pods.delete(cluster, "client", "server")
        wait_for("the ports to go", lambda: switchdev.bridges() == IDLE)


def test_set_up_is_done_again_after_a_driver_reload_and_a_reboot(product: Product) -> None:
    cluster = product.cluster
    product.install(FLAT, rails=rails())
    switchdev.reload_driver(3)
    wait_for("switchdev mode", lambda: switchdev.mode(3) == "switchdev", interval=1)
    wait_for("the VFs", lambda: node.vf_counts()[2] == VFS, interval=1)
    cluster.wait_for_allocatable({RESOURCE: VFS})
    assert_set_up()
    assert_traffic(*product.start_across({RESOURCE: 1}), (3,))

    # Open vSwitch's database outlasts the reboot, with the pod's ports in it.
    with node.stopped("kubelet"):
        cluster.kubectl("delete", "pod", "server", "--force", "--grace-period=0")
        node.reboot()
    switchdev.show_spare_nic()
    switchdev.start_ovs()
    cluster.wait_for_node()
    wait_for("the ports to go", lambda: switchdev.bridges() == IDLE, interval=1)
    cluster.wait_for_allocatable({RESOURCE: VFS})
    assert_set_up()
    cluster.apply(product.manifest("after", {RESOURCE: 1}))
    assert_traffic(pods.running(cluster, "after", tolerant=True), pods.running(cluster, "client"))


@peers.needed("multus", "ovs")
def test_nvidias_network_works_with_the_real_ovs_plugin(product: Product) -> None:
    """Debian's Open vSwitch has no "doca" interfaces, so that key is left out."""
    plain = {
        "resourceName": "nvidia.com/rail0",
        "mode": "sriov",
        "selectors": {"pfNames": ["ens1f0"]},
    }
    rail = {key: value for key, value in rails()[0].items() if key not in ("planes", "multiplane")}
    rail |= {"selectors": plain["selectors"], "bridge": {"name": BRIDGES[1]}}
    plugins = [
        {"type": "ovs", "mtu": 1500, "ipam": {"type": "host-local", "subnet": "10.77.0.0/24"}},
        {"type": "rdma", "rdmaQoS": {"tos": 96}, "args": {"cni": {"rdmaDeviceName": "rdma_rail0"}}},
    ]
    config = {"cniVersion": "1.0.0", "name": "rail0", "plugins": plugins}
    product.uninstall()
    peers.copy_to_node("ovs", node.CNI_BIN)
    binary = node.run(f"md5sum {node.CNI_BIN}/ovs")
    with node.exclusive_mode():
        values = {"rails": [rail], "pools": [plain], "cni": {"oldNames": ["rdma"]}}
        product.deploy(Attach.MULTUS, values)
        product.cluster.wait_for_allocatable({"nvidia.com/rail0": VFS})
        product.cluster.apply(peers.network("rail0", "nvidia.com/rail0", config))
        manifests = (pods.manifest(name, {"nvidia.com/rail0": 1}, ["rail0"]) for name in "ab")
        pair = pods.start(product.cluster, *manifests)
        assert_on_bridges(*pair)
        assert [pod.run("ls /sys/class/infiniband").split() for pod in pair] == [["rdma_rail0"]] * 2
        traffic.ping(traffic.flows(*pair)[0], messages=3)
        pods.delete_all(product.cluster)
    assert switchdev.bridges() == IDLE
    assert node.run(f"md5sum {node.CNI_BIN}/ovs") == binary
    assert {"roce1v0", "roce1v1"} <= set(node.rdma_devices())
