"""The kubelet's DRA manager, after that of Kubernetes 1.34."""

import contextlib
import json
import random
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from .api import DRA_PLUGIN, Client, grpc
from .claims import Claim
from .pods import Container, Pod, StartError
from .watcher import RegistrationError

OUR_DRIVER = "rdma.internal"
CALL_TIMEOUT = 45


class PrepareError(StartError):
    """The pod got no sandbox, or could not end. The kubelet would try again."""


class ControlPlane(Protocol):
    def schedule(self, pod: Pod) -> None: ...
    def remove(self, pod: Pod) -> None: ...
    def wipe_slices(self) -> None: ...
    def offered(self) -> dict[str, list[tuple[str, str]]]: ...


@dataclass(frozen=True)
class Device:
    requests: tuple[str, ...]
    pool: str
    name: str
    cdi_names: tuple[str, ...] = ()


@dataclass
class Entry:
    """What the kubelet knows of a claim. All but `prepared` survives its restart."""

    claim: Claim
    devices: dict[str, list[Device]]  # by driver; empty until that has answered
    pods: set[str] = field(default_factory=set)
    prepared: bool = False

    def checkpoint(self) -> dict[str, Any]:
        keys = ("RequestNames", "PoolName", "DeviceName", "CDIDeviceIDs")
        drivers = {
            driver: {
                "Devices": [dict(zip(keys, vars(d).values(), strict=True)) for d in each] or None
            }
            for driver, each in self.devices.items()
        }
        return {
            "ClaimUID": self.claim.uid,
            "ClaimName": self.claim.name,
            "Namespace": self.claim.namespace,
            "PodUIDs": {uid: {} for uid in self.pods},
            "DriverState": drivers,
        }


