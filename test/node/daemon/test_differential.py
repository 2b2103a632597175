"""The peers' own binaries and our daemon, on the same hosts and configs.

Device lists, options, Allocate answers and device-info files must be equal, but for the differences
that a case names. Each of those must be a row of the table in docs/reference/go-plugins.md.

Where a peer is absent, a recording of it stands in: see dropin/recordings.py.
"""

import functools
import json
import re

import pytest

import hosts
from dropin import PROJECT, bind_without_iommu, samples, shared_config, sriov_config, written
from dropin.peers import differences, record_ours, record_peer, show_host
from dropin.recordings import peers_record

pytestmark = pytest.mark.slow

RDMA = {"isRdma": True}


@pytest.fixture
def node(node, request):
    """Adds record_peer(config_text, *flags), which has this test's recording to fall back on."""
    node.record_peer = functools.partial(peers_record, request.node.name, node)
    return node


def table_rows():
    return set(
        re.findall(
            r"^\| \*\*(.+?)\*\* \|", (PROJECT / "docs/reference/go-plugins.md").read_text(), re.M
        )
    )


def compare(node, config, *flags, prepare=(), differs=None):
    """differs maps rows of the table to the lines they account for. Gives the peer's record."""
    text = config if isinstance(config, str) else json.dumps(config)
    show_host(node)
    if prepare:
        node.sandbox.ip(*prepare)
    node.start_kubelet()
    theirs, ours = node.record_peer(text, *flags), record_ours(node, text, *flags)
    print(f"peer: {theirs}\nours: {ours}"[:20000])
    assert differences(theirs, ours) == {
        line for lines in (differs or {}).values() for line in lines
    }
    assert set(differs or {}) <= table_rows()
    return theirs


def compare_equal(node, config, *flags, pools):
    """pools guards against two empty records being equal."""
    theirs = compare(node, config, *flags)
    assert len([offer for offer in theirs.offers.values() if offer.grants]) == pools


SAMPLE_DIFFERENCES = {
    "shared/a-forks-keys-and-0x": {"Spellings": ["rdma/a slots: ours only"]},
    "sriov/ib-for-infiniband": {"Spellings": ["resource intel.com/a: ours only"]},
    "sriov/a-trailing-comma": {"Unusable file": ["exit status: peer 0, ours 1"]},
    "sriov/a-comment": {"Unusable file": ["exit status: peer 0, ours 1"]},
    "shared/08-ascend-unknown-keys": {"Spellings": ["huawei.com/ub_rdma slots: ours only"]},
    "sriov/11-linktype-ib": {"Spellings": ["resource nvidia.com/hostdev: ours only"]},
    "sriov/16-invalid-trailing-comma": {"Unusable file": ["exit status: peer 0, ours 1"]},
    "sriov/17-invalid-hash-comments": {"Unusable file": ["exit status: peer 0, ours 1"]},
}


def compare_sample(node, name, text, outcome):
    node.build(samples.HOSTS[name.split("/")[0]])
    theirs = compare(node, text, differs=SAMPLE_DIFFERENCES.get(name))
    if name not in SAMPLE_DIFFERENCES:
        offered = {name for name, offer in theirs.offers.items() if offer.devices}
        assert offered == set(outcome.pools)


@pytest.mark.parametrize("name", written.CASES)
def test_written_config(node, name):
    compare_sample(node, name, *written.CASES[name])


@pytest.mark.parametrize("name", samples.OUTCOMES)
def test_published_config(node, name):
    node.record_peer = functools.partial(record_peer, node)  # a recording would hold the file
    compare_sample(node, name, samples.read(name).decode(), samples.OUTCOMES[name])


def test_every_selector_of_the_sriov_plugin(node):
    host = node.build(hosts.rail_host, rails=4, vfs=4, link=["ether"] * 3 + ["infiniband"])
    first, second, third, infiniband = host.pfs
    third.vfs[1].write("acpi_index", 17)
    infiniband.vfs[2].set_pkey("0x8001")
    config = sriov_config(
        names={"pfNames": [f"{first.netdev.upper()}#0,2-3", f"{first.netdev}#1"], **RDMA},
        roots={"rootDevices": [f"{second.address}#1-2"]},
        united=[{"pciAddresses": [third.vfs[0].address], **RDMA}, {"acpiIndexes": ["17"]}],
        keys={"pKeys": ["0x8001"], **RDMA},
        unpadded={"pKeys": ["0x0001"]},
        links={"linkTypes": ["infiniband"], **RDMA},
        ids={
            "vendors": ["15b3"],
            "devices": ["101e"],
            "drivers": ["mlx5_core"],
            "pfNames": [third.netdev],
        },
        rest={},
    )
    compare_equal(node, config, "--resource-prefix=open-shift.io", pools=7)


