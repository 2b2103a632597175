"""A machine that lacks what the node tests need makes them fail, never skip."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[3]
SANDBOXED = "test/node/daemon/test_hosts.py::test_links_resolve_through_every_change"


def run_pytest(*arguments, wrapper=(), **variables):
    command = [*wrapper, sys.executable, "-m", "pytest", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(command, cwd=PROJECT, env=os.environ | variables, **pipes)


@pytest.mark.needs("setpriv")
@pytest.mark.parametrize("capability", ["sys_admin", "net_admin"])
def test_without_the_right_to_make_namespaces(capability):
    wrapper = ["setpriv", f"--bounding-set=-{capability}", f"--inh-caps=-{capability}"]
    done = run_pytest("-n1", SANDBOXED, wrapper=wrapper)
    assert done.returncode != 0 and "skipped" not in done.stdout
    assert done.stdout.count("cannot make their mount and network namespaces") == 1
    assert "Operation not permitted" in done.stdout


@pytest.mark.slow
def test_without_the_programs_that_make_deps_installs(tmp_path):
    (tmp_path / "ip").symlink_to(shutil.which("ip"))
    needed_by = {
        "strace": "cni/test_flat.py",
        "promtool": "daemon/test_metrics.py::test_promtool_accepts_the_metrics_of_a_busy_node",
        "ovs-vsctl": "cni/test_bridge_faults.py",
        "etcd": "cluster/test_real_server.py",
    }
    (tmp_path / "protoc").symlink_to(shutil.which("protoc"))
    done = run_pytest(*(f"test/node/{each}" for each in needed_by.values()), PATH=str(tmp_path))
    assert done.returncode == 1 and "skipped" not in done.stdout
    assert [name for name in needed_by if f"needs {name}" not in done.stdout] == []
