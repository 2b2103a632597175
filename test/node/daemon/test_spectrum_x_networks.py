"""The daemon and the CNI together on switchdev rails, with our network and with NVIDIA's."""

import cni
import hosts
import ovs
from cni import fixtures, switchdev
from kubelet.pools import VFS, config, sriov

switch, modelled = ovs.switch, fixtures.modelled


def test_a_units_planes_go_on_the_bridges_that_the_daemon_has_made(node, switch):
    runtime = cni.Runtime(node.sandbox)
    host = node.host = runtime.build(hosts.plane_host, rails=2, planes=2, vfs=1)
    for pf in host.pfs:
        switchdev.set_switchdev(node.sandbox, pf)
    switch.provide_tun()
    rails = [
        rail | {"bridge": {"name": f"br{rail['name']}", "datapathType": "netdev"}}
        for rail in host.rail_list()
    ]
    kubelet = node.start(config(sriov(allocation="bundle"), rails=rails))
    kubelet.wait_for(VFS, healthy=1)
    uplinks = switch.ports().keys()
    pod = kubelet.admit({VFS: 1})
    sandbox = runtime.pod(pod.identity["name"], **pod.identity)
    network = cni.network(resourceName=VFS, ipam=cni.host_local("10.1.0.0/24"))
    sandbox.add(network)
    node.sandbox.sync(host)
    bridges = [switch.ports()[switchdev.representor(vf)]["bridge"] for vf in host.vfs]
    assert bridges == ["br0p0", "br0p1", "br1p0", "br1p1"]
    devices = kubelet.start_pod(pod).main.rdma_devices()
    assert [each["netdev"] for each in devices] == ["net1", "net1r0p1", "net1r1p0", "net1r1p1"]
    sandbox.delete(network)
    assert switch.ports().keys() == uplinks


def test_our_rdma_follows_ovs_and_the_job_is_told_the_devices_new_name(node, modelled):
    """A veth PF lists no VFs, which the real ovs needs, so the test moves the VF as ovs does."""
    adapter = modelled(exclusive=True, vfs=1)
    node.host, [vf] = adapter.host, adapter.host.vfs
    kubelet = node.start(config(sriov()))
    kubelet.wait_for(VFS, healthy=1)
    pod, name = kubelet.admit({VFS: 1}), vf.rdma
    sandbox = adapter.runtime.pod(pod.identity["name"], **pod.identity)
    node.sandbox.ip(f"link set {vf.netdev} netns {sandbox.name} name net1")
    vf.netdevs[0].hide()
    from_ovs = {
        "cniVersion": "1.0.0",
        "interfaces": [{"name": "rep0"}, {"name": "net1", "sandbox": sandbox.netns}],
        "ips": [{"address": "172.16.0.0/31", "gateway": "172.16.0.1", "interface": 1}],
    }
    network = cni.network(
        type="rdma",
        rdmaQoS={"tos": 96, "tc": 96},
        args={"cni": {"rdmaDeviceName": "rdma_rail0"}},
        deviceID=vf.address,
        pciBusID=vf.address,
        prevResult=from_ovs,
    )
    assert sandbox.add(network) == from_ovs
    settings = kubelet.start_pod(pod).main.read("/run/rdma/nccl.conf").splitlines()
    assert {"NCCL_IB_HCA==rdma_rail0:1", "NCCL_IB_TC=96"} <= set(settings)
    sandbox.call("CHECK", network)
    sandbox.delete(network)
    assert vf.rdma == name and not adapter.away and not adapter.runtime.files()
