"""The IPAM configs that the chart writes."""

import ipaddress
import json
import random

import pytest

from chart import CHART, WITH_MULTUS, Refused, helm, needs_helm, preset, render
from chart.cluster import cluster_of
from chart.values import JOIN, OWN_IPAM, on_multus, pool, rail

pytestmark = needs_helm


def ipam_by_rail(one_pool, **values):
    (network,) = render(WITH_MULTUS, pools=[one_pool], **values).networks.values()
    return {each["rail"]: each["ipam"] for each in network["rails"]}


def test_the_name_and_the_subnets_follow_the_rail_list():
    keys = {"rails": [{"rail": 7, "vlan": 70}]}
    release = render(
        WITH_MULTUS,
        pools=[
            pool(
                rails=[3, 7],
                appendRails=True,
                subnet="10.0.255.0/24",
                multus={"name": "n", "config": keys},
            )
        ],
    )
    assert release.config == {
        "pools": [pool("nvidia.com/a_37", rails=["3", "7"], multusNetworks=["default/n"])]
    }
    assert release.networks["default/n"]["rails"] == [
        {
            "rail": "3",
            "ipam": {"type": "whereabouts", "range": "10.0.255.0/24", "range_start": "10.0.255.2"},
        },
        {
            "rail": "7",
            "ipam": {"type": "whereabouts", "range": "10.1.0.0/24", "range_start": "10.1.0.2"},
            "vlan": 70,
        },
    ]


def test_default_ipam_is_never_plain_host_local():
    assert {each["ipam"]["type"] for each in render(WITH_MULTUS).networks.values()} == {
        "whereabouts"
    }
    without_multus = [each["network"] for each in render(**JOIN).config["pools"]]
    with_multus = list(render(WITH_MULTUS, ipam=JOIN["ipam"]).networks.values())
    assert [each["ipam"]["nodeNetwork"] for each in without_multus + with_multus] == 6 * [
        "192.0.2.0/24"
    ]


def test_the_nodes_network_is_found_only_if_it_holds_them_all(tmp_path):
    def found(*addresses):
        with cluster_of(tmp_path, addresses) as flags:
            return render(*flags, cni={"join": True}).config["pools"][0]["network"]["ipam"]

    assert found("198.51.100.7", "198.51.103.9")["nodeNetwork"] == "198.51.100.0/22"
    with pytest.raises(Refused, match="ipam.nodeNetwork"):
        found("198.51.100.7", "198.51.104.9")


def test_helm_template_never_changes_the_ipam_unasked():
    release = render(WITH_MULTUS, clusterApi={"enabled": True})
    assert {each["ipam"]["type"] for each in release.networks.values()} == {"whereabouts"}


def test_our_ipam_is_given_only_the_subnet():
    network = render(WITH_MULTUS, **OWN_IPAM).networks["default/sriovib-network"]
    assert network["ipam"] == {"type": "rdma-cni", "ranges": [{"subnet": "10.203.0.0/16"}]}


def test_a_default_shared_network_has_room_for_eight_pods_on_eight_rails():
    networks = render(WITH_MULTUS, **OWN_IPAM).networks
    assert [
        networks[f"default/{name}-network"]["ipam"]["ranges"] for name in ("roce", "ipoib")
    ] == [
        [{"subnet": "10.201.0.0/16", "nodePrefix": 25}],
        [{"subnet": "10.202.0.0/16", "nodePrefix": 25}],
    ]


def notes(**values):
    words = ("install", "rdma", str(CHART), "--dry-run=client", "--values=-")
    given = OWN_IPAM | {"multus": {"enabled": True}} | values
    return helm(*words, stdin=json.dumps(given)).partition("NOTES:")[2]


def test_the_notes_say_how_far_each_subnet_goes():
    text = notes(ipam={"type": "rdma-cni", "subnets": {"ipoib-network": "10.9.0.0/24"}})
    assert "10.201.0.0/16: 512 blocks of 128 addresses" in text
    assert "10.203.0.0/16: 1024 blocks of 64 addresses" in text
    assert "10.9.0.0/24: 16 blocks of 16 addresses" in text
    assert "WARNING" not in text


