"""Rails of several planes, on a host with 8 rails: what pods get, and what a lost plane costs."""

import json
import shutil

import pytest

import hosts
from apiserver.cluster import start_with_cluster
from apiserver.dra import SLICES, device_name, devices_in
from kubelet import GPU, STATE_DIR, Claim, Container, wait_until
from kubelet.pools import (
    ETH,
    VFS,
    VFS_VARIABLE,
    config,
    hostdev,
    shared,
    sriov,
    verbs_in,
    verbs_nodes,
)

LEDGER = STATE_DIR / "ledger.json"
SHAPES = [(planes, mode) for planes in (2, 4) for mode in ("software", "hardware")]


def start(node, *pools, planes=2, mode="software", vfs=2, **host_options):
    host_options.setdefault("multiport", mode == "hardware")
    host = node.build(hosts.plane_host, planes=planes, vfs=vfs, **host_options)
    kubelet = node.start(config(*pools, rails=host.rail_list(multiplane=mode)))
    node.wait_until_ready()
    return host, kubelet


def strand(host, rail, index, mode="software"):
    """What a unit has of a rail: VFs of that number, or with None the PFs."""
    pfs = host.planes[rail] if mode == "software" else host.planes[rail][:1]
    return [pf if index is None else pf.vfs[index] for pf in pfs]


def setting(container, name):
    lines = container.read("/run/rdma/nccl.conf").splitlines()
    return dict(line.split("=", 1) for line in lines)[name]


def assert_has(node, pod, resource, strands):
    """The nodes, devices.json, NCCL's list and the CNI's answer all show {rail: functions}."""
    expected = [
        (function, rail, plane if len(functions) > 1 else None)
        for rail, functions in strands.items()
        for plane, function in enumerate(functions)
    ]
    places = [(function.address, str(rail), plane) for function, rail, plane in expected]
    answer = node.daemon.ask({"op": "resolve", "pod": pod.identity, "resourceName": resource})
    attached = [device for unit in answer["attachments"] for device in unit["devices"]]
    for devices in (pod.main.rdma_devices(), attached):
        assert [(d["pciAddress"], d["rail"], d.get("plane")) for d in devices] == places
    assert verbs_in(pod.main.got) == verbs_nodes(function for function, _, _ in expected)
    assert setting(pod.main, "NCCL_IB_HCA") == "=" + ",".join(
        f"{function.rdma}:1" + ("" if plane is None else f":{rail}:{plane}")
        for function, rail, plane in expected
    )


def set_link(node, pf, up):
    pf.set_port("ACTIVE" if up else "DOWN")
    pf.netdevs[0].write("carrier", int(up))
    pf.netdevs[0].write("operstate", "up" if up else "down")
    node.sandbox.uevent()


def findings(node, check):
    checks = json.loads(node.command("doctor", "--json").stdout)["checks"]
    return [each for each in checks if each["id"] == check]


def troubles(node, check):
    return [(f["status"], f["message"]) for f in findings(node, check) if f["status"] != "ok"]


@pytest.mark.parametrize("planes, mode", SHAPES)
def test_a_bundle_has_every_plane_of_every_rail(node, planes, mode):
    host, kubelet = start(node, sriov(allocation="bundle"), planes=planes, mode=mode)
    assert kubelet.resources[VFS].healthy == ["bundle-0", "bundle-1"]
    pod = kubelet.run({VFS: ["bundle-1"]})
    assert_has(node, pod, VFS, {rail: strand(host, rail, 1, mode) for rail in range(8)})
    assert [f["message"] for f in findings(node, "planes")] == [f"its {planes} planes work"] * 8
    assert troubles(node, "port") == troubles(node, "sriov") == []


