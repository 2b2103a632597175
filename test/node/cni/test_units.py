"""A network with "units": "all" under Multus, however often a pod names it."""

import itertools
import json
import subprocess
from pathlib import Path

import pytest

import hosts
from cni import CniError, StandInDaemon, fixtures, host_local, network, unit
from cni.own_ipam import become, held, ranges
from kubelet import GPU, Container
from kubelet.pools import VFS, config, hostdev, shared, sriov

runtime, modelled = fixtures.runtime, fixtures.modelled

DELEGATES = Path("/var/lib/cni/multus")
DEVICE_INFO = Path("/var/run/k8s.cni.cncf.io/devinfo")
ALL = network(resourceName=VFS, units="all", ipam=host_local("10.1.0.0/24"))
WITH_AND_WITHOUT_LIST = pytest.mark.parametrize("saves", [True, False], ids=["list", "no list"])


class Multus:
    """What Multus 4.3 does for one pod. With saves=False its "cniDir" is somewhere else."""

    def __init__(self, runtime, pod, networks, saves=True):
        self.runtime = runtime
        self.sandbox = runtime.pod(pod.name, **pod.identity)
        self.ids = dict(zip(self.names(networks), pod.ids(VFS), strict=False))
        self.configs = {
            name: each | ({"deviceID": self.ids[name]} if name in self.ids else {})
            for name, each in zip(self.names(networks), networks, strict=True)
        }
        self.saved = DELEGATES / self.sandbox.container_id
        self.status = {}
        if saves:
            delegates = [{"deviceID": each, "resourceName": VFS} for each in self.ids.values()]
            DELEGATES.mkdir(exist_ok=True)
            self.saved.write_text(json.dumps([{"Name": "cluster"}, *delegates]))

    @staticmethod
    def names(networks):
        return [f"net{number}" for number in range(1, len(networks) + 1)]

    def add(self, *names):
        """The host's sysfs is generated, and keeps showing the links that have left."""
        for name in names or self.configs:
            conf = self.configs[name]
            info = DEVICE_INFO / f"cni/default-net-{self.sandbox.container_id}_{name}"
            source = DEVICE_INFO / f"dp/{VFS.replace('/', '-')}-{self.ids.get(name)}-device.json"
            if source.exists():
                info.parent.mkdir(exist_ok=True)
                info.write_bytes(source.read_bytes())
            if "capabilities" in conf:
                conf = conf | {"runtimeConfig": {"CNIDeviceInfoFile": str(info)}}
            result = self.sandbox.add(conf, ifname=name)
            pci = json.loads(info.read_text())["pci"]["pci-address"] if info.exists() else None
            self.status |= {each["name"]: pci for each in result["interfaces"]}
        return self

    def delete(self, *names):
        for name in names or reversed(self.configs):
            self.sandbox.delete(self.configs[name], ifname=name)
        self.saved.unlink(missing_ok=True)

    def interfaces(self):
        """Each must have an address, a lease and its own routing, and nothing else may."""
        links = self.sandbox.links()
        addresses = {link["ips"][0].split("/")[0]: name for name, link in links.items()}
        assert self.runtime.leases() == addresses
        rules = self.sandbox.rules()
        assert sorted(rule["src"] for rule in rules if rule["src"] != "all") == sorted(addresses)
        assert {rule["oif"] for rule in rules if "oif" in rule} == links.keys()
        return sorted(links)


def start(node, runtime, pool, rails=3, vfs=2):
    node.host = runtime.build(hosts.rail_host, rails=rails, vfs=vfs)
    kubelet = node.start(config(pool))
    kubelet.wait_for(VFS)
    return kubelet


def listed(container):
    lines = container.read("/run/rdma/nccl.conf").splitlines()
    return next(line for line in lines if line.startswith("NCCL_IB_HCA")).count(":")


