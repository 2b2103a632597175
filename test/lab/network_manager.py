"""Debian's NetworkManager and udev on a node, and a DHCP server on its rails."""

import contextlib
from collections.abc import Iterator

from lab import node
from lab.process import wait_for
from lab.product import CHART

RULE = CHART / "host/70-rdma-unmanaged-vfs.rules"
LEASED = "10.77.0."

_DHCP_CONFIG = f"""
start {LEASED}10
end {LEASED}99
option subnet 255.255.255.0
lease_file /dev/null
"""


@contextlib.contextmanager
def dhcp_server(rail: int) -> Iterator[None]:
    """It answers on that rail's PF."""
    address = f"{LEASED}1/24 dev {node.pf(rail)}"
    node.write("/run/lab/udhcpd.conf", f"interface {node.pf(rail)}{_DHCP_CONFIG}")
    node.run(f"ip address add {address}")
    try:
        with node.background("udhcpd", "busybox udhcpd -f /run/lab/udhcpd.conf"):
            yield
    finally:
        node.run(f"ip address delete {address}")


@contextlib.contextmanager
def running(with_rule: bool, exception: str = "") -> Iterator[None]:
    """As after a boot. The exception is a file for NetworkManager's conf.d."""
    rule, own = f"/run/udev/rules.d/{RULE.name}", "/run/NetworkManager/conf.d/own.conf"
    if with_rule:
        # The lab's NICs are Intel's.
        node.write(rule, RULE.read_text().replace("0x15b3", "0x8086"))
    node.write(own, exception)
    node.run("mkdir -p /run/dbus")
    try:
        with (
            node.background("udev", "/usr/lib/systemd/systemd-udevd"),
            node.background("dbus", "dbus-daemon --system --nofork --nopidfile"),
        ):
            wait_for("udev", lambda: node.attempt("udevadm control --ping").returncode == 0)
            node.run("udevadm trigger --action=add --subsystem-match=net --settle")
            with node.background("NetworkManager", "NetworkManager --debug"):
                wait_for("NetworkManager", states, interval=1)
                yield
    finally:
        node.run("""
            rm -rf /run/udev /run/dbus /run/NetworkManager /var/lib/NetworkManager/*
            for link in /sys/class/net/ens*v*; do
                ip link set ${link##*/} down
                ip address flush dev ${link##*/}
            done
        """)


def states() -> dict[str, str]:
    """Such as "unmanaged" or "connected", for each link."""
    lines = node.attempt("nmcli --terse --fields DEVICE,STATE device").stdout.splitlines()
    return dict(line.split(":", 1) for line in lines)
