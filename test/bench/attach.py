"""The CNI's rows: 8 macvlan rails with source routing, alone and in a burst."""

import functools
import json
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cni
import hosts
from cni import own_ipam
from kubelet import peer

from .place import progress, sandbox_with_disk
from .report import Row, Target, at_least, in_turns, median_ms, ratio, within

RAILS = range(1, 9)
BURST_PODS = 50
BURST_ROUNDS = 3
SYSCTLS = {"arp_ignore": "1", "arp_announce": "2", "rp_filter": "0"}


def peer_plugin(name: str) -> Path:
    """From RDMA_PEERS, else Debian's."""
    return peer(name) or Path(cni.PLUGINS, name)


def _master(rail: int) -> str:
    return f"ens{rail}f0np0"


def _address(rail: int) -> tuple[str, str]:
    return f"10.{rail}.0.5/24", f"10.{rail}.0.1"


def _static(rail: int) -> Any:
    return cni.static(_address(rail))


def _host_local(rail: int) -> Any:
    return cni.host_local(f"10.{rail}.0.0/24")


def _own_ipam(rail: int) -> Any:
    return own_ipam.ranges(
        {"subnet": f"10.{rail}.0.0/24", "nodePrefix": 25, "gatewayIndex": 1}, routed=True
    )


def _call(pod: Any, verb: str, config: Any, ifname: str, program: Path) -> Any:
    """All sides find the same IPAM binaries."""
    folders = ":".join(str(peer_plugin(name).parent) for name in ("static", "host-local"))
    invocation = pod.invocation(verb, config, ifname, CNI_PATH=folders)
    done = subprocess.run(**invocation | {"args": [program]}, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"{program} {verb}: {done.stdout!r} {done.stderr!r}")
    return json.loads(done.stdout or "null")


@dataclass
class Side:
    """add's result goes to delete."""

    add: Callable[[Any], Any]
    delete: Callable[[Any, Any], object]


def _ours(ipam: Callable[[int], Any]) -> Side:
    config = cni.macvlan_rails(map(_master, RAILS), ipam)
    return Side(
        lambda pod: _call(pod, "ADD", config, "net1", cni.PROGRAM),
        lambda pod, result: _call(pod, "DEL", config | {"prevResult": result}, "net1", cni.PROGRAM),
    )


def _peers(ipam: Callable[[int], Any]) -> Side:
    """One network for each rail, attached one after another as Multus does it."""

    def chain(rail: int) -> list[dict[str, Any]]:
        sysctls = {f"net.ipv4.conf.net{rail}.{name}": value for name, value in SYSCTLS.items()}
        network = functools.partial(cni.network, name=f"rail{rail}")
        return [
            network(type="macvlan", master=_master(rail), ipam=ipam(rail)),
            network(type="tuning", sysctl=sysctls),
            network(type="sbr"),
        ]

    def run(pod: Any, verb: str, rail: int, config: dict[str, Any], previous: Any) -> Any:
        config = config | ({"prevResult": previous} if previous else {})
        return _call(pod, verb, config, f"net{rail}", peer_plugin(config["type"]))

    def add(pod: Any) -> dict[int, Any]:
        results: dict[int, Any] = {}
        for rail in RAILS:
            for config in chain(rail):
                results[rail] = run(pod, "ADD", rail, config, results.get(rail))
        return results

    def delete(pod: Any, results: dict[int, Any]) -> None:
        for rail in reversed(RAILS):
            for config in reversed(chain(rail)):
                run(pod, "DEL", rail, config, results[rail])

    return Side(add, delete)


def _floor() -> Side:
    """The kernel's share: no IPAM, sysctls, announcements or journal, and one group delete."""

    def add(pod: Any) -> None:
        create = "link add net{0} link {1} netns {2} group 1 type macvlan mode bridge"
        pod.sandbox.ip(*(create.format(rail, _master(rail), pod.name) for rail in RAILS))
        steps = []
        for rail in RAILS:
            address, gateway = _address(rail)
            steps += [
                f"addr add {address} dev net{rail}",
                f"link set net{rail} up",
                f"rule add from {address.partition('/')[0]} table {100 + rail}",
                f"route add 10.{rail}.0.0/24 dev net{rail} table {100 + rail}",
                f"route add default via {gateway} dev net{rail} table {100 + rail}",
            ]
        pod.ip(*steps)

    return Side(add, lambda pod, _: pod.ip("link del group 1"))


