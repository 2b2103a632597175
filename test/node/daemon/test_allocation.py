"""spread, pack and bundle."""

import collections
import random

import pytest

import hosts
from kubelet import AdmissionError, Container, Device
from kubelet.pools import (
    VFS,
    VFS_VARIABLE,
    addresses,
    config,
    rail,
    shared,
    sriov,
    verbs_in,
    verbs_nodes,
)

BUNDLES = "nvidia.com/sriovlegacy_12"


def rails_of(host, ids):
    return sorted(host.pfs.index(host[id].pf) + 1 for id in ids)


def test_spread_takes_different_rails_and_uses_them_evenly(node):
    host = node.build(hosts.rail_host, rails=4, vfs=3)
    kubelet = node.start()
    kubelet.wait_for(VFS)
    taken = [rails_of(host, kubelet.admit({VFS: size}).ids(VFS)) for size in (2, 2, 1, 3, 4)]
    assert taken == [[1, 2], [3, 4], [1], [2, 3, 4], [1, 2, 3, 4]]


def test_spread_goes_round_when_there_are_more_vfs_than_rails(node):
    host = node.build(hosts.rail_host, rails=3, vfs=4)
    plugin = node.start().wait_for(VFS).plugin
    assert rails_of(host, plugin.prefer(addresses(host.vfs), 7)) == [1, 1, 1, 2, 2, 3, 3]


def test_spread_ignores_the_order_of_the_offer_and_keeps_what_it_must(node):
    host = node.build(hosts.rail_host, rails=3, vfs=2)
    plugin = node.start().wait_for(VFS).plugin
    ids = addresses(host.vfs)
    assert sorted(plugin.prefer(ids, 2)) == sorted(plugin.prefer(reversed(ids), 2))
    answer = plugin.prefer(ids, 3, include=[host.pfs[1].vfs[1].address])
    assert host.pfs[1].vfs[1].address in answer
    assert rails_of(host, answer) == [1, 2, 3]


def test_spread_gives_the_same_rails_on_nodes_that_are_cabled_differently(node):
    host = node.build(hosts.rail_host, rails=3, vfs=2)
    rails = [rail(name, pf) for name, pf in zip("123", reversed(host.pfs), strict=True)]
    kubelet = node.start(config(sriov(), rails=rails))
    kubelet.wait_for(VFS)
    assert [device["rail"] for device in kubelet.run({VFS: 2}).main.rdma_devices()] == ["1", "2"]


def test_spread_takes_different_pfs_that_are_on_no_rail(node):
    host = node.build(hosts.dell_xe9680)
    for pf in host.storage[:2]:
        pf.set_num_vfs(3)
    kubelet = node.start()
    kubelet.wait_for(VFS, healthy=6)
    assert {host[id].pf for id in kubelet.admit({VFS: 2}).ids(VFS)} == set(host.storage[:2])


def test_spread_within_the_topology_managers_numa_node(node):
    host = node.build(hosts.rail_host, rails=4, vfs=2)
    kubelet = node.start()
    kubelet.wait_for(VFS)
    assert rails_of(host, kubelet.admit({VFS: 2}, numa_nodes=[1]).ids(VFS)) == [3, 4]


def test_pack_keeps_a_request_on_one_pf_and_leaves_others_whole(node):
    host = node.build(hosts.rail_host, rails=3, vfs=4)
    kubelet = node.start(config(sriov(allocation="pack")))
    kubelet.wait_for(VFS)
    taken = [rails_of(host, kubelet.admit({VFS: size}).ids(VFS)) for size in (2, 1, 3, 1, 4)]
    assert taken[:3] == [[1, 1], [1], [2, 2, 2]]
    assert taken[4] == [3, 3, 3, 3]


def test_ordered_gives_equal_requests_the_same_rails_until_one_is_full(node):
    host = node.build(hosts.rail_host, rails=3, vfs=4)
    kubelet = node.start(config(sriov(allocation="ordered")))
    kubelet.wait_for(VFS)
    taken = [rails_of(host, kubelet.admit({VFS: size}).ids(VFS)) for size in (1, 1, 2, 2, 1, 3)]
    assert taken == [[1], [1], [1, 2], [1, 2], [2], [2, 3, 3]]


def test_ordered_passes_over_a_rail_that_is_down(node):
    host = node.build(hosts.rail_host, rails=3, vfs=2)
    host.pfs[0].set_port("DOWN")
    kubelet = node.start(config(sriov(allocation="ordered")))
    kubelet.wait_for(VFS, healthy=4)
    assert [rails_of(host, kubelet.admit({VFS: 1}).ids(VFS)) for _ in range(2)] == [[2], [2]]


def test_one_resource_for_each_rail(node):
    host = node.build(hosts.rail_host, vfs=2)
    kubelet = node.start(config(sriov("a/rail2", rails=["2"]), sriov("a/rail1", rails=["1"])))
    assert sorted(kubelet.wait_for("a/rail1").healthy) == addresses(host.pfs[0].vfs)
    assert sorted(kubelet.wait_for("a/rail2").healthy) == addresses(host.pfs[1].vfs)


