"""rdma-cni's own IPAM: which addresses a pod gets, and that they end with it."""

import json
import re
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from cni import JOURNAL, CniError, fixtures, inside, macvlan_rails, network, wait_until
from cni.own_ipam import IDENTITY, become, held, ranges

runtime, host = fixtures.runtime, fixtures.host

FLAT = ranges({"subnet": "10.1.0.0/16", "nodePrefix": 24})
TABLE = {
    "subnet": "172.16.0.0/15",
    "nodes": {
        "node1": {"prefix": "172.16.0.4/31", "gateway": "172.16.0.5"},
        "node2": {"prefix": "172.16.0.6/31", "gateway": "172.16.0.6"},
    },
}
ONE_ADDRESS = ranges(TABLE, routed=True)


@pytest.fixture
def child(host):
    """Makes the config of one macvlan, on a node whose number is 7."""
    become(number=7)
    return lambda ipam, **keys: network(master=host.pfs[0].netdev, ipam=ipam, **keys)


def addresses(result):
    return [ip["address"] for ip in result["ips"]]


def test_each_way_to_a_block(runtime, child):
    runtime.sandbox.ip("link add node0 type veth", "addr add 192.0.2.9/24 dev node0")
    by_address = {"nodeNetwork": "192.0.2.0/24"}
    block = {"subnet": "10.1.0.0/16", "nodePrefix": 24}
    ipv6 = {"subnet": "fd00:1::/48", "nodePrefix": 64, "gatewayIndex": 2}
    cases = [
        (FLAT, [("10.1.7.0/16", None)]),
        (ranges("10.1.0.0/16"), [("10.1.1.192/16", None)]),
        (ranges("10.1.0.0/24"), [("10.1.0.112/24", None)]),
        (ranges("10.1.0.0/16", **by_address), [("10.1.9.0/16", None)]),
        (ranges(block | {"gatewayIndex": 254}), [("10.1.7.0/16", "10.1.0.254")]),
        (ranges(block | {"nodePrefix": 31}, routed=True), [("10.1.0.14/31", "10.1.0.15")]),
        (
            ranges(block | {"nodePrefix": 29}, ipv6, routed=True, **by_address),
            [("10.1.0.74/29", "10.1.0.73"), ("fd00:1:0:9::1/64", "fd00:1:0:9::2")],
        ),
        (ONE_ADDRESS, [("172.16.0.4/31", "172.16.0.5")]),
    ]
    pod, before = runtime.pod(), runtime.state()
    for ipam, expected in cases:
        shutil.rmtree(JOURNAL / "last_reserved", ignore_errors=True)
        config = child(ipam)
        result = pod.add(config, CNI_PATH="/nonexistent")
        assert [(ip["address"], ip.get("gateway")) for ip in result["ips"]] == expected
        assert pod.addresses() == sorted(address for address, _ in expected)
        pod.call("CHECK", config | {"prevResult": result})
        pod.delete(config)
        assert runtime.state() == before


@pytest.mark.parametrize("length", [64, 128])
def test_a_floating_ipv6_address_does_not_move_the_block(runtime, child, length):
    own, floating = (f"addr add fd00:9::{host}/{length} dev node0 nodad" for host in (7, 8))
    runtime.sandbox.ip("link add node0 type veth", own, floating)
    config = child(ranges("10.1.0.0/16", nodeNetwork="fd00:9::/120"))
    assert addresses(runtime.pod().add(config)) == ["10.1.7.0/16"]


@pytest.mark.parametrize("source", ["fromHost", "slaac"])
def test_a_pod_that_asks_where_it_has_no_choice_is_refused(runtime, host, source):
    runtime.sandbox.ip(f"addr add 10.1.0.3/24 dev {host.pfs[0].netdev}")
    config = network(device=host.pfs[0].netdev, ipam={"type": "rdma-cni", source: True})
    config |= {"linkWaitSeconds": 1, "runtimeConfig": {"ips": ["10.1.0.9"]}}
    error = runtime.pod().refusal(config)
    assert error.code == 7 and f'asks for 10.1.0.9, but with "{source}"' in error.message


def test_a_routed_pod_reaches_its_rail_and_the_supernet_through_the_switch(runtime, host, child):
    port = host.pfs[0].netdev
    runtime.sandbox.ip(
        f"addr add 172.16.0.5/31 dev {port}",
        "link set lo up",
        "addr add 172.17.0.9/32 dev lo",
        "addr add 172.30.0.9/32 dev lo",
        netns="fabric",
    )
    pod = runtime.pod()
    pod.add(child(ONE_ADDRESS | {"routes": [{"dst": "172.16.0.0/12"}]}))
    with inside("/run/netns/fabric"):
        server = socket.create_server(("", 7000))
    with server, inside(pod.netns):
        for target in ("172.17.0.9", "172.30.0.9"):
            with socket.create_connection((target, 7000), timeout=20) as client:
                assert client.getsockname()[0] == "172.16.0.4"
    assert pod.ip("route show default") == ""


