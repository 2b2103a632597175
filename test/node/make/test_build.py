"""What the project's Makefile prints, rebuilds and refuses, shown on a small tree."""

import os
import subprocess
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[3]
PROGRAM = "build/bin/rdma-cni"
SOURCES = {
    "pkg/base/empty.proto": 'syntax = "proto3";\n',
    "cmd/rdma-cni/main.c": "#include <stdio.h>\nint main(void) { puts(RDMA_VERSION); }\n",
}


@pytest.fixture
def make(tmp_path):
    for name, text in SOURCES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    for name in ("Makefile", "deploy"):
        (tmp_path / name).symlink_to(PROJECT / name)

    def run(*words):
        environment = {"PATH": os.environ["PATH"], "LC_ALL": "C"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(["make", PROGRAM, *words], cwd=tmp_path, env=environment, **pipes)

    return run


def test_each_step_prints_one_line(make):
    assert sorted(make().stdout.splitlines()) == [
        "AR build/release/libpkg.a",
        "CC build/release/build/gen/empty.pb-c.o",
        "CC build/release/cmd/rdma-cni/main.o",
        f"LD {PROGRAM}",
        "PROTOC build/gen/empty.pb-c.c",
    ]


def test_commands_are_shown_on_request(make):
    shown = make("V=1").stdout
    assert "protoc-c --proto_path" in shown and " -c -o " in shown and f" -o {PROGRAM} " in shown


def test_a_change_of_version_rebuilds_and_nothing_else_does(make, tmp_path):
    for version in ("1.0.0", "2.0.0", "1.0.0"):
        make(f"VERSION={version}")
        assert subprocess.check_output([tmp_path / PROGRAM], text=True).strip() == version
    assert "is up to date" in make("VERSION=1.0.0").stdout


def test_a_linker_warning_fails_the_build(make, tmp_path):
    source = "#include <pwd.h>\nint main(void) { return !getpwuid(0); }\n"
    (tmp_path / "cmd/rdma-cni/main.c").write_text(source)
    done = make()
    assert done.returncode != 0 and "warning: Using 'getpwuid'" in done.stdout
