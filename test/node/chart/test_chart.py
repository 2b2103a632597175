"""What the chart renders and what it refuses."""

import json
import shutil
import subprocess

import pytest
import yaml

from chart import (
    CHART,
    PRESETS,
    PROJECT,
    WITH_MULTUS,
    Refused,
    helm,
    load_all,
    needs_helm,
    preset,
    render,
)
from chart.cluster import cluster_of

pytestmark = needs_helm

JOIN = {"cni": {"join": True}, "ipam": {"nodeNetwork": "192.0.2.0/24"}}
MONITORING = {"expose": True, "podMonitor": {"enabled": True}, "rules": {"enabled": True}}
SHARED = {
    "default/roce-network": "rdma/rdma_shared_device_eth",
    "default/ipoib-network": "rdma/rdma_shared_device_ib",
}
THREE_RAILS = {"default/roce-network": "rdma/rdma_shared_device_eth_123"}


def pool(name="a", **keys):
    return {"resourceName": name, "mode": "sriov", **keys}


def rail(name, pf):
    return {"name": name, "selectors": {"pfNames": [pf]}}


def on_multus(name, subnet, **keys):
    return pool(name, mode="shared", subnet=subnet, multus={"name": name}, **keys)


def resources_of(release):
    return {name: config["resourceName"] for name, config in release.networks.items()}


def host_paths(pod):
    return {each["name"]: each["hostPath"]["path"] for each in pod["volumes"] if "hostPath" in each}


@pytest.mark.parametrize("name", PRESETS)
def test_presets_pass_the_linter(name):
    assert "0 chart(s) failed" in helm("lint", "--strict", str(CHART), preset(name))


def test_a_plain_cluster_needs_no_values_and_no_crd():
    release = render()
    kinds = {each["kind"] for each in release.objects}
    assert kinds == {"ServiceAccount", "ConfigMap", "DaemonSet", "Pod"}
    assert release.config == {}
    assert "--join" not in release.pod["initContainers"][0]["args"]
    check = release.one("Pod", hook="test")["spec"]
    assert check["hostNetwork"]
    assert check["containers"][0]["resources"]["limits"] == {"rdma/rdma_shared_device_eth": 1}


@pytest.mark.parametrize(
    "flag, expected",
    [
        (WITH_MULTUS, SHARED | {"default/sriovib-network": "nvidia.com/sriovlegacy"}),
        (
            preset("openshift.yaml"),
            SHARED | {"default/sriovib-network": "openshift.io/sriovlegacy"},
        ),
        (preset("ecs.yaml"), THREE_RAILS | {"default/sriovib-network": "nvidia.com/sriovlegacy"}),
        (
            preset("ecs-multirail.yaml"),
            THREE_RAILS | {"default/sriovib-network": "nvidia.com/sriovlegacy_12"},
        ),
        (
            preset("openshift-multirail.yaml"),
            {
                "default/sriovib-network": "openshift.io/sriovlegacy_12",
                "default/roce-network": "rdma/rdma_shared_device_eth_123",
            },
        ),
    ],
    ids=["default", "openshift", "ecs", "ecs-multirail", "openshift-multirail"],
)
def test_names(flag, expected):
    release = render(flag)
    assert resources_of(release) == expected
    for each in release.all("NetworkAttachmentDefinition"):
        resource = each["metadata"]["annotations"]["k8s.v1.cni.cncf.io/resourceName"]
        assert resource == expected[f"default/{each['metadata']['name']}"]


def test_the_name_and_the_subnets_follow_the_rail_list():
    keys = {"rails": [{"rail": 7, "vlan": 70}]}
    release = render(
        WITH_MULTUS,
        pools=[
            pool(
                rails=[3, 7],
                appendRails=True,
                subnet="10.0.255.0/24",
                multus={"name": "n", "config": keys},
            )
        ],
    )
    assert release.config == {"pools": [pool("nvidia.com/a_37", rails=["3", "7"])]}
    assert release.networks["default/n"]["rails"] == [
        {
            "rail": "3",
            "ipam": {"type": "whereabouts", "range": "10.0.255.0/24", "range_start": "10.0.255.2"},
        },
        {
            "rail": "7",
            "ipam": {"type": "whereabouts", "range": "10.1.0.0/24", "range_start": "10.1.0.2"},
            "vlan": 70,
        },
    ]


