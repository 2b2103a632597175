"""Node numbers and the client, on a real API server with the chart's RBAC and policy."""

import collections
import json
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import hosts
from apiserver import new_server
from apiserver.access import make_certificate
from apiserver.server import ACCOUNT, GROUP, NAMESPACE
from kubelet import BIN, STATE_DIR, wait_until

pytestmark = pytest.mark.slow

IDENTITY = STATE_DIR / "node.json"
CLAIMS = f"{GROUP}/rdmanodenumbers"
MEMBERS = f"{GROUP}/rdmanodes"
FLOW_CONTROL = "/apis/flowcontrol.apiserver.k8s.io/v1"
OUTAGE = "cannot use the API server"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One of its own, since the tests choose node numbers."""
    with new_server(tmp_path_factory) as server:
        server.install()
        yield server


@pytest.fixture
def api(server):
    """Each test begins with no numbers."""
    for collection in ("/api/v1/nodes", MEMBERS, CLAIMS):
        if server.get(collection)["items"]:
            server.must("DELETE", collection)
    return server


@pytest.fixture
def access(api, node):
    node.build(hosts.rail_host)
    with api.access("node1") as entered:
        yield entered


def start(node, access):
    return node.start_daemon(None, "--node-name=node1", wrapper=access.wrapper)


def stored():
    return json.loads(IDENTITY.read_text()) if IDENTITY.exists() else {}


def wait_for_number(api, number):
    api.wait_for(f"the number {number}", lambda: stored() and stored().get("number") == number)


def holders(api):
    items = api.get(CLAIMS)["items"]
    return {int(each["metadata"]["name"]): each["spec"]["nodeName"] for each in items}


def owner_of(api, number):
    claim = api.get(f"{CLAIMS}/{number}")
    return claim and claim["metadata"]["ownerReferences"][0]["uid"]


def give(api, number, name):
    """Makes what the daemon of that node would have."""
    uid = (api.get(f"/api/v1/nodes/{name}") or api.add_node(name))["metadata"]["uid"]
    owners = [{"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid}]
    member = {"apiVersion": "rdma.internal/v1alpha1", "kind": "RdmaNode"}
    api.create(MEMBERS, member | {"metadata": {"name": name, "ownerReferences": owners}})
    claim = member | {"kind": "RdmaNodeNumber", "spec": {"nodeName": name}}
    api.create(CLAIMS, claim | {"metadata": {"name": str(number), "ownerReferences": owners}})


def claim_together(api, folder, names):
    """Returns the number of each node, and the count of each kind of request that they made."""

    def prepare(name):
        api.request("POST", "/api/v1/nodes", {"metadata": {"name": name}})
        (folder / name).mkdir(exist_ok=True)
        (folder / name / "token").write_text(api.token(name))
        (folder / name / "ca.crt").write_text(api.ca)
        return folder / name

    with ThreadPoolExecutor(4) as pool:
        command = [BIN.parent / "test/claimants", str(api.port), *pool.map(prepare, names)]
    before = len(api.audit())
    lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=600)
    numbers = {name: int(number) for name, number in map(str.split, lines.stdout.splitlines())}
    return numbers, collections.Counter(entry[1:] for entry in api.audit()[before:])


def test_a_number_is_claimed_once_and_survives_a_restart_and_an_outage(api, access, node):
    give(api, 0, "other")
    daemon = start(node, access)
    wait_for_number(api, 1)
    assert holders(api) == {0: "other", 1: "node1"}
    assert owner_of(api, 1) == api.get("/api/v1/nodes/node1")["metadata"]["uid"]

    daemon.stop()
    access.cut()
    before = len(api.requests_of("node1"))
    daemon.start()
    assert "Connection refused" in daemon.wait_for_log(OUTAGE)
    assert stored()["number"] == 1
    access.mend()
    api.wait_for(
        "a watch", lambda: ("watch", "rdmanodenumbers") in api.requests_of("node1")[before:]
    )
    assert ("create", "rdmanodenumbers") not in api.requests_of("node1")[before:]
    assert stored()["number"] == 1
    assert (daemon.log.count(OUTAGE), daemon.log.count("answers again")) == (1, 1)


def test_what_happens_during_an_outage_is_seen_after_it(api, access, node):
    daemon = start(node, access)
    wait_for_number(api, 0)
    access.cut()
    daemon.wait_for_log(OUTAGE)
    api.must("DELETE", f"{CLAIMS}/0")
    access.mend()
    api.wait_for("a new claim", lambda: holders(api) == {0: "node1"})
    wait_for_number(api, 0)


def test_a_rotated_token_is_used(api, access, node):
    pod = api.add_pod("node1")
    access.set_token(api.token(pod, "Pod"))
    api.must("DELETE", f"/api/v1/namespaces/{NAMESPACE}/pods/{pod}?gracePeriodSeconds=0")
    api.wait_for("its end", lambda: api.request("GET", CLAIMS, token=access.token)[0] == 401)
    daemon = start(node, access)
    assert "status 401" in daemon.wait_for_log(OUTAGE)
    access.set_token(api.pod_token("node1"))
    wait_for_number(api, 0)


def test_a_wrong_ca_is_refused_until_it_is_replaced(api, access, node):
    wrong = make_certificate(node.sandbox.scratch / "wrong").read_text()
    access.set_ca(wrong)
    before = api.requests_of("node1")
    assert "does not pass against ca.crt" in start(node, access).wait_for_log(OUTAGE)
    assert api.requests_of("node1") == before
    access.set_ca(wrong + api.ca)
    wait_for_number(api, 0)


def test_throttling_is_waited_out(api, access, node):
    """The daemon's account gets a priority level with one seat, which an unfinished POST holds."""
    limited = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0}
    level = {"type": "Limited", "limited": limited | {"limitResponse": {"type": "Reject"}}}
    subject = {
        "kind": "ServiceAccount",
        "serviceAccount": {"namespace": NAMESPACE, "name": ACCOUNT},
    }
    everything = {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "clusterScope": True}
    flow = {
        "priorityLevelConfiguration": {"name": "narrow"},
        "rules": [{"subjects": [subject], "resourceRules": [everything]}],
    }
    for kind, spec in (("prioritylevelconfigurations", level), ("flowschemas", flow)):
        api.create(f"{FLOW_CONTROL}/{kind}", {"metadata": {"name": "narrow"}, "spec": spec})
    tls = ssl.create_default_context(cadata=api.ca)
    unfinished = []

    def is_throttled():
        unfinished.append(tls.wrap_socket(api.dial(), server_hostname="127.0.0.1"))
        head = f"Host: x\r\nAuthorization: Bearer {access.token}\r\nContent-Length: 9"
        unfinished[-1].sendall(f"POST {CLAIMS} HTTP/1.1\r\n{head}\r\n\r\n".encode())
        return api.request("GET", CLAIMS, token=access.token)[0] == 429

    try:
        api.wait_for("throttling", is_throttled)
        assert "status 429" in start(node, access).wait_for_log(OUTAGE)
        assert "number" not in stored()
    finally:
        for each in unfinished:
            each.close()
        api.must("DELETE", f"{FLOW_CONTROL}/flowschemas/narrow")
    wait_for_number(api, 0)