@pytest.mark.slow
@pytest.mark.parametrize("planes, mode", SHAPES)
def test_a_slot_has_every_plane_of_its_gpus_rail(node, planes, mode):
    host, kubelet = start(node, sriov(allocation="gpu"), planes=planes, mode=mode)
    assert len(kubelet.resources[VFS].healthy) == 16
    first = kubelet.run({GPU: [host.gpus[5].uuid, host.gpus[2].uuid], VFS: 2})
    assert_has(node, first, VFS, {rail: strand(host, rail, 0, mode) for rail in (2, 5)})
    assert all(device["aligned"] for device in first.main.rdma_devices())
    node.restart_daemon()
    assert len(kubelet.wait_for(VFS, healthy=16).devices) == 16
    kubelet.add_gpus([f"{host.gpus[2].uuid}::1"], "nvidia.com/gpu.shared")
    second = kubelet.run({"nvidia.com/gpu.shared": 1, VFS: 1})
    assert_has(node, second, VFS, {2: strand(host, 2, 1, mode)})


@pytest.mark.parametrize("mode", ["software", "hardware"])
def test_a_plain_unit_is_named_after_its_first_plane(node, mode):
    host, kubelet = start(node, sriov(), planes=4, mode=mode, multiport=False)
    assert set(kubelet.resources[VFS].healthy) == {vf.address for pf in host.rails for vf in pf.vfs}
    functions = strand(host, 3, 1, mode)
    pod = kubelet.run({VFS: [functions[0].address]})
    assert_has(node, pod, VFS, {3: functions})
    assert pod.main.got.env[VFS_VARIABLE] == ",".join(vf.address for vf in functions)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["software", "hardware"])
@pytest.mark.parametrize("pool", [hostdev(ETH), shared(), shared(allocation="gpu")], ids=str)
def test_pools_of_pfs_give_whole_rails(node, pool, mode):
    host, kubelet = start(node, pool | {"rails": ["6"]}, mode=mode, vfs=0, multiport=False)
    pod = kubelet.run({ETH: 1, GPU: [host.gpus[6].uuid]})
    assert_has(node, pod, ETH, {6: strand(host, 6, None, mode)})


@pytest.mark.slow
@pytest.mark.parametrize("planes, mode", SHAPES)
def test_a_dra_device_is_a_whole_rail_until_it_cannot_serve(node, planes, mode):
    host = node.build(hosts.plane_host, planes=planes, vfs=1, multiport=mode == "hardware")
    rails = host.rail_list(multiplane=mode)
    kubelet, cluster = start_with_cluster(node, config(sriov(api="dra"), rails=rails))
    names = [device_name(pf.vfs[0]) for pf in host.rails]
    assert cluster.wait_for(VFS, 8) == names
    published = devices_in(cluster.get(SLICES)["items"])[names[6]]
    assert (published["rail"], published["planeCount"]) == ("6", planes)
    assert published["resource.kubernetes.io/pcieRoot"] == "pci0000:c4"

    pod = kubelet.run([Container({}, claims=[Claim({"nics": (VFS, [names[1], names[6]])})])])
    assert_has(node, pod, VFS, {rail: strand(host, rail, 0, mode) for rail in (1, 6)})

    set_link(node, host.planes[2][-1], False)
    for pf in host.planes[4]:
        set_link(node, pf, False)
    lost = {names[4], names[2]} if mode == "software" else {names[4]}
    assert set(cluster.wait_for(VFS, 8 - len(lost))) == set(names) - lost


def test_nccls_32_entries_reach_every_plane(node):
    _, kubelet = start(node, sriov(allocation="bundle"), planes=4)
    container = kubelet.run({VFS: 2}).main
    entries = setting(container, "NCCL_IB_HCA").split(",")
    places = [f"{rail}:{plane}" for rail in range(8) for plane in range(4)]
    assert [entry.split(":", 2)[2] for entry in entries] == places * 2
    assert "NCCL uses only the first 32 of these 64" in container.read("/run/rdma/env")


