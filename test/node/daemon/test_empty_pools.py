"""A configured pool with no devices is reported with the one cause to act on."""

import json

import pytest

import hosts
from kubelet.pools import ETH, VFS, config, rail, shared, sriov

WRONG_VENDOR = {"vendors": ["8086"]}
VENDOR = 'is left out: vendor 15b3 is not in "vendors"'


def verdicts(node):
    checks = json.loads(node.command("doctor", "--json").stdout)["checks"]
    return [(c["subject"], c["status"], c["message"]) for c in checks if c["id"] == "pool"]


def three_rails(root):
    """Rail 3 has no VFs."""
    host = hosts.rail_host(root, rails=3, vfs=2)
    host.pfs[2].set_num_vfs(0)
    host.add_plain_nic("01:00.0")
    return host


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (
            {"allocation": "bundle", "rails": ["1", "2"], "selectors": WRONG_VENDOR},
            f"0000:20:00.2 on rail 1 {VENDOR}",
        ),
        ({"rails": ["2"], "selectors": WRONG_VENDOR}, f"0000:3c:00.2 on rail 2 {VENDOR}"),
        (
            {"allocation": "gpu", "selectors": {"pfNames": ["ens2f0np0"], **WRONG_VENDOR}},
            f"0000:3c:00.2 on rail 2 {VENDOR}",
        ),
        ({"selectors": {"pfNames": ["ens3f0np0"]}}, "0000:58:00.0 on rail 3 has no VFs"),
        ({"allocation": "bundle", "rails": ["1", "3"]}, "0000:58:00.0 on rail 3 has no VFs"),
        ({"selectors": {"devices": ["1021"]}}, 'left out: device ID 101e is not in "devices"'),
        ({"selectors": {"pciAddresses": ["0000:58:00.0"]}}, 'is not in "pciAddresses"'),
        ({"rails": ["7"]}, "this node has no rail 7"),
        ({"mode": "hostdev", "rails": ["1"]}, "rail 1 is left out: it is a PF that has VFs"),
        ({"mode": "shared", "selectors": WRONG_VENDOR}, f"0000:20:00.0 on rail 1 {VENDOR}"),
    ],
)
def test_doctor_and_the_warning_give_the_cause(node, keys, cause):
    node.build(three_rails)
    node.write_config(config(sriov() | keys))
    [(subject, status, message)] = verdicts(node)
    assert (subject, status) == (VFS, "warn" if "has no VFs" in cause else "fail")
    assert cause in message
    [warning] = node.inspect()["warnings"]
    assert warning.startswith(f"{VFS} has no devices: ") and cause in warning


def test_a_pool_that_an_earlier_one_leaves_nothing(node):
    node.build(hosts.rail_host, vfs=1)
    node.write_config(config(sriov(), sriov("a/late")))
    [(subject, _, message)] = verdicts(node)
    assert subject == "a/late" and f"the earlier pool {VFS} has it" in message


def test_a_listed_rail_without_its_pf(node):
    node.build(hosts.rail_host, vfs=1)
    rails = [{"name": "a", "selectors": {"pfNames": ["nothing0"]}}]
    node.write_config(config(sriov(rails=["a"]), rails=rails))
    assert "rail a has no PF: no PF matches its selectors" in verdicts(node)[0][2]


def test_vfs_that_are_still_to_be_made_are_only_a_warning(node):
    host = node.build(hosts.rail_host)
    node.write_config(config(sriov(), rails=[rail("1", host.pfs[0], numVfs=2)]))
    assert [status for _, status, _ in verdicts(node)] == ["warn"]


WRITTEN_OUT = config(
    sriov(),
    shared(ETH, selectors={"linkTypes": ["ether"]}),
    shared("rdma/rdma_shared_device_ib", selectors={"linkTypes": ["infiniband"]}),
)


@pytest.mark.parametrize(
    "document", [None, {"periodicUpdateInterval": 60}, WRITTEN_OUT], ids=["none", "no pools", "all"]
)
def test_empty_default_pools_are_no_fault(node, document):
    node.build(hosts.rail_host)
    if document:
        node.write_config(document)
    assert verdicts(node) == node.inspect()["warnings"] == []


def test_pools_that_only_look_like_the_default_ones_are_reported(node):
    node.build(hosts.rail_host)
    node.write_config(config(sriov("a/mine"), *WRITTEN_OUT["pools"][1:]))
    assert "a/mine" in [subject for subject, _, _ in verdicts(node)]


def test_the_log_and_the_metric_give_the_cause_until_it_is_mended(node):
    node.build(hosts.rail_host, vfs=1)
    kubelet = node.start(config(sriov(allocation="bundle", rails=["1"], selectors=WRONG_VENDOR)))
    node.daemon.wait_for_log(f"(?i)warn.*{VFS} has no devices: .*{VENDOR}")
    node.daemon.wait_for_metric("rdma_pool_empty", 1, resource=VFS)
    [(labels, _)] = node.daemon.samples("rdma_pool_empty")
    assert "vendor 15b3 is not in" in labels["cause"]
    node.write_config(config(sriov()))
    kubelet.wait_for(VFS, healthy=2)
    assert not node.daemon.samples("rdma_pool_empty")


def test_a_fault_names_its_rail(node):
    host = node.build(hosts.rail_host, vfs=1)
    host.pfs[1].set_port("DOWN")
    pools = [sriov(allocation="gpu"), shared(rails=["1", "2"])]
    node.start(config(*pools))
    fault = f"rail 2: {host.pfs[1].address} has its port down"
    for pool in node.inspect()["pools"]:
        assert {device.get("reason") for device in pool["devices"]} - {None} == {fault}
        node.daemon.wait_for_log(f"{pool['resourceName']} offers .*{fault}")
