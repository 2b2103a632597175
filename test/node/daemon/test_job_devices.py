"""Only devices that the job can use, and is meant to, are in its variables."""

import subprocess

import pytest

import cni
import hosts
from kubelet import Container, StartError
from kubelet.pools import ETH, VFS, config, hostdev, shared, sriov

STORAGE = "example.com/storage"
IPAM = cni.host_local("10.1.0.0/24")
NETWORKS = {"multusNetworks": ["default/sriovib-network"]}
LISTS = ("NCCL_IB_HCA", "UCX_NET_DEVICES", "NVSHMEM_HCA_LIST")
CLASSES = ("NCCL_IB_TC", "UCX_IB_TRAFFIC_CLASS", "NVSHMEM_IB_TRAFFIC_CLASS")
NO_DEVICES = ["=none", "eth0", "none"]


@pytest.fixture
def runtime(node):
    runtime = cni.Runtime(node.sandbox)
    node.host = runtime.build(hosts.rail_host, rails=4, vfs=2)
    return runtime


def start(node, *pools):
    kubelet = node.start(config(*pools))
    node.wait_until_ready()
    return kubelet


def attach(runtime, pod, *networks):
    sandbox = runtime.pod(pod.name, **pod.identity)
    for number, keys in enumerate(networks, 1):
        sandbox.add(cni.network(ipam=IPAM, **keys), ifname=f"net{number}")


def sourced(container, shell="/bin/sh", **env):
    script = container.read("/run/rdma/env") + "\nenv -0"
    done = subprocess.run([shell, "-euc", script], env=env, capture_output=True, check=True)
    return dict(entry.split("=", 1) for entry in done.stdout.decode().split("\0") if entry)


def lists(container):
    env = sourced(container)
    assert f"NCCL_IB_HCA={env['NCCL_IB_HCA']}" in container.read("/run/rdma/nccl.conf").split()
    return [env[name] for name in LISTS]


def only(*functions):
    ports = ",".join(f"{function.rdma}:1" for function in functions)
    return [f"={ports}", ports, ports]


def test_storage_stays_out_even_after_its_pool_has_left_the_config(node, runtime):
    compute = sriov(allocation="bundle", rails=["1", "2"])
    kubelet = start(node, compute, sriov(STORAGE, rails=["3"], purpose="storage"))
    pod = kubelet.admit({VFS: ["bundle-0"], STORAGE: 1})
    classes = {VFS: 106, STORAGE: 32}
    attach(runtime, pod, *({"resourceName": k, "trafficClass": v} for k, v in classes.items()))
    container = kubelet.start_pod(pod).main

    def check():
        env = sourced(container)
        assert lists(container) == only(*(pf.vfs[0] for pf in node.host.pfs[:2]))
        assert [env[name] for name in CLASSES] == ["106"] * 3 and "UCX_MAX_RNDV_RAILS" not in env
        described = [(d.get("purpose"), d["trafficClass"]) for d in container.rdma_devices()]
        assert described == [(None, 106), (None, 106), ("storage", 32)]

    check()
    node.write_config(config(compute))
    kubelet.wait_for(STORAGE, healthy=1)
    node.restart_daemon()
    node.wait_until_ready()
    kubelet.start_container(container)
    check()


def test_storage_alone_does_not_come_to_mean_every_device(node, runtime):
    container = start(node, shared(STORAGE, purpose="storage")).run({STORAGE: 1}).main
    assert lists(container) == NO_DEVICES and len(container.rdma_devices()) == 4


@pytest.mark.parametrize("quantity, expected", [(2, None), (3, "3"), (4, "4")])
def test_ucx_spreads_over_every_rail(node, runtime, quantity, expected):
    container = start(node, sriov()).run({VFS: quantity}).main
    assert sourced(container).get("UCX_MAX_RNDV_RAILS") == expected
    assert sourced(container, UCX_MAX_RNDV_RAILS="1")["UCX_MAX_RNDV_RAILS"] == "1"


def test_vf_that_was_left_on_the_host_is_not_listed(node, runtime):
    ours, anothers, left = (pf.vfs[0] for pf in node.host.pfs[:3])
    kubelet = start(node, sriov())
    pod = kubelet.admit({VFS: [ours.id, anothers.id, left.id]})
    attach(runtime, pod, {"resourceName": VFS, "deviceID": ours.id})
    anothers.enter_pod()
    container = kubelet.start_pod(pod).main
    assert lists(container) == only(ours, anothers)
    assert [device.get("attached") for device in container.rdma_devices()] == [None, None, False]


