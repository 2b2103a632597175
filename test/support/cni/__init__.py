"""Calls rdma-cni as a container runtime does, inside a sandbox.

    runtime = cni.Runtime(sandbox)
    host = runtime.build(hosts.rail_host, rails=2, vfs=4)   # on /sys, with veths
    pod = runtime.pod("a")                                  # a new network namespace
    config = cni.network(deviceID=host.vfs[0].address, ipam=cni.host_local("10.1.0.0/24"))
    result = pod.add(config)                                # raises CniError
    pod.links(), pod.addresses("net1"), pod.rules()
    pod.delete(config); pod.destroy(); runtime.sweep()
    assert runtime.state() == before                        # links, leases and files

The program is the one that the config's "type" names; all seven names are installed.
pod.invocation("ADD", config) gives the command, environment and input without running anything.

| Module | Contents |
|---|---|
| runtime | Runtime and Pod. |
| configs | Configs and IPAM sections. |
| attachments | Network attachments of the kinds that people publish, with their outcomes. |
| fixtures | `runtime`, `host` and `modelled`, for pytest. |
| adapter | A model of what veths lack: VF settings, InfiniBand, rebinds and RDMA moves. |
| daemon | A stand-in for the daemon's socket, and the kubelet's checkpoint. |
"""

from cni.configs import host_local, macvlan_rails, network, static
from cni.daemon import StandInDaemon, unit, write_checkpoint
from cni.runtime import JOURNAL, PLUGINS, PROGRAM, CniError, Pod, Runtime, inside, wait_until

__all__ = [
    "JOURNAL",
    "PLUGINS",
    "PROGRAM",
    "CniError",
    "Pod",
    "Runtime",
    "StandInDaemon",
    "host_local",
    "inside",
    "macvlan_rails",
    "network",
    "static",
    "unit",
    "wait_until",
    "write_checkpoint",
]
