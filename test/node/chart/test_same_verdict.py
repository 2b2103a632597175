"""The chart refuses what the daemon or the CNI would, and takes the spellings that they take."""

import json
import re

import pytest
import yaml

import cni
import hosts
from chart import CHART, PROJECT, WITH_MULTUS, Refused, needs_helm, render
from chart.values import JOIN, OWN_IPAM, planar_rail, pool, rail
from kubelet import STATE_DIR

pytestmark = needs_helm


def chart_takes(*flags, **values):
    try:
        render(*flags, **values)
    except Refused as refusal:
        assert "error calling" not in str(refusal) and "executing" not in str(refusal)
        return False
    return True


def one_pool(**keys):
    return {"pools": [pool(**keys)]}


def selecting(**selectors):
    return one_pool(selectors=selectors)


def one_rail(**keys):
    return {"rails": [rail("1", "a") | keys]}


def planes(count=2, **keys):
    return {"rails": [planar_rail("1", count, **keys)]}


FULL_POOLS = [pool(f"p{number}", mode="shared", rdmaHcaMax=10000) for number in range(10)]
GOOD_CONFIGS = [
    {"pools": FULL_POOLS},
    one_pool(name="example.com/" + 52 * "a", api="dra", mode="shared", rdmaHcaMax=1000),
    planes(4, eswitch="switchdev", bridge={"name": 13 * "b", "datapathType": "netdev"}),
    planes(multiplane="hardware", bridge={"name": 15 * "b", "interfaceType": "doca"}),
    one_rail(eswitch="legacy", devlinkParams={"a": True, "b_2": 0, "c": 31 * "x"}),
    selecting(
        vendors=["15b3", "0x15B3", " 15b3 "],
        devices=["101E"],
        drivers=["mlx5_core"],
        pciAddresses=["3B:00.2", "10000:3b:1f.7"],
        pfNames=["ens1f0np0", "eth-1.5 # 0, 2 - 7"],
        rootDevices=["0000:3b:00.0#1"],
        linkTypes=["IB", "RoCE", "Ethernet"],
        pKeys=["0x8001"],
        acpiIndexes=["7"],
        auxTypes=["SF"],
        ifNames=[],
    ),
    one_pool(memlock=False, multusNetworks=[]),
    one_pool(rails=["32", 1], allocation="ordered", purpose="storage", namespaces=["a", "b-1"]),
    {
        "memlock": 65536,
        "pools": [pool("a", memlock="64Ki"), pool("b", mode="shared", memlock="1Ti")],
    },
    {
        "rails": [rail(12345678, "a", resize="whenIdle", gpus=["3b:00.0"]), rail("x_y", "b")],
        "pools": [pool("kubernetes.io.example/a", rails=[12345678, "x_y"])],
    },
]
BAD_CONFIGS = [
    {"pools": [*FULL_POOLS, pool(mode="shared")]},
    one_pool(api="DevicePlugins"),
    one_pool(name="example.com/" + 53 * "a", api="dra"),
    one_pool(api="dra", mode="shared", rdmaHcaMax=1001),
    {"rails": [{"name": "1"}]},
    planes(5),
    planes(selectors={"pfNames": ["a"]}),
    planes(planes=[{"selectors": {"pfNames": ["a"]}}, {"selectors": {}}]),
    planes(planes=[{"selectors": {"pfNames": ["a#1"]}}]),
    planes(planes=[{"pfNames": ["a"]}]),
    planes(multiplane="swplb"),
    planes(bridge={"name": 14 * "b"}),
    {"rails": [planar_rail(1, bridge={"name": "b"}), rail(2, "a", bridge={"name": "bp1"})]},
    one_rail(eswitch="offload"),
    one_rail(eswitch="legacy", bridge={"name": "b"}),
    one_rail(bridge="b"),
    one_rail(bridge={"name": "br-xplane"}),
    one_rail(bridge={"name": ".."}),
    one_rail(bridge={"name": "b", "datapathType": "Net dev"}),
    one_rail(devlinkParams={"Mode": "a"}),
    one_rail(devlinkParams={"a": -1}),
    one_rail(devlinkParams={"a": 32 * "x"}),
    one_rail(devlinkParams={f"p{number}": 1 for number in range(33)}),
    one_rail(selectors={"rootDevices": ["ens1f0"]}),
    one_rail(selectors={"pfNames": ["a#0-3"]}),
    one_rail(selectors={"pfNames": ["a"], "auxTypes": ["sf"]}),
    one_rail(selectors={"pfNames": [], "isRdma": True}),
    one_rail(selectors=[]),
    one_rail(selectors=[{"pfNames": ["a"]}, {}]),
    one_rail(name="rail-name"),
    one_rail(gpus=["GPU-0"]),
    one_rail(gpus=[f"{bus:02x}:00.0" for bus in range(65)]),
    one_rail(mtu=67),
    one_rail(resize="always"),
    selecting(vendors=["mellanox"]),
    selecting(devices=["0000:3b:00.0"]),
    selecting(pKeys=["0x18001"]),
    selecting(drivers=["mlx5_core, ice"]),
    selecting(ifNames=["ens1\N{ZERO WIDTH SPACE}"]),
    selecting(rdmaDevices=["mlx5_0:1"]),
    selecting(pciAddresses=["0000:3b:20.0"]),
    selecting(pciAddresses=["0000:3b:00.0#1"]),
    selecting(pfNames=["0000:3b:00.0"]),
    selecting(pfNames=["#1"]),
    selecting(pfNames=["a#"]),
    selecting(pfNames=["a#1,x"]),
    selecting(pfNames=["a#10-9"]),
    selecting(pfNames=["a#" + ",".join(257 * "1")]),
    selecting(linkTypes=["iwarp"]),
    selecting(acpiIndexes=["-1"]),
    selecting(auxTypes=["eth"]),
    selecting(drivers=2049 * ["a"]),
    one_pool(selectors=65 * [{}]),
    one_pool(mode="shared", selectors={"rootDevices": ["3b:00.0#1"]}),
    one_pool(mode="hostdev", selectors={"auxTypes": ["sf"]}),
    one_pool(mode="shared", allocation="ordered"),
    one_pool(rdmaHcaMax=8),
    one_pool(strict=True),
    one_pool(rails=["a"]),
    one_pool(rails=["33"]),
    one_pool(rails=[1, "1"]),
    one_pool(name="kubernetes.io/a"),
    one_pool(name="requests.example.com/a"),
    one_pool(name="example..com/a"),
    one_pool(name=245 * "a" + "/a"),
    one_pool(name="a-"),
    one_pool(namespaces=[]),
    one_pool(namespaces=["*"]),
    one_pool(memlock=65535),
    one_pool(memlock="63Ki"),
    one_pool(memlock="16G"),
    one_pool(memlock=True),
    one_pool(multusNetworks=["n"]),
    one_pool(purpose="backup"),
    one_pool(network={"ipam": {"type": "whereabouts"}}),
    one_pool(network={"plugins": []}),
    one_rail() | one_pool(network={"ipam": {}, "rails": [{"rail": "2"}]}),
]


