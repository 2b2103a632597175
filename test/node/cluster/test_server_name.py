"""A server that is known by a DNS name, which the static daemon resolves without glibc."""

import socket
import struct
import threading

import pytest

import hosts
from apiserver.access import wrapper_for
from apiserver.scripted import Scripted

NAME = "api.cluster.test"
TYPE_A, NO_SUCH_NAME = 1, 3


def answer(query):
    """NAME has the address 127.0.0.1, and nothing else exists."""
    end = query.index(0, 12)
    labels = b"".join(bytes([len(label)]) + label.encode() for label in NAME.split("."))
    known = query[12:end].lower() == labels
    found = known and struct.unpack_from("!H", query, end + 1) == (TYPE_A,)
    head = struct.pack("!5H", 0x8180 | NO_SUCH_NAME * (not known), 1, found, 0, 0)
    record = struct.pack("!3HIH4B", 0xC00C, TYPE_A, 1, 60, 4, 127, 0, 0, 1)
    return query[:2] + head + query[12 : end + 5] + record * found


@pytest.fixture
def resolving(sandbox):
    """A name server on the sandbox's loopback, and a wrapper that makes it a program's own."""
    config = sandbox.scratch / "resolv.conf"
    config.write_text("nameserver 127.0.0.1\nsearch cluster.test\n")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 53))

        def serve():
            while (asked := server.recvfrom(512))[0]:
                server.sendto(answer(asked[0]), asked[1])

        thread = threading.Thread(target=serve)
        thread.start()
        script = 'mount --bind "$0" /etc/resolv.conf && exec "$@"'
        yield ["unshare", "--mount", "sh", "-c", script, str(config)]
        server.sendto(b"", server.getsockname())
        thread.join()


def start(node, wrapper):
    node.build(hosts.rail_host)
    return node.start_daemon(None, "--node-name=node1", wrapper=wrapper)


@pytest.mark.parametrize("name", [NAME, "api"], ids=["in full", "by the search list"])
def test_the_name_server_gives_the_address(node, resolving, name):
    with Scripted(node.sandbox.scratch, names=f"DNS:{name}") as server:
        start(node, resolving + wrapper_for(name, server.port))
        assert server.next().headers["Host"] == f"{name}:{server.port}"


def test_an_unknown_name_is_logged(node, resolving):
    with Scripted(node.sandbox.scratch) as server:
        daemon = start(node, resolving + wrapper_for("other.test", server.port))
        daemon.wait_for_log("cannot use the API server.*resolve its name")
