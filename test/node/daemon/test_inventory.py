"""What the scan of sysfs finds, as `inspect --json` shows it."""

import json
import os
import shutil
import subprocess
import tarfile

import pytest

import hosts
from hosts.captures import capture
from hosts.machines import azure_guest
from hosts.tree import UNREADABLE
from kubelet import DAEMON


def functions(node):
    return {function["id"]: function for function in node.inspect()["functions"]}


def rdma_names(function):
    return [device["name"] for device in function["rdmaDevices"]]


def test_an_eight_gpu_host(node):
    host = node.build(hosts.dell_xe9680, vfs=2)
    seen = node.inspect()
    assert [(gpu["pciAddress"], gpu["uuid"], gpu["numaNode"]) for gpu in seen["gpus"]] == [
        (gpu.address, gpu.uuid, gpu.numa) for gpu in host.gpus
    ]
    found = {function["id"]: function for function in seen["functions"]}
    assert list(found) == sorted(found) and len(found) == 2 + 12 + 16
    for made in host.pfs + host.vfs:
        function = found[made.id]
        (device,) = function["rdmaDevices"]
        assert (function["vendor"], function["device"]) == (made.vendor, made.device)
        assert (function["driver"], function["numaNode"]) == ("mlx5_core", made.numa)
        assert (function["linkType"], function["netdevs"]) == ("ether", [made.netdev])
        assert (device["name"], device["uverbs"]) == (made.rdma, made.uverbs)
        assert (device["ports"][0]["umad"], device["ports"][0].get("issm")) == (made.umad, None)
    port = found["0000:1a:00.0"]["rdmaDevices"][0]["ports"][0]
    assert (port["state"], port["rateMbps"]) == ("active", 400_000)
    assert found["0000:01:00.0"]["rdmaDevices"] == []


def test_forty_infiniband_vfs_in_one_address_range(node):
    host = node.build(hosts.ib_40_vfs)
    found = functions(node)
    assert (found["0000:5e:02.5"]["pf"], found["0000:5e:02.5"]["index"]) == ("0000:5e:00.0", 19)
    assert (found["0000:5e:02.6"]["pf"], found["0000:5e:02.6"]["index"]) == ("0000:5e:00.1", 0)
    for vf in host.vfs:
        function = found[vf.id]
        assert (function["kind"], function["linkType"]) == ("vf", "infiniband")
        assert function["index"] == vf.index
        assert function["rdmaDevices"][0]["ports"][0]["issm"] == vf.issm


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (hosts.two_bonds, [["mlx5_bond_0"], [], ["mlx5_bond_1"], []]),
        (hosts.bond_beside_down_ports, [["mlx5_bond_0"], [], ["mlx5_2"], ["mlx5_3"]]),
        (hosts.bond_across_cards, [["mlx5_0"], ["mlx5_1"], ["mlx5_2"], ["mlx5_3"]]),
    ],
)
def test_bonds(node, build, expected):
    node.build(build)
    found = list(functions(node).values())
    assert [rdma_names(function) for function in found] == expected
    assert [function["hostUse"] for function in found[:2]] == ["enslaved to bond0"] * 2


def test_a_port_that_is_not_active_has_no_rate(node):
    host = node.build(hosts.rail_host, rails=3, link="infiniband")
    host.pfs[0].set_port("POLLING")
    host.pfs[1].set_port("INIT")
    host.pfs[2].set_port("ACTIVE", rate=2.5)
    ports = [function["rdmaDevices"][0]["ports"][0] for function in functions(node).values()]
    assert [(port["state"], port["rateMbps"]) for port in ports] == [
        ("down", 0),
        ("init", 0),
        ("active", 2500),
    ]


def test_nodes_go_to_the_right_device_and_port(node):
    host = node.build()
    planes = host.add_pf("0b:00.0", link="infiniband", planes=4, rate=800)
    mixed = host.add_pf("13:00.0", link=["ether", "infiniband"], pci_class=0x0C0600)
    found = functions(node)

    def nodes(device):
        return [(port["umad"], port.get("issm")) for port in device["ports"]]

    main, smi = found[planes.id]["rdmaDevices"]
    assert (main["uverbs"], nodes(main)) == ("uverbs0", [("umad0", None)])
    assert (smi.get("uverbs"), nodes(smi)) == (
        None,
        [(f"umad{n}", f"issm{n}") for n in (1, 2, 3, 4)],
    )
    assert nodes(found[mixed.id]["rdmaDevices"][0]) == [("umad5", None), ("umad6", "issm6")]
    assert len(found[mixed.id]["netdevs"]) == 2


