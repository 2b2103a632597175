"""A rail's eswitch, devlinkParams and bridge, on hosts/eswitch.py and a real Open vSwitch."""

import errno
import json

import grpc
import pytest

import hosts
import ovs
from hosts.driver import MODELLED
from hosts.eswitch import EswitchDriver
from hosts.gate import Gate
from kubelet import wait_until
from kubelet.pools import ETH, VFS, config, hostdev, shared, sriov

switch = ovs.switch

HMFS = {"flow_steering_mode": "hmfs"}
MULTIPORT = {"esw_multiport": True, **HMFS}
SWITCHDEV = {"eswitch": "switchdev", "numVfs": 1}
BRIDGE = {"name": "br0", "datapathType": "netdev"}
MARK = "[no uplink]"


@pytest.fixture
def cards(node):
    """Builds a host of plane_host in legacy mode with no VFs, and returns its driver."""
    drivers = []

    def build(rails=1, planes=1):
        host = node.build(hosts.plane_host, links=True, rails=rails, planes=planes)
        drivers.append(EswitchDriver(host).__enter__())
        node.program = MODELLED
        return drivers[0]

    yield build
    for driver in drivers:
        if hasattr(node, "daemon"):
            node.daemon.close()
        driver.close()


def rails(node, **keys):
    listed = node.host.rail_list(**SWITCHDEV | keys)
    return config(sriov(), rails=[{k: v for k, v in each.items() if v} for each in listed])


def steps(driver, pf):
    return [what for what, function in driver.changes if function is pf and "auto" not in what]


def link(node, name):
    return node.sandbox.ip_json(f"link show {name}")[0]


def is_up(node, name):
    return "UP" in link(node, name)["flags"]


def findings(node, check):
    checks = json.loads(node.command("doctor", "--json").stdout)["checks"]
    return {each["subject"]: each for each in checks if each["id"] == check}


def verdict(node, check):
    (finding,) = findings(node, check).values()
    return f"{finding['status']}: {finding['message']}"


def homes(switch):
    return {name: port["bridge"] for name, port in switch.ports().items()}


def made_by_hand(driver, pf, mode="switchdev", **params):
    driver.params[pf] |= params
    driver.set_mode(pf, mode)
    driver.create_vfs(pf, 1)
    pf.vfs[0].set_guid("0000:0000:0000:0007")


def test_software_planes_go_from_legacy_mode_to_a_bridge_each(node, cards, switch):
    driver = cards(planes=2)
    kubelet = node.start(rails(node, devlinkParams=HMFS, bridge=BRIDGE, mtu=9000))
    resource = kubelet.wait_for(VFS, healthy=1)

    # After a reboot, the kubelet fails a pod whose device the first list does not have healthy.
    assert [device.healthy for device in resource.lists[0].values()] == [True]
    assert homes(switch) == {"r0p0": "br0p0", "r0p1": "br0p1"}
    assert switch.ports()["r0p1"]["interface"]["mtu_request"] == 9000
    for pf in node.host.pfs:
        assert steps(driver, pf) == ["flow_steering_mode", "switchdev", "sriov_numvfs"]
        assert is_up(node, pf.netdev) and link(node, pf.netdev)["mtu"] == 9000

    pod = kubelet.run({VFS: 1})
    answer = node.daemon.ask({"op": "resolve", "resourceName": VFS, "pod": pod.identity})
    assert [each["bridge"] for each in answer["attachments"][0]["devices"]] == ["br0p0", "br0p1"]
    assert {each["status"] for each in findings(node, "switchdev").values()} == {"ok"}
    assert "hw-offload=true" in findings(node, "spectrum-x")["Open vSwitch"]["fix"]

    before = list(driver.changes), switch.vsctl("get", "Open_vSwitch", ".", "next_cfg")
    sent = len(resource.lists)
    node.restart_daemon()
    kubelet.wait_for(VFS, healthy=1)
    node.settle()
    assert (driver.changes, switch.vsctl("get", "Open_vSwitch", ".", "next_cfg")) == before
    assert all(device.healthy for each in resource.lists[sent:] for device in each.values())


