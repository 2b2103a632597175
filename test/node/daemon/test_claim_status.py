"""A claim's status that the API server does not take at first."""

import pytest

import cni
from apiserver.cluster import start_with_cluster
from apiserver.dra import CLAIMS
from kubelet import Claim, Container, wait_until
from kubelet.pools import VFS, config, sriov

pytestmark = pytest.mark.slow


def test_a_refused_status_is_logged_once_and_written_later(node, runtime):
    kubelet, cluster = start_with_cluster(node, config(sriov(api="dra")))
    kubelet.wait_for_driver()
    claim = Claim({"nic": (VFS, 1)})
    pod = kubelet.admit([Container({}, claims=[claim])])
    kubelet.dra.prepare(pod)
    path = f"{CLAIMS}/{claim.name}"
    write = ("PATCH", f"{path}/status")

    def refuse_twice(*request):
        return 403 if request == write and cluster.requests.count(write) <= 2 else None

    cluster.refuses = refuse_twice
    runtime.pod("pod", **pod.identity).add(cni.network(resourceName=VFS))
    (device,) = wait_until(lambda: cluster.get(path)["status"].get("devices"), "the status")
    assert device["networkData"]["interfaceName"] == "net1"
    node.daemon.wait_for_log("the status of claims can be written again")
    assert node.daemon.log.count(f"cannot write the status of the claim default/{claim.name}") == 1
