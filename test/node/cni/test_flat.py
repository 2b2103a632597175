"""What an ordinary pod pays for `"attach": "pod"` does not grow with the node. Nothing is timed."""

import collections
import re
import subprocess

import pytest

from cni import JOURNAL, StandInDaemon, fixtures, network, unit, write_checkpoint
from cni.daemon import CHECKPOINT

runtime, host = fixtures.runtime, fixtures.host
pytestmark = pytest.mark.needs("strace")

VFS = "nvidia.com/sriovlegacy"
CHAINED = network(attach="pod")


def traced(pod, verb, *options):
    call = pod.invocation(verb, CHAINED, ifname="eth0")
    call["args"][:0] = ["strace", "-qq", *options]
    return subprocess.run(**call, capture_output=True, timeout=120)


def calls_of(pod, verb):
    """By name. Those that take memory are among them."""
    done = traced(pod, verb)
    assert done.returncode == 0, done.stdout
    return collections.Counter(re.findall(r"^(\w+)\(", done.stderr.decode(), re.MULTILINE))


def test_other_pods_cost_only_the_reading_of_the_checkpoint(runtime):
    pod = runtime.pod()
    write_checkpoint({}, [VFS])
    alone = {verb: calls_of(pod, verb) for verb in ("ADD", "DEL")}

    held = {f"uid{n}": {VFS: [f"0000:{n:02x}:00.{vf}" for vf in range(8)]} for n in range(250)}
    for folder in ("attachments", "copies", "claims"):
        (JOURNAL / folder).mkdir(parents=True)
    for uid, resources in held.items():
        for folder in ("attachments", "copies"):
            (JOURNAL / folder / f"{uid}:eth0").touch()
        for device in resources[VFS]:
            (JOURNAL / "claims" / device).symlink_to(f"{uid}:eth0")
    foreign = {"example.com/gpu-memory": [f"GPU-7d8429d5-memory-{n}" for n in range(40000)]}
    write_checkpoint(held | {"other": foreign})

    assert calls_of(pod, "DEL") == alone["DEL"]
    more = calls_of(pod, "ADD") - alone["ADD"]
    assert list(more) == ["read"] and more["read"] <= CHECKPOINT.stat().st_size / 32768 + 1


def test_del_finds_the_claims_of_an_add_that_was_killed_before_its_record(runtime, host):
    pod, before = runtime.pod(), runtime.state()
    write_checkpoint({pod.uid: {VFS: ["0"]}}, [VFS])
    vfs = {str(n): pf.vfs[0] for n, pf in enumerate(host.pfs, 1)}
    with StandInDaemon(unit(VFS, vfs, network={"name": "rails"})):
        last = JOURNAL / "claims" / vfs["3"].address
        traced(pod, "ADD", "-P", last, "-e", "inject=?symlink,symlinkat:signal=KILL")
    assert f"rdma-cni/claims/{vfs['1'].address}" in runtime.files()
    assert not (JOURNAL / "attachments").exists()
    pod.delete(CHAINED, ifname="eth0")
    assert runtime.state() == before
