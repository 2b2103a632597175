"""Dynamic Resource Allocation as a user meets it: slices, claim templates and pods' claims."""

import hashlib
import json
import time

from lab import node
from lab.cluster import Cluster, Object
from lab.process import LabError

API = "/apis/resource.k8s.io/v1"
DRIVER = "rdma.internal"
GPU_DRIVER = "gpu.nvidia.com"


def device_class(resource: str) -> str:
    """The name that the chart gives a pool's class."""
    prefix, _, name = resource.partition("/")
    return f"{name.replace('_', '-')}.{prefix}"


def slices(cluster: Cluster, driver: str = DRIVER) -> list[Object]:
    """The current node's."""
    selector = f"spec.nodeName={node.name()},spec.driver={driver}"
    return list(cluster.get(f"{API}/resourceslices?fieldSelector={selector}")["items"])


def offered(cluster: Cluster) -> dict[str, int]:
    """How many devices the current node publishes of each resource, held ones included."""
    names = [
        device["attributes"]["resourceName"]["string"]
        for each in slices(cluster)
        for device in each["spec"].get("devices") or ()
    ]
    return {name: names.count(name) for name in set(names)}


def seconds_without_slices(cluster: Cluster) -> float:
    """Watches until the node's slices have been deleted and are all back."""
    selector = f"fieldSelector=spec.nodeName={node.name()},spec.driver={DRIVER}"
    missing: set[str] = set()
    since = 0.0
    with cluster.open(f"{API}/resourceslices?watch=true&{selector}") as events:
        for event in map(json.loads, events):
            name = event["object"]["metadata"]["name"]
            if event["type"] == "DELETED":
                since = since or time.monotonic()
                missing.add(name)
            else:
                missing.discard(name)
            if since and not missing:
                return time.monotonic() - since
    raise LabError(f"the watch ended without these slices: {missing}")


def request(name: str, of_class: str, count: int = 1, selector: str = "") -> Object:
    selectors = [{"cel": {"expression": selector}}] if selector else []
    exactly = {"deviceClassName": of_class, "count": count, "selectors": selectors}
    return {"name": name, "exactly": exactly}


def class_of_driver(driver: str) -> Object:
    """A DeviceClass with the driver's name and all of its devices."""
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "DeviceClass",
        "metadata": {"name": driver},
        "spec": {"selectors": [{"cel": {"expression": f"device.driver == '{driver}'"}}]},
    }


def add_claim(
    cluster: Cluster, pod: Object, *requests: Object, driver: str = DRIVER, **parameters: object
) -> Object:
    """Gives the pod's first container one more claim, from a template, and returns the pod."""
    devices: Object = {"requests": requests}
    if parameters:
        devices["config"] = [{"opaque": {"driver": driver, "parameters": parameters}}]
    # A template cannot be changed, so its content names it.
    name = "claim-" + hashlib.sha256(json.dumps(devices).encode()).hexdigest()[:10]
    if not cluster.get(f"{API}/namespaces/default/resourceclaimtemplates/{name}"):
        kind = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaimTemplate"}
        cluster.apply({**kind, "metadata": {"name": name}, "spec": {"spec": {"devices": devices}}})
    return use_template(pod, name)


def use_template(pod: Object, template: str) -> Object:
    claims = pod["spec"].setdefault("resourceClaims", [])
    name = f"c{len(claims)}"
    claims.append({"name": name, "resourceClaimTemplateName": template})
    resources = pod["spec"]["containers"][0].setdefault("resources", {})
    resources.setdefault("claims", []).append({"name": name})
    return pod


def claims_of(cluster: Cluster, pod: str) -> list[Object]:
    made = cluster.get(f"namespaces/default/pods/{pod}")["status"]["resourceClaimStatuses"]
    folder = f"{API}/namespaces/default/resourceclaims"
    return [cluster.get(f"{folder}/{each['resourceClaimName']}") for each in made]


def allocated(cluster: Cluster, pod: str, driver: str = DRIVER) -> list[str]:
    """The names of the devices that the scheduler gave the pod's claims."""
    return [
        result["device"]
        for claim in claims_of(cluster, pod)
        for result in claim["status"]["allocation"]["devices"]["results"]
        if result["driver"] == driver
    ]