@pytest.mark.parametrize("planes", [2, 4])
def test_a_software_unit_needs_all_of_its_planes(node, planes):
    pools = sriov(), shared(rails=["2", "3"], rdmaHcaMax=1), shared("a/any", rdmaHcaMax=1)
    host, kubelet = start(node, *pools, planes=planes)
    last = planes - 1
    pf = host.planes[3][last]
    set_link(node, pf, False)
    resource = kubelet.wait_for(VFS, healthy=14)
    assert resource.unhealthy == [vf.address for vf in host.rails[3].vfs]
    kubelet.wait_for(ETH, healthy=0)
    assert kubelet.resources["a/any"].healthy == ["0"]

    why = f"rail 3 has lost 1 of its {planes} planes: plane {last} ({pf.address}) has its port down"
    node.daemon.wait_for_log(f"rail 3 has lost 1 of its {planes} planes")
    assert troubles(node, "planes") == [("fail", f"{why}; it is degraded, and no new pod gets it")]
    metric = node.daemon.metric
    assert [metric("rdma_rail_degraded", rail=rail) for rail in "23"] == [0, 1]
    assert [metric("rdma_rail_up", rail=rail) for rail in "23"] == [1, 0]
    assert metric("rdma_plane_up", rail="3", plane=str(last), pf=pf.address) == 0
    assert metric("rdma_plane_up", rail="3", plane="0") == 1
    shown = node.inspect()
    rail = shown["rails"][3]
    assert (rail["healthy"], rail["degraded"], why in shown["warnings"]) == (False, True, True)
    assert [plane["healthy"] for plane in rail["planes"]] == [True] * last + [False]
    reasons = {unit.get("reason") for unit in shown["pools"][0]["devices"]}
    assert reasons == {None, f"rail 3 plane {last}: {pf.address} has its port down"}


@pytest.mark.parametrize("planes, lost_last", [(2, 0), (4, 3)])
def test_a_hardware_rail_is_offered_until_its_last_plane_is_down(node, planes, lost_last):
    host, kubelet = start(node, sriov(), planes=planes, mode="hardware")
    pfs = host.planes[5]
    for pf in pfs:
        if pf is not pfs[lost_last]:
            set_link(node, pf, False)
    node.settle()
    assert node.daemon.metric("rdma_rail_degraded", rail="5") == 1
    assert node.daemon.metric("rdma_rail_up", rail="5") == 1
    assert len(kubelet.resources[VFS].healthy) == 16
    [(status, message)] = troubles(node, "planes")
    assert status == "warn" and f"lost {planes - 1} of its {planes} planes" in message
    assert len(troubles(node, "port")) == planes - 1

    set_link(node, pfs[lost_last], False)
    assert kubelet.wait_for(VFS, healthy=14).unhealthy == [vf.address for vf in pfs[0].vfs]
    assert node.daemon.metric("rdma_rail_degraded", rail="5") == 0


@pytest.mark.parametrize("gone, serves", [(0, False), (1, True)])
def test_a_hardware_rail_is_down_only_without_the_pf_that_has_its_vfs(node, gone, serves):
    host = node.build(hosts.plane_host, rails=1, vfs=1, multiport=True)
    node.write_config(config(sriov(), rails=host.rail_list(multiplane="hardware")))
    host.planes[0][gone].remove()
    [rail] = node.inspect()["rails"]
    assert (rail["healthy"], rail["degraded"]) == (serves, serves)


@pytest.mark.slow
def test_a_plane_without_an_rdma_device_must_stay_up_before_it_counts(node):
    host, kubelet = start(node, sriov(), mode="hardware", rails=1)
    for pf in host.planes[0]:
        set_link(node, pf, False)
    kubelet.wait_for(VFS, healthy=0)
    set_link(node, host.planes[0][1], True)
    node.settle()
    assert node.daemon.metric("rdma_plane_up", plane="1") == 0
    kubelet.wait_for(VFS, healthy=2)


