"""A rail's own "gateway", "routes" and "sysctl", on routed rails; and ipvlan children."""

import contextlib
import json
import socket
import struct
import subprocess
import threading
from pathlib import Path

import pytest

import hosts
from cni import (
    JOURNAL,
    PLUGINS,
    fixtures,
    host_local,
    inside,
    macvlan_rails,
    network,
    static,
    wait_until,
)

runtime = fixtures.runtime

FABRIC = "/run/netns/fabric"
NAMES = {1: "net1", 2: "net1r2"}


@pytest.fixture
def masters(runtime):
    return [pf.netdev for pf in runtime.build(hosts.rail_host, rails=2, gpus=False).pfs]


def place(family, node, rail, host):
    """Host 0 is the pod and host 1 its switch port, in a pool for each rail."""
    return (
        f"172.{14 + 2 * rail}.{node}.{host}" if family == 4 else f"fd00:{rail}:{node}::{host + 1}"
    )


@pytest.mark.parametrize("prefixes", [(31, 64), (32, 128)], ids=["blocks", "bare addresses"])
def test_point_to_point_rails_reach_every_rail_of_another_node(runtime, prefixes):
    ports = iter(runtime.build(hosts.rail_host, rails=4, gpus=False).pfs)
    with inside(FABRIC):
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        Path("/proc/sys/net/ipv6/conf/all/forwarding").write_text("1")
    pods = {node: runtime.pod(f"node{node}") for node in (1, 2)}
    for node, pod in pods.items():
        rails = []
        for rail in NAMES:
            port = next(ports).netdev
            runtime.sandbox.ip(
                f"addr add {place(4, node, rail, 1)}/31 dev {port}",
                f"addr add {place(6, node, rail, 1)}/64 dev {port} nodad",
                f"addr add fe80::1/64 dev {port} nodad",
                netns="fabric",
            )
            own = [f"{place(f, node, rail, 0)}/{p}" for f, p in zip((4, 6), prefixes, strict=True)]
            pools = [
                f"{place(4, 0, rail, 0)}/15",
                f"fd00:{rail}::/32",
                "172.16.0.0/12",
                "fd00::/16",
            ]
            rails.append(
                {"rail": str(rail), "device": port, "ipam": static(*own)}
                | {"gateway": [place(family, node, rail, 1) for family in (4, 6)]}
                | {"routes": [{"dst": pool} for pool in pools]}
            )
        pod.add(network(rails=rails))

    for family, kind in ((4, socket.AF_INET), (6, socket.AF_INET6)):
        for out_rail, in_rail in ((1, 1), (1, 2), (2, 1), (2, 2)):
            source, target = place(family, 1, out_rail, 0), place(family, 2, in_rail, 0)
            # RoCE resolves a peer with the source and the link of its GID, and rdma_cm with none.
            for flow, rail in ((f"from {source} oif {NAMES[out_rail]}", out_rail), ("", in_rail)):
                way = f"via {place(family, 1, rail, 1)} dev {NAMES[rail]} "
                assert way in pods[1].ip(f"route get {target} {flow}")
            with inside(pods[2].netns):
                server = socket.create_server((target, 0), family=kind)
            with server, inside(pods[1].netns):
                socket.create_connection(server.getsockname()[:2], 20, (source, 0)).close()
                assert server.accept()[1][0] == source
    assert "nexthop" not in pods[1].ip("route show", flags=["-6"])


def test_the_rails_keys_override_what_ipam_gives(runtime, masters):
    routes = [{"dst": "10.128.0.0/16", "gw": "10.1.0.1"}, {"dst": "10.129.0.0/16"}]
    own = [{"dst": "10.129.0.0/16", "gw": "10.1.0.7", "priority": 5, "mtu": 1300}]
    ipam = static(("10.1.0.5/24", "10.1.0.1"), routes=routes)
    config = network(master=masters[0], ipam=ipam, gateway="10.1.0.254", routes=own)
    pod = runtime.pod()
    result = pod.add(config)
    assert result["ips"][0]["gateway"] == "10.1.0.254"
    assert [route["gw"] for route in result["routes"]] == ["10.1.0.254", "10.1.0.7"]
    assert pod.ip("route show 10.129.0.0/16").split()[1:] == (
        "via 10.1.0.7 dev net1 metric 5 mtu 1300".split()
    )
    assert "via 10.1.0.254" in pod.ip("route get 192.0.2.9 from 10.1.0.5")
    assert pod.ip("route show default") == ""

    check = config | {"prevResult": result}
    pod.call("CHECK", check)
    pod.ip("route flush 10.129.0.0/16 table all")
    error = pod.refusal(check, "CHECK")
    assert error.code == 102 and "net1 lacks the route to 10.129.0.0/16" in error.message


