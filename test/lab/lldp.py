"""Leaf switches that announce themselves to the nodes' NICs."""

import contextlib
import socket
import struct
import threading
from collections.abc import Iterator

from lab import network

_NEAREST_BRIDGE = bytes.fromhex("0180c200000e")
_ETHERTYPE = 0x88CC
_CHASSIS_ID, _PORT_ID, _TTL, _SYSTEM_NAME, _END = 1, 2, 3, 5, 0
_BY_MAC, _BY_INTERFACE_NAME = b"\x04", b"\x05"


def switch_name(rail: int) -> str:
    return f"leaf-{rail}"


def port_name(node: int) -> str:
    return f"swp{node}"


def _frame(node: int, rail: int) -> bytes:
    mac = bytes([2, 0, 0, 0, 0xEE, rail])
    fields = (
        (_CHASSIS_ID, _BY_MAC + mac),
        (_PORT_ID, _BY_INTERFACE_NAME + port_name(node).encode()),
        (_TTL, struct.pack("!H", 120)),
        (_SYSTEM_NAME, switch_name(rail).encode()),
        (_END, b""),
    )
    body = b"".join(struct.pack("!H", kind << 9 | len(value)) + value for kind, value in fields)
    return (_NEAREST_BRIDGE + mac + struct.pack("!H", _ETHERTYPE) + body).ljust(60, b"\0")


@contextlib.contextmanager
def announced() -> Iterator[None]:
    """Sends each NIC a frame every two seconds, for the length of the block."""
    ended = threading.Event()

    def announce(link: socket.socket) -> None:
        while not ended.wait(2):
            for node in network.NODES:
                for rail in network.RAILS:
                    # A tap whose guest is not running takes no frame.
                    with contextlib.suppress(OSError):
                        link.sendto(_frame(node, rail), (network.tap(node, rail), _ETHERTYPE))

    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as link:
        thread = threading.Thread(target=announce, args=(link,))
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