@pytest.mark.parametrize(("count", "planes"), [(2, 2), pytest.param(8, 4, marks=pytest.mark.slow)])
def test_hardware_planes_get_nvidias_layout(node, cards, switch, count, planes):
    driver = cards(count, planes)
    keys = rails(node, multiplane="hardware", devlinkParams=MULTIPORT)
    for each in keys["rails"]:
        each["bridge"] = BRIDGE | {"name": f"br-rail-{each['name']}"}
    node.start(keys).wait_for(VFS, healthy=count)

    assert "cannot" not in node.daemon.log
    assert all(driver.params[pf]["esw_multiport"] for pf in node.host.pfs)
    assert [len(pf.vfs) for pf in node.host.planes[1]] == [1] + [0] * (planes - 1)
    ports = switch.ports()
    assert len(ports) == count * (planes + 2)
    assert {ports[pf.netdev]["bridge"] for pf in node.host.pfs} == {"br-xplane"}
    assert ports["r1p1"]["interface"]["external_ids"] == {
        "xplane-uplink": "true",
        "xplane-group-id": "1",
        "xplane-plane-id": "1",
    }
    down, up = ports["patch-xplane-to-br-rail-1"], ports["patch-br-rail-1-to-xplane"]
    assert (down["bridge"], down["interface"]["options"]) == ("br-xplane", {"peer": up["name"]})
    assert (up["bridge"], up["interface"]["options"]) == ("br-rail-1", {"peer": down["name"]})
    assert switch.vsctl("get", "Bridge", "br-xplane", "fail_mode") == "secure"
    assert "xplane service" in findings(node, "spectrum-x")["rail 1"]["message"]


def test_multiport_waits_for_every_plane_and_returns_after_one_is_reloaded(node, cards):
    driver = cards(planes=2)
    first, second = node.host.pfs
    gate = Gate(driver, "switchdev", skip=1)
    kubelet = node.start(rails(node, multiplane="hardware", devlinkParams=MULTIPORT))
    node.daemon.wait_for_log("esw_multiport waits for the mode of")
    assert not node.host.vfs
    gate.opened.set()
    kubelet.wait_for(VFS, healthy=1)

    driver.changes.clear()
    driver.reload(second)
    wait_until(lambda: driver.params[first]["esw_multiport"], "multiport to be on again")
    assert steps(driver, second)[:2] == ["flow_steering_mode", "switchdev"]
    assert "sriov_numvfs" not in steps(driver, first)


def test_values_take_the_type_that_the_driver_reports(node, cards):
    driver = cards()
    wanted = {"u8": 255, "u16": 65535, "u32": 2**32 - 1, "u64": 2**40, "esw_port_metadata": False}
    quoted = {"u16": "65535", "esw_port_metadata": "false"}
    node.start(rails(node, eswitch=None, devlinkParams=wanted | quoted)).wait_for(VFS, healthy=1)
    (pf,) = node.host.pfs
    assert wanted.items() <= driver.params[pf].items() and driver.modes[pf] == "legacy"


def test_a_parameter_that_cannot_be_set_leaves_the_pf_as_it_is(node, cards):
    cases = [
        ("total_vfs", 8, "8: it is kept in the firmware"),
        ("enable_roce", False, "false: it takes effect only when the driver is reloaded"),
        ("steering", "x", '"x": its driver has no such parameter'),
        ("u8", 256, "256: its driver takes a number from 0 to 255"),
        ("u32", True, "true: its driver takes a number"),
        ("esw_multiport", 1, "1: its driver takes true or false"),
    ]
    driver, keys = cards(rails=len(cases)), rails(node)
    for rail, (name, value, _) in zip(keys["rails"], cases, strict=True):
        rail["devlinkParams"] = HMFS | {name: value}
    node.start(keys)
    for rail, (name, _, why) in enumerate(cases):
        node.daemon.wait_for_log(f"rail {rail} is not set up: .*cannot set {name} to {why}")
    node.wait_until_ready()
    assert [each["status"] for each in findings(node, "switchdev").values()] == ["fail"] * 6
    assert not driver.changes


def test_a_refused_value_stops_the_steps_after_it_and_costs_no_vf(node, cards):
    driver = cards()
    (pf,) = node.host.pfs
    made_by_hand(driver, pf, "legacy")
    keys = {"resize": "whenIdle", "devlinkParams": {"flow_steering_mode": "fast"}}
    kubelet = node.start(rails(node, **keys))
    node.daemon.wait_for_log("not set up: .*cannot set flow_steering_mode to fast: .*Invalid")
    node.daemon.wait_for_metric("rdma_pool_unhealthy_devices", 1, reason="not-set-up")
    assert not driver.changes

    node.write_config(rails(node, **keys | {"devlinkParams": HMFS}))
    kubelet.wait_for(VFS, healthy=1)
    assert steps(driver, pf) == ["flow_steering_mode", "sriov_numvfs", "switchdev", "sriov_numvfs"]


