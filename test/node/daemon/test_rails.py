"""Rail discovery, listed rails and topology files, as `inspect --json` shows them."""

import re
from pathlib import Path

import pytest

import hosts
from hosts import captures, layouts, machines

DOCS = Path(__file__).parents[3] / "docs/reference/rails.md"
POOLS = [{"resourceName": "rdma/all", "mode": "shared"}]


def short(address):
    """ "0000:1a:00.0" gives "1a"; "0101:00:00.0" gives "0101"; "0000:1a:00.1" gives "1a.1"."""
    domain, bus, slot, function = re.split("[:.]", address)
    name = bus if domain == "0000" else domain
    return name + (f":{slot}" if slot != "00" else "") + (f".{function}" if function != "0" else "")


def pairing(rails):
    """Such as "19=1a 3b,3c=3d?": each rail's GPUs and its PF, with "?" for a tie."""
    assert [rail["name"] for rail in rails] == [str(n + 1) for n in range(len(rails))]
    return " ".join(
        f"{','.join(map(short, rail['gpus']))}={short(rail['pf'])}{'?' * ('tie' in rail)}"
        for rail in rails
    )


def expected_pairs(host):
    return [(pf.address, [gpu.address for gpu in gpus]) for pf, gpus in host.pairs]


def found_pairs(rails):
    return [(rail["pf"], rail["gpus"]) for rail in rails]


DELL = "19=1a 3b=3c 4c=4d 5d=5e 9b=9c bb=bc cb=cc db=dc"


@pytest.mark.parametrize(
    ("build", "name", "expected"),
    [
        (captures.from_lspci, "gpud/lspci-vvv", DELL),
        (
            captures.from_hwloc,
            "mpibind/coral-lassen.xml",
            "0004=0003? 0004=0003.1? 0035=0033? 0035=0033.1?",
        ),
        (captures.from_hwloc, "mpibind/coral-ea-hwloc1.xml", "0002,0003=01 0006,0007=0004"),
        (captures.from_hwloc, "mpibind/cts1-pascal.xml", "04,07=08"),
        (captures.from_hwloc, "hwloc/24em64t-2n6c2t-pci.xml", "06,11,14=05"),
        (
            captures.from_hwloc,
            "nixl/p6-b200.48xl-topo.xml",
            "51=4f? 52=50? 62=60? 63=61? 75=71? 76=72? 86=84? 87=85?",
        ),
    ],
)
def test_captured_hosts_with_every_bridge(node, build, name, expected):
    node.build(build, name=name)
    assert pairing(node.inspect()["rails"]) == expected


def in_order(gpus, nics, mark=""):
    return " ".join(f"{g}={n}{mark}" for g, n in zip(gpus.split(), nics.split(), strict=True))


AZURE_NICS = "0101 0102 0103 0104 0105 0106 0107 0108"
OCI_H100 = " ".join(
    f"{gpu}={nic}? {gpu}={nic}.1?"
    for gpu, nic in zip(
        "0f 2d 44 5b 89 a8 c0 d8".split(), "0c 2a 41 58 86 a5 bd d5".split(), strict=True
    )
)
TOPOLOGY_FILES = {
    "azure/ndv5-topo.xml": in_order("0001 0002 0003 0008 0009 000a 000b 000c", AZURE_NICS),
    "azure/ndv4-topo.xml": in_order("0001 0002 0003 0004 000b 000c 000d 000e", AZURE_NICS, "?"),
    "azure/ndv2-topo.xml": "0001,0002,0003,0004,0005,0006,0007,0008=0101",
    "crusoe/b300-288gb-sxm-ib-cloud-hypervisor.xml": " ".join(
        f"{domain}:{slot:02x}={domain}:{slot + 8:02x}"
        for domain in ("0002", "0003")
        for slot in (1, 2, 3, 4)
    ),
    "nebius/nccl-topo-h100-v1.xml": in_order("8d 91 95 99 ab af b3 b7", "8c 90 94 98 aa ae b2 b6"),
    "oci/H100-topology.xml": OCI_H100,
    "oci/H100-topology-kubernetes.xml": OCI_H100,
    "oci/topo-flattened.xml": in_order("0f 15 51 54 8d 92 d6 da", "0c 16 48 4c 8a 94 c3 d1", "?"),
    "oci/topo-flattened-b4.xml": in_order(
        "0f 15 50 53 8c 91 d6 da", "0c 16 47 4b 89 93 c3 d1", "?"
    ),
    "rccl/topo_8p_940.xml": in_order("0c 15 1e 69 9f af bf df", "07 10 19 64 9a aa ba da"),
    "rccl/topo_8p_940vm.xml": in_order(
        "0011 0021 0031 0041 0051 0061 0071 0081", "0010 0020 0030 0040 0050 0060 0070 0080", "?"
    ),
    "rccl/topo_16p1h_vm.xml": in_order(
        "0b40,11d1 0bd7,12de 0be8,820c 2460,e33f 2589,258d 3436,d2a8 c77c,fb49 ef87,fa78",
        "93b7 889c 6738 3146 f9dd c7ca 982d c41e",
        "?",
    ),
}


