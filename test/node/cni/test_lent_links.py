"""What the host has on a link goes along with "fromHost", and is back afterwards in any case."""

import json
import re
import subprocess
from pathlib import Path

import pytest

import hosts
from cni import JOURNAL, fixtures, network, static

runtime = fixtures.runtime

FROM_HOST = {"type": "rdma-cni", "fromHost": True}
SYSCTLS = {
    "ipv4/conf/{}/rp_filter": "2",
    "ipv4/conf/{}/arp_ignore": "2",
    "ipv4/neigh/{}/ucast_solicit": "7",
    "ipv6/conf/{}/accept_ra": "0",
}
BUSY_LINK = """
    addr add 10.1.0.3/31 dev {a}
    addr add 10.1.1.3/24 brd + dev {a} label {a}:x metric 50
    addr add 10.1.1.4/24 dev {a}
    addr add 10.1.2.3 peer 10.1.2.9/32 dev {a}
    addr add 10.1.3.3/24 dev {a} noprefixroute valid_lft 5000 preferred_lft 4000
    addr add 169.254.7.7/16 dev {a} scope link
    addr add fd00:1::3/64 dev {a} nodad
    addr add fd00:1::4/64 dev {a} nodad
    addr add fe80::77/64 dev {a} nodad
    addr add 10.2.0.3/31 dev {b}
    addr add fd00:2::3/64 dev {b} nodad
    route add 10.1.3.0/24 dev {a} proto kernel src 10.1.3.3 metric 100
    route add 172.16.0.0/15 via 10.1.0.2 src 10.1.0.3 metric 7 mtu 1400 initcwnd 20 proto static
    route add 192.0.2.1 dev {a}
    route add 172.20.0.0/16 via 192.0.2.1
    route add 172.21.0.0/16 via 203.0.113.1 dev {a} onlink
    route add 172.22.0.0/16 via inet6 fe80::1 dev {a}
    route add 172.23.0.0/16 tos 0x60 via 10.1.0.2
    route add 172.24.0.0/16 via 10.2.0.2 src 10.1.0.3
    route add default via 10.1.0.2 table 101
    route add 172.25.0.0/16 via 10.1.1.1 table 70000
    route add local 10.9.9.9 dev {a}
    route add 172.16.0.0/12 nexthop via 10.1.0.2 weight 3 nexthop via 10.2.0.2
    route add fd00:100::/40 via fd00:1::2 src fd00:1::3 metric 9 pref high
    route add fd00:200::/40 via fe80::1 dev {a} expires 5000
    route add fd00:300::/40 via fd00:77::1 dev {a} onlink
    route add fd00:400::/40 from fd00:1::/64 via fd00:1::2
    route add ::/0 via fd00:1::2 table 101
    route add fd00::/16 nexthop via fd00:1::2 weight 2 nexthop via fd00:2::2
    nexthop add id 11 via 10.1.0.2 dev {a}
    nexthop add id 12 via 10.2.0.2 dev {b}
    nexthop add id 20 group 11,4/12
    route add 172.26.0.0/16 nhid 11
    route add 172.27.0.0/16 nhid 20
    neigh add 10.1.0.2 lladdr 02:00:00:00:99:01 dev {a} nud permanent
    neigh add proxy 10.1.1.77 dev {a}
"""


@pytest.fixture
def pfs(runtime):
    """Two PFs of a host that uses nearly every kind of address and route."""
    pfs = runtime.build(hosts.rail_host, rails=2, gpus=False).pfs
    runtime.sandbox.ip(*BUSY_LINK.format(a=pfs[0].netdev, b=pfs[1].netdev).strip().splitlines())
    for name, value in SYSCTLS.items():
        Path("/proc/sys/net", name.format(pfs[0].netdev)).write_text(value)
    return pfs


