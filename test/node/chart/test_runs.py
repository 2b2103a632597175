"""What the chart renders, given to the real daemon, installer and CNI."""

import ipaddress
import json
import os
import re
from pathlib import Path

import pytest
import yaml

import cni
import hosts
from chart import CHART, PRESETS, WITH_MULTUS, examples, needs_helm, preset, render
from kubelet import BIN, DAEMON, StartError, wait_until

pytestmark = needs_helm

NODES = {"nodeNetwork": "192.0.2.0/24"}
PRIMARY = {"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge"}]}


@pytest.fixture
def runtime(node):
    runtime = cni.Runtime(node.sandbox)
    node.host = runtime.build(hosts.rail_host, rails=4, vfs=2)
    node.sandbox.ip("link add mgmt0 up type veth", "addr add 192.0.2.7/24 dev mgmt0")
    node.start_kubelet()
    return runtime


def start(node, release):
    """Starts the daemon with the DaemonSet's environment, less the paths of the image."""
    node.write_config(release.config)
    paths = {
        "RDMA_DP_CONFIG_FILE": node.config_file,
        "RDMA_DP_HOST_ROOT": node.host.root,
        "RDMA_DP_CHECK_BINARY": BIN / "rdma-check",
        "RDMA_DP_CNI_BIN_DIR": BIN,
    }
    assert paths.keys() <= release.env.keys()
    env = release.env | {name: str(path) for name, path in paths.items()}
    env["RDMA_DP_METRICS_ADDRESS"] = env["RDMA_DP_METRICS_ADDRESS"].replace(
        "$(HOST_IP)", "127.0.0.1"
    )
    return node.start_program([DAEMON], env)


def admit(node, runtime, resource, quantity=1):
    node.kubelet.wait_for(resource)
    held = node.kubelet.admit({resource: quantity})
    return held, cni.Pod(runtime, "pod", **held.identity)


def addresses(pod):
    return sorted(address for link in pod.links().values() for address in link["ips"])


@pytest.mark.parametrize(
    "flag, network, expected",
    [
        (WITH_MULTUS, "sriovib-network", ["10.203.7.0"]),
        (WITH_MULTUS, "roce-network", [f"10.201.7.{n}" for n in range(4)]),
        (preset("openshift.yaml"), "sriovib-network", ["10.203.7.0"]),
        (preset("ecs.yaml"), "sriovib-network", ["10.203.7.0"]),
        (preset("ecs-multirail.yaml"), "sriovib-network", ["10.208.7.0", "10.209.7.0"]),
        (
            preset("openshift-multirail.yaml"),
            "roce-network",
            [f"10.{n}.7.0" for n in (216, 217, 218)],
        ),
    ],
    ids=["vf", "shared", "openshift", "ecs", "ecs-multirail", "openshift-multirail"],
)
def test_a_multus_network_attaches(node, runtime, flag, network, expected):
    release = render(flag, ipam=NODES)
    config = release.networks[f"default/{network}"]
    start(node, release)
    held, pod = admit(node, runtime, config["resourceName"])
    before = runtime.state()

    delegate = config | {"deviceID": held.ids(config["resourceName"])[0]}
    pod.add(delegate)
    node.kubelet.start_pod(held)
    assert addresses(pod) == [f"{address}/16" for address in expected]
    pod.delete(delegate)
    assert runtime.state() == before


@pytest.mark.parametrize(
    "name, network, interfaces",
    [
        ("ecs.yaml", "sriovib-network", "net1 net1r2"),
        ("ecs.yaml", "roce-network", "net1 net1r2 net1r3"),
        ("openshift-multirail.yaml", "sriovib-network", "net1 net1r1 net1r2 net1r2-4"),
    ],
)
def test_a_presets_network_named_once_serves_two_units(node, runtime, name, network, interfaces):
    release = render(preset(name), ipam=NODES | {"type": "rdma-cni"})
    config = release.networks[f"default/{network}"]
    start(node, release)
    held, pod = admit(node, runtime, config["resourceName"], 2)
    pod.add(config | {"deviceID": held.ids(config["resourceName"])[0]})
    node.kubelet.start_pod(held)
    assert sorted(pod.links()) == interfaces.split()
    assert [each.split(".")[2] for each in addresses(pod)] == ["7"] * len(pod.links())


