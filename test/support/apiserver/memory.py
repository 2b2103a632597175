"""An API server in this process, for tests that need one but are not about it.

It stores what it is sent, and serves lists and watches. It validates nothing and has no RBAC, so
what the daemon writes is tested against the real server instead.
"""

import contextlib
import copy
import json
import queue
import socket
import ssl
import threading
import uuid
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

from .access import make_certificate, wrapper_for, write_account_file

Answer = tuple[int, Any]
NOT_FOUND: Answer = (404, {"message": "not found"})
CONFLICT: Answer = (409, {"message": "it exists, or has changed"})


def _split(path: str) -> tuple[str, str, str]:
    """The collection, the object's name and the subresource, each of which may be empty."""
    parts = path.strip("/").split("/")
    end = 2 if parts[0] == "api" else 3
    end += 3 if parts[end : end + 1] == ["namespaces"] else 1
    name, subresource, *_ = *parts[end:], "", ""
    return "/" + "/".join(parts[:end]), name, subresource


def _selects(selector: str, item: Any) -> bool:
    for term in filter(None, selector.split(",")):
        key, _, wanted = term.partition("=")
        outer, inner = key.rstrip("!").split(".")
        if (item.get(outer, {}).get(inner) == wanted) == key.endswith("!"):
            return False
    return True


