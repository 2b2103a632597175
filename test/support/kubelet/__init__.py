"""A stand-in kubelet, and a runner for device plugins, for use inside a sandbox.

    with Node(sandbox) as node:                             # or the `node` fixture
        host = node.build(hosts.rail_host, rails=2, vfs=4)
        kubelet = node.start({"pools": [...]})              # or start_kubelet() and start_daemon()
        resource = kubelet.wait_for("nvidia.com/sriovlegacy", healthy=8)

        resource.devices                                    # {ID: Device(healthy, numa_nodes)}
        resource.plugin.allocate(ids)                       # one bare call, giving a Grant

        pod = kubelet.run({"nvidia.com/sriovlegacy": 2, GPU: [host.gpus[0].uuid]})
        pod.ids("nvidia.com/sriovlegacy"), pod.identity, pod.main.got.env, pod.main.got.nodes
        pod.main.read("/run/rdma/env")
        kubelet.delete(pod)

run() is admit() and then start_pod(); a CNI's ADD belongs between them. A peer runs on a host built
with mount=True: node.start_program([peer("sriovdp"), f"--config-file={node.config_file}"]).

Pods with claims need the API server and the scheduler of apiserver.cluster:

    kubelet, cluster = start_with_cluster(node, {"pools": [{..., "api": "dra"}]})
    claim = Claim({"nics": ("nvidia.com/sriovlegacy", 2)}, parameters={"strict": True})
    pod = kubelet.run([Container({}, claims=[claim])])      # or claims=[(claim, "nics")]
    kubelet.dra.prepare(pod)                                # between admit() and the sandbox
    kubelet.dra.call("NodeUnprepareResources", [claim])     # one bare call

| Module | Contents |
|---|---|
| node, daemon | The runner; the daemon's log, metrics and socket. |
| kubelet | Start, restart, Register, and the life of a pod. |
| watcher, resources | plugins_registry; connections and device lists. |
| admission | The choice of devices, with GetPreferredAllocation. |
| claims, dra | ResourceClaims; preparing them, and `dra_manager_state`. |
| podresources | PodResources with its rate limit, and the checkpoint. |
| runtime | CDI, device nodes and mounts, as a container runtime treats them. |
"""

from .api import grpc
from .claims import Claim
from .daemon import BIN, DAEMON, STATE_DIR, Daemon, peer
from .dra import PrepareError
from .kubelet import GPU, Kubelet
from .node import Node
from .pods import AdmissionError, Container, DeviceNode, Grant, Mount, Pod, StartError
from .resources import Device, Resource
from .wait import wait_until

__all__ = [
    "BIN",
    "DAEMON",
    "GPU",
    "STATE_DIR",
    "AdmissionError",
    "Claim",
    "Container",
    "Daemon",
    "Device",
    "DeviceNode",
    "Grant",
    "Kubelet",
    "Mount",
    "Node",
    "Pod",
    "PrepareError",
    "Resource",
    "StartError",
    "grpc",
    "peer",
    "wait_until",
]
