"""The rows that need real VFs or a real kubelet, which only the lab has."""

from collections.abc import Iterator

from kubelet import peer
from lab import bench, bench_dra, session

from .place import progress
from .report import Row, at_least, at_most, ratio

NOISE = 1.2  # between runs of the same work in the emulated node


def vf_rows() -> Iterator[Row]:
    progress("one VF, in the lab")
    program = peer("sriov")
    times = bench.measure(program.parent if program else None)
    few, many = min(bench.VF_COUNTS), max(bench.VF_COUNTS)

    def milliseconds(count: int) -> dict[str, float]:
        return {side: 1000 * sum(by_count[count]) for side, by_count in times.items()}

    ms = milliseconds(few)
    target = at_least("faster", ratio(ms.get("peer"), ms["ours"]), 1)
    yield Row.of(f"ADD and DEL of one VF of {few}, emulated", "ms", ms, target)
    growth = milliseconds(many)["ours"] / ms["ours"]
    target = at_most(f"no slower than of {few}, within 20 % (is {growth:.2f})", growth, NOISE)
    yield Row.of(f"ADD and DEL of one VF of {many}, emulated", "ms", milliseconds(many), target)


def dra_rows() -> Iterator[Row]:
    progress("DRA, in the lab")
    with session.joined() as cluster:
        sides = bench_dra.measure(cluster, peer("dranet"))
    start = {side: 1000 * each.seconds_to_slices for side, each in sides.items()}
    memory = {side: each.resident_mib for side, each in sides.items()}
    running = {side: 1000 * each.seconds_to_running for side, each in sides.items()}
    for work, unit, figures, wording, gain in (
        ("start to slices", "ms", start, "5 times faster", 5),
        ("resident memory", "MiB", memory, "a quarter", 4),
        ("claim to running pod", "ms", running, "no slower", 1),
    ):
        target = at_least(wording, ratio(figures.get("peer"), figures["ours"]), gain)
        yield Row.of(f"DRA: {work}, emulated (theirs: DRANET)", unit, figures, target)


PARTS = {"lab": vf_rows, "lab-dra": dra_rows}


def measure(parts: set[str]) -> dict[str, list[Row]]:
    """Those of the parts that are the lab's. It uses the lab that is up, or starts one."""
    wanted = [name for name in PARTS if name in parts]
    if not wanted:
        return {}
    with session.joined_or_started():
        return {name: list(PARTS[name]()) for name in wanted}
