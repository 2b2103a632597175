"""An HTTPS server that says what a test tells it to, for what a real one rarely does."""

import contextlib
import json
import queue
import socket
import ssl
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

from kubelet.wait import DEADLINE

from .access import make_certificate, wrapper_for, write_account_file


@dataclass
class Request:
    """It waits for the test to answer it."""

    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str]
    body: Any
    client: socket.socket
    arrived: float = field(default_factory=time.monotonic)
    over: threading.Event = field(default_factory=threading.Event)

    def send(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # the client may have had enough
            self.client.sendall(data)

    def reply(self, status: int, body: Any, headers: str = "") -> None:
        data = json.dumps(body).encode()
        head = f"HTTP/1.1 {status} -\r\nContent-Length: {len(data)}\r\n{headers}\r\n"
        self.send(head.encode() + data)
        self.over.set()

    def begin_stream(self) -> None:
        self.send(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")

    def stream(self, text: str) -> None:
        """Sends one chunk. An empty one ends the answer."""
        self.send(f"{len(text):x}\r\n{text}\r\n".encode())
        if not text:
            self.over.set()


class Scripted:
    """A context manager. It writes the token and the CA certificate where a pod has them.

    It answers the watch on the daemon's RdmaNode itself, and without dra says that it has no DRA.
    All else goes to next().
    """

    def __init__(
        self, folder: Path, host: str = "127.0.0.1", dra: bool = False, **certificate: str
    ) -> None:
        ca = make_certificate(folder / "scripted", **certificate)
        write_account_file("ca.crt", ca.read_text())
        write_account_file("token", "first\n")
        watched = self.rdma_node_is_watched = threading.Event()
        requests = self._requests = queue.Queue[Request]()

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_GET(self) -> None:
                url = urlsplit(self.path)
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
                query, headers = dict(parse_qsl(url.query)), dict(self.headers)
                request = Request(self.command, url.path, query, headers, body, self.connection)
                if url.path.startswith("/apis/resource.k8s.io/") and not dra:
                    request.reply(404, {"message": "the server could not find the resource"})
                elif not url.path.endswith("/rdmanodes") or "fieldSelector" not in query:
                    requests.put(request)
                elif "watch" in query:
                    request.begin_stream()
                    watched.set()
                else:
                    request.reply(200, {"metadata": {"resourceVersion": "1"}, "items": []})
                request.over.wait()

            do_POST = do_PUT = do_PATCH = do_GET

        class Server(ThreadingHTTPServer):
            address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

            def handle_error(self, *_: object) -> None:
                pass

        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(ca, ca.with_suffix(".key"))
        self._server = Server((host, 0), Handler)
        self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.wrapper = wrapper_for(host, self.port)

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    @property
    def is_untouched(self) -> bool:
        return self._requests.empty()

    def next(self) -> Request:
        return self._requests.get(timeout=DEADLINE)
