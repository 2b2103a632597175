"""A pool's memlock: who gets it through NRI, and what a runtime in trouble costs."""

import json
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

import hosts
from kubelet import GPU, Container, Pod, nri
from kubelet.nri import MEMLOCK, UNLIMITED
from kubelet.pools import ETH, VFS, config, shared, sriov

LIFTED = (MEMLOCK, UNLIMITED, UNLIMITED)
GIB = 2**30


@pytest.fixture
def runtime(node):
    node.build(hosts.rail_host, vfs=2)
    with nri.Runtime(node.sandbox.scratch / "nri.sock") as runtime:
        yield runtime


def start(node, runtime, *pools, wrapper=()):
    node.start_kubelet()
    pools = pools or [sriov(memlock="unlimited")]
    node.start_daemon(config(*pools), f"--nri-socket={runtime.path}", wrapper=wrapper)
    node.wait_until_ready()
    return node.kubelet


def test_only_the_containers_that_hold_the_pool_get_it(node, runtime):
    kubelet = start(node, runtime, sriov(memlock="unlimited"), shared())
    assert runtime.accept().data == {1: b"rdma-device-plugin", 2: b"99"}
    runtime.welcome()
    containers = [
        Container({VFS: 1}, "same-vf", "init"),
        Container({}, "plain-init", "init"),
        Container({VFS: 1}),
        Container({ETH: 1}, "other-pool"),
        Container({}, "sibling"),
    ]
    pod = kubelet.run(containers)
    got = {container.name: runtime.create(pod, container.name) for container in containers}
    assert {name: limit for name, limit in got.items() if limit} == {
        "same-vf": LIFTED,
        "main": LIFTED,
    }
    assert runtime.create(kubelet.run({ETH: 1}), "main") is None
    assert runtime.create(Pod(pod.name, []), "main") is None, "a later pod of the same name"


def test_a_lone_init_container_and_a_late_bound_slot_get_it(node, runtime):
    kubelet = start(node, runtime, sriov(allocation="gpu", memlock="1Gi"), shared(memlock="2Gi"))
    runtime.greet()
    pod = kubelet.run([Container({ETH: 1}, "init", "init"), Container({VFS: 1, GPU: 1})])
    assert runtime.create(pod, "init")[1] == 2 * GIB
    assert runtime.create(pod, "main")[1] == GIB
    assert runtime.create(kubelet.run({VFS: 1, GPU: 1, ETH: 1}), "main")[1] == 2 * GIB


def test_no_limit_is_lowered_or_claimed_twice(node, runtime):
    pools = sriov(memlock=65536), shared(memlock=200_000)
    kubelet = start(node, runtime, *pools, wrapper=["prlimit", "--memlock=100000:300000"])
    runtime.greet()
    low, high = kubelet.run({VFS: 1}), kubelet.run({ETH: 1}, "high")
    assert runtime.create(low, "main") == (MEMLOCK, 100_000, 300_000)
    assert runtime.create(high, "main", ("RLIMIT_NOFILE", 9, 9)) == (MEMLOCK, 200_000, 300_000)
    assert runtime.create(high, "main", LIFTED) is None
    assert "keeps the memlock limit" not in node.daemon.log
    assert runtime.create(high, "main", (MEMLOCK, 4096, 4096)) is None
    node.daemon.wait_for_log("pod default/high keeps the memlock limit of 4096 bytes")


def test_it_is_connected_only_while_a_pool_has_the_key(node, runtime):
    start(node, runtime, sriov()).run({VFS: 1})
    assert not runtime.is_dialled()
    node.write_config(config(sriov(memlock="unlimited")))
    runtime.greet()
    node.write_config(config(sriov()))
    runtime.wait_for_hang_up()


def test_a_pool_that_has_left_the_config_serves_its_holders_across_a_restart(node, runtime):
    kubelet = start(node, runtime)
    runtime.greet()
    pod = kubelet.run({VFS: 1})
    node.write_config(config(shared()))
    kubelet.wait_for(ETH)
    node.restart_daemon()
    runtime.greet()
    assert runtime.create(pod, "main") == LIFTED, "with no PreStartContainer since the restart"
    kubelet.wait_for(ETH)
    assert runtime.create(pod, "main") == LIFTED


def test_a_holders_start_dials_a_restarted_runtime_and_waits_for_the_greeting(node, runtime):
    kubelet = start(node, runtime)
    runtime.greet()
    pod = kubelet.admit({VFS: 1})
    runtime.stop()
    node.daemon.wait_for_log("no effect until NRI is connected")
    runtime.listen()
    with ThreadPoolExecutor() as pool:
        starting = pool.submit(kubelet.start_pod, pod)
        runtime.accept()
        with pytest.raises(TimeoutError):
            starting.result(0.5)
        runtime.welcome()
        starting.result()
    assert runtime.create(pod, "main") == LIFTED


def test_pods_start_while_the_runtime_is_silent(node, runtime):
    kubelet = start(node, runtime)
    runtime.accept()
    assert kubelet.run({VFS: 1}).main.rdma_devices()
    runtime.welcome()
    assert runtime.create(kubelet.run({VFS: 1}), "main") == LIFTED


def test_without_nri_pods_start_and_doctor_says_so(node, runtime):
    def verdict():
        done = node.command("doctor", "--json", f"--nri-socket={runtime.path}")
        (check,) = [each for each in json.loads(done.stdout)["checks"] if each["id"] == "nri"]
        return check

    node.write_config(config(sriov(memlock="unlimited")))
    assert verdict()["status"] == "ok" and not runtime.is_dialled()
    runtime.stop()
    assert verdict()["status"] == "warn", "a socket's file that a dead runtime has left"
    runtime.path.unlink()
    assert start(node, runtime).run({VFS: 1}).main.rdma_devices()
    check = verdict()
    assert VFS in check["message"] and "disable = false" in check["fix"]
    assert node.daemon.log.count("no effect until NRI is connected") == 1


GARBAGE = {
    "unknown channel": b"HTTP/1.1 400 Bad Request\r\n",
    "the limit is": struct.pack(">IIIIBB", nri.PLUGIN, 10, 2**22 + 1, 1, nri.CALL, 0),
    "CreateContainer cannot be decoded": nri.call_frame(1, "CreateContainer", b"\x0a\x7f"),
    "refused the plugin: taken": nri.frame(
        nri.RUNTIME, 1, nri.REPLY, nri.encode((1, nri.encode((1, 2), (2, "taken"))))
    ),
}


@pytest.mark.parametrize("complaint", GARBAGE)
def test_garbage_ends_the_connection_and_is_never_answered_with_an_error(node, runtime, complaint):
    kubelet = start(node, runtime)
    runtime.accept()
    runtime.send(GARBAGE[complaint])
    runtime.wait_for_hang_up()
    node.daemon.wait_for_log(complaint)
    pod = kubelet.run({VFS: 1})
    runtime.greet()
    assert runtime.create(pod, "main") == LIFTED


def test_other_calls_change_nothing(node, runtime):
    start(node, runtime)
    runtime.greet()
    assert not runtime.call("CreateContainer").data
    assert not runtime.call("StateChange", nri.encode((1, 1))).data
    assert not runtime.call("RunPodSandbox", code=12).data


def test_a_runtime_that_never_reads_is_dropped(node, runtime):
    start(node, runtime)
    runtime.greet()
    with pytest.raises(ConnectionError):
        for _ in range(1000):
            runtime.send(nri.call_frame(1, "Shutdown", b"") * 1000)
    node.daemon.wait_for_log("does not read its answers")