def test_default_ipam_is_never_plain_host_local():
    assert {each["ipam"]["type"] for each in render(WITH_MULTUS).networks.values()} == {
        "whereabouts"
    }
    without_multus = [each["network"] for each in render(**JOIN).config["pools"]]
    with_multus = list(render(WITH_MULTUS, ipam=JOIN["ipam"]).networks.values())
    assert [each["ipam"]["nodeNetwork"] for each in without_multus + with_multus] == 6 * [
        "192.0.2.0/24"
    ]


def test_the_nodes_network_is_found_only_if_it_holds_them_all(tmp_path):
    def found(*addresses):
        with cluster_of(tmp_path, addresses) as flags:
            return render(*flags, cni={"join": True}).config["pools"][0]["network"]["ipam"]

    assert found("198.51.100.7", "198.51.103.9")["nodeNetwork"] == "198.51.100.0/22"
    with pytest.raises(Refused, match="ipam.nodeNetwork"):
        found("198.51.100.7", "198.51.104.9")


def test_least_privilege():
    release = render(**JOIN)
    pod = release.pod
    daemon, *installers = pod["containers"] + pod["initContainers"]

    assert pod["automountServiceAccountToken"] is False and "hostPID" not in pod
    assert daemon["securityContext"]["readOnlyRootFilesystem"]
    for each in installers:
        context = each["securityContext"]
        assert context["readOnlyRootFilesystem"] and "privileged" not in context
        assert context["capabilities"]["drop"] == ["ALL"]
    assert release.env["RDMA_DP_METRICS_ADDRESS"].startswith("127.0.0.1:")
    assert "ports" not in daemon
    assert daemon["readinessProbe"]["httpGet"]["host"] == "127.0.0.1"


def test_upgrades_do_not_overlap_and_config_edits_restart_nothing():
    before, after = render(), render(pools=[pool()], rails=[rail("1", "eth1")])
    assert before.one("DaemonSet") == after.one("DaemonSet") and before.config != after.config
    assert before.one("DaemonSet")["spec"]["updateStrategy"]["rollingUpdate"]["maxSurge"] == 0
    assert "subPath" not in json.dumps(before.pod)


def test_only_an_uninstall_leaves_the_network_list():
    release = render(**JOIN, uninstallHooks=True)
    assert "--leave" not in json.dumps(release.pod) and "preStop" not in json.dumps(release.pod)
    hook = release.one("DaemonSet", hook="post-delete")["spec"]["template"]["spec"]
    assert "--leave" in hook["containers"][0]["args"]
    assert host_paths(hook) == {"cni-conf": "/etc/cni/net.d"}
    assert "serviceAccountName" not in hook  # it is gone by then
    assert "--leave" in render().pod["initContainers"][0]["args"]


def test_openshift():
    release = render(preset("openshift.yaml"))
    (rule,) = release.one("Role")["rules"]
    assert (rule["verbs"], rule["resourceNames"]) == (["use"], ["privileged"])
    assert release.one("RoleBinding")["subjects"][0]["name"] == release.pod["serviceAccountName"]
    assert host_paths(release.pod)["cni-bin"] == "/var/lib/cni/bin"
    assert "cni-conf" not in host_paths(release.pod)
    installer = release.pod["initContainers"][0]
    assert installer["securityContext"]["seLinuxOptions"] == {"type": "spc_t"}
    assert "--openshift" in installer["args"]


