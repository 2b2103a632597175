"""Preparing DRA claims: what their containers get, and what a claim may not ask for."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import hosts
from apiserver.cluster import GPU_DRIVER, start_with_cluster
from kubelet import Claim, Container, PrepareError, nri, wait_until
from kubelet.pools import (
    ETH,
    VFS,
    VFS_VARIABLE,
    addresses,
    config,
    hostdev,
    shared,
    sriov,
    verbs_in,
    verbs_nodes,
)
from kubelet.runtime import read_cdi_specs
from kubelet.state import rows

PFS = "example.com/pfs"


@pytest.fixture
def start(node):
    node.build(hosts.rail_host, vfs=2)

    def start(*pools, flags=()):
        kubelet, cluster = start_with_cluster(node, config(*pools or [sriov(api="dra")]), *flags)
        kubelet.wait_for_driver()
        return kubelet, cluster

    return start


def using(*claims, name="main", **keys):
    return Container({}, name, claims=claims, **keys)


def described(container):
    return sorted(device["pciAddress"] for device in container.rdma_devices())


def device_name(function):
    return "pci-" + function.address.replace(":", "-").replace(".", "-")


def test_a_claim_gives_what_the_device_plugin_gives(node, start):
    kubelet, _ = start(sriov(), shared(api="dra"))
    vfs = [pf.vfs[1] for pf in node.host.pfs]
    plugged = kubelet.run({VFS: addresses(vfs)})
    files = {name: plugged.main.read(f"/run/rdma/{name}") for name in ("devices.json", "env")}
    nodes = plugged.main.got.nodes.keys()
    kubelet.delete(plugged)
    node.write_config(config(sriov(api="dra")))

    claim = Claim({"nics": (VFS, [device_name(vf) for vf in vfs])})
    pod = kubelet.run([using(claim)])
    assert pod.main.got.env == plugged.main.got.env
    assert pod.main.got.nodes.keys() == nodes > verbs_nodes(vfs)
    assert {name: pod.main.read(f"/run/rdma/{name}") for name in files} == files
    assert pod.main.got.mounts["/run/rdma"].read_only
    [name] = read_cdi_specs()[0]
    assert claim.uid in name

    kubelet.delete(pod)
    assert not read_cdi_specs()[0]
    wait_until(lambda: not rows(), "the row to go")
    folder = pod.main.got.mounts["/run/rdma"].host_path
    wait_until(lambda: not os.path.exists(folder), "its folder to go")
    assert "cannot be read" not in node.daemon.log


@pytest.mark.parametrize(
    ("pool", "functions"),
    [
        (sriov("nvidia.com/sriovlegacy_12", allocation="bundle"), lambda pf: pf.vfs[0]),
        (shared(), lambda pf: pf),
        (hostdev(PFS), None),
    ],
    ids=["bundle", "share", "whole PF"],
)
def test_each_kind_of_unit(node, start, pool, functions):
    if not functions:
        for pf in node.host.pfs:
            pf.set_num_vfs(0)
    kubelet, _ = start(pool | {"api": "dra"})
    container = kubelet.run([using(Claim({"nic": (pool["resourceName"], 1)}))]).main
    expected = [functions(pf) for pf in node.host.pfs] if functions else node.host.pfs[:1]
    assert described(container) == addresses(expected)
    assert verbs_in(container.got) == verbs_nodes(expected)


def test_a_container_is_told_of_all_its_claims_and_resources(node, start):
    kubelet, _ = start(sriov(api="dra"), shared())
    first, second, apart = (Claim({"nic": (VFS, [device_name(vf)])}) for vf in node.host.vfs[:3])
    both, other = kubelet.run(
        [Container({ETH: 1}, claims=[first, second]), using(apart, name="other")]
    ).containers
    assert described(both) == addresses([*node.host.vfs[:2], *node.host.pfs])
    assert both.got.env[VFS_VARIABLE].split(",") == addresses(node.host.vfs[:2])
    assert described(other) == addresses(node.host.vfs[2:3])
    assert verbs_in(other.got) == verbs_nodes(node.host.vfs[2:3])


def test_a_claim_overrides_none_of_the_pods_settings_but_its_nccl_file(start):
    kubelet, _ = start()
    own = {"NCCL_IB_HCA": "mine", "UCX_NET_DEVICES": "mine", "NCCL_CONF_FILE": "/mine"}
    env = kubelet.run([using(Claim({"nic": (VFS, 1)}), own_env=own)]).main.got.env
    assert env.keys() == {*own, VFS_VARIABLE, f"{VFS_VARIABLE}_INFO"}
    assert env.items() >= (own | {"NCCL_CONF_FILE": "/run/rdma/nccl.conf"}).items()


def test_requests_decide_which_container_gets_a_device(node, start):
    kubelet, _ = start()
    a, b = node.host.vfs[:2]
    claim = Claim({"a/first": (VFS, [device_name(a)]), "b": (VFS, [device_name(b)])})
    left, right = kubelet.run([using((claim, "a")), using((claim, "b"), name="right")]).containers
    for container, vf in ((left, a), (right, b)):
        assert verbs_in(container.got) == verbs_nodes([vf])
        assert described(container) == [vf.address] == [container.got.env[VFS_VARIABLE]]


def test_a_container_that_has_only_the_claims_gpu_is_not_told_of_its_vf(node):
    node.build(hosts.rail_host, vfs=2)
    kubelet, cluster = start_with_cluster(node, config(sriov(api="dra"), shared()))
    cluster.publish_gpus({"gpu-0": {}})
    kubelet.wait_for(ETH)
    claim = Claim({"nic": (VFS, 1), "gpu": (GPU_DRIVER, 1)})
    other = Container({ETH: 1}, "other", claims=[(claim, "gpu")])
    kubelet.run([using((claim, "nic")), other])
    assert {device["resourceName"] for device in other.rdma_devices()} == {ETH}


def test_admin_access_is_given_nothing_and_takes_nothing(node, start):
    kubelet, _ = start()
    name = device_name(node.host.vfs[0])
    kubelet.run([using(Claim({"nic": (VFS, [name])}))])
    before = rows()
    watcher = kubelet.run([using(Claim({"all": (VFS, [name])}, admin_access=["all"]))])
    assert not watcher.main.got.nodes
    kubelet.delete(watcher)
    assert rows() == before
    assert len(read_cdi_specs()[0]) == 1


def test_bad_parameters_fail_by_name_and_hold_nothing(start):
    kubelet, _ = start()
    for parameters, message in [
        ({"vlan": 7}, 'claim\'s parameters.*unknown key "vlan"'),
        ({"Strict": True}, 'unknown key "Strict"'),
        ({"strict": "yes"}, 'key "strict": expected true or false'),
        ({"interfaceName": "../../x"}, 'key "interfaceName": expected'),
        ({"interfaceName": "fabric"}, 'key "interfaceName".*has no "network"'),
        ({"é" * 40: 1}, "unknown key"),
        ([], "expected an object"),
    ]:
        pod = kubelet.admit([using(Claim({"nic": (VFS, 1)}, parameters=parameters))])
        with pytest.raises(PrepareError, match=message):
            kubelet.dra.prepare(pod)
        assert not rows()
        kubelet.delete(pod)
    typed = {"apiVersion": "rdma.internal/v1", "kind": "Config", "strict": True}
    foreign = {
        "source": "FromClaim",
        "opaque": {"driver": "gpu.nvidia.com", "parameters": {"x": 1}},
    }
    assert kubelet.run([using(Claim({"nic": (VFS, 1)}, parameters=typed, config=[foreign]))])


def test_every_claim_of_a_call_is_answered(start):
    kubelet, cluster = start()
    good, replaced = Claim({"nic": (VFS, 1)}), Claim({"nic": (VFS, 1)})
    kubelet.admit([using(good, replaced)])
    replaced.uid = "an-earlier-one"
    gone, odd = Claim({}), Claim({}, name="../../secrets/x")
    results = kubelet.dra.call("NodePrepareResources", [gone, odd, good, replaced])
    assert len(results[good.uid].devices) == 1
    assert not results[good.uid].error
    assert "404" in results[gone.uid].error
    assert "another has its name" in results[replaced.uid].error
    assert "is not the name of a claim" in results[odd.uid].error
    assert not [path for _, path in cluster.requests if "secrets" in path]

    cluster.stop()
    results = kubelet.dra.call("NodeUnprepareResources", [gone, odd, good, replaced])
    assert [result.error for result in results.values()] == [""] * 4
    assert not read_cdi_specs()[0]


def test_namespaces_keep_a_claim_out(start):
    kubelet, _ = start(sriov(api="dra", namespaces=["training"]))
    assert kubelet.run([using(Claim({"nic": (VFS, 1)}))], namespace="training")
    with pytest.raises(PrepareError, match='not for pods of namespace "default"'):
        kubelet.run([using(Claim({"nic": (VFS, 1)}))])
    assert len(rows()) == 1


def test_memlock_goes_to_the_containers_of_a_claim(node, start):
    with nri.Runtime(node.sandbox.scratch / "nri.sock") as runtime:
        pool = sriov(api="dra", memlock="unlimited")
        kubelet, _ = start(pool, flags=[f"--nri-socket={runtime.path}"])
        runtime.greet()
        claim = Claim({"nic": (VFS, 1)})
        containers = [using(claim, name="init", kind="init"), using(claim), using(name="sibling")]
        pod = kubelet.run(containers)
        lifted = [each.name for each in containers if runtime.create(pod, each.name)]
        assert lifted == ["init", "main"]
        assert runtime.create(kubelet.run({}), "main") is None


def test_prepare_outlasts_a_refusal_and_waits_for_no_write(start):
    kubelet, cluster = start()
    pod = kubelet.admit([using(Claim({"nic": (VFS, 1)}))])
    cluster.writing.clear()
    cluster.wipe_slices()
    asked = len(cluster.requests)
    wait_until(lambda: any(verb != "GET" for verb, _ in cluster.requests[asked:]), "a write")
    statuses = [503]
    cluster.refuses = lambda _, path: "resourceclaims" in path and statuses and statuses.pop()
    kubelet.dra.prepare(pod)
    assert not statuses
    cluster.writing.set()


def test_a_pod_deleted_by_force_keeps_its_vf_until_it_is_unprepared(node, start):
    kubelet, _ = start()
    request = {"nic": (VFS, [device_name(node.host.vfs[0])])}
    old = kubelet.run([using(Claim(request))])
    kubelet.force_delete(old)
    new = kubelet.admit([using(Claim(request))])
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(kubelet.dra.prepare, new)
        with pytest.raises(TimeoutError):
            waiting.result(0.5)
        assert [row["pod"] for row in rows()] == [old.name]
        kubelet.delete(old)
        waiting.result()
    assert described(kubelet.start_pod(new).main) == [node.host.vfs[0].address]


def test_holders_are_named(node, start):
    kubelet, cluster = start()
    claim = Claim({"nic": (VFS, 1)})
    pod = kubelet.run([using(claim)], "trainer")
    [held] = node.inspect()["allocations"]
    expected = {"pod": "default/trainer", "podUID": pod.uid, "container": "main"}
    assert held.items() >= (expected | {"claim": claim.name}).items()
    assert f"(claim {claim.name})" in node.command("inspect").stdout

    def status():
        found = cluster.get("/apis/rdma.internal/v1alpha1/rdmanodes/node1") or {}
        return json.dumps(found.get("status", {}).get("allocations"))

    wait_until(lambda: claim.name in status() and "default/trainer" in status(), status)
    assert 'pod="trainer"' in node.daemon.get("/metrics")[1]
    node.daemon.wait_for_metric("rdma_pool_registered", 1, resource=VFS)
