"""Rails whose switch ports give them an address and a gateway by router advertisement."""

import contextlib
import json
import os
import select
import socket
import struct
import threading
from pathlib import Path

import pytest

import hosts
from cni import JOURNAL, PROGRAM, fixtures, inside, network, wait_until

runtime = fixtures.runtime

NAMES = {1: "net1", 2: "net1r2"}
ROUTER_ADVERTISEMENT, PREFIX_OPTION, ON_LINK, AUTONOMOUS = 134, 3, 0x80, 0x40


@pytest.fixture
def pfs(runtime):
    pfs = runtime.build(hosts.rail_host, rails=2, gpus=False).pfs
    for rail, pf in enumerate(pfs, 1):
        runtime.sandbox.ip(f"addr add fe80::{rail}/64 dev {pf.netdev} nodad", netns="fabric")
    return pfs


@contextlib.contextmanager
def routers(pfs, lifetime=1800, flags=ON_LINK | AUTONOMOUS, first=1):
    """Each rail's port advertises fd00:<rail>::/64, twenty times a second."""
    with inside("/run/netns/fabric"):
        sender = socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6)
        ports = [socket.if_nametoindex(pf.netdev) for pf in pfs]
    sender.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255)
    head = struct.pack("!BxxxBxH8x", ROUTER_ADVERTISEMENT, 64, lifetime)
    option = struct.pack("!BBBBII4x", PREFIX_OPTION, 4, 64, flags, 7200, 7200)
    done = threading.Event()

    def advertise():
        while not done.wait(0.05):
            for rail, port in enumerate(ports, first):
                prefix = socket.inet_pton(socket.AF_INET6, f"fd00:{rail}::")
                with contextlib.suppress(OSError):  # a port has no carrier while its link moves
                    sender.sendto(head + option + prefix, ("ff02::1", 0, 0, port))

    thread = threading.Thread(target=advertise)
    with sender:
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


def slaac(pfs, key="master", **keys):
    rails = [{"rail": str(rail), key: pf.netdev} for rail, pf in enumerate(pfs, 1)]
    return network(rails=rails, ipam={"type": "rdma-cni", "slaac": True}, **keys)


def recorded():
    return json.loads((JOURNAL / "attachments/id-pod:net1").read_text().splitlines()[-1])


