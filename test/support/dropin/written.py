"""Configs of our own writing, with the habits and mistakes that the published ones have.

They fit the hosts of samples.py, and need no files of others.
"""

import json

from dropin.samples import EIGHT_RAILS, ICE_VFS, INFINIBAND, NVIDIA, Outcome

RDMA = {"isRdma": True}
ETHERNET = ["roce0", "roce0v0", "eno16595", "ub0"]
NO_SHARED_LISTS = dict.fromkeys(("linkTypes", "ifNames", "drivers", "deviceIDs", "vendors"), [])
NO_SRIOV_LISTS = dict.fromkeys(
    ("linkTypes", "rootDevices", "pciAddresses", "pfNames", "drivers", "devices", "vendors"), []
)


def shared(*pools, **keys):
    return json.dumps({"configList": pools, **keys}, indent=1)


def slots(name, count, selectors=None, **keys):
    return {"resourceName": name, "rdmaHcaMax": count, **keys} | (
        {"selectors": selectors} if selectors else {}
    )


def sriov(*pools):
    return json.dumps({"resourceList": pools}, indent=1, ensure_ascii=False)


def pool(name, selectors, **keys):
    return {"resourceName": name, "selectors": selectors, **keys}


SHARED = {
    "empty-lists": (
        shared(
            slots("rails", 30, NO_SHARED_LISTS | {"ifNames": EIGHT_RAILS, "vendors": ["15b3"]}),
            slots("ether", 5, NO_SHARED_LISTS | {"linkTypes": ["ether"]}),
        ),
        Outcome({"rdma/rails": EIGHT_RAILS, "rdma/ether": ETHERNET}, [30, 5]),
    ),
    "one-selector-each": (
        shared(
            slots("by_driver", 1000, {"drivers": ["mlx5_core"]}),
            slots("by_link", 7, {"linkTypes": ["infiniband"]}),
            slots("by_name", 3, {"ifNames": ["ibs2f0"]}),
            slots("by_model", 4, {"deviceIDs": ["1017"]}),
            periodicUpdateInterval=120,
        ),
        Outcome(
            {
                "rdma/by_driver": [*INFINIBAND, "roce0", "roce0v0"],
                "rdma/by_link": INFINIBAND,
                "rdma/by_name": ["ibs2f0"],
                "rdma/by_model": ["ib3", "ib4"],
            },
            [1000, 7, 3, 4],
        ),
    ),
    "devices-beside-selectors": (
        shared(
            slots("old", 1, devices=["ib1", "ib4"], resourcePrefix="example.com"),
            slots(
                "new", 9, {"vendors": ["15b3"], "deviceIDs": ["101b"], "ifNames": ["ib0", "ib3"]}
            ),
            kubeletRootDir="/var/lib/kubelet",
        ),
        Outcome(
            {"example.com/old": ["ib1", "ib4"], "rdma/new": ["ib0"]},
            [1, 9],
            warnings=['"kubeletRootDir"'],
        ),
    ),
    "the-rdma-driver-for-the-pci-driver": (
        shared(slots("a", 2, {"vendors": ["8086"], "drivers": ["irdma"]})),
        Outcome(explained='driver idpf is not in "drivers"'),
    ),
    "a-forks-keys-and-0x": (
        shared(
            slots("a", 6, {"deviceIDs": ["0x8200"], "vendors": ["0xcc08"], "buses": ["other"]}),
            faultDetectPeriod=30,
        ),
        Outcome({"rdma/a": ["ub0"]}, [6], warnings=['"faultDetectPeriod"', '"buses"']),
    ),
    "a-prefix-that-is-no-domain": (
        shared(
            slots("a", 2, devices=["ib0"], resourcePrefix="my_org"), slots("b", 3, devices=["ib1"])
        ),
        Outcome({"rdma/b": ["ib1"]}, [3], errors=['prefix "my_org"']),
    ),
    "no-selectors": (shared(slots("a", 2)), Outcome(refused='neither "selectors" nor "devices"')),
    "a-comment": (
        '{"configList": [\n  # the fast ones\n]}',
        Outcome(refused="line 2, column 3: JSON has no comments"),
    ),
}

