"""What a pod that holds nothing of ours costs, on a small or empty node and on a full one."""

import contextlib
import functools
import json
import shutil
import subprocess
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cni
import hosts
from cni.daemon import CHECKPOINT
from kubelet import DAEMON, Daemon, Node, wait_until
from kubelet.daemon import encode_config
from kubelet.pools import VFS, config, sriov

from .cpu import process_seconds, wait_until_idle
from .place import BUILD, CHAINED, PODS, RAILS, progress, sandbox_with_disk
from .report import Row, in_turns, median_ms, within

FEW_VFS, MANY_VFS = 16, 4000
VETHS = 100
FOREIGN_IDS = 40000


def _host_of_16_rails(root: Path, vfs: int) -> Any:
    """Each rail has a PCI domain, since one has too few addresses."""
    host = hosts.Host(root)
    for rail in range(1, 17):
        via = hosts.behind(f"{rail:04x}:10:01.0", 1)
        host.add_pf(f"{rail:04x}:14:00.0", via=via, netdev=f"ens{rail}f0np0", total_vfs=vfs // 16)
    for pf in host.pfs:
        pf.set_num_vfs(vfs // 16)
    return host


def _start_apart(sandbox: Any, vfs: int, undo: contextlib.ExitStack) -> int:
    """A daemon with a host and folders of its own. Gives its process ID."""
    host, folder = sandbox.host(_host_of_16_rails, vfs=vfs), sandbox.scratch / str(vfs)
    (folder / "plugins_registry").mkdir(parents=True)
    (folder / "config.json").write_bytes(encode_config(config(sriov())))
    paths = {
        "host-root": host.root,
        "config-file": folder / "config.json",
        "kubelet-root": folder,
        "state-dir": folder / "state",
    }
    daemon = Daemon([DAEMON, *(f"--{flag}={path}" for flag, path in paths.items())], folder)
    daemon.start()
    undo.callback(daemon.close)
    wait_until(lambda: any(folder.glob("plugins_registry/*.sock")), "the daemon's socket")
    return daemon.pid


def veth_rows() -> Iterator[Row]:
    """Both daemons hear the same events. What each spends in as long a silence is taken off."""
    progress(f"veths beside {FEW_VFS} and {MANY_VFS:,} VFs")
    with sandbox_with_disk() as sandbox, contextlib.ExitStack() as undo:
        sandbox.add_netns("pod")
        sizes = {"floor": FEW_VFS, "ours": MANY_VFS}
        pids = {side: _start_apart(sandbox, vfs, undo) for side, vfs in sizes.items()}

        def reading() -> dict[str, float]:
            return {side: process_seconds(pid) for side, pid in pids.items()}

        for pid in pids.values():
            wait_until_idle(pid, 3)
        start, began = reading(), time.monotonic()
        for _ in range(VETHS):
            sandbox.ip("link add cali0 type veth peer eth0 netns pod")
            sandbox.ip("link set cali0 up")
            sandbox.ip("link del cali0")
        time.sleep(1)
        busy = reading()
        time.sleep(time.monotonic() - began)
        idle = reading()
    ms = {side: 1000 * (2 * busy[side] - start[side] - idle[side]) / VETHS for side in pids}
    work = f"Daemon CPU for an unrelated veth, {MANY_VFS:,} VFs (floor: {FEW_VFS})"
    yield Row.of(work, "ms", ms, within(1.5, ms))


def _timed(**invocation: Any) -> float:
    began = time.perf_counter()
    subprocess.run(**invocation, capture_output=True, check=True)
    return time.perf_counter() - began


def _add_and_delete(pod: Any) -> float:
    return sum(_timed(**pod.invocation(verb, CHAINED, "eth0")) for verb in ("ADD", "DEL"))


def _with_entries(entries: list[Any], offered: dict[str, list[str]]) -> str:
    data = {"PodDeviceEntries": entries or None, "RegisteredDevices": offered}
    return json.dumps({"Data": data, "Checksum": 0}, separators=(",", ":"))


def _attach_one_pod(sandbox: Any, runtime: Any) -> tuple[Any, str]:
    """Its entry in the checkpoint, and its record. The daemon is gone afterwards."""
    with Node(sandbox) as node:
        node.show_logs = False
        node.host = runtime.build(hosts.rail_host, rails=RAILS, vfs=1)
        kubelet = node.start(config(sriov(allocation="bundle", network={"name": "rails"})))
        holder = runtime.pod("holder", **kubelet.admit({VFS: 1}).identity)
        holder.add(CHAINED, ifname="eth0")
    [entry] = json.loads(CHECKPOINT.read_text())["Data"]["PodDeviceEntries"]
    return entry, (cni.JOURNAL / "attachments/id-holder:eth0").read_text()


def _copy_pod(number: int, entry: Any, record: str) -> Any:
    container_id = uuid.uuid4().hex * 2
    for folder in ("attachments", "copies"):
        path = cni.JOURNAL / folder / f"{container_id}:eth0"
        path.write_text(record.replace("id-holder", container_id))
    for rail in range(RAILS):
        (cni.JOURNAL / f"claims/0001:{number:02x}:00.{rail}").symlink_to(f"{container_id}:eth0")
    return entry | {"PodUID": str(uuid.uuid4()), "DeviceIDs": {"-1": [f"bundle-{number}"]}}


def neighbour_rows(rounds: int) -> Iterator[Row]:
    progress(f"an ordinary pod beside {PODS} RDMA pods")
    with sandbox_with_disk() as sandbox:
        runtime = cni.Runtime(sandbox)
        entry, record = _attach_one_pod(sandbox, runtime)
        entries = [entry, *(_copy_pod(number, entry, record) for number in range(1, PODS))]
        offered = {VFS: [f"bundle-{number}" for number in range(PODS)]}
        checkpoints = {"ours": _with_entries(entries, offered), "floor": _with_entries([], offered)}
        shutil.move(cni.JOURNAL, cni.JOURNAL.with_name("ours"))
        cni.JOURNAL.with_name("floor").mkdir()
        pod = runtime.pod("ordinary")

        def on_node(side: str) -> float:
            CHECKPOINT.write_text(checkpoints[side])
            cni.JOURNAL.with_name(side).rename(cni.JOURNAL)
            seconds = _add_and_delete(pod)
            cni.JOURNAL.rename(cni.JOURNAL.with_name(side))
            return seconds

        sides = {side: functools.partial(on_node, side) for side in checkpoints}
        ms = median_ms(in_turns(5 * rounds, sides))
    work = f"An ordinary pod's ADD and DEL beside {PODS} RDMA pods (floor: beside none)"
    yield Row.of(work, "ms", ms, within(1.5, ms))


def foreign_rows(rounds: int) -> Iterator[Row]:
    progress(f"an ordinary pod beside {FOREIGN_IDS:,} foreign IDs")
    resource, gpu = "example.com/gpu-memory", f"GPU-{uuid.uuid4()}"
    ids = [f"{gpu}-memory-{number}" for number in range(FOREIGN_IDS)]
    holder = {"PodUID": str(uuid.uuid4()), "ContainerName": "main", "ResourceName": resource}
    with sandbox_with_disk() as sandbox:
        pod = cni.Runtime(sandbox).pod()
        cni.write_checkpoint({}, [VFS])
        CHECKPOINT.write_text(_with_entries([holder | {"DeviceIDs": {"-1": ids}}], {resource: ids}))
        sides = {
            "ours": lambda: _add_and_delete(pod),
            "floor": lambda: _timed(args=[BUILD / "bench/read_json", CHECKPOINT]),
        }
        ms = median_ms(in_turns(rounds, sides))
    work = f"An ordinary pod's ADD and DEL beside {FOREIGN_IDS:,} foreign IDs (floor: jansson)"
    yield Row.of(work, "ms", ms, within(2, ms))
