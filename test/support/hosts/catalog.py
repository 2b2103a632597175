"""Named hosts. Addresses, IDs and layouts of the real ones come from public captures.

Each takes the root directory, and Host's keyword arguments (exclusive=True). Where there are rails,
`host.rails` has their PFs in rail order.
"""

from hosts.host import Host
from hosts.pci import behind

__all__ = [
    "bond_across_cards",
    "bond_beside_down_ports",
    "dell_xe9680",
    "ib_40_vfs",
    "no_rdma",
    "plane_host",
    "rail_host",
    "socket_direct",
    "two_bonds",
]


def rail_host(root, *, rails=2, vfs=0, link="ether", gpus=True, total_vfs=None, **options):
    """Up to 8 switches, each with a GPU and a PF; the second half is on NUMA node 1.

    Rail n (from 1) has the PF ens<n>f0np0 (ibs<n>f0) at bus 0x1c*n+4, whose RDMA device is
    mlx5_<n-1>, and VFs ens<n>f0v<i>. link may be a list, one for each rail.
    rails=8, vfs=127 gives 1,016 VFs.
    """
    host = Host(root, **options)
    for rail in range(1, rails + 1):
        bus, numa = 0x1C * rail, int(rail > (rails + 1) // 2)
        port = f"{bus:02x}:01.0"
        kind = link if isinstance(link, str) else link[rail - 1]
        if gpus:
            host.add_gpu(f"{bus + 3:02x}:00.0", via=behind(port, 0), numa=numa)
        host.add_pf(
            f"{bus + 4:02x}:00.0",
            via=behind(port, 1),
            numa=numa,
            link=kind,
            netdev=f"ens{rail}f0np0" if kind == "ether" else f"ibs{rail}f0",
            total_vfs=max(vfs, 16) if total_vfs is None else total_vfs,
        )
    return _with_rails(host, list(host.pfs), vfs)


def plane_host(root, *, rails=8, planes=2, vfs=0, multiport=False, **options):
    """A GPU and a ConnectX-8 on each of up to 8 switches. Each plane is a PCI function of the card.

    `host.planes[r][p]` is the PF r<r>p<p> (both from 0), with VFs r<r>p<p>v<i>, and
    `host.rail_list(**keys)` gives the config's "rails", named "0", "1", ... With multiport, as
    after esw_multiport=true, only a card's first PF has an RDMA device and VFs.
    """
    host = Host(root, **options)
    host.planes = []
    for rail in range(rails):
        bus, numa = 0x1C * (rail + 1), int(rail >= (rails + 1) // 2)
        port = f"{bus:02x}:01.0"
        host.add_gpu(f"{bus + 3:02x}:00.0", via=behind(port, 0), numa=numa)
        card = {"via": behind(port, 1), "numa": numa, "ids": "15b3:1023", "rate": 800 // planes}
        host.planes.append(
            [
                host.add_pf(
                    f"{bus + 4:02x}:00.{plane}",
                    netdev=f"r{rail}p{plane}",
                    rdma=False if multiport and plane else None,
                    vf_offset=8 + 15 * plane,
                    **card,
                )
                for plane in range(planes)
            ]
        )

    def rail_list(**keys):
        return [
            {"name": str(rail), "planes": [{"selectors": {"pfNames": [pf.netdev]}} for pf in pfs]}
            | keys
            for rail, pfs in enumerate(host.planes)
        ]

    _with_rails(host, [pf for pf in host.pfs if pf.rdma], vfs)
    host.rails, host.rail_list = [pfs[0] for pfs in host.planes], rail_list
    return host


def dell_xe9680(root, *, vfs=0, link="ether", **options):
    """8 H100 and 8 ConnectX-7. Two dual-port ConnectX-6 Dx (`storage`) are as near to two GPUs."""
    host = Host(root, **options)
    for function in (0, 1):
        host.add_plain_nic(f"01:00.{function}", via="00:0c.0", netdev=f"eno{8303 + 100 * function}")
    host.add_device("03:00.0", "102b:0536", 0x030000, via="00:0e.0/02:00.0")
    for number in range(4):
        via = behind("80:01.0", number)
        host.add_device(f"{0x83 + number:02x}:00.0", "10de:22a3", 0x068000, via=via, numa=1)
    rails, host.storage = [], []
    for bus in (0x15, 0x37, 0x48, 0x59, 0x97, 0xB7, 0xC7, 0xD7):
        port, numa = f"{bus:02x}:01.0", int(bus > 0x80)
        host.add_gpu(f"{bus + 4:02x}:00.0", via=behind(port, 1), numa=numa)
        rails.append(host.add_pf(f"{bus + 5:02x}:00.0", via=behind(port, 2), numa=numa, link=link))
        if bus in (0x15, 0x97):
            card = {"via": behind(port, 3), "numa": numa, "ids": "15b3:101d", "rate": 100}
            host.storage += _dual_port(host, f"{bus + 6:02x}", **card)
    for pf in host.storage:
        pf.set_pcie(4, 16, 4, 16)
    return _with_rails(host, rails, vfs)


def ib_40_vfs(root, **options):
    """A dual-port InfiniBand ConnectX-5 with 20 VFs on each PF, in one range of addresses."""
    host = Host(root, **options)
    card = {"via": "5d:00.0", "ids": "15b3:1017", "link": "infiniband", "rate": 100}
    for function, offset in enumerate((2, 21)):
        sriov = {"total_vfs": 20, "vf_offset": offset, "vf_device": "1018"}
        host.add_pf(f"5e:00.{function}", netdev=f"ib{function}", **card, **sriov)
    return _with_rails(host, list(host.pfs), 20)


def two_bonds(root, **options):
    """Two cards, each a RoCE bond in hardware: function .1 has no RDMA device."""
    host = Host(root, **options)
    for numa, (bus, port, ids) in enumerate([("18", "17", "1015"), ("d8", "d7", "101d")]):
        members = _dual_port(host, bus, via=f"{port}:00.0", numa=numa, ids=f"15b3:{ids}", rate=25)
        host.add_bond(f"bond{numa}", members)
    return _with_rails(host, host.pfs[::2], 0)


def bond_beside_down_ports(root, **options):
    """mlx5_bond_0, and a ConnectX-5 whose mlx5_2 and mlx5_3 are down."""
    host = _two_cards(root, "DOWN", options)
    host.add_bond("bond0", host.pfs[:2])
    return host


def bond_across_cards(root, **options):
    """One Linux bond over four ports of two cards, which all keep their RDMA devices."""
    host = _two_cards(root, "ACTIVE", options)
    host.add_bond("bond0", host.pfs, lag=False)
    return host


def socket_direct(root, **options):
    """One ConnectX-6 seen from both sockets, and a ConnectX-5 with a port of each link type."""
    host = Host(root, **options)
    card = {"ids": "15b3:101b", "link": "infiniband", "rate": 200}
    _dual_port(host, "04", via="00:02.0", **card)[1].set_port("DOWN")
    for function, link in enumerate(("infiniband", "ether")):
        host.add_pf(f"05:00.{function}", via="00:03.0", ids="15b3:1017", link=link, rate=100)
    _dual_port(host, "82", via="80:02.0", numa=1, **card)[1].set_port("DOWN")
    return host


def no_rdma(root):
    """A plain NIC, and a kernel with no RDMA."""
    host = Host(root, rdma=False)
    host.add_plain_nic("01:00.0", via="00:1c.0", netdev="eno1")
    return host


def _dual_port(host, bus, **card):
    return [host.add_pf(f"{bus}:00.{n}", vf_offset=2 + 15 * n, **card) for n in (0, 1)]


def _two_cards(root, second_state, options):
    host = Host(root, **options)
    _dual_port(host, "03", via="00:02.0", ids="15b3:101d", rate=25)
    _dual_port(host, "07", via="00:03.0", ids="15b3:1017", rate=25, state=second_state)
    return host


def _with_rails(host, rails, vfs):
    """VFs come after every PF has its name, as on a real host."""
    host.rails = rails
    for pf in rails:
        pf.set_num_vfs(vfs)
    return host
