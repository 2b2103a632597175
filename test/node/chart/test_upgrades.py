"""What a release keeps through `helm upgrade`, against a real API server."""

import json
import subprocess

import pytest

from apiserver import new_server
from chart import CHART, PROJECT
from chart.values import JOIN, pool

pytestmark = pytest.mark.slow

FIRST_RELEASE = "f8570e3"
NETWORKS = "/apis/k8s.cni.cncf.io/v1/namespaces/default/network-attachment-definitions"
NETWORK_CRD = {
    "metadata": {"name": "network-attachment-definitions.k8s.cni.cncf.io"},
    "spec": {
        "group": "k8s.cni.cncf.io",
        "scope": "Namespaced",
        "names": {
            "plural": "network-attachment-definitions",
            "kind": "NetworkAttachmentDefinition",
        },
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": True,
                    }
                },
            }
        ],
    },
}


class Release:
    def __init__(self, server, folder):
        self.server, self.values = server, folder / "values.json"

    def deploy(self, *flags, chart=CHART, **values):
        """Returns the notes."""
        self.values.write_text(json.dumps(values))
        words = (
            "upgrade",
            "--install",
            "rdma-device-plugin",
            str(chart),
            f"--values={self.values}",
        )
        return self.server.helm(*words, *flags)

    def networks(self):
        config = self.server.get("/api/v1/namespaces/rdma/configmaps/rdma-device-plugin")
        pools = json.loads(config["data"]["config.json"]).get("pools", [])
        return [each["network"] for each in pools if "network" in each] + [
            json.loads(each["spec"]["config"]) for each in self.server.get(NETWORKS)["items"]
        ]

    def ipam_types(self):
        return {each["ipam"]["type"] for each in self.networks()}

    def subnets(self):
        """The second number of each rail's subnet."""
        (network,) = self.networks()
        return {
            int(each["rail"]): int(json.dumps(each["ipam"]).partition('"10.')[2].split(".")[0])
            for each in network["rails"]
        }


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with new_server(tmp_path_factory) as server:
        server.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", NETWORK_CRD)
        server.wait_for("Multus's CRD", lambda: server.get(NETWORKS))
        yield server


@pytest.fixture
def release(server, tmp_path):
    yield Release(server, tmp_path)
    server.helm("uninstall", "rdma-device-plugin", "--no-hooks", "--wait")


@pytest.fixture
def first_chart(tmp_path):
    script = 'git -C "$0" archive "$1" deploy/helm | tar -x -C "$2"'
    done = subprocess.run(["sh", "-c", script, PROJECT, FIRST_RELEASE, tmp_path], check=False)
    if done.returncode != 0:
        pytest.skip(f"git has no commit {FIRST_RELEASE} here")
    return tmp_path / "deploy/helm"


def rails(*names, **attachment):
    keys = {"rails": names, "appendRails": True, "subnet": "10.208.0.0/16"}
    return [pool(**keys, **attachment or {"multus": {"name": "n"}})]


def test_a_new_release_has_our_ipam_and_keeps_it(release):
    assert "WARNING" not in release.deploy()
    first = release.networks()
    assert release.ipam_types() == {"rdma-cni"} and "nodeNetwork" not in json.dumps(first)
    release.server.must("DELETE", "/api/v1/namespaces/rdma/configmaps/rdma-device-plugin")
    release.deploy()
    assert release.networks() == first
    with pytest.raises(AssertionError, match="nodes need numbers"):
        release.deploy(clusterApi={"enabled": False})


def test_a_release_that_began_without_node_numbers_keeps_whereabouts(release):
    release.deploy(clusterApi={"enabled": False})
    release.deploy(clusterApi={"enabled": True})
    assert release.ipam_types() == {"whereabouts"}


def test_the_first_release_keeps_whereabouts_until_it_is_told_otherwise(first_chart, release):
    release.deploy(chart=first_chart)
    for flags in ["--reuse-values"], []:
        release.deploy(*flags)
        assert release.ipam_types() == {"whereabouts"}
    release.deploy(ipam={"type": "rdma-cni"})
    release.deploy("--reset-values")
    assert release.ipam_types() == {"rdma-cni"}


@pytest.mark.parametrize(
    "values, attachment", [({}, {}), (JOIN, {"network": {}})], ids=["whereabouts", "host-local"]
)
def test_no_rail_moves_when_others_come_and_go(first_chart, release, values, attachment):
    release.deploy(chart=first_chart, pools=rails(1, 2, 3, **attachment), **values)
    notes = release.deploy(pools=rails(2, 3, **attachment), **values)
    assert release.subnets() == {2: 209, 3: 210}
    assert 'railSubnets: {"3": [{"subnet":"10.210.0.0/16"}]}' in notes
    release.deploy(pools=rails(4, 3, 1, **attachment), **values)
    assert release.subnets() == {1: 208, 3: 210, 4: 211}
    assert "rdma-cni" not in {each["ipam"]["type"] for each in release.networks()[0]["rails"]}


def test_a_release_that_joins_the_network_list_needs_no_cidr_and_has_its_hooks(release):
    release.deploy(cni={"join": True})
    assert release.ipam_types() == {"rdma-cni"}
    assert "--leave" in release.server.helm("get", "hooks", "rdma-device-plugin")


def test_a_new_full_name_moves_no_rail_and_keeps_the_ipam(release):
    release.deploy(pools=rails(1, 2, 3))
    release.deploy(pools=rails(2, 3), fullnameOverride="fabric")
    release.deploy(pools=rails(2, 3))
    assert release.subnets() == {2: 209, 3: 210}
    assert {each["ipam"]["type"] for each in release.networks()[0]["rails"]} == {"rdma-cni"}