class DraManager:
    """Every driver but ours is built in, and prepares whatever it is given."""

    def __init__(self, kubelet_root: Path, chance: random.Random) -> None:
        self.state_file = kubelet_root / "dra_manager_state"
        self._chance = chance
        self._lock = threading.RLock()
        self._client: Client | None = None
        self.endpoint: Path | None = None
        self.versions: list[str] = []
        self.registrations = 0
        self.entries: dict[tuple[str, str], Entry] = {}  # by namespace and name
        self.ours_first: bool | None = None  # None leaves the drivers' order to chance

    @property
    def is_registered(self) -> bool:
        return self._client is not None

    def connect(self, name: str, socket: Path, versions: Iterable[str]) -> None:
        self.versions = list(versions)
        if name != OUR_DRIVER or "v1.DRAPlugin" not in self.versions:
            raise RegistrationError(f"not our DRA driver in v1: {name} {self.versions}")
        self.disconnect(name)
        client = Client(socket, DRA_PLUGIN)
        with contextlib.suppress(grpc.RpcError):  # the kubelet connects at once, and so does this
            client.call("NodeUnprepareResources")
        self._client, self.endpoint = client, socket
        self.registrations += 1

    def disconnect(self, name: str = OUR_DRIVER) -> None:
        if name == OUR_DRIVER and (client := self._client):
            self._client = None
            client.close()

    def restart(self) -> None:
        for entry in self.entries.values():
            entry.prepared = False

    def lose_state(self) -> None:
        """As when an administrator deletes the file to get a kubelet started."""
        self.entries.clear()
        self.state_file.unlink(missing_ok=True)

    def _write_state(self) -> None:
        with self._lock:
            entries = [entry.checkpoint() for entry in self.entries.values()]
            data = {"kind": "DRACheckpoint", "ClaimInfoStateList": entries or None}
            draft = self.state_file.with_name(".dra_manager_state")
            draft.write_text(json.dumps({"Data": json.dumps(data), "Checksum": 0}))
            draft.rename(self.state_file)

    def call(self, method: str, claims: Iterable[Claim], timeout: float = CALL_TIMEOUT) -> Any:
        """One bare NodePrepareResources or NodeUnprepareResources, giving results by UID."""
        if not (client := self._client):
            raise PrepareError(f"DRA driver {OUR_DRIVER} is not registered")
        names = [{"claim_namespace": c.namespace, "uid": c.uid, "name": c.name} for c in claims]
        try:
            return dict(client.call(method, timeout, claims=names).claims)
        except grpc.RpcError as error:
            raise PrepareError(f"{method}: {error.details()}") from error
        except ValueError as error:  # gRPC's word for a closed channel
            raise PrepareError(f"{method}: {error}") from error

    def _call_for(
        self, method: str, entries: list[Entry], timeout: float = CALL_TIMEOUT
    ) -> Iterable[tuple[Entry, Any]]:
        ours = [entry for entry in entries if OUR_DRIVER in entry.devices]
        results = self.call(method, [entry.claim for entry in ours], timeout) if ours else {}
        assert results.keys() == {entry.claim.uid for entry in ours}, f"{method} gave {results}"
        for entry in ours:
            if error := results[entry.claim.uid].error:
                raise PrepareError(f"{method} failed for ResourceClaim {entry.claim.name}: {error}")
            yield entry, results[entry.claim.uid]

    def _prepare_ours(self, entries: list[Entry], timeout: float) -> None:
        for entry, result in self._call_for("NodePrepareResources", entries, timeout):
            entry.devices[OUR_DRIVER] += [
                Device(tuple(d.requests), d.pool, d.name, tuple(d.cdi_names))
                for d in result.devices
            ]

    @staticmethod
    def _prepare_others(entries: list[Entry]) -> None:
        for entry in entries:
            for each in entry.claim.results:
                if each.driver != OUR_DRIVER:
                    request = each.request.partition("/")[0]
                    entry.devices[each.driver].append(Device((request,), each.pool, each.device))

    def _enter(self, claim: Claim, pod: Pod) -> Entry:
        new = Entry(claim, {each.driver: [] for each in claim.results})
        entry = self.entries.setdefault((claim.namespace, claim.name), new)
        if entry.claim.uid != claim.uid:
            raise PrepareError(f"old ResourceClaim with same name {claim.name} still exists")
        entry.pods.add(pod.uid)
        self._write_state()
        return entry

    def prepare(self, pod: Pod, timeout: float = CALL_TIMEOUT) -> None:
        """Comes before each new sandbox. A driver is asked again unless all have answered."""
        drivers = {each.driver for claim in pod.claims for each in claim.results}
        if OUR_DRIVER in drivers and not self.is_registered:
            raise PrepareError(f"DRA driver {OUR_DRIVER} is not registered")
        with self._lock:
            entries = [self._enter(claim, pod) for claim in pod.claims]
        if not (due := [entry for entry in entries if not entry.prepared]):
            return
        ours_first = self._chance.random() < 0.5 if self.ours_first is None else self.ours_first
        self._prepare_others([] if ours_first else due)
        self._prepare_ours(due, timeout)
        self._prepare_others(due if ours_first else [])
        for entry in due:
            entry.prepared = True
        self._write_state()

    def _entries_of(self, pod: Pod) -> list[Entry]:
        found = (self.entries.get((claim.namespace, claim.name)) for claim in pod.claims)
        return [entry for entry in found if entry]

    def unprepare(self, pod: Pod) -> None:
        """Follows the end of the pod's sandbox. Only a claim's last pod causes a call."""
        entries = [entry for entry in self._entries_of(pod) if pod.uid in entry.pods]
        last = [entry for entry in entries if len(entry.pods) == 1]
        for entry in entries:
            if entry not in last:
                entry.pods.remove(pod.uid)
        list(self._call_for("NodeUnprepareResources", last))
        with self._lock:
            for entry in last:
                del self.entries[entry.claim.namespace, entry.claim.name]
            if entries:
                self._write_state()

    def cdi_names(self, container: Container) -> list[str]:
        names: list[str] = []
        for claim, request in container.uses:
            if not (entry := self.entries.get((claim.namespace, claim.name))):
                raise StartError(f"unable to get claim info for ResourceClaim {claim.name}")
            for device in [each for devices in entry.devices.values() for each in devices]:
                if not request or not device.requests or request in device.requests:
                    names += device.cdi_names
        return names

    def cdi_names_of(self, pod: Pod) -> set[str]:
        lists = [each for entry in self._entries_of(pod) for each in entry.devices.values()]
        return {name for devices in lists for device in devices for name in device.cdi_names}

    def listing(self, container: Container) -> list[dict[str, Any]]:
        """For PodResources: the whole claim for each use, or nothing while one is unknown."""
        listed = []
        for claim, _ in container.uses:
            if not (entry := self.entries.get((claim.namespace, claim.name))):
                return []
            devices = [
                {"driver_name": driver, "pool_name": device.pool, "device_name": device.name}
                # The kubelet gives a device the CDI names of its driver's earlier ones too.
                | {"cdi_devices": [{"name": n} for d in each[:count] for n in d.cdi_names]}
                for driver, each in entry.devices.items()
                for count, device in enumerate(list(each), 1)
            ]
            names = {"claim_name": claim.name, "claim_namespace": claim.namespace}
            listed.append(names | {"claim_resources": devices})
        return listed
