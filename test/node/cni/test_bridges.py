"""A switchdev VF's representor on a bridge of the real Open vSwitch."""

import subprocess

import pytest

import hosts
import ovs
from cni import StandInDaemon, fixtures, network, static, switchdev, unit
from kubelet import peer

runtime, modelled, switch, rail = fixtures.runtime, fixtures.modelled, ovs.switch, switchdev.rail


def reaches(pod, address, seconds):
    command = ["ip", "netns", "exec", pod.name, "ping", "-c1", "-i0.05", f"-w{seconds}", address]
    return subprocess.run(command, capture_output=True).returncode == 0


def on_rail(rail, *vfs, **keys):
    """A daemon that gives these VFs of rail 1, with keys in each device."""
    units = [unit("a/b", {"1": vf}) | {"deviceID": vf.address} for vf in vfs]
    for each in units:
        each["devices"][0] |= keys
    return StandInDaemon(*units)


def test_the_port_is_on_the_uplinks_bridge_and_del_puts_everything_back(runtime, rail):
    runtime.sandbox.ip(f"link set {rail.pf.netdev} mtu 9000")
    pod, before, name = runtime.pod(), rail.state(), rail.representors[1]
    config = rail.network(1, ipam=static("10.1.0.1/24"))
    result = pod.add(config)
    [port] = rail.ports().values()
    assert (port["name"], port["bridge"], port["tag"], port["trunks"]) == (name, "br0", [], [])
    assert port["external_ids"] == {"owner": "rdma-cni", "holder": "id-pod:net1"}
    assert port["interface"]["ofport"] > 0 and runtime.log == ""
    assert runtime.links()[name]["up"]
    assert runtime.links()[name]["mtu"] == pod.links()["net1"]["mtu"] == 9000
    pod.call("CHECK", config | {"prevResult": result})
    pod.delete(config)
    assert rail.state() == before and pod.is_empty()


def test_pods_reach_each_other_only_within_their_vlan(runtime, rail):
    pods = [runtime.pod(name) for name in "abc"]
    for number, vlan in enumerate([10, 10, 20]):
        switchdev.wire(runtime.sandbox, rail.vfs[number])
        pods[number].add(rail.network(number, vlan=vlan, ipam=static(f"10.1.0.{number + 1}/24")))
    assert reaches(pods[0], "10.1.0.2", seconds=20)
    assert not reaches(pods[0], "10.1.0.3", seconds=1)


def test_the_networks_keys_win_over_the_rails_and_the_pod_chooses_nothing(runtime, rail):
    rail.switch.add_bridge("br-rail")
    rail.switch.add_bridge("br-network")
    pod, name = runtime.pod(), rail.representors[0]
    wishes = {"bridge": "br0", "vlan": 9, "trunk": [{"id": 9}], "socket_file": "/run/other.sock"}
    config = network(resourceName="a/b", args={"cni": wishes}, runtimeConfig=wishes)
    trunk = [{"id": 5}, {"minID": 4093, "maxID": 4095}]
    with on_rail(rail, rail.vfs[0], bridge="br-rail", interfaceType="system"):
        pod.add(config, args="bridge=br0;vlan=9;OvnPort=x")
        port = rail.ports()[name]
        assert (port["bridge"], port["tag"], port["trunks"]) == ("br-rail", [], [])
        assert port["interface"]["type"] == "system"
        pod.delete(config)
        pod.add(config | {"rails": [{"rail": "1", "bridge": "br-network", "trunk": trunk}]})
    port = rail.ports()[name]
    assert (port["bridge"], port["trunks"]) == ("br-network", [5, 4093, 4094, 4095])


def test_a_unit_that_a_later_attachment_takes_over_gets_that_networks_port(runtime, rail):
    pod, before = runtime.pod(), rail.state()
    first = rail.network(0, resourceName="a/b", units="all", vlan=10)
    second = rail.network(1, vlan=20)
    with on_rail(rail, *rail.vfs[:2]):
        pod.add(first)
    assert [port["tag"] for port in rail.ports().values()] == [10, 10]
    pod.add(second, ifname="net2")
    assert [rail.ports()[name]["tag"] for name in rail.representors[:2]] == [10, 20]
    pod.delete(first)
    assert list(rail.ports()) == [rail.representors[1]]
    pod.delete(second, ifname="net2")
    assert rail.state() == before