def test_extras_of_the_sriov_plugin(node):
    host = node.build(hosts.rail_host, vfs=3)
    host.add_vhost_net()
    host.vfs[0].bind("vfio-pci")
    host.vfs[1].bind("igb_uio")
    bind_without_iommu(host.vfs[2])
    info = {"*": {"b": '<&> "é" \u2028\\/', "a": "1", "A": "2"}, host.vfs[3].address: {"b": "own"}}
    config = sriov_config(
        {"additionalInfo": info, "excludeTopology": True},
        dpdk={"drivers": ["vfio-pci", "igb_uio"], "needVhostNet": True},
        **{"with-hyphen": {"needVhostNet": True, **RDMA}},
    )
    compare_equal(node, config, pools=2)


@pytest.mark.parametrize("info", [{}, {"0000:ff:00.0": {"a": "b"}}], ids=["empty", "elsewhere"])
def test_additional_info_without_pairs_and_vhost_net_without_nodes(node, info):
    node.build(hosts.rail_host, rails=1, vfs=1)
    compare_equal(node, sriov_config({"additionalInfo": info}, a={"needVhostNet": True}), pools=1)


def test_subfunctions(node):
    host = node.build(samples.sriov_host)
    keys = {"deviceType": "auxNetDevice", "additionalInfo": {host["70:00.0"].address: {"a": "b"}}}
    config = sriov_config(
        keys,
        low={"auxTypes": ["sf"], "rootDevices": ["0000:70:00.0#0-1"], "needVhostNet": True, **RDMA},
        high={"auxTypes": ["sf"], "linkTypes": ["ether"], "pciAddresses": ["0000:ff:00.0"]},
    )
    compare_equal(node, config, pools=2)


def test_switchdev_vfs_are_chosen_by_their_uplink(node):
    host = node.build(hosts.Host)
    host.add_pf("03:00.0", netdev="a0", vfs=2).set_switchdev()
    compare_equal(node, sriov_config(a={"pfNames": ["a0#1"], **RDMA}), pools=1)


BOTH_FORMATS = pytest.mark.parametrize(
    "config",
    [shared_config(a={"vendors": ["15b3"]}), sriov_config(a=RDMA)],
    ids=["shared", "sriov"],
)


@BOTH_FORMATS
@pytest.mark.parametrize("build", [hosts.dell_xe9680, hosts.ib_40_vfs])
def test_real_hosts(node, build, config):
    node.build(build)
    compare_equal(node, config, pools=1)


@BOTH_FORMATS
def test_no_numa_node_and_a_long_domain(node, config):
    host = node.build(hosts.Host)
    host.add_pf("0101:00:00.0", numa=-1, link="infiniband", total_vfs=0)
    compare_equal(node, config, pools=1)


@BOTH_FORMATS
def test_two_rdma_devices_on_one_function(node, config):
    node.build(hosts.Host).add_pf("03:00.0", link="infiniband", planes=4)
    compare_equal(node, config, pools=1)


@BOTH_FORMATS
def test_vfs_in_a_pod_and_without_a_driver(node, config):
    host = node.build(hosts.rail_host, rails=1, vfs=3)
    host.vfs[0].enter_pod()
    host.vfs[1].unbind()
    compare_equal(node, config, pools=1)


def test_one_name_under_two_prefixes(node):
    node.build(hosts.rail_host)
    (pool,) = shared_config(a={"vendors": ["15b3"]})["configList"]
    config = {"configList": [pool, pool | {"resourcePrefix": "example.com"}]}
    compare(node, config, differs={"Bad pool": ["exit status: peer 1, ours None"]})


def test_shared_pools_overlap_and_take_bonds(node):
    host = node.build(hosts.two_bonds)
    config = shared_config(all={"linkTypes": ["ether"]}, one={"ifNames": [host.pfs[0].netdev]})
    compare_equal(node, config, pools=2)


def test_keys_as_go_reads_them(node):
    node.build(hosts.rail_host, vfs=2)
    text = """{"RESOURCELIST": [{"resourcename": "x", "ResourceName": "a", "resourcePrefix": null,
        "selectors": {"pfNames": ["none"], "PFNAMES": ["ens1f0np0"], "drivers": null,
        "isrdma": true},
        "other": 1e40}]}"""
    compare_equal(node, text, pools=1)


