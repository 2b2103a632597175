"""A changed "numVfs" under "resize". The adapter is test/support/hosts/driver.py."""

import contextlib
import errno
import json
import os
import shutil

import grpc
import pytest

from hosts.gate import Gate
from kubelet import GPU, STATE_DIR, StartError, wait_until
from kubelet.pools import VFS, addresses, config, rail, sriov


def policy(node, count, allocation="spread", resize="whenIdle"):
    rails = [
        rail(str(number), pf, numVfs=count, resize=resize)
        for number, pf in enumerate(node.host.pfs, 1)
    ]
    return config(sriov(allocation=allocation), rails=rails)


def counts(node):
    return [len(pf.vfs) for pf in node.host.pfs]


def count_writes(driver):
    return [pf for what, pf in driver.changes if what == "sriov_numvfs"]


def sriov_findings(node):
    checks = json.loads(node.command("doctor", "--json").stdout)["checks"]
    return [(each["status"], each["message"]) for each in checks if each["id"] == "sriov"]


@pytest.mark.parametrize(("link", "count"), [("ether", 3), ("infiniband", 1)])
def test_each_rail_resizes_as_it_empties_and_its_holder_is_left_alone(node, adapter, link, count):
    driver = adapter(link=link, rails=2)
    busy, idle = node.host.pfs
    kubelet = node.start(policy(node, 2))
    kubelet.wait_for(VFS, healthy=4)
    held = busy.vfs[0]
    pod = kubelet.run({VFS: [held.id]})

    node.write_config(policy(node, count))
    offered = kubelet.wait_for(VFS, healthy=count, total=2 + count)
    assert sorted(offered.healthy) == addresses(idle.vfs)
    assert busy not in count_writes(driver)
    node.daemon.wait_for_metric("rdma_pool_unhealthy_devices", 2, reason="resizing")
    status, message = sriov_findings(node)[0]
    assert status == "warn" and "wait until none is in use" in message
    kubelet.start_container(pod.main)
    assert [device["pciAddress"] for device in pod.main.rdma_devices()] == [held.id]

    kubelet.delete(pod)
    kubelet.wait_for(VFS, healthy=2 * count, total=2 * count)
    assert counts(node) == [count, count]
    assert busy.vfs[0].guid == held.guid
    assert {status for status, _ in sriov_findings(node)} == {"ok"}


@pytest.mark.parametrize("allocation", ["bundle", "gpu"])
def test_bundles_and_slots_hold_up_their_rails(node, adapter, allocation):
    adapter(rails=2)
    kubelet = node.start(policy(node, 2, allocation))
    per_vf = 1 if allocation == "bundle" else 2
    kubelet.wait_for(VFS, healthy=2 * per_vf)
    pod = kubelet.run({VFS: per_vf})
    node.write_config(policy(node, 3, allocation))
    kubelet.wait_for(VFS, healthy=0)
    node.daemon.wait_for_metric("rdma_pool_devices", 0, health="healthy")
    node.settle()
    assert counts(node) == [2, 2]
    kubelet.delete(pod)
    kubelet.wait_for(VFS, healthy=3 * per_vf, total=3 * per_vf)


def test_the_old_count_ends_the_wait(node, adapter):
    driver = adapter()
    kubelet = node.start(policy(node, 2))
    kubelet.wait_for(VFS, healthy=2)
    kubelet.run({VFS: 1})
    node.write_config(policy(node, 3))
    kubelet.wait_for(VFS, healthy=0)
    node.write_config(policy(node, 2))
    kubelet.wait_for(VFS, healthy=2)
    assert not count_writes(driver)


@pytest.mark.parametrize(
    ("count", "resize", "reason"),
    [(3, "never", 'set "resize": "whenIdle"'), (1000, "whenIdle", "the firmware of .* allows")],
)
def test_a_count_that_will_not_be_applied_withdraws_nothing(node, adapter, count, resize, reason):
    driver = adapter()
    node.start(policy(node, count, resize=resize)).wait_for(VFS, healthy=2)
    node.daemon.wait_for_log(f'"numVfs" is {count}, but .*{reason}')
    assert not count_writes(driver)


@pytest.mark.parametrize("user", ["host", "vfio", "unrecorded pod", "other plugin", "no autoprobe"])
def test_vfs_that_others_use_or_that_would_not_come_back_are_not_removed(node, adapter, user):
    """The second rail is free, and shows when the first would have been resized."""
    driver = adapter(rails=2)
    pf, free = node.host.pfs
    vf = pf.vfs[1]
    kubelet = node.start_kubelet()
    reason = "wait until none is in use"
    if user == "host":
        node.sandbox.ip(f"addr add 192.0.2.1/24 dev {vf.netdev}")
        reason += f"; the host uses {vf.id}"
    elif user == "vfio":
        vf.bind("vfio-pci")
        reason += f"; {vf.id} is bound to vfio-pci"
    elif user == "unrecorded pod":
        vf.enter_pod()
    elif user == "other plugin":
        kubelet.add_gpus([vf.id], "example.com/vf")
        reason = f"cannot resize .* another plugin offers {vf.id}"
    else:
        pf.write("sriov_drivers_autoprobe", 0)
        reason = "cannot resize .* sriov_drivers_autoprobe is 0"
    node.start_daemon(policy(node, 3))
    node.daemon.wait_for_log(reason)
    kubelet.wait_for(VFS, healthy=3)
    assert set(count_writes(driver)) == {free}


