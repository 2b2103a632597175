"""What the chart renders and what it refuses."""

import json
import shutil
import subprocess

import pytest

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
from chart.values import JOIN, pool, rail

pytestmark = needs_helm

SHARED = {
    "default/roce-network": "rdma/rdma_shared_device_eth",
    "default/ipoib-network": "rdma/rdma_shared_device_ib",
}
THREE_RAILS = {"default/roce-network": "rdma/rdma_shared_device_eth_123"}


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


@pytest.mark.parametrize("name", sorted(set(PRESETS) - {"no-multus.yaml", "dra.yaml"}))
def test_the_platforms_presets_set_memlock_and_attach_every_unit(name):
    release = render(preset(name))
    assert release.config["memlock"] == "unlimited"
    assert host_paths(release.pod)["nri"] == "/var/run/nri"
    assert {each["units"] for each in release.networks.values()} == {"all"}


def test_only_memlock_mounts_the_runtimes_socket():
    assert "nri" not in host_paths(render().pod)
    assert "nri" in host_paths(render(pools=[pool(memlock="1Gi")]).pod)


@pytest.mark.parametrize("enabled", [False, True])
def test_only_the_daemon_gets_a_token(enabled):
    pod = render(**JOIN, clusterApi={"enabled": enabled}).pod
    holders = [
        each["name"]
        for each in pod["initContainers"] + pod["containers"]
        if "serviceaccount" in json.dumps(each["volumeMounts"])
    ]
    assert holders == ["daemon"] * enabled
    assert ("serviceAccountToken" in json.dumps(pod["volumes"])) == enabled
    name = {"name": "RDMA_DP_NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}
    assert name in pod["containers"][0]["env"]


def test_an_optional_pool_is_left_out_where_its_rails_are_not_listed():
    release = render(preset("ecs-multirail.yaml"), rails=[rail(1, "a"), rail(2, "b")])
    assert resources_of(release) == {"default/sriovib-network": "nvidia.com/sriovlegacy_12"}
    assert len(release.config["pools"]) == 1


def test_a_pool_has_a_network_for_each_tenant():
    networks = [
        {"name": "rdma", "namespace": "a", "subnet": "10.1.0.0/16", "config": {"vlan": 101}},
        {"name": "rdma", "namespace": "b", "subnet": "10.2.0.0/16", "config": {"pkey": "0x15"}},
        {"name": "rdma"},
    ]
    release = render(WITH_MULTUS, pools=[pool(subnet="10.3.0.0/16", multus=networks)])
    assert {
        name: (each["name"], each["ipam"]["range"], each.get("vlan"), each.get("pkey"))
        for name, each in release.networks.items()
    } == {
        "a/rdma": ("a.rdma", "10.1.0.0/16", 101, None),
        "b/rdma": ("b.rdma", "10.2.0.0/16", None, "0x15"),
        "default/rdma": ("rdma", "10.3.0.0/16", None, None),
    }
    assert set(resources_of(release).values()) == {"nvidia.com/a"}
    assert release.config["pools"][0]["multusNetworks"] == ["a/rdma", "b/rdma", "default/rdma"]
    test = release.one("Pod", hook="test")["metadata"]["annotations"]
    assert test["k8s.v1.cni.cncf.io/networks"] == "default/rdma"


def test_the_test_pod_asks_only_for_what_its_namespace_may_have():
    closed = pool("closed", namespaces=["tenant"], subnet="10.1.0.0/16", network={})
    assert render(**JOIN, pools=[closed]).all("Pod", hook="test") == []
    test = render(**JOIN, pools=[closed, pool("open", mode="shared")]).one("Pod", hook="test")
    assert test["spec"]["containers"][0]["resources"]["limits"] == {"nvidia.com/open": 1}


def as_rendered_by(version, tmp_path):
    """The chart with its uninstall hooks. Helm has no flag that sets its own version."""
    chart = shutil.copytree(CHART, tmp_path / "chart")
    template = chart / "templates/tests/rdma-check.yaml"
    text = template.read_text().replace(".Capabilities.HelmVersion.Version", f'"{version}"')
    template.write_text(text)
    return render(chart=chart, uninstallHooks=True)


def test_helm_deletes_the_test_pod_if_it_prints_the_logs_first(tmp_path):
    release = as_rendered_by("v4.1.0", tmp_path)
    policy = release.one("Pod", hook="test")["metadata"]["annotations"]
    assert policy["helm.sh/hook-delete-policy"] == "before-hook-creation,hook-succeeded,hook-failed"
    assert release.all("Pod", hook="post-delete") == []


@pytest.mark.parametrize("version", ["v3.19.0", "v4.0.4"])
def test_an_earlier_helm_keeps_the_test_pod_until_the_uninstall_replaces_it(version, tmp_path):
    release = as_rendered_by(version, tmp_path)
    test, hook = (release.one("Pod", hook=each)["metadata"] for each in ("test", "post-delete"))
    assert test["annotations"]["helm.sh/hook-delete-policy"] == "before-hook-creation"
    assert (hook["namespace"], hook["name"]) == (test["namespace"], test["name"])
    policy = hook["annotations"]["helm.sh/hook-delete-policy"]
    assert policy == "before-hook-creation,hook-succeeded,hook-failed"


def test_helm_template_gives_no_hook_that_kubectl_would_start():
    release = render("--skip-tests", **JOIN, clusterApi={"enabled": True})
    assert "helm.sh/hook" not in json.dumps(release.objects)


def test_helm_template_does_not_drop_a_pools_network_in_silence():
    pools = [pool(subnet="10.1.0.0/16", multus={"name": "n"})]
    with pytest.raises(Refused, match="Set multus.enabled"):
        render(pools=pools)
    assert render(pools=pools, multus={"enabled": False}).networks == {}


def test_the_manifests_have_not_drifted(tmp_path):
    def contents(folder):
        return {
            str(path.relative_to(folder)): load_all(path.read_text())
            for path in folder.rglob("*.yaml")
        }

    subprocess.run([PROJECT / "deploy/package/manifests", tmp_path], check=True)
    assert contents(PROJECT / "deploy/manifests") == contents(tmp_path), "run make manifests"
