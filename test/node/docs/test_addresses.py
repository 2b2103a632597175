"""The examples of docs/reference/addresses.md."""

import json
import re
from pathlib import Path

import yaml

from chart import WITH_MULTUS, examples, needs_helm, render
from cni import fixtures, network
from cni.own_ipam import become

runtime, host = fixtures.runtime, fixtures.host

PROJECT = Path(__file__).parents[3]
PAGE = (PROJECT / "docs/reference/addresses.md").read_text()


def test_each_example_gives_the_addresses_that_follow_it(runtime, host):
    runtime.sandbox.ip("link add node0 type veth", "addr add 192.0.2.7/24 dev node0")
    become("node1", number=7)
    shown = re.findall(r"```json\n(.*?)```\n\n(.*?)\n\n", PAGE + "\n", re.S)
    pod = runtime.pod()
    for ipam, paragraph in shown:
        config = network(master=host.pfs[0].netdev, ipam=json.loads(ipam))
        pod.add(config)
        assert pod.addresses() == re.findall(r"`([\da-f.:]+/\d+)`", paragraph) != []
        pod.delete(config)
    assert len(shown) == 4


@needs_helm
def test_the_charts_example_gives_the_second_rail_the_next_subnet():
    (values,) = [each for each in examples("yaml") if "routed: true" in each]
    (network,) = render(WITH_MULTUS, **yaml.safe_load(values)).networks.values()
    assert network["rails"][1]["ipam"]["ranges"][0]["subnet"] == "172.18.0.0/15"
    assert network["routes"] == [{"dst": "172.16.0.0/12"}]
