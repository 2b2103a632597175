"""What rdma-check says of a pod's IP addresses: NCCL's GID, IPoIB, TCP and rdma_cm."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from standins import DEADLINE, PORT, Bench, Report, call

NO_GUID = "0000:0000:0000:0000"


@pytest.fixture
def bench(sandbox):
    with Bench(sandbox) as entered:
        yield entered


@pytest.fixture
def infiniband(sandbox):
    with Bench(sandbox, rails=1, link="infiniband") as entered:
        yield entered


def ipoib_pod(bench):
    pod = bench.pod()
    pod.set_address(1, f"10.1.0.{pod.number}")
    return pod


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f"{text}\n")


@pytest.fixture
def sharer(bench):
    """A pod whose addresses follow the host's in the port's GID table."""
    pod = bench.pod(rails=[1])
    pod.ip("addr add 2001:db8::1/64 dev net1 nodad")
    for index, address in enumerate(["10.1.0.200", "2001:db8::200", "10.1.0.1", "2001:db8::1"], 1):
        pod.vfs[1].set_gid(2 * index, address, "net1", kind="IB/RoCE v1")
        pod.vfs[1].set_gid(2 * index + 1, address, "net1")
    return pod


@pytest.mark.parametrize(
    ("conf", "env", "index", "status"),
    [
        ("", "", 3, "warn"),
        ("ADDR_RANGE=10.1.0.1/32", "", 7, "ok"),
        ("", "ADDR_RANGE=10.1.0.0/25", 7, "ok"),
        ("", "ADDR_RANGE=10.1.0.0/24", 3, "warn"),
        ("", "ADDR_RANGE=10.1.0.1", 3, "warn"),
        ("", "ADDR_RANGE=10.1.0.1/33", 3, "warn"),
        ("", "ADDR_RANGE=10.9.0.0/16", 0, "warn"),
        ("", "ADDR_RANGE=2001:db8::1/128", 3, "warn"),
        ("", "ADDR_FAMILY=AF_INET6", 5, "warn"),
        ("ADDR_FAMILY=AF_INET6 ADDR_RANGE=2001:db8::1/128", "", 9, "ok"),
        ("ADDR_RANGE=10.1.0.1/32", "ROCE_VERSION_NUM=1", 6, "warn"),
        ("ADDR_RANGE=10.1.0.1/32", "GID_INDEX=3", 3, "warn"),
        ("GID_INDEX=7 GID_INDEX=3", "", 7, "ok"),
        ("GID_INDEX=7", "GID_INDEX=", 3, "warn"),
        ("GID_INDEX=3", "GID_INDEX=0x7", 7, "ok"),
        ("", "GID_INDEX=999", 999, "warn"),
    ],
)
def test_repeats_nccls_choice_of_gid(sharer, conf, env, index, status):
    sharer.nccl_conf = "#NCCL_IB_GID_INDEX=1\n" + "".join(f"NCCL_IB_{x}\n" for x in conf.split())
    report = sharer.check(env=dict(f"NCCL_IB_{each}".split("=") for each in env.split()))
    assert report.one("gid-index", status)["figures"] == {"ncclGidIndex": index}
    assert report.status == 0


def test_names_the_gid_that_nccl_would_borrow(sharer):
    warning = sharer.check().one("gid-index", "warn")
    assert "GID 3 (10.1.0.200, RoCE v2), but this pod's address has index 7" in warning["message"]
    assert "NCCL_IB_ADDR_RANGE=10.1.0.1/32" in warning["fix"]


def test_rdma_cm_binds_each_address_to_its_own_device(bench):
    pod = bench.pod()
    assert [c["message"] for c in pod.check().all("rdma-cm", "ok")] == [
        f"rdma_cm binds 10.{rail}.0.1 to it" for rail in (1, 2)
    ]
    pod.set_wire(1, "::ffff:10.2.0.1", file="ip")
    report = pod.check()
    assert [c["message"] for c in report.all("rdma-cm", "warn")] == [
        "rdma_cm cannot bind 10.1.0.1: No such device",
        f"rdma_cm binds 10.2.0.1 to {pod.vfs[1].rdma}, port 1",
    ]
    assert report.status == 0


def test_a_node_without_rdma_ucm(bench):
    warning = bench.pod(rails=[1]).check(told="no-ucm").one("rdma-cm", "warn")
    assert "load rdma_ucm" in warning["fix"]


def test_an_image_without_librdmacm_passes_and_is_told_what_is_left_out(bench):
    report = bench.pod().check(cm="no-cm")
    assert "rdma_cm is left out" in report.one("librdmacm", "ok")["message"]
    assert (report.status, report.all("rdma-cm")) == (0, [])


def test_the_real_librdmacm_has_every_function_that_is_needed(bench):
    options = {"libraries": (), "cm": None, "env": {"LD_DEBUG": "bindings,symbols"}}
    errors = bench.pod().check(**options).errors
    assert "symbol `rdma_event_str'" in errors  # the last that is looked up
    assert "undefined symbol: rdma_" not in errors


@pytest.mark.parametrize("cm", ["cm", "no-cm"])
def test_a_zero_node_guid_is_a_warning(bench, cm):
    pod = bench.pod(rails=[1])
    pod.vfs[1].set_guid(NO_GUID)
    report = pod.check(cm=cm)
    assert "MAC address" in report.one("node-guid", "warn")["fix"]
    assert (report.status, report.all("rdma-cm")) == (0, [])


def test_a_down_vf_with_its_link_up_is_not_blamed_on_the_cable(infiniband):
    pod = infiniband.pod()
    write(f"/sys/class/infiniband/{pod.vfs[1].rdma}/ports/1/state", "1: DOWN")
    fix = pod.check().one("port", "fail")["fix"]
    assert re.search("GUID.*link_state.*virtualization", fix) and "cable" not in fix
    pod.vfs[1].set_port("POLLING")
    assert "cable" in pod.check().one("port", "fail")["fix"]


def test_an_ipoib_interface_is_also_found_by_its_link_address(infiniband):
    pod = ipoib_pod(infiniband)
    del pod.devices[0]["netdev"]
    guid = pod.vfs[1].guid.to_bytes(8, "big")
    write("/sys/class/net/net1/address", (bytes(12) + guid[::-1]).hex(":"))
    assert not pod.check().all("ipoib")
    write("/sys/class/net/net1/address", (bytes(12) + guid).hex(":"))
    report = pod.check("--strict")
    assert report.one("ipoib", "ok")["message"] == "net1 has carrier and the address 10.1.0.1"
    assert report.one("rdma-cm", "ok") and report.status == 0


@pytest.mark.parametrize(
    ("pkey", "cause"), [("0x8099", "not in partition 0x8099"), ("0x8005", "port is active")]
)
def test_ipoib_without_carrier_fails_and_names_a_missing_partition(infiniband, pkey, cause):
    pod = ipoib_pod(infiniband)
    infiniband.sandbox.ip("link set pod1r1 down")
    write("/sys/class/net/net1/pkey", pkey)
    write(f"/sys/class/infiniband/{pod.vfs[1].rdma}/ports/1/pkeys/1", "0x0005")
    report = pod.check()
    assert cause in report.one("ipoib", "fail")["message"]
    assert report.failures == ["ipoib"] and report.one("transfer", "ok")


def test_every_rail_connects_over_ip_and_through_rdma_cm(bench):
    bench.pod()
    bench.pod()
    for report, other in zip(bench.meet(), (2, 1), strict=True):
        for check_id in ("peer-ip", "peer-cm"):
            found = [re.search(r"10[.\d]+", c["message"])[0] for c in report.all(check_id, "ok")]
            assert found == [f"10.{rail}.0.{other}" for rail in (1, 2)]


def test_ipv6_rails_connect_too(bench):
    for pod in bench.pod(rails=[1]), bench.pod(rails=[1]):
        address = f"2001:db8::{pod.number}"
        pod.ip("addr flush dev net1", f"addr add {address}/64 dev net1 nodad")
        pod.vfs[1].set_gid(3, address, "net1")
        pod.set_wire(1, address, file="ip")
    for report in bench.meet():
        assert "2001:db8::" in report.one("peer-cm", "ok")["message"]


def test_infiniband_pods_without_addresses_test_only_rdma(infiniband):
    infiniband.pod()
    infiniband.pod()
    for report in infiniband.meet("--strict"):
        assert (report.status, report.all("peer-ip")) == (0, [])


def test_ipoib_that_passes_nothing_fails_though_rdma_by_lid_works(infiniband):
    ipoib_pod(infiniband)
    ipoib_pod(infiniband)
    infiniband.sandbox.ip("link set pod2r1 nomaster")
    for report in infiniband.meet("--timeout-ms=1000"):
        assert "the parent interface is up" in report.one("peer-ip", "fail")["fix"]
        assert report.failures == ["peer-ip"] and report.one("peer-transfer", "ok")


def test_a_path_that_drops_full_ip_packets_is_an_mtu_fault(bench):
    for pod in bench.pod(rails=[1]), bench.pod(rails=[1]):
        pod.ip("link set net1 mtu 9000 gso_max_segs 1")
    for report in bench.meet("--timeout-ms=2000"):
        assert "one MTU" in report.one("peer-ip", "fail")["fix"]


def test_one_address_in_both_pods_fails(infiniband):
    ipoib_pod(infiniband)
    infiniband.pod().set_address(1, "10.1.0.1")
    for report in infiniband.meet():
        assert report.one("peer-ip", "fail")["message"] == "both pods have the address 10.1.0.1"


def test_a_rail_that_only_one_pod_has_an_address_on_is_unknown(infiniband):
    ipoib_pod(infiniband)
    infiniband.pod()
    first, second = infiniband.meet()
    assert "no usable IP address" in first.one("peer-ip", "unknown")["message"]
    assert (first.status, second.status) == (0, 0)


def test_a_zero_node_guid_shows_in_both_pods(bench):
    bench.pod()
    bench.pod().vfs[1].set_guid(NO_GUID)
    first, second = bench.meet()
    assert "rail 1" in first.one("peer-cm", "unknown")["subject"]
    assert "rail 1" in second.one("node-guid", "warn")["subject"]
    for report in first, second:
        assert "rail 2" in report.one("peer-cm", "ok")["subject"]


@pytest.mark.parametrize(
    ("told", "causes"),
    [
        ("no-path", ["ROUTE_ERROR: Connection timed out"] * 2),
        ("rejected", ["no RDMA_CM_EVENT_CONNECT_REQUEST in 2000 ms", "REJECTED, status 8"]),
        ("wrong-wire", ["RDMA write: no answer"] * 2),
    ],
)
def test_an_rdma_cm_connection_that_goes_wrong_fails_in_both_pods(bench, told, causes):
    bench.pod(rails=[1])
    bench.pod(rails=[1])
    reports = bench.meet("--timeout-ms=2000", second={"told": told})
    for report, cause in zip(reports, causes, strict=True):
        assert cause in report.one("peer-cm", "fail")["message"]
        assert report.failures == ["peer-cm"]


def relay_as_first_release(source, target):
    """Passes lines on, without the keys of a hello that the first release does not send."""
    for line in source.makefile("rb"):
        message = json.loads(line)
        message.pop("testsIp", None)
        for offer in message.get("rails", []):
            del offer["ip"], offer["cm"]
        target.sendall(json.dumps(message).encode() + b"\n")


def test_a_peer_of_the_first_release_is_asked_for_no_new_steps(bench):
    listener, caller = bench.pod(), bench.pod()
    bench.join_pods()
    with socket.create_server(("192.0.2.254", PORT)) as relay, ThreadPoolExecutor() as pool:
        relay.settimeout(DEADLINE)
        started = [listener.start("--listen"), caller.start("--connect=192.0.2.254")]
        with relay.accept()[0] as near, call(listener) as far:
            list(pool.map(relay_as_first_release, (near, far), (far, near)))
    for report in map(Report, started):
        assert (report.status, len(report.all("peer-transfer", "ok"))) == (0, 2)
        assert "earlier release" in report.one("peer", "ok")["message"]
        assert report.all("peer-ip") == []