def test_routers_and_the_host_keep_their_addresses(runtime, host, child):
    become(number=0)
    runtime.sandbox.ip(f"addr add 10.1.0.3/28 dev {host.pfs[0].netdev}")
    only = {"subnet": "10.1.0.0/28", "nodePrefix": 28, "exclude": ["10.1.0.8/30", "10.1.0.13"]}
    ipam = ranges(only, routes=[{"dst": "10.8.0.0/16", "gw": "10.1.0.4"}])
    config = child(ipam, gateway="10.1.0.5", routes=[{"dst": "10.9.0.0/16", "gw": "10.1.0.6"}])
    pod = runtime.pod()
    given = [addresses(pod.add(config, ifname=f"n{n}"))[0] for n in range(4)]
    assert given == [f"10.1.0.{last}/28" for last in (2, 7, 12, 14)]
    before = runtime.state()
    error = pod.refusal(config)
    assert error.code == 11 and "block 10.1.0.0/28 has no free address" in error.message
    assert runtime.state() == before


def test_a_lent_link_can_get_the_address_that_the_host_had_on_it(runtime, host):
    become()
    link = host.pfs[0].netdev
    runtime.sandbox.ip(f"addr add 172.16.0.4/31 dev {link}")
    result = runtime.pod().add(network(device=link, ipam=ONE_ADDRESS))
    assert addresses(result) == ["172.16.0.4/31"]


def test_a_freed_address_waits_longest(runtime, child):
    pod, config = runtime.pod(), child(ranges({"subnet": "10.1.0.0/16", "nodePrefix": 30}))

    def add(name):
        return int(re.split("[./]", addresses(pod.add(config, ifname=name))[0])[3])

    assert [add(name) for name in "abcd"] == [28, 29, 30, 31]
    for name in "cba":  # the cursor alone would now give a's
        pod.delete(config, ifname=name)
    assert [add(name) for name in "efg"] == [30, 29, 28]


def test_pods_that_start_together_on_two_networks_get_different_addresses(runtime, host, child):
    wide = macvlan_rails([pf.netdev for pf in host.pfs], lambda rail: FLAT)
    narrow = child(ranges({"subnet": "10.1.0.0/20", "nodePrefix": 24}), name="other")
    pods = [runtime.pod(f"p{n}") for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda pod, config: pod.add(config), pods, [wide, narrow] * 4)
        given = [each.split("/")[0] for result in results for each in addresses(result)]
    assert len(given) == 16 and sorted(given) == sorted(held())


def test_a_network_that_divides_a_subnet_differently_waits_for_the_other(runtime, child):
    first, second = runtime.pod("a"), runtime.pod("b")
    other = child(ranges({"subnet": "10.1.0.0/17", "nodePrefix": 26}), name="other")
    first.add(child(FLAT))
    assert "10.1.0.0/17 overlaps 10.1.0.0/16" in second.refusal(other).message
    first.delete(child(FLAT))
    second.add(other)
    assert "10.1.0.0/16 overlaps 10.1.0.0/17" in first.refusal(child(FLAT)).message


def test_a_new_number_takes_effect_while_old_leases_last(runtime, child):
    pod, before = runtime.pod(), runtime.files()
    pod.add(child(FLAT))
    become(number=8)
    assert addresses(pod.add(child(FLAT), ifname="net2")) == ["10.1.8.0/16"]
    IDENTITY.unlink()
    for ifname in ("net1", "net2"):
        pod.delete(child(FLAT), ifname=ifname)
    assert runtime.files() == before


def test_a_pod_can_ask_for_addresses_of_its_nodes_blocks(runtime, host, child):
    def ipam(rail):
        return ranges({"subnet": f"10.{rail}.0.0/16", "nodePrefix": 24})

    pod, config = runtime.pod(), macvlan_rails([pf.netdev for pf in host.pfs], ipam)
    for more, args in [
        ({"runtimeConfig": {"ips": ["10.3.7.30/8", "10.1.7.10"]}}, ""),
        ({"args": {"cni": {"ips": ["10.1.7.10/16", "10.3.7.30"]}}}, "IP=10.1.7.10"),
        ({}, "IP=10.1.7.10,10.3.7.30"),
    ]:
        first, second, third = addresses(pod.add(config | more, args=args))
        assert (first, second[:7], third) == ("10.1.7.10/16", "10.2.7.", "10.3.7.30/16")
        pod.delete(config)