def _timed(work: Callable[..., Any], *columns: Sequence[Any]) -> tuple[float, list[Any]]:
    """Runs work on every pod at once."""
    with ThreadPoolExecutor(len(columns[0])) as executor:
        spread: Any = executor.map if len(columns[0]) > 1 else map
        began = time.perf_counter()
        results = list(spread(work, *columns))
        return time.perf_counter() - began, results


def _cycle(side: Side, pods: Sequence[Any]) -> tuple[float, float]:
    """The seconds of ADD and of DEL. That both did their work is checked outside those."""
    adding, results = _timed(side.add, pods)
    if (len(pods[-1].links()), len(pods[-1].rules()) >= len(RAILS)) != (len(RAILS), True):
        raise RuntimeError(f"ADD left {pods[-1].links()} and {pods[-1].rules()}")
    deleting, _ = _timed(side.delete, pods, results)
    if pods[-1].links():
        raise RuntimeError(f"DEL left {pods[-1].links()}")
    return adding, deleting


def _measure(sides: dict[str, Side], pod_count: int, rounds: int) -> list[dict[str, float]]:
    """The milliseconds of ADD, and of DEL."""
    progress(f"CNI plugins, {pod_count} at once")
    with sandbox_with_disk() as sandbox:
        runtime = cni.Runtime(sandbox)
        runtime.build(hosts.rail_host, rails=len(RAILS))
        own_ipam.become(number=0)

        def on_new_pods(side: Side) -> tuple[float, float]:
            pods = [runtime.pod(f"pod{number}") for number in range(pod_count)]
            seconds = _cycle(side, pods)
            sandbox.ip(*(f"netns del {pod.name}" for pod in pods))
            time.sleep(0.05 + pod_count / 100)  # the kernel ends namespaces in the background
            return seconds

        runs = {name: functools.partial(on_new_pods, side) for name, side in sides.items()}
        cycles = in_turns(rounds, runs)
    return [
        median_ms({name: [cycle[verb] for cycle in each] for name, each in cycles.items()})
        for verb in (0, 1)
    ]


def rows(rounds: int) -> Iterator[Row]:
    sides = {"ours": _ours(_static), "peer": _peers(_static), "floor": _floor()}
    for verb, ms in zip(("ADD", "DEL"), _measure(sides, 1, rounds), strict=True):
        target = at_least("5 times faster", ratio(ms["peer"], ms["ours"]), 5)
        yield Row.of(f"{verb} of {len(RAILS)} macvlan rails", "ms", ms, target)
    for verb, ms in zip(("ADD", "DEL"), _measure(sides, BURST_PODS, BURST_ROUNDS), strict=True):
        yield Row.of(f"{verb} of the same, {BURST_PODS} pods at once", "ms", ms)


def _sides_with_ipam() -> dict[str, Side]:
    return {"ours": _ours(_own_ipam), "peer": _peers(_host_local), "floor": _floor()}


def ipam_rows(rounds: int) -> Iterator[Row]:
    ms, _ = _measure(_sides_with_ipam(), 1, rounds)
    targets = within(1.5, ms), at_least("10 times faster", ratio(ms["peer"], ms["ours"]), 10)
    target = Target("; ".join(each.text for each in targets), all(each.met for each in targets))
    work = f"ADD of {len(RAILS)} macvlan rails with our IPAM (theirs: `host-local`)"
    yield Row.of(work, "ms", ms, target)


def ipam_burst_rows() -> Iterator[Row]:
    ms, _ = _measure(_sides_with_ipam(), BURST_PODS, BURST_ROUNDS)
    yield Row.of(f"ADD with our IPAM, {BURST_PODS} pods at once", "ms", ms, within(2, ms))