def test_dead_ports_are_unhealthy(node):
    host = node.build(hosts.rail_host, vfs=1)
    host.pfs[0].set_port("DOWN")
    lines = [f"intel.com/a device {host.vfs[0].address}: differs"]
    compare(node, sriov_config(a=RDMA), differs={"Health": lines})


def test_what_the_host_uses_is_left_out(node):
    host = node.build(hosts.rail_host, rails=3)
    routed, addressed, _ = host.pfs
    commands = [
        f"link set {routed.netdev} up",
        f"route add default dev {routed.netdev}",
        f"address add 192.0.2.1/24 dev {addressed.netdev}",
    ]
    lines = [f"intel.com/a device {pf.address}: peer only" for pf in (routed, addressed)]
    compare(node, sriov_config(a=RDMA), prepare=commands, differs={"Devices the host uses": lines})


def test_both_ports_of_one_function(node):
    host = node.build(hosts.Host)
    pf = host.add_pf("03:00.0", link=["infiniband"] * 2, netdev="ib0", total_vfs=0)
    config = shared_config(first={"ifNames": ["ib0"]}, second={"ifNames": [pf.netdevs[1].name]})
    compare(node, config, differs={"Second port": ["rdma/second slots: ours only"]})


def test_missing_rdma_cm(node):
    node.build(hosts.rail_host).set_rdma_cm(False)
    config = shared_config(a={"vendors": ["15b3"]})
    compare(node, config, differs={"Required nodes": ["rdma/a slots: ours only"]})


@pytest.mark.parametrize(
    ("config", "status"),
    [
        (shared_config(a={"vendors": ["15b3"]}, **{"b c": {"vendors": ["15b3"]}}), 1),
        (sriov_config(a=RDMA, **{"b c": {}}), 2),
        (sriov_config(a=RDMA, b=None), 2),
    ],
    ids=["shared name", "sriov name", "no selectors"],
)
def test_one_bad_pool(node, config, status):
    node.build(hosts.rail_host)
    compare(node, config, differs={"Bad pool": [f"exit status: peer {status}, ours None"]})


def test_bad_range(node):
    node.build(hosts.rail_host, vfs=2)
    config = sriov_config(a={"pfNames": ["ens1f0np0#0,x"]}, b={"pfNames": ["ens2f0np0"]})
    compare(node, config, differs={"Bad pool": ["resource intel.com/a: peer only"]})


def test_node_without_pools(node):
    node.build(hosts.rail_host)
    compare(
        node, {"resourceList": None}, differs={"Unusable file": ["exit status: peer 0, ours 1"]}
    )


def test_accelerator(node):
    host = node.build(hosts.rail_host)
    host.add_device("b0:00.0", "8086:0d90", 0x120000).set_driver("fpga")
    config = sriov_config(a=RDMA)
    config["resourceList"] += sriov_config({"deviceType": "accelerator"}, b={})["resourceList"]
    compare(node, config, differs={"Not RDMA": ["resource intel.com/b: peer only"]})


@BOTH_FORMATS
def test_cdi_answers(node, config):
    node.build(hosts.rail_host, vfs=1)
    compare_equal(node, config, "--use-cdi", pools=1)


@BOTH_FORMATS
def test_a_peers_container_restarting_under_ours(node, config):
    node.build(hosts.rail_host, vfs=1)
    show_host(node)
    kubelet, got = node.start_kubelet(), []

    def start_container():
        (name,) = kubelet.watched()
        pod = kubelet.start_pod(kubelet.pods[0] if kubelet.pods else kubelet.admit({name: 1}))
        assert not pod.main.answers[name].nodes
        got.append(pod.main.got)

    theirs = record_peer(node, json.dumps(config), "--use-cdi", then=start_container)
    ours = record_ours(node, json.dumps(config), "--use-cdi", then=start_container)
    assert differences(theirs, ours) == set()
    assert got[0].nodes and got[0] is not got[1] and got[0] == got[1]


def test_cdi_annotations_of_two_pools(node):
    node.build(hosts.rail_host, vfs=1)
    config = sriov_config(a={"pfNames": ["ens1f0np0"], **RDMA}, b=RDMA)
    show_host(node)
    node.start_kubelet()
    given = json.dumps(config), "--use-cdi"
    lines = sorted(differences(node.record_peer(*given), record_ours(node, *given)))
    assert lines[0] == "intel.com/b annotations cdi.k8s.io/intel.com_net-pci: peer only"
    assert re.fullmatch(r"intel.com/b annotations cdi.k8s.io/\S+: ours only", lines[1])
    assert len(lines) == 2 and "CDI" in table_rows()