SRIOV = {
    "as-an-operator-marshals-it": (
        sriov(
            pool(
                "a",
                {
                    "IsRdma": False,
                    "NeedVhostNet": False,
                    "pfNames": ["ens785f0#2-3", "ens785f1#0-7"],
                },
                SelectorObj=None,
            )
        ),
        Outcome({"intel.com/a": ["ens785f0v2", "ens785f0v3", "ens785f1v0"]}),
    ),
    "whole-functions-by-address": (
        sriov(
            pool("a", {"pciaddresses": ["0000:03:00.0"], **RDMA}, resourcePrefix="rdma"),
            pool("b", {"pciAddresses": ["0000:0c:00.0", "0000:ee:00.0"], **RDMA}),
        ),
        Outcome({"rdma/a": ["whole3"], "intel.com/b": ["whole12"]}),
    ),
    "lists-and-objects-of-selectors": (
        sriov(
            pool("vhost", [{"pfNames": ["eno50"], "needVhostNet": True, **RDMA}]),
            pool("model", NO_SRIOV_LISTS | {"devices": ["101a"], **RDMA}),
            pool("ib", [{"linkTypes": ["infiniband"], **RDMA}]),
            pool("irdma", {"drivers": ["iavf"], **RDMA}),
            pool("dpdk", [{"drivers": ["vfio-pci"], "pfNames": ["enp0s0f0", "absent0"]}]),
            pool("sfs", [{"auxTypes": ["sf"], "pfNames": ["p0#5-6"]}], deviceType="auxNetDevice"),
        ),
        Outcome(
            {
                "intel.com/vhost": ["eno50v0", "eno50v1"],
                "intel.com/model": ["rdma0v0"],
                "intel.com/ib": ["ibp32v0"],
                "intel.com/irdma": ["ens785f1v0"],
                "intel.com/dpdk": ["0000:52:00.2"],
                "intel.com/sfs": ["p0s5", "p0s6"],
            }
        ),
    ),
    "all-that-has-rdma": (
        sriov(pool("a", RDMA)),
        Outcome({"intel.com/a": [*NVIDIA, "ens785f1v0", "ionic0"]}),
    ),
    "addresses-as-devices": (
        sriov(pool("a", {"devices": ["0000:41:00.2", "0000:41:00.3"], **RDMA})),
        Outcome(
            warnings=['addresses go in "pciAddresses"'] * 2,
            explained='device ID 1018 is not in "devices"',
        ),
    ),
    "the-other-plugins-key": (
        sriov(pool("a", {"deviceIDs": ["1018"], "vendors": ["15b3"], **RDMA})),
        Outcome({"intel.com/a": NVIDIA}, warnings=['"deviceIDs"; did you mean "devices"?']),
    ),
    "curly-quotes": (
        sriov(pool("a", {"linkTypes": ["“ether”"], **RDMA})),
        Outcome(
            warnings=['line 7, column 7: key "linkTypes": "“ether”" has curly quotes'],
            explained='link type ether is not in "linkTypes"',
        ),
    ),
    "ib-for-infiniband": (
        sriov(pool("a", {"linkTypes": ["IB"], **RDMA})),
        Outcome({"intel.com/a": ["ibp32v0"]}),
    ),
    "unknown-and-misplaced-keys": (
        sriov(pool("a", {"drivers": ["ionic"], "excludeTopology": True, **RDMA}, checkHealth=True)),
        Outcome(
            {"intel.com/a": ["ionic0"]},
            warnings=['"checkHealth"', '"excludeTopology"; it belongs one level up'],
        ),
    ),
    "pools-that-get-nothing": (
        sriov(
            pool("first", {"drivers": ["iavf"]}),
            pool("second", {"drivers": ["iavf"]}, additionalInfo={"*": {"key": "value"}}),
            pool("module", {"devices": ["1018"], "drivers": ["mlx5_ib"]}),
            pool("vdpa", {"vdpaType": "virtio"}),
            pool("fpga", {"vendors": ["10ee"]}, deviceType="accelerator"),
        ),
        Outcome(
            {"intel.com/first": ICE_VFS},
            errors=['"vdpa" is skipped', '"fpga" is skipped'],
            explained='driver mlx5_core is not in "drivers"',
        ),
    ),
    "a-trailing-comma": (
        '{"resourceList": [\n {"resourceName": "a",}\n]}',
        Outcome(refused="line 2, column 22: a trailing comma"),
    ),
    "a-comment": (
        '{"resourceList": [\n  # the fast ones\n]}',
        Outcome(refused="line 2, column 3: JSON has no comments"),
    ),
}

# The text and the outcome of each.
CASES = {f"shared/{name}": case for name, case in SHARED.items()}
CASES |= {f"sriov/{name}": case for name, case in SRIOV.items()}