@pytest.mark.slow
def test_a_mode_is_not_changed_under_a_held_vf(node, cards):
    driver = cards()
    (pf,) = node.host.pfs
    made_by_hand(driver, pf)
    kubelet = node.start(rails(node, resize="whenIdle"))
    kubelet.wait_for(VFS, healthy=1)
    pod = kubelet.run({VFS: 1})
    node.write_config(rails(node, resize="whenIdle", devlinkParams=HMFS))
    node.wait_until_withdrawn(VFS)
    assert "only in legacy mode; its 1 VFs are withdrawn" in verdict(node, "switchdev")
    with pytest.raises(TimeoutError):  # longer than the daemon waits after a withdrawal
        wait_until(lambda: driver.changes, "a change", timeout=1.3)

    kubelet.delete(pod)
    node.daemon.rescan()
    kubelet.wait_for(VFS, healthy=1)
    there_and_back = ["legacy", "flow_steering_mode", "switchdev"]
    assert steps(driver, pf) == ["sriov_numvfs", *there_and_back, "sriov_numvfs"]


@pytest.mark.parametrize(
    ("pool", "keys", "change"),
    [
        (shared(), {"eswitch": "legacy"}, "switchdev"),
        pytest.param(hostdev(ETH), {"eswitch": "legacy"}, "switchdev", marks=pytest.mark.slow),
        pytest.param(shared(), {"eswitch": "switchdev"}, "esw_multiport", marks=pytest.mark.slow),
    ],
)
def test_a_pfs_own_rdma_device_is_not_replaced_under_a_pod(node, cards, pool, keys, change):
    driver = cards()
    (pf,) = node.host.pfs
    driver.set_mode(pf, keys["eswitch"])
    kubelet = node.start(config(pool, rails=node.host.rail_list(**keys)))
    wait_until(lambda: kubelet.wait_for(ETH).healthy, "a healthy device")
    pod = kubelet.run({ETH: 1})
    params = {"devlinkParams": {change: True}} if change == "esw_multiport" else {}
    node.write_config(config(pool, rails=node.host.rail_list(eswitch="switchdev", **params)))
    node.wait_until_withdrawn(ETH)
    node.daemon.wait_for_log(f"waits for any pods that have it from {ETH}")
    node.restart_daemon()
    node.settle()
    assert not driver.changes

    kubelet.delete(pod)
    node.daemon.rescan()
    wait_until(lambda: kubelet.wait_for(ETH).healthy, "the device to be offered again")
    assert steps(driver, pf) == [change]


def test_a_share_takes_no_new_pods_while_one_of_its_pfs_waits_for_its_mode(node, cards):
    """Each of them would get that PF too, so on a busy node the wait would never end."""
    driver = cards(rails=2)
    keys = config(shared(), rails=node.host.rail_list())
    kubelet = node.start(keys)
    wait_until(lambda: kubelet.wait_for(ETH).healthy, "a healthy device")
    pod = kubelet.run({ETH: 1})
    keys["rails"][1]["eswitch"] = "switchdev"
    node.write_config(keys)
    node.wait_until_withdrawn(ETH)

    # A change that the driver refuses must not cost the pool its other rails.
    def refuse(what, _):
        raise OSError(errno.EBUSY, what)

    driver.before = refuse
    kubelet.delete(pod)
    node.daemon.rescan()
    node.daemon.wait_for_log("cannot put it in switchdev mode")
    wait_until(lambda: kubelet.wait_for(ETH).healthy, "the share to be offered again")
    kubelet.run({ETH: 1})
    for _ in range(3):
        node.settle()
    assert kubelet.wait_for(ETH).healthy


