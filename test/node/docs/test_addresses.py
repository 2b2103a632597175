"""The examples of docs/addresses.md."""

import json
import re
from pathlib import Path

from chart import helm, needs_helm
from cni import fixtures, network
from cni.own_ipam import become

runtime, host = fixtures.runtime, fixtures.host

PROJECT = Path(__file__).parents[3]
PAGE = (PROJECT / "docs/addresses.md").read_text()


def test_each_example_gives_the_addresses_that_follow_it(runtime, host):
    runtime.sandbox.ip("link add node0 type veth", "addr add 192.0.2.7/24 dev node0")
    become("node1", number=7)
    examples = re.findall(r"```json\n(.*?)```\n\n(.*?)\n\n", PAGE + "\n", re.S)
    pod = runtime.pod()
    for ipam, paragraph in examples:
        config = network(master=host.pfs[0].netdev, ipam=json.loads(ipam))
        pod.add(config)
        assert pod.addresses() == re.findall(r"`([\da-f.:]+/\d+)`", paragraph) != []
        pod.delete(config)
    assert len(examples) == 4


@needs_helm
def test_the_charts_example_gives_the_second_rail_the_next_subnet(tmp_path):
    (values,) = re.findall(r"```yaml\n(.*?)```", PAGE, re.S)
    (tmp_path / "values.yaml").write_text(values)
    text = helm("template", str(PROJECT / "deploy/helm"), "-f", str(tmp_path / "values.yaml"))
    assert "172.18.0.0/15" in text and "172.16.0.0/12" in text