def test_a_gateway_makes_a_shared_subnet_a_routed_one_for_ucx(runtime, masters):
    config = macvlan_rails(masters, lambda rail: static(f"10.{rail}.0.5/24"))
    config["rails"][1]["gateway"] = "10.2.0.1"
    runtime.pod().add(config)
    state = (JOURNAL / "attachments/id-pod:net1").read_text().splitlines()[-1]
    assert json.loads(state)["unrouted"] == [True, False]


def answer_dhcp(listener, rail):
    """Offers 10.<rail>.0.6/16, and names no router."""
    server, client = (socket.inet_aton(f"10.{rail}.0.{host}") for host in (1, 6))
    offer_or_ack = {1: 2, 3: 5}
    while listener.fileno() >= 0:
        with contextlib.suppress(OSError, KeyError):
            request = listener.recv(2048)
            kind = offer_or_ack[request[request.index(bytes([53, 1]), 240) + 2]]
            options = struct.pack("!BBB BB4s BBI", 53, 1, kind, 54, 4, server, 51, 4, 3600)
            options += bytes([1, 4, 255, 255, 0, 0, 255])
            reply = b"\2" + request[1:16] + client + server + request[24:240] + options
            listener.sendto(reply.ljust(300, b"\0"), ("255.255.255.255", 68))


@pytest.mark.slow
def test_rails_whose_dhcp_server_names_no_router(runtime, masters):
    with contextlib.ExitStack() as stack:
        for rail, port in enumerate(masters, 1):
            runtime.sandbox.ip(f"addr add 10.{rail}.0.1/16 dev {port}", netns="fabric")
            with inside(FABRIC):
                listener = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, port.encode())
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
            listener.settimeout(0.2)
            listener.bind(("", 67))
            threading.Thread(target=answer_dhcp, args=(listener, rail), daemon=True).start()
        daemon = stack.enter_context(subprocess.Popen([PLUGINS / "dhcp", "daemon"]))
        stack.callback(daemon.kill)
        wait_until(Path("/run/cni/dhcp.sock").exists)
        rails = [
            {"rail": str(rail), "device": port, "gateway": f"10.{rail}.0.1"}
            for rail, port in enumerate(masters, 1)
        ]
        config = network(cniVersion="0.3.1", ipam={"type": "dhcp"}, rails=rails)
        before, pod = runtime.state(), runtime.pod()
        pod.add(config)
        assert "via 10.1.0.1 dev net1 " in pod.ip("route get 10.2.0.7 from 10.1.0.6")
        assert "via 10.2.0.1 dev net1r2 " in pod.ip("route get 10.1.0.7 from 10.2.0.6")
        pod.delete(config)
        assert runtime.state() == before


def test_sysctl_sets_each_rails_own_link_over_the_defaults(runtime, masters):
    top = {"net.ipv4.conf.IFNAME.arp_ignore": "2", "net/ipv6/conf/IFNAME/hop_limit": 9}
    config, pod = macvlan_rails(masters, sysctl=top), runtime.pod()
    config["rails"][1]["sysctl"] = {"net.ipv4.neigh.IFNAME.ucast_solicit": 8}
    check = config | {"prevResult": pod.add(config)}
    names = ("ipv4/conf/{}/arp_ignore", "ipv6/conf/{}/hop_limit", "ipv4/neigh/{}/ucast_solicit")
    assert [pod.sysctl(name.format("net1")) for name in names] == ["2", "9", "3"]
    assert [pod.sysctl(name.format("net1r2")) for name in names] == ["1", "64", "8"]
    pod.call("CHECK", check)
    with inside(pod.netns):
        Path("/proc/sys/net/ipv4/conf/net1/arp_ignore").write_text("0")
    error = pod.refusal(check, "CHECK")
    assert error.code == 102 and "net.ipv4.conf.IFNAME.arp_ignore = 0, not 2" in error.message


