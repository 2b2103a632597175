"""The daemon and the real rdma-cni together: attachments, their release, and the sweep."""

import os

import pytest

import cni
from kubelet import GPU, Container, wait_until
from kubelet.pools import ETH, VFS, VFS_VARIABLE, addresses, config, shared, sriov

IPAM = cni.host_local("10.1.0.0/24")


def attach(node, runtime, pod, network):
    """Makes the pod's sandbox and runs ADD, as Multus would."""
    sandbox = runtime.pod(pod.identity["name"], **pod.identity)
    sandbox.add(network)
    node.sandbox.sync(node.host)
    return sandbox


def delegate(pod, resource=VFS, **keys):
    return cni.network(resourceName=resource, deviceID=pod.ids(resource)[0], ipam=IPAM, **keys)


def wait_for_sweep(node, result):
    wait_until(lambda: node.daemon.metric("rdma_sweeps_total", result=result), "a sweep")


def test_bundle_is_attached_and_described_by_its_names_in_the_pod(node, runtime):
    kubelet = node.start(config(sriov(allocation="bundle")))
    kubelet.wait_for(VFS)
    pod = kubelet.admit({VFS: ["bundle-1"]})
    sandbox = attach(node, runtime, pod, delegate(pod, trafficClass=106))
    assert sandbox.links().keys() == {"net1", "net1r2"}
    container = kubelet.start_pod(pod).main
    assert [
        (d["netdev"], d["pciAddress"], d["trafficClass"]) for d in container.rdma_devices()
    ] == [
        ("net1", node.host.pfs[0].vfs[1].address, 106),
        ("net1r2", node.host.pfs[1].vfs[1].address, 106),
    ]
    assert "NCCL_IB_TC=106" in container.read("/run/rdma/nccl.conf").splitlines()
    node.settle()
    assert len(kubelet.resources[VFS].lists) == 1


def test_pod_mode_attaches_what_the_pod_holds_and_lets_it_start(node, runtime):
    network = cni.network(name="fabric", ipam=IPAM)
    kubelet = node.start(config(sriov(allocation="gpu", network=network), shared()))
    node.wait_until_ready()
    chained = cni.network(attach="pod", prevResult={"cniVersion": "1.0.0"})
    pod = kubelet.admit({VFS: 1, GPU: [node.host.gpus[1].uuid]})
    assert attach(node, runtime, pod, chained).links().keys() == {"rdma0"}
    [device] = kubelet.start_pod(pod).main.rdma_devices()
    assert (device["netdev"], device["rail"], device["aligned"]) == ("rdma0", "2", True)
    assert attach(node, runtime, kubelet.admit({ETH: 1}), chained).is_empty()


@pytest.mark.parametrize("allocation", ["spread", "bundle", "gpu"])
def test_a_network_is_attached_for_a_holder_that_pod_resources_omits(node, runtime, allocation):
    """Multus then passes no deviceID. A later pod of the same name holds nothing."""
    kubelet = node.start(config(sriov(allocation=allocation)))
    network = cni.network(resourceName=VFS, ipam=IPAM)
    pod = kubelet.admit([Container({VFS: 1}, "init", "init"), Container({})])
    namesake = runtime.pod("namesake", **pod.identity | {"uid": "another"})
    assert "has not requested" in namesake.refusal(network).message

    links = attach(node, runtime, pod, network).links()
    devices = kubelet.start_pod(pod).containers[0].rdma_devices()
    assert {device["netdev"] for device in devices} == links.keys() != set()


def test_pod_cannot_name_another_pods_device_in_its_annotation(node, runtime):
    kubelet = node.start()
    kubelet.wait_for(VFS)
    victim, pod = kubelet.admit({VFS: 1}), kubelet.admit({})
    before = runtime.state()
    wish = cni.network(resourceName=VFS, ipam=IPAM, runtimeConfig={"deviceID": victim.ids(VFS)[0]})
    assert victim.ids(VFS)[0] in runtime.pod(**pod.identity).refusal(wish).message
    assert runtime.state() == before


