"""doctor names what a DRA pool lacks on the node."""

import json
import subprocess

import pytest

import hosts
from apiserver.cluster import Cluster
from kubelet.pools import VFS, config, sriov

CRI = '[plugins."io.containerd.grpc.v1.cri"]\n'


@pytest.fixture(autouse=True)
def host(node):
    node.write_config(config(sriov(api="dra")))
    return node.build(hosts.rail_host, vfs=1)


def examine(node, *flags, wrapper=()):
    paths = f"--host-root={node.host.root}", f"--config-file={node.config_file}"
    command = [*wrapper, node.program, "doctor", "--json", *paths, *flags]
    checks = json.loads(subprocess.run(command, capture_output=True, timeout=60).stdout)["checks"]
    return {check["subject"]: check for check in checks if check["id"] == "dra"}


def test_it_is_left_out_without_a_dra_pool(node):
    node.write_config(config(sriov()))
    assert not examine(node)


def test_a_pool_needs_the_api_server_and_the_kubelets_registry(node):
    found = examine(node)
    assert found["API server"]["status"] == found["registration"]["status"] == "fail"
    assert f"{VFS} cannot be published: there is no --node-name" in found["API server"]["message"]

    cluster = node.keep(Cluster(node.sandbox.scratch))
    node.start_kubelet()
    found = examine(node, "--node-name=node1", wrapper=["env", "-i"])
    assert "KUBERNETES_SERVICE_HOST" in found["API server"]["message"]
    found = examine(node, "--node-name=node1", wrapper=cluster.wrapper)
    assert found["API server"]["status"] == found["registration"]["status"] == "ok"


def test_a_runtime_with_cdi_off(node, host):
    assert examine(node)["CDI"]["status"] == "unknown"
    for toml, status in [
        (f"version = 2\n{CRI}  enable_cdi = true", "ok"),
        ("version = 3", "ok"),
        (f"version = 2\n{CRI}  # enable_cdi = true\n  enable_cdi_later = true", "unknown"),
        (f'imports = ["conf.d/*.toml"]\nversion = 2\n{CRI}  enable_cdi = false', "unknown"),
        ("version = 3\n\n\tenable_cdi=false", "fail"),
        (f"imports = []\nversion = 2\n{CRI}  enable_cdi = false", "fail"),
    ]:
        host.tree.write("proc/1/root/etc/containerd/config.toml", toml)
        found = examine(node)["CDI"]
        assert found["status"] == status, toml
    assert "start without their devices" in found["message"]
    assert "enable_cdi = true" in found["fix"]

    host.tree.fill("proc/1/root/run/crio", {"crio.sock": ""})
    assert examine(node)["CDI"]["status"] == "ok"