def host_setup(runtime):
    """As ip(8) prints it, but for what the kernel makes itself and for time that passes."""

    def lines(command, *flags):
        text = runtime.sandbox.ip(command, flags=["-oneline", *flags])
        text = re.sub(r"\d+sec| nodad| linkdown|(?m:^\d+: )", "", text)
        own = r"ff:fe|ff00::/8|^fe80::/64"
        return sorted(line for line in text.splitlines() if not re.search(own, line))

    conf = Path("/proc/sys/net")
    names = sorted(link.name for link in (conf / "ipv4/conf").iterdir())
    return {
        "addresses": lines("addr show"),
        "IPv4": lines("route show table all", "-4"),
        "IPv6": lines("route show table all", "-6"),
        "next hops": lines("nexthop show"),
        "neighbours": lines("neigh show nud permanent") + lines("neigh show proxy"),
        "sysctls": {
            (name, key): (conf / key.format(name)).read_text()
            for name in names
            for key in SYSCTLS
            if (conf / key.format(name)).exists()
        },
    }


def lend(pf, ipam=FROM_HOST, **keys):
    return network(deviceID=pf.address, ipam=ipam, **keys)


@pytest.mark.parametrize("ipam", [FROM_HOST, static("10.50.0.2/24")], ids=["fromHost", "static"])
@pytest.mark.parametrize("end", ["DEL", "vanished namespace", "missed DEL", "next ADD"])
def test_a_link_returns_with_all_that_the_host_had_on_it(runtime, pfs, ipam, end):
    before, pod, config = host_setup(runtime), runtime.pod(), lend(pfs[0], ipam)
    pod.add(config)
    assert "10.1.0." not in runtime.sandbox.ip("route show table all")
    if end != "DEL":
        pod.destroy_returning("net1")
    if end == "next ADD":
        pod = runtime.pod("next")
        pod.add(lend(pfs[0]))
        assert "10.1.0.3/31" in pod.addresses()
    if end == "missed DEL":
        assert not [line for line in runtime.sweep() if "warning" in line]
    else:
        pod.delete(config)
        assert "warning" not in runtime.log
    assert host_setup(runtime) == before and not runtime.files()


def test_a_link_that_returns_under_another_index_gets_its_routes(runtime, pfs):
    before, pod = host_setup(runtime), runtime.pod()
    index = pfs[0].netdevs[0].ifindex
    pod.add(lend(pfs[0]))
    runtime.sandbox.ip(f"link add squatter index {index} type bridge")
    pod.delete(lend(pfs[0]))
    runtime.sandbox.ip("link del squatter")
    assert host_setup(runtime) == before


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_multipath_route_is_whole_once_its_last_link_is_back(runtime, pfs, order):
    before, pods = host_setup(runtime), [runtime.pod("a"), runtime.pod("b")]

    def host_gateways():
        return re.findall(r"via (\S+)", runtime.sandbox.ip("route show 172.16.0.0/12"))

    pods[0].add(lend(pfs[0]))
    assert host_gateways() == ["10.2.0.2"]
    pods[1].add(lend(pfs[1]))
    assert "via 10.2.0.2 dev net1" in pods[1].ip("route get 172.30.0.1")
    pods[order[0]].delete(lend(pfs[order[0]]))
    assert host_gateways() == [f"10.{order[0] + 1}.0.2"]
    pods[order[1]].delete(lend(pfs[order[1]]))
    assert host_setup(runtime) == before


def test_a_link_returns_to_its_bridge(runtime):
    pf, pod = runtime.build(hosts.rail_host, rails=1, gpus=False).pfs[0], runtime.pod()
    runtime.sandbox.ip("link add br0 up type bridge", f"link set {pf.netdev} master br0")
    pod.add(lend(pf, None))
    pod.delete(lend(pf, None))
    [link] = runtime.sandbox.ip_json(f"link show {pf.netdev}")
    assert link["master"] == "br0" and "UP" in link["flags"]


