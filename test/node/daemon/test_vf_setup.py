"""A VF that is offered works when it arrives. The adapter is test/support/hosts/driver.py."""

import errno
import json

import grpc
import pytest

import cni
import hosts
from hosts.driver import AUTO, DISABLE
from hosts.gate import Gate
from kubelet import STATE_DIR, wait_until
from kubelet.pools import IB, VFS, addresses, config, rail, shared, sriov

LINKS = ["infiniband", "ether"]


def changed(driver):
    return {function for _, function in driver.changes}


def is_up(node, function):
    return "UP" in node.sandbox.ip_json(f"link show {function.netdev}")[0]["flags"]


def lower(node, pf):
    node.sandbox.ip(f"link set {pf.netdev} down")
    pf.netdevs[0].set_up(False)


def reasons(node):
    (pool,) = (each for each in node.inspect()["pools"] if each["resourceName"] == VFS)
    return {device["id"]: device.get("reason") for device in pool["devices"]}


@pytest.mark.parametrize("link", LINKS)
def test_default_pool_prepares_the_vfs_that_someone_else_made(node, adapter, link):
    driver = adapter(link=link, rails=2)
    gate = Gate(driver, "probe")
    kubelet = node.start()
    gate.wait(2)
    node.settle()
    resource = kubelet.resources[VFS]
    assert sorted(resource.unhealthy) == addresses(node.host.vfs)
    assert not any(device.healthy for sent in resource.lists for device in sent.values())

    gate.opened.set()
    kubelet.wait_for(VFS, healthy=4)
    assert len({vf.guid for vf in node.host.vfs} - {0}) == 4
    assert {driver.settings[vf]["link_state"] for vf in node.host.vfs} == {AUTO}
    assert all(len(sent) == 4 for sent in resource.lists)


def test_macs_are_local_unicast_and_the_same_for_vfs_that_are_made_again(node, adapter):
    driver = adapter()
    (pf,) = node.host.pfs
    kubelet = node.start()
    kubelet.wait_for(VFS, healthy=2)
    first = [driver.settings[vf]["mac"] for vf in pf.vfs]
    assert [mac[0] & 3 for mac in first] == [2, 2]
    driver.create_vfs(pf, 0)
    node.wait_until_withdrawn(VFS)
    driver.create_vfs(pf, 2)
    kubelet.wait_for(VFS, healthy=2)
    assert [driver.settings[vf]["mac"] for vf in pf.vfs] == first


@pytest.mark.parametrize(
    ("link", "set_by_hand"),
    [
        ("infiniband", {"node_guid": 0x1122, "port_guid": 0x1123}),
        ("ether", {"mac": bytes([2, 0, 0, 0, 0, 7]) + bytes(26)}),
    ],
)
def test_an_identity_that_someone_set_on_the_pf_stays(node, adapter, link, set_by_hand):
    driver = adapter(1, link=link)
    settings = driver.settings[node.host.vfs[0]]
    settings |= set_by_hand
    node.start().wait_for(VFS, healthy=1)
    assert set_by_hand.items() <= settings.items()


@pytest.mark.parametrize("link", LINKS)
def test_a_vf_that_lacks_only_its_link_is_not_bound_again(node, adapter, link):
    driver = adapter(1, link=link)
    (vf,) = node.host.vfs
    vf.guid, driver.settings[vf]["link_state"] = 7, DISABLE
    vf.set_guid("0000:0000:0000:0007")
    gate = Gate(driver, "link_state")
    kubelet = node.start()
    gate.wait()
    assert '"disable"' in reasons(node)[vf.id] and kubelet.wait_for(VFS).healthy == []
    gate.opened.set()
    kubelet.wait_for(VFS, healthy=1)
    assert driver.changes == [("link_state", vf)]


def test_switchdev_vfs_are_left_to_their_representors(node, adapter):
    """mlx5 reports them as disabled."""
    driver = adapter(1)
    (vf,) = node.host.vfs
    vf.pf.set_switchdev()
    driver.settings[vf]["link_state"] = DISABLE
    node.start().wait_for(VFS, healthy=1)
    assert [what for what, _ in driver.changes] == ["mac", "unbind", "probe"]


def test_vfs_that_the_host_or_vfio_or_a_pod_has_are_not_touched(node, adapter):
    driver = adapter(4)
    addressed, passed, moved, idle = node.host.vfs
    node.sandbox.ip(f"addr add 192.0.2.1/24 dev {addressed.netdev}")
    passed.bind("vfio-pci")
    moved.enter_pod()
    kubelet = node.start(config(sriov(selectors={"pciAddresses": addresses(node.host.vfs)})))
    assert kubelet.wait_for(VFS, healthy=1).healthy == [idle.id]
    assert changed(driver) == {idle}
    assert "no node GUID" in reasons(node)[addressed.id]
    node.daemon.wait_for_metric("rdma_pool_unhealthy_devices", 2, reason="no-guid")
    node.daemon.wait_for_log(f"{addressed.id} has no node GUID")


