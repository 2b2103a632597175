"""The switches at the far ends of a sandbox's veths."""

import socket
import struct
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from hosts.sandbox import CLONE_NEWNET, FABRIC, libc

ETH_P_LLDP = 0x88CC
NEAREST_BRIDGE = "01:80:c2:00:00:0e"
BRIDGE, STATION = 1 << 2, 1 << 7


def _mac(text: str) -> bytes:
    return bytes.fromhex(text.replace(":", ""))


def _tlv(kind: int, value: bytes) -> bytes:
    return struct.pack("!H", kind << 9 | len(value)) + value


def lldp_frame(
    name: bytes,
    chassis: str,
    port: bytes = b"swp1",
    *,
    source: str = "",
    ttl: int = 120,
    capabilities: int = BRIDGE,
    vlan: int = 0,
) -> bytes:
    """chassis is a MAC address, and the source too unless that is given."""
    tag = struct.pack("!HH", 0x8100, vlan) if vlan else b""
    header = _mac(NEAREST_BRIDGE) + _mac(source or chassis) + tag + struct.pack("!H", ETH_P_LLDP)
    elements = [
        (1, b"\x04" + _mac(chassis)),
        (2, b"\x05" + port),
        (3, struct.pack("!H", ttl)),
        (5, name),
        (7, struct.pack("!HH", capabilities, capabilities)),
        (0, b""),
    ]
    return header + b"".join(_tlv(kind, value) for kind, value in elements)


def packet_socket(netdev: str) -> socket.socket:
    """It sends on the netdev, and receives the LLDP frames that arrive there."""
    opened = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    opened.bind((netdev, ETH_P_LLDP))
    opened.setblocking(False)
    return opened


def _in_fabric(make: Callable[[], socket.socket]) -> socket.socket:
    def enter_and_make() -> socket.socket:
        with open(f"/run/netns/{FABRIC}") as namespace:
            if libc.setns(namespace.fileno(), CLONE_NEWNET):
                raise OSError(f"cannot enter {FABRIC}")
        return make()

    with ThreadPoolExecutor(max_workers=1) as thread:
        return thread.submit(enter_and_make).result()


def switch_port(netdev: str) -> socket.socket:
    """A packet_socket at the other end of the netdev's cable."""
    return _in_fabric(lambda: packet_socket(netdev))
