"""Rows of figures, and the Markdown tables that they make."""

import operator
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")

NONE = "-"
SECONDS_PER_SIDE = 10
VERDICTS = {True: "yes", False: "**no**", None: "not measured"}


@dataclass(frozen=True)
class Target:
    """met is None where a figure that it needs was not measured."""

    text: str
    met: bool | None


@dataclass(frozen=True)
class Row:
    work: str
    unit: str
    ours: float | None
    peer: float | None = None
    floor: float | None = None
    target: Target | None = None

    @classmethod
    def of(
        cls, work: str, unit: str, sides: Mapping[str, float], target: Target | None = None
    ) -> "Row":
        return cls(work, unit, sides.get("ours"), sides.get("peer"), sides.get("floor"), target)


def ratio(above: float | None, below: float | None) -> float | None:
    return above / below if above is not None and below else None


def _target(
    text: str, value: float | None, compare: Callable[[float, float], bool], bound: float
) -> Target:
    return Target(text, None if value is None else compare(value, bound))


def at_least(text: str, value: float | None, bound: float) -> Target:
    return _target(text, value, operator.ge, bound)


def at_most(text: str, value: float | None, bound: float) -> Target:
    return _target(text, value, operator.le, bound)


def within(times: float, sides: Mapping[str, float]) -> Target:
    return at_most(f"within {times} times the floor", ratio(sides["ours"], sides["floor"]), times)


def in_turns(rounds: int, sides: Mapping[str, Callable[[], T]]) -> dict[str, list[T]]:
    """Each side runs once a round, so that a change in the machine's load hits them all alike.

    A side drops out once it has used SECONDS_PER_SIDE.
    """
    spent = dict.fromkeys(sides, 0.0)
    results: dict[str, list[T]] = {name: [] for name in sides}
    for _ in range(rounds):
        for name, run in sides.items():
            if spent[name] < SECONDS_PER_SIDE:
                began = time.monotonic()
                results[name].append(run())
                spent[name] += time.monotonic() - began
    return results


def median_ms(seconds: Mapping[str, Sequence[float]]) -> dict[str, float]:
    return {name: 1000 * statistics.median(values) for name, values in seconds.items()}


def number(value: float) -> str:
    """Three significant digits, never in exponent form."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}" if value >= 0.001 else "0"


def _cells(row: Row) -> list[str]:
    figures = [
        NONE if value is None else f"{number(value)} {row.unit}"
        for value in (row.ours, row.peer, row.floor)
    ]
    ratios = [
        NONE if value is None else number(value)
        for value in (ratio(row.peer, row.ours), ratio(row.ours, row.floor))
    ]
    if row.target is None:
        return [row.work, *figures, *ratios, NONE, NONE]
    return [row.work, *figures, *ratios, row.target.text, VERDICTS[row.target.met]]


def markdown(lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def table(rows: Iterable[Row]) -> str:
    heading = [
        "Work",
        "Ours",
        "Go plugins",
        "Floor",
        "Theirs / ours",
        "Ours / floor",
        "Target",
        "Met",
    ]
    return markdown([heading, ["---", *["---:"] * 5, "---", "---"], *map(_cells, rows)])
