"""The control plane of one node in memory: its Node, a GPU driver's slice, and a scheduler."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from kubelet import AdmissionError, Claim, Kubelet, Node, Pod, wait_until
from kubelet.claims import Result
from kubelet.wait import DEADLINE

from .dra import API, DRIVER, SLICES
from .memory import Memory

NODE = "node1"
GPU_DRIVER = "gpu.nvidia.com"


def _claims_path(namespace: str) -> str:
    return f"{API}/namespaces/{namespace}/resourceclaims"


def _pods_path(namespace: str) -> str:
    return f"/api/v1/namespaces/{namespace}/pods"


def _pod_object(pod: Pod) -> dict[str, Any]:
    """Its claims are as if made from templates, so only its status has their names."""
    entry = {claim: f"entry-{number}" for number, claim in enumerate(pod.claims)}
    spec: dict[str, Any] = {"resourceClaims": [{"name": name} for name in entry.values()]}
    for container in pod.containers:
        uses = [
            {"name": entry[claim]} | ({"request": request} if request else {})
            for claim, request in container.uses
        ]
        key = "containers" if container.kind == "app" else "initContainers"
        spec.setdefault(key, []).append({"name": container.name, "resources": {"claims": uses}})
    statuses = [{"name": name, "resourceClaimName": claim.name} for claim, name in entry.items()]
    return {"metadata": pod.identity, "spec": spec, "status": {"resourceClaimStatuses": statuses}}


def _claim_object(claim: Claim) -> dict[str, Any]:
    results = [
        {"request": each.request, "driver": each.driver, "pool": each.pool, "device": each.device}
        | ({"adminAccess": True} if each.request in claim.admin_access else {})
        for each in claim.results
    ]
    config = [
        {"source": source, "opaque": {"driver": DRIVER, "parameters": parameters}}
        for source, parameters in (
            ("FromClass", claim.class_parameters),
            ("FromClaim", claim.parameters),
        )
        if parameters is not None
    ]
    status = {
        "allocation": {"devices": {"results": results, "config": [*config, *claim.config]}},
        "reservedFor": [{"resource": "pods", "name": n, "uid": u} for u, n in claim.pods.items()],
    }
    metadata = {"namespace": claim.namespace, "name": claim.name, "uid": claim.uid}
    return {"metadata": metadata, "status": status}


class Cluster(Memory):
    """The scheduler takes the first free devices of the slices, as the real one does."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.claims: list[Claim] = []  # those that are allocated
        self.patience = DEADLINE  # for how long a pod may be pending
        self.put("/api/v1/nodes", {"metadata": {"name": NODE}})

    def publish_gpus(self, devices: Mapping[str, Mapping[str, str]]) -> None:
        """NVIDIA's slice, from each device's name and attributes."""
        listed = [
            {"name": name, "attributes": {key: {"string": text} for key, text in values.items()}}
            for name, values in devices.items()
        ]
        pool = {"name": NODE, "generation": 1, "resourceSliceCount": 1}
        spec = {"driver": GPU_DRIVER, "nodeName": NODE, "pool": pool, "devices": listed}
        self.put(SLICES, {"metadata": {"name": "gpus"}, "spec": spec})

    def wipe_slices(self) -> None:
        with self.lock:
            for each in self.get(SLICES)["items"]:
                self.request("DELETE", f"{SLICES}/{each['metadata']['name']}")

    def offered(self) -> dict[str, list[tuple[str, str]]]:
        """The pool and name of each device, by our pools' resourceName or another's driver."""
        specs = [each["spec"] for each in self.get(SLICES)["items"]]
        found: dict[str, list[tuple[str, str]]] = {}
        for spec in specs:
            pool = spec["pool"]
            same = [each["pool"] for each in specs if each["pool"]["name"] == pool["name"]]
            if pool["generation"] < max(each["generation"] for each in same):
                continue
            for device in spec.get("devices", []):
                ours = device["attributes"].get("resourceName", {})
                source = ours.get("string", spec["driver"])
                found.setdefault(source, []).append((pool["name"], device["name"]))
        return found

    def free(self, also_taken: Iterable[Result] = ()) -> dict[str, list[tuple[str, str]]]:
        held = [
            each for c in self.claims for each in c.results if each.request not in c.admin_access
        ]
        taken = {(each.pool, each.device) for each in [*held, *also_taken]}
        return {
            source: [device for device in devices if device not in taken]
            for source, devices in self.offered().items()
        }

    def wait_for(self, resource: str, count: int) -> list[str]:
        """Waits until the slices have that many devices of the pool, and returns their names."""
        wait_until(
            lambda: len(self.offered().get(resource, [])) == count,
            lambda: f"{count} devices of {resource}; the slices have {self.offered()}",
        )
        return [name for _, name in self.offered().get(resource, [])]

    def _choose(self, claims: list[Claim]) -> dict[Claim, list[Result]] | None:
        chosen: dict[Claim, list[Result]] = {claim: [] for claim in claims}
        for claim in claims:
            for request, (source, wanted) in claim.requests.items():
                taken = [each for results in chosen.values() for each in results]
                within = self.offered() if request in claim.admin_access else self.free(taken)
                if isinstance(wanted, int):
                    count, devices = wanted, within.get(source, [])[:wanted]
                else:
                    count = len(wanted)
                    devices = [each for each in within.get(source, []) if each[1] in wanted]
                if len(devices) < count:
                    return None
                driver = DRIVER if "/" in source else source
                chosen[claim] += [Result(request, driver, source, *each) for each in devices]
        return chosen

    def write_claim(self, claim: Claim) -> None:
        self.put(_claims_path(claim.namespace), _claim_object(claim))

    def schedule(self, pod: Pod) -> None:
        pending = [claim for claim in pod.claims if claim not in self.claims]
        try:
            [chosen] = wait_until(
                lambda: None if (found := self._choose(pending)) is None else [found],
                lambda: f"room for {[claim.requests for claim in pending]} in {self.free()}",
                self.patience,
            )
        except TimeoutError as error:
            raise AdmissionError(f"the pod is pending: {error}") from error
        for claim, results in chosen.items():
            claim.results, claim.namespace = results, pod.namespace
            self.claims.append(claim)
        for claim in pod.claims:
            claim.pods[pod.uid] = pod.name
            self.write_claim(claim)
        self.put(_pods_path(pod.namespace), _pod_object(pod))

    def remove(self, pod: Pod) -> None:
        """Deletes the Pod, and each claim that no other pod has."""
        path = f"{_pods_path(pod.namespace)}/{pod.name}"
        if (known := self.get(path)) and known["metadata"]["uid"] == pod.uid:
            self.request("DELETE", path)
        for claim in pod.claims:
            if claim.pods.pop(pod.uid, None) and claim.pods:
                self.write_claim(claim)
            elif claim in self.claims and not claim.pods:
                self.claims.remove(claim)
                self.request("DELETE", f"{_claims_path(claim.namespace)}/{claim.name}")

    def events(self, namespace: str = "default") -> list[Any]:
        return list(self.get(f"/api/v1/namespaces/{namespace}/events")["items"])


def start_with_cluster(
    node: Node, config: Any, *flags: str, **kubelet_options: Any
) -> tuple[Kubelet, Cluster]:
    """As Node.start, for a daemon that uses the API server."""
    cluster = node.keep(Cluster(node.sandbox.scratch))
    kubelet = node.start_kubelet(cluster=cluster, **kubelet_options)
    node.start_daemon(config, f"--node-name={NODE}", *flags, wrapper=cluster.wrapper)
    return kubelet, cluster