BOTH_WAYS = pytest.mark.parametrize("hidden", [False, True], ids=["from sysfs", "from the file"])


def pairing_of_file(node, path, hidden):
    node.build(captures.from_nccl, path=path, hidden=hidden)
    if hidden:
        node.write_config({"topologyFile": str(path), "pools": POOLS})
    return pairing(node.inspect()["rails"])


@pytest.mark.parametrize("name", TOPOLOGY_FILES)
@BOTH_WAYS
def test_providers_topologies(node, name, hidden):
    assert pairing_of_file(node, captures.capture(name), hidden) == TOPOLOGY_FILES[name]


@pytest.mark.parametrize("name", layouts.SHAPES)
@BOTH_WAYS
def test_the_shapes_of_providers_topologies(node, tmp_path, name, hidden):
    on_node, expected = layouts.SHAPES[name]
    (tmp_path / "topology.xml").write_text(layouts.system(on_node))
    assert pairing_of_file(node, tmp_path / "topology.xml", hidden) == expected


@pytest.mark.parametrize(
    ("build", "tie"),
    [
        (machines.dgx_a100, True),
        (machines.dgx_h100, False),
        (machines.dgx_b200, False),
        (machines.gb200, True),
        (machines.gb300, True),
        (machines.xe9680_bluefield, False),
        (machines.mi300x, False),
        (machines.dual_port_rails, True),
        (machines.second_ports_uncabled, False),
        (machines.two_gpus_two_nics_a_switch, True),
        (machines.two_gpus_one_nic_a_switch, False),
        (machines.cascade, False),
        (machines.asus_esc8000a, True),
        (machines.azure_guest, True),
        (machines.guest_without_numa, True),
        (machines.flat_guest, True),
        (machines.power8, False),
        (machines.power9, True),
        (machines.one_old_card_for_both_sockets, False),
        (machines.efa_beside_nvlink_managers, True),
    ],
)
def test_other_machines(node, build, tie):
    host = node.build(build)
    rails = node.inspect()["rails"]
    assert found_pairs(rails) == expected_pairs(host)
    assert {"tie" in rail for rail in rails} == {tie}


def test_secondary_cards_as_fast_as_the_rails_are_a_tie(node):
    host = node.build(machines.xe9680_bluefield, secondary_rate=400)
    rails = node.inspect()["rails"]
    assert found_pairs(rails) == expected_pairs(host)
    assert [rail["name"] for rail in rails if "tie" in rail] == ["1", "4", "6", "7"]
    assert "0000:18:00.0, 0000:1a:00.0" in rails[0]["tie"]


def test_dead_rails_keep_their_places_on_a_first_look(node):
    host = node.build(hosts.dell_xe9680)
    host.rails[0].set_port("DOWN")
    host.rails[4].unbind()
    assert pairing(node.inspect()["rails"]) == DELL
    for pf in host.rails:
        pf.set_port("DOWN")
    assert pairing(node.inspect()["rails"]).replace("?", "") == DELL


def test_names_outlast_a_restart_with_a_card_gone(node):
    host = node.build(hosts.dell_xe9680, vfs=1)
    node.start().wait_for("nvidia.com/sriovlegacy", healthy=8)
    host.rails[0].remove()
    node.restart_daemon()
    node.kubelet.wait_for("nvidia.com/sriovlegacy", healthy=7)
    rails = node.inspect()["rails"]
    assert pairing(rails) == DELL
    assert rails[0]["problem"] == "0000:1a:00.0 is no longer on the PCI bus"
    assert "fail    port              rail 1 (0000:1a:00.0)" in node.command("doctor").stdout


def test_a_dead_port_brings_no_rate_from_its_earlier_link_type(node):
    host = node.build(machines.dual_port_rails)
    node.start()
    node.wait_until_ready()
    assert node.daemon.stop() == 0
    for pf in host.pfs:
        path = f"infiniband/{pf.rdma}/ports/1/link_layer"
        pf.write(path, "Ethernet" if pf.link == "infiniband" else "InfiniBand")
        pf.set_port("ACTIVE", rate=100)
    host.pfs[0].set_port("DOWN")
    assert found_pairs(node.inspect()["rails"]) == expected_pairs(host)


def test_a_slow_nic_is_a_rail_until_the_host_uses_it(node, sandbox):
    host = node.build(links=True)
    for numa, bus in enumerate((0x10, 0x90)):
        host.add_gpu(f"{bus + 1:02x}:00.0", via=f"{bus:02x}:01.0", numa=numa)
    host.add_pf("21:00.0", via="20:01.0", numa=0)
    slow = host.add_pf("a1:00.0", via="a0:01.0", numa=1, ids="15b3:101f", rate=25)
    assert pairing(node.inspect()["rails"]) == "11=21 91=a1"
    sandbox.ip(f"route add default dev {slow.netdev}")
    assert pairing(node.inspect()["rails"]) == "11,91=21"


