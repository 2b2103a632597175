"""In a shared RoCE pool, the libraries are steered to the pod's own entry of the GID table."""

import ipaddress
import subprocess

import pytest

import cni
import hosts
from kubelet.pools import ETH, IB, VFS, config, shared, sriov

CHOICES = ("GID_INDEX", "ADDR_RANGE", "ADDR_FAMILY", "ROCE_SUBNETS")


@pytest.fixture
def runtime(node):
    runtime = cni.Runtime(node.sandbox)
    node.host = runtime.build(hosts.rail_host, rails=3, vfs=1, gids=True)
    return runtime


def fill_table(function, *addresses):
    """As the kernel does: after the two default entries, RoCE v1 and v2 for each address."""
    for position, address in enumerate(addresses, 1):
        function.rdma_devices[0].set_gid(2 * position, address, "net1", "IB/RoCE v1")
        function.rdma_devices[0].set_gid(2 * position + 1, address, "net1")


def on(function, *addresses):
    cidrs = [
        f"{each}/{24 if ipaddress.ip_address(each).version == 4 else 64}" for each in addresses
    ]
    return {"master": function.netdev, "ipam": cni.static(*cidrs)}


def run(node, runtime, requests, *links):
    """Starts a pod that has a macvlan for each link."""
    pod = node.kubelet.admit(requests)
    sandbox = runtime.pod(pod.name, **pod.identity)
    for number, link in enumerate(links, 1):
        sandbox.add(cni.network(name=f"net{number}", **link), ifname=f"net{number}")
    return node.kubelet.start_pod(pod).main


def sourced(container, **env):
    script = container.read("/run/rdma/env") + "\nenv -0"
    done = subprocess.run(["/bin/sh", "-euc", script], env=env, capture_output=True, check=True)
    return dict(entry.split("=", 1) for entry in done.stdout.decode().split("\0") if entry)


def choices(container, **env):
    """The variables that choose a GID. nccl.conf must have NCCL's share of them."""
    found = {k: v for k, v in sourced(container, **env).items() if k.endswith(CHOICES)}
    lines = (line.split("=", 1) for line in container.read("/run/rdma/nccl.conf").splitlines())
    conf = {name: value for name, value in lines if name.endswith(CHOICES)}
    assert conf == {name: value for name, value in found.items() if name.startswith("NCCL_")}
    return found


def for_both(**settings):
    return {f"{lib}_IB_{k}": v for lib in ("NCCL", "NVSHMEM") for k, v in settings.items()}


def start(node, *pools):
    node.start(config(*pools))
    node.wait_until_ready()


@pytest.mark.parametrize(
    "own, expected, index",
    [
        (["10.1.0.9"], {"ADDR_RANGE": "10.1.0.9/32"}, 7),
        (["fd00:1::9"], {"ADDR_RANGE": "fd00:1::9/128", "ADDR_FAMILY": "AF_INET6"}, 7),
        (["fd00:1::9", "10.1.0.9"], {"ADDR_RANGE": "10.1.0.9/32"}, 9),
    ],
    ids=["IPv4", "IPv6", "both"],
)
def test_one_port_gets_the_range_of_the_pods_address(node, runtime, own, expected, index):
    pf = node.host.pfs[0]
    fill_table(pf, "10.1.0.1", "fd00:1::1", *own)
    start(node, shared(rails=["1"]))
    container = run(node, runtime, {ETH: 1}, on(pf, *own))
    assert choices(container) == for_both(**expected) | {"UCX_IB_GID_INDEX": str(index)}
    [device] = container.rdma_devices()
    assert (device["address"], device["gidIndex"]) == (own[-1], index)


def test_two_pods_on_the_same_rails_each_get_their_own_index(node, runtime):
    pfs = node.host.pfs
    for rail, pf in enumerate(pfs, 1):
        fill_table(pf, f"10.{rail}.0.2", f"10.{rail}.0.3")
    start(node, shared())
    for last, index in ((2, "3"), (3, "5")):
        links = [on(pf, f"10.{rail}.0.{last}") for rail, pf in enumerate(pfs, 1)]
        container = run(node, runtime, {ETH: 1}, *links)
        assert choices(container) == for_both(GID_INDEX=index) | {"UCX_IB_GID_INDEX": index}
    assert sourced(container)["UCX_MAX_RNDV_RAILS"] == "3"
    assert "UCX_IB_GID_INDEX" not in sourced(container, UCX_IB_ROCE_SUBNETS="10.0.0.0/8")


