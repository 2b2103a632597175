"""Runs the daemon, or a peer's, and reads what it shows to the outside."""

import http.client
import itertools
import json
import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .api import PROJECT
from .wait import DEADLINE, wait_until

BIN = Path(os.environ.get("RDMA_BUILD", PROJECT / "build")).resolve() / "bin"
DAEMON = BIN / "rdma-device-plugin"
STATE_DIR = Path("/var/lib/rdma-device-plugin")
METRICS_PORT = 19817

Config = Mapping[str, Any] | str | bytes
Sample = tuple[str, dict[str, str], float]

_SAMPLE = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')
_LOG_NUMBERS = itertools.count(1)


def peer(name: str) -> Path | None:
    """A peer's binary from the folder that RDMA_PEERS names."""
    folder = os.environ.get("RDMA_PEERS")
    return Path(folder, name) if folder and Path(folder, name).exists() else None


def encode_config(config: Config) -> bytes:
    if isinstance(config, bytes):
        return config
    return (config if isinstance(config, str) else json.dumps(config)).encode()


def parse_metrics(text: str) -> list[Sample]:
    samples = []
    for line in text.splitlines():
        if match := _SAMPLE.fullmatch(line):
            pairs = _LABEL.findall(match[2] or "")
            labels = {name: json.loads(f'"{value}"', strict=False) for name, value in pairs}
            samples.append((match[1], labels, float(match[3])))
    return samples


class Daemon:
    """One command line, which can be started again. The log runs on across restarts."""

    def __init__(
        self, command: Sequence[str | Path], folder: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.command = [str(part) for part in command]
        self._env = {"PATH": os.environ["PATH"], **(env or {})}
        self.log_path = folder / f"daemon-{next(_LOG_NUMBERS)}.log"
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        with self.log_path.open("ab") as log:
            self._process = subprocess.Popen(
                self.command, env=self._env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    @property
    def process(self) -> "subprocess.Popen[bytes]":
        if self._process is None:
            raise LookupError("the daemon is not started")
        return self._process

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def check_alive(self) -> None:
        """Raises if it has exited and the test has not waited for that."""
        if self._process and not self.running:
            raise AssertionError(f"{self.command[0]} exited with status {self._process.returncode}")

    def wait(self) -> int:
        """Waits for it to end by itself, and returns its exit status."""
        wait_until(lambda: not self.running, "the daemon to exit")
        status, self._process = self.process.returncode, None
        return status

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        self.process.send_signal(how)
        return self.wait()

    def kill(self) -> None:
        self.stop(signal.SIGKILL)

    def close(self) -> int:
        """Ends it whatever its state. Gives 0 if the test has seen it exit already."""
        if self._process is None:
            return 0
        self._process.send_signal(signal.SIGCONT)
        try:
            return self.stop()
        except TimeoutError:
            return self.stop(signal.SIGKILL)

    def rescan(self) -> None:
        self.process.send_signal(signal.SIGHUP)

    @property
    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def wait_for_log(self, pattern: str, timeout: float = DEADLINE) -> str:
        """Returns the first line in which the regular expression is found."""

        def find() -> str | None:
            return next((line for line in self.log.splitlines() if re.search(pattern, line)), None)

        return wait_until(find, f"{pattern!r} in the log", timeout)

    def get(self, path: str, method: str = "GET") -> tuple[int, str]:
        """An HTTP status and body; (0, "") while nothing listens."""
        connection = http.client.HTTPConnection("127.0.0.1", METRICS_PORT, timeout=DEADLINE)
        try:
            connection.request(method, path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except ConnectionError:
            return 0, ""
        finally:
            connection.close()

    def samples(self, name: str, **labels: str) -> list[tuple[dict[str, str], float]]:
        return [
            (its_labels, value)
            for its_name, its_labels, value in parse_metrics(self.get("/metrics")[1])
            if its_name == name and labels.items() <= its_labels.items()
        ]

    def metric(self, name: str, **labels: str) -> float | None:
        """The sum of the samples that have these labels, or None if there are none."""
        samples = self.samples(name, **labels)
        return sum(value for _, value in samples) if samples else None

    def wait_for_metric(self, name: str, value: float, **labels: str) -> None:
        wait_until(
            lambda: self.metric(name, **labels) == value,
            lambda: f"{name}{labels} to be {value}; it has {self.samples(name)}",
        )

    def ask(self, request: Config) -> Any:
        """One exchange on the CNI's socket. A mapping gets the protocol's version."""
        body = encode_config({"version": 1, **request} if isinstance(request, Mapping) else request)
        with socket.socket(socket.AF_UNIX) as client:
            client.settimeout(DEADLINE)
            client.connect(str(STATE_DIR / "cni.sock"))
            client.sendall(body)
            client.shutdown(socket.SHUT_WR)
            return json.loads(b"".join(iter(lambda: client.recv(65536), b"")))

    def status_kib(self, field: str) -> int:
        """A line of /proc/<pid>/status, such as VmRSS."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition(f"\n{field}:")[2].split()[0])

    def wait_until_asleep(self) -> None:
        """Until no thread can run, twice over, since one may wake another that was just seen."""

        def is_asleep() -> bool:
            try:
                files = Path(f"/proc/{self.pid}/task").glob("*/stat")
                return all(each.read_text().rpartition(")")[2][1] == "S" for each in files)
            except (FileNotFoundError, ProcessLookupError):
                return False

        deadline = time.monotonic() + 5  # it may have other work without end
        while not (is_asleep() and is_asleep()) and time.monotonic() < deadline:
            time.sleep(0.002)

    def descriptors(self) -> list[str]:
        """What each of its open descriptors refers to."""
        found = []
        for link in Path(f"/proc/{self.pid}/fd").iterdir():
            try:
                found.append(os.readlink(link))
            except FileNotFoundError:
                continue
        return found
