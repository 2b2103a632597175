"""Claims with no constraint get the NICs beside their GPUs, wherever the GPUs come from."""

import pytest

import hosts
from apiserver.cluster import GPU_DRIVER, start_with_cluster
from kubelet import GPU, Claim, Container, PrepareError, StartError, wait_until
from kubelet.pools import VFS, config, hostdev, shared, sriov, verbs_in, verbs_nodes

BUS_ID = "resource.kubernetes.io/pciBusID"
RAILS = 4


def start(node, pool=None, vfs=2):
    """The slice numbers the GPUs from the other end, so that the host's minors would be wrong."""
    host = node.build(hosts.rail_host, rails=RAILS, vfs=vfs)
    pool = {"allocation": "gpu", "api": "dra", **(pool or sriov())}
    kubelet, cluster = start_with_cluster(node, config(pool))
    names = {name_of(rail): {BUS_ID: gpu.address} for rail, gpu in enumerate(host.gpus, 1)}
    cluster.publish_gpus(names | {"gpu-9": {BUS_ID: "0000:ee:00.0"}})
    return kubelet, cluster


def name_of(rail):
    return f"gpu-{RAILS - rail}"


def gpus(*rails):
    return GPU_DRIVER, [name_of(rail) for rail in rails]


def rails_of(node, container):
    """Its device nodes and its files must agree."""
    functions = [node.host[device["pciAddress"]] for device in container.rdma_devices()]
    assert verbs_in(container.got) == verbs_nodes(functions)
    return sorted(node.host.pfs.index(each.pf or each) + 1 for each in functions)


def aligned(container):
    return [device["aligned"] for device in container.rdma_devices()]


@pytest.mark.parametrize("pool", [sriov(), hostdev("a/pfs"), shared()], ids=lambda p: p["mode"])
def test_gpus_of_any_source_and_either_order_of_drivers(node, pool):
    kubelet, _ = start(node, pool, vfs=2 if pool["mode"] == "sriov" else 0)
    nics = pool["resourceName"], 1 if pool["mode"] == "shared" else 2
    uuids = [gpu.uuid for gpu in node.host.gpus]
    for kubelet.dra.ours_first in (True, False):
        for rails, container in [
            ([2, 4], Container({}, claims=[Claim({"gpus": gpus(2, 4), "nics": nics})])),
            ([1, 3], Container({}, claims=[Claim({"nics": nics}), Claim({"gpus": gpus(1, 3)})])),
            ([3, 4], Container({GPU: uuids[2:]}, claims=[Claim({"nics": nics})])),
            ([1, 4], Container({GPU: uuids[:1]}, claims=[Claim({"g": gpus(4), "nics": nics})])),
        ]:
            pod = kubelet.run([container])
            assert (rails_of(node, container), aligned(container)) == (rails, [True, True])
            kubelet.delete(pod)


def test_a_claim_for_each_nic_and_a_claim_for_each_container(node):
    kubelet, cluster = start(node)
    one = [Claim({"nic": (VFS, 1)}), Claim({"nic": (VFS, 1)}), Claim({"gpus": gpus(2, 4)})]
    other = [Claim({"nic": (VFS, 1)}), Claim({"gpu": gpus(3)})]
    pod = kubelet.run([Container({}, "one", claims=one), Container({}, "other", claims=other)])
    assert [rails_of(node, each) for each in pod.containers] == [[2, 4], [3]]
    assert not [path for _, path in cluster.requests if "/pods/" in path]


def divided(first, second, **keys):
    requests = {"g1": gpus(first), "g2": gpus(second), "n1": (VFS, 1), "n2": (VFS, 1)}
    claim = Claim(requests, **keys)
    return [Container({}, f"c{n}", claims=[(claim, f"g{n}"), (claim, f"n{n}")]) for n in (1, 2)]