def test_a_pod_cannot_ask_for_what_is_not_its_own(runtime, child):
    config = child(ranges({"subnet": "10.1.0.0/16", "nodePrefix": 24}, routed=True))
    runtime.pod("other").add(config, args="IP=10.1.7.9")
    pod, before = runtime.pod(), runtime.state()
    for wish, code, text in [
        ("10.1.7.9", 11, "10.1.7.9, which another attachment has"),
        ("10.1.8.9", 7, "outside this node's block 10.1.7.0/24"),
        ("10.1.7.1", 7, "reserved"),
        ("10.1.7.0", 7, "reserved"),
        ("10.1.7.255", 7, "reserved"),
        ("10.2.7.9", 7, "in no range"),
        ("::ffff:10.1.7.9", 7, "in no range"),
        ("10.1.7.20,10.1.7.21", 7, "10.1.7.21, which is in no range that still has a link"),
        ("../lock", 7, 'expected an IP address, found "../lock"'),
    ]:
        error = pod.refusal(config, args=f"IP={wish}")
        assert error.code == code and text in error.message, error
        assert runtime.state() == before and pod.is_empty()


def test_bad_configs_are_refused_by_name_before_anything_changes(runtime, host, child):
    def block(prefix, **keys):
        return {"subnet": "10.1.0.0/16", "nodePrefix": prefix, **keys}

    def table(**nodes):
        return ranges({"subnet": "10.1.0.0/16", "nodes": nodes}, routed=True)

    def two_rails(*ipams):
        return macvlan_rails([pf.netdev for pf in host.pfs[:2]], lambda rail: ipams[rail - 1])

    own, wide = {"prefix": "10.1.0.2/31"}, {"prefix": "10.1.0.0/29"}
    cases = [
        ({"type": "rdma-cni"}, 'key "ranges" is missing'),
        (ranges(block(32), routed=True), "nodePrefix 32: block 10.1.0.0/32 is too small"),
        (ranges(block(15)), 'key "nodePrefix": expected a whole number from 16 to 32, found 15'),
        (ranges(block(18)), "node number 7 is past the last block of length /18 in 10.1.0.0/16"),
        (ranges("10.1.0.0/16", routed=True), 'key "nodePrefix" is missing'),
        (ranges("10.1.0.0/25", nodeNetwork="192.0.2.0/24"), "10.1.0.0/25 is too small"),
        (ranges("10.1.0.0/16", nodeNetwork="192.0.2.0/24"), "no address in nodeNetwork"),
        (ranges("10.1.0.0/16", nodeNetwork="10.1.2.0/24"), "overlaps nodeNetwork 10.1.2.0/24"),
        (ranges("10.1.0.0/16", "10.1.8.0/21"), "ranges[1]: subnet 10.1.8.0/21 overlaps 10.1.0"),
        (ranges("10.1.0.0"), 'key "subnet": expected a CIDR'),
        (ranges(block(30, gatewayIndex=3), routed=True), '"gatewayIndex": 3 is not a usable'),
        (ranges(block(30, gatewayIndex=5), routed=True), '"gatewayIndex": 5 is not a usable'),
        (ranges(block(24, routed=True)), 'key "routed" belongs directly in "ipam"'),
        (FLAT | {"nodePrefix": 24}, 'key "nodePrefix" belongs in an entry of "ranges"'),
        (FLAT | {"nodeNetworks": "x"}, 'did you mean "nodeNetwork"?'),
        (FLAT | {"routed": "yes"}, 'key "routed": expected true or false, found "yes"'),
        (FLAT | {"fromHost": True}, 'key "ranges" cannot go with "fromHost"'),
        (FLAT | {"routes": [{"dst": "fd00::/8"}]}, "no range is of the family of fd00::/8"),
        (table(node2=own), 'node "node1" is missing from the "nodes" of 10.1.0.0/16'),
        (table(node1=own, node2=wide), 'of node "node1" overlaps 10.1.0.0/29 of node "node2"'),
        (table(node1={"prefix": "10.2.0.0/31"}), "10.2.0.0/31 is not within subnet"),
        (table(node1=own | {"gateway": "10.1.0.4"}), 'node "node1": key "gateway": 10.1.0.4'),
    ]
    configs = [(child(ipam), text) for ipam, text in cases] + [
        (child(FLAT, nodeNetwork="192.0.2.0/24"), 'key "nodeNetwork" belongs inside "ipam"'),
        (two_rails(FLAT, ranges(block(26))), "divided among the nodes in another way"),
        (two_rails(FLAT, table(node1=own)), "divided among the nodes in another way"),
        (two_rails(table(node1=own), table(node2=own)), "prefix 10.1.0.2/31 of node"),
    ]
    pod, before = runtime.pod(), runtime.state()
    for config, text in configs:
        error = pod.refusal(config)
        assert error.code == 7 and text in error.message, error
        pod.delete(config)
    assert runtime.state() == before and pod.is_empty()


