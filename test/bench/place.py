"""Where measurements run."""

import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cni
from hosts.sandbox import Sandbox
from kubelet import BIN, STATE_DIR

BUILD = BIN.parent
RAILS = 8
PODS = 250
CHAINED = cni.network(name="cluster", attach="pod", prevResult={"cniVersion": "1.0.0"})


def progress(text: str) -> None:
    print(f"bench: {text}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def sandbox_with_disk() -> Iterator[Any]:
    """A sandbox whose state folders are on the build's disk: on tmpfs, fsync would cost nothing."""
    with tempfile.TemporaryDirectory(dir=BUILD) as disk, Sandbox() as entered:
        for folder in (STATE_DIR, Path("/var/lib/cni")):
            Path(disk, folder.name).mkdir()
            subprocess.run(["mount", "--bind", Path(disk, folder.name), folder], check=True)
        yield entered
