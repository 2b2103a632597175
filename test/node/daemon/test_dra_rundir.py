"""A container's /run/rdma describes all that it has, through either API, and no more."""

import hosts
from apiserver.cluster import start_with_cluster
from kubelet import Claim, Container
from kubelet.pools import config, sriov, verbs_in, verbs_nodes

CLAIMED, PLUGGED = "a/claimed", "a/plugged"


def start(node):
    node.build(hosts.rail_host, rails=2, vfs=2)
    pools = sriov(CLAIMED, api="dra", rails=["1"]), sriov(PLUGGED, rails=["2"])
    return start_with_cluster(node, config(*pools))[0]


def count_described(node, container):
    functions = [node.host[device["pciAddress"]] for device in container.rdma_devices()]
    assert verbs_nodes(functions) == verbs_in(container.got)
    return len(functions)


def one_vf():
    return Claim({"nic": (CLAIMED, 1)})


def test_init_container_with_two_claims_and_a_device_plugins_vf(node):
    init = Container({PLUGGED: 1}, "init", "init", claims=[one_vf(), one_vf()])
    start(node).run([init, Container({})])
    assert count_described(node, init) == 3


def test_pod_that_was_deleted_by_force_stays_apart_from_the_next_of_its_name(node):
    kubelet = start(node)
    old = kubelet.run([Container({}, claims=[one_vf()])], "worker")
    kubelet.force_delete(old)
    new = kubelet.run({PLUGGED: 1}, "worker")
    assert [count_described(node, pod.main) for pod in (old, new)] == [1, 1]
