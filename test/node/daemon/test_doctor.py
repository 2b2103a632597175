"""Each of doctor's checks passes on a sound host, and names its fault on a spoilt one."""

import json
import re
import socket
from pathlib import Path

import pytest

import hosts
from hosts import machines
from hosts.driver import AUTO, MODELLED, Driver
from hosts.tree import UNREADABLE

GPU_CHECKS = {"acs", "iommu", "gpu-distance", "gpudirect-rdma", "gpudirect-storage"}
CHECKS = GPU_CHECKS | set("modules netns-mode port pcie-link dpu sriov kubelet cni".split())
# Those that are left out where they do not apply.
OPTIONAL = set(
    "vf-link node-guid parent partition no-fabric uverbs smi dra nri network-manager".split()
)
DOCS = Path(__file__).parents[3] / "docs/reference/doctor.md"
NIC = "mlx5_0 (0000:20:00.0)"
GPU = "GPU 0000:1f:00.0"
ROOT_PORT, UPSTREAM, GPU_PORT, NIC_PORT = "1c:01.0", "1d:00.0", "1e:00.0", "1e:01.0"
VFS = {"resourceName": "nvidia.com/vfs", "mode": "sriov"}
SHARES = {"resourceName": "rdma/shares", "mode": "shared"}
PFS = {"resourceName": "rdma/pfs", "mode": "hostdev"}
RESOURCE_LIST = {"resourceList": [{"resourceName": "vfs", "selectors": {"isRdma": True}}]}
NO_GUID = "0000:0000:0000:0000"


class Clinic:
    """A sound node, with a kubelet's sockets, whose parts a test then spoils."""

    def __init__(self, node):
        self.node, self.sockets, self.flags = node, {}, []
        for name in ("device-plugins", "pod-resources"):
            Path("/var/lib/kubelet", name).mkdir()
            self.sockets[name] = socket.socket(socket.AF_UNIX)
            self.sockets[name].bind(f"/var/lib/kubelet/{name}/kubelet.sock")
            self.sockets[name].listen()

    def build(self, build=hosts.rail_host, **options):
        host = self.host = self.node.build(build, **options)
        for device in host.pfs + host.gpus:
            device.set_iommu("identity")
        host.tree.fill("proc/driver/nvidia-fs", {"version": "2.26.6"})
        host.tree.write("proc/1/mounts", "/dev/sda1 / ext4 rw 0 0")
        host.tree.write("opt/cni/bin/rdma-cni", "program")
        (host.root / "opt/cni/bin/rdma-cni").chmod(0o755)
        return host

    def list_rails(self, **first):
        rails = [
            {"name": str(number), "selectors": {"rootDevices": [pf.address]}}
            for number, pf in enumerate(self.host.pfs, 1)
        ]
        rails[0] |= first
        self.node.write_config({"rails": rails, "pools": [VFS]})

    def examine(self):
        done = self.node.command("doctor", "--json", *self.flags)
        checks = json.loads(done.stdout)["checks"]
        assert done.returncode == any(check["status"] == "fail" for check in checks)
        assert len({(check["id"], check["subject"]) for check in checks}) == len(checks)
        assert all(check["fix"] for check in checks if check["status"] != "ok")
        return checks

    def faults(self):
        return [check for check in self.examine() if check["status"] != "ok"]

    def passes(self, check_id):
        """The messages of that check, which has findings and only good ones."""
        found = [check for check in self.examine() if check["id"] == check_id]
        assert {check["status"] for check in found} == {"ok"}, found
        return [check["message"] for check in found]

    def expect(self, check_id, status, subject, *words):
        """That check has exactly one finding that is not ok, and it is this one."""
        (fault,) = [check for check in self.faults() if check["id"] == check_id]
        assert (fault["status"], fault["subject"]) == (status, subject)
        for word in words:
            assert word in f"{fault['message']} {fault['fix']}"


@pytest.fixture
def clinic(node):
    made = Clinic(node)
    yield made
    for listener in made.sockets.values():
        listener.close()


@pytest.mark.parametrize("link", ["ether", "infiniband"])
def test_a_sound_eight_gpu_host_passes_every_check(clinic, link):
    clinic.build(hosts.dell_xe9680, vfs=2, link=link)
    checks = clinic.examine()
    assert {check["status"] for check in checks} == {"ok"}
    assert {check["id"] for check in checks} - OPTIONAL == CHECKS


