"""The device plugins' rows: start-up, memory, idling and Allocate."""

import contextlib
import functools
import os
import select
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hosts
from kubelet import DAEMON, Daemon, inotify, peer
from kubelet.api import DEVICE_PLUGIN, Client, message_types
from kubelet.daemon import METRICS_PORT, encode_config
from kubelet.pools import config, sriov
from kubelet.watcher import dial

from .cpu import process_seconds, wait_until_idle
from .place import BUILD, RAILS, progress, sandbox_with_disk
from .report import Row, at_least, at_most, in_turns, median_ms, ratio

SMALL, LARGE = 13 * RAILS, 127 * RAILS
REGISTRY = Path("/var/lib/kubelet/plugins_registry")
START_TIMEOUT = 180
ALLOCATE_CALLS = 500
RESCAN_PERIOD = 600  # seconds, by default
PEER_SELECTORS = {"vendors": ["15b3"], "devices": ["101e"], "isRdma": True}
PEER_CONFIG = {"resourceList": [{"resourceName": "vfs", "selectors": PEER_SELECTORS}]}


class Plugin:
    """A plugin, and a client that leaves answers undecoded so as to add little of its own."""

    def __init__(self, command: list[str | Path], folder: Path, vf_count: int | None) -> None:
        self.daemon = Daemon(command, folder)
        self._vf_count = vf_count
        self._connection = contextlib.ExitStack()

    def start(self) -> float:
        """The seconds from exec to the first device list."""
        before = set(REGISTRY.iterdir())
        watch = inotify.watch(REGISTRY, inotify.ENTRIES_CHANGED)
        self._connection.callback(os.close, watch)
        began = time.perf_counter()
        self.daemon.start()
        while not (sockets := {p for p in REGISTRY.glob("[!.]*") if p not in before}):
            self.daemon.check_alive()
            if time.perf_counter() - began > START_TIMEOUT:
                raise TimeoutError(f"{self.daemon.command[0]} made no socket:\n{self.daemon.log}")
            if select.select([watch], [], [], 1)[0]:
                os.read(watch, 4096)
        [socket] = sockets
        dial(socket, 10)
        self._client = Client(socket, DEVICE_PLUGIN)
        self._stream = self._client.channel.unary_stream(f"/{DEVICE_PLUGIN}/ListAndWatch")(b"")
        first_list = next(self._stream)
        seconds = time.perf_counter() - began
        self._connection.callback(socket.unlink, missing_ok=True)
        self._connection.callback(self._client.close)
        self._check(first_list)
        return seconds

    def _check(self, first_list: bytes) -> None:
        if self._vf_count is not None:
            devices = message_types(DEVICE_PLUGIN, "ListAndWatch")[1].FromString(first_list).devices
            if sum(device.health == "Healthy" for device in devices) != self._vf_count:
                raise RuntimeError(f"{self.daemon.command[0]} did not list {self._vf_count} VFs")

    def stop(self) -> None:
        if self.daemon.running:
            self.daemon.kill()
        self._connection.close()

    def restart(self) -> float:
        self.stop()
        return self.start()

    def allocate(self, requests: Iterator[bytes]) -> float:
        call = self._client.channel.unary_unary(f"/{DEVICE_PLUGIN}/Allocate")
        request = next(requests)
        began = time.perf_counter()
        call(request)
        return time.perf_counter() - began

    def cpu_seconds(self) -> float:
        return process_seconds(self.daemon.pid)

    def rescan(self) -> float:
        """The processor seconds that it takes, up to the first second that is quiet again."""
        began = self.cpu_seconds()
        self.daemon.rescan()
        time.sleep(1)
        return wait_until_idle(self.daemon.pid, 1) - began

    def resident_mib(self) -> float:
        return self.daemon.status_kib("VmRSS") / 1024


