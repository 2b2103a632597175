"""VFs that the host's NetworkManager has taken. The lab has the real one, whose files these are."""

import json

import pytest

import hosts
from kubelet.pools import config, shared, sriov

STATES = "proc/1/root/run/NetworkManager/devices"


@pytest.fixture
def host(node):
    host = node.build(hosts.rail_host, rails=2, vfs=2, links=True)
    for function in host.pfs + host.vfs:
        host.tree.write(f"{STATES}/{function.netdevs[0].ifindex}", "[device]\n")
    return host


def manage(host, *functions):
    for function in functions:
        state = "[device]\nmanaged=true\nconnection-uuid=769df338-1d47-3853-832a-19b8c20ebd15\n"
        host.tree.write(f"{STATES}/{function.netdevs[0].ifindex}", state)


def verdicts(node, *pools):
    node.write_config(config(*pools))
    checks = json.loads(node.command("doctor", "--json").stdout)["checks"]
    return [(each["status"], each["message"]) for each in checks if each["id"] == "network-manager"]


def test_doctor_warns_before_and_after_a_vf_gets_an_address(node, host, sandbox):
    manage(host, *host.pfs)
    assert [status for status, _ in verdicts(node, sriov())] == ["ok"]

    manage(host, *host.vfs[1:])
    sandbox.ip(f"addr add 192.0.2.9/24 dev {host.vfs[2].netdev} valid_lft 600 preferred_lft 600")
    ((status, message),) = verdicts(node, sriov())
    assert status == "warn" and "manages 3 VFs" in message and "as 1 have" in message
    assert host.vfs[1].address in message


def test_a_vf_that_no_pool_wants_is_the_hosts_business(node, host):
    manage(host, host.pfs[0].vfs[0])
    others = sriov(selectors={"pfNames": [f"{host.pfs[0].netdev}#1", host.pfs[1].netdev]})
    for pool in (others, sriov(rails=["2"])):
        assert [status for status, _ in verdicts(node, pool)] == ["ok"]
    assert verdicts(node, shared()) == []


def test_nothing_is_said_of_a_host_without_it(node):
    node.build(hosts.rail_host)
    assert verdicts(node, sriov()) == []


def test_the_reason_for_leaving_a_vf_out_names_who_addressed_it(node, host, sandbox):
    taken, by_hand = host.vfs[:2]
    manage(host, taken)
    sandbox.ip(*(f"addr add 192.0.2.9/24 dev {vf.netdev}" for vf in (taken, by_hand)))
    node.write_config(config(sriov()))
    reasons = {each["id"]: each["reason"] for each in node.inspect()["pools"][0]["excluded"]}
    assert "NetworkManager" in reasons[taken.id] and "pciAddresses" not in reasons[taken.id]
    assert "NetworkManager" not in reasons[by_hand.id] and "pciAddresses" in reasons[by_hand.id]
