"""The API client against a scripted server: its requests, and servers that misbehave."""

import json
import socket
import subprocess
import time

import pytest

import hosts
from apiserver.access import make_certificate, wrapper_for, write_account_file
from apiserver.scripted import Scripted
from kubelet import DAEMON, STATE_DIR, wait_until
from kubelet.pools import ETH

IDENTITY = STATE_DIR / "node.json"
NO_NODES = {"metadata": {"resourceVersion": "10"}, "items": []}
OUTAGE = "cannot use the API server"


def event(kind, version, name="someone"):
    item = {"metadata": {"name": name, "resourceVersion": version}}
    return json.dumps({"type": kind, "object": item}) + "\n"


def start(node, wrapper=()):
    node.build(hosts.rail_host)
    return node.start_daemon(None, "--node-name=node1", wrapper=wrapper)


def identity():
    return json.loads(IDENTITY.read_text()) if IDENTITY.exists() else None


@pytest.fixture
def server(node):
    """The cluster has no Node for the daemon, which therefore asks for nothing else."""
    with Scripted(node.sandbox.scratch) as scripted:
        start(node, scripted.wrapper)
        yield scripted


def watching(server):
    server.next().reply(200, NO_NODES)
    watch = server.next()
    watch.begin_stream()
    return watch


def test_the_name_is_stored_without_an_api_server_and_again_if_it_is_deleted(node):
    start(node).wait_for_log("not using the API server")
    assert wait_until(identity, "node.json") == {"version": 1, "name": "node1"}
    IDENTITY.unlink()
    assert wait_until(identity, "node.json again")["name"] == "node1"


@pytest.mark.parametrize(
    "stored, complaint",
    [
        ('{"version":1,"name":"node2","number":3}', "written for the node node2"),
        ('{"version":1,"name":"node1","number":-3}', 'node.json: key "number"'),
        ('{"version":1,"na', "node.json:1:"),
    ],
)
def test_a_number_is_not_taken_from_a_cloned_or_damaged_file(node, stored, complaint):
    IDENTITY.write_text(stored)
    start(node).wait_for_log(complaint)
    wait_until(lambda: IDENTITY.read_text() != stored, "a new file")
    assert identity() == {"version": 1, "name": "node1"}


def test_a_node_name_that_could_change_a_path_is_refused():
    done = subprocess.run([DAEMON, "--node-name=a/../b"], capture_output=True, text=True)
    assert done.returncode == 2
    assert "--node-name: expected" in done.stderr and '"a/../b"' in done.stderr


@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "localhost"])
def test_it_lists_and_then_watches(node, host):
    with Scripted(node.sandbox.scratch, host) as server:
        start(node, server.wrapper)
        listing = server.next()
        assert listing.path == "/api/v1/nodes"
        assert listing.query["fieldSelector"] == "metadata.name=node1"
        assert listing.headers["Authorization"] == "Bearer first"
        assert listing.headers["Host"] == f"{'[::1]' if host == '::1' else host}:{server.port}"
        listing.reply(200, NO_NODES)
        query = server.next().query
        assert (query["watch"], query["resourceVersion"]) == ("true", "10")
        assert 300 <= int(query["timeoutSeconds"]) <= 600


def test_a_list_is_read_to_its_last_page(server):
    server.next().reply(200, {"metadata": {"continue": "a+b/c="}, "items": []})
    assert server.next().query["continue"] == "a+b/c="


def test_a_watch_goes_on_from_its_last_whole_event_with_the_newest_token(server):
    watch = watching(server)
    write_account_file("token", "second")
    text = event("ADDED", "11") + event("BOOKMARK", "12") + event("MODIFIED", "13")
    for piece in (text[:20], text[20:-10], ""):
        watch.stream(piece)
    again = server.next()
    assert (again.query["watch"], again.query["resourceVersion"]) == ("true", "12")
    assert again.headers["Authorization"] == "Bearer second"


@pytest.mark.parametrize(
    "text",
    [json.dumps({"type": "ERROR", "object": {"code": 410}}) + "\n", "<html>\n", "x" * (3 << 20)],
    ids=["expired", "not JSON", "endless"],
)
def test_a_watch_that_cannot_go_on_lists_again(server, text):
    watching(server).stream(text)
    assert "watch" not in server.next().query


def test_a_watch_that_is_refused_as_too_old_lists_again(server):
    server.next().reply(200, NO_NODES)
    server.next().reply(410, {"message": "too old"})
    assert "watch" not in server.next().query


def test_it_waits_as_long_as_retry_after_says(server, node):
    first = server.next()
    first.reply(429, {"message": "Too many requests"}, "Retry-After: 2\r\n")
    assert server.next().arrived - first.arrived >= 2
    assert "status 429: Too many requests" in node.daemon.log


