"""A generated host, a stand-in kubelet and daemons, together in one sandbox."""

import contextlib
import json
import os
import select
import subprocess
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

from . import inotify
from .api import grpc
from .daemon import DAEMON, METRICS_PORT, Config, Daemon, encode_config
from .kubelet import Kubelet
from .wait import DEADLINE, wait_until

T = TypeVar("T")


class Node:
    """On leaving, it prints the daemons' logs and fails if one of ours did not end cleanly."""

    host: Any
    kubelet: Kubelet
    daemon: Daemon  # the one started last

    def __init__(self, sandbox: Any) -> None:
        self.sandbox = sandbox
        self.config_file: Path = sandbox.scratch / "config/config.json"
        self.config_file.parent.mkdir(exist_ok=True)
        self._undo = contextlib.ExitStack()
        self.show_logs = True
        self.program = DAEMON

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def keep(self, manager: contextlib.AbstractContextManager[T]) -> T:
        """Enters it for as long as the node lasts."""
        return self._undo.enter_context(manager)

    def build(self, *build: Any, **options: Any) -> Any:
        """Makes the host, with the arguments of Sandbox.host."""
        self.host = self.sandbox.host(*build, **options)
        return self.host

    def start_kubelet(self, **options: Any) -> Kubelet:
        """With Kubelet's options. It offers the host's NVIDIA GPUs by their UUIDs."""
        self.kubelet = self._undo.enter_context(Kubelet(self.host.root, **options))
        self.kubelet.while_waiting = self._check_daemon
        if uuids := [gpu.uuid for gpu in self.host.gpus if gpu.uuid]:
            self.kubelet.add_gpus(uuids)
        return self.kubelet

    def _check_daemon(self) -> None:
        if hasattr(self, "daemon"):
            self.daemon.check_alive()

    def write_config(self, config: Config) -> None:
        """Replaces the config file by a rename."""
        draft = self.sandbox.scratch / "config.draft"
        draft.write_bytes(encode_config(config))
        draft.rename(self.config_file)

    def _flags(self) -> list[str]:
        config = [f"--config-file={self.config_file}"] if self.config_file.exists() else []
        return [f"--host-root={self.host.root}", *config]

    def start_daemon(
        self, config: Config | None = None, *flags: str, wrapper: Sequence[str] = ()
    ) -> Daemon:
        """Starts ours, with metrics, and with the config file if there is one by now."""
        if config is not None:
            self.write_config(config)
        metrics = f"--metrics-address=127.0.0.1:{METRICS_PORT}"
        return self.start_program([*wrapper, self.program, *self._flags(), metrics, *flags])

    def start_program(
        self, command: Sequence[str | Path], env: Mapping[str, str] | None = None
    ) -> Daemon:
        """Starts any command line. A peer needs a host built with mount=True."""
        self.daemon = Daemon(command, self.sandbox.scratch, env)
        self.daemon.start()
        self._undo.callback(self._finish, self.daemon)
        return self.daemon

    def _finish(self, daemon: Daemon) -> None:
        status = daemon.close()
        if self.show_logs:
            print(f"$ {' '.join(daemon.command)}\n{daemon.log[-20000:]}", file=sys.stderr)
        if status != 0 and Path(daemon.command[0]).resolve() == self.program:
            raise AssertionError(f"the daemon ended with status {status}")

    def start(self, config: Config | None = None, *flags: str, **kubelet_options: Any) -> Kubelet:
        """Starts the kubelet and the daemon."""
        self.start_kubelet(**kubelet_options)
        self.start_daemon(config, *flags)
        return self.kubelet

    def restart_daemon(self, kill: bool = False) -> None:
        """Returns once the kubelet has noticed the old one go, and the new one is started."""
        if kill:
            self.daemon.kill()
        elif status := self.daemon.stop():
            raise AssertionError(f"the daemon ended with status {status}")
        self.kubelet.wait_until_unwatched()
        self.daemon.start()

    def wait_until_ready(self) -> None:
        """Waits until the kubelet has a list of every pool that the daemon offers."""

        def ready() -> bool:
            self.daemon.check_alive()
            return self.daemon.get("/readyz")[0] == 200

        wait_until(ready, "/readyz")
        for labels, registered in self.daemon.samples("rdma_pool_registered"):
            if registered and labels["resource"] not in self._dra_pools():
                self.kubelet.wait_for(labels["resource"])

    def _dra_pools(self) -> Collection[str]:
        return self.kubelet.cluster.offered() if self.kubelet.cluster else ()

    def wait_until_withdrawn(self, name: str) -> None:
        """Waits until nothing of the resource is allocatable, whether or not it is registered."""
        resource = self.kubelet.resources[name]
        wait_until(lambda: not resource.healthy, lambda: f"{resource} to be withdrawn")

    def settle(self) -> None:
        """Has the daemon look at the host, and waits until it has acted on what it saw.

        Each scan reads the namespace mode. Scans run one after another, so the first is over
        when the second reads it. The second must end too, or it would undo what a test does next.
        """
        mode = self.host.root / "sys/module/ib_core/parameters/netns_mode"
        for _ in range(2):
            watch = inotify.watch(mode, inotify.CLOSED_AFTER_READING)
            try:
                self.sandbox.uevent()
                if not select.select([watch], [], [], DEADLINE)[0]:
                    raise TimeoutError("no scan followed an event")
            finally:
                os.close(watch)
        self.daemon.wait_until_asleep()
        for name in self.kubelet.watched():  # an answer arrives behind any list sent before it
            with contextlib.suppress(LookupError, ValueError, grpc.RpcError):
                self.kubelet.resources[name].plugin.client.call("GetDevicePluginOptions")

    def command(self, *words: str) -> "subprocess.CompletedProcess[str]":
        """Runs a subcommand of the daemon on this host and config."""
        command = [str(self.program), *words, *self._flags()]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    def inspect(self) -> Any:
        done = self.command("inspect", "--json")
        if done.returncode != 0:
            raise AssertionError(f"inspect ended with status {done.returncode}: {done.stderr}")
        return json.loads(done.stdout)
