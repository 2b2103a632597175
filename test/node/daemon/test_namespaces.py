"""A pool's namespaces: only their pods start with it, and a pod of unknown origin does not."""

import pytest

import cni
import hosts
from kubelet import GPU, Container, Pod, StartError
from kubelet.pools import ETH, VFS, config, shared, sriov

TENANTS = ["team-a", "team-b"]
REFUSAL = 'is not for pods of namespace "team-c"; .* added to the pool\'s "namespaces"'
UNKNOWN = "does not show whose pod this is"


def start(node, *pools, **kubelet_options):
    node.build(hosts.rail_host, vfs=4)
    kubelet = node.start(config(*pools or [sriov(namespaces=TENANTS)]), **kubelet_options)
    node.wait_until_ready()
    return kubelet


@pytest.mark.parametrize(
    "pool", [sriov(), sriov(allocation="bundle"), sriov(allocation="gpu"), shared()], ids=str
)
def test_only_the_listed_namespaces_start(node, pool):
    kubelet = start(node, pool | {"namespaces": TENANTS})
    requests = {pool["resourceName"]: 1, GPU: 1}
    assert kubelet.run(requests, namespace="team-b").main.rdma_devices()
    with pytest.raises(StartError, match=REFUSAL) as refusal:
        kubelet.run(requests, namespace="team-c")
    assert "team-a" not in str(refusal.value)


def test_the_next_holder_of_a_vf_is_not_taken_for_the_last(node):
    kubelet = start(node)
    first = kubelet.run({VFS: 1}, "job", "team-a")
    kubelet.delete(first)
    with pytest.raises(StartError, match=REFUSAL):
        kubelet.run({VFS: first.ids(VFS)}, "job", "team-c")


@pytest.mark.parametrize("main", [{VFS: 1}, {GPU: 1}], ids=str)
def test_an_init_container_is_known_by_its_pods_other_devices(node, main):
    kubelet = start(node)

    def start_init(namespace):
        init = Container({VFS: 2}, "init", "init")
        kubelet.admit([init, Container(main)], namespace=namespace)
        kubelet.start_container(init)
        return init

    assert len(start_init("team-a").rdma_devices()) == 2
    with pytest.raises(StartError, match=REFUSAL):
        start_init("team-c")


def test_a_lone_init_container_is_known_by_its_pods_log_folder(node):
    kubelet = start(node)
    ours, other = (
        kubelet.admit([Container({VFS: 1}, "init", "init"), Container({})], "team-a", namespace)
        for namespace in ("team-a", "team-c")
    )
    with pytest.raises(StartError, match=f"{UNKNOWN}: if only an init container requests it"):
        kubelet.start_pod(ours)
    for pod in ours, other:
        folder = f"proc/1/root/var/log/pods/{pod.namespace}_{pod.name}_{pod.uid}"
        (node.host.root / folder).mkdir(parents=True)
    assert kubelet.start_pod(ours).containers[0].rdma_devices()
    with pytest.raises(StartError, match=REFUSAL):
        kubelet.start_pod(other)


def test_nothing_starts_with_it_while_the_kubelet_names_no_pod(node):
    kubelet = start(node, sriov(namespaces=TENANTS), shared(), pod_resources=False)
    with pytest.raises(StartError, match=f"{UNKNOWN}: .*pod-resources"):
        kubelet.run({VFS: 1}, namespace="team-a")
    assert kubelet.run({ETH: 1}, namespace="team-c").main.rdma_devices()


def test_the_list_outlives_its_pools_place_in_the_config_and_a_restart(node):
    kubelet = start(node)
    ours, other = (kubelet.admit({VFS: 1}, namespace=each) for each in ("team-a", "team-c"))
    node.write_config(config(shared()))
    kubelet.wait_for(ETH)
    node.restart_daemon()
    kubelet.wait_for(VFS)
    assert kubelet.start_pod(ours).main.rdma_devices()
    with pytest.raises(StartError, match=REFUSAL):
        kubelet.start_pod(other)


def test_an_edit_lets_a_waiting_pod_start(node):
    kubelet = start(node)
    pod = kubelet.admit({VFS: 1}, namespace="team-c")
    with pytest.raises(StartError, match=REFUSAL):
        kubelet.start_pod(pod)
    node.write_config(config(sriov(namespaces="team-c"), shared()))
    kubelet.wait_for(ETH)
    assert kubelet.start_pod(pod).main.rdma_devices()


def test_the_cnis_socket_refuses_such_a_pod(node):
    kubelet = start(node, sriov(namespaces=TENANTS, network=cni.network(name="fabric")))
    for namespace, key in ("team-a", "attachments"), ("team-c", "error"):
        pod = kubelet.admit({VFS: 1}, namespace=namespace)
        for question in {"op": "pod"}, {"op": "resolve", "deviceID": pod.ids(VFS)[0]}:
            assert node.daemon.ask(question | {"pod": pod.identity})[key]


@pytest.mark.parametrize("daemon", ["up", "down"])
def test_add_gives_such_a_pod_no_link_however_the_network_names_the_vf(node, runtime, daemon):
    kubelet = node.start(config(sriov(namespaces=TENANTS)))
    kubelet.wait_for(VFS)
    ours, other = (kubelet.admit({VFS: 1}, namespace=each) for each in ("team-a", "team-c"))
    if daemon == "down":
        node.daemon.stop()
    sandbox = runtime.pod(other.name, **other.identity)
    for keys in {"resourceName": VFS}, {}:
        with pytest.raises(cni.CniError, match=REFUSAL):
            sandbox.add(cni.network(deviceID=other.ids(VFS)[0], **keys))
        assert sandbox.is_empty()
    sandbox = runtime.pod(ours.name, **ours.identity)
    sandbox.add(cni.network(deviceID=ours.ids(VFS)[0], resourceName=VFS))
    assert sandbox.links().keys() == {"net1"}


def test_a_stopped_daemon_opens_no_network_to_such_a_pod_that_requests_nothing(node, runtime):
    kubelet = node.start(config(shared(namespaces=TENANTS)))
    kubelet.wait_for(ETH)
    ours, other = kubelet.admit({ETH: 1}, namespace="team-a"), Pod("other", [], "team-c")
    node.daemon.stop()
    network = cni.network(resourceName=ETH, master=node.host.pfs[0].netdev)
    sandbox = runtime.pod(other.name, **other.identity)
    with pytest.raises(cni.CniError, match=REFUSAL):
        sandbox.add(network)
    assert sandbox.is_empty()
    assert runtime.pod(ours.name, **ours.identity).add(network)["interfaces"]