def test_a_node_that_lost_its_state_finds_its_number(api, access, node):
    give(api, 5, "node1")
    start(node, access)
    wait_for_number(api, 5)
    assert holders(api) == {5: "node1"}


def test_a_node_takes_its_number_again_after_a_reinstall(api, access, node):
    uid = api.get("/api/v1/nodes/node1")["metadata"]["uid"]
    IDENTITY.write_text(json.dumps({"version": 1, "name": "node1", "number": 7, "uid": uid}))
    start(node, access)
    api.wait_for("the claim", lambda: holders(api) == {7: "node1"})
    wait_for_number(api, 7)


def test_a_node_that_registers_again_keeps_a_claim_that_is_still_there(api, access, node):
    give(api, 4, "node1")
    start(node, access)
    wait_for_number(api, 4)
    api.must("DELETE", "/api/v1/nodes/node1")
    wait_for_number(api, None)
    uid = api.add_node("node1")["metadata"]["uid"]
    wait_for_number(api, 4)
    assert (owner_of(api, 4), stored()["uid"]) == (uid, uid)


def test_a_node_that_returns_after_its_number_was_reused_gives_it_up(api, access, node):
    daemon = start(node, access)
    wait_for_number(api, 0)
    daemon.stop()
    for path in ("/api/v1/nodes/node1", f"{CLAIMS}/0", f"{MEMBERS}/node1"):
        api.must("DELETE", path)
    give(api, 0, "successor")
    api.add_node("node1")
    access.set_token(api.pod_token("node1"))
    access.cut()
    daemon.start()
    wait_for_number(api, None)  # from the token alone
    access.mend()
    wait_for_number(api, 1)
    assert holders(api) == {0: "successor", 1: "node1"}
    assert "the node successor now has this node's number 0; restart" in daemon.log


def test_new_nodes_fill_the_gaps_that_others_left(api, tmp_path):
    kept = {0: "a", 3: "b", 9: "c", 10: "d"}
    for number, name in kept.items():
        give(api, number, name)
    numbers, _ = claim_together(api, tmp_path, [f"new{index}" for index in range(12)])
    assert sorted([*kept, *numbers.values()]) == list(range(16))


def test_a_deleted_node_stops_using_its_number_and_another_gets_it(api, access, node):
    start(node, access)
    wait_for_number(api, 0)
    api.must("DELETE", "/api/v1/nodes/node1")
    wait_for_number(api, None)
    with api.garbage_collector():
        api.wait_for("no objects", lambda: not holders(api) and not api.get(MEMBERS)["items"])
    node.daemon.stop()
    IDENTITY.unlink()
    with api.access("node2") as second:
        node.start_daemon(None, "--node-name=node2", wrapper=second.wrapper)
        wait_until(lambda: holders(api) == {0: "node2"}, "the number to be reused")


def test_500_nodes_that_start_together_get_0_to_499(api, tmp_path):
    """It is the last test, because deleting them would take as long again."""
    numbers, requests = claim_together(api, tmp_path, [f"n{index}" for index in range(500)])
    print(requests)
    assert sorted(numbers.values()) == list(range(500))
    assert holders(api) == {number: name for name, number in numbers.items()}
    assert requests.total() <= 500 * 12, "five each, and those that the server throttles"
