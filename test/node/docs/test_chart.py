"""The commands and tables of the pages about the chart."""

import json
import os
import re
import shlex
import subprocess

import pytest
import tomllib
import yaml

from chart import CHART, PROJECT, WITH_MULTUS, examples, helm, load_all, needs_helm, preset, render
from chart.values import rail
from kubelet import DAEMON

pytestmark = needs_helm

README = (CHART / "README.md").read_text()
PAGES = [PROJECT / "README.md", CHART / "README.md", *sorted(PROJECT.glob("docs/how-to/*.md"))]
COMMANDS = [
    shlex.split(line)
    for page in PAGES
    for line in re.findall(r"^(?:helm|rdma-device-plugin) .*", page.read_text(), re.M)
]
INSTALLS = [each for each in COMMANDS if each[1] in ("install", "template")]


@pytest.mark.parametrize("words", INSTALLS, ids=" ".join)
def test_helm_commands(words, monkeypatch):
    monkeypatch.chdir(PROJECT)
    # What a new release gets where Helm sees the cluster.
    chosen = "--set=clusterApi.enabled=true,ipam.type=rdma-cni"
    assert "kind: DaemonSet" in helm(*words[1:], chosen, "--dry-run=client")


def yaml_blocks(page):
    text = (PROJECT / f"docs/how-to/{page}.md").read_text()
    return [load_all(each) for each in re.findall(r"^```yaml\n(.*?)^```", text, re.M | re.S)]


def test_the_dra_pages_pod_uses_the_class_and_the_network_of_its_values():
    (values,), (template, pod), _ = yaml_blocks("dra")
    release = render(WITH_MULTUS, **values)
    (request,) = template["spec"]["spec"]["devices"]["requests"]
    assert request["exactly"]["deviceClassName"] == release.one("DeviceClass")["metadata"]["name"]
    assert [pod["metadata"]["annotations"]["k8s.v1.cni.cncf.io/networks"]] == list(release.networks)


def test_the_spectrum_x_pages_values_give_each_plane_its_table():
    ((values,),) = yaml_blocks("spectrum-x")
    (network,) = render(WITH_MULTUS, **values).networks.values()
    assert network["resourceName"] == "nvidia.com/spectrum-x"
    assert [list(each["ipam"]["ranges"][0]["nodes"]) for each in network["rails"]] == [
        ["node1"]
    ] * 2


def test_the_monitoring_pages_values_make_its_three_objects():
    (values,) = yaml_blocks("monitoring")[-1]
    release = render(**values)
    assert release.one("PodMonitor") and release.one("PrometheusRule")
    assert len(release.all("ConfigMap")) == 2


def test_install_cni_commands(tmp_path):
    commands = [each[1:] for each in COMMANDS if each[0] == "rdma-device-plugin"]
    for words in commands:
        words = [str(tmp_path) if word.startswith("/") else word for word in words]
        subprocess.run([DAEMON, *words], check=True)
    assert sorted(os.listdir(tmp_path)) == ["rdma", "rdma-cni", "sriov"]


def test_the_crio_snippet():
    (snippet,) = examples("toml")
    assert tomllib.loads(snippet)["crio"]["runtime"]["default_ulimits"] == ["memlock=-1:-1"]


def test_the_shim_is_one_that_the_network_operator_takes_for_whereabouts():
    (shim,) = [json.loads(each) for each in examples("json") if "rawCNIConfig" in each]
    assert json.loads(shim["rawCNIConfig"])["ipam"]["type"] == "whereabouts"


def test_every_value_is_documented():
    for key in yaml.safe_load((CHART / "values.yaml").read_text()):
        assert re.search(rf"`{key}[`.]", README), key


def test_every_host_mount_is_justified():
    pod = render(memlock="unlimited", rails=[rail(1, "a", bridge={"name": "b"})]).pod
    mounts = {each["name"]: each for each in pod["containers"][0]["volumeMounts"]}
    access = {name: "read" if each.get("readOnly") else "write" for name, each in mounts.items()}
    page = (PROJECT / "docs/reference/privileges.md").read_text()
    assert dict(re.findall(r"^\| `(/\S+)` \| (\w+) \|", page, re.M)) == {
        each["hostPath"]["path"]: access.get(each["name"], "none")
        for each in pod["volumes"]
        if "hostPath" in each
    }


def test_the_table_of_names():
    page = README.partition("## Presets")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| `(\S+)` \| `(\S+)` \|.*\| (.*) \|$", page, re.M)
    assert len(rows) == 8
    for resource, network, presets in rows:
        for name in presets.replace("`", "").split(", "):
            release = render(WITH_MULTUS if name == "none" else preset(name))
            assert release.networks[network]["resourceName"] == resource
