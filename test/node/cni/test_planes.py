"""A unit with a VF on each plane of its rails."""

import json

import pytest

import hosts
import ovs
from cni import JOURNAL, StandInDaemon, fixtures, host_local, network, switchdev, unit

runtime, switch = fixtures.runtime, ovs.switch

RESOURCE = "a/rails"


def build(runtime, rails, planes):
    return runtime.build(hosts.plane_host, rails=rails, planes=planes, vfs=1)


def daemon_of(host, hardware=False):
    devices = [
        unit(RESOURCE, {str(rail): pf.vfs[0]})["devices"][0]
        | ({} if hardware else {"plane": plane})
        for rail, pfs in enumerate(host.planes)
        for plane, pf in enumerate(pfs[:1] if hardware else pfs)
    ]
    return StandInDaemon(unit(RESOURCE, {}) | {"devices": devices})


def entries(rails, planes, ipam):
    return [
        {"rail": str(rail), "plane": plane, "ipam": ipam(rail * planes + plane)}
        for rail in range(rails)
        for plane in range(planes)
    ]


def names(rails, planes):
    return ["net1", *[f"net1r{r}p{p}" for r in range(rails) for p in range(planes)][1:]]


def routed(number):
    block = {"subnet": f"172.16.{number}.0/24", "nodePrefix": 31}
    return {"type": "rdma-cni", "routed": True, "nodeNetwork": "192.0.2.0/25", "ranges": [block]}


def plugin(number):
    return host_local(f"10.{number}.0.0/24")


@pytest.mark.parametrize("planes", [2, pytest.param(4, marks=pytest.mark.slow)])
def test_eight_routed_rails_get_a_link_a_route_and_a_port_for_each_plane(runtime, switch, planes):
    host, pod = build(runtime, 8, planes), runtime.pod()
    runtime.sandbox.ip("link add node up type bridge", "addr add 192.0.2.3/25 dev node")
    for pf in host.pfs:
        switchdev.set_switchdev(runtime.sandbox, pf)
    switch.add_bridge("br0")
    before = runtime.state()
    del before["links"]["br0"]  # its MTU and MAC follow its ports
    config = network(
        resourceName=RESOURCE,
        bridge="br0",
        routes=[{"dst": "172.16.0.0/12"}],
        rails=entries(8, planes, routed),
    )
    with daemon_of(host):
        result = pod.add(config)
    assert [each["name"] for each in result["interfaces"]] == names(8, planes)
    links = pod.links()
    asked = [f"route get 172.31.0.1 from 172.16.{number}.6" for number in range(8 * planes)]
    routes = [json.loads(line)[0] for line in pod.ip(*asked, flags=["-json"]).splitlines()]
    for number, name in enumerate(names(8, planes)):
        assert links[name]["ips"] == [f"172.16.{number}.6/31"]
        assert links[name]["ifalias"] == host.pfs[number].vfs[0].netdev
        assert (routes[number]["dev"], routes[number]["gateway"]) == (name, f"172.16.{number}.7")
    assert switch.ports().keys() == {switchdev.representor(vf) for vf in host.vfs}
    pod.call("CHECK", config | {"prevResult": result})
    pod.delete(config)
    assert before["links"].items() <= runtime.links().items() and not runtime.files()
    assert pod.is_empty() and not switch.ports()


def test_a_plane_builds_on_its_rails_entry_and_inherits_no_mac(runtime):
    host, pod = build(runtime, 2, 2), runtime.pod()
    rails = [
        {"rail": "1", "plane": 1, "mtu": 1300, "routes": [{"dst": "10.9.0.0/16"}]},
        {"rail": "1", "mtu": 1400, "mac": "02:aa:00:00:00:02", "ipam": plugin(2)},
        {"rail": "0", "mac": "02:aa:00:00:00:01"},
    ]
    config = network(resourceName=RESOURCE, ipam=plugin(1), rails=rails)
    with daemon_of(host):
        result = pod.add(config)
    links = [pod.links()[name] for name in names(2, 2)]
    assert [link["mtu"] for link in links] == [1500, 1500, 1400, 1300]
    assert [link["address"].startswith("02:aa") for link in links] == [True, False, True, False]
    assert [link["ips"][0][:5] for link in links] == ["10.1.", "10.1.", "10.2.", "10.2."]
    assert sorted(runtime.leases().values()) == names(2, 2)
    pod.call("CHECK", config | {"prevResult": result})
    pod.ip("route flush 10.9.0.0/16 table all")
    assert "net1r1p1" in pod.refusal(config | {"prevResult": result}, "CHECK").message


def test_a_rail_that_the_adapter_balances_takes_plane_0_and_keeps_its_name(runtime):
    host, pod = build(runtime, 2, 2), runtime.pod()
    with daemon_of(host, hardware=True):
        pod.add(network(resourceName=RESOURCE, rails=entries(2, 2, plugin)))
    assert runtime.leases() == {"10.0.0.2": "net1", "10.2.0.2": "net1r1"}


def test_without_a_daemon_each_planes_entry_is_a_link(runtime):
    host, pod = build(runtime, 1, 2), runtime.pod()
    planes = [{"rail": "0", "plane": n, "master": pf.netdev} for n, pf in enumerate(host.pfs)]
    pod.add(network(rails=[{"rail": "0", "mtu": 1400}, *planes]))
    assert {name: link["mtu"] for name, link in pod.links().items()} == dict.fromkeys(
        names(1, 2), 1400
    )


def test_a_plane_that_is_forgotten_repeated_or_out_of_range_is_refused(runtime):
    host, pod = build(runtime, 1, 2), runtime.pod()
    first = {"rail": "0", "plane": 0, "ipam": plugin(0)}
    for rails, words in [
        ([first], 'is on plane 1 of rail "0", which "rails" does not list'),
        ([first, {"rail": "0", "mtu": 1400}], 'is on plane 1 of rail "0", which'),
        ([first, first], 'rails[1]: plane 0 of rail "0" is listed twice'),
        ([first | {"plane": 4}], 'rails[0]: key "plane"'),
        ([first, {"rail": "0", "plane": 1, "bridge": "br0"}], 'rail "0" plane 1 (net1r0p1): '),
    ]:
        with daemon_of(host):
            assert words in pod.refusal(network(resourceName=RESOURCE, rails=rails)).message
    assert pod.is_empty() and not runtime.files()


@pytest.mark.slow
def test_del_without_a_record_or_a_namespace_releases_all_32_planes(runtime):
    host, pod = build(runtime, 8, 4), runtime.pod()
    config = network(resourceName=RESOURCE, rails=entries(8, 4, plugin))
    with daemon_of(host):
        pod.add(config)
    assert len(runtime.leases()) == 32
    for path in JOURNAL.glob("*/id-pod:net1"):
        path.unlink()
    pod.destroy()
    pod.delete(config)
    assert not runtime.leases()