@pytest.mark.parametrize("allocation", ["spread", "bundle"])
def test_a_vf_that_was_handed_out_without_an_identity_waits_for_its_release(
    node, adapter, allocation
):
    """The first release offered such RoCE VFs. The pod has no network, so the VF is on the host."""
    driver = adapter()
    held, idle = node.host.vfs
    held.set_guid("0000:0000:0000:0007")
    gate = Gate(driver, "mac", refuse=True)
    kubelet = node.start(config(sriov(allocation=allocation)))
    kubelet.wait_for(VFS, healthy=1)
    pod = kubelet.run({VFS: 1})
    node.daemon.kill()
    kubelet.wait_until_unwatched()
    gate.opened.set()
    held.set_guid("0000:0000:0000:0000")

    node.daemon.start()
    kubelet.wait_for(VFS, healthy=1, total=2)
    assert changed(driver) == {idle}
    kubelet.delete(pod)
    kubelet.wait_for(VFS, healthy=2)
    assert held.guid


def test_a_vf_that_another_plugin_offers_is_left_to_it(node, adapter):
    driver = adapter()
    theirs, ours = node.host.vfs
    kubelet = node.start_kubelet()
    kubelet.add_gpus([theirs.id], "example.com/vf")
    node.start_daemon()
    assert kubelet.wait_for(VFS, healthy=1).healthy == [ours.id]
    node.daemon.wait_for_log(f"another plugin offers {theirs.id} as example.com/vf")
    assert changed(driver) == {ours}


def test_the_sriov_plugins_format_offers_vfs_as_they_are(node, adapter):
    driver = adapter(link="infiniband")
    lower(node, node.host.pfs[0])
    pool = {"resourceName": "vfs", "selectors": {"isRdma": True}}
    node.start({"resourceList": [pool]}).wait_for("intel.com/vfs", healthy=2)
    node.settle()
    assert not driver.changes and not is_up(node, node.host.pfs[0])


def test_a_vf_that_cannot_be_changed_is_withheld_and_holds_up_no_other(node, adapter):
    driver = adapter()
    stubborn, other = node.host.vfs
    del driver.settings[stubborn]["mac"]
    assert node.start().wait_for(VFS, healthy=1).healthy == [other.id]
    node.daemon.wait_for_log(f"cannot prepare VF {stubborn.id}: cannot set the MAC")
    assert driver.probes[stubborn.id] == 1


def test_a_vf_whose_own_port_is_down_is_unhealthy_unless_it_is_in_a_pod(node, adapter):
    driver = adapter(link="infiniband")
    driver.virtualization = False
    kubelet = node.start()
    node.daemon.wait_for_metric("rdma_pool_unhealthy_devices", 2, reason="vf-port-down")
    assert all("subnet manager" in reason for reason in reasons(node).values())

    driver.virtualization = True  # which raises no event
    for vf in node.host.vfs:
        driver.show_port(vf)
    kubelet.wait_for(VFS, healthy=2)

    moved, idle = node.host.vfs
    moved.enter_pod()
    moved.set_port("INIT")
    idle.set_port("INIT")
    node.settle()
    assert kubelet.wait_for(VFS, healthy=1).healthy == [moved.id]


def test_a_vf_that_the_cni_is_working_on_does_not_flap(node):
    """The journal has the VF, while the tree still shows its netdev on the host."""
    runtime = cni.Runtime(node.sandbox)
    node.host = runtime.build(hosts.rail_host, rails=1, vfs=2)
    moving, idle = node.host.vfs
    kubelet = node.start(config(sriov()))
    kubelet.wait_for(VFS, healthy=2)
    pod = kubelet.admit({VFS: [moving.id]})
    runtime.pod("a", **pod.identity).add(cni.network(resourceName=VFS, deviceID=moving.id))
    for vf in (moving, idle):
        vf.set_guid("0000:0000:0000:0000")
    node.settle()
    assert kubelet.wait_for(VFS, healthy=1).healthy == [moving.id]


@pytest.mark.parametrize("link", LINKS)
def test_the_pf_of_offered_vfs_is_raised_once(node, adapter, link):
    adapter(link=link)
    (pf,) = node.host.pfs
    lower(node, pf)
    node.start(config(sriov()))
    wait_until(lambda: is_up(node, pf), "the PF to be set up")
    pf.netdevs[0].set_up(True)
    node.kubelet.wait_for(VFS, healthy=2)
    lower(node, pf)
    node.settle()
    node.settle()
    assert not is_up(node, pf)


