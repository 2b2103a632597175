"""The fixtures that node tests share. test/support has their code and their descriptions."""

import pytest

from hosts.sandbox import Sandbox, isolate_mounts
from installed import require

WHY_NO_MOUNTS = isolate_mounts()


def why_no_sandbox():
    if WHY_NO_MOUNTS:
        return WHY_NO_MOUNTS
    try:
        with Sandbox():
            return None
    except (OSError, AssertionError) as error:
        return str(error).strip()


def pytest_configure(config):
    """One message, in place of the same failure in nearly every test."""
    if not (config.option.collectonly or config.option.help) and (why := why_no_sandbox()):
        raise pytest.UsageError(
            f"the node tests cannot make their mount and network namespaces: {why}\n"
            "They need root with CAP_SYS_ADMIN and CAP_NET_ADMIN. In a container, use --privileged."
        )


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        require(*marker.args)


@pytest.fixture
def sandbox():
    with Sandbox() as entered:
        yield entered


@pytest.fixture
def node(sandbox):
    from kubelet import Node  # gRPC must not load before the mounts are isolated

    with Node(sandbox) as entered:
        yield entered


@pytest.fixture(scope="session")
def apiserver(tmp_path_factory):
    from apiserver import new_server

    with new_server(tmp_path_factory) as server:
        server.install()
        yield server
