"""The daemon on a node that is busy, or laid out in an unusual way."""

import contextlib
import os
import resource

import hosts
from kubelet import wait_until
from kubelet.pools import VFS, config, rail, sriov


def without_blocking(path, flags):
    return os.open(path, flags | os.O_NONBLOCK)


def test_vfs_that_the_policy_made_are_offered_though_events_never_cease(node):
    """Each scan waits at a pipe until another event has arrived."""
    host = node.build(hosts.rail_host, rails=1, links=True)
    pf = host.pfs[0]
    mode = host.root / "sys/module/ib_core/parameters/netns_mode"
    mode.unlink()
    os.mkfifo(mode)
    kubelet = node.start(config(sriov(), rails=[rail("1", pf, numVfs=2)]))

    def disturb_a_scan():
        # It fails while no scan is waiting.
        with contextlib.suppress(OSError), open(mode, "w", opener=without_blocking) as pipe:
            pf.obey_sriov_numvfs()
            node.sandbox.uevent()
            node.daemon.get("/healthz")
            pipe.write("Y\n")
        return VFS in kubelet.watched()

    wait_until(disturb_a_scan, "the pool to be offered")


def test_lost_stream_returns_where_the_kubelet_has_no_socket_in_device_plugins(node):
    node.build(hosts.rail_host, vfs=1)
    kubelet = node.start_kubelet()
    (kubelet.plugin_dir / "kubelet.sock").unlink()
    node.start_daemon(config(sriov()))
    kubelet.wait_for(VFS)
    kubelet.resources.disconnect(VFS)
    wait_until(lambda: kubelet.resources[VFS].registrations == 2, "a second registration")


def test_a_scan_that_runs_out_of_descriptors_withdraws_nothing_and_is_retried(node):
    host = node.build(hosts.rail_host, vfs=4)
    kubelet = node.start(config(sriov()))
    lists = kubelet.wait_for(VFS, healthy=8).lists
    node.settle()
    usual = resource.prlimit(node.daemon.pid, resource.RLIMIT_NOFILE)
    few = len(node.daemon.descriptors()) + 3
    resource.prlimit(node.daemon.pid, resource.RLIMIT_NOFILE, (few, usual[1]))
    host.pfs[0].set_num_vfs(5)
    node.daemon.wait_for_log("cannot look at the host.*Too many open files")
    resource.prlimit(node.daemon.pid, resource.RLIMIT_NOFILE, usual)
    kubelet.wait_for(VFS, healthy=9)
    assert [len(sent) for sent in lists] == [8, 9]
