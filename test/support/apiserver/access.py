"""What a daemon's pod gets: a token, a CA certificate, and an address that reaches the server."""

import contextlib
import select
import socket
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Self

ACCOUNT_DIR = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def make_certificate(stem: Path, names: str = "IP:127.0.0.1,IP:::1,DNS:localhost") -> Path:
    """Writes <stem>.key and a self-signed <stem>.crt, and returns the latter."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes".split()
    subject = ["-subj", f"/CN={stem.name}", "-addext", f"subjectAltName={names}"]
    files = ["-keyout", f"{stem}.key", "-out", f"{stem}.crt"]
    subprocess.run([*command, *subject, *files], check=True, capture_output=True)
    return stem.with_suffix(".crt")


def write_account_file(name: str, content: str) -> None:
    """By a rename, as the kubelet does. /run must be the sandbox's."""
    ACCOUNT_DIR.mkdir(parents=True, exist_ok=True)
    (ACCOUNT_DIR / "draft").write_text(content)
    (ACCOUNT_DIR / "draft").rename(ACCOUNT_DIR / name)


def wrapper_for(host: str, port: int) -> list[str]:
    """Goes in front of a command."""
    return ["env", f"KUBERNETES_SERVICE_HOST={host}", f"KUBERNETES_SERVICE_PORT={port}"]


def _relay(client: socket.socket, server: socket.socket) -> None:
    other = {client: server, server: client}
    with client, server, contextlib.suppress(OSError):
        while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
            other[source].sendall(data)


class Access:
    """A context manager. dial() connects to the server, which is outside the sandbox."""

    def __init__(self, token: str, ca: str, dial: Callable[[], socket.socket]) -> None:
        self._dial = dial
        self._clients: list[socket.socket] = []
        self.port = 0
        self.set_token(token)
        self.set_ca(ca)

    def __enter__(self) -> Self:
        self.mend()
        return self

    def __exit__(self, *_: object) -> None:
        self.cut()

    @property
    def wrapper(self) -> list[str]:
        return wrapper_for("127.0.0.1", self.port)

    def set_token(self, token: str) -> None:
        self.token = token
        write_account_file("token", token)

    def set_ca(self, ca: str) -> None:
        write_account_file("ca.crt", ca)

    def mend(self) -> None:
        self._listener = socket.create_server(("127.0.0.1", self.port))
        self.port = self._listener.getsockname()[1]
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def cut(self) -> None:
        """Ends all connections, and refuses new ones."""
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()
        while self._clients:
            with contextlib.suppress(OSError):
                self._clients.pop().shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                self._clients.append(client)
                threading.Thread(target=_relay, args=(client, self._dial()), daemon=True).start()
