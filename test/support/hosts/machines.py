"""GPU servers and guests, for rail discovery.

The layouts follow the makers' descriptions and public reports, not captures; most bus numbers are
made up. `host.pairs` is what discovery should find: (PF, its GPUs) in rail order.
"""

import uuid

from hosts.host import Host
from hosts.pci import behind, split_address

INFINIBAND = {"link": "infiniband"}
CONNECTX_6 = {"ids": "15b3:101b", "rate": 200}
BLUEFIELD_3 = {"ids": "15b3:a2dc"}


class Machine(Host):
    def __init__(self, root):
        super().__init__(root)
        self.pairs = []

    def pair(self, pf, *gpus):
        self.pairs.append((pf, list(gpus)))

    def add_card(self, bus, ports=2, **card):
        return [self.add_pf(f"{bus}:00.{port}", **card) for port in range(ports)]


def _switch(bus, above=None):
    """Gives the `via` of each downstream port of a switch whose upstream port is on this bus."""
    above = above or f"{bus - 1:02x}:01.0"
    return lambda port: f"{above}/{bus:02x}:00.0/{bus + 1:02x}:{port:02x}.0"


def dgx_a100(root):
    """Two GPUs and two NICs a switch, each pair a level down. Storage is the rails' own model."""
    host = Machine(root)
    for number, numa in enumerate((3, 1, 7, 5)):
        bus = 0x01 + 0x40 * number
        top = _switch(bus)
        below_gpus, below_nics = _switch(bus + 2, top(0)), _switch(bus + 8, top(1))
        for side in (0, 1):
            gpu = host.add_gpu(f"{bus + 4 + side:02x}:00.0", via=below_gpus(side), numa=numa)
            nic = {"via": below_nics(side), "numa": numa, **CONNECTX_6, **INFINIBAND}
            host.pair(host.add_pf(f"{bus + 10 + side:02x}:00.0", **nic), gpu)
    host.add_card("61", via="60:03.1", numa=0, **CONNECTX_6)
    host.add_card("e1", via="e0:03.1", numa=4, **CONNECTX_6)
    return host


def dgx_h100(root):
    """Each GPU hangs from its ConnectX-7's own switch. Storage is as fast, on other root ports."""
    host = Machine(root)
    for number, bus in enumerate((0x18, 0x40, 0x4F, 0x5E, 0x9A, 0xC0, 0xCE, 0xDC)):
        outer, numa = _switch(bus - 2), number // 4
        gpu = host.add_gpu(f"{bus + 3:02x}:00.0", via=_switch(bus + 1, outer(2))(0), numa=numa)
        host.pair(host.add_pf(f"{bus:02x}:00.0", via=outer(0), numa=numa, **INFINIBAND), gpu)
    host.add_card("29", via="26:01.0", numa=0, **INFINIBAND)
    host.add_card("aa", via="a7:01.0", numa=1, **INFINIBAND)
    return host


def dgx_b200(root):
    """The same, with four narrow InfiniBand functions that manage the NVSwitches."""
    host = dgx_h100(root)
    host.nvlink_managers = host.add_card("05", 4, via="00:0a.0", rate=100, **INFINIBAND)
    for function in host.nvlink_managers:
        function.set_pcie(4, 2, 4, 2)
        function.write("vpd", b"\x82\x04\x00CX-7\x90\x12\x00VA\x0fSMDL=SW_MNG\x78")
    return host