def test_the_notes_warn_of_more_vfs_than_addresses():
    rails = [rail(1, "a", numVfs=127), rail(2, "b", numVfs=64), rail(3, "c")]
    assert "a node has 64 addresses of 10.203.0.0/16 for 191 VFs" in notes(rails=rails)
    pools = [pool(rails=[1, 2], subnet="10.1.0.0/16", multus={"name": "n"})]
    text = notes(nodeGroups=[{"name": "g", "labelValue": "g", "rails": rails}], pools=pools)
    assert "64 addresses of 10.1.0.0/16 for 127 VFs" in text and text.count("WARNING") == 1


def test_a_network_of_rails_has_an_ipam_key_for_whereabouts_control_loop():
    assert render(preset("ecs-multirail.yaml")).networks["default/sriovib-network"]["ipam"] == {}


def test_each_rail_takes_the_next_subnet_of_both_families():
    subnets = [
        {"subnet": "172.16.0.0/15", "nodePrefix": 31},
        {"subnet": "FD00:0:ffff::/48", "nodePrefix": 64},
    ]
    given = ipam_by_rail(on_multus("a", subnets, rails=[1, 2], routed=True), **OWN_IPAM)
    assert given["2"] == {
        "type": "rdma-cni",
        "routed": True,
        "ranges": [
            {"subnet": "172.18.0.0/15", "nodePrefix": 31},
            {"subnet": "fd00:1::/48", "nodePrefix": 64},
        ],
    }


def test_the_charts_arithmetic_agrees_with_pythons():
    draw = random.Random(1)
    firsts = [
        kind((number << (bits - 8) | draw.getrandbits(bits - 9), draw.randint(12, bits - 5)), False)
        for number in range(1, 21)
        for kind, bits in [(ipaddress.IPv4Network, 32), (ipaddress.IPv6Network, 128)]
    ]
    pools = [on_multus(f"n{n}", str(each), rails=[1, 2, 3]) for n, each in enumerate(firsts)]
    networks = render(WITH_MULTUS, pools=pools, **OWN_IPAM).networks
    for n, first in enumerate(firsts):
        rails = networks[f"default/n{n}"]["rails"]
        assert [ipaddress.ip_network(each["ipam"]["ranges"][0]["subnet"]) for each in rails] == [
            type(first)((first.network_address + place * first.num_addresses, first.prefixlen))
            for place in range(3)
        ]


def test_an_ipv6_subnet_has_our_ipam_in_any_release():
    given = ipam_by_rail(on_multus("a", "fd00::/48", rails=[1]), clusterApi={"enabled": True})
    assert given["1"]["type"] == "rdma-cni"


def test_a_table_of_nodes_needs_no_node_numbers():
    table = {"subnet": "172.16.0.0/15", "nodes": {"n1": {"prefix": "172.16.0.0/31"}}}
    one_pool = pool(routed=True, railSubnets={"1": table}, multus={"name": "n"})
    assert ipam_by_rail(one_pool, ipam={"type": "rdma-cni"})["1"]["ranges"] == [table]


@pytest.mark.parametrize("values", [{}, OWN_IPAM], ids=["external", "own"])
def test_stated_subnets_stay_when_rails_come_and_go(values):
    def stated(*rails):
        subnets = {str(each): f"10.{207 + each}.0.0/16" for each in rails}
        one_pool = pool(rails=rails, railSubnets=subnets, multus={"name": "n"})
        return ipam_by_rail(one_pool, **values)

    before = ipam_by_rail(on_multus("n", "10.208.0.0/16", rails=[1, 2, 3]), **values)
    assert stated(1, 2, 3) == before
    assert stated(1, 3)["3"] == stated(4, 3, 1)["3"] == before["3"]
