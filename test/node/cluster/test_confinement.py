"""What a daemon's token can write under the chart's RBAC and policy, on a real API server."""

import pytest

from apiserver import new_server
from apiserver.server import GROUP, NAMESPACE, STRATEGIC_PATCH

pytestmark = pytest.mark.slow

OURS = {"type": "RdmaReady", "status": "True"}
EVENTS = "/api/v1/namespaces/default/events"


def owner(node):
    return {"apiVersion": "v1", "kind": "Node", "name": node, "uid": "1"}


def custom(kind, name, node, **metadata):
    metadata = {"name": name, "ownerReferences": [owner(node)], **metadata}
    spec = {"spec": {"nodeName": node}} if kind == "RdmaNodeNumber" else {}
    return {"apiVersion": "rdma.internal/v1alpha1", "kind": kind, "metadata": metadata, **spec}


def event(name, host, about, component="rdma-device-plugin"):
    kind, _, subject = about.partition("/")
    return {
        "metadata": {"name": name},
        "involvedObject": {"kind": kind, "name": subject, "namespace": "default"},
        "source": {"component": component, "host": host},
    }


@pytest.fixture(scope="module")
def apiserver(tmp_path_factory):
    """One of its own, since the tests choose node numbers."""
    with new_server(tmp_path_factory) as server:
        server.install()
        yield server


@pytest.fixture(scope="module")
def ask(apiserver):
    """Sends a request with the token of the daemon on "mine", and changes nothing."""
    for number, name in enumerate(("mine", "other")):
        node = {
            "metadata": {"name": name, "labels": {"zone": "a"}, "annotations": {"note": "a"}},
            "status": {
                "capacity": {"cpu": "4"},
                "conditions": [{"type": kind, "status": "True"} for kind in ("Ready", "Other")],
            },
        }
        apiserver.create("/api/v1/nodes", node)
        apiserver.create(f"{GROUP}/rdmanodes", custom("RdmaNode", name, name))
        apiserver.create(f"{GROUP}/rdmanodenumbers", custom("RdmaNodeNumber", str(number), name))
        apiserver.create(EVENTS, event(name, name, f"Node/{name}"))
    apiserver.create(EVENTS, event("kubelets", "mine", "Node/mine", component="kubelet"))
    mine = apiserver.pod_token("mine")

    def send(method, path, body=None, token=mine):
        patch = {"patch": STRATEGIC_PATCH} if path.startswith("/api/") else {}
        status, answer = apiserver.request(method, f"{path}?dryRun=All", body, token, **patch)
        return status, answer.get("message", "")

    return send


LABEL = {"metadata": {"labels": {"rdma.internal/ready": "true"}}}
NEW_UID = {"metadata": {"ownerReferences": [owner("mine") | {"uid": "2"}]}}

ALLOWED = {
    "label": ("PATCH", "/api/v1/nodes/mine/status", LABEL),
    "condition": ("PATCH", "/api/v1/nodes/mine/status", {"status": {"conditions": [OURS]}}),
    "status": ("PATCH", f"{GROUP}/rdmanodes/mine", {"status": {"rails": []}}),
    "new Node": ("PATCH", f"{GROUP}/rdmanodenumbers/0", NEW_UID),
    "claim": ("POST", f"{GROUP}/rdmanodenumbers", custom("RdmaNodeNumber", "7", "mine")),
    "release": ("DELETE", f"{GROUP}/rdmanodenumbers/0"),
    "node event": ("POST", EVENTS, event("new", "mine", "Node/mine")),
    "pod event": ("POST", EVENTS, event("new", "mine", "Pod/trainer")),
    "repeat": ("PATCH", f"{EVENTS}/mine", {"count": 2}),
}

OF_ANOTHER_NODE = {
    "label": ("PATCH", "/api/v1/nodes/other/status", LABEL),
    "condition": ("PATCH", "/api/v1/nodes/other/status", {"status": {"conditions": [OURS]}}),
    "status": ("PATCH", f"{GROUP}/rdmanodes/other", {"status": {"rails": []}}),
    "new status": ("POST", f"{GROUP}/rdmanodes", custom("RdmaNode", "third", "mine")),
    "no status": ("DELETE", f"{GROUP}/rdmanodes/other"),
    "claim": ("POST", f"{GROUP}/rdmanodenumbers", custom("RdmaNodeNumber", "7", "other")),
    "owner": ("PATCH", f"{GROUP}/rdmanodenumbers/1", NEW_UID),
    "release": ("DELETE", f"{GROUP}/rdmanodenumbers/1"),
    "event from it": ("POST", EVENTS, event("new", "other", "Pod/trainer")),
    "event on it": ("POST", EVENTS, event("new", "mine", "Node/other")),
    "its event": ("PATCH", f"{EVENTS}/other", event("other", "mine", "Node/mine")),
    "the kubelet's event": ("PATCH", f"{EVENTS}/kubelets", {"count": 2}),
}

