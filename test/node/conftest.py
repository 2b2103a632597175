"""The fixtures that node tests share. test/support has their code and their descriptions."""

import pytest

from hosts.sandbox import Sandbox, isolate_mounts

WHY_NO_SANDBOX = isolate_mounts()


@pytest.fixture
def sandbox():
    if WHY_NO_SANDBOX:
        pytest.skip(WHY_NO_SANDBOX)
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