def _grace(root, ports, rate, bluefield_rate, **nic):
    """No GPU shares a bridge with a NIC: every device has a PCI domain to itself."""
    host = Machine(root)
    for numa, base in enumerate((0x00, 0x10)):
        for side in (0, 1):
            own, other = f"{base + 8 + side:04x}", f"{base + 2 * side:04x}"
            host.add_device(f"{own}:00:00.0", "10de:22b1", 0x060400, numa=numa)
            gpu = host.add_gpu(f"{own}:01:00.0", via=f"{own}:00:00.0", numa=numa)
            gpu.set_pcie(4, 1, 5, 16)
            via = behind(f"{other}:00:00.0", 0)
            for pf in host.add_card(f"{other}:03", ports, via=via, numa=numa, rate=rate, **nic):
                host.pair(pf, gpu)
        via = behind(f"{base + 6:04x}:00:00.0", 0)
        host.add_card(f"{base + 6:04x}:03", via=via, numa=numa, rate=bluefield_rate, **BLUEFIELD_3)
    return host


def gb200(root):
    return _grace(root, 1, 400, 200, **INFINIBAND)


def gb300(root):
    """Two planes for each GPU, and BlueFields whose ports are just as fast."""
    return _grace(root, 2, 400, 400, ids="15b3:1023")


def product_data(card):
    """A name, and a read-only section in which the card's V3 keyword is not the first."""
    keywords = b"PN\x05C8280" + b"V3\x20" + f"{card:032x}".encode() + b"RV\x01\x00"
    return b"\x82\x04\x00CX-8\x90" + len(keywords).to_bytes(2, "little") + keywords + b"\x78"


def data_direct_tray(root, ports=1, vfs=1, bluefield_rate=200):
    """Grace with ConnectX-8, addressed as in NVIDIA's GPUDirect RDMA guide for such trays.

    Each card has a DMA function (`host.dma_functions`) on a GPU's switch, in another PCI domain
    than its PFs. The pairs run against address order. ACS is as rdma_topo sets it.
    """
    host = Machine(root)
    host.dma_functions = []
    for card, (own, other) in enumerate([(0x0, 0x9), (0x2, 0x8), (0x10, 0x19), (0x12, 0x18)]):
        numa, nic_root, gpu_root = card // 2, f"{own:04x}:00:00.0", f"{other:04x}:00:00.0"
        for root_port in (nic_root, gpu_root):
            host.add_device(root_port, "10de:22b1", 0x060400, numa=numa).set_acs(0x1C)
        inner = f"{behind(gpu_root, 1)}/{other:04x}:04:00.0/{other:04x}:05:00.0"
        gpu = host.add_gpu(f"{other:04x}:06:00.0", via=inner, numa=numa)
        place = {"via": behind(gpu_root, 0), "numa": numa}
        dma = host.add_device(f"{other:04x}:03:00.0", "15b3:2100", 0x080100, **place)
        for bridge, control in (("02:00.0", 0x19), ("02:01.0", 0x15), ("05:00.0", 0x1D)):
            host[f"{other:04x}:{bridge}"].set_acs(control)
        dma.write("vpd", product_data(card))
        host.dma_functions.append(dma)
        for port in range(ports):
            nic = {"via": behind(nic_root, 0), "numa": numa, "ids": "15b3:1023"}
            pf = host.add_pf(f"{own:04x}:03:00.{port}", vfs=vfs, vf_offset=2 + 15 * port, **nic)
            pf.write("vpd", product_data(card))
            host.pair(pf, gpu)
    bluefield = {"via": behind("0016:00:00.0", 0), "numa": 1, **BLUEFIELD_3}
    host.add_card("0016:03", rate=bluefield_rate, **bluefield)
    return host


def nics_on_other_numa_nodes(root, distances=True, vfs=1):
    """Two sockets of two nodes each, with gaps in the numbers. No NIC is on a GPU's node, and the
    first NIC is on the second GPU's socket."""
    host, sockets = Machine(root), {0: 0, 1: 0, 8: 1, 10: 1}
    gpus = [
        host.add_gpu(f"{bus}1:00.0", via=f"{bus}0:01.0", numa=numa)
        for bus, numa in ((1, 0), (2, 8))
    ]
    for gpu, (bus, numa) in zip(reversed(gpus), ((5, 10), (6, 1)), strict=True):
        host.pair(host.add_pf(f"{bus}1:00.0", via=f"{bus}0:01.0", numa=numa, vfs=vfs), gpu)
    for node in sockets if distances else ():
        row = [10 if to == node else 12 if sockets[to] == sockets[node] else 32 for to in sockets]
        host.tree.write(f"sys/devices/system/node/node{node}/distance", " ".join(map(str, row)))
    host.tree.write("sys/devices/system/node/online", "0-1,8,10")
    return host