@pytest.mark.parametrize(
    "pool, vfs, quantity, expected",
    [
        (sriov(), 2, 1, "net1"),
        (sriov(), 2, 3, "net1 net1r2 net1r3"),
        (sriov(rails=["1"]), 3, 3, "net1 net1r1 net1r1-3"),
        (sriov(allocation="bundle", rails=["1", "2"]), 2, 2, "net1 net1r1 net1r2 net1r2-4"),
        (hostdev(VFS), 0, 2, "net1 net1r2"),
        (shared(VFS), 0, 2, "net1 net1r2 net1r3"),
    ],
    ids=["one VF", "three VFs", "one rail", "bundles", "hostdev", "shared"],
)
def test_named_once_it_attaches_every_unit(node, runtime, pool, vfs, quantity, expected):
    kubelet, before = start(node, runtime, pool, vfs=vfs), runtime.state()
    pod = kubelet.admit({VFS: quantity})
    multus = Multus(runtime, pod, [ALL]).add()
    assert multus.interfaces() == sorted(multus.status) == expected.split()
    container = kubelet.start_pod(pod).main
    assert sorted(device["netdev"] for device in container.rdma_devices()) == expected.split()
    assert listed(container) == len(expected.split())
    multus.delete()
    assert runtime.state() == before


@WITH_AND_WITHOUT_LIST
@pytest.mark.parametrize("times", [1, 2])
@pytest.mark.slow
def test_slots_of_two_containers_are_beside_their_own_gpus(node, runtime, times, saves):
    kubelet = start(node, runtime, sriov(allocation="gpu"))
    gpus = node.host.gpus
    containers = [Container({VFS: [f"slot-{n}"], GPU: [gpus[n + 1].uuid]}, f"c{n}") for n in (0, 1)]
    pod = kubelet.admit(containers)
    multus = Multus(runtime, pod, [ALL] * times, saves).add()
    kubelet.start_pod(pod)
    second = "net2" if times == 2 else "net1r3"
    assert multus.interfaces() == ["net1", second]
    got = [[(d["rail"], d["netdev"]) for d in each.rdma_devices()] for each in containers]
    assert got == [[("2", "net1")], [("3", second)]]


@WITH_AND_WITHOUT_LIST
@pytest.mark.slow
def test_named_for_each_unit_it_gives_what_one_gives_in_any_order(node, runtime, saves):
    kubelet = start(node, runtime, sriov(allocation="bundle"), rails=2)
    before = runtime.state()

    def attach(conf, adds, deletes):
        pod = kubelet.admit({VFS: 2})
        multus = Multus(runtime, pod, [conf, conf], saves).add(*adds)
        assert multus.interfaces() == ["net1", "net1r2", "net2", "net2r2"]
        assert not saves or sorted(multus.status) == multus.interfaces()
        macs = {name: link["address"] for name, link in multus.sandbox.links().items()}
        devices = kubelet.start_pod(pod).main.rdma_devices()
        assert all("address" in device for device in devices)
        for name in adds:
            multus.sandbox.call("CHECK", conf | {"prevResult": {}}, ifname=name)
        multus.delete(deletes[0])
        assert multus.interfaces() == [deletes[1], f"{deletes[1]}r2"]
        multus.delete(deletes[1])
        assert runtime.state() == before and multus.sandbox.is_empty()
        kubelet.delete(pod)
        return macs, {device["netdev"]: device["pciAddress"] for device in devices}

    orders = [("net1", "net2"), ("net2", "net1")]
    with_one = attach(ALL | {"units": "one"}, *orders)
    for adds, deletes in itertools.product(orders, orders):
        assert attach(ALL, adds, deletes) == with_one