def test_a_node_without_gpus_is_a_plain_rdma_node(clinic):
    clinic.build(hosts.ib_40_vfs)
    checks = clinic.examine()
    assert {check["status"] for check in checks} == {"ok"}
    assert {check["id"] for check in checks} - OPTIONAL == CHECKS - GPU_CHECKS


def test_grace_needs_no_shared_switch_and_no_wide_link(clinic):
    host = clinic.build(machines.gb200)
    for device in host.pfs + host.gpus:
        device.set_iommu("DMA")
        host.tree.link(f"{device.path}/iommu", "sys/devices/platform/iommu/smmu3.0x11000000")
    assert clinic.faults() == []


def test_what_a_guest_cannot_see_is_unknown(clinic):
    clinic.build(machines.azure_guest)
    assert {(check["id"], check["status"]) for check in clinic.faults()} == {
        ("pcie-link", "unknown"),
        ("acs", "unknown"),
        ("gpu-distance", "unknown"),
    }


def test_a_pf_inside_a_pod_is_still_a_rail_and_no_failure(clinic):
    clinic.build(rails=1, exclusive=True).pfs[0].enter_pod()
    clinic.node.write_config({"pools": [PFS]})
    assert [(check["id"], check["status"], check["subject"]) for check in clinic.faults()] == [
        ("port", "unknown", "rail 1 (0000:20:00.0)")
    ]


def test_modules(clinic):
    host = clinic.build(link="infiniband")
    host.set_rdma_cm(False)
    clinic.expect("modules", "warn", "rdma_ucm", "modprobe rdma_ucm")
    host.set_rdma_cm(True)
    host.tree.remove(f"{host.pfs[0].path}/infiniband_mad")
    clinic.expect("modules", "warn", "ib_umad", NIC)
    host.pfs[0].bind()
    host.pfs[0].netdevs[0].hide()
    host.set_module("ib_ipoib", False)
    clinic.expect("modules", "warn", "ib_ipoib", NIC)
    host.set_module("ib_ipoib")
    host.tree.remove("dev/infiniband/uverbs0")
    clinic.expect("modules", "fail", "ib_uverbs", NIC)
    host.unload_driver()
    clinic.expect("modules", "fail", "ib_core", "not loaded")


def test_netns_mode(clinic):
    host = clinic.build(exclusive=True, vfs=1)
    clinic.expect("netns-mode", "warn", "node", "rdma/rdma_shared_device_eth")
    clinic.node.write_config({"pools": [{"resourceName": "rdma/all", "mode": "shared"}]})
    clinic.expect("netns-mode", "fail", "node", "rdma/all", "netns_mode=1")
    clinic.node.write_config({"pools": [VFS]})
    assert clinic.faults() == []
    host.tree.remove("sys/module/ib_core/parameters")
    clinic.expect("netns-mode", "unknown", "node")


def test_port(clinic):
    pf = clinic.build(rails=3).pfs[0]
    pf.set_port("ACTIVE", rate=200)
    clinic.expect("port", "warn", NIC, "200 Gb/s instead of 400")
    pf.set_port("ACTIVE", rate=400)
    pf.netdevs[0].write("mtu", 9000)
    clinic.expect("port", "warn", NIC, "MTU 9000 instead of 1500")
    pf.set_port("DOWN")
    clinic.expect("port", "fail", NIC, "down", "cable")
    pf.netdevs[0].set_up(False)
    clinic.expect("port", "fail", NIC, "ip link set ens1f0np0 up")
    pf.set_port("INIT")
    clinic.expect("port", "fail", NIC, "subnet manager")
    pf.write("infiniband/mlx5_0/ports/1/state", UNREADABLE)
    clinic.expect("port", "unknown", NIC)
    clinic.list_rails(selectors={"pfNames": ["nothing0"]})
    clinic.expect("port", "fail", "rail 1", "no PF matches")