def test_add_and_status_wait_for_the_daemon_to_name_the_node(runtime, child):
    pod, newest = runtime.pod(), {"cniVersion": "1.1.0"}
    runtime.call("STATUS", child(FLAT) | newest)
    become()
    error = pod.refusal(child(FLAT))
    assert error.code == 11 and "no number yet" in error.message and "nodeNetwork" in error.message
    assert pod.refusal(child(FLAT) | newest, "STATUS").code == 50
    runtime.call("STATUS", child(ONE_ADDRESS) | newest)
    IDENTITY.write_text("{")
    error = pod.refusal(child(ONE_ADDRESS))
    assert error.code == 11 and str(IDENTITY) in error.message and "--node-name" in error.message


def damage(names, how):
    for name in names.split():
        path = JOURNAL / name / "id-pod:net1"
        path.unlink() if how == "lost" else path.write_text(path.read_text()[:20])


@pytest.mark.parametrize("how", ["lost", "cut"])
@pytest.mark.parametrize("names", ["attachments", "attachments copies", "leases"])
def test_a_lease_lasts_as_long_as_its_pod_whatever_is_damaged(runtime, child, names, how):
    before, config = runtime.state(), child(ONE_ADDRESS)
    other = runtime.pod("other")
    for ends_with_del in (True, False):
        pod = runtime.pod()
        pod.add(config)
        damage(names, how)
        runtime.sweep()
        assert "no free address" in other.refusal(config).message
        if ends_with_del:
            pod.delete(network())
            assert not held() or (names, how) == ("leases", "lost")
        pod.destroy()
        runtime.sweep_until(before)


def test_the_next_pod_gets_the_only_address_after_a_missed_del(runtime, child):
    def add(pod):
        """The kernel ends the last pod's namespace in the background, so a kubelet may retry."""
        try:
            return pod.add(child(ONE_ADDRESS))
        except CniError as error:
            assert error.code == 11

    for name in "ab":
        pod = runtime.pod(name)
        assert addresses(wait_until(lambda pod=pod: add(pod))) == ["172.16.0.4/31"]
        pod.destroy()
    assert held() == {"172.16.0.4": "id-b:net1"}


def test_gc_and_a_reboot_end_leases(runtime, child):
    config = child(FLAT, cniVersion="1.1.0")
    for name in "ab":
        runtime.pod(name).add(config)
    valid = [{"containerID": "id-b", "ifname": "net1"}]
    runtime.call("GC", config | {"cni.dev/valid-attachments": valid})
    assert list(held().values()) == ["id-b:net1"]

    boot = json.loads((JOURNAL / "leases/id-b:net1").read_text())["bootID"]
    runtime.pod("c").add(config)
    for folder in ("attachments", "copies"):
        (JOURNAL / folder / "id-c:net1").unlink()
    for path in JOURNAL.glob("*/id-*"):
        path.write_text(path.read_text().replace(boot, "an earlier one"))
    runtime.sweep()
    assert not runtime.files()


def test_check_notices_a_lost_lease(runtime, child):
    pod, config = runtime.pod(), child(FLAT)
    result = pod.add(config)
    (JOURNAL / "addresses/10.1.7.0").unlink()
    error = pod.refusal(config | {"prevResult": result}, "CHECK")
    assert error.code == 102 and "lost the lease of 10.1.7.0" in error.message


@pytest.mark.needs("strace")
def test_other_pods_add_nothing_to_the_files_that_a_call_touches(runtime, child):
    config, log = child(FLAT), runtime.sandbox.scratch / "trace"
    pod, crowd = runtime.pod(), runtime.pod("crowd")

    def touched(verb):
        call = pod.invocation(verb, config)
        command = ["strace", "-o", log, "-e", "trace=%file", *call["args"]]
        subprocess.run(**call | {"args": command}, check=True, capture_output=True)
        return log.read_text().count(str(JOURNAL))

    pod.add(config)
    pod.delete(config)
    alone = [touched("ADD"), touched("DEL")]
    for number in range(30):
        crowd.add(config, ifname=f"n{number}")
    assert [touched("ADD"), touched("DEL")] == alone
