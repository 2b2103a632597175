"""A node that cannot start an RDMA pod repairs itself, or withdraws its devices and says why."""

import shutil
import subprocess

import pytest

import cni
from cni.daemon import CHECKPOINT
from kubelet import STATE_DIR, Container, StartError, wait_until
from kubelet.pools import VFS, config, sriov
from kubelet.state import LEDGER, fill_disk, mount_state_dir, rows

NETWORK = cni.network(name="fabric", ipam=cni.host_local("10.1.0.0/24"))
CHAINED = cni.network(name="cluster", attach="pod", prevResult={"cniVersion": "1.0.0"})


def start(node, **keys):
    kubelet = node.start(config(sriov(network=NETWORK, **keys)))
    node.wait_until_ready()
    return kubelet


def attach(node, runtime, pod):
    sandbox = runtime.pod(pod.uid, **pod.identity)
    sandbox.add(CHAINED, ifname="eth0")
    node.sandbox.sync(node.host)
    return sandbox


def run(node, runtime, requests):
    return node.kubelet.run(requests, sandbox=lambda pod: attach(node, runtime, pod))


@pytest.mark.parametrize(
    "victim", ["cni.sock", "ledger.json", "ledger.lock", "networks.json", "allocations/1.json", "."]
)
def test_deleted_state_is_made_again(node, runtime, victim):
    start(node, allocation="bundle")
    run(node, runtime, {VFS: 1})
    path, before = STATE_DIR / victim, rows()
    if victim == ".":
        subprocess.run(["find", STATE_DIR, "-mindepth", "1", "-delete"], check=False)
    else:
        path.unlink()
    wait_until(
        lambda: path.exists() and (STATE_DIR / "cni.sock").exists() and rows() == before, victim
    )
    wait_until(LEDGER.exists, "the ledger")
    assert run(node, runtime, {VFS: 1}).main.rdma_devices()[0]["netdev"] == "rdma0"


def test_daemon_ends_if_its_mounted_state_dir_is_deleted(node, runtime):
    """A restart mounts the new directory. Nothing can be created in the old one."""
    source = node.sandbox.scratch / "state"
    source.mkdir()
    subprocess.run(["mount", "--bind", source, STATE_DIR], check=True)
    start(node)
    wait_until(LEDGER.exists, "the ledger")
    wait_until(
        lambda: shutil.rmtree(source, ignore_errors=True) or not source.exists(), "the removal"
    )
    assert node.daemon.wait() == 1
    assert "only a restart can mend that" in node.daemon.log


@pytest.mark.parametrize("how", ["is full", "is read-only"])
def test_devices_are_withdrawn_while_nothing_can_be_recorded(node, runtime, how):
    def remount(mode):
        command = ["mount", "-o", f"remount,bind,{mode}", STATE_DIR]
        wait_until(lambda: subprocess.run(command).returncode == 0, "a moment with no writer")

    mount_state_dir("size=1m")
    kubelet = start(node)
    running = run(node, runtime, {VFS: 1})
    if how == "is full":
        mend = fill_disk().unlink
    else:
        subprocess.run(["mount", "--bind", STATE_DIR, STATE_DIR], check=True)
        remount("ro")
        mend = lambda: remount("rw")  # noqa: E731
    kubelet.wait_for(VFS, healthy=0, total=4)
    status, why = node.daemon.get("/readyz")
    assert status == 503 and how in why
    assert node.daemon.metric("rdma_pool_unhealthy_devices", reason="state-unwritable") == 4
    assert node.daemon.log.count("all devices are withdrawn") == 1
    kubelet.start_pod(running)

    mend()
    kubelet.wait_for(VFS, healthy=4)
    run(node, runtime, {VFS: 1})


def test_released_slot_is_not_offered_while_its_del_is_late(node, runtime):
    kubelet = start(node, allocation="gpu")
    old = kubelet.admit({VFS: ["slot-0"]})
    sandbox = attach(node, runtime, old)
    [vf] = [device["pciAddress"] for device in kubelet.start_pod(old).main.rdma_devices()]
    node.write_config(config(sriov(network=NETWORK)))
    others = {each.address for each in node.host.vfs} - {vf}
    resource = lambda: set(kubelet.resources[VFS].devices)  # noqa: E731
    wait_until(lambda: resource() == others | {"slot-0"}, "the edit")
    kubelet.delete(old)
    wait_until(lambda: resource() == others, "the slot to go")

    sandbox.delete(CHAINED, ifname="eth0")
    node.sandbox.sync(node.host)
    wait_until(lambda: resource() == others | {vf}, "the VF's return")


def test_attachment_of_an_earlier_pod_with_the_same_name_does_not_count(node, runtime):
    kubelet = start(node)
    earlier = kubelet.admit({VFS: 1}, name="worker-0")
    attach(node, runtime, earlier)
    kubelet.delete(earlier)
    with pytest.raises(StartError, match="its network was not attached"):
        kubelet.run({VFS: 1}, name="worker-0")


@pytest.mark.parametrize("attached", [True, False])
def test_network_is_checked_by_uid_while_pod_resources_is_silent(node, runtime, attached):
    kubelet = start(node)
    kubelet.pod_resources.refuse_next = 10**6
    pod = kubelet.admit({VFS: 1})
    if not attached:
        with pytest.raises(StartError, match=f"pod {pod.uid} holds .* was not attached"):
            kubelet.start_pod(pod)
        return
    kubelet.pod_resources.refuse_next = 0
    attach(node, runtime, pod)
    kubelet.pod_resources.refuse_next = 10**6
    assert kubelet.start_pod(pod).main.rdma_devices()[0]["netdev"] == "rdma0"


def test_container_waits_while_the_kubelet_shows_no_holder(node, runtime):
    kubelet = start(node)
    kubelet.pod_resources.knows_pods = kubelet.writes_checkpoint = False
    CHECKPOINT.unlink(missing_ok=True)
    with pytest.raises(StartError, match="does not show who holds"):
        kubelet.run({VFS: 1})


def test_a_new_sandbox_is_attached_though_the_checkpoint_has_been_deleted(node, runtime):
    """The dead sandbox's record would otherwise let the container start with no network."""
    kubelet = start(node)
    pod = kubelet.admit({VFS: 1})
    dead = runtime.pod("dead", **pod.identity)
    dead.add(CHAINED, ifname="eth0")
    dead.destroy_returning("rdma0")
    kubelet.writes_checkpoint = False
    CHECKPOINT.unlink()
    assert attach(node, runtime, pod).links().keys() == {"rdma0"}


def test_init_container_is_refused_too(node, runtime):
    kubelet = start(node)
    init = Container({VFS: 2}, name="init", kind="init")
    kubelet.admit([init, Container({VFS: 1})])
    with pytest.raises(StartError, match="its network was not attached"):
        kubelet.start_container(init)
