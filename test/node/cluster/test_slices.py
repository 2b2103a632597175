"""ResourceSlices on a real API server, with the real scheduler and the chart's RBAC and policy."""

import time

import pytest

import cni
import hosts
from apiserver import dra
from apiserver.dra import SLICES, device_name, devices_in, slices_of
from kubelet import Claim, Container, Pod
from kubelet.claims import Result
from kubelet.pools import VFS, config, shared, sriov

pytestmark = pytest.mark.slow

PCIE_ROOT = "resource.kubernetes.io/pcieRoot"
GPUS = "gpu.example.com"
WRITES = ("create", "update", "delete")


@pytest.fixture(scope="module")
def api(apiserver):
    for name, driver in ("nic", dra.DRIVER), ("gpu", GPUS):
        dra.add_class(apiserver, name, driver)
    with apiserver.scheduler():
        yield apiserver
    for name in "nic", "gpu":
        apiserver.must("DELETE", f"{dra.API}/deviceclasses/{name}")


class Member:
    """A node of the cluster, named after its test."""

    def __init__(self, api, node, name, access):
        self.api, self.node, self.name, self.access = api, node, name, access

    def start(self, *pools):
        flag = f"--node-name={self.name}"
        self.node.start_daemon(config(*pools), flag, wrapper=self.access.wrapper)

    def slices(self):
        return slices_of(self.api, self.name)

    def wait_for(self, count):
        """Returns the slices, once they have that many devices and each pool is whole."""

        def whole():
            found = self.slices()
            pools = [each["spec"]["pool"] for each in found]
            devices = sum(len(each["spec"].get("devices") or []) for each in found)
            is_whole = all(pools.count(pool) == pool["resourceSliceCount"] for pool in pools)
            self.node.daemon.check_alive()
            return is_whole and devices == count and [found]

        return self.api.wait_for(f"{count} devices", whole)[0]

    def writes(self):
        requests = self.api.requests_of(self.name)
        return [verb for verb, what in requests if what == "resourceslices" and verb in WRITES]


@pytest.fixture
def member(api, node, request):
    name = request.node.name.replace("_", "-")[5:45].strip("-")
    with api.access(name) as access:
        dra.make_schedulable(api, name)
        yield Member(api, node, name, access)


def versions(slices):
    return [each["metadata"]["resourceVersion"] for each in slices]


def generations(slices):
    return {each["spec"]["pool"]["generation"] for each in slices}


def test_1016_vfs_are_published_and_claims_of_8_are_scheduled(api, node, member):
    host = node.build(hosts.rail_host, rails=8, vfs=127)
    member.start(sriov(api="dra"))
    slices = member.wait_for(1016)
    devices = devices_in(slices)
    assert [len(each["spec"]["devices"]) for each in slices] == [64] * 15 + [56]
    assert set(devices) == {device_name(vf) for vf in host.vfs}
    assert member.writes() == ["create"] * 16

    pods = [f"eight-{number}" for number in range(6)]
    for pod in pods:
        dra.add_pod(api, pod, member.name, dra.request("nics", "nic", 8))
    given = [[result["device"] for result in dra.allocated(api, pod)] for pod in pods]
    assert len({device for claim in given for device in claim}) == 48
    for claim in given:
        assert sorted(devices[device]["rail"] for device in claim) == list("12345678")

    api.must("DELETE", dra.slices_path(member.name))  # as a kubelet does when it starts
    assert devices_in(member.wait_for(1016)) == devices


