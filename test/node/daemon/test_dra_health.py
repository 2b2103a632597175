"""The stream in which the kubelet learns how DRA devices are."""

import time

import pytest

import hosts
from apiserver.cluster import start_with_cluster
from apiserver.dra import device_name
from kubelet import GPU, Claim, Container
from kubelet.api import DRA_HEALTH, Client
from kubelet.pools import VFS, config, shared, sriov
from kubelet.wait import DEADLINE

HEALTHY, UNHEALTHY = 1, 2
POOL = f"node1/{VFS}"


def watch(node, service=DRA_HEALTH[0]):
    """Gives each list that arrives, as {(pool, device): (health, message)}."""
    node.kubelet.wait_for_driver()
    assert service in node.kubelet.dra.versions
    client = Client(node.kubelet.dra.endpoint, service)
    for message in client.stream("NodeWatchResources", timeout=DEADLINE):
        assert all(abs(device.updated - time.time()) < DEADLINE for device in message.devices)
        yield {
            (d.identifier.pool, d.identifier.name): (d.health, d.message) for d in message.devices
        }


def start(node, *pools):
    node.build(hosts.rail_host, rails=2, vfs=1)
    return start_with_cluster(node, config(*pools))


def fail_port(node, pf):
    pf.set_port("DOWN")
    node.daemon.rescan()


@pytest.mark.parametrize("service", DRA_HEALTH)
def test_dead_port_is_streamed_with_its_reason(node, service):
    start(node, sriov(api="dra"), shared())
    first, second = ((POOL, device_name(vf)) for vf in node.host.vfs)
    lists = watch(node, service)
    assert next(lists) == {first: (HEALTHY, ""), second: (HEALTHY, "")}
    fail_port(node, node.host.pfs[1])
    now = next(lists)
    assert (now[first], now[second][0]) == ((HEALTHY, ""), UNHEALTHY)
    assert "rail 2" in now[second][1] and "down" in now[second][1]


def test_slot_has_the_health_of_its_function_even_after_its_pool_has_left_dra(node):
    kubelet, _ = start(node, sriov(api="dra", allocation="gpu"))
    claim = Claim({"nic": (VFS, 1)})
    kubelet.run([Container({GPU: [node.host.gpus[1].uuid]}, claims=[claim])])
    node.write_config(config(sriov(allocation="gpu")))
    kubelet.wait_for(VFS)
    slot, lists = (POOL, *claim.devices()), watch(node)
    assert next(lists) == {slot: (HEALTHY, "")}
    fail_port(node, node.host.pfs[1])
    assert next(lists)[slot][0] == UNHEALTHY


@pytest.mark.slow
def test_unchanged_list_is_sent_again(node):
    """The stream's own deadline is below the 30 s after which the kubelet forgets a list."""
    start(node, sriov(api="dra"))
    lists = watch(node)
    assert next(lists) == next(lists)
