"""Mistakes in the values stop the install, and say why."""

import re

import pytest

from chart import WITH_MULTUS, Refused, needs_helm, render
from chart.values import JOIN, OWN_IPAM, on_multus, planar_rail, pool, rail

pytestmark = needs_helm

SUBNET = {"subnet": "10.0.0.0/16"}


def network(config, **keys):
    return pool(multus={"name": "n", "config": config}, **keys)


def table(**prefixes):
    return SUBNET | {"nodes": {name: {"prefix": each} for name, each in prefixes.items()}}


REFUSALS = {
    "typo": ({"pool": []}, "'pool'"),
    "nested typo": ({"cni": {"bindir": "/x"}}, "bindir"),
    "pool typo": ({"pools": [pool(alocation="gpu")]}, "alocation"),
    "selector typo": ({"pools": [pool(selectors={"deviceIDs": ["101e"]})]}, "deviceIDs"),
    "unquoted ID": ({"pools": [pool(selectors={"devices": [1017]})]}, "devices"),
    "relative path": ({"kubeletRoot": "kubelet"}, "kubeletRoot"),
    "both ways": (JOIN | {"pools": [pool(network={}, multus={"name": "n"})]}, "network"),
    "network without join": ({"pools": [pool(network={"ipam": {}})]}, "join"),
    "whereabouts without Multus": (
        JOIN | {"pools": [pool(network={"ipam": {"type": "whereabouts"}})]},
        "ipam",
    ),
    "whereabouts on a rail": (
        JOIN | {"pools": [pool(network={"rails": [{"rail": 1, "ipam": {"type": "whereabouts"}}]})]},
        "ipam",
    ),
    "unknown nodes": ({"cni": {"join": True}}, "ipam.nodeNetwork"),
    "join on OpenShift": (JOIN | {"platform": "openshift"}, "join"),
    "macvlan on OpenShift": (
        {"platform": "openshift", "cni": {"oldNames": ["macvlan"]}},
        "oldNames",
    ),
    "monitor of loopback": ({"metrics": {"podMonitor": {"enabled": True}}}, "expose"),
    "same name": ({"pools": [pool("a"), pool("nvidia.com/a")]}, "nvidia.com/a is named twice"),
    "overlap": ({"pools": [pool("a"), pool("b", rails=[1])]}, "overlap"),
    "shared rail": ({"pools": [pool("a", rails=[1, 2]), pool("b", rails=["2"])]}, "overlap"),
    "repeated rail": ({"rails": [rail(1, "a"), rail("1", "b")]}, '"1" is named twice'),
    "two rails on a PF": ({"rails": [rail(1, "a"), rail(2, "a")]}, "the same PF"),
    "a PF in two planes": (
        {"rails": [planar_rail(1), rail(2, "r1p1")]},
        'plane 1 of "1" and "2" select the same PF',
    ),
    "unknown rail": ({"rails": [rail(1, "a")], "pools": [pool(rails=[2])]}, 'needs rail "2"'),
    "no addresses": ({"pools": [pool(multus={"name": "n"})]}, "needs a subnet or an ipam"),
    "overlapping subnets": (
        {"pools": [on_multus("a", "10.0.0.0/24", rails=[1, 2]), on_multus("b", "10.0.1.128/25")]},
        "overlaps 10.0.1.0/24",
    ),
    "small subnet": ({"ipam": JOIN["ipam"], "pools": [on_multus("a", "10.0.0.0/24")]}, "too small"),
    "one address for each node": (
        {"ipam": {"type": "rdma-cni", "nodeNetwork": "10.0.0.0/16"}},
        "10.203.0.0/16 is too small to give a block to each node of 10.0.0.0/16",
    ),
    "the nodes' subnet": (
        {"ipam": JOIN["ipam"], "pools": [on_multus("a", "192.0.0.0/16")]},
        "the nodes' network",
    ),
    "one network twice": (
        {"pools": [on_multus("a", "10.0.0.0/24"), pool("b", multus={"name": "a"})]},
        "network a is named twice",
    ),
    "one group twice": (
        {"nodeGroups": [{"name": "a", "labelValue": "x"}, {"name": "b", "labelValue": "x"}]},
        "b repeats",
    ),
    "no IPAM for one rail": (
        {"pools": [network({"rails": [{"rail": 1, "ipam": {"type": "dhcp"}}]}, rails=[1, 2])]},
        'rail "2" needs a subnet or an ipam',
    ),
    "half an IPAM": (
        {"pools": [network({"rails": [{"rail": 1, "ipam": {"gateway": "10.0.0.1"}}]}, **SUBNET)]},
        "not merged with subnet",
    ),
    "misspelt VLAN": ({"pools": [network({"vlna": 100}, **SUBNET)]}, '"vlna"; did you mean vlan?'),
    "VLAN on a macvlan": (
        {"pools": [network({"vlan": 100}, mode="shared", **SUBNET)]},
        "vlan applies to a VF",
    ),
    "bridge for a macvlan": (
        {"pools": [network({"bridge": "br0"}, mode="shared", **SUBNET)]},
        "apply to a VF's representor",
    ),
    "two tenants in a subnet": (
        {"pools": [pool(multus=[{"name": "m"}, {"name": "n"}], **SUBNET)]} | OWN_IPAM,
        "network default/n: subnet 10.0.0.0/16 overlaps",
    ),
    "IPv6 overlap": (
        {"pools": [on_multus("a", "fd00::/32"), on_multus("b", "fd00:0:1::/48")]} | OWN_IPAM,
        "overlaps fd00::/32",
    ),
    "no CIDR": ({"pools": [on_multus("a", "10.0.256.0/24")]}, 'found "10.0.256.0/24"'),
    "no IPv6 CIDR": ({"pools": [on_multus("a", "1:2:3:4::5:6:7:8/64")]}, "expected a CIDR"),
    "past the last subnet": (
        {"pools": [on_multus("a", "255.255.255.0/24", rails=[1, 2])]},
        "no subnet comes after",
    ),
    "subnet of no rail": (
        {"pools": [network({}, rails=[1], railSubnets={"2": "10.0.0.0/16"})]},
        'railSubnets names rail "2"',
    ),
    "dual stack with another IPAM": (
        {"pools": [on_multus("a", ["10.0.0.0/16", "fd00::/48"])]},
        "need ipam.type=rdma-cni",
    ),
    "no node numbers": ({"ipam": {"type": "rdma-cni"}}, "Set clusterApi.enabled=true"),
    "one table for two rails": (
        {"pools": [on_multus("a", table(n1="10.0.0.0/31"), rails=[1, 2])]} | OWN_IPAM,
        "under railSubnets",
    ),
    "two nodes in a block": (
        {
            "pools": [
                on_multus("a", table(n1="10.0.0.0/29")),
                on_multus("b", table(n2="10.0.0.4/31")),
            ]
        }
        | OWN_IPAM,
        "node n2: prefix 10.0.0.4/31 overlaps 10.0.0.0/29",
    ),
    "test of a closed pool": (
        {"pools": [pool(namespaces=["x"])], "test": {"resourceName": "nvidia.com/a"}},
        "not among the namespaces",
    ),
    "unknown test": ({"test": {"resourceName": "rdma/x"}}, "not one of the pools"),
}


@pytest.mark.parametrize("values, message", REFUSALS.values(), ids=REFUSALS)
def test_refusals(values, message):
    with pytest.raises(Refused) as refusal:
        render(WITH_MULTUS, **values)
    assert message in str(refusal.value)
    assert "allOf" not in str(refusal.value)
    assert re.findall(r"templates/([\w/.-]+)", str(refusal.value)) in ([], ["values/check.yaml"])
