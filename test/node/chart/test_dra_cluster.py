"""A release with DRA pools on a real API server: its objects, and what its daemons may write."""

import copy
import json

import pytest

import hosts
from apiserver import dra
from apiserver.dra import API, CLAIMS, DRIVER, SLICES
from apiserver.server import ACCOUNT, GROUP, NAMESPACE
from chart import CHART, load_all
from chart.values import planar_rail, pool

pytestmark = pytest.mark.slow

APPLY = "application/apply-patch+yaml"
GPU_DRIVER = "gpu.example.com"
VALUES = {
    "rails": [planar_rail(name, multiplane="hardware") for name in (1, 2)],
    "dra": {"templateNamespaces": ["default"], "extendedResources": True},
}
POOLS = [
    pool("sriovlegacy", api="dra", rails=[1, 2], appendRails=True, allocation="bundle"),
    pool("rdma/Shared.eth", api="dra", mode="shared"),
]


def deploy(server, pools):
    """Returns the notes."""
    values = server.folder / "values.json"
    values.write_text(json.dumps(VALUES | {"pools": pools}))
    output = server.helm("upgrade", "--install", ACCOUNT, str(CHART), f"--values={values}")
    return output.partition("NOTES:")[2]


def a_slice(name, node, driver=DRIVER, devices=(), **metadata):
    owner = {"apiVersion": "v1", "kind": "Node", "name": node, "uid": "1", "controller": True}
    return {
        "metadata": {"name": name, "ownerReferences": [owner], **metadata},
        "spec": {
            "driver": driver,
            "nodeName": node,
            "pool": {"name": f"{node}/{name}", "generation": 1, "resourceSliceCount": 1},
            "devices": list(devices),
        },
    }


def entry(driver, interface="rdma0"):
    return {
        "driver": driver,
        "pool": "p",
        "device": "d",
        "networkData": {"interfaceName": interface},
    }


def add_claim(server, name, *nodes):
    """A NIC and a GPU, as the scheduler allocates them on a node."""
    requests = [{"name": each, "exactly": {"deviceClassName": "c"}} for each in ("nic", "gpu")]
    server.create(CLAIMS, {"metadata": {"name": name}, "spec": {"devices": {"requests": requests}}})
    results = [
        {"request": request, "driver": driver, "pool": "p", "device": "d"}
        for request, driver in (("nic", DRIVER), ("gpu", GPU_DRIVER))
    ]
    allocation = {"devices": {"results": results}}
    for node in nodes:
        field = {"key": "metadata.name", "operator": "In", "values": [node]}
        allocation["nodeSelector"] = {"nodeSelectorTerms": [{"matchFields": [field]}]}
    status = {
        "allocation": allocation,
        "reservedFor": [{"resource": "pods", "name": "a", "uid": "1"}],
        "devices": [entry(GPU_DRIVER), entry(DRIVER)],
    }
    server.must("PATCH", f"{CLAIMS}/{name}/status", {"status": status})


@pytest.fixture(scope="module")
def server(apiserver):
    apiserver.notes = deploy(apiserver, POOLS)
    for node in "mine", "other":
        apiserver.add_node(node)
        apiserver.create(SLICES, a_slice(node, node))
        add_claim(apiserver, node, node)
    add_claim(apiserver, "anywhere")
    apiserver.create(SLICES, a_slice("my-gpus", "mine", GPU_DRIVER))
    apiserver.mine = apiserver.pod_token("mine")
    return apiserver


def ask(server, method, path, body=None, token=None, **patch):
    """As the daemon on "mine", changing nothing."""
    path += ("&" if "?" in path else "?") + "dryRun=All"
    status, answer = server.request(method, path, body, token or server.mine, **patch)
    return status, answer.get("message", "")


def apply_status(server, claim, *entries):
    path = f"{CLAIMS}/{claim}/status?fieldManager={DRIVER}&force=true"
    body = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim"}
    return ask(server, "PATCH", path, body | {"status": {"devices": entries}}, patch=APPLY)


def with_spec(resource_slice, **keys):
    spec = resource_slice["spec"] | keys
    return resource_slice | {"spec": {key: value for key, value in spec.items() if value}}


