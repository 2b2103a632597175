"""Makes each tier's target until one fails, and prints a summary."""

import argparse
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tiers import results, summary


def run_tier(make: list[str], target: str) -> summary.Run:
    """The folder is new, so it holds no earlier results, and ours, so root's files in it can go."""
    start = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="rdma-results-") as folder:
        # The descriptors of make's job server must stay open.
        child = subprocess.Popen([*make, f"RESULTS={folder}", target], close_fds=False)
        # Ctrl-C reaches the tier too. It must have the time to clean up.
        signal.signal(signal.SIGINT, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: child.terminate())
        status = child.wait()
        return summary.Run(status, time.monotonic() - start, results.read(Path(folder)))


def main() -> int:
    parser = argparse.ArgumentParser(prog="tiers", description=__doc__)
    parser.add_argument("--make", type=shlex.split, default="make", help="with its flags")
    parser.add_argument("tiers", nargs="+", metavar="NAME=TARGET")
    arguments = parser.parse_args()

    runs: dict[str, summary.Run | None] = {}
    failed = False
    for name, target in (tier.split("=") for tier in arguments.tiers):
        run = runs[name] = None if failed else run_tier(arguments.make, target)
        failed = run is None or bool(run.fault)
    print("", *summary.lines(runs), sep="\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
