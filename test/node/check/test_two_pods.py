"""rdma-check between two pods, and against other ends that do not keep to the protocol."""

import json
import re
import socket

import pytest

from standins import Bench, Report, call

OFFER = {"rail": "1", "device": "x", "roce": True, "address": "::ffff:10.1.0.2"}
OFFER |= {"prefixLength": 120, "mtu": 4096, "rateMbps": 400000}
HELLO = {"version": 1, "type": "hello", "size": 4096, "measureMs": 1, "timeoutMs": 100}
HELLO |= {"rails": [OFFER]}


@pytest.fixture
def bench(sandbox):
    with Bench(sandbox, rails=3) as entered:
        yield entered


def passed_rails(report, check_id="peer-transfer"):
    return [check["subject"][-2] for check in report.all(check_id, "ok")]


def test_every_rail_is_measured_in_both_pods(bench):
    pods = bench.pod(), bench.pod()
    pods[1].devices.reverse()  # rails are matched by name
    for report, other in zip(bench.meet(), reversed(pods), strict=True):
        assert report.status == 0
        assert report.one("rails", "ok")["message"] == "3 matching rails"
        assert sorted(passed_rails(report)) == ["1", "2", "3"]
        for check in report.all("peer-transfer"):
            rail = int(check["subject"][-2])
            assert f"to {other.vfs[rail].rdma} at 10.{rail}.0.{other.number}," in check["message"]
            assert check["figures"].keys() == {"bandwidthGbps", "latencyUs", "cpuPercent"}
            assert min(check["figures"].values()) > 0


def test_figures_follow_a_slow_rail(bench):
    bench.pod(rails=[1, 2])
    bench.pod(rails=[1, 2]).set_wire(2, 100000, file="delay")
    _, report = bench.meet()
    figures = report.all("peer-transfer")[1]["figures"]
    assert figures["latencyUs"] >= 100000
    assert figures["bandwidthGbps"] <= 16 * 1024 * 8 / 0.1 / 1e9
    assert figures["cpuPercent"] < 50
    assert "rail 2" in report.one("speed", "warn")["subject"]


def test_different_rails_with_no_path_between_them_fail_once_tried(bench):
    bench.pod(rails=[1, 2])
    bench.pod(rails=[2, 3])
    for report, own, others in zip(bench.meet(), "13", "31", strict=True):
        failure = report.one("rails", "fail")
        assert failure["subject"].startswith(f"rail {own}") and '"ordered"' in failure["fix"]
        assert re.match(f"the other pod has rail {others} .* no traffic passes", failure["message"])
        assert f"rail {own}" in report.one("peer-transfer", "fail")["subject"]
        assert (report.status, passed_rails(report)) == (1, ["2"])


def test_different_rails_of_one_fabric_pass(bench):
    bench.pod(rails=[1])
    other = bench.pod(rails=[3])
    other.set_wire(3, 1)
    other.set_address(3, "10.1.0.2")
    bench.sandbox.ip("link set pod2r3 master rail1")
    for report, own in zip(bench.meet(), "13", strict=True):
        assert "traffic passes between the two rails" in report.one("rails", "warn")["message"]
        assert (report.status, passed_rails(report, "peer-cm")) == (0, [own])


def test_a_device_with_no_counterpart_fails_unless_it_is_for_storage(bench):
    first = bench.pod()
    bench.pod(rails=[2])
    first.devices[0]["purpose"] = "storage"
    for report, who in zip(bench.meet(), ("this", "the other"), strict=True):
        failure = report.one("rails", "fail")
        assert failure["subject"].startswith("rail 3")
        assert failure["message"].startswith(f"only {who} pod has it")
        assert passed_rails(report) == ["2"]


def test_pods_that_have_only_storage_devices_test_those(bench):
    for pod in bench.pod(rails=[1]), bench.pod(rails=[1]):
        pod.devices[0]["purpose"] = "storage"
    assert [passed_rails(report) for report in bench.meet()] == [["1"], ["1"]]


def test_a_cut_rail_is_named_in_both_pods(bench):
    bench.pod()
    bench.pod().set_wire(2, 9)
    for report in bench.meet():
        failure = report.one("peer-transfer", "fail")
        assert "rail 2" in failure["subject"] and "no answer" in failure["message"]
        assert "the rail is cut" in failure["fix"]
        assert (report.failures, passed_rails(report)) == (["peer-transfer"], ["1", "3"])


def test_swapped_cables_are_told_from_cut_ones(bench):
    bench.pod()
    swapped = bench.pod()
    swapped.set_wire(1, 3)
    swapped.set_wire(2, 9)
    swapped.set_wire(3, 1)
    for report in bench.meet():
        crossed = {c["subject"][-2]: c["message"] for c in report.all("rails", "fail")}
        assert crossed.keys() == {"1", "3"}
        assert "crossed: it reaches the other pod's rail 3" in crossed["1"]
        assert "crossed: it reaches the other pod's rail 1" in crossed["3"]


def test_swapped_subnets_are_crossed_even_where_traffic_is_routed(bench):
    bench.pod(rails=[1, 2])
    swapped = bench.pod(rails=[1, 2])
    swapped.set_address(1, "10.2.0.2")
    swapped.set_address(2, "10.1.0.2")
    for report in bench.meet():
        assert report.failures == ["rails", "rails"]
        assert "subnet of the other pod's rail 2" in report.all("rails")[0]["message"]