@pytest.mark.parametrize(("link", "other"), [("infiniband", "Ethernet"), ("ether", "InfiniBand")])
def test_a_port_is_held_to_the_best_rate_of_its_present_link_type(clinic, link, other):
    def remember():
        daemon = clinic.node.start_daemon()
        clinic.node.wait_until_ready()
        assert daemon.stop() == 0

    pf = clinic.build(rails=1, link=link).pfs[0]
    clinic.node.start_kubelet()
    remember()
    pf.set_port("ACTIVE", rate=200)
    clinic.expect("port", "warn", NIC, "200 Gb/s instead of 400")

    pf.write(f"infiniband/{pf.rdma}/ports/1/link_layer", other)
    pf.set_port("DOWN")
    remember()
    pf.set_port("ACTIVE", rate=200)
    assert "is active at 200 Gb/s" in clinic.passes("port")[0]
    remember()
    pf.set_port("ACTIVE", rate=100)
    clinic.expect("port", "warn", NIC, "100 Gb/s instead of 200")


def test_pcie_link(clinic):
    host = clinic.build()
    pf, gpu = host.pfs[0], host.gpus[0]
    gpu.set_pcie(generation=1)
    assert clinic.faults() == []  # an idle GPU
    gpu.set_pcie(width=8)
    clinic.expect("pcie-link", "warn", GPU, "x8")
    gpu.set_pcie()
    host[UPSTREAM].set_pcie(generation=4)
    clinic.expect("pcie-link", "warn", NIC, f"bridge 0000:{UPSTREAM}", "16 GT/s x16")
    pf.set_pcie(4, 16, 4, 16)
    assert clinic.faults() == []  # the bridge carries all that this NIC can
    pf.set_pcie(4, 8, 4, 16)
    clinic.expect("pcie-link", "warn", NIC, "16 GT/s x8")
    pf.write("current_link_speed", "Unknown")
    clinic.expect("pcie-link", "unknown", NIC)


def test_acs(clinic):
    host = clinic.build()
    host[ROOT_PORT].set_acs(0x1D)
    host.add_device("21:00.0", "144d:a826", 0x010802, via=hosts.behind(ROOT_PORT, 2))
    host["1e:02.0"].set_acs(0x1D)
    host[NIC_PORT].set_acs(0x01)
    host[GPU_PORT].set_acs(None)
    assert clinic.faults() == []  # no bridge between the two redirects
    host[GPU_PORT].set_acs(0x1D)
    clinic.expect("acs", "fail", NIC, f"setpci -s 0000:{GPU_PORT} ECAP_ACS+0x6.w=0")
    host[GPU_PORT].write("config", bytes(64))  # all that a user without the capability gets
    clinic.expect("acs", "unknown", NIC, GPU_PORT)
    host[NIC_PORT].set_acs(0x08)
    clinic.expect("acs", "fail", NIC, NIC_PORT)


def test_iommu(clinic):
    host = clinic.build(rails=1)
    host.gpus[0].set_iommu("DMA-FQ")
    clinic.expect("iommu", "warn", NIC, GPU, "iommu=pt")
    for device in host.pfs + host.gpus:
        host.tree.remove(f"{device.path}/iommu_group")
    assert clinic.faults() == []  # it is off
    host.tree.remove("sys/kernel/iommu_groups")
    clinic.expect("iommu", "unknown", NIC)
    host.tree.write("proc/cmdline", "ro iommu=pt")
    assert clinic.faults() == []


def test_gpu_distance(clinic):
    host = clinic.build()
    clinic.list_rails(gpus=["1f:00.0", "77:00.0"])
    clinic.expect("gpu-distance", "warn", NIC, "0000:77:00.0")
    clinic.node.config_file.unlink()
    host.add_gpu("11:00.0", via="10:01.0")
    clinic.expect("gpu-distance", "warn", f"GPU 0000:11:00.0, {NIC}", "NODE")


def test_gpudirect_rdma(clinic):
    host = clinic.build()
    both = ("open kernel module", "nvidia-peermem")
    host.tree.write("proc/sys/kernel/osrelease", "5.4.0-216-generic")
    clinic.expect("gpudirect-rdma", "warn", "GPU driver", *both)
    host.set_nvidia_driver(open_module=False)
    host.set_module("nvidia_peermem")  # loaded, but with no file that a library looks for
    clinic.expect("gpudirect-rdma", "fail", "GPU driver", *both)
    host.tree.write("sys/kernel/mm/memory_peers/nvidia-peermem/version", "1.0")
    clinic.expect("gpudirect-rdma", "warn", "GPU driver", "NCCL up to 2.21")
    host.set_module("nvidia_peermem", version="580.65.06")
    assert clinic.faults() == []
    for path in ("sys/module/nvidia_peermem", "proc/driver/nvidia/version"):
        host.tree.remove(path)
    clinic.expect("gpudirect-rdma", "unknown", "GPU driver")


