import pytest

import cni
import hosts
from hosts.driver import MODELLED, Driver


@pytest.fixture
def runtime(node):
    """The real CNI beside the daemon, on a host with two rails of two VFs."""
    runtime = cni.Runtime(node.sandbox)
    (runtime.bin / "host-local").symlink_to(cni.PLUGINS / "host-local")
    node.host = runtime.build(hosts.rail_host, vfs=2)
    return runtime


@pytest.fixture
def adapter(node):
    """Builds a host whose VFs an administrator has just made, and returns its Driver."""
    drivers = []

    def build(vfs=2, **options):
        host = node.build(hosts.rail_host, links=True, **{"rails": 1, **options})
        drivers.append(Driver(host).__enter__())
        for pf in host.pfs:
            drivers[0].create_vfs(pf, vfs)
        node.program = MODELLED
        return drivers[0]

    yield build
    for driver in drivers:
        node.daemon.close()
        driver.close()