def four_nics_a_gpu(root, gpus=8, vfs=0):
    """As in AWS's p5.48xlarge. Without VFs the NICs are EFA: no netdev, and no known link layer."""
    host = Machine(root)
    for number in range(gpus):
        bus, numa = 0x44 + 0x11 * number, number // 4
        switch = _switch(bus + 1)
        gpu = host.add_gpu(f"{bus + 15:02x}:00.0", via=switch(4), numa=numa)
        for port in range(4):
            address, place = f"{bus + 11 + port:02x}:00.0", {"via": switch(port), "numa": numa}
            if vfs:
                host.pair(host.add_pf(address, vfs=vfs, **place), gpu)
                continue
            efa = {"ids": "1d0f:efa1", "driver": "efa", "rate": 100, "total_vfs": 0}
            pf = host.add_pf(
                address, netdev=False, rdma=f"rdmap{bus + 11 + port}s0", **efa, **place
            )
            pf.write(f"infiniband/{pf.rdma}/ports/1/link_layer", "Unknown")
            host.pair(pf, gpu)
    return host


def xe9680_bluefield(root, secondary_rate=200):
    """Only BlueField-3, of one device ID. Four switches have secondary cards beside the rail."""
    host = Machine(root)
    layout = [
        (0x16, "1b", "18", "1a", 1),
        (0x38, "3c", "3a", None, 0),
        (0x49, "4b", "4d", None, 0),
        (0x5A, "5c", "5d", "5f", 2),
        (0x98, "9a", "9b", None, 0),
        (0xB8, "bb", "ba", "bc", 2),
        (0xC8, "cd", "ca", "cc", 1),
        (0xD8, "dc", "db", None, 0),
    ]
    for bus, gpu_bus, rail_bus, secondary_bus, ports in layout:
        switch, card = _switch(bus), {"numa": int(bus > 0x80), **BLUEFIELD_3}
        gpu = host.add_gpu(f"{gpu_bus}:00.0", via=switch(0), numa=card["numa"])
        host.pair(host.add_pf(f"{rail_bus}:00.0", via=switch(1), **card), gpu)
        host.add_card(secondary_bus, ports, via=switch(2), rate=secondary_rate, **card)
    return host


def mi300x(root):
    """AMD accelerators behind bridges of their own, with Broadcom NICs. Storage shares a switch."""
    host = Machine(root)
    for number in range(8):
        bus, numa = 0x02 + 0x20 * number, number // 4
        switch = _switch(bus)
        amd = {"ids": "1002:74a1", "pci_class": 0x120000, "numa": numa}
        gpu = host.add_gpu(f"{bus + 6:02x}:00.0", via=_switch(bus + 4, switch(0))(0), **amd)
        nic = {"ids": "14e4:1760", "driver": "bnxt_en", "rdma": f"bnxt_re{number}", "numa": numa}
        host.pair(host.add_pf(f"{bus + 7:02x}:00.0", via=switch(1), **nic), gpu)
        if number % 4 == 0:
            host.add_card(f"{bus + 2:02x}", via=switch(2), numa=numa, ids="15b3:101d", rate=100)
    return host


def _card_for_each_gpu(root, second_port):
    host = Machine(root)
    for number in range(4):
        bus = 0x10 + 0x20 * number
        switch = _switch(bus)
        gpu = host.add_gpu(f"{bus + 2:02x}:00.0", via=switch(0))
        first, second = host.add_card(f"{bus + 3:02x}", via=switch(1), rate=200)
        second.set_port(second_port)
        host.pair(first, gpu)
        if second_port == "ACTIVE":
            host.pair(second, gpu)
    return host