@pytest.mark.parametrize("pool", [shared(), hostdev(ETH)], ids=["shared", "hostdev"])
def test_a_late_allocate_is_refused_a_pf_whose_mode_is_changing(node, cards, pool):
    driver = cards()
    (pf,) = node.host.pfs
    kubelet = node.start(config(pool, rails=node.host.rail_list()))
    chosen = wait_until(lambda: kubelet.wait_for(ETH).healthy, "a healthy device")[0]
    gate = Gate(driver, "switchdev")
    node.write_config(config(pool, rails=node.host.rail_list(eswitch="switchdev")))
    gate.wait()
    try:
        with pytest.raises(grpc.RpcError, match=f"{pf.id} is being prepared"):
            kubelet.wait_for(ETH).connection.allocate([chosen])
    finally:
        gate.opened.set()
    wait_until(lambda: kubelet.wait_for(ETH).healthy, "the device to be offered again")
    assert kubelet.run({ETH: [chosen]}).ids(ETH) == [chosen]


def test_shares_from_before_a_reboot_do_not_hold_up_the_set_up(node, cards):
    driver = cards()
    (pf,) = node.host.pfs
    pf.netdevs[0].set_up(False)
    kubelet = node.start(config(shared(), rails=node.host.rail_list(eswitch="switchdev")))
    assert all(device.healthy for device in kubelet.wait_for(ETH).lists[0].values())
    kubelet.run({ETH: 1})
    node.daemon.kill()
    driver.set_mode(pf, "legacy")
    pf.netdevs[0].set_up(False)
    node.daemon.start()
    wait_until(lambda: driver.modes[pf] == "switchdev", "the mode to be set again")


def test_port_metadata_is_set_in_legacy_mode(node, cards):
    driver = cards()
    (pf,) = node.host.pfs
    driver.set_mode(pf, "switchdev")
    node.start(rails(node, devlinkParams={"esw_port_metadata": False})).wait_for(VFS, healthy=1)
    assert steps(driver, pf) == ["legacy", "esw_port_metadata", "switchdev", "sriov_numvfs"]


def test_a_mode_that_may_not_be_changed_is_reported(node, cards):
    idle = {"resize": "whenIdle"}
    cases = [
        ({}, "its 1 VFs must go first"),
        (idle | {"numVfs": None}, "its 1 VFs must go first"),
        (idle, "destroy its subfunctions"),
        (idle, "cannot reach"),
        (idle | {"bridge": BRIDGE}, "cut the host off from its default route"),
        ({"eswitch": None, "bridge": {"name": "br5"}}, 'legacy mode, where "bridge" is of no use'),
    ]
    driver, keys, pfs = cards(rails=len(cases)), rails(node), node.host.pfs
    for pf, rail, (own, _) in zip(pfs, keys["rails"], cases, strict=True):
        made_by_hand(driver, pf, "legacy")
        rail |= own
        for key in [key for key, value in own.items() if not value]:
            del rail[key]
    pfs[2].add_sf(1)
    driver.unmanaged.add(pfs[3])
    node.sandbox.ip("link set r4p0 up", "route add default dev r4p0")
    assert node.start(keys).wait_for(VFS).healthy == []
    found = sorted(findings(node, "switchdev").values(), key=lambda each: each["message"])
    for each, (_, why) in zip(found, cases, strict=True):
        assert each["status"] == "fail" and why in each["message"]
    assert not driver.changes


def test_someone_elses_bridge_is_named_and_left_alone(node, cards, switch):
    driver, keys = cards(rails=3), rails(node)
    for pf in node.host.pfs:
        made_by_hand(driver, pf)
    switch.add_bridge("br0", "r1p0")
    keys["rails"][0]["bridge"] = BRIDGE
    keys["rails"][1]["bridge"] = BRIDGE | {"name": "br1"}
    kubelet = node.start(keys)
    node.daemon.wait_for_log("rail 0 is not set up: bridge br0 has another uplink, r1p0")
    node.daemon.wait_for_log("rail 1 is not set up: the uplink r1p0 is on bridge br0, not on br1")
    assert kubelet.wait_for(VFS, healthy=1).healthy == [node.host.pfs[2].vfs[0].id]
    assert (homes(switch), switch.vsctl("list-br")) == ({"r1p0": "br0"}, "br0")


def test_a_port_that_ovs_vswitchd_refuses_is_taken_back(node, cards, switch):
    cards(planes=2)
    keys = {"multiplane": "hardware", "devlinkParams": MULTIPORT}
    kubelet = node.start(rails(node, **keys, bridge=BRIDGE | {"interfaceType": "doca"}))
    for plane in (0, 1):
        node.daemon.wait_for_log(f'cannot apply "bridge": .*refused r0p{plane} on bridge br-xplane')
    wait_until(lambda: not switch.vsctl("list-br"), "no bridge to be left")
    assert kubelet.wait_for(VFS).healthy == []
    assert "DOCA is not turned on" in findings(node, "spectrum-x")["Open vSwitch"]["message"]

    node.write_config(rails(node, **keys, bridge=BRIDGE))
    kubelet.wait_for(VFS, healthy=1)


