"""DRA claims through restarts and lost state, and pools that change their API."""

import dataclasses
import shutil

import pytest

import hosts
from apiserver.cluster import start_with_cluster
from kubelet import STATE_DIR, Claim, Container, PrepareError, grpc, wait_until
from kubelet.pools import ETH, VFS, VFS_VARIABLE, addresses, config, shared, sriov, verbs_in
from kubelet.runtime import SPEC_DIR, read_cdi_specs
from kubelet.state import rows

DRA = sriov(api="dra")


@pytest.fixture(autouse=True)
def host(node):
    return node.build(hosts.rail_host, vfs=2)


def run_claim(kubelet, resource=VFS, wanted=1):
    return kubelet.run([Container({}, claims=[Claim({"nic": (resource, wanted)})])])


def wait_for_specs(count):
    wait_until(lambda: len(read_cdi_specs()[0]) == count, f"{count} CDI devices")


def test_no_driver_is_registered_without_a_dra_pool(node):
    kubelet, _ = start_with_cluster(node, config(sriov()))
    node.wait_until_ready()
    assert not list(kubelet.dra.state_file.parent.glob("plugins_registry/rdma.internal*"))


def test_claims_outlive_the_daemon_the_kubelet_and_a_reboot(node):
    kubelet, cluster = start_with_cluster(node, config(DRA, shared()))
    pod = run_claim(kubelet, wanted=2)
    plugged = kubelet.run({ETH: 1})
    got, table = pod.main.got, [row for row in rows() if "claim" in row]
    assert [row["version"] for row in rows()] == [2, 1]

    kubelet.restart()
    kubelet.wait_for_driver(2)
    kubelet.dra.prepare(pod)
    node.wait_until_ready()

    # The checkpoint has neither pod now, and that releases only the device plugin's.
    kubelet.delete(plugged)
    wait_until(lambda: len(rows()) == 1, "the share to be released")

    node.daemon.kill()
    shutil.rmtree(SPEC_DIR)
    cluster.stop()
    node.daemon.start()
    wait_for_specs(1)
    assert kubelet.start_pod(pod).main.got == got
    assert rows() == table
    kubelet.wait_for_driver(3)
    kubelet.delete(pod)
    wait_until(lambda: not rows(), "the claim to be released")


def test_a_renumbered_node_reaches_the_spec(node, host):
    kubelet, _ = start_with_cluster(node, config(DRA))
    pod = run_claim(kubelet)
    [vf] = [vf for vf in host.vfs if vf.address == pod.main.got.env[VFS_VARIABLE]]
    before = verbs_in(pod.main.got)
    other = host.vfs[-1]
    vf.unbind(), other.unbind(), other.bind(), vf.bind()
    node.settle()
    now = {f"/dev/infiniband/{vf.uverbs}"}
    assert now != before
    wait_until(
        lambda: [verbs_in(spec) for spec in read_cdi_specs()[0].values()] == [now], "its node"
    )


@pytest.mark.parametrize("allocation", ["bundle", "gpu"])
def test_lost_state_is_recovered_from_the_kubelet(node, allocation):
    kubelet, cluster = start_with_cluster(node, config(DRA | {"allocation": allocation}))
    pod = run_claim(kubelet)
    [before] = rows()
    node.daemon.stop()
    shutil.rmtree(STATE_DIR)
    cluster.stop()
    node.daemon.start()
    [after] = wait_until(rows, "the row")
    assert after["claim"]["uid"] == before["claim"]["uid"]
    assert [f["id"] for f in after["functions"]] == [f["id"] for f in before["functions"]]
    wait_until(lambda: list(STATE_DIR.glob("containers/*/env")), "its /run/rdma")
    devices = kubelet.start_pod(pod).main.rdma_devices()
    assert [d["pciAddress"] for d in devices] == [f["id"] for f in before["functions"]]


@pytest.mark.slow
def test_a_claim_that_is_never_unprepared_is_released_once_nothing_has_it(node):
    kubelet, _ = start_with_cluster(node, config(DRA))
    forgotten = run_claim(kubelet)
    unlisted = Claim({"nic": (VFS, 1)})
    kubelet.run([Container({}, "init", "init", claims=[unlisted]), Container({})])
    kubelet.dra.lose_state()
    kubelet.delete(forgotten)
    node.daemon.wait_for_log("was never unprepared", 100)
    wait_until(lambda: [row["claim"]["uid"] for row in rows()] == [unlisted.uid], "one row")


