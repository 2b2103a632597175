"""A misspelt key must not put a tenant on the wrong network."""

import pytest

from cni import StandInDaemon, fixtures, network, unit, write_checkpoint

runtime, host = fixtures.runtime, fixtures.host

MISSPELT = {
    "vlna": "vlan",
    "vlan_id": "vlan",
    "VlanProtocol": "vlanProto",
    "p_key": "pkey",
    "spoofCheck": "spoofchk",
    "trusted": "trust",
    "rdmaIsolaton": "rdmaIsolation",
    "maxTxRate": "max_tx_rate",
    "trunks": "trunk",
    "brigde": "bridge",
    "rials": "rails",
}


def test_near_miss_fails_the_add_before_anything_changes(runtime, host):
    pod, before = runtime.pod(), runtime.state()
    for key, meant in MISSPELT.items():
        error = pod.refusal(network(deviceID=host.vfs[0].address, **{key: [200]}))
        assert error.code == 7 and f'unknown key "{key}"; did you mean "{meant}"?' in error.message
    assert runtime.state() == before


def test_near_miss_is_found_behind_many_other_keys_and_inside_rails(runtime, host):
    pod, device = runtime.pod(), {"deviceID": host.vfs[0].address}
    notes = {f"comment{number}": 1 for number in range(40)}
    for keys in (notes | {"vlna": 200}, {"rails": [{"rail": "1", "vlna": 200}]}):
        assert 'did you mean "vlan"' in pod.refusal(network(**device, **keys)).message


def test_near_miss_in_a_pools_network(runtime, host):
    pod = runtime.pod()
    write_checkpoint({pod.uid: {"a/b": ["0"]}}, networked=["a/b"])
    with StandInDaemon(unit("a/b", {"1": host.vfs[0]}, network={"vlna": 200})):
        error = pod.refusal(network(attach="pod"), ifname="eth0")
    assert 'the network of a/b: unknown key "vlna"' in error.message


@pytest.mark.parametrize("keys", [{"type": "host-device", "vlna": 200}, {"vlna": None, "mut": 1}])
def test_other_types_and_other_keys_still_pass(runtime, host, keys):
    pod = runtime.pod()
    pod.add(network(device=host.vfs[0].netdev, **keys))
    assert "net1" in pod.links()


def test_pod_that_an_earlier_release_attached_is_still_checked_and_deleted(runtime, host):
    pod, before, config = runtime.pod(), runtime.state(), network(deviceID=host.vfs[0].address)
    config |= {"prevResult": pod.add(config), "vlna": 200}
    pod.call("CHECK", config)
    pod.delete(config)
    assert runtime.state() == before