NEW = a_slice("new", "mine")
REFUSED_SLICES = {
    "another node": (a_slice("new", "other"), "slices of its own node"),
    "another driver": (a_slice("new", "mine", GPU_DRIVER), "slices of its own node"),
    "all nodes": (with_spec(NEW, nodeName=None, allNodes=True), "slices of its own node"),
    "another's pool": (
        with_spec(NEW, pool=a_slice("new", "mine2")["spec"]["pool"]),
        "must start with mine/",
    ),
    "no owner": (a_slice("new", "mine", ownerReferences=[]), "owned by its Node alone"),
    "finalizer": (a_slice("new", "mine", finalizers=["a.b/c"]), "owned by its Node alone"),
}
REFUSED_STATUS = {
    "another driver's entry changed": {"devices": [entry(GPU_DRIVER, "x"), entry(DRIVER)]},
    "another driver's entry removed": {"devices": [entry(DRIVER)]},
    "no entries": {"devices": None},
    "no reservation": {"reservedFor": None},
    "another pod": {"reservedFor": [{"resource": "pods", "name": "b", "uid": "2"}]},
    "deallocated": {"reservedFor": None, "devices": None, "allocation": None},
}


def test_a_daemon_keeps_its_own_slices(server):
    edited = copy.deepcopy(server.get(f"{SLICES}/mine"))
    edited["spec"]["devices"] = [{"name": "slot-0"}]
    assert ask(server, "POST", SLICES, NEW) == (201, "")
    assert ask(server, "PUT", f"{SLICES}/mine", edited) == (200, "")
    assert ask(server, "DELETE", f"{SLICES}/mine") == (200, "")


@pytest.mark.parametrize("body, why", REFUSED_SLICES.values(), ids=REFUSED_SLICES)
def test_a_daemon_makes_no_other_slice(server, body, why):
    status, message = ask(server, "POST", SLICES, body)
    assert status == 403 and why in message


@pytest.mark.parametrize("name", ["other", "my-gpus"])
def test_a_daemon_only_reads_the_slices_of_other_nodes_and_drivers(server, name):
    edited = with_spec(server.get(f"{SLICES}/{name}"), devices=[{"name": "slot-0"}])
    assert ask(server, "GET", f"{SLICES}/{name}")[0] == 200
    for method, body in ("PUT", edited), ("DELETE", None):
        status, message = ask(server, method, f"{SLICES}/{name}", body)
        assert status == 403 and "slices of its own node" in message


def test_a_daemon_writes_and_removes_its_entries_beside_another_drivers(server):
    assert apply_status(server, "mine", entry(DRIVER, "rdma7")) == (200, "")
    removal = {"status": {"devices": [entry(GPU_DRIVER)]}}
    assert ask(server, "PATCH", f"{CLAIMS}/mine/status", removal) == (200, "")


@pytest.mark.parametrize("claim", ["other", "anywhere"])
def test_a_claim_that_is_not_on_its_node_is_closed(server, claim):
    status, message = apply_status(server, claim, entry(DRIVER, "rdma7"))
    assert status == 403 and "not allocated on mine" in message


@pytest.mark.parametrize("change", REFUSED_STATUS.values(), ids=REFUSED_STATUS)
def test_the_rest_of_a_claims_status_is_closed(server, change):
    status, message = ask(server, "PATCH", f"{CLAIMS}/mine/status", {"status": change})
    assert status == 403 and "only the entries of rdma.internal" in message


def test_a_token_that_names_no_node_writes_no_slice(server):
    status, message = ask(server, "POST", SLICES, NEW, server.token(None))
    assert status == 403 and "names no node" in message


@pytest.mark.parametrize(
    "method, path",
    [
        ("GET", CLAIMS),
        ("PATCH", f"{CLAIMS}/mine"),
        ("DELETE", f"{CLAIMS}/mine"),
        ("DELETE", SLICES),
        ("DELETE", f"{API}/deviceclasses/sriovlegacy-12.nvidia.com"),
        ("GET", "/api/v1/namespaces/default/pods"),
    ],
)
def test_rbac_grants_nothing_else(server, method, path):
    assert ask(server, method, path, {})[0] == 403


