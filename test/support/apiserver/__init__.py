"""A real etcd and kube-apiserver on loopback, with the chart's RBAC, policy and CRDs.

The fixture `apiserver` is one server for a whole run, so each test uses nodes and names of its own.
A module that needs all nodes or node numbers starts another with new_server(). All are `slow`.

    def test_something(apiserver, node):
        with apiserver.access("node1") as access:       # makes the Node, and a token bound to it
            node.start_daemon(config, "--node-name=node1", wrapper=access.wrapper)
            apiserver.get("/api/v1/nodes/node1")        # as the administrator; None for 404
            apiserver.request("PATCH", path, body, token=access.token)  # status and body
            apiserver.requests_of("node1")              # [(verb, resource)], from the audit log
            access.cut(); access.mend()                 # an outage, for this node only

access() needs the sandbox: it puts the token where a pod has it, and relays a port of the sandbox's
loopback to the server. Nothing deletes a Node's objects outside `garbage_collector()`, and
nothing places a pod outside `scheduler()`. dra.py has slices, classes and claims.
"""

import pytest

from installed import require

from .server import ApiServer

PROGRAMS = (
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "helm",
    "openssl",
)


def new_server(folders: pytest.TempPathFactory) -> ApiServer:
    """A context manager, for a server that has nothing of the chart's."""
    require(*PROGRAMS)
    return ApiServer(folders.mktemp("apiserver"))