def test_moved_folders_have_the_same_path_inside_and_out():
    release = render(WITH_MULTUS, kubeletRoot="/data/kubelet/", stateDir="/data/rdma")
    paths = host_paths(release.pod)
    for mount in release.pod["containers"][0]["volumeMounts"][1:]:
        assert mount["mountPath"].removeprefix("/host") == paths[mount["name"]]
    assert paths["pod-resources"] == "/data/kubelet/pod-resources"
    assert paths["device-plugins"] == "/var/lib/kubelet/device-plugins"
    assert {each["daemonSocket"] for each in release.networks.values()} == {"/data/rdma/cni.sock"}


def test_each_node_is_in_exactly_one_group():
    groups = [
        {"name": "dgx", "labelValue": "a", "rails": [rail("1", "ib0")], "topology": "<system/>\n"},
        {"name": "dell", "labelValue": "b", "rails": [rail("1", "eth3")]},
    ]
    release = render(nodeGroupLabel="kind", nodeGroups=groups)
    data = {each["metadata"]["name"]: each["data"] for each in release.all("ConfigMap")}
    seen = {}
    for each in release.all("DaemonSet"):
        pod = each["spec"]["template"]["spec"]
        (affinity,) = pod["affinity"]["nodeAffinity"].values()
        (match,) = affinity["nodeSelectorTerms"][0]["matchExpressions"]
        files = data[pod["volumes"][0]["configMap"]["name"]]
        config = json.loads(files["config.json"])
        seen[match["operator"], *match["values"]] = config.get("rails"), files.get("topology.xml")
    assert seen == {
        ("NotIn", "a", "b"): (None, None),
        ("In", "a"): ([rail("1", "ib0")], "<system/>\n"),
        ("In", "b"): ([rail("1", "eth3")], None),
    }


def test_exposed_metrics_are_scraped_and_probed_at_the_node_address():
    release = render(metrics=MONITORING)
    daemon = release.pod["containers"][0]
    assert release.env["RDMA_DP_METRICS_ADDRESS"] == "[$(HOST_IP)]:19817"
    assert "host" not in daemon["livenessProbe"]["httpGet"]
    monitor = release.one("PodMonitor")["spec"]
    assert monitor["podMetricsEndpoints"][0]["port"] == daemon["ports"][0]["name"]
    labels = release.one("DaemonSet")["spec"]["template"]["metadata"]["labels"]
    assert monitor["selector"]["matchLabels"].items() <= labels.items()


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool: make deps-test")
def test_alerts_fire_when_they_should(tmp_path):
    rules = render(metrics=MONITORING).one("PrometheusRule")["spec"]
    (tmp_path / "alerts.yaml").write_text(yaml.safe_dump(rules))
    shutil.copy(PROJECT / "test/support/chart/alerts_test.yaml", tmp_path)
    subprocess.run(["promtool", "check", "rules", "alerts.yaml"], cwd=tmp_path, check=True)
    subprocess.run(["promtool", "test", "rules", "alerts_test.yaml"], cwd=tmp_path, check=True)