def test_gpudirect_storage(clinic):
    host = clinic.build()
    host.tree.remove("proc/driver/nvidia-fs")
    clinic.expect("gpudirect-storage", "warn", "GPU driver", "nvidia_fs", "P2PDMA")
    host.gpus[0].write("p2pmem/size", 1 << 30)
    host.tree.write("sys/class/nvme/nvme0/transport", "pcie")
    host.tree.write("sys/class/nvme/nvme1/transport", "rdma")
    host.tree.write("proc/1/mounts", "store:/data /data nfs rw,vers=3,proto=rdma,port=20049 0 0")
    assert clinic.faults() == []
    host.tree.write("sys/class/nvme/nvme1/transport", "tcp")
    clinic.expect("gpudirect-storage", "warn", "NVMe-oF", "nvme1")
    host.tree.remove("sys/class/nvme")
    host.tree.write("proc/1/mounts", "store:/data /data nfs4 rw,proto=tcp 0 0\nbroken")
    clinic.expect("gpudirect-storage", "warn", "NFS", "store:/data", "proto=rdma")


def test_dpu(clinic):
    pf = clinic.build(rails=1, vfs=2).pfs[0]
    pf.write("device", "0xa2dc")
    clinic.expect("dpu", "unknown", NIC, "BlueField", "mstconfig")
    pf.set_port("DOWN")
    clinic.expect("dpu", "warn", NIC, "Arm side")
    pf.set_switchdev()
    clinic.expect("dpu", "warn", NIC, "switchdev")


def test_sriov(clinic):
    pf = clinic.build(vfs=2, link="infiniband").pfs[0]
    pf.vfs[1].set_guid(NO_GUID)
    clinic.expect("sriov", "fail", NIC, "GUID", pf.vfs[1].address)
    pf.vfs[1].unbind()
    clinic.expect("sriov", "warn", NIC, "driver", pf.vfs[1].address)
    pf.set_num_vfs(1)
    clinic.expect("sriov", "warn", NIC, "another rail has 2")
    clinic.list_rails(numVfs=4)
    clinic.expect("sriov", "warn", NIC, '"numVfs" is 4', "sriov_numvfs")
    clinic.list_rails(numVfs=17)
    clinic.expect("sriov", "fail", NIC, "allows 16")
    assert clinic.host.tree.read(f"{pf.path}/sriov_numvfs") == "1"


def test_num_vfs_on_a_hardware_bond(clinic):
    host = clinic.build(hosts.two_bonds)
    pf, subject = host.pfs[0], "mlx5_bond_0 (0000:18:00.0)"
    rail = {"name": "1", "selectors": {"pciAddresses": [pf.address]}}
    clinic.node.write_config({"rails": [rail], "pools": [SHARES]})
    clinic.passes("sriov")
    clinic.node.write_config({"rails": [rail], "pools": [VFS | {"rails": ["1"]}]})
    clinic.expect("sriov", "warn", subject, "no VFs", "switchdev")
    clinic.node.write_config({"rails": [rail | {"numVfs": 2}], "pools": [VFS]})
    clinic.expect("sriov", "fail", subject, "hardware bond", "switchdev")


def test_an_mtu_that_the_partition_caps(clinic):
    netdev = clinic.build(rails=1, link="infiniband").pfs[0].netdevs[0]
    netdev.write("mtu", 2044)
    clinic.list_rails(mtu=4092)
    clinic.expect("port", "warn", NIC, "2044 instead of 4092", "partition's MTU", "be 2048")
    netdev.write("mtu", 4092)
    clinic.passes("port")
    clinic.list_rails(mtu=9000)
    clinic.expect("port", "warn", NIC, "at most 4096")


