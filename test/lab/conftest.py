"""Fixtures of the lab tier. Tests use the lab that is up, or start one for the whole run."""

from collections.abc import Iterator

import pytest

from lab import gpus, machine, network, node, peers, pods, session
from lab.cluster import Cluster
from lab.product import DEFAULT_VF_COUNTS, NAMESPACE, USUAL, Attach, Product


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "long: only for make test-lab-long")


@pytest.fixture(scope="session")
def cluster() -> Iterator[Cluster]:
    with session.joined_or_started() as running:
        node.set_vf_counts(*DEFAULT_VF_COUNTS)
        yield running


@pytest.fixture(scope="session")
def installation(cluster: Cluster) -> Product:
    return Product(cluster)


@pytest.fixture
def product(installation: Product) -> Iterator[Product]:
    """The product as the last test left it: begin with install(). Pods are deleted afterwards."""
    pods.delete_all(installation.cluster)
    yield installation
    logs = f"tail -q -n 40 /var/log/pods/{NAMESPACE}_*/*/*.log"
    print(*installation.on_every_node(lambda: node.attempt(logs).stdout), sep="\n")
    pods.delete_all(installation.cluster)


@pytest.fixture(scope="module")
def two_nodes(installation: Product) -> Iterator[None]:
    with session.second_node(installation.cluster):
        yield


@pytest.fixture
def one_wire(cluster: Cluster) -> Iterator[None]:
    """Connects the first node's rails, as a fabric with spines does."""
    with network.recabled(1, dict.fromkeys(machine.RAILS, 1)):
        yield


@pytest.fixture(scope="module")
def gpu_plugin(installation: Product) -> Iterator[None]:
    with gpus.device_plugin(installation.cluster):
        yield


@pytest.fixture
def addressed_pfs(cluster: Cluster) -> Iterator[None]:
    """Gives each PF of the first node an address, and with it the first IPv4 GID of its table."""

    def change(verb: str) -> None:
        for rail in machine.RAILS:
            node.run(f"ip address {verb} 10.99.{rail}.1/24 dev {node.pf(rail)}")

    change("add")
    yield
    change("delete")


@pytest.fixture(
    scope="session", params=[each.value for each in Attach if each in (USUAL, Attach.MULTUS)]
)
def attach(request: pytest.FixtureRequest) -> Attach:
    """Runs a test without Multus and with it. pytest groups the tests, so there is one switch."""
    if Attach(request.param) is Attach.MULTUS and (reason := peers.missing_multus()):
        pytest.skip(reason)
    return Attach(request.param)
