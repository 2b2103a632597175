"""Parts of the chart's values."""

from typing import Any

JOIN = {"cni": {"join": True}, "ipam": {"nodeNetwork": "192.0.2.0/24"}}
OWN_IPAM = {"ipam": {"type": "rdma-cni"}, "clusterApi": {"enabled": True}}


def pool(name: str = "a", **keys: Any) -> dict[str, Any]:
    return {"resourceName": name, "mode": "sriov", **keys}


def rail(name: str | int, pf: str, **keys: Any) -> dict[str, Any]:
    return {"name": name, "selectors": {"pfNames": [pf]}, **keys}


def planar_rail(name: str | int, count: int = 2, **keys: Any) -> dict[str, Any]:
    planes = [{"selectors": {"pfNames": [f"r{name}p{plane}"]}} for plane in range(count)]
    return {"name": name, "planes": planes, **keys}


def on_multus(name: str, subnet: Any, **keys: Any) -> dict[str, Any]:
    return pool(name, mode="shared", subnet=subnet, multus={"name": name}, **keys)