def test_representors_subfunctions_and_ipoib_children(node):
    host = node.build(hosts.rail_host, vfs=2, link=["ether", "infiniband"])
    ether, infiniband = host.pfs
    subfunction = ether.add_sf(88)
    ether.set_switchdev()
    infiniband.add_ipoib_child("a.8001")
    infiniband.vfs[0].add_ipoib_child("b.8001")
    found = functions(node)
    assert list(found)[:3] == [ether.id, "mlx5_core.sf.2", ether.vfs[0].id]
    assert [port["number"] for port in found[ether.id]["rdmaDevices"][0]["ports"]] == [1]
    for made in (ether, infiniband, infiniband.vfs[0], subfunction):
        assert found[made.id]["netdevs"] == [made.netdev]
    seen = found[subfunction.id]
    assert (seen["kind"], seen["index"], seen["pciAddress"]) == ("sf", 88, ether.address)
    assert seen["rdmaDevices"][0]["uverbs"] == subfunction.uverbs


@pytest.mark.parametrize("exclusive", [False, True])
def test_vfs_that_the_host_does_not_have(node, exclusive):
    host = node.build(hosts.rail_host, rails=1, vfs=3, link="infiniband", exclusive=exclusive)
    in_pod, in_vm, unbound = host.vfs
    in_pod.enter_pod()
    in_vm.bind("vfio-pci")
    unbound.unbind()
    assert node.inspect()["netnsMode"] == ("exclusive" if exclusive else "shared")
    found = [functions(node)[vf.id] for vf in host.vfs]
    assert [vf.get("driver") for vf in found] == ["mlx5_core", "vfio-pci", None]
    assert [rdma_names(vf) for vf in found] == [[] if exclusive else [in_pod.rdma], [], []]
    assert all(vf["netdevs"] == [] and vf["linkType"] == "infiniband" for vf in found)


def test_a_vf_that_goes_during_the_scan_leaves_the_others_with_their_pfs(node):
    """The bus and its PF still list it, but its directory is gone."""
    host = node.build(hosts.rail_host, rails=3, vfs=2)
    gone = host.pfs[0].vfs[0]
    shutil.rmtree(host.root / gone.path)
    expected = {vf.address: pf.address for pf in host.pfs for vf in pf.vfs if vf is not gone}
    expected |= {pf.address: None for pf in host.pfs}
    assert {name: seen.get("pf") for name, seen in functions(node).items()} == expected


def test_vfs_in_a_guest_have_no_pf_and_their_own_state(node):
    host = node.build(azure_guest)
    other = host.add_pf("0200:00:00.0", ids="1dd8:1003", total_vfs=0)
    other.write("current_link_width", 0)
    whole = host.add_pf("0300:00:00.0", total_vfs=0)
    found = functions(node)
    assert found.pop(whole.id)["kind"] == "pf"
    for function in found.values():
        assert (function["kind"], function.get("pf")) == ("vf", None)
        assert function["rdmaDevices"][0]["ports"][0]["state"] == "active"


def test_long_domains_no_numa_and_unreadable_attributes(node):
    host = node.build()
    vmd = host.add_pf("10000:01:00.0", via="00:0e.0/pci10000:00/10000:00:04.0", numa=-1, vfs=1)
    broken = host.add_pf("ffff:01:00.0")
    for name in ("numa_node", "sriov_numvfs", "class", f"net/{broken.netdev}/type"):
        broken.write(name, UNREADABLE)
    for name in ("state", "rate"):
        broken.write(f"infiniband/{broken.rdma}/ports/1/{name}", UNREADABLE)
    vmd.write(f"infiniband/{vmd.rdma}/ports/1/rate", b"10 Gb/sec (4X)")
    found = functions(node)
    assert list(found) == [broken.id, "10000:01:00.0", "10000:01:00.2"]
    assert [function["numaNode"] for function in found.values()] == [-1, -1, -1]
    ports = [found[made.id]["rdmaDevices"][0]["ports"][0] for made in (broken, vmd)]
    assert [(port["state"], port["rateMbps"]) for port in ports] == [
        ("unknown", 0),
        ("active", 10_000),
    ]


