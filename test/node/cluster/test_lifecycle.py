"""What Helm installs and removes on a real API server. The test stands in for the Job's kubelet."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from apiserver import new_server
from apiserver.access import Access
from apiserver.dra import DRIVER, SLICES
from apiserver.server import ACCOUNT, CHART, NAMESPACE, STRATEGIC_PATCH
from kubelet import DAEMON

pytestmark = pytest.mark.slow

JOB = f"/apis/batch/v1/namespaces/{NAMESPACE}/jobs/{ACCOUNT}-clean"
COLLECTIONS = {
    "apiextensions.k8s.io/v1/customresourcedefinitions": 2,
    "rbac.authorization.k8s.io/v1/clusterroles": 1,
    "rbac.authorization.k8s.io/v1/clusterrolebindings": 1,
    "admissionregistration.k8s.io/v1/validatingadmissionpolicies": 2,
    "admissionregistration.k8s.io/v1/validatingadmissionpolicybindings": 2,
}
NOTHING = dict.fromkeys(COLLECTIONS, 0)
NODES = 20  # more than a page
GPU_DRIVER = "gpu.example.com"
THEN = "2020-01-01T00:00:00Z"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with new_server(tmp_path_factory) as server:
        server.create(f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts", named("default"))
        for index in range(NODES):
            ready = {"conditions": [{"type": "Ready", "status": "Unknown"}]}
            server.create("/api/v1/nodes", named(f"n{index}", zone="a") | {"status": ready})
        yield server


def named(name, **labels):
    return {"metadata": {"name": name, "labels": labels}}


def ours(api):
    selector = "labelSelector=app.kubernetes.io/name=rdma-device-plugin"
    return {each: len(api.get(f"/apis/{each}?{selector}")["items"]) for each in COLLECTIONS}


def mark_nodes(api):
    """Some get a label, some the condition, some both and some neither."""
    for index in range(NODES):
        labels = {"rdma.internal/ready": "true"} if index % 2 else {}
        conditions = [{"type": "RdmaReady", "status": "True"}] if index % 3 else []
        patch = named(f"n{index}", **labels) | {"status": {"conditions": conditions}}
        api.must("PATCH", f"/api/v1/nodes/n{index}/status", patch, STRATEGIC_PATCH)


def add_slice(api, driver):
    spec = {"driver": driver, "nodeName": "n0", "pool": {"name": "n0", "resourceSliceCount": 1}}
    api.create(SLICES, {"metadata": {"generateName": "slice-"}, "spec": spec})


def run_job(api):
    pod = api.wait_for("the Job", lambda: api.get(JOB))["spec"]["template"]["spec"]
    token = api.token(None, account=pod["serviceAccountName"])
    try:
        with Access(token, api.ca, api.dial) as access:
            command = [*access.wrapper, DAEMON, *pod["containers"][0]["command"][1:]]
            subprocess.run(command, check=True, timeout=240)
    finally:
        ends = [{"type": kind, "status": "True"} for kind in ("SuccessCriteriaMet", "Complete")]
        done = {"conditions": ends, "succeeded": 1, "startTime": THEN, "completionTime": THEN}
        api.must("PATCH", f"{JOB}/status", {"status": done})


def helm_leaves_nothing(api, *words):
    mark_nodes(api)
    add_slice(api, DRIVER)
    add_slice(api, GPU_DRIVER)
    with ThreadPoolExecutor() as pool:
        helm = pool.submit(api.helm, *words)
        run_job(api)
        helm.result()
    for node in api.get("/api/v1/nodes")["items"]:
        assert node["metadata"]["labels"] == {"zone": "a"}
        assert [each["type"] for each in node["status"]["conditions"]] == ["Ready"]
    assert {each["spec"]["driver"] for each in api.get(SLICES)["items"]} == {GPU_DRIVER}
    api.wait_for("the CRDs to go", lambda: ours(api) == NOTHING)


def test_an_upgrade_installs_the_crds_and_an_uninstall_leaves_nothing(api, sandbox):
    """The old chart has no CRDs and no clusterApi, so --reuse-values has no such value."""
    old = sandbox.scratch / "old"
    old.mkdir()
    shutil.copy(CHART / "Chart.yaml", old)
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    del values["clusterApi"]
    (old / "values.yaml").write_text(yaml.safe_dump(values))
    api.helm("install", ACCOUNT, str(old))
    api.helm("upgrade", ACCOUNT, str(CHART), "--reuse-values")
    assert ours(api) == COLLECTIONS
    helm_leaves_nothing(api, "uninstall", ACCOUNT)


def test_turning_it_off_leaves_nothing_and_a_second_release_shares_the_crds(api, sandbox):
    api.helm("install", ACCOUNT, str(CHART))
    api.helm("install", "second", str(CHART))
    api.helm("uninstall", "second", "--no-hooks")
    assert ours(api) == COLLECTIONS
    helm_leaves_nothing(api, "upgrade", ACCOUNT, str(CHART), "--set=clusterApi.enabled=false")
    api.helm("uninstall", ACCOUNT)
