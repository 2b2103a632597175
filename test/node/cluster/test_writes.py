"""What the daemon and clean-nodes write when one part of a scripted API server fails."""

import json
import subprocess

import pytest

import hosts
from apiserver.scripted import Scripted
from kubelet import DAEMON
from kubelet.wait import DEADLINE

NODE = {"name": "node1", "uid": "u"}


class Cluster:
    """It takes the RdmaNode and the Node's patches, and refuses all about numbers."""

    def __init__(self, server):
        self.server, self.node_watch = server, None

    def next(self, ending):
        """Answers others until a request's path has that ending."""
        while not (request := self.server.next()).path.endswith(ending):
            if request.path == "/api/v1/nodes" and "watch" in request.query:
                request.begin_stream()
                self.node_watch = request
            elif request.path == "/api/v1/nodes":
                version = {"resourceVersion": "1"}
                request.reply(200, {"metadata": version, "items": [{"metadata": NODE | version}]})
            elif request.method == "GET":
                request.reply(403, {})
            else:
                request.reply(200, request.body)
        return request

    def patch_with_healthy_rails(self, count):
        request = self.next("/nodes/node1/status")
        assert request.body["metadata"]["labels"]["rdma.internal/rails-healthy"] == str(count)
        request.reply(200, {})
        return request.body


@pytest.fixture
def cluster(node):
    node.build(hosts.rail_host)
    with Scripted(node.sandbox.scratch) as server:
        node.start_daemon(None, "--node-name=node1", wrapper=server.wrapper)
        yield Cluster(server)


@pytest.mark.parametrize("fault", ["no answer", "throttled"])
def test_labels_do_not_wait_for_events(node, cluster, fault):
    """Large clusters keep events in an etcd of their own, and limit their rate."""
    cluster.patch_with_healthy_rails(2)
    node.host.pfs[0].set_port("DOWN")
    event = cluster.next("/events")
    if fault == "throttled":
        event.reply(429, {"message": "limit reached"}, "Retry-After: 300\r\n")
    node.host.pfs[1].set_port("DOWN")
    while True:
        patch = cluster.next("/nodes/node1/status")
        patch.reply(200, {})
        if patch.body["metadata"]["labels"]["rdma.internal/rails-healthy"] == "0":
            break
    assert "cannot use the API server" not in node.daemon.log
    if fault == "throttled":
        assert node.daemon.log.count("events are held up: status 429: limit reached") == 1


def test_labels_follow_the_rails_while_the_watch_on_the_node_is_behind(node, cluster):
    """The watch shows the first patch, and then nothing more."""
    whole = cluster.patch_with_healthy_rails(2)
    node.host.pfs[0].set_port("DOWN")
    cluster.patch_with_healthy_rails(1)
    labels = {key: value for key, value in whole["metadata"]["labels"].items() if value}
    metadata = NODE | {"resourceVersion": "2", "labels": labels}
    late = {"type": "MODIFIED", "object": whole | {"metadata": metadata}}
    cluster.node_watch.stream(json.dumps(late) + "\n")
    cluster.patch_with_healthy_rails(1)
    node.host.pfs[0].set_port("ACTIVE")
    (condition,) = cluster.patch_with_healthy_rails(2)["status"]["conditions"]
    assert condition["status"] == "True" and "lastTransitionTime" in condition


def test_a_node_that_cannot_be_cleaned_does_not_keep_the_labels_on_others(node):
    labelled = [
        {"metadata": {"name": name, "labels": {"rdma.internal/ready": ""}}} for name in "ab"
    ]
    with Scripted(node.sandbox.scratch) as server:
        command = [*server.wrapper, DAEMON, "clean-nodes"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as cleaner:
            server.next().reply(200, {"items": labelled})
            server.next().reply(403, {"message": "a webhook says no"})
            second = server.next()
            second.reply(200, {})
            errors = cleaner.communicate(timeout=DEADLINE)[1]
    assert second.path == "/api/v1/nodes/b/status"
    assert cleaner.returncode == 1 and "the Node a: status 403: a webhook says no" in errors


@pytest.mark.parametrize("status, says", [(404, False), (403, True)])
def test_cleaning_says_if_it_may_not_look_for_slices(node, status, says):
    with Scripted(node.sandbox.scratch, dra=True) as server:
        command = [*server.wrapper, DAEMON, "clean-nodes"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as cleaner:
            server.next().reply(200, {"items": []})
            server.next().reply(status, {"message": "no"})
            errors = cleaner.communicate(timeout=DEADLINE)[1]
    assert cleaner.returncode == 0
    assert ("ResourceSlices are left to the kubelets: status 403" in errors) == says