REST_OF_THE_NODE = {
    "new label": {"metadata": {"labels": {"rdma.internal.example/x": "y"}}},
    "changed label": {"metadata": {"labels": {"zone": "b"}}},
    "removed label": {"metadata": {"labels": {"zone": None}}},
    "annotation": {"metadata": {"annotations": {"note": "b"}}},
    "no annotations": {"metadata": {"annotations": None}},
    "finalizer": {"metadata": {"finalizers": ["example.com/x"]}},
    "capacity": {"status": {"capacity": {"cpu": "8"}}},
    "address": {"status": {"addresses": [{"type": "Hostname", "address": "x"}]}},
    "Ready": {"status": {"conditions": [{"type": "Ready", "status": "False"}]}},
    "no conditions": {"status": {"conditions": None}},
}


@pytest.mark.parametrize("case", ALLOWED)
def test_a_daemon_writes_what_is_its_own(ask, case):
    status, message = ask(*ALLOWED[case])
    assert status in (200, 201), message


@pytest.mark.parametrize("case", OF_ANOTHER_NODE)
def test_a_token_is_refused_on_the_objects_of_another_node(ask, case):
    status, message = ask(*OF_ANOTHER_NODE[case])
    assert status == 403
    assert "the daemon of mine may write only the objects of its own node" in message


@pytest.mark.parametrize("case", REST_OF_THE_NODE)
def test_the_rest_of_its_node_is_closed(ask, case):
    status, message = ask("PATCH", "/api/v1/nodes/mine/status", REST_OF_THE_NODE[case])
    assert status == 403
    assert "only the labels under rdma.internal/" in message


def test_its_node_cannot_be_given_an_owner(ask):
    patch = {"metadata": {"ownerReferences": [owner("other")]}}
    assert ask("PATCH", "/api/v1/nodes/mine/status", patch)[0] == 403


def test_its_node_cannot_be_tainted(ask, apiserver):
    patch = {"spec": {"taints": [{"key": "x", "effect": "NoExecute"}]}}
    assert ask("PATCH", "/api/v1/nodes/mine", patch)[0] == 403
    before = apiserver.get("/api/v1/nodes/mine")["spec"]
    apiserver.request("PATCH", "/api/v1/nodes/mine/status", patch, apiserver.pod_token("mine"))
    assert apiserver.get("/api/v1/nodes/mine")["spec"] == before


@pytest.mark.parametrize(
    "metadata",
    [{"ownerReferences": []}, {"ownerReferences": [owner("other")]}, {"finalizers": ["a.b/c"]}],
)
def test_a_claim_cannot_be_made_to_outlive_its_node(ask, metadata):
    claim = custom("RdmaNodeNumber", "7", "mine", **metadata)
    status, message = ask("POST", f"{GROUP}/rdmanodenumbers", claim)
    assert status == 403
    assert "owned by its Node alone" in message


def test_a_number_has_one_spelling(ask):
    assert ask("POST", f"{GROUP}/rdmanodenumbers", custom("RdmaNodeNumber", "01", "mine"))[0] == 422


def test_a_token_that_names_no_node_writes_nothing(ask, apiserver):
    status, message = ask("PATCH", "/api/v1/nodes/mine/status", LABEL, apiserver.token(None))
    assert status == 403
    assert "names no node" in message


@pytest.mark.parametrize(
    "method, path",
    [
        ("DELETE", "/api/v1/nodes/mine"),
        ("DELETE", f"{GROUP}/rdmanodenumbers"),
        ("GET", "/api/v1/pods"),
        ("GET", f"/api/v1/namespaces/{NAMESPACE}/secrets"),
    ],
)
def test_rbac_grants_nothing_else(ask, method, path):
    assert ask(method, path)[0] == 403
