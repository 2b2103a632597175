"""What the tests of the peers' config formats share.

| Module | Contents |
|---|---|
| samples | Published configs, hosts that they fit, and the right outcome of each. |
| written | Configs of our own for those hosts, with their outcomes. |
| peers | Runs a peer, or our daemon, and records all that the kubelet gets from it. |
| recordings | What the peers gave, for machines that do not have them. |
| old_kernel | A launcher that the shared plugin needs where there is no RDMA netlink. |
"""

from pathlib import Path

PROJECT = Path(__file__).resolve().parents[3]
DEVICE_INFO = Path("/var/run/k8s.cni.cncf.io/devinfo/dp")


def shared_config(**pools):
    """A configList, with a pool of two slots for each name=selectors."""
    return {
        "configList": [
            {"resourceName": name, "rdmaHcaMax": 2, "selectors": selectors}
            for name, selectors in pools.items()
        ]
    }


def sriov_config(keys=None, /, **pools):
    """A resourceList, with a pool for each name=selectors. Every pool also gets the keys."""
    return {
        "resourceList": [
            {"resourceName": name, "selectors": selectors, **(keys or {})}
            for name, selectors in pools.items()
        ]
    }


def members(report):
    """From inspect's JSON: the functions of each pool that has any."""
    found = {
        pool["resourceName"]: sorted({id for unit in pool["devices"] for id in unit["members"]})
        for pool in report["pools"]
    }
    return {name: ids for name, ids in found.items() if ids}


def ids(*functions):
    return sorted(function.id for function in functions)


def bind_without_iommu(function):
    """vfio-pci as in a virtual machine that has no IOMMU."""
    function.bind("vfio-pci")
    group = function.iommu_group
    function.tree.write(f"sys/kernel/iommu_groups/{group}/name", "vfio-noiommu")
    function.tree.move(f"dev/vfio/{group}", f"dev/vfio/noiommu-{group}")