def test_vf_link(clinic):
    pf = clinic.build(rails=1, vfs=3, link="infiniband").pfs[0]
    clinic.node.write_config({"pools": [VFS]})
    assert clinic.passes("vf-link") == ["3 idle VFs have an active port"]
    pf.vfs[1].set_port("DOWN")
    pf.vfs[2].set_port("INIT")
    words = (f"2, the first being {pf.vfs[1].address}", "virtualization")
    clinic.expect("vf-link", "fail", NIC, *words)
    clinic.node.write_config(RESOURCE_LIST)
    clinic.expect("vf-link", "warn", NIC, *words)
    pf.set_port("POLLING")
    assert [check["id"] for check in clinic.faults()] == ["port"]


def test_vf_link_tells_a_disabled_vf_from_one_that_waits_for_the_subnet_manager(clinic):
    pf = clinic.build(rails=1, link="infiniband", links=True).pfs[0]
    clinic.node.program = MODELLED
    with Driver(clinic.host) as driver:
        driver.create_vfs(pf, 2)
        driver.settings[pf.vfs[0]]["link_state"] = AUTO
        for vf in pf.vfs:
            vf.set_guid(f"0200:0000:0000:000{vf.index}")
        cause = f'"disable" have no link: 1, the first being {pf.vfs[1].address}'
        clinic.expect("vf-link", "fail", NIC, cause, f"ip link set {pf.netdev} vf 1 state auto")
        driver.settings[pf.vfs[1]]["link_state"] = AUTO
        clinic.expect("vf-link", "fail", NIC, "virtualization")
        pf.set_port("ACTIVE")
        clinic.passes("vf-link")


def test_node_guid(clinic):
    pf = clinic.build(rails=1, vfs=2).pfs[0]
    clinic.passes("node-guid")
    pf.vfs[1].set_guid(NO_GUID)
    command = f"ip link set {pf.netdev} vf 1 mac"
    clinic.expect("node-guid", "warn", NIC, "librdmacm", pf.vfs[1].address, command)
    assert [check["id"] for check in clinic.faults()] == ["node-guid"]


def test_an_ipoib_parent_that_is_down_or_bonded(clinic):
    host = clinic.build(link="infiniband")
    pf = host.pfs[0]
    clinic.node.write_config({"pools": [SHARES]})
    assert clinic.passes("parent")[0] == f"pods get an IPoIB child of {pf.netdev}"
    pf.netdevs[0].set_up(False)
    clinic.expect("parent", "warn", NIC, "receive nothing", f"ip link set {pf.netdev} up")
    pf.netdevs[0].set_up(True)
    host.add_bond("bond0", [pf], lag=False)
    clinic.expect("parent", "warn", NIC, "bond0", f"child of {pf.netdev} itself")
    clinic.node.write_config({"pools": [SHARES | {"rails": ["2"]}]})
    assert len(clinic.passes("parent")) == 1


def test_an_ethernet_parent_with_a_master(clinic):
    host = clinic.build()
    first, second = host.pfs
    master = host.add_vrf("red", first.netdevs[0])
    host.add_bond("bond0", [second], lag=False)
    in_vrf, bonded = clinic.passes("parent")
    assert in_vrf.startswith(f"pods get a macvlan of {first.netdev} itself, outside its VRF red")
    assert bonded == "pods get a macvlan of bond0"
    master.write("uevent", "DEVTYPE=openvswitch")
    master.write("flags", "0x1003")
    clinic.expect("parent", "warn", NIC, "port of red", "refuses a macvlan")


@pytest.mark.parametrize("pool", [SHARES, VFS], ids=["shared", "sriov"])
def test_partition(clinic, pool):
    host = clinic.build(link="infiniband", vfs=1)
    first, second = host.pfs if pool is SHARES else host.vfs
    network = {"cniVersion": "1.0.0", "name": "ib", "type": "rdma-cni", "pkey": "0x8099"}
    clinic.node.write_config({"pools": [pool | {"network": network}]})
    first.write(f"infiniband/{first.rdma}/ports/1/pkeys/1", "0x0099")
    clinic.expect("partition", "fail", pool["resourceName"], "0x0099", second.address)
    network["rails"] = [{"rail": "1"}, {"rail": "2", "pkey": 0x7FFF}]
    clinic.node.write_config({"pools": [pool | {"network": network}]})
    assert clinic.passes("partition") == ["2 active ports are in its network's partition"]