def test_shared_pool_of_three_rails(node):
    host = node.build(hosts.rail_host, rails=4)
    name = "rdma/rdma_shared_device_eth_123"
    kubelet = node.start(config(shared(name, rails=["3", "1", "2"])))
    kubelet.wait_for(name, healthy=63)
    container = kubelet.run({name: 1}).main
    assert verbs_in(container.got) == verbs_nodes(host.pfs[:3])
    assert [device["rail"] for device in container.rdma_devices()] == ["1", "2", "3"]


def test_bundle_is_one_vf_of_each_rail_and_leaves_other_rails_to_other_pools(node):
    host = node.build(hosts.rail_host, rails=4, vfs=3)
    host.pfs[1].set_num_vfs(2)
    kubelet = node.start(config(sriov(BUNDLES, allocation="bundle", rails=["1", "2"]), sriov()))
    resource = kubelet.wait_for(BUNDLES, healthy=2)
    assert resource.devices["bundle-1"] == Device(True, (0,))
    members = [pf.vfs[1] for pf in host.pfs[:2]]
    got = kubelet.run({BUNDLES: ["bundle-1"]}).main.got
    assert verbs_in(got) == verbs_nodes(members)
    assert got.env[f"{VFS_VARIABLE}_12"].split(",") == addresses(members)
    assert set(rails_of(host, kubelet.wait_for(VFS).healthy)) == {3, 4}


def test_bundle_without_rails_spans_them_all_and_has_no_topology(node):
    host = node.build(hosts.rail_host, rails=4, vfs=1)
    resource = node.start(config(sriov(allocation="bundle"))).wait_for(VFS)
    assert resource.devices == {"bundle-0": Device(True)}
    assert verbs_in(resource.plugin.allocate(["bundle-0"])) == verbs_nodes(host.vfs)


def test_bundle_ids_keep_their_vfs_when_one_vf_is_lost(node):
    host = node.build(hosts.rail_host, vfs=3)
    kubelet = node.start(config(sriov(allocation="bundle")))
    kubelet.wait_for(VFS, healthy=3)
    host.pfs[1].vfs[0].unbind()
    resource = kubelet.wait_for(VFS, healthy=2)
    assert resource.healthy == ["bundle-1", "bundle-2"]
    assert verbs_in(resource.plugin.allocate(["bundle-1"])) == verbs_nodes(
        pf.vfs[1] for pf in host.pfs
    )


def test_bundle_never_shrinks_to_the_rails_that_have_vfs(node):
    """One rank with fewer rails than its peers hangs the job with no error."""
    host = node.build(hosts.rail_host, vfs=2)
    kubelet = node.start(config(sriov(allocation="bundle")))
    kubelet.wait_for(VFS, healthy=2)
    host.pfs[1].set_num_vfs(0)
    node.wait_until_withdrawn(VFS)


def test_init_containers_devices_are_allocated_twice(node):
    node.build(hosts.rail_host, vfs=2)
    kubelet = node.start()
    kubelet.wait_for(VFS)
    init, main = Container({VFS: 1}, "init", "init"), Container({VFS: 2})
    kubelet.run([init, main])
    assert verbs_in(init.got) < verbs_in(main.got)
    assert [device["rail"] for device in main.rdma_devices()] == ["1", "2"]


@pytest.mark.parametrize("seed", [1, 2])
def test_no_vf_has_two_holders_and_spread_finds_different_rails(node, seed):
    """Pools whose selectors overlap, under a random run of pods."""
    chance = random.Random(seed)
    host = node.build(hosts.rail_host, rails=4)
    for pf in host.pfs:
        pf.set_num_vfs(chance.randint(5, 8))

    def ranges(text):
        return {"pfNames": [f"{pf.netdev}#{text}" for pf in host.pfs]}

    pools = [
        sriov("a/bundle", allocation="bundle", rails=["1", "3"], selectors=ranges("0-1")),
        sriov("a/pack", allocation="pack", selectors=ranges("1-2")),
        sriov(VFS),
    ]
    kubelet = node.start(config(*pools), seed=seed)
    node.wait_until_ready()
    held, admitted = {}, collections.Counter()
    for _ in range(120):
        name = chance.choice(["a/bundle", "a/pack", VFS, VFS])
        size = 1 if name == "a/bundle" else chance.randint(1, 5)
        free = set(kubelet.resources[name].healthy).difference(*(p.ids(name) for p in kubelet.pods))
        if len(free) < size:
            with pytest.raises(AdmissionError):
                kubelet.admit({name: size})
            for pod in chance.sample(kubelet.pods, min(2, len(kubelet.pods))):
                kubelet.delete(pod)
                del held[pod.name]
            continue
        pod = kubelet.admit({name: size})
        nodes = verbs_in(pod.main.answers[name])
        assert len(nodes) == (2 if name == "a/bundle" else size)
        assert nodes.isdisjoint(set().union(*held.values()))
        held[pod.name] = nodes
        admitted[name] += 1
        if name == VFS:
            possible = min(size, len(set(rails_of(host, free))))
            assert len(set(rails_of(host, pod.ids(VFS)))) == possible
    assert len(admitted) == 3 and min(admitted.values()) >= 5
