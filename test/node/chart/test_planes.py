"""What the chart renders for rails that have planes and bridges."""

import pytest

from chart import WITH_MULTUS, Refused, needs_helm, preset, render
from chart.values import JOIN, OWN_IPAM, planar_rail, pool, rail

pytestmark = needs_helm

SUBNET = "10.208.0.0/16"
TABLE = {"subnet": "10.9.0.0/16", "nodes": {"n": {"prefix": "10.9.0.0/31"}}}


def network(rails, config=None, groups=(), names=(1, 2), **keys):
    keys |= {"rails": names} if names else {}
    pools = [pool(multus={"name": "n", "config": config or {}}, **keys)]
    release = render(WITH_MULTUS, **OWN_IPAM, rails=rails, nodeGroups=groups, pools=pools)
    return release.networks["default/n"]


def subnets(config):
    """By RAIL or RAIL/PLANE."""
    return {
        "/".join(str(each[key]) for key in ("rail", "plane") if key in each): " ".join(
            one["subnet"] for one in each["ipam"]["ranges"]
        )
        for each in config["rails"]
        if "ipam" in each
    }


def test_the_preset_is_one_resource_and_one_network_of_routed_links():
    release = render(preset("spectrum-x.yaml"))
    (offered,) = release.config["pools"]
    assert offered["multusNetworks"] == list(release.networks) == ["default/spectrum-x"]
    config = release.networks["default/spectrum-x"]
    assert subnets(config) == {
        f"{number}/{plane}": f"172.{16 + 2 * number}.{128 * plane}.0/17"
        for number in range(8)
        for plane in range(2)
    }
    for each in config["rails"]:
        assert each["ipam"]["routed"] and each["ipam"]["ranges"][0]["nodePrefix"] == 31
    assert {each["eswitch"] for each in release.config["rails"]} == {"switchdev"}


def test_adding_a_plane_or_a_rail_moves_no_subnet():
    before = subnets(network([planar_rail(1), planar_rail(2)], subnet=SUBNET))
    assert before == {
        "1/0": "10.208.0.0/18",
        "1/1": "10.208.64.0/18",
        "2/0": "10.209.0.0/18",
        "2/1": "10.209.64.0/18",
    }
    rails = [planar_rail(1, 4), planar_rail(2), rail(3, "a")]
    assert subnets(network(rails, subnet=SUBNET, names=[1, 2, 3])) == before | {
        "1/2": "10.208.128.0/18",
        "1/3": "10.208.192.0/18",
        "3": "10.210.0.0/16",
    }


def test_a_hardware_rail_has_one_subnet_unless_a_group_balances_it_in_software():
    rails = [planar_rail(name, multiplane="hardware") for name in (1, 2)]
    groups = [{"name": "g", "labelValue": "g", "rails": [rails[0], planar_rail(2)]}]
    assert subnets(network(rails, groups=groups, subnet=[SUBNET, "fd00::/48"])) == {
        "1": "10.208.0.0/16 fd00::/48",
        "2/0": "10.209.0.0/18 fd00:0:1::/50",
        "2/1": "10.209.64.0/18 fd00:0:1:4000::/50",
    }


def test_a_plane_can_have_its_own_subnet_and_keys():
    keys = {"rails": [{"rail": 1, "vlan": 5}, {"rail": 1, "plane": "1", "vlanQoS": 3}]}
    own = {"1/1": TABLE, "2": {"subnet": "10.7.0.0/16", "exclude": ["10.7.64.9"]}}
    config = network([planar_rail(1), planar_rail(2)], keys, subnet=SUBNET, railSubnets=own)
    assert subnets(config) == {
        "1/0": "10.208.0.0/18",
        "1/1": "10.9.0.0/16",
        "2/0": "10.7.0.0/18",
        "2/1": "10.7.64.0/18",
    }
    whole, _, second, *of_rail_2 = config["rails"]
    assert (whole, second["vlanQoS"]) == ({"rail": "1", "vlan": 5}, 3)
    assert [each["ipam"]["ranges"][0]["exclude"] for each in of_rail_2] == [[], ["10.7.64.9"]]


REFUSALS = {
    "one table for two planes": ({"railSubnets": {"1": TABLE}}, "as RAIL/PLANE"),
    "subnet of no plane": (
        {"subnet": SUBNET, "railSubnets": {"1/2": "10.9.0.0/16"}},
        'railSubnets names plane "2" of rail "1", but a pod has its planes 0 to 1',
    ),
    "keys of no plane": (
        {"subnet": SUBNET, "config": {"rails": [{"rail": 2, "plane": 1}]}},
        'names plane "1" of rail "2", but a pod has one link there',
    ),
    "a plane without addresses": (
        {"railSubnets": {"1/0": SUBNET, "2": "10.9.0.0/16"}},
        'rail "1/1" needs a subnet or an ipam',
    ),
    "two planes in a subnet": (
        {"subnet": SUBNET, "railSubnets": {"1/1": "10.208.0.0/20"}},
        "plane 1: subnet 10.208.0.0/20 overlaps 10.208.0.0/18",
    ),
    "one gateway for two planes": (
        {"names": None, "routed": True, "subnet": {"subnet": SUBNET, "nodePrefix": 31}},
        "list the pool's rails",
    ),
}


@pytest.mark.parametrize("keys, message", REFUSALS.values(), ids=REFUSALS)
def test_refusals(keys, message):
    with pytest.raises(Refused, match=message):
        network([planar_rail(1), rail(2, "a")], **keys)


def test_only_a_group_with_a_bridge_gets_the_folder_of_open_vswitch():
    groups = [{"name": "g", "labelValue": "g", "rails": [rail(1, "a", bridge={"name": "br0"})]}]
    release = render(WITH_MULTUS, nodeGroups=groups, openvswitch={"runDir": "/run/ovs/"})
    plain, bridged = (each["spec"]["template"]["spec"] for each in release.all("DaemonSet"))
    assert "openvswitch" not in str(plain)
    (volume,) = [each for each in bridged["volumes"] if each["name"] == "openvswitch"]
    assert volume["hostPath"]["path"] == "/run/ovs"
    mounts = {each["name"]: each["mountPath"] for each in bridged["containers"][0]["volumeMounts"]}
    assert mounts["openvswitch"] == "/var/run/openvswitch"
    assert {each["socket_file"] for each in release.networks.values()} == {"/run/ovs/db.sock"}


def test_without_multus_the_chained_entry_names_a_moved_socket():
    pod = render(**JOIN, openvswitch={"runDir": "/run/ovs"}).pod
    for installer in pod["initContainers"][0], pod["containers"][1]:
        assert "--ovs-socket=/run/ovs/db.sock" in installer["args"]


def test_the_ovs_plugin_is_never_replaced():
    with pytest.raises(Refused, match="oldNames"):
        render(cni={"oldNames": ["ovs"]})
