"""Test pods: their manifests, their life cycle, and what they can see."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lab import infiniband, node, platform, workload
from lab.cluster import Cluster, Object
from lab.process import LabError, Result, output_of, wait_for

LABEL = "lab-workload"

_RUNTIME_STATE = platform.CURRENT.containers
_PODS = "namespaces/default/pods"
_HARMLESS_WARNINGS = (
    "FailedScheduling",
    "MissingClusterDNS",
    # Multus allows the API server a few seconds, which emulation can exceed.
    "error waiting for pod",
)


def manifest(name: str, resources: dict[str, int], networks: Sequence[str] = ()) -> Object:
    """An idle pod with IPC_LOCK, for the current node. The networks are Multus's."""
    annotations = {"k8s.v1.cni.cncf.io/networks": ",".join(networks)} if networks else {}
    container = {
        "name": "main",
        "image": workload.IMAGE,
        "imagePullPolicy": "Never",
        "resources": {"limits": resources},
        "securityContext": {"capabilities": {"add": ["IPC_LOCK"]}},
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {LABEL: name}, "annotations": annotations},
        "spec": {
            "containers": [container],
            "nodeSelector": {"kubernetes.io/hostname": node.name()},
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "terminationGracePeriodSeconds": 5,
        },
    }


def restricted(manifest: Object) -> Object:
    """Makes the pod one that the restricted Pod Security Standard admits."""
    manifest["spec"]["containers"][0]["securityContext"] = {
        "runAsUser": 1000,
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    return manifest


@dataclass(frozen=True)
class Interface:
    """A pod's interface on a rail, as the kernel reports it."""

    name: str
    # Its first, which is IPv4 if it has both families.
    address: str
    # The VF itself, or the PF under a macvlan, an ipvlan or an IPoIB child.
    function: node.Function
    # From `ip -json -details address`.
    link: dict[str, Any]

    @property
    def is_infiniband(self) -> bool:
        return bool(self.link["link_type"] == "infiniband")


@dataclass(frozen=True)
class Pod:
    name: str
    address: str
    container_id: str
    pid: int
    node: int

    def command(self, script: str) -> str:
        """A command for the node that runs the script in the container.

        Unlike kubectl exec, it is quick, and works while the kubelet or the runtime is down.
        """
        return f"crun --root {_RUNTIME_STATE} exec {self.container_id} sh -ec {shlex.quote(script)}"

    def attempt(self, script: str) -> Result:
        with node.on(self.node):
            return node.attempt(self.command(script))

    def run(self, script: str) -> str:
        return output_of(self.attempt(script))

    def run_on_node(self, script: str) -> str:
        with node.on(self.node):
            return node.run(script)

    def ip(self, arguments: str) -> str:
        """Runs the node's ip in the pod's network namespace."""
        return self.run_on_node(f"nsenter --net -t {self.pid} ip {arguments}")

    def environment(self) -> dict[str, str]:
        entries = self.run_on_node(f"tr '\\0' '\\n' </proc/{self.pid}/environ").splitlines()
        return dict(entry.split("=", 1) for entry in entries)

    def devices(self) -> list[dict[str, Any]]:
        """What the daemon told the container that it holds."""
        return list(json.loads(self.run("cat /run/rdma/devices.json"))["devices"])

    def interfaces(self) -> list[Interface]:
        """The interfaces on rails, in rail order."""
        with node.on(self.node):
            functions = node.functions()
            links = node.links()
        masters = {link["ifindex"]: link.get("parentdev") for link in links.values()}
        # A bond counts as its first port.
        for link in reversed(links.values()):
            if link.get("linkinfo", {}).get("info_slave_kind") == "bond":
                masters[links[link["master"]]["ifindex"]] = link.get("parentdev")
        found = []
        for link in json.loads(self.ip("-json -details address")):
            parent = link.get("parentdev")
            kind = link.get("linkinfo", {}).get("info_kind")
            if kind in ("macvlan", "ipvlan"):
                parent = masters[link["link_index"]]
            elif kind == "ipoib" and not parent:
                parent = infiniband.parent_function(link, links.values())
            if parent in functions:
                addresses = (
                    each["local"] for each in link["addr_info"] if each["scope"] == "global"
                )
                found.append(
                    Interface(link["ifname"], next(addresses, ""), functions[parent], link)
                )
        return sorted(found, key=lambda interface: interface.function.rail)

    def byte_counts(self) -> dict[str, tuple[int, int]]:
        """Each interface's received and sent bytes."""
        table = self.run_on_node(f"cat /proc/{self.pid}/net/dev")
        rows = (line.split() for line in table.splitlines()[2:])
        return {row[0].rstrip(":"): (int(row[1]), int(row[9])) for row in rows}


def status(cluster: Cluster, name: str) -> Object:
    return dict(cluster.get(f"{_PODS}/{name}").get("status", {}))


def events(cluster: Cluster, name: str) -> list[Object]:
    """The events about the pod that now has this name."""
    uid = cluster.get(f"{_PODS}/{name}")["metadata"]["uid"]
    return list(cluster.get(f"events?fieldSelector=involvedObject.uid={uid}")["items"])


def _failures(cluster: Cluster, name: str) -> str:
    warnings = (
        f"{event['reason']}: {event['message']}"
        for event in events(cluster, name)
        # The daemon's own events never say that a start has failed.
        if event["type"] == "Warning" and event["source"].get("component") != "rdma-device-plugin"
    )
    return "\n".join(
        warning for warning in warnings if not any(text in warning for text in _HARMLESS_WARNINGS)
    )


def failure(cluster: Cluster, name: str, text: str = "") -> str:
    """Waits for a pod's start to fail with that text, and returns what its author is told."""

    def probe() -> str:
        failures = _failures(cluster, name)
        return failures if text in failures else ""

    return wait_for(f"pod {name} to fail with {text!r}", probe, interval=0.5)


def running(cluster: Cluster, name: str, tolerant: bool = False) -> Pod:
    """Waits for a pod to run. Unless tolerant, a start that the kubelet must retry is an error."""

    def probe() -> Object | None:
        pod = cluster.get(f"{_PODS}/{name}")
        if "running" in pod["status"].get("containerStatuses", [{}])[0].get("state", {}):
            return pod
        if not tolerant and (failures := _failures(cluster, name)):
            raise LabError(f"pod {name} did not start: {failures}")
        return None

    pod = wait_for(f"pod {name} to run", probe, interval=0.5)
    return of_container(pod, pod["status"]["containerStatuses"][0])


def ended(cluster: Cluster, name: str) -> str:
    """Waits for a pod that does not restart to end, and returns its phase."""
    phases = {"Succeeded", "Failed"}
    (phase,) = wait_for(f"pod {name} to end", lambda: {status(cluster, name)["phase"]} & phases)
    return str(phase)


def of_container(pod: Object, container_status: Object) -> Pod:
    container = container_status["containerID"].partition("://")[2]
    number = node.number_of(pod["spec"]["nodeName"])
    with node.on(number):
        pid = json.loads(node.run(f"cat {_RUNTIME_STATE}/{container}/status"))["pid"]
    return Pod(pod["metadata"]["name"], pod["status"]["podIP"], container, pid, number)


def start(cluster: Cluster, *manifests: Object) -> list[Pod]:
    """Starts the pods side by side."""
    cluster.apply(*manifests)
    return [running(cluster, each["metadata"]["name"]) for each in manifests]


def listed(cluster: Cluster, selector: str = LABEL) -> list[Object]:
    return list(cluster.get(f"pods?labelSelector={selector}")["items"])


def delete(cluster: Cluster, *names: str) -> None:
    """Returns once the kubelet has torn the pods down."""
    if names:
        cluster.kubectl("delete", "pod", "--wait=false", "--ignore-not-found", *names)
        wait_for(f"{names} to go", lambda: not any(status(cluster, name) for name in names))


def delete_all(cluster: Cluster) -> None:
    delete(cluster, *(pod["metadata"]["name"] for pod in listed(cluster)))
