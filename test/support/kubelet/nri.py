"""A container runtime's side of NRI, with protobuf by hand so that it shares nothing with ours."""

import contextlib
import itertools
import socket
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

from .pods import Pod
from .wait import DEADLINE

SERVICES = "nri.pkg.api.v1alpha1."
PLUGIN, RUNTIME = 1, 2  # the channels
CALL, REPLY = 1, 2
UNLIMITED = 2**64 - 1
MEMLOCK = "RLIMIT_MEMLOCK"

Rlimit = tuple[str, int, int]  # the type, the soft limit and the hard one


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def encode(*fields: tuple[int, int | str | bytes]) -> bytes:
    out = b""
    for number, value in fields:
        if isinstance(value, int):
            out += _varint(number << 3) + _varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            out += _varint(number << 3 | 2) + _varint(len(data)) + data
    return out


def _take_varint(stream: Iterator[int], first: int) -> int:
    return first if first < 128 else first & 127 | _take_varint(stream, next(stream)) << 7


class Fields:
    """A decoded message, in which no field may repeat."""

    def __init__(self, message: bytes) -> None:
        self.numbers: dict[int, int] = {}
        self.data: dict[int, bytes] = {}
        stream = iter(message)
        for first in stream:
            field, kind = divmod(_take_varint(stream, first), 8)
            value = _take_varint(stream, next(stream))
            if field in self.numbers or field in self.data:
                raise ValueError(f"field {field} repeats")
            if kind:
                self.data[field] = bytes(itertools.islice(stream, value))
            else:
                self.numbers[field] = value

    def inner(self, field: int) -> "Fields":
        return Fields(self.data.get(field, b""))


def frame(channel: int, stream: int, kind: int, body: bytes) -> bytes:
    """In chunks of 4 KiB, as Go's buffered writer may cut it."""
    whole = struct.pack(">IIBB", len(body), stream, kind, 0) + body
    chunks = (whole[start : start + 4096] for start in range(0, len(whole), 4096))
    return b"".join(struct.pack(">II", channel, len(chunk)) + chunk for chunk in chunks)


def call_frame(stream: int, method: str, payload: bytes) -> bytes:
    body = encode((1, SERVICES + "Plugin"), (2, method), (3, payload), (4, 2 * 10**9))
    return frame(PLUGIN, stream, CALL, body)


def creation(pod: Pod, container: str, rlimits: Sequence[Rlimit] = ()) -> bytes:
    limits = [(13, encode((1, kind), (2, hard), (3, soft))) for kind, soft, hard in rlimits]
    return encode(
        (1, encode((1, "sandbox"), (2, pod.name), (3, pod.uid), (4, pod.namespace))),
        (2, encode((1, "id"), (2, "sandbox"), (3, container), (8, "HOME=/"), *limits)),
    )


class Runtime:
    """Listens from its making. Each step of the conversation is the test's to take."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.peer: socket.socket | None = None
        self.listen()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def listen(self) -> None:
        self.path.unlink(missing_ok=True)
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(self.path))
        self.listener.listen()
        self.listener.settimeout(DEADLINE)

    def stop(self) -> None:
        """Leaves the socket's file, as a runtime that is killed does."""
        self.listener.close()
        if self.peer:
            self.peer.close()

    def is_dialled(self) -> bool:
        self.listener.setblocking(False)
        try:
            self.listener.accept()[0].close()
        except BlockingIOError:
            return False
        finally:
            self.listener.settimeout(DEADLINE)
        return True

    def send(self, data: bytes) -> None:
        assert self.peer
        self.peer.sendall(data)

    def _read(self, size: int) -> bytes:
        assert self.peer
        data = b""
        while len(data) < size:
            if not (more := self.peer.recv(size - len(data))):
                raise ConnectionResetError("the plugin hung up")
            data += more
        return data

    def _receive(self, *expected: int) -> Fields:
        channel, size, length, stream, kind, flags = struct.unpack(">IIIIBB", self._read(18))
        assert (channel, stream, kind, flags, size) == (*expected, 0, length + 10)
        return Fields(self._read(length))

    def wait_for_hang_up(self) -> None:
        with contextlib.suppress(ConnectionResetError):
            raise AssertionError(f"the plugin sent {self._read(1)!r}")

    def accept(self) -> Fields:
        """Gives the plugin's registration, which is not yet answered."""
        if self.peer:
            self.peer.close()
        self.peer = self.listener.accept()[0]
        self.peer.settimeout(DEADLINE)
        self._streams = itertools.count(1, 2)
        call = self._receive(RUNTIME, 1, CALL)
        assert (call.data[1], call.data[2]) == (f"{SERVICES}Runtime".encode(), b"RegisterPlugin")
        return call.inner(3)

    def call(self, method: str, payload: bytes = b"", code: int = 0) -> Fields:
        stream = next(self._streams)
        self.send(call_frame(stream, method, payload))
        reply = self._receive(PLUGIN, stream, REPLY)
        assert reply.inner(1).numbers.get(1, 0) == code
        return reply.inner(2)

    def welcome(self) -> None:
        """Answers a registration, and takes the plugin through to where it hears of containers."""
        self.send(frame(RUNTIME, 1, REPLY, encode((1, b""))))
        assert self.call("Configure", encode((2, "runtime"))).numbers == {2: 0b1000}
        assert self.call("Synchronize", encode((1, bytes(100_000)), (3, 1))).numbers == {2: 1}
        assert self.call("Synchronize").numbers == {}

    def greet(self) -> None:
        self.accept()
        self.welcome()

    def create(self, pod: Pod, container: str, *rlimits: Rlimit) -> Rlimit | None:
        """The limit that the plugin adds. It must adjust nothing else."""
        reply = self.call("CreateContainer", creation(pod, container, rlimits))
        if not reply.data:
            return None
        assert list(reply.data) == [1] and list(reply.inner(1).data) == [7]
        limit = reply.inner(1).inner(7)
        return limit.data[1].decode(), limit.numbers[3], limit.numbers[2]
