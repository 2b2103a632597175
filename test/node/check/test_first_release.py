"""Sound pods that the first release's rdma-check passed still pass, with nothing added to them."""

import pytest

from standins import Bench

NO_LIBRDMACM = {"cm": "no-cm"}


@pytest.fixture
def bench(sandbox):
    with Bench(sandbox) as entered:
        yield entered


def test_strict_passes_in_an_image_without_librdmacm(bench):
    assert bench.pod().check("--strict", **NO_LIBRDMACM).status == 0


@pytest.mark.parametrize("first", [{}, NO_LIBRDMACM], ids=["one image", "both images"])
def test_strict_passes_between_pods_without_librdmacm(bench, first):
    bench.pod(rails=[1])
    bench.pod(rails=[1])
    reports = bench.meet("--strict", first=first, second=NO_LIBRDMACM)
    for report in reports:
        assert (report.status, report.all("peer-cm")) == (0, [])
        assert report.one("peer-ip", "ok")
    assert (
        "no usable librdmacm" in reports[0].one("librdmacm" if first else "peer", "ok")["message"]
    )


def test_a_roce_rail_that_passes_rdma_but_no_tcp_is_a_warning(bench):
    bench.pod(rails=[1])
    bench.pod(rails=[1])
    bench.sandbox.ip("link set pod2r1 nomaster")
    for report in bench.meet("--timeout-ms=1000"):
        assert report.status == 0 and report.one("peer-transfer", "ok")
        assert "packet filter" in report.one("peer-ip", "warn")["fix"]