def followers():
    """The plugin's processes in this test's network namespace."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.path.samefile(process / "exe", PROGRAM) and os.path.samefile(
                process / "ns/net", "/proc/thread-self/ns/net"
            ):
                found.append(process)
    return found


def assert_routed_by_source(pod):
    for rail, name in NAMES.items():
        [address] = pod.addresses(name)
        assert address.startswith(f"fd00:{rail}:")
        for flow in (f"from {address.split('/')[0]}", f"oif {name}"):
            assert f"via fe80::{rail} dev {name} " in pod.ip(f"route get fd00:99::9 {flow}")
    assert pod.ip("route show default", flags=["-6"]) == ""
    assert recorded()["addresses"] == [pod.addresses(name) for name in NAMES.values()]
    assert recorded()["unrouted"] == [False, False]


@pytest.mark.parametrize("key", ["master", "device"])
def test_add_answers_with_the_advertised_addresses(runtime, pfs, key):
    before, pod = runtime.links(), runtime.pod()
    config = slaac(pfs, key, routes=[{"dst": "fd00:100::/24"}], linkWaitSeconds=30)
    with inside(pod.netns):
        for scope in ("all", "default"):
            Path(f"/proc/sys/net/ipv6/conf/{scope}/disable_ipv6").write_text("1")
    for pf in pfs:
        Path(f"/proc/sys/net/ipv6/conf/{pf.netdev}/accept_ra").write_text("0")
    with routers(pfs):
        result = pod.add(config)
        assert not followers()
        assert_routed_by_source(pod)
    assert [(ip["address"], ip["gateway"]) for ip in result["ips"]] == [
        (pod.addresses(name)[0], f"fe80::{rail}") for rail, name in NAMES.items()
    ]
    assert "via fe80::1 dev net1 " in pod.ip("route get fd00:100::9")
    pod.call("CHECK", config | {"prevResult": result})
    pod.delete(config)
    assert runtime.links() == before and not runtime.files() and pod.is_empty()


@pytest.mark.parametrize("wait", [0, pytest.param(None, marks=pytest.mark.slow)])
def test_an_advertisement_after_add_is_followed(runtime, pfs, wait):
    pod, config = runtime.pod(), slaac(pfs, linkWaitSeconds=wait)
    result = pod.add(config)
    assert "ips" not in result and 'net1r2: "slaac": no router has answered' in runtime.log
    check = config | {"prevResult": result}
    assert "no router advertisement yet" in pod.refusal(check, "CHECK").message
    with routers(pfs):
        wait_until(lambda: not followers())
        assert_routed_by_source(pod)
    pod.call("CHECK", check)
    pod.ip("addr flush dev net1r2 scope global")
    assert "net1r2 lacks the advertised address" in pod.refusal(check, "CHECK").message


def test_an_address_that_the_pod_adds_is_not_taken_for_the_routers(runtime, pfs):
    pod = runtime.pod()
    pod.add(slaac(pfs, linkWaitSeconds=0))
    pod.ip("addr add fd00:77::7/64 dev net1 nodad")
    with routers(pfs[1:], first=2):
        wait_until(lambda: recorded().get("addresses", [[], []])[1])
    assert recorded()["addresses"][0] == []
    with routers(pfs):
        wait_until(lambda: not followers())
    pod.ip("addr del fd00:77::7/64 dev net1")
    assert_routed_by_source(pod)


def test_the_wait_in_the_background_holds_nothing_of_the_callers(runtime, pfs):
    pod, config, (reader, writer) = runtime.pod(), slaac(pfs, linkWaitSeconds=0), os.pipe()
    runtime.run(pod.invocation("ADD", config) | {"pass_fds": [writer]})
    os.close(writer)
    with open(reader, "rb") as pipe:
        assert select.select([pipe], [], [], 20)[0] and pipe.read() == b""
    assert len(followers()) == 1
    pod.delete(config)


@pytest.mark.parametrize("end", ["DEL", "vanished namespace"])
def test_the_wait_in_the_background_ends_with_the_pod(runtime, pfs, end):
    pod, config = runtime.pod(), slaac(pfs, linkWaitSeconds=0)
    pod.add(config)
    assert len(followers()) == 1
    pod.delete(config) if end == "DEL" else pod.destroy()
    wait_until(lambda: not followers())
    wait_until(lambda: runtime.sweep() is not None and not runtime.files())


@pytest.mark.parametrize(
    ("port", "cause"), [("up", "no address after 1 s"), ("down", "no carrier after 1 s")]
)
def test_a_given_wait_ends_in_an_error_that_names_the_rail(runtime, pfs, port, cause):
    runtime.sandbox.ip(f"link set {pfs[0].netdev} {port}", netns="fabric")
    before, pod = runtime.state(), runtime.pod()
    error = pod.refusal(slaac(pfs, linkWaitSeconds=1))
    assert error.code == 11 and f'rail "1" (net1): "slaac": {cause}' in error.message
    assert runtime.state() == before and pod.is_empty() and not followers()


def test_a_prefix_that_is_not_on_the_link_is_reached_through_the_router(runtime, pfs):
    pod = runtime.pod()
    with routers(pfs, flags=AUTONOMOUS):
        pod.add(slaac(pfs, linkWaitSeconds=30))
    assert "via fe80::2 dev net1r2" in pod.ip("route get fd00:2::9 oif net1r2")


def test_a_router_that_is_no_default_one_leaves_the_gateway_to_the_rail(runtime, pfs):
    pod, config = runtime.pod(), slaac(pfs, linkWaitSeconds=30)
    config["rails"][1]["gateway"] = "fd00:2::2"
    with routers(pfs, lifetime=0):
        result = pod.add(config)
    assert [ip.get("gateway") for ip in result["ips"]] == [None, "fd00:2::2"]
    assert recorded()["unrouted"] == [True, False]
    assert "via fd00:2::2 dev net1r2" in pod.ip("route get fd00:99::9 oif net1r2")