@WITH_AND_WITHOUT_LIST
@pytest.mark.parametrize("units", ["all", "one"])
def test_two_networks_get_a_unit_each_and_the_first_gets_the_rest(node, runtime, units, saves):
    kubelet, before = start(node, runtime, sriov()), runtime.state()
    other = ALL | {"name": "other", "units": units, "mtu": 1400, "ipam": host_local("10.2.0.0/24")}
    multus = Multus(runtime, kubelet.admit({VFS: 3}), [ALL, other], saves).add()
    assert multus.interfaces() == ["net1", "net1r3", "net2"]
    settings = [
        (link["mtu"], link["ips"][0][:4]) for _, link in sorted(multus.sandbox.links().items())
    ]
    assert settings == [(1500, "10.1"), (1500, "10.1"), (1400, "10.2")]
    multus.delete()
    assert runtime.state() == before


def test_a_unit_that_is_taken_over_gives_up_its_rails_only_address(node, runtime):
    kubelet, before = start(node, runtime, sriov(), rails=2, vfs=1), runtime.state()
    become(number=0)
    blocks = {rail: {"subnet": f"10.{rail}.0.0/16", "nodePrefix": 31} for rail in "12"}
    rails = [{"rail": rail, "ipam": ranges(each, routed=True)} for rail, each in blocks.items()]
    conf = network(resourceName=VFS, units="all", rails=rails)
    multus = Multus(runtime, kubelet.admit({VFS: 2}), [conf, conf], saves=False).add()
    assert sorted(key.split(":")[1] for key in held().values()) == ["net1", "net2"]
    multus.sandbox.call("CHECK", conf | {"prevResult": {}})
    multus.delete("net1")
    assert [key.split(":")[1] for key in held().values()] == ["net2"]
    multus.delete("net2")
    assert runtime.state() == before


@WITH_AND_WITHOUT_LIST
@pytest.mark.parametrize("units, quantity", [("all", 1), ("all", 2), ("one", 1)])
def test_named_too_often_it_says_what_to_change(node, runtime, units, quantity, saves):
    kubelet, before = start(node, runtime, sriov()), runtime.state()
    networks = [ALL | {"units": units}] * (quantity + 1)
    multus = Multus(runtime, kubelet.admit({VFS: quantity}), networks, saves)
    with pytest.raises(CniError) as refusal:
        multus.add()
    assert refusal.value.code == 7
    assert "remove one from its k8s.v1.cni.cncf.io/networks annotation" in refusal.value.message
    assert f'request "{VFS}: {quantity + 1}"' in refusal.value.message
    multus.delete()
    assert runtime.state() == before


@pytest.mark.parametrize("quantity", [1, 2])
def test_each_naming_of_a_shared_pool_has_its_own_children(node, runtime, quantity):
    kubelet, before = start(node, runtime, shared(VFS), rails=2, vfs=0), runtime.state()
    multus = Multus(runtime, kubelet.admit({VFS: quantity}), [ALL, ALL]).add()
    assert multus.interfaces() == ["net1", "net1r2", "net2", "net2r2"]
    multus.delete()
    assert runtime.state() == before


def test_a_take_over_that_fails_leaks_nothing(node, runtime):
    kubelet, before = start(node, runtime, sriov()), runtime.state()
    jam = runtime.sandbox.scratch / "jam"
    runtime.install("flaky", f"[ -e {jam} ] && exit 1; exec /usr/lib/cni/host-local")
    conf = ALL | {"ipam": host_local("10.1.0.0/24", type="flaky")}
    multus = Multus(runtime, kubelet.admit({VFS: 2}), [conf, conf], saves=False).add("net1")
    jam.touch()
    with pytest.raises(CniError, match="code 11: cannot take a unit over from net1"):
        multus.add("net2")
    jam.unlink()
    multus.delete()
    assert runtime.state() == before


def test_only_a_spare_unit_is_taken_over_and_only_by_its_own_sandbox(node, runtime):
    kubelet = start(node, runtime, sriov())
    pod = kubelet.admit({VFS: 2})
    multus = Multus(runtime, pod, [ALL]).add()
    own, spare = pod.ids(VFS)
    assert multus.sandbox.refusal(network(deviceID=own), ifname="net2").code == 11
    assert runtime.pod("thief").refusal(network(deviceID=spare)).code == 11
    assert multus.interfaces() == ["net1", "net1r2"]