NOT_OWN = "is not the interface's own setting"
REFUSALS = [
    ({"sysctl": {"net.ipv4.conf.all.rp_filter": "0"}}, 7, NOT_OWN),
    ({"sysctl": {"net.ipv4.ip_forward": "1"}}, 7, NOT_OWN),
    ({"sysctl": {"kernel.IFNAME.hostname": "1"}}, 7, NOT_OWN),
    ({"sysctl": {"net/ipv4/conf/IFNAME/../all/rp_filter": "0"}}, 7, NOT_OWN),
    ({"sysctl": {"net.ipv4.IFNAME.conf.rp_filter": "0"}}, 7, NOT_OWN),
    ({"sysctl": {"net.ipv4.conf.IFNAME.": "0"}}, 7, NOT_OWN),
    ({"sysctl": {"net.ipv4.conf.IFNAME.rp_fliter": "0"}}, 7, 'no "net.ipv4.conf.IFNAME.rp_fliter"'),
    ({"sysctl": {"net.ipv4.conf.IFNAME.rp_filter": "loose"}}, 7, 'a whole number, found "loose"'),
    ({"sysctl": {"net.ipv4.conf.IFNAME.rp_filter": "1-2"}}, 7, 'a whole number, found "1-2"'),
    ({"sysctl": {"net.ipv6.conf.IFNAME.stable_secret": "7"}}, 7, 'an IPv6 address, found "7"'),
    ({"sysctl": {"net.ipv6.conf.IFNAME.hop_limit": 999}}, 100, 'IFNAME.hop_limit": "999"'),
    ({"sysctl": ["a"]}, 7, 'key "sysctl": expected an object'),
    ({"gateway": "10.2.0.1/24"}, 7, 'with no prefix, found "10.2.0.1/24"'),
    ({"gateway": "0.0.0.0"}, 7, 'found "0.0.0.0"'),
    ({"gateway": ["10.2.0.1", "10.2.0.9"]}, 7, "10.2.0.1 and 10.2.0.9 are of one family"),
    ({"gateway": "fd00::1"}, 7, 'key "gateway": fd00::1 needs an IPv6 address'),
    ({"gateway": "10.2.0.5", "ipam": static("10.2.0.5/24")}, 7, "is the link's own address"),
    ({"gateway": "10.2.0.1", "ipam": {}}, 7, "10.2.0.1 needs an IPv4 address"),
    ({"gateway": "10.2.0.1", "ipam": {"type": "rdma-cni", "slaac": True}}, 7, "needs an IPv4"),
    ({"routes": [{"dst": "10.0.0.0/33"}]}, 7, 'routes[0]: key "dst"'),
    ({"routes": [{"dst": "10.0.0.0/8", "via": "10.2.0.1"}]}, 7, 'unknown key "via"'),
    ({"routes": [{"dst": "10.0.0.0/8", "gw": "fd00::1"}]}, 7, "is not of the family"),
    ({"routes": [{"dst": "fd00::/8"}]}, 7, "fd00::/8 needs an IPv6 address"),
    ({"routes": ["10.0.0.0/8"]}, 7, "objects such as"),
    ({"routes": [{"dst": "10.0.0.0/8"}] * 65}, 7, "65 entries; the limit is 64"),
]


def test_a_bad_key_is_refused_by_name_and_leaves_nothing(runtime, masters):
    before, pod = runtime.state(), runtime.pod()
    for keys, code, text in REFUSALS:
        config = macvlan_rails(masters)
        config["rails"][1] |= keys
        error = pod.refusal(config)
        assert error.code == code and text in error.message, error.message
        assert "rails[1]" in error.message or 'rail "2"' in error.message
        assert runtime.state() == before and pod.is_empty()


def kernel_has_ipvlan():
    """Without making one, which would load the module."""
    return " ipvlan_link_new" in Path("/proc/kallsyms").read_text()


def test_ipvlan_rails_share_their_masters_mac(runtime, masters):
    if not kernel_has_ipvlan():
        pytest.skip("needs a kernel with ipvlan")
    before, pod, config = runtime.state(), runtime.pod(), macvlan_rails(masters, attach="ipvlan")
    pod.call("CHECK", config | {"prevResult": pod.add(config)})
    assert [(link["kind"], link["address"]) for link in pod.links().values()] == [
        ("ipvlan", before["links"][master]["address"]) for master in masters
    ]
    pod.delete(config)
    assert runtime.state() == before and pod.is_empty()


def test_a_kernel_without_ipvlan_is_named_as_the_cause(runtime, masters):
    if kernel_has_ipvlan() or Path("/proc/modules").exists():
        pytest.skip("needs a kernel that has no ipvlan and cannot load it")
    before, pod = runtime.state(), runtime.pod()
    error = pod.refusal(macvlan_rails(masters, attach="ipvlan"))
    assert error.code == 100 and f"cannot create the ipvlan net1 on {masters[0]}" in error.message
    assert runtime.state() == before and pod.is_empty()


@pytest.mark.parametrize(
    ("keys", "code", "text"),
    [
        ({"mac": "02:00:00:00:00:09"}, 2, "does not apply to an ipvlan"),
        ({"mode": "bridge"}, 7, 'expected l2, l3 or l3s, found "bridge"'),
    ],
)
def test_keys_that_an_ipvlan_cannot_have(runtime, masters, keys, code, text):
    config = network(attach="ipvlan", master=masters[0], ipam=host_local("10.1.0.0/24"), **keys)
    error = runtime.pod().refusal(config)
    assert error.code == code and text in error.message