def test_stock_selectors_and_constraints_find_the_right_vf(api, node, member):
    host = node.build(hosts.dell_xe9680, vfs=2)
    member.start(sriov("nvidia.com/sriovlegacy_12", api="dra"))
    devices = devices_in(member.wait_for(16))
    gpu = {"name": "gpu-5", "attributes": {PCIE_ROOT: {"string": "pci0000:b7"}}}
    pool = {"name": member.name, "resourceSliceCount": 1}
    spec = {"driver": GPUS, "nodeName": member.name, "pool": pool, "devices": [gpu]}
    api.create(SLICES, {"metadata": {"name": "gpus"}, "spec": spec})

    requests = dra.request("gpu", "gpu"), dra.request("nic", "nic")
    dra.add_pod(api, "pair", member.name, *requests, constraints=[{"matchAttribute": PCIE_ROOT}])
    on_rail = 'device.attributes["rdma.internal"].rail == "3"'
    dra.add_pod(api, "rail", member.name, dra.request("nic", "nic", 2, on_rail))

    vf = host.rails[5].vfs[0]
    assert [each["device"] for each in dra.allocated(api, "pair")] == ["gpu-5", device_name(vf)]
    assert [each["device"] for each in dra.allocated(api, "rail")] == [
        device_name(each) for each in host.rails[2].vfs
    ]
    assert devices[device_name(vf)] == {
        "resourceName": "nvidia.com/sriovlegacy_12",
        "kind": "vf",
        "rail": "6",
        "railCount": 1,
        "planeCount": 1,
        "linkType": "ether",
        "rateGbps": 400,
        "pf": "0000:bc:00.0",
        "vfIndex": 0,
        "vendor": "15b3",
        "model": "101e",
        "gpu": "0000:bb:00.0",
        PCIE_ROOT: "pci0000:b7",
        "resource.kubernetes.io/pciBusID": vf.address,
        "resource.kubernetes.io/numaNode": 1,
        "dra.net/numaNode": 1,
        "k8s.cni.cncf.io/resourceName": "nvidia.com/sriovlegacy_12",
        "k8s.cni.cncf.io/deviceID": vf.address,
    }


def prepared_pod(member, name):
    """Has the real scheduler place a pod with one of our devices and a GPU, and prepares it."""
    api = member.api
    pool = {"name": name, "resourceSliceCount": 1}
    gpus = {"driver": GPUS, "nodeName": member.name, "pool": pool, "devices": [{"name": "gpu-0"}]}
    api.create(SLICES, {"metadata": {"name": name}, "spec": gpus})
    dra.add_pod(api, name, member.name, dra.request("gpu", "gpu"), dra.request("nic", "nic"))
    _, nic = dra.allocated(api, name)
    claim = Claim({}, name, uid=api.get(f"{dra.CLAIMS}/{name}")["metadata"]["uid"])
    claim.results = [Result("nic", dra.DRIVER, VFS, nic["pool"], nic["device"])]
    uid = api.get(f"{dra.PODS}/{name}")["metadata"]["uid"]
    pod = Pod(name, [Container({}, claims=[claim])], uid=uid)
    member.node.kubelet.wait_for_driver()
    member.node.kubelet.dra.prepare(pod)
    return pod


def test_a_claim_is_told_its_interfaces_and_keeps_its_dead_device(api, node, member):
    runtime = cni.Runtime(node.sandbox)
    (runtime.bin / "host-local").symlink_to(cni.PLUGINS / "host-local")
    host = node.host = runtime.build(hosts.rail_host, vfs=2)
    kubelet = node.start_kubelet()
    member.start(sriov(api="dra", allocation="bundle"))
    pod = prepared_pod(member, "told")
    path = f"{dra.CLAIMS}/told"
    theirs = {"driver": GPUS, "pool": "told", "device": "gpu-0", "conditions": None}
    api.must("PATCH", f"{path}/status", {"status": {"devices": [theirs]}})

    def entries(count):
        found = api.get(path)["status"]["devices"]
        return len(found) == count and sorted(found, key=lambda entry: entry["driver"])

    def status_writes():
        return api.requests_of(member.name).count(("patch", "resourceclaims/status"))

    network = cni.network(resourceName=VFS, ipam=cni.host_local("10.1.0.0/24"))
    sandbox = runtime.pod(pod.name, **pod.identity)
    sandbox.add(network)
    node.sandbox.sync(host)
    first, second = (
        {"interfaceName": name, "hardwareAddress": link["address"], "ips": link["ips"]}
        for name, link in sorted(sandbox.links().items())
    )
    gpu, ours = api.wait_for("the claim's status", lambda: entries(2))
    assert (gpu["device"], ours["device"], ours["networkData"]) == ("gpu-0", "bundle-0", first)
    assert ours["data"]["interfaces"] == [
        first | {"rail": "1", "function": host.rails[0].vfs[0].address},
        second | {"rail": "2", "function": host.rails[1].vfs[0].address},
    ]

    host.rails[0].set_port("DOWN")
    assert list(devices_in(member.wait_for(1))) == ["bundle-0"]
    assert status_writes() == 1

    stored = api.get(path)
    assert node.daemon.stop() == 0
    member.start(sriov(api="dra", allocation="bundle"))
    api.wait_for("the restart's write", lambda: status_writes() == 2)
    kubelet.wait_for_driver()
    assert api.get(path) == stored
    sandbox.delete(network)
    assert api.wait_for("our entry to go", lambda: entries(1)) == [gpu]
    kubelet.dra.unprepare(pod)
    member.wait_for(0)
    assert "status of the claim" not in node.daemon.log


