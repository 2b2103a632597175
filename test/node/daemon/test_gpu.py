""" "allocation": "gpu": which VF a container gets, and that the choice holds."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import hosts
from kubelet import GPU, AdmissionError, Container, StartError, wait_until
from kubelet.pools import (
    ETH,
    RDMA_CM,
    VFS,
    VFS_VARIABLE,
    config,
    rail,
    shared,
    sriov,
    verbs_in,
    verbs_nodes,
)
from kubelet.runtime import SPEC_DIR, read_cdi_specs


def start(node, *, rails=4, vfs=2, pool=None, **kubelet_options):
    host = node.build(hosts.rail_host, rails=rails, vfs=vfs)
    kubelet = node.start(config(sriov(allocation="gpu", **pool or {})), **kubelet_options)
    kubelet.wait_for(VFS, healthy=rails * vfs)
    return host, kubelet


def gpus(host, *rails):
    return [host.gpus[rail - 1].uuid for rail in rails]


def vfs_of(host, container):
    """Its VFs, on which its device nodes, its variable and its files must all agree."""
    vfs = [host[address] for address in container.got.env[VFS_VARIABLE].split(",")]
    assert verbs_in(container.got) == verbs_nodes(vfs)
    listed = [device["pciAddress"] for device in container.rdma_devices()]
    assert sorted(listed) == sorted(vf.address for vf in vfs)
    return vfs


def rails_of(host, container):
    return sorted(host.pfs.index(vf.pf) + 1 for vf in vfs_of(host, container))


def resolve(node, pod, slot):
    answer = node.daemon.ask({"op": "resolve", "pod": pod.identity, "deviceID": slot})
    assert "attachments" in answer, answer
    return answer["attachments"][0]["devices"][0]["pciAddress"]


def test_two_gpus_get_the_vfs_of_their_rails(node):
    host, kubelet = start(node)
    assert kubelet.resources[VFS].healthy == [f"slot-{n}" for n in range(8)]
    container = kubelet.run({GPU: gpus(host, 4, 2), VFS: 2}).main
    assert rails_of(host, container) == [2, 4]
    assert RDMA_CM in container.got.nodes
    assert [(d["rail"], d["gpu"], d["aligned"]) for d in container.rdma_devices()] == [
        ("2", host.gpus[1].address, True),
        ("4", host.gpus[3].address, True),
    ]
    assert not verbs_in(container.answers[VFS])
    assert not [name for name in container.got.env if name.startswith(("NCCL_IB", "UCX"))]
    assert node.daemon.metric("rdma_gpu_bindings", resource=VFS, aligned="true") == 2


def test_slots_carry_no_topology(node):
    _, kubelet = start(node)
    assert not any(device.numa_nodes for device in kubelet.resources[VFS].devices.values())


@pytest.mark.parametrize("form", ["replica", "index", "address", "upper-case address"])
def test_forms_of_gpu_id(node, form):
    host, kubelet = start(node)
    gpu = host.gpus[2]
    resource, id = {
        "replica": ("nvidia.com/gpu.shared", f"{gpu.uuid}::3"),
        "index": (GPU, "2"),
        "address": ("amd.com/gpu", gpu.address),
        "upper-case address": ("example.com/accelerator", "0000" + gpu.address.upper()),
    }[form]
    kubelet.add_gpus([id], resource)
    assert rails_of(host, kubelet.run({resource: 1, VFS: 1}).main) == [3]


def test_numbered_ids_of_other_resources_are_not_gpus(node):
    host = node.build(hosts.rail_host, rails=4, vfs=1)
    kubelet = node.start(config(sriov(allocation="gpu"), shared()))
    node.wait_until_ready()
    kubelet.add_gpus(["1"], "devices.kubevirt.io/kvm")
    requests = {GPU: gpus(host, 4), ETH: ["0"], "devices.kubevirt.io/kvm": 1, VFS: 1}
    assert kubelet.run(requests).main.got.env[VFS_VARIABLE] == host.vfs[3].address


def test_more_vfs_than_gpus_go_round_their_rails(node):
    host, kubelet = start(node, vfs=3)
    assert rails_of(host, kubelet.run({GPU: gpus(host, 2, 3), VFS: 4}).main) == [2, 2, 3, 3]
    assert rails_of(host, kubelet.run({GPU: gpus(host, 1, 4), VFS: 1}).main) in ([1], [4])


@pytest.mark.parametrize("mig", [False, True], ids=["no GPU", "MIG"])
def test_without_a_gpu_to_place_it_spreads(node, mig):
    host, kubelet = start(node, pool={"strict": True})
    kubelet.add_gpus([f"MIG-0000-{n}" for n in (1, 2)], "nvidia.com/mig-1g.10gb")
    requests = {VFS: 2} | ({"nvidia.com/mig-1g.10gb": 1} if mig else {})
    assert [rails_of(host, kubelet.run(requests).main) for _ in range(2)] == [[1, 2], [3, 4]]


@pytest.mark.parametrize("fault", ["full", "dead"])
def test_falls_back_to_the_next_nearest_and_says_so(node, fault):
    host, kubelet = start(node, vfs=1)
    if fault == "full":
        kubelet.add_gpus([f"{host.gpus[3].uuid}::0"], "nvidia.com/gpu.shared")
        kubelet.run({"nvidia.com/gpu.shared": 1, VFS: 1})
    else:
        host.pfs[3].set_port("DOWN")
        node.daemon.rescan()
        kubelet.wait_for(VFS, healthy=3)
    container = kubelet.run({GPU: gpus(host, 4), VFS: 1}, name="unlucky").main
    assert rails_of(host, container) == [3]  # the other rail of that NUMA node
    [device] = container.rdma_devices()
    assert device["aligned"] is False and "4" in device["note"]
    node.daemon.wait_for_log("(?i)warn.*unlucky")
    assert node.daemon.metric("rdma_gpu_bindings", aligned="false") == 1


def test_one_gpus_fallback_does_not_take_anothers_own_vf(node):
    host, kubelet = start(node, vfs=1)
    assert rails_of(host, kubelet.run({VFS: 1}).main) == [1]
    container = kubelet.run({GPU: gpus(host, 1, 2), VFS: 2}).main
    aligned = [(d["rail"], d["gpu"]) for d in container.rdma_devices() if d["aligned"]]
    assert aligned == [("2", host.gpus[1].address)]


def test_strict_fails_the_start_with_the_reason_until_the_rail_is_free(node):
    host, kubelet = start(node, vfs=1, pool={"strict": True})
    blocker = kubelet.run({VFS: 1})
    pod = kubelet.admit({GPU: gpus(host, 1, 2), VFS: 2})
    with pytest.raises(
        StartError, match=f"strict.*{host.gpus[0].address}|{host.gpus[0].address}.*strict"
    ):
        kubelet.start_pod(pod)
    assert len(node.inspect()["bindings"]) == 1
    kubelet.delete(blocker)

    def try_again():  # as the kubelet does
        with contextlib.suppress(StartError):
            return kubelet.start_pod(pod)

    assert rails_of(host, wait_until(try_again, "the pod to start").main) == [1, 2]


def test_rails_gpus_key_overrides_the_tree(node):
    host = node.build(hosts.rail_host, vfs=1)
    crossed = [rail(str(n + 1), host.pfs[n], gpus=[host.gpus[1 - n].address]) for n in (0, 1)]
    kubelet = node.start(config(sriov(allocation="gpu"), rails=crossed))
    kubelet.wait_for(VFS)
    assert rails_of(host, kubelet.run({GPU: gpus(host, 1), VFS: 1}).main) == [2]


def test_topology_file_places_gpus_where_a_vm_hides_the_tree(node):
    host = node.build()
    switches = ""
    for n in (1, 2):
        gpu = host.add_gpu(f"000{n}:00:00.0", numa=-1)
        pf = host.add_pf(f"010{3 - n}:00:00.0", numa=-1, vfs=1)
        switches += (
            f'<pci busid="ffff:ff:0{n}.0" class="0x060400"><pci busid="{gpu.address}" '
            f'class="0x030200"/><pci busid="{pf.address}" class="0x020700"/></pci>'
        )
    file = node.sandbox.scratch / "topology.xml"
    file.write_text(f'<system version="1"><cpu numaid="0">{switches}</cpu></system>')
    kubelet = node.start(config(sriov(allocation="gpu"), topologyFile=str(file)))
    kubelet.wait_for(VFS)
    assert vfs_of(host, kubelet.run({GPU: gpus(host, 1), VFS: 1}).main) == host.pfs[0].vfs


def test_shared_pool_gives_only_the_gpus_hcas_and_rails(node):
    host = node.build(hosts.rail_host, rails=4)
    kubelet = node.start(config(shared(allocation="gpu")))
    kubelet.wait_for(ETH, healthy=63)
    pod = kubelet.admit({GPU: gpus(host, 2, 4), ETH: 1})
    answer = node.daemon.ask({"op": "resolve", "pod": pod.identity, "resourceName": ETH})
    [attachment] = answer["attachments"]
    assert [device["netdev"] for device in attachment["devices"]] == [
        p.netdev for p in host.pfs[1::2]
    ]
    container = kubelet.start_pod(pod).main
    assert verbs_in(container.got) == verbs_nodes(host.pfs[1::2])
    assert [device["rail"] for device in container.rdma_devices()] == ["2", "4"]

    kubelet.add_gpus([f"{host.gpus[1].uuid}::1"], "nvidia.com/gpu.shared")
    sharer = kubelet.run({"nvidia.com/gpu.shared": 1, ETH: 1}).main
    assert verbs_in(sharer.got) == verbs_nodes(host.pfs[1:2])
    assert verbs_in(kubelet.run({ETH: 1}).main.got) == verbs_nodes(host.pfs)


def test_a_shares_gpus_fall_back_on_different_rails_that_are_equally_near(node):
    host = node.build(hosts.rail_host, rails=8)
    for pf in host.pfs[:2]:
        pf.set_port("DOWN")
    kubelet = node.start(config(shared(allocation="gpu")))
    kubelet.wait_for(ETH, healthy=63)
    container = kubelet.run({GPU: gpus(host, 1, 2), ETH: 1}).main
    assert verbs_in(container.got) == verbs_nodes(host.pfs[2:4])


def test_binding_made_at_cni_add_is_the_containers_and_is_told_to_multus(node):
    host, kubelet = start(node)
    pod = kubelet.admit({GPU: gpus(host, 3, 4), VFS: 2})
    attached = {slot: resolve(node, pod, slot) for slot in pod.ids(VFS)}
    container = kubelet.start_pod(pod).main
    assert sorted(attached.values()) == sorted(vf.address for vf in vfs_of(host, container))
    assert rails_of(host, container) == [3, 4]
    for slot, address in attached.items():
        file = f"/var/run/k8s.cni.cncf.io/devinfo/dp/nvidia.com-sriovlegacy-{slot}-device.json"
        assert json.loads(Path(file).read_text())["pci"]["pci-address"] == address


def test_binding_holds_across_every_kind_of_restart(node):
    host, kubelet = start(node, vfs=3)
    earlier = kubelet.run({VFS: 4})
    pod = kubelet.run({GPU: gpus(host, 2), VFS: 1})
    [vf] = vfs_of(host, pod.main)
    kubelet.delete(earlier)  # a fresh choice would now be another VF

    def reboot():
        node.daemon.kill()
        kubelet.stop()
        for spec in SPEC_DIR.iterdir():
            spec.unlink()
        kubelet.start()
        node.daemon.start()

    for restart in (lambda: None, node.restart_daemon, kubelet.restart, reboot):
        restart()
        kubelet.wait_for(VFS, healthy=12)
        assert resolve(node, pod, pod.ids(VFS)[0]) == vf.address
        assert vfs_of(host, kubelet.start_pod(pod).main) == [vf]


def test_binding_holds_while_a_restarted_kubelet_lists_no_pods_yet(node):
    host, kubelet = start(node, vfs=1)
    pod = kubelet.run({GPU: gpus(host, 1), VFS: 1})
    kubelet.pod_resources.knows_pods = False
    calls = kubelet.pod_resources.calls
    node.restart_daemon()
    kubelet.wait_for(VFS)
    wait_until(lambda: kubelet.pod_resources.calls > calls, "the daemon to ask")
    assert rails_of(host, kubelet.start_pod(pod).main) == [1]
    kubelet.pod_resources.knows_pods = True
    assert rails_of(host, kubelet.run({VFS: 3}).main) == [2, 3, 4]


def test_restarted_container_never_gets_a_node_that_is_now_another_vfs(node):
    host, kubelet = start(node, rails=2, vfs=1)
    pod = kubelet.run({GPU: gpus(host, 1), VFS: 1})
    mine, other = host.vfs
    with host.silently():
        mine.unbind(), other.unbind(), other.bind(), mine.bind()
    with contextlib.suppress(StartError):
        assert vfs_of(host, kubelet.start_pod(pod).main) == [mine]


def test_two_gpu_pools_in_one_container(node):
    host = node.build(hosts.rail_host, rails=4, vfs=1)
    kubelet = node.start(config(sriov(allocation="gpu"), shared(allocation="gpu")))
    node.wait_until_ready()
    container = kubelet.admit({GPU: gpus(host, 3), VFS: 1, ETH: 1}).main
    for _ in range(4):  # either pool's mounts may win
        kubelet.start_container(container)
        assert verbs_in(container.got) == verbs_nodes([host.pfs[2], host.vfs[2]])
        assert len(container.rdma_devices()) == 2
        assert host.vfs[2].rdma in container.read("/run/rdma/nccl.conf")


def test_nccl_conf_is_complete_beside_an_ordinary_pool(node):
    host = node.build(hosts.rail_host, vfs=1)
    kubelet = node.start(config(sriov(allocation="gpu"), shared(rails=["1"])))
    node.wait_until_ready()
    container = kubelet.admit({GPU: gpus(host, 2), VFS: 1, ETH: 1}).main
    for _ in range(4):
        kubelet.start_container(container)
        hcas = f"NCCL_IB_HCA=={host.pfs[0].rdma}:1,{host.vfs[1].rdma}:1"
        assert hcas in container.read("/run/rdma/nccl.conf").splitlines()


def test_daemon_killed_between_allocate_and_the_start(node):
    host, kubelet = start(node)
    pod = kubelet.admit({GPU: gpus(host, 3), VFS: 1})
    node.restart_daemon(kill=True)
    kubelet.wait_for(VFS)
    assert rails_of(host, kubelet.start_pod(pod).main) == [3]


def test_cdi_name_is_never_used_again(node):
    host, kubelet = start(node, vfs=1)
    names = []
    for number in (1, 2, 3):
        pod = kubelet.run({GPU: gpus(host, number), VFS: ["slot-0"]}, name="worker-0")
        assert rails_of(host, pod.main) == [number]
        assert not set(names) & read_cdi_specs()[0].keys()
        names += pod.main.answers[VFS].cdi_devices
        kubelet.delete(pod)
        if number == 2:
            node.restart_daemon(kill=True)
            kubelet.wait_for(VFS)
    assert len(set(names)) == 3


def test_vf_is_free_as_soon_as_its_pod_is_gone(node):
    host, kubelet = start(node, vfs=1)
    for slot in ("slot-0", "slot-1", "slot-0"):
        pod = kubelet.run({GPU: gpus(host, 2), VFS: [slot]})
        assert rails_of(host, pod.main) == [2]
        kubelet.delete(pod)


def test_slot_whose_binding_was_just_freed_starts_its_next_pod_at_once(node):
    host, kubelet = start(node, vfs=1)
    for rail_number, slot in enumerate(["slot-0", "slot-1", "slot-0"], 1):
        pod = kubelet.run({GPU: gpus(host, rail_number), VFS: [slot]})
        assert rails_of(host, pod.main) == [rail_number]
        kubelet.delete(pod)


def test_free_slots_never_exceed_free_healthy_vfs(node):
    host, kubelet = start(node, rails=2, vfs=2)
    survivor = kubelet.run({GPU: gpus(host, 2), VFS: ["slot-3"]})
    host.pfs[0].set_port("DOWN")
    node.daemon.rescan()
    assert "slot-3" in kubelet.wait_for(VFS, healthy=2).healthy
    assert rails_of(host, kubelet.run({VFS: 1}).main) == [2]
    with pytest.raises(AdmissionError):
        kubelet.admit({VFS: 1})
    assert rails_of(host, kubelet.start_pod(survivor).main) == [2]


def test_several_containers_of_one_pod(node):
    host, kubelet = start(node)
    first = Container({GPU: gpus(host, 4), VFS: 1}, "first")
    second = Container({GPU: gpus(host, 1, 3), VFS: 2}, "second")
    sidecar = Container({GPU: gpus(host, 2), VFS: 1}, "sidecar", "sidecar")
    kubelet.run([first, second, sidecar])
    assert [rails_of(host, each) for each in (first, second, sidecar)] == [[4], [1, 3], [2]]


def test_slot_that_only_an_init_container_holds_spreads_and_stays_its_own(node):
    host, kubelet = start(node, rails=2, vfs=2)
    init = Container({VFS: 2}, "init", "init")
    kubelet.run([init, Container({})])
    assert rails_of(host, init) == [1, 2]
    node.settle()
    other = kubelet.run({GPU: gpus(host, 1, 2), VFS: 2}).main
    assert not set(vfs_of(host, init)) & set(vfs_of(host, other))


def test_init_container_that_passes_its_slot_on_has_the_same_vf(node):
    host, kubelet = start(node)
    init, main = Container({VFS: 1}, "init", "init"), Container({GPU: gpus(host, 3, 4), VFS: 2})
    kubelet.run([init, main])
    assert rails_of(host, main) == [3, 4]
    assert len(verbs_in(init.got)) == 1 and verbs_in(init.got) < verbs_in(main.got)
    assert init.got.env[VFS_VARIABLE] in main.got.env[VFS_VARIABLE].split(",")


def test_burst_of_pods_gets_through_the_rate_limit(node):
    host, kubelet = start(node, vfs=8)
    kubelet.add_gpus([f"{gpu.uuid}::{n}" for gpu in host.gpus for n in range(8)])
    pods = [kubelet.admit({GPU: 1, VFS: 1}) for _ in range(32)]
    kubelet.pod_resources.refuse_next = 3
    with ThreadPoolExecutor(32) as executor:
        list(executor.map(kubelet.start_pod, pods))
    bound = [vfs_of(host, pod.main)[0] for pod in pods]
    assert len(set(bound)) == 32
    for pod, vf in zip(pods, bound, strict=True):
        assert pod.ids(GPU)[0].startswith(host.gpus[host.pfs.index(vf.pf)].uuid)


def test_runtime_with_cdi_off_does_not_start_the_container(node):
    host, kubelet = start(node, cdi=False)
    with pytest.raises(StartError, match="(?i)cdi"):
        kubelet.run({GPU: gpus(host, 1), VFS: 1})


def test_missing_pod_resources_mount_is_a_clear_error(node):
    host = node.build(hosts.rail_host, vfs=1)
    kubelet = node.start(config(sriov(allocation="gpu")), pod_resources=False)
    node.wait_until_ready()
    with pytest.raises((AdmissionError, StartError)) as refusal:
        kubelet.run({GPU: gpus(host, 1), VFS: 1})
    assert "pod-resources" in str(refusal.value) + node.daemon.log


def test_gpus_from_a_dra_claim_get_their_rails(node):
    host, kubelet = start(node, pool={"strict": True})
    claimed = {"gpu.nvidia.com": ["gpu-1", "gpu-3-mig-19-0-1"], "other.example.com": ["gpu-0"]}
    pod = kubelet.run([Container({VFS: 2}, claimed=claimed)])
    assert rails_of(host, pod.main) == [2, 4]


@pytest.mark.parametrize("strict", [False, True])
def test_dra_gpu_that_cannot_be_placed_is_a_warning_and_fails_under_strict(node, strict):
    _, kubelet = start(node, pool={"strict": strict})
    why = "device gpu-9 of the DRA driver gpu.nvidia.com is none of this node's GPUs"
    with pytest.raises(StartError, match=why) if strict else contextlib.nullcontext():
        pod = kubelet.run([Container({VFS: 1}, claimed={"gpu.nvidia.com": ["gpu-9"]})])
        assert [device["aligned"] for device in pod.main.rdma_devices()] == [False]
    assert [line for line in node.daemon.log.splitlines() if why in line and "warning" in line]