def test_shared_port_that_the_network_passed_over_is_not_listed(node, runtime):
    kubelet, pf = start(node, shared()), node.host.pfs[1]
    pod = kubelet.admit({ETH: 1})
    attach(runtime, pod, {"resourceName": ETH, "master": pf.netdev})
    assert lists(kubelet.start_pod(pod).main) == only(pf)


@pytest.mark.parametrize("allocation", ["bundle", "spread", "gpu"])
def test_pod_that_names_no_network_is_told_which(node, runtime, allocation):
    kubelet = start(node, sriov(allocation=allocation, **NETWORKS))
    pod = kubelet.admit({VFS: 1})
    fix = "name default/sriovib-network in the pod's annotation k8s.v1.cni.cncf.io/networks"
    with pytest.raises(StartError, match=fix):
        kubelet.start_pod(pod)
    attach(runtime, pod, {"resourceName": VFS})
    kubelet.start_pod(pod)


def test_pod_whose_network_attaches_too_few_units_is_told(node, runtime):
    kubelet = start(node, sriov(**NETWORKS))
    pod = kubelet.admit({VFS: 2})
    first, second = pod.ids(VFS)
    attach(runtime, pod, {"deviceID": first})
    with pytest.raises(StartError, match=f"holds {second} .* name it once for each unit"):
        kubelet.start_pod(pod)


def test_pod_that_was_admitted_before_the_pool_named_its_networks_can_restart(node, runtime):
    kubelet = start(node, sriov())
    ours, left = (pf.vfs[0] for pf in node.host.pfs[:2])
    earlier = kubelet.admit({VFS: [ours.id, left.id]})
    attach(runtime, earlier, {"deviceID": ours.id})
    container = kubelet.start_pod(earlier).main
    node.write_config(config(sriov(**NETWORKS), shared()))
    kubelet.wait_for(ETH)
    later = kubelet.admit({VFS: 1})
    node.restart_daemon()
    node.wait_until_ready()
    kubelet.start_container(container)
    assert lists(container) == only(ours)
    with pytest.raises(StartError, match="has no interface on it"):
        kubelet.start_pod(later)


def test_plain_init_container_starts_without_an_interface_and_lists_nothing(node, runtime):
    init = Container({VFS: 1}, "init", "init")
    start(node, sriov(**NETWORKS)).run([init, Container({})])
    assert lists(init) == NO_DEVICES


@pytest.mark.parametrize("pool, vfs", [(sriov, 1), (hostdev, 0)])
def test_infiniband_needs_no_interface(node, pool, vfs):
    host = node.build(hosts.rail_host, rails=1, vfs=vfs, link="infiniband")
    container = start(node, pool(VFS, **NETWORKS)).run({VFS: 1}).main
    assert lists(container) == only(*(host.vfs or host.pfs))


@pytest.mark.parametrize("shell", ["/bin/sh", "/bin/bash"])
def test_users_own_nccl_file_beats_the_defaults_and_stays_text(node, runtime, shell):
    container, home = start(node, sriov()).run({VFS: 1}).main, node.sandbox.scratch
    odd = f'a "b" $(touch {home}/ran) \\'
    lines = ["#NCCL_X=1", "", "NCCL_Y", f"NCCL_$(touch {home}/ran)=1", "LD_PRELOAD=x"]
    lines += ["NCCL_IB_HCA==mine", "NCCL_DEBUG=INFO", f"NCCL_ODD={odd}", "NCCL_ALGO=Ring"]
    (home / ".nccl.conf").write_text("\n".join(lines))
    (home / "other").write_text("NCCL_ALGO=Tree\n")

    def nccl(**env):
        found = sourced(container, shell, **container.got.env | env)
        assert "LD_PRELOAD" not in found and found.pop("NCCL_CONF_FILE") is not None
        return {name[5:]: value for name, value in found.items() if name.startswith("NCCL_")}

    own = {"IB_HCA": "=mine", "DEBUG": "WARN", "ODD": odd, "ALGO": "Ring"}
    assert nccl(HOME=str(home), NCCL_DEBUG="WARN") == own
    default = {"IB_HCA": lists(container)[0]}
    assert nccl(HOME=str(home), NCCL_CONF_FILE=str(home / "other")) == default | {"ALGO": "Tree"}
    assert nccl() == default and not (home / "ran").exists()
