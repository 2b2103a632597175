"""DRA claims and the real rdma-cni: attaching, and that no pod starts without its network."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import cni
from apiserver.cluster import start_with_cluster
from kubelet import Claim, Container, StartError, wait_until
from kubelet.pools import ETH, VFS, config, shared, sriov

IPAM = cni.host_local("10.1.0.0/24")
FABRIC = cni.network(name="fabric", ipam=IPAM)
CHAINED = cni.network(attach="pod", prevResult={"cniVersion": "1.0.0"})
MULTUS = cni.network(resourceName=VFS, units="all", ipam=IPAM)


def start(node, *pools):
    kubelet, cluster = start_with_cluster(node, config(*(pool | {"api": "dra"} for pool in pools)))
    kubelet.wait_for_driver()
    return kubelet, cluster


def prepared(kubelet, *claims, name=None):
    pod = kubelet.admit([Container({}, claims=claims)], name)
    kubelet.dra.prepare(pod)
    return pod


def sandbox_of(runtime, pod):
    return runtime.pod(pod.uid[:8], **pod.identity)


def attach(node, runtime, pod, network):
    sandbox = sandbox_of(runtime, pod)
    sandbox.add(network)
    node.sandbox.sync(node.host)
    return sandbox


def assert_cannot_start(kubelet, pod):
    with pytest.raises(StartError, match="unresolvable CDI devices"):
        kubelet.start_pod(pod)


@pytest.mark.parametrize(
    ("pool", "network", "names"),
    [
        (sriov(allocation="bundle", network=FABRIC), CHAINED, ["rdma0", "rdma1"]),
        (shared(network=FABRIC, namespaces=["default"]), CHAINED, ["rdma0", "rdma1"]),
        (sriov(allocation="bundle", multusNetworks=["default/x"]), MULTUS, ["net1", "net1r2"]),
    ],
    ids=["bundle", "share", "Multus"],
)
def test_a_pod_starts_only_once_it_is_attached(node, runtime, pool, network, names):
    kubelet, _ = start(node, pool)
    pod = prepared(kubelet, Claim({"nic": (pool["resourceName"], 1)}))
    assert_cannot_start(kubelet, pod)
    sandbox = attach(node, runtime, pod, network)
    devices = kubelet.start_pod(pod).main.rdma_devices()
    assert [device["netdev"] for device in devices] == names == sorted(sandbox.links())
    assert all(device["address"].startswith("10.1.0.") for device in devices)


@pytest.mark.parametrize("units", ["all", "one"])
def test_a_network_that_is_named_for_each_unit_gets_one_each_time(node, runtime, units):
    """Multus passes no deviceID for a claim."""
    kubelet, _ = start(node, sriov(multusNetworks=["default/x"]))
    pod = prepared(kubelet, Claim({"nic": (VFS, 3)}))
    sandbox, network = sandbox_of(runtime, pod), MULTUS | {"units": units}
    names = ["net1", "net2", "net3"]
    for name in names:
        sandbox.add(network, ifname=name)
    node.sandbox.sync(node.host)
    assert sorted(sandbox.links()) == names
    assert "more often than the 3 that it claims" in sandbox.refusal(network, ifname="net4").message
    devices = kubelet.start_pod(pod).main.rdma_devices()
    assert sorted(device["netdev"] for device in devices) == names
    assert len({device["address"] for device in devices}) == 3

    for name in names:
        sandbox.delete(network, ifname=name)
    assert sandbox.is_empty()


def test_a_pod_without_a_claim_is_told_what_it_lacks(node, runtime):
    kubelet, _ = start(node, sriov(namespaces=["default"]))
    victim = prepared(kubelet, Claim({"nic": (VFS, 1)}))
    sandbox = sandbox_of(runtime, kubelet.admit({}))
    assert f"has no claim on {VFS}" in sandbox.refusal(MULTUS).message
    assert attach(node, runtime, victim, MULTUS).links().keys() == {"net1"}
    assert kubelet.start_pod(victim).main.rdma_devices()[0]["netdev"] == "net1"


def test_a_claim_names_its_interfaces(node, runtime):
    kubelet, _ = start(node, sriov(allocation="bundle", network=FABRIC), shared(network=FABRIC))
    named = Claim(
        {"nic": (VFS, 1)},
        class_parameters={"interfaceName": "class"},
        parameters={"interfaceName": "ib"},
    )
    pod = prepared(kubelet, named, Claim({"nic": (ETH, 1)}))
    assert attach(node, runtime, pod, CHAINED).links().keys() == {"ib", "ibr2", "rdma0", "rdma1"}

    clash = Claim({"nic": (VFS, 1)}, parameters={"interfaceName": "rdma0"})
    sandbox = sandbox_of(runtime, prepared(kubelet, clash, Claim({"nic": (ETH, 1)})))
    assert '"interfaceName"' in sandbox.refusal(CHAINED).message
    assert sandbox.is_empty()


def test_a_claim_serves_one_pod_at_a_time(node, runtime):
    kubelet, _ = start(node, sriov(network=FABRIC))
    claim = Claim({"nic": (VFS, 1)})
    first = prepared(kubelet, claim, name="b-first")
    running = attach(node, runtime, first, CHAINED)
    second = prepared(kubelet, claim, name="a-second")
    waiting = sandbox_of(runtime, second)
    assert "in use by pod b-first" in waiting.refusal(CHAINED).message

    running.delete(CHAINED)
    node.sandbox.sync(node.host)
    kubelet.delete(first)
    waiting.add(CHAINED)
    assert kubelet.start_pod(second).main.rdma_devices()[0]["netdev"] == "rdma0"


def test_while_the_daemon_is_down_only_holders_wait(node, runtime):
    kubelet, _ = start(node, sriov(network=FABRIC), shared())
    holder = prepared(kubelet, Claim({"nic": (VFS, 1)}))
    no_network = prepared(kubelet, Claim({"nic": (ETH, 1)}))
    node.daemon.stop()
    sandbox = sandbox_of(runtime, holder)
    assert "does not answer" in sandbox.refusal(CHAINED).message
    for pod in (no_network, kubelet.admit({})):
        assert attach(node, runtime, pod, CHAINED).is_empty()

    # With nothing to go by, ADD lets the sandbox pass, and the containers are kept back.
    kubelet.dra.state_file.write_text("{}")
    assert attach(node, runtime, kubelet.admit({}), CHAINED).is_empty()
    sandbox.add(CHAINED)
    assert_cannot_start(kubelet, holder)


def test_an_api_server_that_hangs_stalls_only_prepare(node, runtime):
    pools = sriov(api="dra", network=FABRIC), shared()
    kubelet, cluster = start_with_cluster(node, config(*pools))
    kubelet.wait_for_driver()
    holder = prepared(kubelet, Claim({"nic": (VFS, 1)}))
    stalled = kubelet.admit([Container({}, claims=[Claim({"nic": (VFS, 1)})])])
    answering = threading.Event()
    cluster.refuses = lambda *_: not answering.wait()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(kubelet.dra.prepare, stalled)
        try:
            assert kubelet.run({ETH: 1})
            assert attach(node, runtime, holder, CHAINED).links().keys() == {"rdma0"}
            kubelet.delete(kubelet.start_pod(holder))
            assert not waiting.done()
        finally:
            answering.set()
        waiting.result()


def test_a_vf_goes_to_the_next_claim_only_when_it_is_back(node, runtime):
    kubelet, _ = start(node, sriov(network=FABRIC))
    claim = Claim({"nic": (VFS, 1)})
    old = prepared(kubelet, claim)
    sandbox = attach(node, runtime, old, CHAINED)
    kubelet.delete(old)
    new = kubelet.admit([Container({}, claims=[Claim({"nic": (VFS, claim.devices())})])])
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(kubelet.dra.prepare, new)
        with pytest.raises(TimeoutError):
            waiting.result(0.5)
        sandbox.delete(CHAINED)
        node.sandbox.sync(node.host)
        waiting.result()


@pytest.mark.slow
def test_a_pod_whose_network_never_comes_gets_an_event(node, runtime):
    kubelet, cluster = start(node, sriov(network=FABRIC))
    pod = prepared(kubelet, Claim({"nic": (VFS, 1)}))
    [event] = wait_until(
        lambda: [
            each
            for each in cluster.events()
            if each["reason"] == "ClaimWithheld" and each["involvedObject"]["uid"] == pod.uid
        ],
        "the event",
        40,
    )
    assert "its network was not attached" in event["message"]
    assert_cannot_start(kubelet, pod)