def test_a_subfunction_has_a_representor_too(runtime, switch):
    pf = runtime.build(hosts.rail_host, rails=1, vfs=1, gpus=False).pfs[0]
    subfunction = pf.add_sf(88)
    pf.set_switchdev()
    switch.add_bridge("br0")
    runtime.pod().add(network(deviceID=subfunction.id, bridge="br0"))
    assert list(switch.ports()) == [pf.netdevs[-1].name]


def test_a_virtual_representor_is_found_by_its_switch_and_its_pf(runtime, switch):
    host = runtime.build(hosts.rail_host, rails=1, vfs=1, gpus=False)
    host.pfs[0].netdevs[0].write("phys_port_name", "p1")
    host.pfs[0].netdevs[0].write("phys_switch_id", "aa")
    for name, switch_id, port in [
        ("a", "bb", "pf1vf0"),
        ("b", "aa", "pf0vf0"),
        ("c", "aa", "c1pf1vf0"),
        ("d", "aa", "pf11vf0"),
        ("own", "aa", "pf1vf0"),
    ]:
        keys = {"phys_switch_id": switch_id, "phys_port_name": port}
        hosts.netdev.Netdev(host, "sys/devices/virtual", f"rep-{name}", **keys)
    switch.add_bridge("br0")
    runtime.pod().add(network(deviceID=host.vfs[0].address, bridge="br0"))
    assert list(switch.ports()) == ["rep-own"]


def test_what_does_not_fit_is_refused_and_leaves_nothing(runtime, rail):
    pod, before = runtime.pod(), rail.state()
    legacy = rail.legacy.vfs[0].address
    for config, code, words in [
        (rail.network(bridge="br9"), 7, "db.sock: there is no bridge br9"),
        (rail.network(interface_type="doca"), 100, "ovs-vswitchd has refused"),
        (rail.network(ipam={"type": "static"}), 101, "no address"),
        (rail.network(bridge="br0", socket_file="unix:/run/none"), 11, "Open vSwitch at /run/none"),
        (rail.network(socket_file="db.sock"), 7, 'key "socket_file": expected a Unix socket'),
        (rail.network(bridge="a/b"), 7, 'key "bridge": expected a bridge'),
        (rail.network(vlan=5, trunk=[{"id": 6}]), 7, "exclude each other"),
        (rail.network(trunk={"id": 6}), 7, 'key "trunk": expected a list'),
        (rail.network(trunk=[{}]), 7, 'trunk[0]: give "id"'),
        (rail.network(trunk=[{"minID": 6}]), 7, 'trunk[0]: give "id"'),
        (rail.network(trunk=[{"minID": 6, "maxID": 5}]), 7, '"minID": 6 is above'),
        (rail.network(trunk=[{"id": 4096}]), 7, 'trunk[0]: key "id"'),
        (rail.network(trunk=[{"id": 1, "max": 2}]), 7, 'unknown key "max"'),
        (rail.network(trunk=[{"id": 1}] * 257), 7, "257 entries; the limit is 256"),
        (rail.network(spoofchk="on"), 2, '"spoofchk" cannot be enforced'),
        (rail.network(link_state="disable"), 2, '"link_state" cannot be enforced'),
        (rail.network(vlan=5, vlanQoS=3), 2, '"vlanQoS" cannot be enforced'),
        (network(deviceID=legacy, trunk=[{"id": 6}]), 2, '"trunk" applies to a VF in switchdev'),
        (network(master=rail.legacy.netdev, bridge="br0"), 2, '"bridge" applies to a VF'),
    ]:
        error = pod.refusal(config)
        assert (error.code, words in error.message) == (code, True), error
    for vf, words in [
        (rail.vfs[0], "no bridge br9"),
        (rail.legacy.vfs[0], "not in switchdev mode"),
    ]:
        with on_rail(rail, vf, bridge="br9"):
            error = pod.refusal(network(resourceName="a/b"))
        assert error.code == 11 and words in error.message
    assert rail.state() == before and pod.is_empty()