def test_a_switch_with_a_small_mtu_is_told_from_a_cut(bench):
    bench.pod(rails=[1])
    bench.pod(rails=[1])
    for report in bench.meet(first={"told": "small-mtu"}):
        assert "MTU" in report.one("peer-transfer", "fail")["fix"]


def test_each_pod_learns_why_the_other_cannot_take_part(bench):
    bench.pod(rails=[1])
    bench.pod(rails=[1])
    first, second = bench.meet(second={"libraries": ["no-verbs"]})
    assert "no usable libibverbs" in first.one("peer-transfer", "fail")["message"]
    assert (first.status, second.failures) == (1, ["libibverbs"])


def test_gpu_memory_is_tested_on_the_rails_where_either_pod_has_it(bench):
    bench.pod()
    bench.pod()
    options = {"libraries": ["verbs", "cuda"], "gpus": bench.host.gpus[:2]}
    second_options = options | {"gpus": bench.host.gpus[:1], "told": "slow-gpu"}
    first, second = bench.meet(first=options, second=second_options)
    assert (first.status, second.status) == (0, 0)
    assert passed_rails(first, "peer-gpu-transfer") == ["1", "2"]
    assert "from GPU to GPU memory" in second.all("peer-gpu-transfer")[0]["message"]
    assert "from host to GPU memory" in second.all("peer-gpu-transfer")[1]["message"]
    assert any("GPU memory reaches under half" in c["message"] for c in second.all("speed"))


def test_a_pod_that_dies_ends_the_test(bench):
    bench.pod()
    bench.pod()
    survivor, dead = bench.meet(second={"told": "die"})
    assert dead.status == 9
    assert "cut short" in survivor.one("peer", "fail")["message"]
    assert survivor.failures == ["peer"]


@pytest.mark.parametrize(
    ("flag", "cause"),
    [("--listen", "no pod connected"), ("--connect=::1", "cannot connect to ::1, port 18516")],
)
def test_waiting_for_the_other_pod_ends(bench, flag, cause):
    report = bench.pod(rails=[1]).check(flag, "--wait=1")
    assert cause in report.one("peer", "fail")["message"]


def line(message):
    return json.dumps(message).encode() + b"\n"


def test_strays_are_told_nothing_and_do_not_end_the_wait(bench):
    listener, caller = bench.pod(rails=[1]), bench.pod(rails=[1])
    bench.join_pods()
    listening = listener.start("--listen")
    strays = (b"", b"GET / HTTP/1.1\r\n", b"[" * 200_000, line(HELLO | {"size": 1 << 40}))
    for stray in strays:
        with call(listener) as connection:
            try:
                connection.sendall(stray)
                connection.shutdown(socket.SHUT_WR)
                assert connection.recv(1) == b""
            except OSError as error:  # it hung up with our bytes unread
                assert not isinstance(error, TimeoutError)
    assert caller.check("--connect", listener.address).status == 0
    assert Report(listening).status == 0


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (line(HELLO | {"version": 2}), "speaks version 2, this one 1"),
        (line(HELLO) * 2, 'did not send rdma-check\'s "step"'),
        (line(HELLO) + line({"version": 1, "type": "step"}), 'sent no "endpoint"'),
        pytest.param(line(HELLO) + b"{", "Connection timed out", marks=pytest.mark.slow),
    ],
    ids=["version", "order", "endpoint", "silence"],
)
def test_an_end_that_breaks_the_protocol_fails_the_check(bench, sent, cause):
    pod = bench.pod(rails=[1])
    bench.join_pods()
    listening = pod.start("--listen")
    with call(pod) as connection:
        connection.sendall(sent)
        assert cause in Report(listening).one("peer", "fail")["message"]


def test_the_other_pods_text_cannot_forge_a_line(bench):
    pod = bench.pod(rails=[1])
    bench.join_pods()
    listening = pod.start("--listen", text=True)
    with call(pod) as connection:
        connection.sendall(line(HELLO | {"rails": [OFFER | {"problem": "\nPASSED\x1b[2J\x9b"}]}))
        report = Report(listening)
    assert "cannot use x: ?PASSED?[2J??\n" in report.text
    assert report.status == 1


def as_planes(pod, *places):
    for device, (rail, plane) in zip(pod.devices, places, strict=True):
        device |= {"rail": rail, "plane": plane}


def test_like_planes_are_paired_whatever_their_order(bench):
    for pod in bench.pod(), (last := bench.pod()):
        as_planes(pod, ("a", 0), ("a", 1), ("a", 2))
    last.devices.reverse()
    for report in bench.meet():
        subjects = [check["subject"] for check in report.all("peer-transfer", "ok")]
        places = sorted(subject.partition(" ")[2] for subject in subjects)
        assert (report.status, places) == (0, [f"(rail a plane {plane})" for plane in range(3)])


def test_different_planes_are_not_tried_against_each_other(bench):
    as_planes(bench.pod(rails=[1]), ("a", 0))
    as_planes(bench.pod(rails=[1]), ("a", 1))
    for report in bench.meet():
        lone = sorted(check["subject"][:14] for check in report.all("rails", "fail"))
        assert (lone, report.all("peer-transfer")) == (["rail a plane 0", "rail a plane 1"], [])


def test_a_pod_that_names_no_planes_is_paired_in_order(bench):
    as_planes(bench.pod(rails=[1, 2]), ("a", 0), ("a", 1))
    for device in bench.pod(rails=[1, 2]).devices:
        device["rail"] = "a"
    assert [len(report.all("peer-transfer", "ok")) for report in bench.meet()] == [2, 2]
