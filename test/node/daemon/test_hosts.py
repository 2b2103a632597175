"""The generated hosts and the sandbox, on which the other node tests rely."""

import os
import socket
from pathlib import Path

import hosts
from hosts.sandbox import NETLINK_KOBJECT_UEVENT, Sandbox


def dangling_links(host):
    found = (Path(top, name) for top, _, names in os.walk(host.root / "sys") for name in names)
    return [path for path in found if not path.exists()]


def test_links_resolve_through_every_change(sandbox):
    host = sandbox.host(hosts.dell_xe9680, vfs=2, exclusive=True)
    first, second = host.rails[:2]
    first.add_sf(88)
    first.set_switchdev()
    second.vfs[0].enter_pod()
    second.vfs[1].bind("vfio-pci")
    second.rename(netdev="rail1", rdma="roce1")
    assert os.readlink(host.root / second.vfs[0].path / "physfn") == "../0000:3c:00.0"
    assert dangling_links(host) == []
    host.unload_driver()
    host.load_driver(reverse=True)
    assert (first.rdma, first.uverbs, first.vfs) == ("mlx5_11", "uverbs11", [])
    assert dangling_links(host) == []


def test_a_mounted_host_has_veths_and_sends_uevents(sandbox):
    host = sandbox.host(hosts.rail_host, vfs=1, mount=True, links=True)
    pf = host.pfs[0]
    assert Path(f"/dev/infiniband/{pf.uverbs}").is_char_device()
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_KOBJECT_UEVENT) as listener:
        listener.bind((0, 1))
        listener.settimeout(10)
        sandbox.add_netns("pod")
        sandbox.ip(f"link set {pf.vfs[0].netdev} netns pod")
        sandbox.sync(host)
        pf.set_num_vfs(2)
        while b"SUBSYSTEM=pci" not in listener.recv(4096):
            pass
    host.pfs[1].set_num_vfs(0)
    pf.rename(netdev="rail1")
    veths = {link["ifname"] for link in sandbox.ip_json("link show type veth")}
    assert veths == set(os.listdir("/sys/class/net")) == {"rail1", "ens1f0v1", "ens2f0np0"}


def test_a_sandbox_leaves_nothing_behind(sandbox):
    before = Path("/proc/thread-self/mountinfo").read_text(), socket.if_nameindex()
    with Sandbox() as inner:
        inner.host(hosts.two_bonds, mount=True, links=True)
        Path("/var/lib/kubelet/file").touch()
    assert (Path("/proc/thread-self/mountinfo").read_text(), socket.if_nameindex()) == before
    assert os.listdir("/var/lib/kubelet") == []