def test_the_parent_of_ipoib_children_is_raised(node, adapter):
    adapter(0, link=["infiniband", "ether"], rails=2)
    parent, roce = node.host.pfs
    lower(node, parent)
    lower(node, roce)
    node.start()
    wait_until(lambda: is_up(node, parent), "the parent to be set up")
    assert not is_up(node, roce)


def test_the_log_gives_the_mtu_that_the_partition_allows(node, adapter):
    adapter(0, link="infiniband")
    (pf,) = node.host.pfs
    node.start(config(shared(IB), rails=[rail("1", pf, mtu=4092)]))
    node.daemon.wait_for_log(f'MTU of {pf.netdev} is 2044, though "mtu" is 4092; .*partition')
    assert "set the MTU" not in node.daemon.log


def listing(host, **keys):
    rails = [rail(str(number), pf, **keys) for number, pf in enumerate(host.pfs, 1)]
    return config(sriov(allocation="bundle"), shared(), rails=rails)


@pytest.mark.parametrize("link", LINKS)
def test_new_vfs_are_made_in_parallel_and_probed_once(node, adapter, link):
    driver = adapter(0, link=link, rails=3)
    gate = Gate(driver, "probe")
    kubelet = node.start(listing(node.host, numVfs=2))
    gate.wait(3)
    assert {vf.pf for vf in gate.arrived} == set(node.host.pfs)
    node.settle()
    assert VFS not in kubelet.watched()

    gate.opened.set()
    resource = kubelet.wait_for(VFS)
    assert [len(resource.healthy), len(resource.lists)] == [2, 1]
    assert driver.probes == {vf.id: 1 for vf in node.host.vfs}
    assert all(map(driver.autoprobe, node.host.pfs))


def test_scans_go_on_while_vfs_are_being_created(node, adapter):
    driver = adapter(0)
    gate = Gate(driver, "sriov_numvfs")
    node.start(listing(node.host, numVfs=2))
    gate.wait()
    node.daemon.wait_for_log("creating 2 VFs")
    node.settle()
    gate.opened.set()
    node.kubelet.wait_for(VFS, healthy=2)


@pytest.mark.parametrize(
    ("what", "skip"), [("sriov_numvfs", 0), ("autoprobe 1", 0), ("port_guid", 1), ("probe", 1)]
)
def test_creation_is_finished_after_a_crash(node, adapter, what, skip):
    driver = adapter(0, link="infiniband")
    gate = Gate(driver, what, skip, refuse=True)
    kubelet = node.start(listing(node.host, numVfs=3))
    gate.wait()
    node.daemon.kill()
    gate.opened.set()
    wait_until(
        lambda: (node.host.root / node.host.pfs[0].path / "sriov_numvfs").is_file(), "a file"
    )
    node.daemon.start()
    assert [len(sent) for sent in kubelet.wait_for(VFS, healthy=3).lists] == [3]
    assert driver.autoprobe(node.host.pfs[0])
    assert driver.probes == {vf.id: 1 for vf in node.host.vfs}
    assert not list((STATE_DIR / "setup").iterdir())


def test_a_rebind_is_finished_after_a_crash_and_binds_no_other_vf(node, adapter):
    driver = adapter()
    interrupted, unbound = node.host.vfs
    unbound.unbind()
    gate = Gate(driver, "probe", refuse=True)
    kubelet = node.start()
    gate.wait()
    node.daemon.kill()
    kubelet.wait_until_unwatched()
    gate.opened.set()
    node.daemon.start()
    assert kubelet.wait_for(VFS, healthy=1).healthy == [interrupted.id]
    assert not unbound.driver


def test_a_failed_bind_is_tried_again_though_other_vfs_follow(node, adapter):
    driver = adapter()
    refusals = [OSError(errno.EIO, "probe")]

    def refuse_once(what, _):
        if what == "probe" and refusals:
            raise refusals.pop()

    driver.before = refuse_once
    node.start().wait_for(VFS, healthy=2)
    assert not refusals


def test_a_vf_that_the_kernel_would_not_bind_again_keeps_its_driver(node, adapter):
    driver = adapter(1)
    (vf,) = node.host.vfs
    vf.pf.write("sriov_drivers_autoprobe", 0)
    node.start()
    assert "sriov_drivers_autoprobe" in node.daemon.wait_for_log(f"cannot prepare VF {vf.id}.*")
    assert vf.driver and not driver.changes