def test_soft_roce_belongs_to_its_netdev(node):
    host = node.build()
    nics = [host.add_plain_nic(f"0{bus}:00.0") for bus in (1, 2, 3)]
    bond = host.add_bond("bond0", nics[2:], lag=False)
    host.add_soft_roce("rxe1", nics[0])
    host.add_soft_roce("rxe0", nics[1])
    host.tree.write(f"{host.add_soft_roce('rxe2', nics[0]).path}/parent", bond.name)
    host.tree.write(f"{host.add_soft_roce('rxe3', nics[0]).path}/parent", "veth0")
    found = [
        [(device["name"], device["uverbs"]) for device in function["rdmaDevices"]]
        for function in functions(node).values()
    ]
    assert found == [[("rxe1", "uverbs0")], [("rxe0", "uverbs1")], [("rxe2", "uverbs2")]]


def test_a_kernel_without_rdma(node):
    node.build(hosts.no_rdma)
    seen = node.inspect()
    assert seen["rails"] == [] and [rdma_names(each) for each in seen["functions"]] == [[]]


def test_a_wrong_host_root_is_not_taken_for_a_host_without_rdma(tmp_path):
    done = subprocess.run([DAEMON, "inspect", f"--host-root={tmp_path}"], capture_output=True)
    assert done.returncode == 1 and f"{tmp_path} has no sys" in done.stderr.decode()


def test_what_the_host_uses(node, sandbox):
    host = node.build(hosts.rail_host, rails=1, vfs=8, links=True)
    addressed, routed, by_hops, under_vlan, under_bridge, bridged, link_local, idle = host.vfs
    vlan = host.add_upper("vlan7", under_vlan.netdevs[0])
    host.add_upper("br0", host.add_upper("vlan8", under_bridge.netdevs[0]), master=True)
    host.add_upper("br1", bridged.netdevs[0], master=True)
    sandbox.ip(
        *(f"link set {vf.netdev} up" for vf in host.vfs),
        f"addr add 2001:db8::1/64 dev {addressed.netdev}",
        f"addr add 192.0.2.1/24 dev {vlan.name}",
        f"addr add 169.254.1.1/16 scope link dev {link_local.netdev}",
        f"route add 198.51.100.0/24 dev {idle.netdev}",
        f"route add default dev {routed.netdev}",
        f"route add default metric 9 nexthop dev {routed.netdev} nexthop dev {by_hops.netdev}",
    )
    found = functions(node)
    assert [found[vf.id].get("hostUse") for vf in host.vfs] == [
        f"global address on {addressed.netdev}",
        f"default route on {routed.netdev}",
        f"default route on {by_hops.netdev}",
        "global address on vlan7",
        "enslaved to br0 through vlan8",
        "enslaved to br1",
        None,
        None,
    ]


@pytest.mark.parametrize("by_netlink", [False, True])
def test_the_host_uses_the_parent_of_an_ipoib_child_with_an_address(node, sandbox, by_netlink):
    host = node.build(hosts.rail_host, link="infiniband", links=True)
    parent, idle = host.pfs
    child = parent.add_ipoib_child("ib0.8001", by_netlink=by_netlink)
    sandbox.ip(f"addr add 192.0.2.1/24 dev {child.name}")
    found = functions(node)
    assert found[parent.id].get("hostUse") == "global address on ib0.8001"
    assert "hostUse" not in found[idle.id]


def test_a_shortage_of_descriptors_fails_the_scan_and_hides_nothing(node):
    host = node.build(hosts.rail_host, vfs=4)
    whole = node.inspect()["functions"]
    outcomes = set()
    for limit in range(4, 20):
        command = ["prlimit", f"--nofile={limit}", DAEMON, "inspect", "--json"]
        done = subprocess.run(
            [*command, f"--host-root={host.root}"], capture_output=True, text=True
        )
        outcomes.add(done.returncode)
        if done.returncode:
            assert "Too many open files" in done.stderr
        else:
            assert json.loads(done.stdout)["functions"] == whole
    assert outcomes == {0, 1}


@pytest.mark.parametrize(
    ("ids", "pci_class", "driver", "is_gpu"),
    [
        ("10de:26b1", 0x030000, None, True),
        ("1002:740f", 0x038000, None, True),
        ("1002:74a1", 0x120000, None, True),
        ("1002:7448", 0x030000, "amdgpu", True),
        ("8086:0bd5", 0x038000, None, True),
        ("1002:515e", 0x030000, "radeon", False),
        ("1a03:2000", 0x038000, "ast", False),
        ("10de:22a3", 0x068000, None, False),
        ("8086:0d5c", 0x120001, None, False),
    ],
)
def test_what_counts_as_a_gpu(node, ids, pci_class, driver, is_gpu):
    node.build().add_device("19:00.0", ids, pci_class).set_driver(driver)
    assert len(node.inspect()["gpus"]) == is_gpu