def _merged(old: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    old = old if isinstance(old, dict) else {}
    both = old | {key: _merged(old.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in both.items() if value is not None}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "_Server"

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        memory, url = self.server.memory, urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        query = dict(parse_qsl(url.query))
        memory.requests.append((self.command, url.path))
        if self.command != "GET":
            memory.writing.wait()
        if status := memory.refuses(self.command, url.path):
            self._reply(status, {"message": "the test refuses it"})
        elif "watch" in query:
            self._stream(memory.watch(url.path, query))
        else:
            self._reply(*memory.request(self.command, self.path, body))

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def _as_asked(self, body: Any) -> Any:
        """A client can ask for only the metadata of an object, or of a list and its items."""
        if "as=PartialObjectMetadata" not in self.headers.get("Accept", ""):
            return body
        items = {"items": list(map(self._as_asked, body["items"]))} if "items" in body else {}
        return {"metadata": body["metadata"]} | items if "metadata" in body else body

    def _reply(self, status: int, body: Any) -> None:
        data = json.dumps(self._as_asked(body)).encode()
        self.wfile.write(
            f"HTTP/1.1 {status} -\r\nContent-Length: {len(data)}\r\n\r\n".encode() + data
        )

    def _stream(self, events: Iterator[Any]) -> None:
        self.close_connection = True
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        for event in events:
            line = json.dumps(event | {"object": self._as_asked(event["object"])}) + "\n"
            self.wfile.write(f"{len(line):x}\r\n{line}\r\n".encode())


class _Server(ThreadingHTTPServer):
    def __init__(self, memory: "Memory", tls: ssl.SSLContext) -> None:
        super().__init__(("127.0.0.1", memory.port), _Handler)
        self.memory: Memory = memory
        self._tls = tls
        self.clients: set[socket.socket] = set()

    def finish_request(self, request: Any, client_address: Any) -> None:
        with self._tls.wrap_socket(request, server_side=True) as client:
            self.clients.add(client)
            try:
                super().finish_request(client, client_address)
            finally:
                self.clients.discard(client)

    def handle_error(self, *_: object) -> None:
        """A daemon that is killed leaves its connections in any state."""


class Memory:
    """A context manager. It writes the token and the CA certificate where a pod has them."""

    def __init__(self, folder: Path) -> None:
        ca = make_certificate(folder / "memory")
        write_account_file("ca.crt", ca.read_text())
        write_account_file("token", "token\n")
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(ca, ca.with_suffix(".key"))
        self._server: _Server | None = None
        self._objects: dict[str, dict[str, Any]] = {}
        self._history: list[tuple[str, Any]] = []  # its length is the resourceVersion
        self._watches: list[queue.Queue[tuple[str, Any] | None]] = []
        self.lock = threading.RLock()
        self.port = 0
        self.requests: list[tuple[str, str]] = []  # the daemon's methods and paths
        self.watched: list[str] = []  # the field selector of each watch that it has opened
        self.refuses: Callable[[str, str], int | None] = lambda method, path: None  # a status
        self.writing = threading.Event()  # cleared, the daemon's writes hang
        self.writing.set()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def wrapper(self) -> list[str]:
        return wrapper_for("127.0.0.1", self.port)

    @property
    def is_up(self) -> bool:
        return self._server is not None

    def start(self) -> None:
        self._server = _Server(self, self._tls)
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def stop(self) -> None:
        """An outage for the daemon. The objects stay, and the test can still reach them."""
        server, self._server = self._server, None
        if not server:
            return
        server.shutdown()
        server.socket.close()
        for client in list(server.clients):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(client, socket.SHUT_RDWR)
        self.writing.set()
        with self.lock:
            while self._watches:
                self._watches.pop().put(None)

    def _store(self, kind: str, collection: str, item: Any) -> Any:
        item = copy.deepcopy(item)
        item["metadata"]["resourceVersion"] = str(len(self._history) + 2)
        stored = self._objects.setdefault(collection, {})
        stored[item["metadata"]["name"]] = item
        if kind == "DELETED":
            del stored[item["metadata"]["name"]]
        self._history.append((collection, {"type": kind, "object": item}))
        for watch in self._watches:
            watch.put(self._history[-1])
        return item

    def _create(self, collection: str, item: Any) -> Answer:
        metadata = {"uid": str(uuid.uuid4()), **item["metadata"]}
        if metadata["name"] in self._objects.get(collection, {}):
            return CONFLICT
        return 201, self._store("ADDED", collection, item | {"metadata": metadata})

    def _list(self, collection: str, selector: str) -> Answer:
        stored = self._objects.get(collection, {})
        items = [stored[name] for name in sorted(stored) if _selects(selector, stored[name])]
        return 200, {"metadata": {"resourceVersion": str(len(self._history) + 1)}, "items": items}

    def _change(self, method: str, collection: str, old: Any, body: Any) -> Answer:
        if method == "DELETE":
            return 200, self._store("DELETED", collection, old)
        for key in ("uid", "resourceVersion"):
            if body.get("metadata", {}).get(key) not in (None, old["metadata"][key]):
                return CONFLICT
        new = _merged(old, body) if method == "PATCH" else body
        metadata = new["metadata"] | {"uid": old["metadata"]["uid"]}
        return 200, self._store("MODIFIED", collection, new | {"metadata": metadata})

    def request(self, method: str, path: str, body: Any = None) -> Answer:
        """Every patch is a merge patch, and a subresource stands for its object."""
        url = urlsplit(path)
        collection, name, _ = _split(url.path)
        with self.lock:
            if method == "POST":
                return self._create(collection, body)
            if not name:
                return self._list(collection, dict(parse_qsl(url.query)).get("fieldSelector", ""))
            if not (old := self._objects.get(collection, {}).get(name)):
                return NOT_FOUND
            return (200, old) if method == "GET" else self._change(method, collection, old, body)

    def get(self, path: str) -> Any:
        """None for an object that does not exist."""
        status, body = self.request("GET", path)
        return copy.deepcopy(body) if status == 200 else None

    def put(self, collection: str, item: Any) -> None:
        """Creates or replaces it."""
        with self.lock:
            known = item["metadata"]["name"] in self._objects.get(collection, {})
            metadata = {"uid": str(uuid.uuid4()), **item["metadata"]}
            self._store("MODIFIED" if known else "ADDED", collection, item | {"metadata": metadata})

    def watch(self, collection: str, query: dict[str, str]) -> Iterator[Any]:
        events = queue.Queue[tuple[str, Any] | None]()
        with self.lock:
            for missed in self._history[int(query["resourceVersion"]) - 1 :]:
                events.put(missed)
            self._watches.append(events)
            self.watched.append(query.get("fieldSelector", ""))
        for where, event in iter(events.get, None):
            if where == collection and _selects(query.get("fieldSelector", ""), event["object"]):
                yield event
