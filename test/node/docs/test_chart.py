"""The examples and tables of docs/install.md, models.md, tenants.md and naming.md."""

import json
import os
import re
import shlex
import subprocess

import pytest
import tomllib
import yaml

from chart import CHART, PROJECT, WITH_MULTUS, examples, helm, needs_helm, preset, render
from chart.values import rail
from kubelet import DAEMON

pytestmark = needs_helm

INSTALL = (PROJECT / "docs/install.md").read_text()
COMMANDS = [shlex.split(line) for block in examples("sh") for line in block.splitlines()]


@pytest.mark.parametrize("words", [each for each in COMMANDS if each[0] == "helm"], ids=" ".join)
def test_helm_commands(words, monkeypatch):
    monkeypatch.chdir(PROJECT)
    # What a new release gets where Helm sees the cluster.
    chosen = "--set=clusterApi.enabled=true,ipam.type=rdma-cni"
    assert "kind: DaemonSet" in helm(*words[1:], chosen, "--dry-run=client")


@pytest.mark.parametrize(
    "page, resource", [("dra", "sriovlegacy_12"), ("spectrum-x", "spectrum-x")]
)
def test_a_features_section_about_the_chart(page, resource, monkeypatch):
    monkeypatch.chdir(PROJECT)
    text = (PROJECT / f"docs/{page}.md").read_text()
    section = text.partition("## With the chart")[2].partition("\n## ")[0]
    blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```", section, re.M | re.S))
    assert "kind: DaemonSet" in helm(*shlex.split(blocks["sh"])[1:], "--dry-run=client")
    release = render(WITH_MULTUS, **yaml.safe_load(blocks["yaml"]))
    assert [each["resourceName"] for each in release.networks.values()] == [
        f"nvidia.com/{resource}"
    ]
    for each in release.all("DeviceClass"):
        assert f"`{each['metadata']['name']}`" in section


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
        assert re.search(rf"`{key}[`.]|^{key}:", INSTALL, re.M), key


def test_every_host_mount_is_justified():
    pod = render(memlock="unlimited", rails=[rail(1, "a", bridge={"name": "b"})]).pod
    mounts = {each["name"]: each for each in pod["containers"][0]["volumeMounts"]}
    access = {name: "read" if each.get("readOnly") else "write" for name, each in mounts.items()}
    assert dict(re.findall(r"^\| `(/\S+)` \| (\w+) \|", INSTALL, re.M)) == {
        each["hostPath"]["path"]: access.get(each["name"], "none")
        for each in pod["volumes"]
        if "hostPath" in each
    }


def test_the_table_of_names():
    page = (PROJECT / "docs/naming.md").read_text()
    rows = re.findall(r"^\| `(\S+)` \| `(\S+)` \|.*\| (.*) \|$", page, re.M)
    assert len(rows) == 8
    for resource, network, presets in rows:
        for name in presets.replace("`", "").split(", "):
            release = render(WITH_MULTUS if name == "none" else preset(name))
            assert release.networks[network]["resourceName"] == resource
