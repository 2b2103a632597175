"""The end of `make test`: the project's own rules, on small tests of each kind."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from kubelet.wait import wait_until

PROJECT = Path(__file__).resolve().parents[3]
UNIT = """
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <cmocka.h>
static void first(void **state) { (void)state; }
static void second(void **state) { (void)state; %s; }
int main(void) {
    const struct CMUnitTest tests[] = { cmocka_unit_test(first), cmocka_unit_test(second) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
"""
FUZZ = """
#include <stdlib.h>
int LLVMFuzzerTestOneInput(const char *data, size_t size);
int LLVMFuzzerTestOneInput(const char *data, size_t size) {
    if (size && *data == '!') abort();
    return 0;
}
"""
NODE = """
import pytest
def test_passes(): pass
@pytest.mark.parametrize("n", range(2))
def test_skips(n): pytest.skip("no peer")
@pytest.mark.slow
def test_passes_slowly(): pass
"""
BROKEN = """
@pytest.fixture
def broken():
    yield
    assert False
def test_fails_twice(broken): assert False
def test_fails_afterwards(broken): pass
"""
SKIP = 'import pytest\ndef test_skips(): pytest.skip("no peer")\n'
LAB = "def test_passes(): pass\n"
NO_RECORD = "test-lab:\n\ttrue $(call results,lab)\n"
TREE = {
    "pkg/base/empty.proto": 'syntax = "proto3";\n',
    "test/unit/test_a.c": UNIT % 'print_message("no sanitizer\\n"); skip()',
    "test/fuzz/fuzz_a.c": FUZZ,
    "test/fuzz/corpus/a/1": "a",
    "test/fuzz/corpus/a/2": "b",
    "test/node/test_a.py": NODE,
    "test/lab/test_a.py": SKIP + LAB,
    "test/lab/lab.mk": "test-lab:\n\t$(PYTEST) $(call results,lab) test/lab\n",
}
LINKED = ("Makefile", "pyproject.toml", "deploy", "test/test.mk", "test/support")
HELPERS = (
    "rdma-cni-modelled",
    "rdma-cni-modelled-fast",
    "rdma-device-plugin-modelled",
    "claimants",
)
NOT_RUN = "- - - not run"

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """One for all tests, so that each runs where an earlier one has run."""
    root = tmp_path_factory.mktemp("tree")
    for name in ("test", "cmd"):
        (root / name).mkdir()
    for name in LINKED:
        (root / name).symlink_to(PROJECT / name)
    return root


def start(tree, changes):
    for name, text in (TREE | changes).items():
        path = tree / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
    command = ["make", "test", *(f"--assume-old=build/test/{name}" for name in HELPERS)]
    # Those flags do not reach a sub-make by themselves.
    command.append(f"MAKE=make {' '.join(command[2:])}")
    variables = {"DEPS": "skip", "TEST_JOBS": "0", "PYTEST_XDIST_AUTO_NUM_WORKERS": "1"}
    environment = variables | {"PATH": os.environ["PATH"], "PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.Popen(
        command, cwd=tree, env=environment, stdout=subprocess.PIPE, text=True, process_group=0
    )


def finish(make):
    """Whether it passed, each tier's row without its name and time, and the lines after them."""
    output = make.communicate()[0]
    print(output)
    _, summary = re.split(r"^Tier +Passed +Failed +Skipped +Time\n", output, flags=re.M)
    table, rest = summary.split("\n\n")
    names = [row[:12].strip() for row in table.splitlines()]
    assert names == ["unit", "fast node", "fuzz seeds", "slow node", "lab"]
    rows = [re.sub(r"(\d+:\d\d|-)  (?=\w)", "", row[12:]) for row in table.splitlines()]
    return make.returncode == 0, [" ".join(row.split()) for row in rows], rest.splitlines()


def test_a_run_that_passes_counts_each_tier_and_groups_the_skips(tree):
    assert finish(start(tree, {})) == (
        True,
        ["1 0 1 ok", "1 0 2 ok", "2 0 0 ok", "1 0 0 ok", "1 0 1 ok"],
        ["Skipped:", "     3  no peer", "     1  no sanitizer"],
    )


FAULTS = {
    "an assertion": (0, {"test/unit/test_a.c": UNIT % "fail()"}, "1 1 0 FAILED"),
    "a crash": (0, {"test/unit/test_a.c": UNIT % "_Exit(1)"}, "1 1 0 FAILED"),
    "a build": (0, {"test/unit/test_a.c": "}"}, "0 0 0 FAILED outside its tests: see above"),
    "node tests": (1, {"test/node/test_a.py": NODE + BROKEN}, "1 2 2 FAILED"),
    "skips alone": (1, {"test/node/test_a.py": SKIP}, "0 0 1 FAILED: no test passed"),
    "a seed": (2, {"test/fuzz/corpus/a/2": "!"}, "1 1 0 FAILED"),
    "no record": (4, {"test/lab/lab.mk": NO_RECORD}, "0 0 0 FAILED: no test passed"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failure_ends_the_run_and_is_summed_up(tree, fault):
    tier, changes, row = FAULTS[fault]
    passed, rows, _ = finish(start(tree, changes))
    assert not passed and rows[tier:] == [row] + [NOT_RUN] * (4 - tier)
    assert all(earlier.endswith(" ok") for earlier in rows[:tier])


def test_ctrl_c_gives_a_summary_of_what_has_finished(tree):
    waits = "import time\ndef test_waits(): open('waiting', 'w').close(); time.sleep(60)\n"
    make = start(tree, {"test/node/test_a.py": NODE + waits})
    wait_until((tree / "waiting").exists, "the test to start")
    os.killpg(make.pid, signal.SIGINT)
    passed, rows, _ = finish(make)
    assert not passed
    assert rows[1:] == ["1 0 2 FAILED outside its tests: see above"] + [NOT_RUN] * 3
