"""DRA pools that cannot be published, or not as they were sent, against a scripted server."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

import hosts
from apiserver.cluster import start_with_cluster
from apiserver.dra import SLICES
from apiserver.scripted import Scripted
from kubelet import Claim, Container, wait_until
from kubelet.pools import ETH, VFS, config, shared, sriov

POOLS = config(sriov(api="dra"), shared())
LIST = {"metadata": {"resourceVersion": "1"}, "items": []}
NODE = {"metadata": {"name": "node1", "uid": "u", "resourceVersion": "1"}}


@pytest.fixture
def server(node):
    node.build(hosts.rail_host, vfs=1)
    with Scripted(node.sandbox.scratch, dra=True) as scripted:
        yield scripted


def start(node, server, pools=POOLS):
    return node.start_daemon(pools, "--node-name=node1", wrapper=server.wrapper)


def is_about_dra(request):
    """If not, answers it: the cluster has the Node, and refuses all else."""
    if request.path.startswith("/apis/resource.k8s.io/"):
        return True
    if "watch" in request.query:
        request.begin_stream()
    elif request.path == "/api/v1/nodes":
        request.reply(200, LIST | {"items": [NODE]})
    else:
        request.reply(403, {})
    return False


def about_dra(server):
    while not is_about_dra(request := server.next()):
        pass
    return request


class Store:
    """The cluster has DRA, and stores what a test accepts. Its watch stays silent."""

    def __init__(self, server):
        self.server, self.slices = server, {}

    def answer(self, request):
        name = request.path.partition("/resourceslices/")[2]
        if "watch" in request.query:
            request.begin_stream()
        elif name:
            request.reply(200 if name in self.slices else 404, self.slices.get(name, {}))
        else:
            request.reply(200, LIST)

    def next_write(self):
        while (request := about_dra(self.server)).method == "GET":
            self.answer(request)
        return request

    def accept(self, write):
        write.body["metadata"]["resourceVersion"] = "2"
        self.slices[write.body["metadata"]["name"]] = write.body
        write.reply(201, write.body)

    def answer_reads_until(self, daemon, message):
        def logged():
            if not self.server.is_untouched and is_about_dra(request := self.server.next()):
                assert request.method == "GET"
                self.answer(request)
            return message in daemon.log

        wait_until(logged, message)


def test_a_cluster_without_dra_is_named_once_and_the_other_pools_are_served(node, server):
    kubelet = node.start_kubelet()
    daemon = start(node, server)
    for _ in range(2):
        about_dra(server).reply(404, {})
    assert kubelet.wait_for(ETH)
    store = Store(server)  # the cluster has been upgraded
    store.accept(store.next_write())
    store.answer_reads_until(daemon, "the ResourceSlices are as they should be")
    assert daemon.log.count("the cluster has no resource.k8s.io/v1") == 1


def test_a_daemon_without_the_api_server_says_what_it_needs(node):
    node.build(hosts.rail_host, vfs=1)
    node.start_daemon(POOLS).wait_for_log("DRA pools are not published: .* needs --node-name")


def test_a_missing_right_is_an_error_only_with_a_dra_pool(node, server):
    daemon = start(node, server, config(sriov()))
    probe = about_dra(server)
    assert probe.query == {
        "fieldSelector": "spec.driver=rdma.internal,spec.nodeName=node1",
        "limit": "1",
    }
    probe.reply(403, {"message": "at first"})
    node.write_config(POOLS)
    about_dra(server).reply(200, {})
    about_dra(server).reply(403, {"message": "no right"})
    daemon.wait_for_log("cannot list ResourceSlices: status 403: no right")
    assert "at first" not in daemon.log


def test_a_refused_pool_holds_up_no_other(node, server):
    daemon = start(node, server, config(sriov(api="dra"), shared(api="dra")))
    store = Store(server)
    while "sriovlegacy" in (write := store.next_write()).body["metadata"]["name"]:
        write.reply(422, {"message": "a webhook says no"})
    store.accept(write)
    store.accept(store.next_write())
    store.answer_reads_until(daemon, "the ResourceSlices are as they should be")
    assert daemon.log.count("status 422: a webhook says no") == 1


def test_slices_are_written_side_by_side(node, server):
    daemon = start(node, server, config(shared(api="dra", rdmaHcaMax=5 * 64)))
    store = Store(server)
    batch = [store.next_write() for _ in range(4)]
    for write in reversed(batch):
        store.accept(write)
    store.accept(store.next_write())
    store.answer_reads_until(daemon, "is published as the DRA pool")
    pools = [each["spec"]["pool"] for each in store.slices.values()]
    assert [(each["generation"], each["resourceSliceCount"]) for each in pools] == [(1, 5)] * 5


def test_sixteen_deleted_slices_are_back_within_two_seconds(node):
    node.build(hosts.rail_host, vfs=1)
    _, cluster = start_with_cluster(node, config(shared(api="dra", rdmaHcaMax=1000)))
    cluster.wait_for(ETH, 1000)
    for _ in range(3):  # no wait may grow from one deletion to the next
        cluster.wipe_slices()
        wait_until(lambda: len(cluster.get(SLICES)["items"]) == 16, "the slices", 2)


@pytest.mark.slow
def test_a_node_with_a_dra_pool_keeps_knocking_at_an_absent_server(node):
    """The usual pauses would add up to between 23 and 91 s."""
    node.build(hosts.rail_host, vfs=1)
    _, cluster = start_with_cluster(node, POOLS, "--log-level=debug")
    node.daemon.wait_for_log("is published as the DRA pool")
    cluster.stop()
    cluster.wipe_slices()
    node.write_config(config(sriov(api="dra", rails=["1"])))
    failure = re.compile("API server: .*/resourceslices.*: Connection refused")
    wait_until(lambda: len(failure.findall(node.daemon.log)) >= 8, "eight attempts", 22)
    cluster.start()
    wait_until(lambda: len(cluster.offered().get(VFS, [])) == 1, "the slice")


@pytest.mark.slow
def test_a_node_with_a_dra_pool_backs_off_from_an_overloaded_server(node):
    """The pauses for an absent server stay under 2 s."""
    node.build(hosts.rail_host, vfs=1)
    _, cluster = start_with_cluster(node, POOLS)
    node.daemon.wait_for_log("is published as the DRA pool")
    times = []

    def overloaded(_, path):
        if "/events" not in path:  # they have pauses of their own
            times.append(time.monotonic())
        return 503

    cluster.refuses = overloaded
    cluster.wipe_slices()
    wait_until(lambda: any(b - a > 2.5 for a, b in pairwise(times[:])), "a longer pause", 40)


@pytest.mark.slow
def test_a_prepare_keeps_knocking_at_an_absent_server(node):
    """With the usual pauses, its 15 s would be over before the seventh attempt."""
    node.build(hosts.rail_host, vfs=1)
    kubelet, cluster = start_with_cluster(node, POOLS, "--log-level=debug")
    kubelet.wait_for_driver()
    pod = kubelet.admit([Container({}, claims=[Claim({"nic": (VFS, 1)})])])
    cluster.stop()
    failure = re.compile("API server: .*/resourceclaims/.*: Connection refused")
    with ThreadPoolExecutor() as pool:
        preparing = pool.submit(kubelet.dra.prepare, pod, timeout=45)
        wait_until(lambda: len(failure.findall(node.daemon.log)) >= 7, "seven attempts", 15)
        cluster.start()
        preparing.result()


def test_a_slice_that_is_stored_otherwise_is_reported_and_not_sent_again(node, server):
    daemon = start(node, server)
    store = Store(server)
    write = store.next_write()
    del write.body["spec"]["devices"][0]["attributes"]["rail"]
    store.accept(write)
    store.answer_reads_until(daemon, "has stored other than it was sent")
    node.write_config(config(sriov(api="dra"), shared(api="dra")))
    assert "shared" in store.next_write().body["metadata"]["name"]


@pytest.mark.parametrize(
    "pool, complaint",
    [
        (sriov("x.io/" + "a" * 60), 'key "resourceName": "x.io/a{60}" is too long .* up to 64'),
        (shared(rdmaHcaMax=1001), 'key "rdmaHcaMax": 1001 is too many .* up to 1000'),
    ],
)
def test_a_pool_that_cannot_be_published_is_refused(node, pool, complaint):
    node.build(hosts.rail_host)
    node.write_config(config(pool))
    assert node.command("inspect").returncode == 0
    node.write_config(config(pool | {"api": "dra"}))
    refusal = node.command("inspect")
    assert refusal.returncode == 1 and re.search(f"config.json.*{complaint}", refusal.stderr)
