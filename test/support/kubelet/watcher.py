"""The kubelet's watch on plugins_registry."""

import os
import select
import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from . import inotify
from .api import PLUGIN_REGISTRATION, Client, grpc

_RETRY_SECONDS = 0.5


class RegistrationError(Exception):
    pass


def dial(path: Path, timeout: float) -> None:
    """Waits until the socket listens: a gRPC channel that comes too early backs off for long."""
    deadline = time.monotonic() + timeout
    while True:
        with socket.socket(socket.AF_UNIX) as probe:
            if (errno := probe.connect_ex(str(path))) == 0:
                return
        if time.monotonic() > deadline:
            raise RegistrationError(f"cannot dial {path}: {os.strerror(errno)}")
        time.sleep(0.001)


def _identity(path: Path) -> tuple[int, int]:
    try:
        status = path.stat()
    except FileNotFoundError:
        return 0, 0
    return status.st_ino, status.st_mtime_ns


class RegistryWatcher(threading.Thread):
    """Registers each socket once. Only a new socket file brings a plugin back."""

    def __init__(
        self,
        folder: Path,
        connect: Callable[[str, Path], None],
        connect_driver: Callable[[str, Path, list[str]], None],
        disconnect: Callable[[str], None],
    ) -> None:
        super().__init__(daemon=True)
        self._folder = folder
        self._connect, self._connect_driver, self._disconnect = connect, connect_driver, disconnect
        self._registered: dict[Path, tuple[tuple[int, int], str]] = {}
        self._stopped, self._stopper = os.pipe()
        self._inotify = inotify.watch(folder, inotify.ENTRIES_CHANGED)
        self.errors: list[str] = []

    def stop(self) -> None:
        os.close(self._stopper)
        self.join()
        os.close(self._stopped)
        os.close(self._inotify)

    def run(self) -> None:
        poller = select.poll()
        poller.register(self._inotify, select.POLLIN)
        poller.register(self._stopped, select.POLLIN)
        while True:
            self._reconcile()
            ready = dict(poller.poll(_RETRY_SECONDS * 1000))
            if self._stopped in ready:
                return
            if ready:
                os.read(self._inotify, 65536)

    def _sockets(self) -> dict[Path, tuple[int, int]]:
        found = {}
        for path in self._folder.rglob("[!.]*"):
            if path.is_socket():
                found[path] = _identity(path)
        return found

    def _reconcile(self) -> None:
        sockets = self._sockets()
        for path, (identity, name) in list(self._registered.items()):
            if sockets.get(path) != identity:
                del self._registered[path]
                self._disconnect(name)
        for path in sockets.keys() - self._registered.keys():
            try:
                self._registered[path] = self._register(path)
            except (RegistrationError, grpc.RpcError) as error:
                self.errors.append(f"{path.name}: {error}")

    def _register(self, path: Path) -> tuple[tuple[int, int], str]:
        dial(path, 0.1)
        # The kubelet sends the socket's path as the authority of these two calls.
        client = Client(path, PLUGIN_REGISTRATION, authority=quote(str(path), safe=""))
        try:
            info = client.call("GetInfo", timeout=10)
            identity = _identity(path)  # of the socket that is about to be used
            try:
                endpoint = Path(info.endpoint) if info.endpoint else path
                if info.type == "DRAPlugin":
                    self._connect_driver(info.name, endpoint, list(info.supported_versions))
                elif info.type == "DevicePlugin" and "v1beta1" in info.supported_versions:
                    self._connect(info.name, endpoint)
                else:
                    raise RegistrationError(f"not a v1beta1 device plugin: {info}")
            except RegistrationError as error:
                client.call("NotifyRegistrationStatus", error=str(error))
                raise
            client.call("NotifyRegistrationStatus", plugin_registered=True)
            return identity, str(info.name)
        finally:
            client.close()