def test_a_bridge_takes_neither_a_links_name_nor_the_hosts_default_route(node, cards, switch):
    driver = cards(rails=3)
    for pf in node.host.pfs:
        made_by_hand(driver, pf)
    node.host.add_bond("bond0", node.host.pfs[2:], lag=False)
    node.sandbox.ip("link add taken type veth")
    for metric, name in enumerate(("r1p0", "bond0")):
        node.sandbox.ip(f"link set {name} up", f"route add default dev {name} metric {metric}")
    keys = rails(node, bridge=BRIDGE)
    keys["rails"][2]["bridge"] = BRIDGE | {"name": "br2"}
    keys["rails"][0]["bridge"] = BRIDGE | {"name": "taken"}
    before = link(node, "taken")
    node.start(keys)
    for rail in ("1 is not set up: r1p0", "2 is not set up: bond0"):
        node.daemon.wait_for_log(f"rail {rail}: .* cut the host off from its default route")
    node.daemon.wait_for_log('cannot apply "bridge": .*refused taken')
    assert switch.vsctl("list-br") == "" and link(node, "taken") == before


@pytest.mark.slow
def test_uplinks_leave_their_bridge_while_the_mode_of_a_hardware_rail_changes(node, cards, switch):
    driver = cards(planes=2)
    keys = {"multiplane": "hardware", "bridge": BRIDGE, "resize": "whenIdle"}
    kubelet = node.start(rails(node, **keys, devlinkParams={"esw_multiport": True}))
    kubelet.wait_for(VFS, healthy=1)
    wired, seen = homes(switch), []

    def note(what, pf):
        if what == "legacy":
            seen.append((pf.netdev in homes(switch), len(node.host.vfs)))

    driver.before = note
    node.write_config(rails(node, **keys, devlinkParams=MULTIPORT))
    node.wait_until_withdrawn(VFS)
    kubelet.wait_for(VFS, healthy=1)
    assert seen == [(False, 0)] * 2 and homes(switch) == wired
    assert all(MULTIPORT.items() <= driver.params[pf].items() for pf in node.host.pfs)


def test_an_absent_open_vswitch_is_named_and_awaited(node, cards, switch):
    cards()
    switch.stop()
    kubelet = node.start(rails(node, bridge=BRIDGE))
    node.daemon.wait_for_log("not set up: Open vSwitch at /var/run/openvswitch/db.sock")
    assert kubelet.wait_for(VFS).healthy == []
    switch.start()
    kubelet.wait_for(VFS, healthy=1)


def test_an_uplink_that_is_renamed_or_gets_another_mtu_is_followed(node, cards, switch):
    cards()
    (pf,) = node.host.pfs
    keys = rails(node, bridge=BRIDGE, mtu=9000)
    keys["rails"][0]["planes"] = [{"selectors": {"rootDevices": [pf.address]}}]
    node.start(keys).wait_for(VFS, healthy=1)
    pf.rename("renamed")
    wait_until(lambda: homes(switch) == {"renamed": "br0"}, "the port to be replaced")
    keys["rails"][0]["mtu"] = 4200
    node.write_config(keys)
    wait_until(lambda: switch.ports()["renamed"]["interface"]["mtu_request"] == 4200, "the MTU")


@pytest.mark.slow
def test_a_hung_database_holds_up_nothing_else_and_a_lost_bridge_is_made_again(node, cards, switch):
    cards(rails=2)
    keys = rails(node)
    keys["rails"][0]["bridge"] = BRIDGE
    with switch.frozen("ovsdb-server"):
        kubelet = node.start(keys)
        wait_until(lambda: len(node.host.vfs) == 2, "VFs")
        assert node.daemon.get("/healthz")[0] == 200
        node.daemon.wait_for_log("rail 0 is not set up: Open vSwitch at")
        kubelet.wait_for(VFS, healthy=1)
        assert "hung adapter" not in node.daemon.log
    kubelet.wait_for(VFS, healthy=2)
    switch.vsctl("del-br", "br0")
    wait_until(lambda: homes(switch) == {"r0p0": "br0"}, "the bridge to be made again")


