"""Prints the figures as the Markdown of docs/internals/performance.md."""

import argparse
import functools
import os
import platform
import re
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from hosts.sandbox import isolate_mounts

from . import attach, emulated, fill, memory, ordinary, plugins, policy, reactions, sizes
from .place import BUILD
from .report import Row, table


def _parts(rounds: int, idle: int) -> dict[str, Callable[[], Iterable[Row]]]:
    """In the table's order."""
    return {
        "plugins": lambda: plugins.rows(rounds, idle),
        "first-start": memory.first_start_rows,
        "limits": memory.limit_rows,
        "attach": lambda: attach.rows(rounds),
        "ipam": lambda: attach.ipam_rows(rounds),
        "ipam-burst": attach.ipam_burst_rows,
        **emulated.PARTS,
        "veth": ordinary.veth_rows,
        "neighbours": lambda: ordinary.neighbour_rows(rounds),
        "foreign": lambda: ordinary.foreign_rows(rounds),
        **{f"fill-{kind}": functools.partial(fill.fill_rows, kind) for kind in fill.KINDS},
        "slots": fill.slot_rows,
        "policy": policy.rows,
        "sizes": sizes.rows,
    }


PARTS = (*_parts(0, 0), "reactions")


def _peer_versions() -> str:
    folder = os.environ.get("RDMA_PEERS")
    if not folder:
        query = ["dpkg-query", "--show", "--showformat=${Version}", "containernetworking-plugins"]
        version = subprocess.run(query, capture_output=True, text=True).stdout
        return f"Debian's CNI plugins {version} only, as RDMA_PEERS is not set"
    listing = Path(folder, "VERSIONS")
    if not listing.exists():
        return "those in RDMA_PEERS, which has no file VERSIONS"
    return ", ".join(filter(None, listing.read_text().splitlines()))


def _conditions(load: float) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    stat = ["findmnt", "--noheadings", "--output=FSTYPE", f"--target={BUILD}"]
    disk = subprocess.run(stat, capture_output=True, text=True).stdout.split()[-1]
    return (
        f"- Machine: {os.cpu_count()} cores of {model[1] if model else platform.machine()}, "
        f"Linux {platform.release()}, state on {disk}; load average {load:.1f} at the start.\n"
        f"- Go plugins: {_peer_versions()}."
    )


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench BENCH_FLAGS=", description=__doc__)
    for flag, verb in (("--only", "measure only"), ("--skip", "leave out")):
        parser.add_argument(flag, choices=PARTS, action="append", help=f"{verb} this part")
    parser.add_argument("--rounds", type=int, default=21, help="for each median (default 21)")
    parser.add_argument("--idle", type=int, default=20, help="seconds of idling (default 20)")
    return parser.parse_args()


def main() -> None:
    arguments = _arguments()
    parts = set(arguments.only or PARTS) - set(arguments.skip or ())
    load = os.getloadavg()[0]
    if os.geteuid():
        sys.exit("bench: needs root, for private namespaces")
    # The lab makes namespaces of its own.
    measured = emulated.measure(parts)
    if problem := isolate_mounts():
        sys.exit(f"bench: {problem}")

    rows: list[Row] = []
    for name, measure in _parts(arguments.rounds, arguments.idle).items():
        if name in parts:
            rows += measured[name] if name in measured else measure()
    sections = [_conditions(load)] + ([table(rows)] if rows else [])
    if "reactions" in parts:
        sections.append(reactions.table())
    print("\n\n".join(sections))


main()
