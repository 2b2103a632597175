"""DRA claims through restarts and lost state, and pools that change their API."""

import dataclasses
import shutil
import signal
import threading

import pytest

import hosts
from apiserver.cluster import start_with_cluster
from hosts.driver import MODELLED, Driver
from kubelet import STATE_DIR, Claim, Container, PrepareError, StartError, grpc, wait_until
from kubelet.pools import ETH, VFS, VFS_VARIABLE, addresses, config, shared, sriov, verbs_in
from kubelet.runtime import SPEC_DIR, read_cdi_specs
from kubelet.state import rows
from kubelet.wait import DEADLINE

DRA = sriov(api="dra")


@pytest.fixture(autouse=True)
def host(node):
    return node.build(hosts.rail_host, vfs=2)


def run_claim(kubelet, resource=VFS, wanted=1):
    return kubelet.run([Container({}, claims=[Claim({"nic": (resource, wanted)})])])


def claims_held():
    return [row["claim"]["uid"] for row in rows() if row["deviceIDs"]]


def problems(cluster):
    found = cluster.get("/apis/rdma.internal/v1alpha1/rdmanodes/node1") or {}
    return found.get("status", {}).get("problems", [])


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


def test_a_restart_keeps_the_device_plugins_part_of_run_rdma(node):
    kubelet, _ = start_with_cluster(node, config(DRA, shared()))
    kubelet.wait_for(ETH)
    pod = kubelet.run([Container({ETH: 1}, claims=[Claim({"nic": (VFS, 1)})])])
    devices = pod.main.rdma_devices()
    assert {device["resourceName"] for device in devices} == {ETH, VFS}
    node.daemon.stop()
    shutil.rmtree(SPEC_DIR)
    kubelet.pod_resources.answering.clear()
    try:
        node.daemon.start()
        wait_for_specs(1)
        assert pod.main.rdma_devices() == devices
    finally:
        kubelet.pod_resources.answering.set()


def test_a_deleted_run_rdma_is_written_again(node):
    kubelet, _ = start_with_cluster(node, config(DRA))
    pod = run_claim(kubelet)
    devices = pod.main.rdma_devices()
    shutil.rmtree(STATE_DIR / "containers")
    node.settle()
    wait_until(lambda: list(STATE_DIR.glob("containers/*/nccl.conf")), "its /run/rdma")
    assert kubelet.start_pod(pod).main.rdma_devices() == devices


def test_a_claim_that_is_never_unprepared_is_released_once_nothing_has_it(node, host):
    node.program = MODELLED
    node.keep(Driver(host))
    kubelet, cluster = start_with_cluster(node, config(DRA))
    pods = [run_claim(kubelet), run_claim(kubelet)]
    deleted, moved = (pod.claims[0] for pod in pods)
    unlisted = Claim({"nic": (VFS, 1)})
    kubelet.run([Container({}, "init", "init", claims=[unlisted]), Container({})])
    kubelet.dra.lose_state()
    for pod in pods:
        kubelet.delete(pod)
    [result] = moved.results
    moved.results = [dataclasses.replace(result, pool=result.pool.replace("node1", "node2"))]
    moved.pods = {"another-uid": "elsewhere"}
    cluster.write_claim(moved)
    node.daemon.ask({"version": 1, "op": "pod", "pod": pods[0].identity})  # it reads PodResources
    node.settle()
    assert claims_held() == [deleted.uid, moved.uid, unlisted.uid]

    # The second question about the claim that stays follows the verdict on the first.
    for _ in range(2):
        cluster.requests.clear()
        node.daemon.process.send_signal(signal.SIGUSR1)
        node.settle()
        wait_until(lambda: any(unlisted.name in path for _, path in cluster.requests), "a doubt")
    assert claims_held() == [unlisted.uid]
    assert node.daemon.log.count("was never unprepared") == 2


def test_a_forgotten_claim_makes_way_for_the_next_of_its_name(node):
    kubelet, _ = start_with_cluster(node, config(DRA))
    old, new = (Claim({"nic": (VFS, 1)}, name="nic") for _ in range(2))
    pod = kubelet.run([Container({}, claims=[old])], "worker")
    kubelet.dra.lose_state()
    kubelet.delete(pod)
    kubelet.run([Container({}, claims=[new])], "worker")
    assert new.devices() == old.devices()
    assert claims_held() == [new.uid]


def test_a_prepare_that_the_kubelet_gave_up_holds_nothing_after_unprepare(node):
    kubelet, cluster = start_with_cluster(node, config(DRA))
    pod = kubelet.admit([Container({}, claims=[Claim({"nic": (VFS, 1)})])])
    kubelet.wait_for_driver()
    reading, answering = threading.Event(), threading.Event()

    def hang(_, path):
        if "resourceclaims" in path:
            reading.set()
            answering.wait(DEADLINE)

    cluster.refuses = hang
    with pytest.raises(PrepareError, match="Deadline Exceeded"):
        kubelet.dra.prepare(pod, timeout=0.3)
    assert reading.wait(DEADLINE)
    kubelet.dra.unprepare(pod)
    answering.set()
    node.daemon.wait_for_log("unprepared meanwhile")
    assert not rows()


def test_a_pod_that_was_never_prepared_can_end_after_the_last_pool_has_gone(node):
    kubelet, _ = start_with_cluster(node, config(DRA))
    with pytest.raises(PrepareError, match="vlan"):
        kubelet.run([Container({}, claims=[Claim({"nic": (VFS, 1)}, parameters={"vlan": 1})])])
    node.daemon.stop()
    node.write_config(config(sriov()))
    node.daemon.start()
    kubelet.wait_for_driver(2)
    kubelet.delete(kubelet.pods[0])

    (STATE_DIR / "dra-registered").unlink()
    wait_until(lambda: not kubelet.dra.is_registered, "the driver to go")


def test_a_kubelet_that_refuses_the_driver_is_reported_until_it_relents(node):
    kubelet, cluster = start_with_cluster(node, config(shared()))
    node.wait_until_ready()
    kubelet.refuse_registrations = 10**6
    node.write_config(config(DRA, shared()))
    [problem] = wait_until(lambda: problems(cluster), "the problem")
    assert problem["reason"] == "DraUnavailable"
    assert "the kubelet is not ready" in problem["message"]
    assert node.daemon.metric("rdma_pool_registered", resource=VFS) == 0
    assert not (STATE_DIR / "dra-registered").exists()
    node.wait_until_ready()
    assert kubelet.run({ETH: 1})

    kubelet.refuse_registrations = 0
    assert run_claim(kubelet)
    node.daemon.wait_for_metric("rdma_pool_registered", 1, resource=VFS)
    wait_until(lambda: not problems(cluster), "the problem to go")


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


def test_a_claim_keeps_its_vf_but_cannot_restart_when_its_pool_and_the_ledger_have_gone(node):
    kubelet, _ = start_with_cluster(node, config(DRA))
    pod = run_claim(kubelet)
    node.daemon.stop()
    (STATE_DIR / "ledger.json").unlink()
    node.write_config(config(sriov("example.com/other")))
    node.daemon.start()
    kubelet.wait_for("example.com/other", healthy=3)
    wait_for_specs(0)
    assert len(pod.main.rdma_devices()) == 1
    with pytest.raises(StartError, match="unresolvable CDI devices"):
        kubelet.start_pod(pod)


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
    [problem] = wait_until(lambda: problems(cluster), "the problem")
    assert problem["reason"] == "DraUnavailable"
    node.wait_until_ready()
    assert kubelet.run({ETH: 1})
