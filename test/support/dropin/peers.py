"""Runs a peer, or our daemon, and records all that the kubelet gets from it."""

import fcntl
import os
import platform
import stat
import struct
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from dropin import DEVICE_INFO
from kubelet import peer, wait_until

WRITE = 0x80000000 if platform.machine().startswith("ppc") else 0x40000000
TUNSETIFF, TUNSETPERSIST, TUNSETLINK, TUNSETIFINDEX = (
    WRITE | 0x45400 | number for number in (202, 203, 205, 218)
)
IFF_TAP, ARPHRD_INFINIBAND = 2, 32


def show_host(node):
    """Mounts the host and gives each netdev a link, from which the peers take the link type."""
    host = node.host
    for netdev in host.netdevs.values():
        if not netdev.visible:
            continue
        with open("/dev/net/tun", "rb", buffering=0) as tun:
            fcntl.ioctl(tun, TUNSETIFINDEX, struct.pack("I", netdev.ifindex))
            fcntl.ioctl(tun, TUNSETIFF, struct.pack("16sH22x", netdev.name.encode(), IFF_TAP))
            if int(host.tree.read(f"{netdev.path}/type")) == ARPHRD_INFINIBAND:
                fcntl.ioctl(tun, TUNSETLINK, ARPHRD_INFINIBAND)
            fcntl.ioctl(tun, TUNSETPERSIST, 1)
    _list_first_ports_first(host.root / "sys/class/infiniband_mad")
    node.sandbox.mount(host)


def _list_first_ports_first(folder):
    """The peers take the first umad that the folder lists, and tmpfs lists by age, either way."""
    names = sorted(os.listdir(folder), key=lambda name: (len(name), name))
    for order in (names, names[::-1]):
        for name in order:
            os.rename(folder / name, folder / "moving")
            os.rename(folder / "moving", folder / name)
        if os.listdir(folder) == names:
            return


@dataclass
class Offer:
    """One resource."""

    options: tuple[bool, bool]
    devices: dict
    grants: dict = field(default_factory=dict)  # by the IDs asked for
    files: dict = field(default_factory=dict)  # device-info: name to (mode, text)


@dataclass
class Record:
    exit_status: int | None = None  # None if it stayed up
    offers: dict[str, Offer] = field(default_factory=dict)


def _device_info():
    files = DEVICE_INFO.iterdir() if DEVICE_INFO.exists() else []
    return {file.name: (stat.S_IMODE(file.stat().st_mode), file.read_text()) for file in files}


def _offer(resource):
    plugin, ids = resource.plugin, sorted(resource.devices)
    options = (plugin.options.pre_start_required, plugin.options.get_preferred_allocation_available)
    offer, before = Offer(options, dict(resource.devices)), _device_info()
    slots = ids[:1] == ["0"]
    for request in [[id] for id in ids[: 2 if slots else None]] + [ids[::-1]] * (len(ids) > 1):
        plugin.allocate(request)  # the SR-IOV plugin learns a vfio or uio path only by answering
        grant = offer.grants[tuple(request)] = plugin.allocate(request)
        # A runtime reads CDI names as a set.
        grant.annotations = {key: set(names.split(",")) for key, names in grant.annotations.items()}
    offer.files = {name: file for name, file in _device_info().items() if name not in before}
    return offer


def _record(node, started, then):
    daemon, kubelet = node.daemon, node.kubelet

    def watched():
        return started() and len(os.listdir(kubelet.registry_dir)) == len(kubelet.watched())

    wait_until(lambda: not daemon.running or watched(), "the plugin to start or exit")
    if not daemon.running:
        return Record(daemon.wait())
    offers = {name: _offer(kubelet.resources[name]) for name in kubelet.watched()}
    if then:
        then()
    daemon.stop()
    kubelet.wait_until_unwatched()
    for name in _device_info():
        os.unlink(DEVICE_INFO / name)
    return Record(None, offers)


def program_for(config_text):
    """The peer whose format the config has."""
    return "k8s-rdma-shared-dp" if "configlist" in config_text.lower() else "sriovdp"


def record_peer(node, config_text, *flags, then=None):
    """then() is called before the peer is stopped."""
    name = program_for(config_text)
    if not peer(name):
        pytest.skip(f"RDMA_PEERS names no folder with {name}")
    node.write_config(config_text)
    if name == "sriovdp":
        command = [peer(name), "-logtostderr"]
    else:
        command = [sys.executable, Path(__file__).with_name("old_kernel.py"), peer(name)]
    daemon = node.start_program([*command, f"--config-file={node.config_file}", *flags])
    return _record(node, lambda: "All servers started" in daemon.log, then)


def record_ours(node, config_text, *flags, then=None):
    daemon = node.start_daemon(config_text, *flags)
    return _record(node, lambda: daemon.get("/readyz")[0] == 200, then)


def _compare(what, theirs, ours):
    """Differences between two mappings."""
    found = {f"{what} {key}: peer only" for key in theirs.keys() - ours.keys()}
    found |= {f"{what} {key}: ours only" for key in ours.keys() - theirs.keys()}
    shared = theirs.keys() & ours.keys()
    return found | {f"{what} {key}: differs" for key in shared if theirs[key] != ours[key]}


def _offer_differences(theirs, ours):
    found = _compare("device", theirs.devices, ours.devices)
    if found and "0" in {*theirs.devices, *ours.devices} and not (theirs.devices and ours.devices):
        return {f"slots: {'ours' if ours.devices else 'peer'} only"}
    if theirs.options != ours.options:
        found.add("options: differs")
    for request in theirs.grants.keys() & ours.grants.keys():
        for part in ("env", "nodes", "mounts", "annotations"):
            answers = (getattr(each.grants[request], part) for each in (theirs, ours))
            found |= _compare(part, *answers)
        if theirs.grants[request].cdi_devices != ours.grants[request].cdi_devices:
            found.add("CDI names: differs")
    unshared = tuple(f"-{id}-device.json" for id in theirs.devices.keys() ^ ours.devices.keys())
    files = (
        {name: file for name, file in each.files.items() if not name.endswith(unshared)}
        for each in (theirs, ours)
    )
    return found | _compare("file", *files)


def differences(theirs, ours):
    """A line for each thing that the kubelet or Multus could tell apart, by resource."""
    if theirs.exit_status != ours.exit_status:
        return {f"exit status: peer {theirs.exit_status}, ours {ours.exit_status}"}
    found = _compare("resource", dict.fromkeys(theirs.offers), dict.fromkeys(ours.offers))
    for name in theirs.offers.keys() & ours.offers.keys():
        lines = _offer_differences(theirs.offers[name], ours.offers[name])
        found |= {f"{name} {line}" for line in lines}
    return found
