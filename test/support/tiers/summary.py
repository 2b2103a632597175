"""A tier's verdict, and the table of all."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tiers.results import Results

ROW = "{:12}{:>8}{:>8}{:>9}{:>8}  {}"


@dataclass
class Run:
    status: int
    seconds: float
    results: Results

    @property
    def fault(self) -> str:
        """Why the tier has failed, or "" if it has passed."""
        if self.results.failed:
            return "FAILED"
        if self.status:
            return "FAILED outside its tests: see above"
        return "" if self.results.passed else "FAILED: no test passed"


def lines(runs: Mapping[str, Run | None]) -> Iterator[str]:
    skips = Counter[str]()
    yield ROW.format("Tier", "Passed", "Failed", "Skipped", "Time", "").rstrip()
    for name, run in runs.items():
        if run is None:
            yield ROW.format(name, "-", "-", "-", "-", "not run")
            continue
        results, (minutes, seconds) = run.results, divmod(round(run.seconds), 60)
        counts = results.passed, results.failed, results.skips.total()
        yield ROW.format(name, *counts, f"{minutes}:{seconds:02}", run.fault or "ok")
        skips += results.skips
    yield ""
    yield "Skipped:" if skips else "No test was skipped."
    for reason, count in skips.most_common():
        yield f"{count:6}  {reason}"
