"""Hosts rebuilt from other people's captures, which lie outside the project in ../shared/hardware.

The captures give the PCI tree. What they lack, such as port rates, is filled in by model.
"""

import os
import re
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest

from hosts.host import Host
from hosts.machines import vmbus
from hosts.pci import full_address, split_address

CAPTURES = Path(os.environ.get("RDMA_CAPTURES", Path(__file__).parents[4] / "shared/hardware"))
OPENFABRICS = ("3", "48")  # hwloc's type of an RDMA device, before and from format 3
RATES = {"1021": 400, "101e": 400, "101c": 200, "101b": 200, "efa3": 400, "6746": 40}


def capture(name):
    """Its path. Skips the test where the captures are absent."""
    if not CAPTURES.is_dir():
        pytest.skip(f"no hardware captures at {CAPTURES}; RDMA_CAPTURES names another folder")
    return CAPTURES / name


def _add(host, address, ids, pci_class, via, numa, rdma, **more):
    if pci_class >> 16 == 0x02 or pci_class >> 8 == 0x0C06:
        link = "ether" if pci_class == 0x020000 else "infiniband"
        nic = {"link": link, "rate": RATES.get(ids[5:], 100), "pci_class": pci_class, **more}
        return host.add_pf(address, via=via, numa=numa, ids=ids, rdma=rdma, **nic)
    return host.add_device(address, ids, pci_class, via=via, numa=numa)


def from_hwloc(root, name):
    host = Host(root)

    def walk(element, via, numa):
        nearby = (element, *element.iterfind("object"))
        nodes = [each for each in nearby if each.get("type") == "NUMANode"]
        numa = int(nodes[0].get("os_index")) if nodes else numa
        address = element.get("pci_busid")
        if element.get("type") == "PCIDev":
            pci_class, ids = re.match(r"(\w+) \[(\w+:\w+)", element.get("pci_type")).groups()
            rdma = [each.get("name") for each in element if each.get("osdev_type") in OPENFABRICS]
            place = ("/".join(via), numa, rdma[0] if rdma else False)
            device = _add(host, address, ids, int(pci_class, 16) << 8, *place)
            if ids == "15b3:1021" and float(element.get("pci_link_speed")) < 4:
                device.set_port("ACTIVE", rate=100)  # what two lanes go with
        for child in element.iterfind("object"):
            walk(child, [*via, address] if address else via, numa)

    walk(ElementTree.parse(capture(name)).getroot(), [], -1)
    return host


def from_lspci(root, name):
    """From `lspci -vvv`, which has names in place of IDs."""
    known = {
        "3D controller: NVIDIA": ("10de:2330", 0x030200),
        "Bridge: NVIDIA": ("10de:22a3", 0x068000),
        "VGA compatible controller: Matrox": ("102b:0536", 0x030000),
        "[ConnectX-7]": ("15b3:1021", 0x020000),
        "[ConnectX-6 Dx]": ("15b3:101d", 0x020000),
    }
    host, leads_to = Host(root), {}
    for entry in capture(name).read_text().split("\n\n"):
        if not entry.strip():
            continue
        address, title = entry.splitlines()[0].split(" ", 1)
        via = leads_to.get(split_address(address)[1], [])
        if secondary := re.search(r"secondary=(\w+)", entry):
            leads_to[int(secondary[1], 16)] = [*via, address]
        for words, (ids, pci_class) in known.items():
            if words in title:
                numa = int(re.search(r"NUMA node: (\d+)", entry)[1])
                _add(host, address, ids, pci_class, "/".join(via), numa, None)
    return host


def from_nccl(root, path, *, hidden):
    """The machine that a topology file describes. With `hidden`, sysfs shows no tree and no NUMA.

    Otherwise each switch gets back the root port and downstream ports that the format drops.
    """
    host, spare = Host(root), iter(range(256))

    def port():
        return f"eeee:{next(spare):02x}:00.0"

    def walk(element, via, numa):
        address, pci_class = full_address(element.get("busid")), int(element.get("class"), 16)
        via = [*via, port()]
        if pci_class >> 8 == 0x0604:
            for child in element.iterfind("pci"):
                walk(child, [*via, address], numa)
            return
        is_nic = pci_class >> 16 == 0x02
        ids = "15b3:101e" if is_nic else "10de:2330" if pci_class == 0x030200 else "1002:74a1"
        for function in range(max(1, len(element.findall("nic/net")))):
            place = (vmbus(address), -1) if hidden else ("/".join(via), numa)
            _add(host, f"{address[:-1]}{function}", ids, pci_class, *place, None, total_vfs=0)

    for cpu in ElementTree.parse(path).iterfind("cpu"):
        for element in cpu.iterfind("pci"):
            walk(element, [], int(cpu.get("numaid")))
    return host