REFUSALS = {
    "typo": ({"pool": []}, "'pool'"),
    "nested typo": ({"cni": {"bindir": "/x"}}, "bindir"),
    "pool typo": ({"pools": [pool(alocation="gpu")]}, "alocation"),
    "selector typo": ({"pools": [pool(selectors={"deviceIDs": ["101e"]})]}, "deviceIDs"),
    "unquoted ID": ({"pools": [pool(selectors={"devices": [1017]})]}, "devices"),
    "relative path": ({"kubeletRoot": "kubelet"}, "kubeletRoot"),
    "both ways": (JOIN | {"pools": [pool(network={}, multus={"name": "n"})]}, "network"),
    "network without join": ({"pools": [pool(network={"ipam": {}})]}, "join"),
    "whereabouts without Multus": (
        JOIN | {"pools": [pool(network={"ipam": {"type": "whereabouts"}})]},
        "ipam",
    ),
    "whereabouts on a rail": (
        JOIN | {"pools": [pool(network={"rails": [{"rail": 1, "ipam": {"type": "whereabouts"}}]})]},
        "ipam",
    ),
    "unknown nodes": ({"cni": {"join": True}}, "ipam.nodeNetwork"),
    "join on OpenShift": (JOIN | {"platform": "openshift"}, "join"),
    "macvlan on OpenShift": (
        {"platform": "openshift", "cni": {"oldNames": ["macvlan"]}},
        "oldNames",
    ),
    "monitor of loopback": ({"metrics": {"podMonitor": {"enabled": True}}}, "expose"),
    "same name": ({"pools": [pool("a"), pool("nvidia.com/a")]}, "nvidia.com/a is named twice"),
    "overlap": ({"pools": [pool("a"), pool("b", rails=[1])]}, "overlap"),
    "shared rail": ({"pools": [pool("a", rails=[1, 2]), pool("b", rails=["2"])]}, "overlap"),
    "repeated rail": ({"rails": [rail(1, "a"), rail("1", "b")]}, '"1" is named twice'),
    "two rails on a PF": ({"rails": [rail(1, "a"), rail(2, "a")]}, "the same PF"),
    "unknown rail": ({"rails": [rail(1, "a")], "pools": [pool(rails=[2])]}, 'needs rail "2"'),
    "no addresses": ({"pools": [pool(multus={"name": "n"})]}, "needs a subnet or an ipam"),
    "overlapping subnets": (
        {"pools": [on_multus("a", "10.0.0.0/24", rails=[1, 2]), on_multus("b", "10.0.1.128/25")]},
        "overlaps 10.0.1.0/24",
    ),
    "small subnet": ({"ipam": JOIN["ipam"], "pools": [on_multus("a", "10.0.0.0/24")]}, "too small"),
    "the nodes' subnet": (
        {"ipam": JOIN["ipam"], "pools": [on_multus("a", "192.0.0.0/16")]},
        "the nodes' network",
    ),
    "one network twice": (
        {"pools": [on_multus("a", "10.0.0.0/24"), pool("b", multus={"name": "a"})]},
        "network a is named twice",
    ),
    "one group twice": (
        {"nodeGroups": [{"name": "a", "labelValue": "x"}, {"name": "b", "labelValue": "x"}]},
        "b repeats",
    ),
    "unknown test": ({"test": {"resourceName": "rdma/x"}}, "not one of the pools"),
}


@pytest.mark.parametrize("values, message", REFUSALS.values(), ids=REFUSALS)
def test_refusals(values, message):
    with pytest.raises(Refused) as refusal:
        render(WITH_MULTUS, **values)
    assert message in str(refusal.value)


def test_pools_that_are_apart_are_accepted():
    pools = [
        pool("a", rails=[1]),
        pool("b", rails=[2], selectors={"pfNames": ["eth2#0-3"]}),
        pool("the-rest"),
        pool("c", mode="shared"),
        pool("d", mode="shared"),
    ]
    assert len(render(pools=pools).config["pools"]) == 5


def test_the_notes_and_the_test_pod_use_what_was_installed():
    flag = preset("ecs-multirail.yaml")
    notes = helm("install", "rdma", str(CHART), "--dry-run=client", flag).partition("NOTES:")[2]
    assert "WARNING: the networks take addresses from whereabouts" in notes
    for pod in load_all(notes.partition("start from:")[2])[0], render(flag).one("Pod", hook="test"):
        (container,) = pod["spec"]["containers"]
        assert container["resources"]["limits"] == {"nvidia.com/sriovlegacy_12": 1}
        assert container["command"] == ["/run/rdma/rdma-check"]
        networks = pod["metadata"]["annotations"]["k8s.v1.cni.cncf.io/networks"]
        assert networks == "default/sriovib-network"


def test_the_manifests_have_not_drifted(tmp_path):
    def contents(folder):
        return {
            str(path.relative_to(folder)): load_all(path.read_text())
            for path in folder.rglob("*.yaml")
        }

    subprocess.run([PROJECT / "deploy/package/manifests", tmp_path], check=True)
    assert contents(PROJECT / "deploy/manifests") == contents(tmp_path), "run make manifests"