def cases(good, bad):
    return [
        pytest.param(each, each in good, id=json.dumps(each, separators=",:")[-70:])
        for each in good + bad
    ]


@pytest.mark.slow
@pytest.mark.parametrize("config, is_good", cases(GOOD_CONFIGS, BAD_CONFIGS))
def test_the_chart_and_the_daemon_agree(node, config, is_good):
    node.build(hosts.rail_host, rails=1, vfs=0, gpus=False)
    node.write_config(config)
    assert (node.command("inspect").returncode == 0) == is_good
    assert chart_takes(**JOIN, clusterApi={"enabled": True}, **config) == is_good


def own(*ranges, **keys):
    return {"ipam": {"type": "rdma-cni", "ranges": list(ranges), **keys}}


def block(prefix, **keys):
    return {"subnet": "10.1.0.0/16", "nodes": {"n": {"prefix": prefix, **keys}}}


SUBNET = {"subnet": "10.1.0.0/16"}
GOOD_NETWORKS = [
    {"bridge": "br-0", "interface_type": "doca", "trunk": [{"id": 0}, {"minid": 5, "maxID": 4095}]},
    {"socket_file": "unix:/run/db.sock", "rails": [{"rail": 1}, {"rail": 1, "plane": 0}]},
    {"MTU": "9000", "vlan": 4094, "VlanQoS": 7, "trust": True, "spoofchk": "OFF", "mac": ""},
    {"pkey": "8015", "max_tx_rate": 2000000, "rdmaQoS": {"tc": 96}, "link_state": None},
    {"vlanQoS": 1, "rails": [{"rail": 1, "vlan": 5, "pkey": 21, "guid": "02:" * 7 + "01"}]},
    {
        "gateway": ["10.1.0.1", "fd00::1"],
        "routes": [{"dst": "10.0.0.0/8", "gw": "10.1.0.1", "priority": 5}],
        "sysctl": {"net.ipv4.conf.IFNAME.arp_filter": 1},
    },
    own(
        SUBNET | {"nodePrefix": 31, "gatewayIndex": 0},
        block("fd00::/64") | {"subnet": "fd00::/48"},
        routed=True,
    ),
]
BAD_NETWORKS = [
    {"bridge": 16 * "b"},
    {"interface_type": "a b"},
    {"socket_file": "db.sock"},
    {"trunk": {"id": 5}},
    {"trunk": [{}]},
    {"trunk": [{"id": 4096}]},
    {"trunk": [{"minID": 5}]},
    {"trunk": [{"minID": 5, "maxID": 4}]},
    {"vlan": 5, "rails": [{"rail": 1, "trunk": [{"id": 6}]}]},
    {"plane": 0},
    {"rails": [{"rail": 1, "plane": 4}]},
    {"rails": 2 * [{"rail": 1, "plane": 0}]},
    {"vlna": 100},
    {"vlan": 5000},
    {"vlan": 1.5},
    {"vlanQoS": 3},
    {"vlan": 5, "vlanProto": "qinq"},
    {"min_tx_rate": 10, "max_tx_rate": 5},
    {"trust": "yes"},
    {"pkey": "0x8000"},
    {"pkey": 65536},
    {"mac": "01:00:00:00:00:01"},
    {"guid": "02:00"},
    {"trafficClass": 256},
    {"rdmaQoS": {"tos": -1}},
    {"linkWaitSeconds": 61},
    {"sourceRouting": "maybe"},
    {"attach": "veth"},
    {"units": 2},
    {"dns": []},
    {"rails": {"rail": 1}},
    {"rails": [{"vlan": 1}]},
    {"rails": [{"rail": 1, "units": "all"}]},
    {"rails": [{"rail": 1}, {"rail": "1"}]},
    {"gateway": "10.1.0.256"},
    {"routes": [{"gw": "10.1.0.1"}]},
    {"sysctl": {"net.ipv4.ip_forward": "1"}},
    {"ipam": SUBNET},
    {"ipam": {"type": "rdma-cni"} | SUBNET},
    own(),
    own(SUBNET, slaac=True),
    own(SUBNET, {"subnet": "10.1.2.0/24"}),
    own(SUBNET, SUBNET),
    own(SUBNET, routed=True),
    own(SUBNET | {"nodePrefix": 15}),
    own(SUBNET | {"nodePrefix": 32}, routed=True),
    own(SUBNET | {"nodePrefix": 30, "gatewayIndex": 3}, routed=True),
    own(SUBNET | {"gatewayIndex": 0}),
    own(SUBNET | {"exclude": ["10.2.0.1"]}),
    own(SUBNET, nodeNetwork="10.1.2.0/24"),
    own(block("10.2.0.0/31")),
    own(block("10.1.0.0/31", gateway="10.1.0.2"), routed=True),
]