@pytest.mark.parametrize("next_slot", ["slot-0", "slot-1"], ids=["same slot", "another slot"])
def test_bound_vf_is_free_only_once_it_is_detached_too(node, runtime, next_slot):
    node.host.pfs[1].set_num_vfs(1)
    vf, gpu = node.host.pfs[1].vfs[0], [node.host.gpus[1].uuid]
    kubelet = node.start(config(sriov(allocation="gpu")))
    kubelet.wait_for(VFS)
    leaving = kubelet.admit({GPU: gpu, VFS: ["slot-0"]})
    network = delegate(leaving)
    sandbox = attach(node, runtime, leaving, network)
    assert kubelet.start_pod(leaving).main.got.env[VFS_VARIABLE] == vf.address
    kubelet.delete(leaving)

    early = kubelet.run({GPU: gpu, VFS: [next_slot]})
    assert early.main.got.env[VFS_VARIABLE] != vf.address
    kubelet.delete(early)

    sandbox.delete(network)
    node.sandbox.sync(node.host)
    assert kubelet.run({GPU: gpu, VFS: [next_slot]}).main.got.env[VFS_VARIABLE] == vf.address


@pytest.mark.slow
def test_sweep_restores_a_vf_whose_del_never_came_and_spares_a_live_one(node, runtime):
    kubelet = node.start(None, f"--cni-bin-dir={runtime.bin}")
    kubelet.wait_for(VFS)
    living = kubelet.admit({VFS: 1})
    survivor = attach(node, runtime, living, delegate(living))
    before = runtime.state(), survivor.links()

    dying = kubelet.admit({VFS: 1})
    attach(node, runtime, dying, delegate(dying, mtu=1400)).destroy_returning("net1")
    node.sandbox.sync(node.host)
    kubelet.delete(dying)
    wait_until(lambda: runtime.files() == before[0]["files"], "the orphan to be swept")
    assert (runtime.state(), survivor.links()) == before
    node.sandbox.sync(node.host)
    assert sorted(kubelet.resources[VFS].healthy) == addresses(node.host.vfs)
    wait_for_sweep(node, "ok")


def test_sweep_at_start_frees_what_died_while_the_daemon_was_down(node, runtime):
    before = runtime.state()
    sandbox = runtime.pod()
    sandbox.add(cni.macvlan_rails(pf.netdev for pf in node.host.pfs))
    sandbox.destroy()
    assert len(runtime.leases()) == 2
    node.start(None, f"--cni-bin-dir={runtime.bin}")
    wait_until(lambda: runtime.files() == before["files"], "the orphan to be swept")


@pytest.mark.slow
def test_sweep_looks_from_the_hosts_mount_namespace(node, runtime):
    """In the daemon's own, as in its container, neither the CNI nor the pod's namespace shows."""
    sandbox = runtime.pod()
    sandbox.add(cni.macvlan_rails(pf.netdev for pf in node.host.pfs))
    before = runtime.files(), sandbox.links()
    hide = f'mount -t tmpfs tmpfs /run/netns && mount -t tmpfs tmpfs {runtime.bin} && exec "$@"'
    container = ["unshare", "--mount", "sh", "-c", hide, "sh"]
    node.start_daemon(None, f"--cni-bin-dir={runtime.bin}", wrapper=container)
    wait_for_sweep(node, "ok")
    assert (runtime.files(), sandbox.links()) == before


@pytest.mark.slow
def test_sweep_that_cannot_run_is_reported(node, runtime):
    os.unlink(runtime.bin / "rdma-cni")
    node.start(None, f"--cni-bin-dir={runtime.bin}").wait_for(VFS)
    node.daemon.wait_for_log(f"sweep.*{runtime.bin}/rdma-cni")
    wait_for_sweep(node, "failed")
