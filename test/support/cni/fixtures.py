"""Fixtures that a test module takes by assignment: `runtime = fixtures.runtime`."""

import contextlib

import pytest

import hosts
from cni.adapter import MODELLED, Adapter
from cni.runtime import Runtime


@pytest.fixture
def runtime(sandbox):
    return Runtime(sandbox)


@pytest.fixture
def host(runtime):
    """Three Ethernet rails with two VFs each."""
    return runtime.build(hosts.rail_host, rails=3, vfs=2, gpus=False)


@pytest.fixture
def modelled(sandbox):
    """Call it with rail_host's options for an Adapter, which has a `runtime` and a `host`."""
    if not MODELLED.exists():
        pytest.fail(f"needs {MODELLED}, which `make test-node` builds", pytrace=False)
    with contextlib.ExitStack() as stack:

        def start(per_namespace=True, **options):
            runtime = Runtime(sandbox, MODELLED)
            host = runtime.build(hosts.rail_host, **{"rails": 1, "vfs": 2, "gpus": False} | options)
            adapter = Adapter(runtime, host, per_namespace)
            stack.enter_context(adapter.serving())
            return adapter

        yield start
