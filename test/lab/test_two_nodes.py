"""Pods on two nodes, with a wire for each rail between them."""

import dataclasses

import pytest

from lab import leaks, machine, mpi, network, pods, traffic
from lab.checks import BRIEF, failures, measured_rails, meet
from lab.process import LabError
from lab.product import RAIL_POLICY, Attach, Pool, Product, share

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("two_nodes")]


@pytest.mark.parametrize("pool", [mpi.POOL, mpi.POOL.through_dra()], ids=["plugin", "dra"])
def test_the_manuals_mpi_job_gives_correct_sums_over_every_rail(
    product: Product, attach: Attach, pool: Pool
) -> None:
    product.install(pool, attach=attach, rails=RAIL_POLICY)
    with leaks.checked(product):
        workers = mpi.start_workers(product)
        assert [worker.node for worker in workers] == [1, 2]
        print(mpi.all_reduce(product.cluster, workers))


@pytest.mark.usefixtures("addressed_pfs")
def test_the_mpi_job_in_a_shared_pool_outlives_an_earlier_pod(product: Product) -> None:
    """The PFs' and the earlier pod's GIDs are on the first node only, so the indexes differ."""
    pool = dataclasses.replace(share(*machine.RAILS), resource=mpi.POOL.resource)
    product.install(pool)
    with leaks.checked(product):
        product.start({pool.resource: 1}, "earlier")
        workers = mpi.start_workers(product)
        pods.delete(product.cluster, "earlier")
        print(mpi.all_reduce(product.cluster, workers))


def test_rdma_check_connects_on_every_rail_and_crossed_cables_fail(product: Product) -> None:
    product.install(mpi.POOL, rails=RAIL_POLICY)
    with leaks.checked(product):
        server, client = product.start_across({mpi.POOL.resource: 1})
        flows = traffic.flows(server, client)
        assert tuple(flow.rail for flow in flows) == machine.RAILS
        traffic.ping(flows[0])
        for checks in meet(server, client, BRIEF):
            assert failures(checks) == []
            for connection in ("peer-transfer", "peer-ip", "peer-cm"):
                assert [each["status"] for each in checks if each["id"] == connection] == ["ok"] * 3

        with network.recabled(2, {1: 2, 2: 1}):
            with pytest.raises(LabError, match="rping -c"):
                traffic.ping(flows[0])
            for checks in meet(server, client, BRIEF):
                assert measured_rails(checks) == ["3"]
                failed = " ".join(each["subject"] for each in failures(checks))
                assert "rail 1" in failed and "rail 2" in failed and "rail 3" not in failed