def test_functions_that_manage_nvswitches_are_in_no_verdict(clinic):
    host = clinic.build(machines.dgx_b200)
    managers = host.nvlink_managers
    for function in managers:
        function.netdevs[0].set_up(False)
    managers[1].set_port("DOWN")
    assert clinic.passes("no-fabric")[0].startswith("4 functions")
    assert "0000:05:00" not in json.dumps(clinic.examine())

    named = {"pciAddresses": [managers[1].address]}
    clinic.node.write_config({"pools": [SHARES | {"selectors": named}]})
    clinic.expect("no-fabric", "warn", "node", managers[1].address, "rdma/shares")
    clinic.node.write_config({"rails": [{"name": "x", "selectors": named}], "pools": [VFS]})
    clinic.expect("no-fabric", "warn", "node", "rail x")
    assert "fail" not in {check["status"] for check in clinic.faults()}

    clinic.node.config_file.unlink()
    for pf in set(host.pfs) - set(managers):
        pf.remove_rdma()
    clinic.expect("modules", "fail", "ib_core", "no network function")


def test_uverbs(clinic):
    host = clinic.build(rails=1, vfs=3, exclusive=True)
    vfs = host.vfs
    clinic.node.write_config(RESOURCE_LIST)
    vfs[0].enter_pod()
    vfs[2].bind("vfio-pci")
    clinic.passes("uverbs")  # a number that is free above all others is no gap
    vfs[2].bind()
    vfs[1].bind("vfio-pci")
    clinic.expect("uverbs", "fail", "node", "uverbs2 is free", vfs[2].address, "uverbs3", "CDI")
    clinic.flags = ["--use-cdi"]
    clinic.passes("uverbs")
    clinic.flags = []
    clinic.node.write_config({"pools": [VFS]})
    clinic.passes("uverbs")
    host.set_exclusive(False)
    assert "uverbs" not in {check["id"] for check in clinic.examine()}


def test_smi(clinic):
    host = clinic.build(rails=1, link="infiniband", exclusive=True)
    clinic.node.write_config({"pools": [PFS]})
    clinic.passes("smi")
    pf = host.add_pf("e0:00.0", link="infiniband", planes=2)
    clinic.expect("smi", "fail", f"{pf.rdma} ({pf.address})", "rdma/pfs", "rdma dev delete smi0")
    host.set_exclusive(False)
    assert "smi" not in {check["id"] for check in clinic.examine()}


def test_kubelet(clinic):
    clinic.build(vfs=1)
    clinic.flags = ["--kubelet-root=/run/elsewhere"]
    clinic.expect("kubelet", "unknown", "PodResources", "/run/elsewhere/pod-resources")
    Path("/run/elsewhere/pod-resources").mkdir(parents=True)
    clinic.expect("kubelet", "warn", "PodResources")
    clinic.node.write_config({"pools": [VFS | {"allocation": "gpu"}]})
    clinic.expect("kubelet", "fail", "PodResources")
    clinic.flags = []
    clinic.sockets["device-plugins"].close()
    clinic.expect("kubelet", "fail", "registration", "nothing listens")


def test_cni(clinic):
    host = clinic.build()
    (host.root / "opt/cni/bin/rdma-cni").chmod(0o644)
    clinic.expect("cni", "warn", "rdma-cni", "/opt/cni/bin")
    clinic.flags = ["--cni-bin-dir=/run/plugins"]
    clinic.expect("cni", "unknown", "rdma-cni", "/run/plugins")
    Path("/run/plugins").mkdir()
    clinic.expect("cni", "fail", "rdma-cni", "install-cni")
    (host.root / "opt/cni/bin/rdma-cni").rename(host.root / "program")
    Path("/run/plugins/rdma-cni").symlink_to(host.root / "program")
    (host.root / "program").chmod(0o755)
    assert clinic.faults() == []


def test_the_docs_show_real_output_and_every_check(clinic):
    host = clinic.build()
    host[GPU_PORT].set_acs(0x1D)
    host.pfs[1].set_port("ACTIVE", rate=200)
    page = DOCS.read_text()
    shown = re.search(r"```text\n(.*?)```", page, re.DOTALL)[1]
    done = clinic.node.command("doctor")
    assert done.returncode == 1 and done.stdout.endswith(shown)
    assert set(re.findall(r"^\| `([a-z-]+)` \|.*\|.*\|$", page, re.MULTILINE)) >= CHECKS | OPTIONAL