def dual_port_rails(root):
    return _card_for_each_gpu(root, "ACTIVE")


def second_ports_uncabled(root):
    return _card_for_each_gpu(root, "DOWN")


def two_gpus_two_nics_a_switch(root):
    """As in GKE's a4-highgpu-8g: the tree cannot say which of the two NICs is whose."""
    host = Machine(root)
    for number in range(4):
        bus, numa = 0x10 + 0x20 * number, number // 2
        switch = _switch(bus)
        for side in (0, 1):
            gpu = host.add_gpu(f"{bus + 2 + side:02x}:00.0", via=switch(side), numa=numa)
            host.pair(
                host.add_pf(f"{bus + 4 + side:02x}:00.0", via=switch(2 + side), numa=numa), gpu
            )
    return host


def two_gpus_one_nic_a_switch(root):
    """As in a DGX-1. The NICs' addresses run against the GPUs'."""
    host = Machine(root)
    for number in range(4):
        bus = 0x10 + 0x10 * number
        switch = _switch(bus)
        gpus = [host.add_gpu(f"{bus + 2 + side:02x}:00.0", via=switch(side)) for side in (0, 1)]
        host.pair(host.add_pf(f"{0xF0 - bus:02x}:00.0", via=switch(2), **INFINIBAND), *gpus)
    return host


def cascade(root):
    """Below one switch: a GPU nearer to storage than to its rail, and one whose rail is older."""
    host, top = Machine(root), _switch(0x11)
    first, second = _switch(0x13, top(0)), _switch(0x23, top(1))
    host.add_pf("16:00.0", via=first(1), ids="15b3:101d", rate=100)
    host.pair(host.add_pf("30:00.0", via=top(2)), host.add_gpu("15:00.0", via=first(0)))
    older = host.add_pf("26:00.0", via=second(1), **CONNECTX_6)
    host.pair(older, host.add_gpu("25:00.0", via=second(0)))
    return host


def asus_esc8000a(root):
    """No switches: VGA-class GPUs with audio functions, and a dual-port card for each socket."""
    host = Machine(root)
    host.add_device("63:00.0", "1a03:2000", 0x030000, via="60:05.2/62:00.0")
    for numa, (nic_bus, gpu_buses) in enumerate([(0x21, (0x01, 0x41)), (0x81, (0xC1, 0xE1))]):
        card = host.add_card(f"{nic_bus:02x}", via=f"{nic_bus - 1:02x}:03.1", numa=numa, rate=200)
        for pf, bus in zip(card, gpu_buses, strict=True):
            place = {"via": f"{bus - 1:02x}:01.1", "numa": numa}
            host.pair(
                pf, host.add_gpu(f"{bus:02x}:00.0", ids="10de:26b1", pci_class=0x030000, **place)
            )
            host.add_device(f"{bus:02x}:00.1", "10de:22ba", 0x040300, **place)
    return host


def vmbus(address):
    """The `via` of a device in a Hyper-V guest: a root bus of its own below a GUID."""
    guid = uuid.uuid5(uuid.NAMESPACE_OID, address)
    root_bus = f"pci{split_address(address)[0]:04x}:00"
    return f"LNXSYSTM:00/LNXSYBUS:00/ACPI0004:00/VMBUS:00/{guid}/{root_bus}"