@pytest.mark.slow
@pytest.mark.parametrize("keys, is_good", cases(GOOD_NETWORKS, BAD_NETWORKS))
def test_the_chart_and_the_cni_agree(sandbox, keys, is_good):
    """No link has the master's name, which the CNI finds only once it has accepted the keys."""
    runtime = cni.Runtime(sandbox)
    STATE_DIR.mkdir(parents=True, exist_ok=True)
    (STATE_DIR / "node.json").write_text(json.dumps({"version": 1, "name": "n", "number": 0}))
    refusal = runtime.pod().refusal(cni.network(master="absent") | keys)
    assert ("absent" in refusal.message) == is_good, refusal.message
    pools = [pool(multus={"name": "n", "config": {"ipam": {}} | keys})]
    assert chart_takes(WITH_MULTUS, **OWN_IPAM, pools=pools) == is_good


def table_in(path, name):
    """The names in a C array of them, or the first of each row."""
    body = re.search(rf"\b{name}\[\] = {{(.*?)}};", (PROJECT / path).read_text(), re.S)[1]
    return set(re.findall(r'{ "(\w+)"' if "{" in body else r'"(\w+)"', body))


def test_the_chart_knows_the_keys_that_the_cni_knows():
    tables = yaml.safe_load((CHART / "cni-keys.yaml").read_text())
    assert {
        name: set(keys) for name, keys in tables.items() if name not in ("rdmaQoS", "trunk")
    } == {
        "network": table_in("pkg/cni/netconf/network.c", "network_keys"),
        "rail": table_in("pkg/cni/netconf/network.c", "rail_keys"),
        "link": table_in("pkg/cni/netconf/settings.c", "keys"),
        "route": table_in("pkg/cni/netconf/addressing.c", "route_keys"),
        "ipam": table_in("pkg/common/ipam_config.c", "ipam_keys"),
        "range": table_in("pkg/common/ipam_config.c", "range_keys"),
        "node": table_in("pkg/common/ipam_config.c", "node_keys"),
        "ipamRoute": table_in("pkg/common/ipam_config.c", "route_keys"),
    }


def test_the_chart_knows_the_keys_that_the_daemon_knows():
    schema = json.loads((CHART / "values.schema.json").read_text())["definitions"]
    folder = "pkg/daemon/model/config"
    the_charts = set("appendRails optional deviceClass multus subnet railSubnets routed".split())
    assert schema["pool"]["properties"].keys() - the_charts == table_in(
        f"{folder}/own_format.c", "pool_keys"
    ) - {"resourcePrefix"}
    assert schema["rails"]["items"]["properties"].keys() == table_in(
        f"{folder}/rail_list.c", "rail_keys"
    )
    assert schema["rails"]["items"]["properties"]["bridge"]["properties"].keys() == table_in(
        f"{folder}/rail_switching.c", "keys"
    )
    assert schema["selector"]["properties"].keys() == table_in(
        f"{folder}/selectors.c", "own_selector_keys"
    )
