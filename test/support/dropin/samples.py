"""Published configs, hosts that they fit, and the right outcome of each.

The files are not ours to ship. They are read from the folder that RDMA_CONFIGS names.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path

import pytest

import hosts
from dropin import PROJECT

FOLDER = Path(os.environ.get("RDMA_CONFIGS", PROJECT.parent / "shared/configs"))
MISSING = "RDMA_CONFIGS names no folder with other projects' published configs"


def read(name):
    if not FOLDER.is_dir():
        pytest.skip(MISSING)
    return (FOLDER / f"{name}.json").read_bytes()


@dataclass
class Outcome:
    """Functions are named by their netdev, or by their address if they have none."""

    pools: dict[str, list[str]] = field(default_factory=dict)  # those with members
    slots: list[int] = field(default_factory=list)  # of a configList's pools, in that order
    warnings: list[str] = field(default_factory=list)  # a part of each, in order
    errors: list[str] = field(default_factory=list)
    explained: str = ""  # among the reasons why a pool matches nothing
    refused: str = ""  # in the message with which the daemon exits


EIGHT_RAILS = [f"ibp{bus}s0" for bus in (26, 44, 64, 101, 156, 173, 192, 227)]
INFINIBAND = [*EIGHT_RAILS, "ib0", "ib1", "ib3", "ib4", "ibs1f0", "ibs1f1", "ibs2f0"]


def shared_host(root):
    host = hosts.Host(root)
    for bus, name in enumerate(INFINIBAND, 0x10):
        ids = "15b3:1017" if name in ("ib3", "ib4") else "15b3:101b"
        host.add_pf(f"{bus:02x}:00.0", link="infiniband", netdev=name, ids=ids, total_vfs=0)
    host.add_pf("30:00.0", netdev="roce0", vfs=1)
    host.add_pf("31:00.0", netdev="eno16595", ids="8086:0d00", driver="idpf", rdma="irdma0")
    host.add_pf("32:00.0", netdev="ub0", ids="cc08:8200", driver="ub", rdma="ub_0")
    host.add_plain_nic("33:00.0", netdev="plain0")
    return host


SHARED = {
    "01-eight-ib-rails": Outcome({"rdma/infiniband": EIGHT_RAILS}, [63]),
    "02-oci-driver-only": Outcome({"rdma/roce": [*INFINIBAND, "roce0", "roce0v0"]}, [16]),
    "03-ltp-linktype-only": Outcome({"rdma/hca": INFINIBAND}, [1000]),
    "04-issue44-max-8": Outcome({"rdma/hca": INFINIBAND}, [8]),
    "05-issue113-intel-ethernet": Outcome(explained='driver idpf is not in "drivers"'),
    "06-azure-legacy-devices": Outcome({"mellanox.com/shared_hca_rdma": ["ib0"]}, [1]),
    "07-azure-aks-shared-ib": Outcome({"rdma/shared_ib": INFINIBAND}, [63]),
    "08-ascend-unknown-keys": Outcome(
        {"huawei.com/ub_rdma": ["ub0"]}, [8], warnings=['"faultDetectPeriod"', '"buses"']
    ),
    "09-kubelet-root-dir": Outcome(
        {"rdma/hca_shared_devices_a": ["ib0", "ib1"], "rdma/hca_shared_devices_b": ["ib3", "ib4"]},
        [1000, 500],
        warnings=['"kubeletRootDir"'],
    ),
    "10-readme-mixed": Outcome(
        {"rdma/hca_shared_devices_b": ["ib3", "ib4"]}, [500], errors=['prefix "example_prefix"']
    ),
    "11-legacy-two-resources": Outcome(
        {"rdma/hca_shared_devices_a": ["ib0", "ib1"], "rdma/hca_shared_devices_b": ["ib3", "ib4"]},
        [1000, 500],
    ),
    "12-no-selectors": Outcome(refused='neither "selectors" nor "devices"'),
    "13-empty-arrays-ether": Outcome(
        {"rdma/rdma_shared_device_a": ["roce0", "roce0v0", "eno16595", "ub0"]}, [63]
    ),
    "14-three-rails": Outcome(
        {
            "rdma/rdma_shared_device_a": ["ibs1f0"],
            "rdma/rdma_shared_device_b": ["ibs1f1"],
            "rdma/rdma_shared_device_c": ["ibs2f0"],
        },
        [63, 63, 63],
    ),
    "15-invalid-hash-comment": Outcome(refused="line 7, column 30: JSON has no comments"),
}


def _add_intel(host, address, netdev, vfs, vf_device, **more):
    pf = host.add_pf(
        address, netdev=netdev, ids="8086:1592", driver="ice", vf_device=vf_device, **more
    )
    pf.native_driver = "iavf"
    pf.set_num_vfs(vfs)
    return pf


def sriov_host(root):
    host = hosts.Host(root)
    host.add_vhost_net()
    host.add_pf("02:00.0", netdev="whole2", ids="15b3:101d")
    host.add_pf("03:00.0", netdev="whole3", ids="15b3:101d")
    host.add_pf("0c:00.0", netdev="whole12")
    host.add_pf("20:00.0", netdev="ibp32", link="infiniband", vfs=1, vf_device="101c")
    host.add_pf("21:00.0", netdev="rdma0", vfs=1, vf_device="101a")
    host.add_pf("41:00.0", netdev="eno50", vfs=2, vf_device="1018", numa=1)
    _add_intel(host, "50:00.0", "ens785f0", 6, "154c", rdma=False)
    _add_intel(host, "51:00.0", "ens785f1", 1, "1889")
    _add_intel(host, "52:00.0", "enp0s0f0", 1, "154c", rdma=False).vfs[0].bind("vfio-pci")
    host.add_pf("60:00.0", netdev="ionic0", ids="1dd8:1002", driver="ionic", rdma="ionic_0")
    bluefield = host.add_pf("70:00.0", netdev="p0", ids="15b3:a2d6")
    for number in (0, 1, 5, 6):
        bluefield.add_sf(number)
    bluefield.set_switchdev()
    return host


ICE_VFS = [*(f"ens785f0v{index}" for index in range(6)), "ens785f1v0"]
NVIDIA = ["whole2", "whole3", "whole12", "ibp32v0", "rdma0v0", "eno50v0", "eno50v1", "p0"]

SRIOV = {
    "01-operator-generated": Outcome({"intel.com/sriovnics": [*ICE_VFS[:5], "ens785f1v0"]}),
    "02-issue591-lowercase-key": Outcome(
        {
            "mellanox.com/sriov_vppdpdk_rdma5": ["whole2"],
            "mellanox.com/sriov_vppdpdk_rdma8": ["whole3"],
        }
    ),
    "03-issue338-vhost-net": Outcome({"mellanox.com/mlx5_vf": ["eno50v0", "eno50v1"]}),
    "04-issue424-addresses-as-devices": Outcome(
        {
            "intel.com/intel_sriov_netdevice": ICE_VFS,
            "intel.com/intel_sriov_dpdk": ["0000:52:00.2"],
        },
        warnings=['addresses go in "pciAddresses"'] * 6,
        explained='device ID 1018 is not in "devices"',
    ),
    "05-kubecon-pci-addresses": Outcome({"nvidia.com/roce_gdr": ["whole12"]}),
    "06-oci-a100-vfs": Outcome({"nvidia.com/sriov_rdma_vf": ["rdma0v0"]}),
    "07-azure-isrdma-only": Outcome(
        {"mellanox.com/mlnx_sriov_rdma": [*NVIDIA, "ens785f1v0", "ionic0"]}
    ),
    "08-azure-rdma-prefix": Outcome({"rdma/ib": ["ibp32v0"]}),
    "09-wrong-key-deviceids": Outcome(
        {"nvidia.com/hostdev": NVIDIA}, warnings=['"deviceIDs"; did you mean "devices"?']
    ),
    "10-curly-quotes": Outcome(
        warnings=['line 13, column 24: key "linkTypes": "“infiniband”" has curly quotes'],
        explained='link type infiniband is not in "linkTypes"',
    ),
    "11-linktype-ib": Outcome({"nvidia.com/hostdev": ["ibp32v0"]}),
    "12-amd-extra-keys": Outcome(
        {"amd.com/nic": ["ionic0"]},
        warnings=['"enableExporterHealthCheck"', '"excludeTopology"; it belongs one level up'],
    ),
    "13-selectors-array-and-object": Outcome(
        {"mellanox.com/mlnx_rdma": ["eno50v0", "eno50v1"], "intel.com/intel_rdma": ["ens785f1v0"]}
    ),
    "14-bluefield-subfunctions": Outcome({"nvidia.com/bf2_sf": ["p0s1", "p0s5"]}),
    "15-readme-all-features": Outcome(
        {
            "intel.com/intel_sriov_netdevice": ICE_VFS,
            "intel.com/intel_sriov_dpdk": ["0000:52:00.2"],
            "intel.com/infiniband_rdma_netdevs": ["ibp32v0"],
            "nvidia.com/bf2_sf": ["p0s1", "p0s5"],
        },
        errors=['"ct6dx_vdpa_vhost" is skipped', '"intel_fpga" is skipped'],
        explained='driver mlx5_core is not in "drivers"',
    ),
    "16-invalid-trailing-comma": Outcome(refused="line 86, column 15: a trailing comma"),
    "17-invalid-hash-comments": Outcome(refused="line 7, column 30: JSON has no comments"),
}

OUTCOMES = {f"shared/{name}": outcome for name, outcome in SHARED.items()}
OUTCOMES |= {f"sriov/{name}": outcome for name, outcome in SRIOV.items()}
HOSTS = {"shared": shared_host, "sriov": sriov_host}