def test_indexes_that_differ_steer_only_ucx_and_the_file_says_so(node, runtime):
    one, two, _ = node.host.pfs
    fill_table(one, "10.1.0.1", "10.1.0.9")
    fill_table(two, "10.2.0.9")
    start(node, shared(rails=["1", "2"]))
    container = run(node, runtime, {ETH: 1}, on(one, "10.1.0.9"), on(two, "10.2.0.9"))
    assert choices(container) == {"UCX_IB_ROCE_SUBNETS": "10.1.0.9/32,10.2.0.9/32"}
    assert choices(container, UCX_IB_GID_INDEX="3") == {"UCX_IB_GID_INDEX": "3"}
    assert [device["gidIndex"] for device in container.rdma_devices()] == [5, 3]
    assert "may send as the host or as another pod" in container.read("/run/rdma/env")
    assert "UCX_MAX_RNDV_RAILS" not in sourced(container)


def test_port_without_a_link_of_the_pod_is_not_listed(node, runtime):
    pf = node.host.pfs[1]
    fill_table(pf, "10.2.0.1", "10.2.0.9")
    start(node, shared())
    container = run(node, runtime, {ETH: 1}, on(pf, "10.2.0.9"))
    env = sourced(container)
    assert (env["NCCL_IB_HCA"], env["NCCL_IB_ADDR_RANGE"]) == (f"={pf.rdma}:1", "10.2.0.9/32")
    assert len(container.rdma_devices()) == 3


def test_range_of_a_shared_port_is_not_forced_on_a_vf_beside_it(node, runtime):
    pf, vf = node.host.pfs[0], node.host.pfs[1].vfs[0]
    fill_table(pf, "10.1.0.1", "10.1.0.9")
    start(node, shared(rails=["1"]), sriov(rails=["2"]))
    container = run(node, runtime, {ETH: 1, VFS: 1}, on(pf, "10.1.0.9"), {"deviceID": vf.id})
    assert choices(container) == {}
    assert sourced(container)["NCCL_IB_HCA"] == f"={pf.rdma}:1,{vf.rdma}:1"


def test_ucx_gets_no_index_beside_an_infiniband_port(node, runtime):
    pf = node.host.pfs[0]
    node.host.add_pf("e1:00.0", link="infiniband")
    fill_table(pf, "10.1.0.1", "10.1.0.9")
    start(node, shared(rails=["1"]), shared(IB, selectors={"linkTypes": ["infiniband"]}))
    container = run(node, runtime, {ETH: 1, IB: 1}, on(pf, "10.1.0.9"))
    assert choices(container) == for_both(ADDR_RANGE="10.1.0.9/32") | {
        "UCX_IB_ROCE_SUBNETS": "10.1.0.9/32"
    }


@pytest.mark.parametrize("links", [0, 1], ids=["host's network", "driver hides the pod's GIDs"])
def test_nothing_is_set_where_the_host_sees_no_gid_of_the_pod(node, runtime, links):
    runtime.remove_gids(node.host.pfs[0])
    start(node, shared())
    container = run(node, runtime, {ETH: 1}, *[on(node.host.pfs[0], "10.1.0.9")] * links)
    assert choices(container) == {} and sourced(container)["UCX_NET_DEVICES"].count(",") == 2


@pytest.mark.parametrize("own", ["10.1.0.9", "fd00:1::9"])
def test_vf_has_a_table_of_its_own_and_needs_only_the_family(node, runtime, own):
    vf = node.host.vfs[0]
    fill_table(vf, own)
    start(node, sriov(rails=["1"]))
    link = {"deviceID": vf.address, "ipam": on(vf, own)["ipam"]}
    container = run(node, runtime, {VFS: 1}, link)
    assert choices(container) == (for_both(ADDR_FAMILY="AF_INET6") if ":" in own else {})


NODE_BLOCKS = {"type": "host-local", "subnet": "10.2.0.0/16", "nodeNetwork": "192.0.2.0/24"}


@pytest.mark.parametrize(
    "second, confined",
    [
        (cni.static("10.2.0.9/24"), True),
        (NODE_BLOCKS, True),
        (cni.host_local("10.2.0.0/24"), False),
        (
            NODE_BLOCKS | {"gateway": "10.2.0.1"},
            False,
        ),
        (cni.static("10.2.0.9/24") | {"routes": [{"dst": "10.3.0.0/16", "gw": "10.2.0.1"}]}, False),
    ],
    ids=["static", "one subnet for all nodes", "a subnet for this node", "gateway", "route"],
)
def test_ucx_keeps_to_each_ports_subnet_unless_one_is_routed(node, runtime, second, confined):
    (runtime.bin / "host-local").symlink_to(cni.PLUGINS / "host-local")
    node.sandbox.ip("link add mgmt0 up type veth", "addr add 192.0.2.7/24 dev mgmt0")
    start(node, shared(rails=["1", "2"]))
    first, other, _ = node.host.pfs
    links = on(first, "10.1.0.9"), {"master": other.netdev, "ipam": second}
    container = run(node, runtime, {ETH: 1}, *links)
    assert sourced(container).get("UCX_IB_ROCE_LOCAL_SUBNET") == ("y" if confined else None)