@pytest.mark.parametrize(
    "flag, resource",
    [
        (WITH_MULTUS, "nvidia.com/sriovlegacy"),
        (preset("openshift.yaml"), "openshift.io/sriovlegacy"),
        (preset("openshift-multirail.yaml"), "openshift.io/sriovlegacy_12"),
    ],
    ids=["default", "openshift", "openshift-multirail"],
)
def test_a_pod_that_names_no_network_is_told_which(node, runtime, flag, resource):
    start(node, render(flag))
    held, _ = admit(node, runtime, resource)
    with pytest.raises(StartError, match="default/sriovib-network"):
        node.kubelet.start_pod(held)


def test_the_spectrum_x_preset_gives_a_pod_a_routed_link_on_every_plane(node):
    runtime = cni.Runtime(node.sandbox)
    node.host = runtime.build(hosts.plane_host, vfs=1)
    for number, pfs in enumerate(node.host.planes):
        for plane, pf in enumerate(pfs):
            pf.rename(f"eth_r{number}_p{plane}")
    node.sandbox.ip("link add mgmt0 up type veth", "addr add 192.0.2.7/24 dev mgmt0")
    node.start_kubelet()
    node.write_config(render(preset("spectrum-x.yaml")).config)
    assert node.inspect()["errors"] == []

    # This host has neither devlink nor Open vSwitch.
    listed = yaml.safe_load((CHART / "examples/spectrum-x.yaml").read_text())["rails"]
    rails = [{key: each[key] for key in ("name", "planes")} for each in listed]
    release = render(preset("spectrum-x.yaml"), rails=rails, ipam=NODES)
    config = release.networks["default/spectrum-x"]
    start(node, release)
    held, pod = admit(node, runtime, config["resourceName"])
    pod.add(config | {"deviceID": held.ids(config["resourceName"])[0]})
    node.kubelet.start_pod(held)
    assert addresses(pod) == [
        f"172.{16 + 2 * number}.{128 * plane}.14/31" for number in range(8) for plane in range(2)
    ]


def test_the_ecs_preset_gives_two_pods_the_same_rails(node, runtime):
    start(node, render(preset("ecs.yaml")))
    resource = "nvidia.com/sriovlegacy"
    node.kubelet.wait_for(resource)
    pf_of = {vf.address: vf.pf.address for vf in node.host.vfs}
    first, second = (
        {pf_of[each] for each in node.kubelet.admit({resource: 2}).ids(resource)} for _ in range(2)
    )
    assert first == second and len(first) == 2


@pytest.mark.parametrize(
    "flag", [preset("no-multus.yaml"), "--set=cni.join=true"], ids=["gpu", "vf"]
)
def test_a_joined_list_attaches(node, runtime, flag):
    release = render(flag, ipam=NODES, stateDir="/var/lib/rdma-device-plugin/moved")
    folder = node.sandbox.scratch / "cni"
    for name in "bin", "net.d":
        (folder / name).mkdir(parents=True)
    (folder / "net.d/10-pods.conflist").write_text(json.dumps(PRIMARY))
    words = [
        each.replace("/host/cni", str(folder)) for each in release.pod["initContainers"][0]["args"]
    ]
    assert node.start_program([DAEMON, "install-cni", *words]).wait() == 0
    entry = json.loads((folder / "net.d/10-pods.conflist").read_text())["plugins"][-1]

    start(node, release)
    held, pod = admit(node, runtime, "nvidia.com/sriovlegacy")
    chained = {"cniVersion": "1.0.0", "name": "pods", "prevResult": {"cniVersion": "1.0.0"}}
    pod.add(entry | chained, ifname="eth0")
    node.kubelet.start_pod(held)
    assert pod.addresses("rdma0") == ["10.203.7.0/16"]