def test_a_vf_that_is_being_removed_is_refused_to_a_slow_kubelet(node, adapter):
    driver = adapter()
    kubelet = node.start(policy(node, 2))
    resource = kubelet.wait_for(VFS, healthy=2)
    old = node.host.vfs[0].id
    gate = Gate(driver, "sriov_numvfs")
    node.write_config(policy(node, 3))
    gate.wait()
    with pytest.raises(grpc.RpcError, match=old):
        resource.plugin.client.call("Allocate", container_requests=[{"device_ids": [old]}])
    gate.opened.set()
    kubelet.wait_for(VFS, healthy=3)


def test_a_rail_that_lost_its_vfs_to_a_failed_resize_gets_them(node, adapter):
    driver = adapter()
    writes = []

    def refuse_the_first_creation(what, pf):
        if what == "sriov_numvfs":
            writes.append(pf)
            if len(writes) == 2:
                raise OSError(errno.ENOMEM, what)

    driver.before = refuse_the_first_creation
    kubelet = node.start(policy(node, 3))
    node.daemon.wait_for_log('cannot apply "numVfs": 3')
    kubelet.wait_for(VFS, healthy=3)
    wait_until(lambda: driver.autoprobe(node.host.pfs[0]), "autoprobe to be on")


@contextlib.contextmanager
def scans_waiting(host):
    """Each scan reads the namespace mode."""
    mode = host.root / "sys/module/ib_core/parameters/netns_mode"
    os.mkfifo(mode.with_name("pipe"))
    with open(mode.with_name("pipe"), "r+b", buffering=0) as pipe:
        mode.with_name("pipe").rename(mode)
        try:
            yield
        finally:
            mode.with_name("plain").write_text("Y\n")
            mode.with_name("plain").rename(mode)
            pipe.write(b"Y\n")


def test_a_config_taken_back_too_late_hands_out_no_vf_that_is_being_removed(node, adapter):
    """The scan waits for the adapter meanwhile, so the old count meets the old snapshot."""
    driver = adapter()
    kubelet = node.start(policy(node, 2, "gpu"))
    kubelet.wait_for(VFS, healthy=2)
    pod = kubelet.admit({VFS: 1})
    gate = Gate(driver, "sriov_numvfs")
    node.write_config(policy(node, 3, "gpu"))
    gate.wait()

    def refused_under_the_old_count():
        applied = node.daemon.log.count("applied ") == 2
        with pytest.raises(StartError, match="no healthy device"):
            kubelet.start_pod(pod)
        return applied

    try:
        with scans_waiting(node.host):
            node.write_config(policy(node, 2, "gpu"))
            wait_until(refused_under_the_old_count, "the old count")
    finally:
        gate.opened.set()
    kubelet.delete(pod)
    node.daemon.wait_for_log("created 2 VFs")
    kubelet.wait_for(VFS, healthy=2, total=2)


def test_a_slot_whose_vf_is_no_longer_known_holds_up_the_resize(node, adapter):
    """The pod has no network, so only the lost records said which VF it uses."""
    driver = adapter()
    kubelet = node.start(policy(node, 2, "gpu"))
    kubelet.wait_for(VFS, healthy=2)
    pod = kubelet.run({VFS: 1})
    assert node.daemon.stop() == 0
    kubelet.wait_until_unwatched()
    shutil.rmtree(STATE_DIR)
    shutil.rmtree("/var/run/k8s.cni.cncf.io/devinfo/dp")
    node.start_daemon(policy(node, 3, "gpu"))
    kubelet.wait_for(VFS, healthy=0)
    with pytest.raises(TimeoutError):
        wait_until(lambda: count_writes(driver), "a resize", 3)
    kubelet.delete(pod)
    kubelet.wait_for(VFS, healthy=3)


def test_a_binding_off_its_rail_says_that_the_rail_is_being_resized(node, adapter):
    adapter(rails=2)
    kubelet = node.start(policy(node, 2, "gpu"))
    kubelet.wait_for(VFS, healthy=4)
    node.host.vfs[0].enter_pod()
    node.write_config(policy(node, 3, "gpu"))
    kubelet.wait_for(VFS, healthy=3)
    [device] = kubelet.run({GPU: [node.host.gpus[0].uuid], VFS: 1}).main.rdma_devices()
    assert device["note"].endswith("is being resized")