def test_another_pods_id_opens_nothing_and_the_resource_may_be_left_out(node, runtime):
    kubelet = start(node, runtime, sriov())
    victim, pod = kubelet.admit({VFS: 1}), kubelet.admit({VFS: 2})
    sandbox, conf = runtime.pod(**pod.identity), network(units="all")
    assert "not allocated" in sandbox.refusal(conf | {"deviceID": victim.ids(VFS)[0]}).message
    assert len(sandbox.add(conf | {"deviceID": pod.ids(VFS)[0]})["interfaces"]) == 2


def test_without_the_daemon_it_waits_rather_than_attach_one_unit(runtime):
    host = runtime.build(hosts.rail_host, vfs=1)
    conf, pod = ALL | {"deviceID": host.vfs[0].address}, runtime.pod()
    assert pod.refusal(conf).code == 11 and pod.is_empty()
    assert 'key "units": expected "one" or "all"' in pod.refusal(conf | {"units": 2}).message


@pytest.mark.parametrize("capability", [{}, {"capabilities": {"CNIDeviceInfoFile": True}}])
@pytest.mark.parametrize("allocation, quantity", [("bundle", 1), ("spread", 2)])
def test_network_status_names_no_device_for_several_interfaces(
    node, runtime, allocation, quantity, capability
):
    kubelet = start(node, runtime, sriov(allocation=allocation), rails=2)
    multus = Multus(runtime, kubelet.admit({VFS: quantity}), [ALL | capability]).add()
    assert multus.status == {"net1": None, "net1r2": None}


def test_network_status_names_the_device_of_a_single_interface(node, runtime):
    pod = start(node, runtime, sriov()).admit({VFS: 2})
    multus = Multus(runtime, pod, [ALL, ALL]).add()
    assert multus.status == dict(zip(["net1", "net2"], pod.ids(VFS), strict=True))


@pytest.mark.parametrize(
    "link, first, second",
    [("ether", {"vlan": 100, "trust": "on"}, {"vlan": 200}), ("infiniband", {}, {})],
)
@pytest.mark.slow
def test_take_over_carries_no_setting_along_and_may_be_killed_at_any_step(
    modelled, link, first, second
):
    adapter = modelled(link=link, exclusive=True)
    vfs, before = adapter.host.vfs, adapter.state()
    pod = adapter.runtime.pod()
    configs = [
        ALL | keys | {"deviceID": vf.id} for keys, vf in zip((first, second), vfs, strict=True)
    ]
    with StandInDaemon(*(unit(VFS, {"1": vf}, deviceID=vf.id) for vf in vfs)):
        for step in itertools.count(1):
            pod.add(configs[0])
            adapter.fault = (step, None)
            done = subprocess.run(**pod.invocation("ADD", configs[1], "net2"), capture_output=True)
            adapter.fault = None
            assert done.returncode <= 0, done.stdout
            if not done.returncode:
                break
            pod.delete(ALL, ifname="net2")
            pod.delete(ALL)
            assert adapter.state() == before and pod.is_empty()
    assert step > 3 and pod.links().keys() == {"net1", "net2"} and set(adapter.away) == set(vfs)
    if first:
        settings = [(adapter.settings[vf]["vlan"][0], *adapter.settings[vf]["trust"]) for vf in vfs]
        assert settings == [(100, 1), (200, 0)]
    pod.delete(ALL)
    pod.delete(ALL, ifname="net2")
    assert adapter.state() == before


def test_more_links_than_one_attachment_has_are_refused_with_a_fix(runtime):
    vfs = runtime.build(hosts.rail_host, rails=1, vfs=1).vfs
    units = [unit(VFS, {"1": vfs[0], "2": vfs[0]}, deviceID=f"bundle-{n}") for n in range(17)]
    with StandInDaemon(*units):
        error = runtime.pod().refusal(ALL | {"deviceID": "bundle-0"})
    assert "17 units" in error.message and "name the network once for each unit" in error.message