@pytest.mark.parametrize("status, words", [(503, OUTAGE), (401, OUTAGE), (403, "cannot watch")])
def test_refusals_are_spaced_out_and_logged_once(server, node, status, words):
    watch = watching(server)
    assert server.rdma_node_is_watched.wait(25)
    watch.stream("")
    times = []
    for _ in range(3):
        request = server.next()
        times.append(time.monotonic())
        request.reply(status, {"message": "not now"})
    assert times[1] - times[0] >= 0.24 and times[2] - times[1] >= 0.49
    assert node.daemon.log.count(words) == 1
    assert f"status {status}: not now" in node.daemon.log


def test_an_answer_over_the_limit_is_refused(server, node):
    server.next().reply(200, {"items": [], "padding": "x" * (3 << 20)})
    node.daemon.wait_for_log("cannot watch .* too long")
    server.next().reply(200, NO_NODES)
    assert server.next().query["watch"] == "true"


def test_a_connection_that_the_server_closed_is_replaced_in_silence(server, node):
    server.next().reply(200, {"metadata": {"continue": "x"}}, "Connection: close\r\n")
    server.next().reply(200, NO_NODES)
    assert server.next().query["watch"] == "true"
    assert OUTAGE not in node.daemon.log


@pytest.mark.parametrize(
    "fault, cause",
    [
        ("address", "does not pass against ca.crt: IP address mismatch"),
        ("name", "does not pass against ca.crt: hostname mismatch"),
        ("issuer", "does not pass against ca.crt: self-signed certificate"),
        ("empty", "ca.crt is missing or holds no certificate"),
        ("token", "token does not hold a token"),
    ],
)
def test_no_request_goes_out_unless_both_sides_are_sound(node, fault, cause):
    folder = node.sandbox.scratch
    names = {"names": "IP:192.0.2.1,DNS:other"} if fault in ("address", "name") else {}
    with Scripted(folder, "localhost" if fault == "name" else "127.0.0.1", **names) as server:
        if fault == "issuer":
            write_account_file("ca.crt", make_certificate(folder / "other").read_text())
        elif fault == "empty":
            write_account_file("ca.crt", "")
        elif fault == "token":
            write_account_file("token", "a\r\nImpersonate-User: b")
        assert cause in start(node, server.wrapper).wait_for_log(OUTAGE)
        assert server.is_untouched


@pytest.mark.parametrize(
    "host, cause", [("127.0.0.1", "Connection refused"), ("192.0.2.1", "Network is unreachable")]
)
def test_an_absent_server_is_logged_with_the_cause(node, host, cause):
    with Scripted(node.sandbox.scratch):
        assert cause in start(node, wrapper_for(host, 1)).wait_for_log(OUTAGE)


@pytest.mark.parametrize("stage", ["handshake", "answer"])
def test_pods_start_while_the_server_hangs(node, stage):
    with Scripted(node.sandbox.scratch) as server, socket.create_server(("127.0.0.1", 0)) as deaf:
        port = deaf.getsockname()[1] if stage == "handshake" else server.port
        daemon = start(node, wrapper_for("127.0.0.1", port))
        deaf.settimeout(25)
        hanging = deaf.accept()[0] if stage == "handshake" else server.next().client
        kubelet = node.start_kubelet()
        kubelet.wait_for(ETH)
        pod = kubelet.run({ETH: 1})
        assert daemon.ask({"op": "pod", "pod": pod.identity})["verified"]
        assert OUTAGE not in daemon.log, "all that came before the request timed out"
        assert daemon.stop() == 0
        hanging.close()


def test_a_new_node_asks_for_its_rank_even_if_replies_are_lost(server):
    def next_of_the_claim():
        while True:
            request = server.next()
            if "watch" in request.query:
                request.begin_stream()
            elif request.path.startswith("/api/v1/") or "status" in request.body:
                request.reply(200, {})
            else:
                return request

    def exchange(method, path, status, body):
        request = next_of_the_claim()
        assert (request.method, request.path.partition("v1alpha1")[2]) == (method, path)
        request.reply(status, body)
        return request

    server.next().reply(200, NO_NODES | {"items": [{"metadata": {"name": "node1", "uid": "u"}}]})
    exchange("POST", "/rdmanodes", 504, {})
    exchange("POST", "/rdmanodes", 409, {})
    exchange("GET", "/rdmanodes/node1", 200, {"metadata": {"resourceVersion": "42"}})
    count = {"metadata": {"remainingItemCount": 6}, "items": [{}]}
    query = exchange("GET", "/rdmanodes", 200, count).query
    assert query == {"resourceVersionMatch": "Exact", "resourceVersion": "42", "limit": "1"}
    claim = exchange("POST", "/rdmanodenumbers", 504, {}).body
    assert exchange("POST", "/rdmanodenumbers", 409, {}).body == claim
    assert "number" not in identity()
    exchange("GET", "/rdmanodenumbers/6", 200, claim)
    wait_until(lambda: identity().get("number") == 6, "the number")
