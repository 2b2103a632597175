"""What the chart renders for DRA pools."""

import json

import pytest

from chart import CHART, WITH_MULTUS, Refused, helm, load_all, needs_helm, preset, render
from chart.cluster import cluster_of
from chart.values import OWN_IPAM, on_multus, pool

pytestmark = needs_helm

LONGEST = "example.com/" + 52 * "a"


def share(name, **keys):
    return pool(name, api="dra", mode="shared", **keys)


def templates(release):
    return {
        "{namespace}/{name}".format(**each["metadata"]): each["spec"]["spec"]["devices"]["requests"]
        for each in release.all("ResourceClaimTemplate")
    }


def test_each_dra_pool_has_a_class_that_selects_it():
    pools = [
        pool("sriovlegacy", api="dra", rails=[1, 2], appendRails=True),
        share("openshift.io/sriovlegacy_12"),
        share("sriovlegacy-12", deviceClass="second"),
        share("rdma/A.b"),
        share(LONGEST),
        pool("plain", mode="shared", api="devicePlugin"),
    ]
    release = render(**OWN_IPAM, pools=pools)
    selected = {
        each["metadata"]["name"]: each["spec"]["selectors"][0]["cel"]["expression"].split(" == ")[
            -1
        ]
        for each in release.all("DeviceClass")
    }
    assert selected == {
        "sriovlegacy-12.nvidia.com": '"nvidia.com/sriovlegacy_12"',
        "sriovlegacy-12.openshift.io": '"openshift.io/sriovlegacy_12"',
        "second": '"nvidia.com/sriovlegacy-12"',
        "a-b.rdma": '"rdma/A.b"',
        52 * "a" + ".example.com": f'"{LONGEST}"',
    }
    assert [each["api"] for each in release.config["pools"]] == 5 * ["dra"] + ["devicePlugin"]
    assert "deviceClass" not in json.dumps(release.config)


def test_templates_are_only_where_pods_may_use_the_pool():
    pools = [share("open"), share("closed", namespaces=["b", "absent"])]
    release = render(**OWN_IPAM, pools=pools, dra={"templateNamespaces": ["b", "rdma"]})
    found = templates(release)
    assert found.keys() == {"rdma/open.nvidia.com", "b/open.nvidia.com", "b/closed.nvidia.com"}
    assert found["b/closed.nvidia.com"] == [
        {"name": "rdma", "exactly": {"deviceClassName": "closed.nvidia.com", "count": 1}}
    ]


@pytest.mark.parametrize(
    "version, setting, expected",
    [
        ("1.35.9", "auto", None),
        ("1.36.0-gke.1", "auto", "nvidia.com/a_1"),
        ("1.34.3", True, "nvidia.com/a_1"),
        ("1.36.0", False, None),
    ],
)
def test_a_class_serves_extended_resources_where_the_cluster_keeps_that(version, setting, expected):
    values = {"pools": [share("a_1")], "dra": {"extendedResources": setting}}
    release = render(f"--kube-version={version}", **OWN_IPAM, **values)
    assert release.one("DeviceClass")["spec"].get("extendedResourceName") == expected


def test_a_dra_pools_network_names_its_resource_only_to_the_cni():
    pools = [on_multus("a", "10.1.0.0/16", api="dra"), on_multus("b", "10.2.0.0/16")]
    release = render(WITH_MULTUS, **OWN_IPAM, pools=pools)
    annotated = {
        each["metadata"]["name"]: "annotations" in each["metadata"]
        for each in release.all("NetworkAttachmentDefinition")
    }
    assert annotated == {"a": False, "b": True}
    assert release.networks["default/a"]["resourceName"] == "nvidia.com/a"


def test_the_notes_and_the_test_pod_claim_the_presets_pool():
    output = helm("install", "rdma", str(CHART), "--dry-run=client", preset("dra.yaml"))
    template, sample = load_all(output.partition("start from:")[2])
    release = render(preset("dra.yaml"))
    made = templates(release)
    assert template["spec"]["spec"]["devices"]["requests"] == made["rdma/sriovlegacy.nvidia.com"]
    for pod, name in (
        (sample, template["metadata"]["name"]),
        (release.one("Pod", hook="test"), "sriovlegacy.nvidia.com"),
    ):
        assert pod["spec"]["resourceClaims"] == [
            {"name": "rdma", "resourceClaimTemplateName": name}
        ]
        assert pod["spec"]["containers"][0]["resources"] == {"claims": [{"name": "rdma"}]}


@pytest.mark.parametrize(
    "keys, expected",
    [
        ({"api": "dra"}, True),
        ({"allocation": "gpu"}, False),
    ],
)
def test_only_a_release_with_a_dra_pool_reads_pods(keys, expected):
    rules = render(**OWN_IPAM, pools=[pool(**keys)]).one("ClusterRole")["rules"]
    assert any("pods" in each["resources"] for each in rules) == expected


REFUSALS = {
    "no cluster API": ({"clusterApi": {"enabled": False}}, [share("a")], "clusterApi.enabled=true"),
    "one class twice": (
        OWN_IPAM,
        [share("a_b"), share("A-b")],
        "nvidia.com/a_b and nvidia.com/A-b would both have the DeviceClass a-b.nvidia.com",
    ),
    "long name": (OWN_IPAM, [share(LONGEST + "a")], "at most 64 characters"),
    "class without DRA": (OWN_IPAM, [pool(deviceClass="c")], 'deviceClass needs "api: dra"'),
}


@pytest.mark.parametrize("values, pools, message", REFUSALS.values(), ids=REFUSALS)
def test_refusals(values, pools, message):
    with pytest.raises(Refused, match=message):
        render(**values, pools=pools)


def test_a_cluster_without_dra_refuses_the_pool(tmp_path):
    with cluster_of(tmp_path, ["192.0.2.1"]) as flags:
        with pytest.raises(
            Refused, match='nvidia.com/a: "api: dra" needs resource.k8s.io/v1, which'
        ):
            render(*flags, **OWN_IPAM, pools=[share("a")])
