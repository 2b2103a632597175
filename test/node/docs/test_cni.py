"""The examples of docs/reference/cni.md."""

import json
import re
from pathlib import Path

from cni import StandInDaemon, fixtures, network, unit

runtime, host = fixtures.runtime, fixtures.host

PAGE = (Path(__file__).parents[3] / "docs/reference/cni.md").read_text()


def test_the_examples_give_the_interfaces_that_the_page_names(runtime, host):
    examples = re.findall(r"```json\n(.*?)```", PAGE, re.S)
    resolved, routed, chained = map(json.loads, examples)
    vfs = {"1": host.pfs[0].vfs[0], "2": host.pfs[1].vfs[0]}
    expected = [
        (resolved, ["net1", "net1r2"]),
        (routed, ["net1", "net1r2"]),
        (network(**chained), ["rdma0", "rdma1"]),
    ]
    pod = runtime.pod()
    with StandInDaemon(unit(resolved["resourceName"], vfs, network=resolved)):
        for config, names in expected:
            pod.add(config)
            assert list(pod.links()) == names and runtime.log == ""
            pod.delete(config)
