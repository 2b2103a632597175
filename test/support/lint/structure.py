#!/usr/bin/python3
"""Checks that dependencies run one way. Run it in the project's root.

Includes are read from the sources. Given a folder of objects that mirrors the sources, it also
reads their symbols, and rejects files that call each other in a circle.
"""

import argparse
import graphlib
import itertools
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

# Folders of pkg/, in order. Each may use the shared ones, and those before it in its own program.
SHARED = "base kernel/sysfs kernel/netlink common common/journal common/cni_socket common/ovsdb"
PROGRAMS = {
    "rdma-device-plugin": """
        daemon/loop daemon/cluster/api daemon/host/inventory daemon/host/bridges daemon/host/setup
        daemon/host/lldp daemon/host daemon/model/selector daemon/model/config
        daemon/model/rails daemon/model/allocations daemon/model/pools daemon/model/view
        daemon/model/ledger daemon/model/setup daemon/doctor daemon/container daemon/cniserver
        daemon/metrics daemon/kubelet/rpc daemon/kubelet daemon/nri
        daemon/cluster tools/inspect tools/install daemon
    """,
    "rdma-cni": """
        cni/nic cni/netconf cni/client cni/compat cni/ipam cni/result cni/plan cni/apply cni/undo
        cni
    """,
    "rdma-check": "check/verbs check/cuda check",
}
PROTOCOLS = Path("pkg/daemon/kubelet/rpc")  # where the generated *.pb-c.h belong
INCLUDE = re.compile(r'\s*#\s*include\s*["<](.+?)[">]')

Uses = dict[Path, dict[Path, str]]  # for each file, the files that it uses and a symbol of each


def usable_folders() -> dict[Path, set[Path]]:
    usable = {}
    for program, own in PROGRAMS.items():
        order = [Path("pkg", name) for name in f"{SHARED} {own}".split()] + [Path("cmd", program)]
        for position, folder in enumerate(order, 1):
            usable[folder] = set(order[:position])
    return usable


def included_file(source: Path, name: str) -> Path | None:
    """The project's file that the compiler would find, if any."""
    if name.endswith(".pb-c.h"):
        return PROTOCOLS / name
    for path in (source.parent / name, Path(name)):
        if path.is_file():
            return Path(os.path.relpath(path))
    return None


def check_includes(sources: Sequence[Path], usable: dict[Path, set[Path]]) -> Iterator[str]:
    for source in sources:
        for number, line in enumerate(source.read_text().splitlines(), 1):
            match = INCLUDE.match(line)
            header = included_file(source, match[1]) if match else None
            if header and header.parent not in usable[source.parent]:
                yield f"{source}:{number}: {source.parent} may not include {header}"


def read_uses(sources: Sequence[Path], objects: Path) -> Uses:
    """From the sources' own objects, so that one left by a deleted file does not count."""
    source_of = {str(objects / source.with_suffix(".o")): source for source in sources}
    command = ["nm", "--extern-only", "--portability", "--print-file-name", *source_of]
    listing = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    defined, needed = {}, []
    for line in listing.splitlines():
        name, _, entry = line.rpartition(": ")
        symbol, kind = entry.split()[:2]
        if kind in "Uvw":
            needed.append((source_of[name], symbol))
        else:
            defined[symbol] = source_of[name]
    uses: Uses = {source: {} for source in sources}
    for source, symbol in needed:
        if symbol in defined:
            uses[source].setdefault(defined[symbol], symbol)
    return uses


def check_direction(uses: Uses, usable: dict[Path, set[Path]]) -> Iterator[str]:
    """A declaration of its own would get a file past the check of includes."""
    for source, used in uses.items():
        for other, symbol in used.items():
            if other.parent not in usable[source.parent]:
                yield f"{source}: {source.parent} may not use {symbol} of {other}"


def check_cycles(uses: Uses) -> Iterator[str]:
    """Takes each cycle out of the graph once it is reported, to find the next."""
    graph = {source: dict(used) for source, used in uses.items()}
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            steps = itertools.pairwise(reversed(error.args[1]))
        yield "a call cycle:" + "".join(
            f"\n    {source} uses {graph[source].pop(other)} of {other}" for source, other in steps
        )


def problems(objects: Path | None) -> Iterator[str]:
    usable = usable_folders()
    sources = sorted(path for top in ("cmd", "pkg") for path in Path(top).rglob("*.[ch]"))
    if unlisted := {source.parent for source in sources} - usable.keys():
        for folder in sorted(unlisted):
            yield f"{folder} is in none of the lists of {os.path.relpath(__file__)}"
        return
    yield from check_includes(sources, usable)
    if objects:
        uses = read_uses([source for source in sources if source.suffix == ".c"], objects)
        yield from check_direction(uses, usable)
        yield from check_cycles(uses)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("objects", nargs="?", type=Path, help="such as build/release")
    found = list(problems(parser.parse_args().objects))
    for problem in found:
        print(problem, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
