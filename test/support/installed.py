"""Programs that `make deps` installs. A test fails without them, so that no run passes on skips."""

import shutil

import pytest


def require(*programs: str) -> None:
    if missing := [name for name in programs if not shutil.which(name)]:
        pytest.fail(f"needs {', '.join(missing)}: run `make deps-test`", pytrace=False)
