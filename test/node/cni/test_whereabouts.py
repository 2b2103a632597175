"""The real whereabouts, on a real API server, for pods with eight rails."""

import contextlib
import json
import re
import subprocess
import time
from pathlib import Path

import pytest

import hosts
from apiserver import new_server
from apiserver.access import ACCOUNT_DIR, Access
from cni import fixtures, network
from kubelet.daemon import peer

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not peer("whereabouts"), reason="RDMA_PEERS names no folder with whereabouts"
    ),
    pytest.mark.skipif(
        not Path("/proc/thread-self/children").exists(), reason="/proc lists no children"
    ),
]
runtime = fixtures.runtime

GROUP = "whereabouts.cni.cncf.io"
POOLS, RESERVATIONS = "IPPool", "OverlappingRangeIPReservation"
RAILS, PODS, MOST_KIB = 8, 3, 20 * 1024


def collection(kind):
    return f"/apis/{GROUP}/v1alpha1/namespaces/kube-system/{kind.lower()}s"


def define(server, kind):
    plural = f"{kind.lower()}s"
    anything = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1alpha1", "served": True, "storage": True, "schema": anything}
    names = {"kind": kind, "plural": plural}
    spec = {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [version]}
    definition = {"metadata": {"name": f"{plural}.{GROUP}"}, "spec": spec}
    server.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
    server.wait_for(plural, lambda: server.request("GET", collection(kind))[0] == 200)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with new_server(tmp_path_factory) as started:
        define(started, POOLS)
        define(started, RESERVATIONS)
        yield started


@pytest.fixture
def ipam(server, runtime):
    """One range for all rails, with the server's port relayed into the sandbox."""
    (runtime.bin / "whereabouts").symlink_to(peer("whereabouts"))
    config = json.loads(server.kubeconfig.read_text())
    with Access("", server.ca, server.dial) as access:
        config["clusters"][0]["cluster"] = {
            "server": f"https://127.0.0.1:{access.port}",
            "certificate-authority": str(ACCOUNT_DIR / "ca.crt"),
        }
        config["contexts"][0]["context"]["namespace"] = "kube-system"
        kubeconfig, defaults = (runtime.sandbox.scratch / name for name in ("kube", "defaults"))
        kubeconfig.write_text(json.dumps(config))
        defaults.write_text(
            json.dumps({"kubernetes": {"kubeconfig": str(kubeconfig)}, "log_level": "error"})
        )
        yield {"type": "whereabouts", "range": "10.201.0.0/16", "configuration_path": str(defaults)}


def anonymous_kib(pid):
    """Of a process and all below it."""
    total = 0
    with contextlib.suppress(OSError):
        total += sum(
            map(int, re.findall(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text()))
        )
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            total += anonymous_kib(child)
    return total


def call_together(pods, verb, config):
    """The calls' outputs, and the most memory that one had. Go sizes itself for a GPU node."""
    processes, peak = [], 0
    for pod in pods:
        call = pod.invocation(verb, config, GOMAXPROCS="128")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        processes.append(subprocess.Popen(call["args"], env=call["env"], **pipes))
        with processes[-1].stdin as stdin:
            stdin.write(call["input"])
    while running := [each.pid for each in processes if each.poll() is None]:
        peak = max(peak, *map(anonymous_kib, running))
        time.sleep(0.02)
    outputs = []
    for process in processes:
        with process:
            outputs.append(process.stdout.read())
        assert process.returncode == 0, outputs[-1]
    return outputs, peak


def test_pods_that_start_together_get_unique_reserved_addresses(server, runtime, ipam):
    host = runtime.build(hosts.rail_host, rails=RAILS, gpus=False)
    rails = [{"rail": str(n), "master": pf.netdev} for n, pf in enumerate(host.pfs, 1)]
    config, before = network(ipam=ipam, rails=rails), runtime.state()
    pods = [runtime.pod(f"pod{number}") for number in range(PODS)]

    def stored():
        [pool] = server.get(collection(POOLS))["items"]
        reservations = server.get(collection(RESERVATIONS))["items"]
        holders = {each["metadata"]["name"]: each["spec"]["podref"] for each in reservations}
        return len(pool["spec"]["allocations"]), holders

    outputs, add_peak = call_together(pods, "ADD", config)
    given = {
        ip["address"].split("/")[0]: f"default/{pod.name}"
        for pod, output in zip(pods, outputs, strict=True)
        for ip in json.loads(output)["ips"]
    }
    assert len(given) == RAILS * PODS and stored() == (len(given), given)

    _, del_peak = call_together(pods, "DEL", config)
    runtime.sweep()
    assert stored() == (0, {}) and runtime.state() == before
    print(f"peak of one call: ADD {add_peak} KiB, DEL {del_peak} KiB")
    assert 2048 < add_peak <= MOST_KIB and del_peak <= MOST_KIB