@pytest.mark.slow
def test_a_bridge_that_ovs_vswitchd_never_takes_is_taken_back(node, cards, switch):
    cards()
    switch.stop("ovs-vswitchd")
    kubelet = node.start(rails(node, bridge=BRIDGE))
    node.daemon.wait_for_log('cannot apply "bridge": .*ovs-vswitchd has not taken the change')
    assert switch.vsctl("list-br") == ""
    switch.start("ovs-vswitchd")
    kubelet.wait_for(VFS, healthy=1)


@pytest.mark.slow
@pytest.mark.parametrize("fate", ["dies", "hangs"])
def test_vfs_are_withdrawn_while_ovs_vswitchd_is_out_of_action(node, cards, switch, fate):
    cards()
    kubelet = node.start(rails(node, bridge=BRIDGE))
    kubelet.wait_for(VFS, healthy=1)

    def wait_until_noticed():
        node.daemon.wait_for_log("not set up: Open vSwitch at .*ovs-vswitchd has stopped", 40)
        node.wait_until_withdrawn(VFS)

    if fate == "dies":
        switch.stop("ovs-vswitchd")
        wait_until_noticed()
        switch.start("ovs-vswitchd")
    else:
        with switch.frozen("ovs-vswitchd"):
            asked = int(switch.vsctl("get", "Open_vSwitch", ".", "next_cfg"))
            switch.vsctl("set", "Open_vSwitch", ".", f"next_cfg={asked + 1}")  # as ADD does
            assert "has not applied" in verdict(node, "spectrum-x")
            wait_until_noticed()
    kubelet.wait_for(VFS, healthy=1)


def set_carrier(node, pf, on):
    pf.netdevs[0].write("carrier", int(on))
    node.sandbox.uevent()


def test_pods_links_follow_their_uplink_across_a_restart(node, cards):
    driver = cards(planes=2)
    node.start(rails(node, numVfs=4)).wait_for(VFS, healthy=4)
    cut, sound = node.host.pfs
    held, leaving, disabled, idle = (driver.representors[vf].name for vf in cut.vfs)
    other = driver.representors[sound.vfs[0]].name
    node.sandbox.ip(*(f"link set {name} up" for name in (held, leaving, idle, other)))
    node.sandbox.ip(f"link set {held} alias mine")
    for vf in [*cut.vfs[:3], sound.vfs[0]]:
        vf.enter_pod()

    set_carrier(node, cut, False)
    wait_until(lambda: not is_up(node, held) and not is_up(node, leaving), "the links to go down")
    assert is_up(node, idle) and is_up(node, other)
    node.settle()
    node.sandbox.ip(f"link set {held} up")  # as ADD does
    wait_until(lambda: not is_up(node, held), "it to go down again")
    assert link(node, held)["ifalias"] == f"{MARK}mine"
    cut.vfs[1].leave_pod()
    wait_until(lambda: "ifalias" not in link(node, leaving), "the mark to go")
    assert is_up(node, leaving)  # the next pod's ADD does not raise one that the site has wired

    node.daemon.kill()
    set_carrier(node, cut, True)
    node.daemon.start()
    wait_until(lambda: is_up(node, held), "the link to come back")
    node.settle()
    assert link(node, held)["ifalias"] == "mine"
    assert not is_up(node, disabled)


def test_a_hardware_rails_pods_keep_their_link_until_the_last_plane_fails(node, cards):
    driver = cards(planes=2)
    kubelet = node.start(rails(node, multiplane="hardware", devlinkParams=MULTIPORT))
    first, second = node.host.pfs
    kubelet.wait_for(VFS, healthy=1)
    representor = driver.representors[first.vfs[0]].name
    node.sandbox.ip(f"link set {representor} up")
    set_carrier(node, first, False)
    first.vfs[0].enter_pod()
    node.settle()
    node.settle()
    assert is_up(node, representor)
    set_carrier(node, second, False)
    wait_until(lambda: not is_up(node, representor), "the link to go down")


def test_doctor_warns_of_a_switchdev_pf_whose_uplink_is_on_no_bridge(node, cards, switch):
    driver = cards()
    made_by_hand(driver, node.host.pfs[0])
    assert verdict(node, "dpu").startswith("warn: it is in switchdev mode, and no bridge")
    switch.add_bridge("theirs", "r0p0")
    assert verdict(node, "dpu") == "ok: it is in switchdev mode, with its uplink on bridge theirs"