@pytest.mark.needs("strace")
@pytest.mark.parametrize("used", [False, True])
def test_only_a_vf_that_the_host_uses_has_all_its_sysctls_read(runtime, used):
    vf, pod = runtime.build(hosts.rail_host, rails=1, vfs=1, gpus=False).vfs[0], runtime.pod()
    runtime.sandbox.ip(f"link set {vf.netdev} up", f"addr add fe80::7/64 dev {vf.netdev} nodad")
    if used:
        runtime.sandbox.ip(f"addr add 10.1.0.3/24 dev {vf.netdev}")
    files = {name: Path("/proc/sys/net", name.format(vf.netdev)) for name in SYSCTLS}
    for name, value in SYSCTLS.items():
        files[name].write_text(value)
    call = pod.invocation("ADD", lend(vf, None))
    call["args"][:0] = ["strace", "-qq", "-e", "trace=openat"]
    runtime.run(call)
    assert ('"hop_limit"' in runtime.log) == used
    pod.delete(lend(vf, None))
    for name in SYSCTLS if used else ["ipv6/conf/{}/accept_ra"]:
        assert files[name].read_text().strip() == SYSCTLS[name]


def rewrite_record(change):
    for path in JOURNAL.glob("[ac][to]*/*"):
        first, *states = path.read_text().splitlines(keepends=True)
        record = json.loads(first)
        change(record["links"][0])
        path.write_text("".join([json.dumps(record), "\n", *states]))


def test_lifetimes_run_on_while_the_link_is_away(runtime):
    pf, pod = runtime.build(hosts.rail_host, rails=1, gpus=False).pfs[0], runtime.pod()
    for address, seconds in (("10.1.0.3/24", 1000), ("10.2.0.3/24", 9000)):
        lifetimes = f"valid_lft {seconds} preferred_lft {seconds}"
        runtime.sandbox.ip(f"addr add {address} dev {pf.netdev} {lifetimes}")

    def an_hour_earlier(link):
        for replay in link["replays"]:
            replay["listedMs"] -= 3600 * 1000

    pod.add(lend(pf))
    rewrite_record(an_hour_earlier)
    pod.delete(lend(pf))
    [link] = runtime.sandbox.ip_json(f"addr show {pf.netdev} scope global")
    [left] = [address for address in link["addr_info"] if address]
    assert left["local"] == "10.2.0.3" and left["valid_life_time"] < 5500


def test_a_record_of_an_earlier_release_restores_its_addresses(runtime):
    pf, pod = runtime.build(hosts.rail_host, rails=1, gpus=False).pfs[0], runtime.pod()
    runtime.sandbox.ip(f"addr add 10.1.0.3/24 dev {pf.netdev}")
    before = runtime.state()
    pod.add(lend(pf, None))
    rewrite_record(lambda link: [link.pop(key) for key in ("replays", "sysctls")])
    pod.delete(lend(pf, None))
    assert runtime.state() == before


@pytest.mark.slow
@pytest.mark.parametrize("verb", ["ADD", "DEL"])
@pytest.mark.needs("strace")
def test_a_call_killed_at_any_request_to_the_kernel_loses_nothing(runtime, pfs, verb):
    before, pod, config = host_setup(runtime), runtime.pod(), lend(pfs[0])
    for nth in range(1, 500):
        if verb == "DEL":
            pod.add(config)
        invocation = pod.invocation(verb, config)
        strace = [
            "strace",
            "-qq",
            "-e",
            "trace=sendto",
            "-e",
            f"inject=sendto:signal=KILL:when={nth}",
        ]
        invocation["args"][:0] = strace
        status = subprocess.run(**invocation, capture_output=True).returncode
        pod.delete(config)
        assert host_setup(runtime) == before, nth
        if status == 0:
            break
    assert status == 0 and nth > 10


