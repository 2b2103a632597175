"""What one pod costs the daemon does not depend on the rest of the node. Nothing here is timed."""

import os
import select

import pytest

import cni
import hosts
from kubelet import inotify
from kubelet.pools import ETH, VFS, config, shared, sriov
from kubelet.wait import DEADLINE

QUIET_SECONDS = 0.7  # longer than the daemon ever rests between an event and its scan


def is_scanned_after(node, *commands, seconds):
    """Each scan reads the namespace mode."""
    mode = node.host.root / "sys/module/ib_core/parameters/netns_mode"
    watch = inotify.watch(mode, inotify.CLOSED_AFTER_READING)
    try:
        node.sandbox.ip(*commands)
        return bool(select.select([watch], [], [], seconds)[0])
    finally:
        os.close(watch)


def start_and_rest(node, *commands):
    node.start(config(sriov())).wait_for(VFS)
    node.sandbox.ip(*commands)
    while is_scanned_after(node, seconds=QUIET_SECONDS):
        pass


def test_an_ordinary_pods_veth_causes_no_scan(node):
    node.build(hosts.rail_host, rails=1, vfs=1, links=True)
    node.sandbox.add_netns("pod")
    node.sandbox.ip("link add old type veth peer eth0 netns pod", "link set old up")
    start_and_rest(node, "link add cni0 up type bridge")
    assert not is_scanned_after(
        node,
        "link add routed type veth peer eth1 netns pod",
        "link set routed up",
        "addr add 192.0.2.1/32 dev routed",
        "route add 192.0.2.9/32 dev routed",
        "link add tmp type veth peer eth2 netns pod",
        "link set tmp name bridged master cni0 up",
        *(f"link del {name}" for name in ("routed", "bridged", "old")),
        seconds=QUIET_SECONDS,
    )


@pytest.mark.parametrize(
    "command",
    [
        "link set {pf} master br0",
        "link set child master br0",
        "addr add 192.0.2.1/24 dev {vf}",
        "addr add 192.0.2.1/24 dev child",
        "addr add 192.0.2.1/24 dev br0",
        "link set br0 name br1",
        "link set {vf} netns fabric name away",
    ],
)
def test_what_may_concern_a_function_causes_a_scan(node, command):
    [pf] = node.build(hosts.rail_host, rails=1, vfs=1, links=True).pfs
    names = {"pf": pf.netdev, "vf": pf.vfs[0].netdev}
    start_and_rest(
        node, "link add br0 type bridge", f"link add child link {names['vf']} type macvlan"
    )
    assert is_scanned_after(node, command.format(**names), seconds=DEADLINE)


def test_a_finished_record_is_read_once(node, runtime):
    network = cni.network(master=node.host.pfs[0].netdev)
    runtime.pod("other").add(network)
    kubelet = node.start(config(shared()))
    kubelet.wait_for(ETH)
    watch = inotify.watch(cni.JOURNAL / "attachments/id-other:net1", inotify.CLOSED_AFTER_READING)
    kubelet.run({ETH: 1}, sandbox=lambda pod: runtime.pod("own", **pod.identity).add(network))
    node.daemon.get("/metrics")
    node.settle()
    was_read = select.select([watch], [], [], 0)[0]
    os.close(watch)
    assert not was_read