def test_without_gpus_every_rdma_pf_is_a_rail(node):
    node.build(hosts.socket_direct)
    assert pairing(node.inspect()["rails"]) == "=04 =04.1 =05 =05.1 =82 =82.1"
    node.build(hosts.two_bonds)
    assert pairing(node.inspect()["rails"]) == "=18 =d8"
    host = node.build(machines.dgx_b200)
    for gpu in host.gpus:
        gpu.remove()
    rails = {rail["pf"] for rail in node.inspect()["rails"]}
    assert rails == {pf.address for pf in host.pfs if pf not in host.nvlink_managers}


def test_distances(node):
    host = node.build()
    switch = hosts.behind("15:01.0", 0)
    host.add_gpu("19:00.0", via=switch)
    host.add_pf("1a:00.0", via=hosts.behind("15:01.0", 1))
    host.add_pf("1d:00.0", via=f"{hosts.behind('15:01.0', 2)}/1b:00.0/1c:00.0")
    host.add_pf("20:00.0", via="15:02.0")
    host.add_pf("38:00.0", via="37:01.0")
    host.add_pf("98:00.0", via="97:01.0", numa=1)
    node.write_config(
        {"rails": [listed(str(n), pf) for n, pf in enumerate(host.pfs)], "pools": POOLS}
    )
    distances = node.inspect()["gpus"][0]["distances"]
    assert [distances[pf.address] for pf in host.pfs] == ["PIX", "PXB", "PHB", "NODE", "SYS"]


def listed(name, pf, **more):
    return {"name": name, "selectors": {"pfNames": [pf.netdev]}, **more}


def test_listed_rails_take_only_their_own_gpus(node):
    host = node.build(hosts.dell_xe9680)
    rails = [
        listed("b", host.rails[1]),
        listed("a", host.storage[0], gpus=["00000000:DB:00.0", "19:00.0"]),
        {"name": "c", "selectors": {"pfNames": ["nothing0"]}},
    ]
    node.write_config({"rails": rails, "pools": POOLS})
    second, first, absent = node.inspect()["rails"]
    assert (second["name"], second["gpus"]) == ("b", ["0000:3b:00.0"])
    assert (first["pf"], first["gpus"]) == ("0000:1b:00.0", ["0000:19:00.0", "0000:db:00.0"])
    assert absent["problem"] == "no PF matches its selectors"


def test_a_listed_rail_is_on_the_port_that_it_names(node):
    pf = node.build().add_pf("13:00.0", link=["infiniband"] * 2, netdev="ib0")
    rails = [{"name": "1", "selectors": {"pfNames": [pf.netdevs[1].name]}}]
    node.write_config({"rails": rails, "pools": POOLS})
    assert node.inspect()["rails"][0]["port"] == 2


@pytest.mark.parametrize(
    ("selectors", "words"),
    [
        ([{"vendors": ["15b3"]}], 'rail "1": a rail is one PF, but its selectors match 2'),
        (
            [{"pfNames": ["ens1f0np0"]}, {"rdmaDevices": ["mlx5_0"]}],
            'rails "1" and "2" are both on PF 0000:20:00.0',
        ),
    ],
)
def test_bad_rails_are_refused_by_name(node, selectors, words):
    node.build(hosts.rail_host, vfs=1)
    rails = [{"name": str(n), "selectors": each} for n, each in enumerate(selectors, 1)]
    node.write_config({"rails": rails, "pools": POOLS})
    done = node.command("inspect")
    assert done.returncode != 0 and words in done.stderr + done.stdout


def test_a_bad_topology_file_is_named_with_its_line(node, sandbox):
    node.build(hosts.rail_host)
    path = sandbox.scratch / "topology.xml"
    path.write_text('<system>\n<pci busid="mlx5_0"/></system>')
    node.write_config({"topologyFile": str(path), "pools": POOLS})
    done = node.command("inspect")
    assert done.returncode != 0
    assert f'{path}: line 2: <pci> has busid "mlx5_0"' in done.stderr + done.stdout


def examples(language, page=DOCS):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_the_docs_listed_rails(node):
    host = node.build(hosts.rail_host, vfs=8)
    node.write_config(examples("json", DOCS.with_name("configuration.md"))[0])
    seen = node.inspect()
    assert [(rail["pf"], rail["gpus"]) for rail in seen["rails"]] == [
        (pf.address, [gpu.address]) for pf, gpu in zip(host.pfs, host.gpus, strict=True)
    ]
    assert [len(pool["devices"]) for pool in seen["pools"]] == [8, 63]


def test_the_docs_topology_file(node, sandbox):
    node.build(machines.guest_without_numa)
    path = sandbox.scratch / "topology.xml"
    path.write_text(examples("xml")[0])
    node.write_config({"topologyFile": str(path)})
    first, second = node.inspect()["rails"]
    assert (short(first["pf"]), short(first["gpus"][0])) == ("0102", "0001")
    assert (short(second["pf"]), short(second["gpus"][0])) == ("0101", "0002")
