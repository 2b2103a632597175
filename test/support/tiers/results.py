"""Reads what pytest, cmocka and libFuzzer have recorded. A file's suffix names its format."""

import re
import xml.etree.ElementTree as ElementTree
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

NO_REASON = "no reason was given"
CMOCKA_END = re.compile(r"^\[ +(OK|FAILED|ERROR|SKIPPED) +\] ", re.M)


@dataclass
class Results:
    passed: int = 0
    failed: int = 0
    skips: Counter[str] = field(default_factory=Counter)  # by reason

    def skip(self, reason: str) -> None:
        self.skips[" ".join(reason.split()) or NO_REASON] += 1


def _add_junit(results: Results, text: str) -> None:
    """A test that also fails in its teardown is listed twice."""
    try:
        cases = ElementTree.fromstring(text).iter("testcase")
    except ElementTree.ParseError:
        results.failed += 1  # pytest was stopped while it wrote
        return
    tests: dict[tuple[str | None, ...], dict[str, str]] = {}
    for case in cases:
        outcomes = tests.setdefault((case.get("classname"), case.get("name")), {})
        outcomes |= {child.tag: child.get("message", "") for child in case}
    for (_, name), outcomes in tests.items():
        if "failure" in outcomes or "error" in outcomes:
            results.failed += 1
        elif "skipped" in outcomes:
            results.skip(outcomes["skipped"])
        elif name:  # the test that was interrupted has none
            results.passed += 1


def _add_cmocka(results: Results, text: str) -> None:
    """A test prints its reason before it skips. One that a sanitizer stops has no last line."""
    for test in re.split(r"^\[ RUN +\] .*\n", text, flags=re.M)[1:]:
        end = CMOCKA_END.search(test)
        if end and end[1] == "OK":
            results.passed += 1
        elif end and end[1] == "SKIPPED":
            results.skip(test[: end.start()])
        else:
            results.failed += 1


def _add_libfuzzer(results: Results, text: str) -> None:
    finished = len(re.findall(r"^Executed ", text, re.M))
    results.passed += finished
    results.failed += len(re.findall(r"^Running: ", text, re.M)) - finished


READERS = {".xml": _add_junit, ".cmocka": _add_cmocka, ".libfuzzer": _add_libfuzzer}


def read(folder: Path) -> Results:
    results = Results()
    for path in sorted(folder.iterdir()):
        if text := path.read_text(errors="replace"):
            READERS[path.suffix](results, text)
    return results