@pytest.mark.parametrize("allocation", ["spread", "bundle"])
def test_a_late_allocate_is_refused_a_vf_that_waits_for_its_rebind(node, adapter, allocation):
    """The kubelet chose it from an old list, and the worker has not reached it yet."""
    driver = adapter()
    gate = Gate(driver, "mac")
    resource = node.start(config(sriov(allocation=allocation))).wait_for(VFS)
    gate.wait()
    last = sorted(resource.devices)[-1]
    with pytest.raises(grpc.RpcError, match=f"{node.host.vfs[-1].id} is being prepared"):
        resource.connection.allocate([last])
    gate.opened.set()
    node.kubelet.wait_for(VFS, healthy=2)
    assert node.kubelet.run({VFS: [last]}).ids(VFS) == [last]


@pytest.mark.parametrize("allocation", ["spread", "bundle"])
def test_a_pool_that_awaits_new_vfs_is_no_warning(node, adapter, allocation):
    adapter(0)
    rails = [rail("1", node.host.pfs[0], numVfs=2)]
    node.start(config(sriov(allocation=allocation), rails=rails)).wait_for(VFS, healthy=2)
    assert "has no devices until" in node.daemon.log and "has no devices:" not in node.daemon.log


def test_a_fabric_that_has_no_guids_needs_none(node):
    """EFA has neither link layer, and its node GUID is zero."""
    host = node.build(hosts.rail_host, rails=0)
    efa = host.add_pf("18:00.0", ids="1d0f:efa1", driver="efa", netdev=False, total_vfs=0)
    efa.write("current_link_width", 0)
    efa.write(f"infiniband/{efa.rdma}/ports/1/link_layer", "Unknown")
    efa.set_guid("0000:0000:0000:0000")
    pool = {"resourceName": "example.com/efa", "mode": "hostdev"}
    assert node.start(config(pool)).wait_for("example.com/efa").healthy == [efa.id]


def test_a_mark_from_before_a_reboot_binds_nothing(node, adapter):
    driver = adapter()
    unbound, bound = node.host.vfs
    unbound.unbind()
    (STATE_DIR / "setup").mkdir()
    (STATE_DIR / "setup" / bound.pf.id).write_text(json.dumps({"version": 1, "boot": "earlier"}))
    node.start().wait_for(VFS, healthy=1)
    assert changed(driver) == {bound}


def test_autoprobe_that_an_administrator_turned_off_stays_off(node, adapter):
    driver = adapter(0)
    (pf,) = node.host.pfs
    pf.write("sriov_drivers_autoprobe", 0)
    node.start(listing(node.host, numVfs=2))
    node.daemon.wait_for_log("created 2 VFs")
    assert not driver.autoprobe(pf) and not driver.probes


def test_a_sequence_stops_at_its_first_failure(node, adapter):
    driver = adapter(0, rails=2)
    failing, other = node.host.pfs
    node.sandbox.ip(f"link del {failing.netdev}")
    node.start(listing(node.host, numVfs=1))
    node.daemon.wait_for_log(f"cannot set {failing.netdev} up")
    node.daemon.wait_for_log(f"created 1 VFs on {other.id}")
    assert failing not in changed(driver)


@pytest.mark.slow
def test_a_retry_is_kept_when_another_pfs_retry_succeeds(node, adapter):
    """One PF fails just after the second failure of the other, and so is retried first."""
    driver = adapter(0, rails=2)
    slow, quick = node.host.pfs
    left = {slow: 2, quick: 1}

    def refuse(what, pf):
        if what == "sriov_numvfs" and left[pf]:
            left[pf] -= 1
            raise OSError(errno.EIO, what)

    driver.before = refuse
    node.start(config(sriov(), rails=[rail("1", slow, numVfs=1)]))
    wait_until(lambda: not left[slow], "two failures")
    node.write_config(
        config(sriov(), rails=[rail("1", slow, numVfs=1), rail("2", quick, numVfs=1)])
    )
    node.kubelet.wait_for(VFS, healthy=2)
    assert all(map(driver.autoprobe, node.host.pfs))


@pytest.mark.parametrize("switchdev", [False, True])
def test_a_hardware_bond_gets_vfs_only_in_switchdev_mode(node, adapter, switchdev):
    driver = adapter(0, rails=0)
    ports = [node.host.add_pf(f"18:00.{port}", vf_offset=2 + 20 * port) for port in (0, 1)]
    if switchdev:
        ports[0].set_switchdev()
    node.host.add_bond("bond0", ports)
    node.start(config(sriov(), rails=[rail("1", ports[0], numVfs=2)]))
    node.daemon.wait_for_log("created 2 VFs" if switchdev else "would destroy the hardware bond")
    node.settle()
    assert bool(driver.changes) == switchdev