def test_the_pod_has_the_hosts_addresses_and_routes(runtime, pfs):
    on_host, pod = runtime.links()[pfs[0].netdev]["ips"], runtime.pod()
    pod.ip("link add eth0 up type veth peer name node", "link set node up")
    pod.ip("route add default dev eth0", "route add ::/0 dev eth0")
    result = pod.add(lend(pfs[0]))
    assert pod.addresses() == on_host == sorted(ip["address"] for ip in result["ips"])
    assert {"address": "10.1.0.3/31", "gateway": "10.1.0.2", "interface": 0} in result["ips"]
    for question, answer in {
        "172.16.0.9": "via 10.1.0.2 dev net1 src 10.1.0.3",
        "172.20.0.9": "via 192.0.2.1 dev net1",
        "172.21.0.9": "via 203.0.113.1 dev net1",
        "172.22.0.9": "via inet6 fe80::1 dev net1",
        "172.30.0.9": "via 10.1.0.2 dev net1",
        "10.1.2.9": "10.1.2.9 dev net1",
        "172.25.0.9 from 10.1.1.3": "via 10.1.1.1 dev net1",
        "198.51.100.9 from 10.1.0.3": "via 10.1.0.2 dev net1",
        "198.51.100.9": "dev eth0",
        "fd00:100::9": "via fd00:1::2 dev net1 src fd00:1::3",
        "fd00:300::9": "via fd00:77::1 dev net1",
        "2001:db8::9 from fd00:1::4": "via fd00:1::2 dev net1",
        "2001:db8::9": "dev eth0",
    }.items():
        assert answer in pod.ip(f"route get {question}")
    assert "metric 7 mtu 1400 initcwnd 20" in pod.ip("route show 172.16.0.0/15")
    assert "10.1.0.2 dev net1 lladdr 02:00:00:00:99:01" in pod.ip("neigh show nud permanent")
    assert "default via 10.1.0.2" in pod.ip("route show table 101")
    pod.call("CHECK", lend(pfs[0], prevResult=result))
    pod.ip("addr del 10.1.0.3/31 dev net1")
    assert pod.refusal(lend(pfs[0], prevResult=result), "CHECK").code == 102


def test_rails_lent_together_each_keep_their_share_of_a_route(runtime, pfs):
    before, pod = host_setup(runtime), runtime.pod()
    rails = [{"rail": str(rail), "deviceID": pf.address} for rail, pf in enumerate(pfs, 1)]
    config = network(rails=rails, ipam=FROM_HOST)
    pod.add(config)
    for rail, name in ((1, "net1"), (2, "net1r2")):
        assert f"10.{rail}.0.2 dev {name} " in pod.ip(f"route get 172.30.0.9 from 10.{rail}.0.3")
        assert f"fd00:{rail}::2 dev {name} " in pod.ip(f"route get fd00:9::9 from fd00:{rail}::3")
    pod.delete(config)
    assert host_setup(runtime) == before and pod.is_empty()


def test_a_pf_from_a_pool_arrives_with_its_point_to_point_address(node, runtime):
    node.host = runtime.build(hosts.rail_host, rails=1, gpus=False)
    [pf] = node.host.pfs
    node.sandbox.ip(f"addr add 10.1.0.3/31 dev {pf.netdev}")
    name = "example.com/pf"
    pool = {"resourceName": name, "mode": "hostdev", "selectors": {"pciAddresses": [pf.address]}}
    kubelet = node.start({"pools": [pool]})
    kubelet.wait_for(name, healthy=1)
    pod = runtime.pod("a", **kubelet.admit({name: 1}).identity)
    pod.add(lend(pf, resourceName=name))
    assert pod.addresses() == ["10.1.0.3/31"]


@pytest.mark.parametrize(
    ("routes", "unrouted"), [([], True), (["default via 10.1.0.2 table 9"], False)]
)
def test_the_journal_tells_the_daemon_what_the_link_reaches(runtime, routes, unrouted):
    pf = runtime.build(hosts.rail_host, rails=1, gpus=False).pfs[0]
    runtime.sandbox.ip(f"addr add 10.1.0.3/24 dev {pf.netdev}", *(f"route add {r}" for r in routes))
    runtime.pod().add(lend(pf))
    state = json.loads((JOURNAL / "attachments/id-pod:net1").read_text().splitlines()[-1])
    assert (state["addresses"], state["unrouted"]) == ([["10.1.0.3/24"]], [unrouted])


def test_from_host_needs_a_lent_link_with_an_address(runtime):
    pf, pod = runtime.build(hosts.rail_host, rails=1, gpus=False).pfs[0], runtime.pod()
    before = runtime.state()
    bare = pod.refusal(lend(pf))
    assert bare.code == 7 and f"{pf.netdev} has no global address" in bare.message
    child = pod.refusal(network(master=pf.netdev, ipam=FROM_HOST))
    assert child.code == 7 and f'"fromHost": {pf.netdev} stays on the host' in child.message
    assert runtime.state() == before and pod.is_empty()