def test_containers_that_divide_a_claim_each_get_their_own_rail(node):
    kubelet, cluster = start(node)
    pod = kubelet.run(divided(4, 2))
    assert [rails_of(node, each) for each in pod.containers] == [[4], [2]]

    cluster.refuses = lambda _, path: 403 if "/pods/" in path else None
    pod = kubelet.run(divided(3, 1))
    assert {flag for each in pod.containers for flag in aligned(each)} == {False}
    assert "may not get pods" in node.daemon.log


def test_gpu_that_cannot_be_placed_is_a_warning_of_the_pod(node):
    kubelet, cluster = start(node)
    claim = Claim({"gpus": (GPU_DRIVER, ["gpu-9", name_of(3)]), "nics": (VFS, 2)})
    pod = kubelet.run([Container({}, claims=[claim])])
    assert (rails_of(node, pod.main), aligned(pod.main)) == ([1, 3], [False, True])
    why = "device gpu-9 of the DRA driver gpu.nvidia.com is none of this node's GPUs"
    node.daemon.wait_for_log(f"warning.*{why}")
    [event] = wait_until(
        lambda: [e for e in cluster.events() if e["involvedObject"].get("uid") == pod.uid],
        "an event of the pod",
    )
    assert (event["type"], event["reason"]) == ("Warning", "NotAligned")
    assert why in event["message"]


@pytest.mark.parametrize("who", [VFS, "the claim"])
def test_strict_fails_prepare_and_holds_nothing(node, who):
    kubelet, _ = start(node, sriov(strict=who == VFS))
    requests = {"gpus": (GPU_DRIVER, ["gpu-9"]), "nics": (VFS, 1)}
    claim = Claim(requests, parameters={"strict": who != VFS})
    with pytest.raises(PrepareError, match=f'gpu-9 .* GPUs, and {who} is "strict"'):
        kubelet.run([Container({}, claims=[claim])])
    assert node.inspect()["bindings"] == []


def test_other_claim_that_cannot_be_read_fails_prepare(node):
    kubelet, cluster = start(node)
    claims = [Claim({"nics": (VFS, 1)}), Claim({"gpus": gpus(2)}, name="unread")]
    cluster.refuses = lambda _, path: 403 if path.endswith("/unread") else None
    with pytest.raises(PrepareError, match="cannot tell the pod's GPUs: cannot read claim unread"):
        kubelet.run([Container({}, claims=claims)])


def test_binding_outlasts_restarts_of_the_daemon_and_the_kubelet(node):
    kubelet, _ = start(node)
    pod = kubelet.run([Container({}, claims=[Claim({"gpus": gpus(3), "nics": (VFS, 1)})])])
    before = pod.main.rdma_devices()
    node.restart_daemon(kill=True)
    kubelet.wait_for_driver(2)
    kubelet.restart()
    kubelet.wait_for_driver(3)
    kubelet.dra.prepare(pod)
    assert kubelet.start_pod(pod).main.rdma_devices() == before


def start_device_plugin(node, **keys):
    kubelet, cluster = start(node, sriov(api="devicePlugin", **keys))
    kubelet.wait_for(VFS, healthy=2 * RAILS)
    wait_until(lambda: any("!=" in each for each in cluster.watched), "a watch on others' slices")
    return kubelet, cluster


def test_device_plugins_slots_go_by_the_gpus_slice(node):
    kubelet, _ = start_device_plugin(node)
    pod = kubelet.run([Container({VFS: 2}, claims=[Claim({"gpus": gpus(1, 2)})])])
    assert rails_of(node, pod.main) == [1, 2]


def test_device_plugins_slots_cannot_tell_how_a_claim_is_divided(node):
    kubelet, _ = start_device_plugin(node, strict=True)
    claim = Claim({"g1": gpus(4), "g2": gpus(2)})
    with pytest.raises(StartError, match="containers c1 and c2 use one claim"):
        kubelet.run([Container({VFS: 1}, f"c{n}", claims=[(claim, f"g{n}")]) for n in (1, 2)])