def azure_guest(root, numa_nodes=(0, 0, 0, 0, 1, 1, 1, 1)):
    """Eight InfiniBand VFs whose PFs are hidden, and a slower Ethernet VF that is no rail."""
    host = Machine(root)
    for number, domain in enumerate((0x1, 0x2, 0x3, 0x8, 0x9, 0xA, 0xB, 0xC)):
        gpu_at, nic_at = f"{domain:04x}:00:00.0", f"{0x101 + number:04x}:00:00.0"
        numa = numa_nodes[number]
        gpu = host.add_gpu(gpu_at, via=vmbus(gpu_at), numa=numa)
        vf = {"ids": "15b3:101e", "total_vfs": 0, "numa": numa, **INFINIBAND}
        host.pair(host.add_pf(nic_at, via=vmbus(nic_at), **vf), gpu)
    ethernet = {"ids": "15b3:1016", "total_vfs": 0, "rate": 40, "numa": numa_nodes[0]}
    host.add_pf("c941:00:02.0", via=vmbus("c941:00:02.0"), **ethernet)
    return host


def guest_without_numa(root):
    return azure_guest(root, numa_nodes=[-1] * 8)


def flat_guest(root):
    """Everything on one root bus, where only the NUMA nodes differ."""
    host = Machine(root)
    gpus = [host.add_gpu(f"00:{slot:02x}.0", numa=slot % 2) for slot in range(4, 8)]
    nics = [
        host.add_pf(f"00:{slot:02x}.0", ids="15b3:101e", total_vfs=0, numa=int(slot < 10))
        for slot in range(8, 12)
    ]
    for gpu, nic in zip(gpus, (2, 0, 3, 1), strict=True):
        host.pair(nics[nic], gpu)
    return host


def _power(root, ports):
    """No NIC shares a PCI domain with a GPU, and the second socket is NUMA node 8."""
    host = Machine(root)
    for numa, first in ((0, 0x01), (8, 0x31)):
        card = {"via": f"{first:04x}:00:00.0", "numa": numa, "rate": 100, **INFINIBAND}
        pfs = host.add_card(f"{first:04x}:01", ports, **card)
        gpus = [
            host.add_gpu(f"{domain:04x}:01:00.0", via=f"{domain:04x}:00:00.0", numa=numa)
            for domain in (first + 1, first + 2)
        ]
        for port, pf in enumerate(pfs):
            host.pair(pf, *gpus[port::ports])
    return host


def power8(root):
    return _power(root, 1)


def power9(root):
    return _power(root, 2)


def one_old_card_for_both_sockets(root):
    """A ConnectX-2 with the PCI class of InfiniBand, not of a NIC, and a server's own display."""
    host = Machine(root)
    host.add_device("01:03.0", "1002:515e", 0x030000, via="00:1e.0")
    card = {"ids": "15b3:6746", "driver": "mlx4_core", "rdma": "mlx4_0", "pci_class": 0x0C0600}
    pf = host.add_pf("03:00.0", via="00:02.0", rate=40, total_vfs=0, **card, **INFINIBAND)
    places = (("04", "00:03.0", 0), ("21", "20:02.0", 1), ("22", "20:03.0", 1))
    host.pair(pf, *(host.add_gpu(f"{bus}:00.0", via=via, numa=numa) for bus, via, numa in places))
    return host


def efa_beside_nvlink_managers(root):
    """As in AWS's p6-b200: one switch also has the slow ConnectX-7 functions of the NVSwitches."""
    host = Machine(root)
    efa = {"ids": "1d0f:efa3", "driver": "efa", "netdev": False, "total_vfs": 0}
    for numa, bus in enumerate((0x20, 0x40)):
        port = _switch(bus)
        host.add_plain_nic(f"{bus + 2:02x}:00.0", via=port(0), numa=numa, ids="1d0f:ec20")
        for n in (0, 1):
            place = {"via": port(1 + n), "numa": numa}
            pf = host.add_pf(f"{bus + 5 + n:02x}:00.0", rdma=f"efa_{2 * numa + n}", **place, **efa)
            host.pair(pf, host.add_gpu(f"{bus + 7 + n:02x}:00.0", via=port(3 + n), numa=numa))
    for n in (0, 1):
        host.add_pf(
            f"{0x43 + n:02x}:00.0", via=_switch(0x40)(5 + n), numa=1, rate=100, **INFINIBAND
        )
    return host