@pytest.mark.needs("strace")
def test_the_scan_asks_no_ethernet_vf_for_its_port_state(node):
    host = node.build(hosts.rail_host, rails=1, vfs=4)
    command = ["strace", "-fy", "-e", "trace=read", DAEMON, "inspect", f"--host-root={host.root}"]
    trace = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert f"/{host.pfs[0].rdma}/ports/1/state" in trace
    assert not any(f"/{vf.rdma}/ports/" in trace for vf in host.vfs)


def test_one_card_on_both_sockets(node):
    node.build(hosts.socket_direct)
    found = [(rdma_names(each), each["linkType"]) for each in functions(node).values()]
    assert found == [([f"mlx5_{n}"], "ether" if n == 3 else "infiniband") for n in range(6)]


@pytest.mark.parametrize(
    ("ids", "driver", "device"),
    [("15b3:1003", "mlx4_core", "mlx4_0"), ("1077:7322", "ib_qib", "qib0")],
)
def test_other_drivers(node, ids, driver, device):
    card = {"ids": ids, "driver": driver, "rdma": device, "pci_class": 0x0C0600, "total_vfs": 0}
    pf = node.build().add_pf("43:00.0", link="infiniband", rate=40, **card)
    (rail,) = node.inspect()["rails"]
    assert (rail["pf"], rail["rdmaDevice"]) == (pf.address, device)
    assert functions(node)[pf.address]["linkType"] == "infiniband"


def unpack(node, name, only=""):
    """Makes a captured tree the node's host."""
    host = node.build(rdma=False)
    with tarfile.open(capture(name)) as archive:
        for member in archive:
            member.name = member.name[max(member.name.find("sys/"), 0) :]
            if member.name.startswith("sys/") and not member.islnk() and only in member.name:
                archive.extract(member, host.root)
    return host


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cx4lx-two-bonds", {"18:00.0": "mlx5_bond_0", "18:00.1": None, "d8:00.0": "mlx5_bond_1"}),
        ("cx6dx-bond-cx5-down", {"03:00.0": "mlx5_bond_0", "03:00.1": None, "07:00.1": "mlx5_3"}),
        ("bond-across-two-cards", {"03:00.1": "mlx5_1", "07:00.0": "mlx5_2"}),
        ("cx6-socket-direct-cx5", {"04:00.0": "mlx5_0", "82:00.0": "mlx5_4"}),
        ("cx5-ib-40vfs", {"5e:00.1": "mlx5_1", "5e:02.5": "mlx5_21"}),
    ],
)
def test_captured_mlx5_hosts(node, name, expected):
    unpack(node, f"lshca/{name}.tar.gz")
    found = functions(node)
    for address, device in expected.items():
        assert rdma_names(found[f"0000:{address}"]) == ([device] if device else [])
    assert sum(function["kind"] == "vf" for function in found.values()) == 40 * ("40vfs" in name)


@pytest.mark.parametrize(
    ("name", "address", "device"),
    [
        ("32em64t-2n8c+dax+nvme+mic+dimms", "0000:82:00.0", "mlx4_0"),
        ("40intel64-2g2n4c+pcilocality", "0000:43:00.0", "qib0"),
    ],
)
def test_captured_hosts_of_other_drivers(node, name, address, device):
    unpack(node, f"hwloc/{name}.tar.bz2", only=address)
    (rail,) = node.inspect()["rails"]
    assert (rail["pf"], rail["rdmaDevice"]) == (address, device)
    assert functions(node)[address]["linkType"] == "infiniband"


def test_a_captured_function_with_two_ports(node):
    host = unpack(node, "pcp/oracle-x6-2-mlx4.tar.gz")
    path = "sys/devices/pci0000:00/0000:00:02.0/0000:13:00.0"
    host.tree.link(f"sys/bus/pci/devices/{os.path.basename(path)}", path)
    (function,) = functions(node).values()
    ports = function["rdmaDevices"][0]["ports"]
    assert function["netdevs"] == ["ib0", "ib1"]
    assert [(port["umad"], port["issm"]) for port in ports] == [
        ("umad0", "issm0"),
        ("umad1", "issm1"),
    ]
    assert sorted(port["state"] for port in ports) == ["active", "down"]