def test_a_pool_goes_to_dra_but_for_what_pods_hold(node, host):
    kubelet, cluster = start_with_cluster(node, config(sriov()))
    held, free, *_ = addresses(host.vfs)
    pod = kubelet.run({VFS: [held]})
    node.write_config(config(DRA))
    offered = cluster.wait_for(VFS, 3)
    assert list(kubelet.wait_for(VFS, healthy=1).devices) == [held]
    kubelet.start_pod(pod)
    with pytest.raises(grpc.RpcError, match='"dra"'):
        kubelet.resources[VFS].plugin.allocate([free])

    # As if the scheduler had gone by a slice from before the pod.
    claim = Claim({"nic": (VFS, offered[:1])})
    thief = kubelet.admit([Container({}, claims=[claim])])
    name = "pci-" + held.replace(":", "-").replace(".", "-")
    claim.results = [dataclasses.replace(claim.results[0], device=name)]
    cluster.write_claim(claim)
    kubelet.wait_for_driver()
    with pytest.raises(PrepareError, match="Deadline Exceeded"):
        kubelet.dra.call("NodePrepareResources", [claim], timeout=0.5)
    assert [row.get("claim") for row in rows()] == [None]
    kubelet.force_delete(thief)

    kubelet.delete(pod)
    cluster.wait_for(VFS, 4)
    wait_until(lambda: VFS not in kubelet.watched(), "the resource to be withdrawn")


def test_a_pool_leaves_dra_but_for_what_claims_hold(node, host):
    kubelet, cluster = start_with_cluster(node, config(DRA))
    pod = run_claim(kubelet)
    held = pod.main.got.env[VFS_VARIABLE]
    node.write_config(config(sriov()))
    resource = kubelet.wait_for(VFS, healthy=3)
    assert held not in resource.devices
    cluster.wait_for(VFS, 0)
    with pytest.raises(grpc.RpcError, match='"dra"'):
        resource.plugin.allocate([held])

    node.restart_daemon()
    kubelet.wait_for_driver(2)
    assert kubelet.start_pod(pod).main.got.env[VFS_VARIABLE] == held
    assert held not in kubelet.wait_for(VFS, healthy=3).devices
    kubelet.delete(pod)
    kubelet.wait_for(VFS, healthy=4)
    wait_until(lambda: not kubelet.dra.is_registered, "the driver to go")


def test_a_claims_pool_may_leave_the_config(node):
    kubelet, _ = start_with_cluster(node, config(DRA, shared("example.com/share", api="dra")))
    pods = [run_claim(kubelet), run_claim(kubelet, "example.com/share")]
    got = [pod.main.got for pod in pods]
    node.daemon.stop()
    shutil.rmtree(SPEC_DIR)
    node.write_config(config(shared()))
    node.daemon.start()
    wait_for_specs(2)
    assert [kubelet.start_pod(pod).main.got for pod in pods] == got
    node.wait_until_ready()
    assert kubelet.watched() == [ETH]


def test_without_the_api_server_the_other_pools_are_served(node):
    kubelet = node.start(config(DRA, shared()))
    node.daemon.wait_for_log("DRA.*--node-name|--node-name.*DRA")
    node.wait_until_ready()
    assert kubelet.run({ETH: 1})
    assert node.daemon.metric("rdma_pool_registered", resource=VFS) == 0
    kubelet.wait_for_driver()
    [result] = kubelet.dra.call("NodePrepareResources", [Claim({})]).values()
    assert "no access to the API server" in result.error


def test_on_a_cluster_without_dra_the_status_says_why(node):
    kubelet, cluster = start_with_cluster(node, config(shared()))
    node.wait_until_ready()
    cluster.refuses = lambda _, path: 404 if "resource.k8s.io" in path else None
    node.write_config(config(DRA, shared()))
    node.restart_daemon()

    def reasons():
        found = cluster.get("/apis/rdma.internal/v1alpha1/rdmanodes/node1") or {}
        return [problem["reason"] for problem in found.get("status", {}).get("problems", [])]

    wait_until(lambda: reasons() == ["DraUnavailable"], "the problem")
    node.wait_until_ready()
    assert kubelet.run({ETH: 1})