@pytest.mark.parametrize("missing", ["the bridge", "Open vSwitch"])
def test_a_vf_that_no_bridge_would_carry_is_warned_of(runtime, rail, missing):
    if missing == "the bridge":
        rail.switch.vsctl("del-port", rail.pf.netdev)
    else:
        ovs.RUN.unlink()
    pod = runtime.pod()
    assert pod.refusal(rail.network(vlan=5)).code == (7 if missing == "the bridge" else 11)
    pod.add(rail.network())
    assert f"no bridge has it or the representor {rail.representors[0]}" in runtime.log
    pod.delete(rail.network())
    assert not rail.ports() and not runtime.files() and runtime.log == ""


def test_under_another_plugins_name_the_representor_is_left_alone(runtime, rail):
    runtime.pod().add(rail.network(type="sriov", bridge="br0"))
    assert not rail.ports() and runtime.log == ""


def test_a_port_that_is_not_ours_is_used_if_it_fits_and_never_removed(runtime, rail):
    pod, name = runtime.pod(), rail.representors[0]
    rail.switch.add_bridge("br1")
    rail.switch.vsctl("add-port", "br0", name, "tag=7", wait=True)
    uuid = rail.ports()[name]["_uuid"]
    for keys in ({}, {"vlan": 7}, {"vlan": 7, "bridge": "br0"}):
        pod.add(rail.network(**keys))
        pod.delete(rail.network(**keys))
    for keys in ({"vlan": 8}, {"bridge": "br0"}, {"vlan": 7, "bridge": "br1"}):
        error = pod.refusal(rail.network(**keys))
        assert error.code == 11 and f"{name} is on bridge br0 already, with VLAN 7" in error.message
    rail.switch.vsctl("set", "Port", name, "external_ids:owner=ovs-cni.network.kubevirt.io")
    assert "in a port of ovs-cni" in pod.refusal(rail.network()).message
    pod.delete(rail.network())
    assert rail.ports()[name]["_uuid"] == uuid and not runtime.files()


def test_check_sees_each_change_of_the_port_but_not_a_lowered_link(runtime, rail):
    pod, name, config = runtime.pod(), rail.representors[0], rail.network(vlan=7)
    config["prevResult"] = pod.add(config)
    runtime.sandbox.ip(f"link set {name} down")
    pod.call("CHECK", config)
    for words, expected in [
        (["set", "Interface", name, "type=unheard"], f"ovs-vswitchd does not have {name}"),
        (["set", "Port", name, "tag=8"], "carries VLAN 8, not VLAN 7"),
        (["del-port", name, "--", "add-port", "br0", name, "tag=7"], "is missing from bridge br0"),
    ]:
        rail.switch.vsctl(*words, wait=True)
        error = pod.refusal(config, "CHECK")
        assert error.code == 102 and expected in error.message
    pod.delete(config)
    assert list(rail.ports()) == [name] and not runtime.files()


def test_the_pf_gets_only_the_settings_that_it_takes_in_switchdev_mode(modelled, switch):
    adapter = modelled()
    pf, pod = adapter.host.pfs[0], adapter.runtime.pod()
    switchdev.set_switchdev(adapter.sandbox, pf)
    switch.add_bridge("br0", pf.netdev)
    adapter.settings[pf.vfs[0]] |= {"link_state": (2,), "spoofchk": (1,)}
    keys = {"vlan": 5, "trust": "on", "spoofchk": "off", "link_state": "auto", "max_tx_rate": 100}
    config = network(deviceID=pf.vfs[0].address, mac="02:aa:00:00:00:01", **keys)
    pod.add(config)
    assert '"trust" does not apply in switchdev mode' in adapter.runtime.log
    pod.delete(config)
    assert sorted(adapter.log) == ["mac", "mac", "rate", "rate"]


@pytest.mark.skipif(not peer("ovs"), reason="RDMA_PEERS names no folder with ovs")
def test_the_real_ovs_plugin_and_we_leave_each_others_ports_alone(runtime, rail):
    (runtime.bin / "ovs").symlink_to(peer("ovs"))
    pod, theirs = runtime.pod(), network(type="ovs", bridge="br0")
    pod.add(rail.network())
    pod.add(theirs, ifname="net2")
    pod.delete(rail.network())
    [port] = rail.ports().values()
    assert port["external_ids"]["owner"] == "ovs-cni.network.kubevirt.io"
    pod.add(rail.network())
    pod.delete(theirs, ifname="net2")
    assert list(rail.ports()) == rail.representors[:1]
