"""The two ways in which the kubelet tells what pods hold: PodResources and its checkpoint."""

import base64
import random
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

from .api import grpc
from .dra import DraManager
from .pods import Container, Pod
from .resources import Resource


def _numa_nodes(resources: Mapping[str, Resource], name: str, id: str) -> tuple[int, ...]:
    device = resources[name].devices.get(id)
    return device.numa_nodes if device else ()


class PodResources:
    """The List call, with the limit that all its clients share."""

    def __init__(
        self, resources: Mapping[str, Resource], pods: Sequence[Pod], dra: DraManager
    ) -> None:
        self._resources, self._pods, self._dra = resources, pods, dra
        self._lock = threading.Lock()
        self._chance = random.Random(0)
        self.rate, self.burst = 100.0, 10.0
        self._tokens, self._filled_at = self.burst, time.monotonic()
        # Deleted pods stay in the checkpoint until a List call or an admission clears them out.
        self.departed: list[Pod] = []
        self.knows_pods = True  # false for a while after a real kubelet starts
        self.calls = 0
        self.refusals = 0
        self.refuse_next = 0  # as if other clients had used up the limit
        self.answering = threading.Event()  # cleared, calls hang
        self.answering.set()
        self.arrived = threading.Event()  # set by each call

    def _allow(self) -> bool:
        with self._lock:
            now = time.monotonic()
            self._tokens = min(self.burst, self._tokens + (now - self._filled_at) * self.rate)
            self._filled_at = now
            self.calls += 1
            if self.refuse_next or self._tokens < 1:
                self.refuse_next = max(0, self.refuse_next - 1)
                self.refusals += 1
                return False
            self._tokens -= 1
            return True

    def handle_list(self, _request: Any, context: Any) -> dict[str, Any]:
        self.arrived.set()
        self.answering.wait()
        if not self._allow():
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "rejected by rate limit")
        if not self.knows_pods:
            return {}
        self.departed.clear()
        pods = [
            {
                "name": pod.name,
                "pod_namespace": pod.namespace,
                "containers": [self._container(c) for c in pod.containers if c.kind != "init"],
            }
            for pod in list(self._pods)
        ]
        self._chance.shuffle(pods)
        return {"pod_resources": pods}

    def _container(self, container: Container) -> dict[str, Any]:
        # One entry for each ID, repeated for each of its NUMA nodes.
        devices = [
            {"resource_name": name, "device_ids": [id]}
            for name, ids in list(container.ids.items())
            for id in ids
            for _ in _numa_nodes(self._resources, name, id) or [None]
        ]
        self._chance.shuffle(devices)
        claims = self._dra.listing(container) + [
            {
                "claim_name": "claim",
                "claim_resources": [
                    {"driver_name": driver, "pool_name": "node", "device_name": name}
                    for name in names
                ],
            }
            for driver, names in container.claimed.items()
        ]
        return {"name": container.name, "devices": devices, "dynamic_resources": claims}


def checkpoint(resources: Mapping[str, Resource], pods: Sequence[Pod]) -> dict[str, Any]:
    """The content of kubelet_internal_checkpoint, apart from a true checksum."""
    entries = []
    for pod in pods:
        for container in pod.containers:
            for name, ids in list(container.ids.items()):
                by_node: dict[str, list[str]] = {}
                for id in ids:
                    for node in _numa_nodes(resources, name, id) or [-1]:
                        by_node.setdefault(str(node), []).append(id)
                entries.append(
                    {
                        "PodUID": pod.uid,
                        "ContainerName": container.name,
                        "ResourceName": name,
                        "DeviceIDs": by_node,
                        "AllocResp": base64.b64encode(container.answers[name].wire).decode(),
                    }
                )
    registered = {name: resource.healthy for name, resource in list(resources.items())}
    data = {"PodDeviceEntries": entries or None, "RegisteredDevices": registered}
    return {"Data": data, "Checksum": 0}
