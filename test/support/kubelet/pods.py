"""Pods and containers, and what device plugins give them."""

import json
import os
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from .claims import Claim

# For each resource a count, or the IDs that the kubelet is to end up choosing.
Requests = Mapping[str, int | Sequence[str]]


class AdmissionError(Exception):
    """The pod failed for good."""


class StartError(Exception):
    """A container could not be created. The kubelet would try again."""


@dataclass(frozen=True)
class Mount:
    host_path: str
    read_only: bool


@dataclass(frozen=True)
class DeviceNode:
    host_path: str
    permissions: str


@dataclass
class Grant:
    """An Allocate answer, or several merged. Nodes and mounts are keyed by container path."""

    env: dict[str, str] = field(default_factory=dict)
    nodes: dict[str, DeviceNode] = field(default_factory=dict)
    mounts: dict[str, Mount] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    cdi_devices: list[str] = field(default_factory=list)
    wire: bytes = field(default=b"", compare=False, repr=False)

    @classmethod
    def from_message(cls, message: Any) -> "Grant":
        return cls(
            env={pair.key: pair.value for pair in message.envs},
            nodes={
                d.container_path: DeviceNode(d.host_path, d.permissions) for d in message.devices
            },
            mounts={m.container_path: Mount(m.host_path, m.read_only) for m in message.mounts},
            annotations={pair.key: pair.value for pair in message.annotations},
            cdi_devices=[device.name for device in message.cdi_devices],
            wire=message.SerializeToString(),
        )

    def nodes_now(self) -> dict[str, DeviceNode]:
        """The nodes, with each folder replaced by what it holds now, as a runtime does it."""
        nodes = {}
        for target, node in self.nodes.items():
            if not os.path.isdir(node.host_path):
                nodes[target] = node
                continue
            for entry in Path(node.host_path).iterdir():
                if entry.is_char_device():
                    path = os.path.normpath(f"{target}/{entry.name}")
                    nodes[path] = DeviceNode(str(entry), node.permissions)
        return nodes

    def merge(self, other: "Grant") -> None:
        """On a clash what is here already stays."""
        self.env = other.env | self.env
        self.nodes = other.nodes | self.nodes
        self.mounts = other.mounts | self.mounts
        self.annotations = other.annotations | self.annotations
        self.cdi_devices += [name for name in other.cdi_devices if name not in self.cdi_devices]


@dataclass
class Container:
    requests: Requests
    name: str = "main"
    kind: Literal["app", "init", "sidecar"] = "app"
    own_env: Mapping[str, str] = field(default_factory=dict)
    claimed: Mapping[str, list[str]] = field(default_factory=dict)  # each DRA driver's devices
    claims: Sequence[Claim | tuple[Claim, str]] = ()  # whole, or one request

    # Filled in at admission, by resource name.
    ids: dict[str, list[str]] = field(default_factory=dict)
    answers: dict[str, Grant] = field(default_factory=dict)

    # Filled in at each start. A descriptor pins its file just as a bind mount does.
    got: Grant = field(default_factory=Grant)
    mounted: dict[str, int] = field(default_factory=dict, repr=False)

    @property
    def uses(self) -> list[tuple[Claim, str | None]]:
        return [each if isinstance(each, tuple) else (each, None) for each in self.claims]

    def _through_mounts(self, path: str) -> Path:
        for target in sorted(self.mounted, key=len, reverse=True):
            if path == target or path.startswith(target + "/"):
                return Path(f"/proc/self/fd/{self.mounted[target]}{path[len(target) :]}")
        raise FileNotFoundError(f"{path} is on none of the mounts {sorted(self.mounted)}")

    def read(self, path: str) -> str:
        """A file as the running container sees it."""
        return self._through_mounts(path).read_text()

    def stat(self, path: str) -> os.stat_result:
        return self._through_mounts(path).stat()

    def rdma_devices(self) -> list[dict[str, Any]]:
        devices: list[dict[str, Any]] = json.loads(self.read("/run/rdma/devices.json"))["devices"]
        return devices

    def stop(self) -> None:
        for descriptor in self.mounted.values():
            os.close(descriptor)
        self.mounted = {}


@dataclass
class Pod:
    name: str
    containers: list[Container]
    namespace: str = "default"
    uid: str = field(default_factory=lambda: str(uuid.uuid4()))
    unused_claims: Sequence[Claim] = ()  # which no container names

    @property
    def claims(self) -> list[Claim]:
        used = [claim for container in self.containers for claim, _ in container.uses]
        return list(dict.fromkeys([*used, *self.unused_claims]))

    @property
    def main(self) -> Container:
        return next(container for container in self.containers if container.kind == "app")

    @property
    def identity(self) -> dict[str, str]:
        return {"namespace": self.namespace, "name": self.name, "uid": self.uid}

    def ids(self, resource: str) -> list[str]:
        """What Multus would gather from PodResources, in its order."""
        listed = (container for container in self.containers if container.kind != "init")
        return sorted(id for container in listed for id in container.ids.get(resource, []))