@pytest.mark.parametrize("driver", [DRIVER, GPU_DRIVER])
def test_the_verb_that_later_servers_ask_for_is_granted_for_our_driver(server, driver):
    asked = {"group": "resource.k8s.io", "resource": "resourceclaims", "subresource": "driver"}
    spec = {"resourceAttributes": asked | {"verb": "associated-node:patch", "name": driver}}
    path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
    review = server.request("POST", path, {"spec": spec}, server.mine)[1]
    assert review["status"]["allowed"] == (driver == DRIVER)


def test_the_server_takes_the_notes_sample_and_the_test_pod(server):
    template, pod = load_all(server.notes.partition("start from:")[2])
    (test,) = [
        each for each in load_all(server.helm("get", "hooks", ACCOUNT)) if each["kind"] == "Pod"
    ]
    templates = f"{API}/namespaces/{NAMESPACE}/resourceclaimtemplates"
    server.create(f"{templates}?fieldValidation=Strict", template)
    for each in pod, test:
        each["spec"]["serviceAccountName"] = ACCOUNT
        path = f"/api/v1/namespaces/{NAMESPACE}/pods?dryRun=All&fieldValidation=Strict"
        (claim,) = server.create(path, each)["spec"]["resourceClaims"]
        named = server.get(f"{templates}/{claim['resourceClaimTemplateName']}")
        (request,) = named["spec"]["spec"]["devices"]["requests"]
        assert server.get(f"{API}/deviceclasses/{request['exactly']['deviceClassName']}")


def test_a_daemon_runs_on_the_release_and_each_template_gets_its_own_pool(server, node):
    host = node.build(hosts.plane_host, rails=3, vfs=1)
    host.planes[2][1].set_port("DOWN")
    config = server.get(f"/api/v1/namespaces/{NAMESPACE}/configmaps/{ACCOUNT}")["data"]
    with server.access("released") as access, server.scheduler():
        dra.make_schedulable(server, "released")
        node.start_daemon(config["config.json"], "--node-name=released", wrapper=access.wrapper)
        for name, prefix in ("sriovlegacy-12.nvidia.com", "bundle-"), ("shared-eth.rdma", "share-"):
            template = server.get(f"{API}/namespaces/default/resourceclaimtemplates/{name}")
            dra.add_pod(server, name, "released", *template["spec"]["spec"]["devices"]["requests"])
            (result,) = dra.allocated(server, name)
            assert result["device"].startswith(prefix)
        path = f"{GROUP}/rdmanodes/released"
        status = server.wait_for("the status", lambda: (server.get(path) or {}).get("status"))

    # The server drops what the CRD does not list, and says nothing.
    rail = status["rails"][1]
    assert (rail["degraded"], rail["multiplane"]) == (True, "hardware")
    assert [(each["plane"], each["netdev"], each["healthy"]) for each in rail["planes"]] == [
        (0, "r2p0", True),
        (1, "r2p1", False),
    ]


def test_the_last_pool_can_leave_dra_while_claims_are_held_and_come_back(server):
    def pod_template():
        daemons = server.get(f"/apis/apps/v1/namespaces/{NAMESPACE}/daemonsets/{ACCOUNT}")
        return daemons["spec"]["template"]

    def classes():
        path = f"{API}/deviceclasses?labelSelector=app.kubernetes.io/name={ACCOUNT}"
        return [each["metadata"]["name"] for each in server.get(path)["items"]]

    before = pod_template()
    assert ask(server, "GET", f"{dra.PODS}/absent")[0] == 404
    deploy(server, [each | {"api": "devicePlugin"} for each in POOLS])
    assert classes() == [] and pod_template() == before
    assert ask(server, "GET", f"{CLAIMS}/mine")[0] == 200
    assert apply_status(server, "mine") == (200, "")
    assert ask(server, "DELETE", f"{SLICES}/mine") == (200, "")
    assert ask(server, "DELETE", f"{SLICES}/other")[0] == 403
    deploy(server, POOLS)
    assert classes() == ["shared-eth.rdma", "sriovlegacy-12.nvidia.com"]