def test_nodes_with_one_config_hand_out_different_addresses(node, runtime):
    config = render(WITH_MULTUS, ipam=NODES).networks["default/roce-network"]
    config = cni.network(master="ens1f0np0", ipam=config["ipam"])

    def attach(name, *own_addresses):
        """Each call is another node: other addresses, and no leases yet."""
        node.sandbox.ip(
            "addr flush mgmt0", *(f"addr add {each} dev mgmt0" for each in own_addresses)
        )
        pod = runtime.pod(name)
        pod.add(config | {"name": name})
        return ipaddress.ip_interface(pod.addresses()[0]).ip.packed[2]

    assert attach("a", "192.0.2.8/24") == 8
    assert attach("floating", "192.0.2.100/32", "192.0.2.9/24", "192.0.2.101/24") == 9
    assert attach("cloud", "192.0.2.10/32") == 10
    with pytest.raises(cni.CniError, match="no address in nodeNetwork 192.0.2.0/24"):
        attach("outside", "198.51.100.8/24")


def test_probes_answer(node, runtime):
    release = render(preset("no-multus.yaml"), metrics={"expose": True})
    daemon = start(node, release)
    for name, probe in release.pod["containers"][0].items():
        if name.endswith("Probe"):
            wait_until(lambda path=probe["httpGet"]["path"]: daemon.get(path)[0] == 200, name)


@pytest.mark.parametrize("planes", [2, 4])
def test_the_daemon_takes_a_pools_own_network_on_every_plane(node, planes):
    node.build(hosts.plane_host, vfs=1, planes=planes)
    values = yaml.safe_load((CHART / "examples/spectrum-x.yaml").read_text())
    (pool,) = values["pools"]
    pool["network"] = pool.pop("multus")["config"]
    rails = [
        {
            "name": str(number),
            "planes": [{"selectors": {"rootDevices": [pf.address]}} for pf in pfs],
        }
        for number, pfs in enumerate(node.host.planes)
    ]
    config = render(
        cni={"join": True}, ipam=NODES | values["ipam"], rails=rails, pools=[pool]
    ).config
    assert (
        len([each for each in config["pools"][0]["network"]["rails"] if "plane" in each])
        == 8 * planes
    )
    node.write_config(config)
    assert node.inspect()["errors"] == []


SAMPLES = {name: (CHART / "examples" / name).read_text() for name in PRESETS}
del SAMPLES["spectrum-x.yaml"]  # needs a host of its own
SAMPLES |= {f"manual-{number}": text for number, text in enumerate(examples("yaml"))}


@pytest.mark.parametrize("text", SAMPLES.values(), ids=SAMPLES)
def test_the_daemon_takes_every_sample_without_a_warning(node, text):
    node.build(hosts.rail_host, rails=4, vfs=8)
    for each in render(WITH_MULTUS, **yaml.safe_load(text)).all("ConfigMap"):
        node.write_config(each["data"]["config.json"])
        seen = node.inspect()
        # The host is all Ethernet.
        warnings = [each for each in seen["warnings"] if "device_ib has no devices" not in each]
        assert seen["errors"] == warnings == []
        assert not [rail for rail in seen["rails"] if "problem" in rail]
        assert any(pool["devices"] for pool in seen["pools"])


@pytest.mark.slow
def test_the_memory_request_and_limit_fit_a_large_node(node):
    release = render(preset("no-multus.yaml"))
    node.build(hosts.rail_host, rails=8, vfs=int(os.environ.get("RDMA_SIZING_VFS", 16)))
    kubelet = node.start_kubelet()
    daemon = start(node, release)
    kubelet.wait_for("nvidia.com/sriovlegacy", healthy=len(node.host.vfs))
    for _ in range(3):
        daemon.rescan()
        kubelet.admit({"nvidia.com/sriovlegacy": 8})
        assert daemon.get("/metrics")[0] == 200
    status = Path(f"/proc/{daemon.pid}/status").read_text()
    peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024
    print(f"peak resident memory with {len(node.host.vfs)} VFs: {peak:.1f} MiB")

    resources = release.pod["containers"][0]["resources"]
    request, limit = (int(resources[kind]["memory"][:-2]) for kind in ("requests", "limits"))
    assert peak < request and 4 * peak < limit


@pytest.mark.parametrize("use_cdi", [False, True])
def test_use_cdi_reaches_the_daemon(node, runtime, use_cdi):
    start(node, render(useCdi=use_cdi))
    plugin = node.kubelet.wait_for("nvidia.com/sriovlegacy").plugin
    answer = plugin.allocate([node.host.vfs[0].address])
    assert (bool(answer.cdi_devices), bool(answer.nodes)) == (use_cdi, not use_cdi)
