"""DRA's objects on a real API server: reading a node's slices, and scheduling claims from them."""

from typing import Any

from .server import ApiServer

DRIVER = "rdma.internal"
API = "/apis/resource.k8s.io/v1"
SLICES = f"{API}/resourceslices"
CLAIMS = f"{API}/namespaces/default/resourceclaims"
PODS = "/api/v1/namespaces/default/pods"


def slices_path(node: str) -> str:
    return f"{SLICES}?fieldSelector=spec.driver%3D{DRIVER},spec.nodeName%3D{node}"


def slices_of(api: ApiServer, node: str) -> list[Any]:
    """In the order of their names."""
    return list(api.get(slices_path(node))["items"])


def devices_in(slices: list[Any]) -> dict[str, dict[str, Any]]:
    """Each device's attributes, as plain values, by its name and in the slices' order."""
    return {
        device["name"]: {
            name: next(iter(value.values())) for name, value in device["attributes"].items()
        }
        for each in slices
        for device in each["spec"].get("devices") or []
    }


def device_name(function: Any) -> str:
    return "pci-" + str(function.address).replace(":", "-").replace(".", "-")


def make_schedulable(api: ApiServer, node: str) -> None:
    """Does what a kubelet and the node controller would."""
    room = {"cpu": "64", "memory": "64Gi", "pods": "500"}
    path = f"/api/v1/nodes/{node}"
    api.must("PATCH", f"{path}/status", {"status": {"capacity": room, "allocatable": room}})
    labels = {"kubernetes.io/hostname": node}
    api.must("PATCH", path, {"metadata": {"labels": labels}, "spec": {"taints": None}})
    account = {"metadata": {"name": "default"}}
    api.request("POST", "/api/v1/namespaces/default/serviceaccounts", account)


def add_class(api: ApiServer, name: str, driver: str = DRIVER) -> None:
    spec = {"selectors": [{"cel": {"expression": f'device.driver == "{driver}"'}}]}
    api.create(f"{API}/deviceclasses", {"metadata": {"name": name}, "spec": spec})


def request(name: str, device_class: str, count: int = 1, where: str = "") -> dict[str, Any]:
    selectors = [{"cel": {"expression": where}}] if where else []
    exactly = {"deviceClassName": device_class, "count": count, "selectors": selectors}
    return {"name": name, "exactly": exactly}


def add_pod(api: ApiServer, name: str, node: str, *requests: Any, **more: Any) -> None:
    """Makes a claim, and a pod of the same name that uses it and fits only that node."""
    devices = {"requests": requests, **more}
    api.create(CLAIMS, {"metadata": {"name": name}, "spec": {"devices": devices}})
    spec = {
        "nodeSelector": {"kubernetes.io/hostname": node},
        "resourceClaims": [{"name": "rdma", "resourceClaimName": name}],
        "containers": [
            {"name": "main", "image": "none", "resources": {"claims": [{"name": "rdma"}]}}
        ],
    }
    api.create(PODS, {"metadata": {"name": name}, "spec": spec})


def allocated(api: ApiServer, name: str) -> list[Any]:
    """Waits until the scheduler has bound the pod, and returns its claim's results."""
    api.wait_for(f"the pod {name}", lambda: api.get(f"{PODS}/{name}")["spec"].get("nodeName"))
    return list(api.get(f"{CLAIMS}/{name}")["status"]["allocation"]["devices"]["results"])