def test_a_vf_without_its_partner_is_offered_by_no_pool(node):
    host, kubelet = start(node, sriov(allocation="bundle"), sriov("a/rest"), vfs=3)
    host.planes[4][1].vfs[1].unbind()
    assert kubelet.wait_for(VFS, healthy=2).healthy == ["bundle-0", "bundle-2"]
    assert not kubelet.allocatable().get("a/rest")
    reasons = {each["id"]: each["reason"] for each in node.inspect()["pools"][0]["excluded"]}
    assert reasons[host.rails[4].vfs[1].address] == (
        "the pool has no function on rail 4 plane 1 to go with it"
    )


def test_bundles_do_not_shrink_when_a_plane_leaves_the_bus(node):
    host, kubelet = start(node, sriov(allocation="bundle"))
    gone = host.planes[7][0]
    gone.remove()
    node.wait_until_withdrawn(VFS)
    node.restart_daemon()
    node.wait_until_ready()
    shown = node.inspect()
    assert shown["pools"][0]["problem"] == (
        "a unit needs every plane of its rail, and rail 7 plane 0 has no PF: "
        f"no PF matches its selectors; it was {gone.address}"
    )
    assert shown["rails"][7]["gpus"] == [host.gpus[7].address]
    assert not kubelet.allocatable().get(VFS)


def test_the_ledger_remembers_further_planes_apart_from_the_first(node):
    host, _ = start(node, sriov(), rails=2)
    node.daemon.stop()
    ledger = json.loads(LEDGER.read_text())
    assert [rail["pf"] for rail in ledger["rails"]] == [pf.address for pf in host.rails]
    gone = host.planes[1][1]
    gone.remove()
    assert node.inspect()["rails"][1]["planes"][1]["pf"] == gone.address


def test_a_pod_keeps_its_one_vf_when_its_rail_gets_planes(node):
    host = node.build(hosts.plane_host, rails=1, vfs=2)
    kubelet = node.start(config(sriov()))
    kubelet.wait_for(VFS, healthy=4)
    held = host.planes[0][1].vfs[0]
    pod = kubelet.run({VFS: [held.address]})
    node.write_config(config(sriov(), rails=host.rail_list()))
    free = host.rails[0].vfs[1]
    assert kubelet.wait_for(VFS, healthy=2).healthy == sorted([held.address, free.address])
    kubelet.start_container(pod.main)
    assert verbs_in(pod.main.got) == verbs_nodes([held])


@pytest.mark.slow
@pytest.mark.parametrize("lost", ["allocations", "."])
@pytest.mark.parametrize("allocation", ["spread", "bundle", "gpu"])
def test_holders_keep_every_plane_when_the_state_is_lost(node, allocation, lost):
    _, kubelet = start(node, sriov(allocation=allocation), rails=2)
    kubelet.run({VFS: 2})

    def held():
        return sorted((a["deviceID"], a["function"]) for a in node.inspect()["allocations"])

    before = held()
    assert len(before) == (8 if allocation == "bundle" else 4)
    node.daemon.stop()
    kubelet.wait_until_unwatched()
    for entry in (STATE_DIR / lost).iterdir():
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    node.daemon.start()
    node.wait_until_ready()
    wait_until(lambda: held() == before, lambda: f"{before}; found {held()}")


@pytest.mark.parametrize(
    "edit, complaint",
    [
        ((0, 1, {"pfNames": ["r0p0"]}), 'is both plane 0 of rail "0" and plane 1 of rail "0"'),
        ((1, 0, {"pfNames": ["r0p1"]}), 'is both plane 1 of rail "0" and plane 0 of rail "1"'),
        ((1, 1, {"vendors": ["15b3"]}), 'rail "1": plane 1 is one PF, but its selectors match 4'),
    ],
)
def test_each_plane_is_one_pf_of_its_own(node, edit, complaint):
    host = node.build(hosts.plane_host, rails=2)
    rails = host.rail_list()
    rail, plane, selectors = edit
    rails[rail]["planes"][plane]["selectors"] = selectors
    node.write_config(config(sriov(), rails=rails))
    done = node.command("inspect")
    assert done.returncode != 0 and complaint in done.stderr
    assert host.planes[0][rail].address in done.stderr