@contextlib.contextmanager
def plugins_on(vf_count: int) -> Iterator[tuple[Any, dict[str, Plugin]]]:
    """Ours has its own format and metrics on, which is the most work that it does."""
    with sandbox_with_disk() as sandbox, contextlib.ExitStack() as undo:
        host = sandbox.host(
            hosts.rail_host, rails=RAILS, vfs=vf_count // RAILS, mount=True, links=True
        )
        REGISTRY.mkdir()
        ours, theirs = sandbox.scratch / "ours/config.json", sandbox.scratch / "peer.json"
        ours.parent.mkdir()
        ours.write_bytes(encode_config(config(sriov())))
        theirs.write_bytes(encode_config(PEER_CONFIG))
        commands: dict[str, list[str | Path]] = {
            "ours": [
                DAEMON,
                f"--config-file={ours}",
                f"--metrics-address=127.0.0.1:{METRICS_PORT}",
            ],
            "floor": [BUILD / "bench/floor", f"unix:{REGISTRY}/floor.sock"],
        }
        if program := peer("sriovdp"):
            commands["peer"] = [program, f"--config-file={theirs}", "-logtostderr"]
        plugins = {
            side: Plugin(command, sandbox.scratch, None if side == "floor" else vf_count)
            for side, command in commands.items()
        }
        for plugin in plugins.values():
            undo.callback(plugin.stop)
        yield host, plugins


def allocate_requests(host: Any) -> Iterator[bytes]:
    """One VF of each rail, and other VFs each time."""
    request = message_types(DEVICE_PLUGIN, "Allocate")[0]
    while True:
        for vfs in zip(*(pf.vfs for pf in host.pfs), strict=True):
            ids = [vf.address for vf in vfs]
            yield request(container_requests=[{"device_ids": ids}]).SerializeToString()


@dataclass
class Figures:
    """Each by side: ours, peer or floor."""

    start_ms: dict[str, float]
    allocate_ms: dict[str, float]
    idle_percent: dict[str, float]
    resident_mib: dict[str, float]


def idle_percent(
    plugins: dict[str, Plugin], seconds: int, rescan_seconds: float
) -> dict[str, float]:
    """No window of a bearable length takes in our periodic rescan, so its share is added."""
    progress(f"idling for {seconds} s")
    before = {side: each.cpu_seconds() for side, each in plugins.items()}
    time.sleep(seconds)
    shares = {side: (each.cpu_seconds() - before[side]) / seconds for side, each in plugins.items()}
    shares["ours"] += rescan_seconds / RESCAN_PERIOD
    return {side: 100 * share for side, share in shares.items()}


def measure(vf_count: int, rounds: int, idle_seconds: int) -> Figures:
    progress(f"device plugins on {vf_count} VFs")
    with plugins_on(vf_count) as (host, plugins):
        starts = in_turns(rounds, {side: each.restart for side, each in plugins.items()})
        calls = {
            side: functools.partial(each.allocate, allocate_requests(host))
            for side, each in plugins.items()
        }
        allocations = in_turns(ALLOCATE_CALLS, calls)

        rescan_seconds = plugins["ours"].rescan()  # memory peaks once two snapshots have met
        idle = idle_percent(plugins, idle_seconds, rescan_seconds) if idle_seconds else {}
        resident = {side: each.resident_mib() for side, each in plugins.items()}
    return Figures(median_ms(starts), median_ms(allocations), idle, resident)


def _gain(figures: dict[str, float]) -> float | None:
    return ratio(figures.get("peer"), figures["ours"])


def rows(rounds: int, idle_seconds: int) -> Iterator[Row]:
    small = measure(SMALL, rounds, 0)
    large = measure(LARGE, rounds, idle_seconds)
    sizes = ((SMALL, small, 8), (LARGE, large, 9))

    target = at_least("10 times faster", _gain(small.start_ms), 10)
    yield Row.of(f"Start to first device list, {SMALL} VFs", "ms", small.start_ms, target)
    growth = large.start_ms["ours"] / small.start_ms["ours"]
    target = at_most(f"at most 11 times ours at {SMALL} VFs (is {growth:.1f})", growth, 11)
    yield Row.of(f"Start to first device list, {LARGE:,} VFs", "ms", large.start_ms, target)
    for count, figures, limit in sizes:
        target = at_most(f"{limit} MiB", figures.resident_mib["ours"], limit)
        yield Row.of(f"Resident memory, {count:,} VFs", "MiB", figures.resident_mib, target)
    target = at_most("under 0.1 %", large.idle_percent.get("ours"), 0.1)
    yield Row.of(f"Idle, share of a core, {LARGE:,} VFs", "%", large.idle_percent, target)
    for count, figures, _ in sizes:
        target = at_least("no slower", _gain(figures.allocate_ms), 1)
        yield Row.of(f"`Allocate` of 8 VFs out of {count:,}", "ms", figures.allocate_ms, target)
