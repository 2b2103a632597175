"""Topology files of our own writing, in the shapes that cloud providers publish.

captures.from_nccl() builds the machine that one describes. Each shape has half of its devices on
each of two NUMA nodes, and comes with its rails, as the tests of discovery spell them.
"""

NVIDIA, AMD, DISPLAY = "0x030200", "0x120000", "0x038000"
ETHERNET, INFINIBAND, BRIDGE = "0x020000", "0x020700", "0x060400"


def pci(address, pci_class, *inside):
    speed = 'link_speed="32.0 GT/s PCIe" link_width="16"'
    return f'<pci busid="{address}" class="{pci_class}" {speed}>{"".join(inside)}</pci>\n'


def bus(number):
    return f"0000:{number:02x}:00.0"


def domain(number):
    return f"{number:04x}:00:00.0"


def gpu(address, pci_class=NVIDIA):
    return pci(address, pci_class, '<gpu dev="0"><nvlink target="0000:fe:00.0" count="4"/></gpu>')


def nic(address, pci_class=INFINIBAND, ports=0):
    nets = "".join(f'<net name="mlx5_{port}" speed="400000"/>' for port in range(ports))
    return pci(address, pci_class, f"<nic>{nets}</nic>" * bool(ports))


def switch(address, *inside):
    return pci(address, BRIDGE, *inside)


def invented_switch(number, *inside):
    """One that the guest does not have."""
    return switch(f"ffff:ff:{number:02x}.0", "<!-- not in sysfs -->", *inside)


def system(on_node):
    cpus = (f'<cpu numaid="{n}" arch="x86_64">\n{"".join(on_node(n))}</cpu>\n' for n in (0, 1))
    return f'<system version="1">\n{"".join(cpus)}</system>\n'


def _a_pair_a_switch(node):
    for n in (2 * node + 1, 2 * node + 2):
        yield invented_switch(n, gpu(domain(n)), nic(domain(0x205 - n)))


def _slots_of_one_bus(node):
    for slot in (1, 2):
        gpu_at, nic_at = (f"{node + 4:04x}:00:{each:02x}.0" for each in (slot, slot + 16))
        yield invented_switch(2 * node + slot, gpu(gpu_at), nic(nic_at))


def _two_pairs_a_switch(node):
    first = 0x40 - 0x20 * node
    devices = [gpu(bus(first + 6)), nic(bus(first + 4), ETHERNET)]
    yield switch(bus(first), *devices, gpu(bus(first + 5)), nic(bus(first + 7), ETHERNET))


def _one_nic_for_all(node):
    yield from (gpu(domain(2 * node + n)) for n in (1, 2))
    yield from [nic(domain(0x201))] * (node == 0)


def _two_ports_on_a_switch_of_their_own(node):
    first = 0x20 + 0x20 * node
    card = switch(bus(first + 1), nic(bus(first + 2), ETHERNET, ports=2))
    yield switch(bus(first), switch(bus(first + 3), gpu(bus(first + 4))), card)


def _accelerators_below_their_own_bridges(node):
    for first in (0x20 + 0x20 * node, 0x30 + 0x20 * node):
        package = switch(bus(first + 2), switch(bus(first + 3), gpu(bus(first + 4), AMD)))
        yield switch(bus(first), package, nic(bus(first + 1), ports=1))


def _no_switches_and_no_order(node):
    first = 0x100 + 0x100 * node
    yield from (gpu(domain(first + n), AMD) for n in (4, 2))
    yield from (nic(domain(first + n), ports=1) for n in (1, 3))


def _two_gpus_a_nic(node):
    yield from (gpu(domain(0x10 * n + node), DISPLAY) for n in (4, 1, 3, 2))
    yield from (nic(domain(0x100 * n + node), ports=1) for n in (2, 1))


SHAPES = {
    "a pair a switch": (_a_pair_a_switch, "0001=0204 0002=0203 0003=0202 0004=0201"),
    "slots of one bus": (
        _slots_of_one_bus,
        "0004:01=0004:11 0004:02=0004:12 0005:01=0005:11 0005:02=0005:12",
    ),
    "two pairs a switch": (_two_pairs_a_switch, "25=24? 26=27? 45=44? 46=47?"),
    "one NIC for all": (_one_nic_for_all, "0001,0002,0003,0004=0201"),
    "two ports": (_two_ports_on_a_switch_of_their_own, "24=22? 24=22.1? 44=42? 44=42.1?"),
    "accelerators": (_accelerators_below_their_own_bridges, "24=21 34=31 44=41 54=51"),
    "no switches": (_no_switches_and_no_order, "0102=0101? 0104=0103? 0202=0201? 0204=0203?"),
    "two GPUs a NIC": (
        _two_gpus_a_nic,
        "0010,0020=0100? 0011,0021=0101? 0030,0040=0200? 0031,0041=0201?",
    ),
}
