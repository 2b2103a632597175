"""Which programs the setup script takes from PATH, and which from conda-forge."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

SETUP = Path(__file__).parents[3] / "deploy/setup"


@pytest.mark.parametrize(
    ("group", "version", "installs"),
    [("test", "3.19.0", True), ("test", "4.0.1", False), ("dist", "3.19.0", False)],
)
def test_the_tests_get_helm_4_where_path_has_an_earlier_one(tmp_path, group, version, installs):
    asked, cache = tmp_path / "asked", tmp_path / "cache"
    asked.touch()
    setup = shutil.copytree(SETUP, tmp_path / "setup")
    entries = setup / "packages" / group
    entries.write_text(re.search(r"^conda helm .*\n", entries.read_text(), re.M)[0])
    scripts = {
        "dpkg-query": "",
        "helm": f"""echo 'version.BuildInfo{{Version:"v{version}", GoVersion:"go1.24.7"}}'""",
        "micromamba": f'echo "$@" >>{asked}',
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    settings = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "RDMA_CACHE": str(cache), "DEPS": ""}

    subprocess.run([setup / "install", group], env=os.environ | settings, check=True)

    assert ("kubernetes-helm=4" in asked.read_text()) == installs
    assert (cache / "bin/helm").is_symlink() == installs
