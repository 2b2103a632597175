"""The values that name, label and place the release's objects, and the files for the hosts."""

import base64

import pytest
import yaml

from chart import CHART, WITH_MULTUS, Refused, needs_helm, render
from chart.values import JOIN, pool

pytestmark = needs_helm

DIGEST = "sha256:" + "ab" * 32
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
GPU_NODES = {"matchExpressions": [{"key": "gpu", "operator": "Exists"}]}
ONE_NODE = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}
AFFINITY = {
    "nodeAffinity": {
        REQUIRED: {"nodeSelectorTerms": [GPU_NODES, ONE_NODE]},
        PREFERRED: [{"weight": 1, "preference": GPU_NODES}],
    },
    "podAntiAffinity": {REQUIRED: [{"topologyKey": "kubernetes.io/hostname"}]},
}


def everything(**values):
    """A release with each kind of object that the chart can make, but for Multus's."""
    on = {"enabled": True}
    return render(
        "--kube-version=1.34.0",
        "--api-versions=resource.k8s.io/v1",
        **JOIN | values,
        pools=[pool(api="dra", subnet="10.1.0.0/16", network={})],
        clusterApi=on,
        uninstallHooks=True,
        metrics={"expose": True, "podMonitor": on, "rules": on, "dashboard": on},
    )


def pods_of(release):
    for each in release.objects:
        if each["kind"] in ("Pod", "DaemonSet", "Job"):
            yield each["spec"].get("template", each)


def test_a_digest_names_every_containers_image():
    release = everything(image={"repository": "a:5000/b", "tag": "unused", "digest": DIGEST})
    specs = [pod["spec"] for pod in pods_of(release)]
    containers = [c for spec in specs for c in spec["containers"] + spec.get("initContainers", [])]
    assert len(containers) >= 7 and {c["image"] for c in containers} == {f"a:5000/b@{DIGEST}"}


def test_common_labels_are_on_every_object_and_pod_and_in_no_selector():
    common = {"example.com/team": "007", "on": "true"}
    release = everything(commonLabels=common)
    networks = render(WITH_MULTUS, platform="openshift", commonLabels=common)
    for each in [*release.objects, *pods_of(release), *networks.objects]:
        assert each["metadata"]["labels"].items() >= common.items(), each
    assert not common.keys() & release.one("DaemonSet")["spec"]["selector"]["matchLabels"].keys()


def test_an_objects_own_labels_come_before_the_common_ones():
    metrics = {"rules": {"enabled": True, "labels": {"team": "rules"}}}
    release = render(commonLabels={"team": "all"}, podLabels={"team": "pods"}, metrics=metrics)
    daemons = release.one("DaemonSet")
    labelled = (daemons, daemons["spec"]["template"], release.one("PrometheusRule"))
    assert [each["metadata"]["labels"]["team"] for each in labelled] == ["all", "pods", "rules"]


def test_the_full_name_replaces_the_releases_in_every_name_and_reference():
    release = everything(fullnameOverride="fabric")
    own_names = ("CustomResourceDefinition", "DeviceClass", "ResourceClaimTemplate")
    for each in release.objects:
        assert "fabric" in each["metadata"]["name"] or each["kind"] in own_names
    assert release.pod["serviceAccountName"] == "fabric"
    assert release.pod["volumes"][0]["configMap"] == {"name": "fabric"}
    for policy in release.all("ValidatingAdmissionPolicy"):
        assert "system:serviceaccount:rdma:fabric" in str(policy["spec"])


def test_affinity_places_the_daemons_and_the_hook_that_undoes_their_work():
    release = everything(affinity=AFFINITY)
    leave = release.one("DaemonSet", hook="post-delete")["spec"]["template"]["spec"]
    assert release.pod["affinity"] == leave["affinity"] == AFFINITY
    assert "affinity" not in render().pod


def test_the_cleaning_job_prefers_a_node_that_has_the_image():
    jobs = everything(nodeSelector={"gpu": "true"}).all("Job", hook="post-delete")
    affinity = jobs[0]["spec"]["template"]["spec"]["affinity"]["nodeAffinity"]
    assert [term["preference"]["matchExpressions"] for term in affinity[PREFERRED]] == [
        [{"key": "rdma.internal/ready", "operator": "Exists"}],
        [{"key": "gpu", "operator": "In", "values": ["true"]}],
    ]


def test_each_term_of_the_affinity_is_narrowed_to_the_node_group():
    groups = [{"name": "h200", "labelValue": "hgx"}]
    release = render(affinity=AFFINITY, nodeGroupLabel="model", nodeGroups=groups)
    for daemons, operator in zip(release.all("DaemonSet"), ["NotIn", "In"], strict=True):
        group = {"key": "model", "operator": operator, "values": ["hgx"]}
        terms = [
            {"matchExpressions": [*GPU_NODES["matchExpressions"], group]},
            ONE_NODE | {"matchExpressions": [group]},
        ]
        nodes = AFFINITY["nodeAffinity"] | {REQUIRED: {"nodeSelectorTerms": terms}}
        affinity = daemons["spec"]["template"]["spec"]["affinity"]
        assert affinity == AFFINITY | {"nodeAffinity": nodes}


@pytest.mark.parametrize(
    "values, words",
    [
        ({"image": {"digest": "abab"}}, "digest"),
        ({"fullnameOverride": "Fabric"}, "fullnameOverride"),
        ({"fullnameOverride": "a" * 41}, "fullnameOverride"),
        ({"commonLabels": {"app.kubernetes.io/name": "x"}}, "sets app.kubernetes.io/name itself"),
        ({"commonLabels": {"team": "two words"}}, "commonLabels"),
        ({"affinity": {"nodeAfinity": {}}}, "nodeAfinity"),
        ({"affinity": {"nodeAffinity": {REQUIRED: [GPU_NODES]}}}, REQUIRED),
    ],
)
def test_mistakes_are_refused(values, words):
    with pytest.raises(Refused, match=words):
        render(**values)


def test_the_machine_config_holds_the_udev_rule():
    config = yaml.safe_load((CHART / "host/openshift-unmanaged-vfs.yaml").read_text())
    (file,) = config["spec"]["config"]["storage"]["files"]
    folder, _, name = file["path"].rpartition("/")
    scheme, _, encoded = file["contents"]["source"].partition(",")
    assert (folder, scheme) == ("/etc/udev/rules.d", "data:text/plain;charset=utf-8;base64")
    assert base64.b64decode(encoded, validate=True) == (CHART / "host" / name).read_bytes()