def test_a_change_rewrites_only_the_slices_that_it_must(node, member):
    host = node.build(hosts.rail_host, rails=2, vfs=64)
    member.start(sriov(api="dra", allocation="pack"))
    before = member.wait_for(128)

    host.rails[0].vfs[3].unbind()
    assert device_name(host.rails[0].vfs[3]) not in devices_in(member.wait_for(127))
    host.rails[0].set_port("DOWN")
    after = member.wait_for(64)
    assert {each["rail"] for each in devices_in(after).values()} == {"2"}
    assert versions(after)[1] == versions(before)[1] and generations(after) == {1}

    node.write_config(config(sriov(api="dra")))  # devices move between slices
    member.api.wait_for("a new generation", lambda: generations(member.slices()) == {2})
    assert [len(each["spec"]["devices"]) for each in member.wait_for(64)] == [32, 32]
    assert "ResourceSlice" not in node.daemon.log


def test_edits_are_undone_and_neither_a_restart_nor_rest_writes(api, node, member):
    node.build(hosts.rail_host, rails=2, vfs=40)
    member.start(sriov(api="dra"))
    first, second = before = member.wait_for(80)
    edit = {"metadata": {"labels": {"team": "a"}}, "spec": {"devices": None}}
    api.must("PATCH", f"{SLICES}/{first['metadata']['name']}", edit)
    mended = member.wait_for(80)
    assert [each["spec"] for each in mended] == [each["spec"] for each in before]
    assert mended[0]["metadata"]["labels"] == {"team": "a"}

    member.access.cut()
    api.must("DELETE", f"{SLICES}/{second['metadata']['name']}")
    member.access.mend()
    member.wait_for(80)
    assert member.writes() == ["create", "create", "update", "create"]

    assert node.daemon.stop() == 0
    member.start(sriov(api="dra"))
    node.daemon.wait_for_log("is published as the DRA pool")
    node.daemon.rescan()
    time.sleep(1.2)
    assert len(member.writes()) == 4


def test_the_slices_of_a_pool_that_has_gone_are_deleted(node, member):
    node.build(hosts.rail_host, vfs=2)
    shares = shared(api="dra", rdmaHcaMax=70)
    member.start(sriov(api="dra"), shares)
    member.wait_for(74)
    node.write_config(config(sriov(), shares | {"rdmaHcaMax": 3}))
    assert list(devices_in(member.wait_for(3))) == ["share-0", "share-1", "share-2"]

    assert node.daemon.stop() == 0
    assert len(member.slices()) == 1
    member.start(sriov())
    assert member.wait_for(0) == []


def test_names_that_differ_only_in_what_dns_forbids_stay_apart(api, node):
    name = ".".join(["n" * 62] * 4)
    node.build(hosts.rail_host)
    names = ["a.io/x_1", "a.io/x-1", "a.io/X-1", "a.io/x.1", "b.io/x-1", "c/" + "_".join("y" * 31)]
    with api.access(name) as access:
        member = Member(api, node, name, access)
        member.start(*(shared(each, api="dra", rdmaHcaMax=1) for each in names))
        slices = member.wait_for(len(names))
    assert len({each["spec"]["pool"]["name"] for each in slices}) == len(names)


def test_a_daemon_cannot_write_the_slices_of_another_node(api, node, member):
    node.build(hosts.rail_host, vfs=1)
    member.start(sriov(api="dra"))
    (own,) = member.wait_for(2)
    api.add_node("stranger")
    token, path = api.pod_token("stranger"), f"{SLICES}/{own['metadata']['name']}"
    copy = own | {"metadata": {"name": "copy"}}
    for method, where, body in [("PUT", path, own), ("DELETE", path, None), ("POST", SLICES, copy)]:
        status, answer = api.request(method, where, body, token)
        assert status == 403 and "only the slices of its own node" in answer["message"]

    assert node.daemon.stop() == 0
    member.access.set_token(token)
    member.start(sriov(api="dra", rails=["1"]))
    node.daemon.wait_for_log(f"{VFS}: the ResourceSlice .* 403: .*only the slices of its own node")
    assert versions(member.slices()) == versions([own])
