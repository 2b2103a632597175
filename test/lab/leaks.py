"""What pods can change on the node, for comparing before and after."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from lab import infiniband, node, pods
from lab.process import PATIENCE
from lab.product import CNI_STATE, Product

HOST_LOCAL = "/var/lib/cni/networks"
_VF_SETTINGS = ("address", "vlan_list", "rate", "spoofchk", "trust")
_INFINIBAND_VF_SETTINGS = ("node guid", "port guid", "link_state")


def leases() -> list[str]:
    """A file for each address that our IPAM or host-local has given out, but for the cluster's."""
    return [
        path
        for path in node.files(HOST_LOCAL, f"{CNI_STATE}/addresses")
        if not path.rpartition("/")[2].startswith(("lock", "last_reserved_ip"))
        and not path.startswith(f"{HOST_LOCAL}/cluster/")
    ]


def records() -> list[str]:
    """The CNI's journal, with its claims on devices and the leases of our IPAM."""
    lasting = (f"{CNI_STATE}/lock", f"{CNI_STATE}/last_reserved/")
    return [path for path in node.files(CNI_STATE) if not path.startswith(lasting)]


def vf_settings(pf: dict[str, Any], vf: int) -> dict[str, Any]:
    """A VF's settings as its PF, from node.links(), reports them."""
    keys = _INFINIBAND_VF_SETTINGS if pf["link_type"] == "infiniband" else _VF_SETTINGS
    return {key: pf["vfinfo_list"][vf][key] for key in keys}


def _rdma_devices() -> dict[str, tuple[str, str]]:
    """Each device's name and node GUID, by its PCI function."""
    lines = node.run("cd /sys/bus/pci/devices; grep -H . */infiniband/*/node_guid").split()
    rows = (line.replace("/node_guid:", "/").split("/") for line in lines)
    return {f"rdma {function}": (name, guid) for function, _, name, guid in rows}


def _link_state(link: dict[str, Any]) -> tuple[object, ...]:
    flags = sorted({"UP", "NOARP"}.intersection(link["flags"]))
    common = (link.get("parentdev"), flags, link.get("txqlen"))
    if link.get("linkinfo", {}).get("info_kind") != "ipoib":
        return (*common, link["address"], link["mtu"])
    # Once a link has joined its partition, nothing can raise its MTU above the partition's.
    mtu = min(link["mtu"], infiniband.DEFAULT_PARTITION_MTU)
    return (*common, infiniband.gid_of(link), mtu, link["linkinfo"]["info_data"])


def snapshot(identities: bool = True) -> dict[str, Any]:
    """Without identities it has no MACs or node GUIDs, which the daemon gives to idle RoCE VFs."""
    links = {name: link for name, link in node.links().items() if not name.startswith("veth")}
    devices = _rdma_devices()
    if not identities:
        devices = {function: (name, "") for function, (name, _) in devices.items()}
        for link in links.values():
            for each in (link, *link.get("vfinfo_list", [])):
                each["address"] = ""
    state: dict[str, Any] = {"leases": leases(), "records": records(), **devices}
    for name, link in links.items():
        state[name] = _link_state(link)
        for vf in range(len(link.get("vfinfo_list", []))):
            state[f"{name} vf {vf}"] = vf_settings(link, vf)
    return state


def assert_restored(
    before: dict[str, Any], timeout: float = PATIENCE / 10, identities: bool = True
) -> None:
    """The kernel frees a namespace in the background, so this allows it some time."""
    deadline = time.monotonic() + timeout
    while (after := snapshot(identities)) != before and time.monotonic() < deadline:
        time.sleep(1)
    changes = {
        key: (before.get(key), after.get(key))
        for key in sorted(before | after)
        if before.get(key) != after.get(key)
    }
    assert not changes, f"the node was not restored (before, after): {changes}"


@contextlib.contextmanager
def checked(product: Product) -> Iterator[None]:
    """Deletes the pods at the end of the block, and asserts that every node is as it was."""
    before = dict(product.on_every_node(lambda: (node.number(), snapshot())))
    yield
    pods.delete_all(product.cluster)
    product.on_every_node(lambda: assert_restored(before[node.number()]))
