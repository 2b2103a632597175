"""The RdmaNode, the Node's labels and condition, events and leaf switches, on a real API server."""

import itertools
import re
import subprocess
import time
from pathlib import Path

import pytest

import cni
import hosts
from chart import PROJECT
from fleet import WRITE_GAP, Shown
from fleet.switch import STATION, lldp_frame, packet_socket, switch_port
from kubelet import GPU
from kubelet.pools import ETH, VFS, config, rail, shared, sriov

pytestmark = pytest.mark.slow

NUMBERS = itertools.count(1)
LEAF_1, LEAF_2, LEAF_3 = "0c:42:a1:00:00:01", "0c:42:a1:00:00:02", "0c:42:a1:00:00:03"


@pytest.fixture
def shown(apiserver, node):
    name = f"node{next(NUMBERS)}"
    with apiserver.access(name) as access:
        yield Shown(apiserver, name, access)


def start(node, shown, config, *flags):
    """Returns once the status and the labels are written."""
    kubelet = node.start_kubelet()
    node.start_daemon(config, f"--node-name={shown.name}", *flags, wrapper=shown.access.wrapper)
    node.wait_until_ready()
    shown.wait(lambda: "worstFinding" in shown.status() and "ready" in shown.labels())
    return kubelet


def pick(entries, *keys):
    return [tuple(entry.get(key) for key in keys) for entry in entries]


def run_known_pod(kubelet, shown, requests, name):
    """A pod that the API server has too, under the same UID."""
    spec = {"nodeName": shown.name, "containers": [{"name": "main", "image": "none"}]}
    body = {"metadata": {"name": name}, "spec": spec | {"serviceAccountName": "rdma-device-plugin"}}
    uid = shown.server.create("/api/v1/namespaces/rdma/pods", body)["metadata"]["uid"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kubelet.pods.uuid.uuid4", lambda: uid)
        return kubelet.run(requests, name, "rdma")


def test_a_pulled_cable_shows_everywhere_and_recovers(node, shown):
    host = node.build(hosts.rail_host, vfs=2)
    kubelet = start(node, shown, config(sriov()))
    pf = host.pfs[1]
    bystander = kubelet.run({VFS: [host.pfs[0].vfs[0].address]})
    victim = run_known_pod(kubelet, shown, {VFS: [pf.vfs[0].address]}, "victim")
    whole = shown.labels()
    assert whole.items() >= {"rails": "2", "rails-healthy": "2", "ready": "true"}.items()
    assert whole["link-type"] == "ether"
    assert pick([shown.condition()], "status", "reason") == [("True", "RailsHealthy")]

    pf.set_port("DOWN")
    why = f"rail 2 ({pf.address}) has its port down"
    shown.wait(shown.labels, whole | {"rails-healthy": "1", "ready": "false"})
    shown.wait(lambda: shown.status()["worstFinding"], "fail: port")
    shown.wait(lambda: pick(shown.events(victim.uid), "type", "message"), [("Warning", why)])
    assert pick([shown.condition()], "status", "reason", "message") == [("False", "RailDown", why)]
    assert pick(shown.status()["rails"], "name", "pf", "healthy", "reason", "rateMbps") == [
        ("1", host.pfs[0].address, True, None, 400000),
        ("2", pf.address, False, "port-down", None),
    ]
    head, row = shown.kubectl("get", "rdmanodes", shown.name).splitlines()
    assert head.split() == "NAME READY RAILS LINK FREE HELD DOCTOR AGE".split()
    assert row.split()[:-1] == [shown.name, "false", "1/2", "ether", "1", "2", "fail:", "port"]
    assert why in shown.kubectl("describe", "pod", "victim", "--namespace=rdma")
    assert re.search(r"Warning +RailDown", shown.kubectl("describe", "node", shown.name))

    pf.set_port("ACTIVE")
    shown.wait(shown.labels, whole)
    shown.wait(lambda: shown.status()["healthyRails"], "2/2")
    shown.wait(lambda: shown.counts(victim.uid), [("RailDown", 1), ("RailUp", 1)])
    assert shown.condition()["status"] == "True"

    pf.set_port("DOWN")
    for uid in (victim.uid, ""):
        shown.wait(lambda uid=uid: shown.counts(uid), [("RailDown", 2), ("RailUp", 1)])
    assert shown.events(bystander.uid) == []


def test_the_status_names_holders_and_neither_idling_nor_a_restart_writes(node, runtime, shown):
    host = node.host
    kubelet = start(node, shown, config(sriov(), shared()), f"--cni-bin-dir={runtime.bin}")
    vf = host.pfs[1].vfs[1]
    pod = kubelet.admit({VFS: [vf.address]}, "trainer")
    network = cni.network(resourceName=VFS, deviceID=vf.address, ipam=cni.host_local("10.1.0.0/24"))
    runtime.pod(pod.name, **pod.identity).add(network)
    node.sandbox.sync(host)
    kubelet.start_pod(pod)
    keys = ("pod", "podUID", "resource", "function", "rail", "interface", "addresses")
    expected = ("default/trainer", pod.uid, VFS, vf.address, "2", "net1", ["10.1.0.2/24"])
    shown.wait(lambda: pick(shown.status().get("allocations", []), *keys), [expected])

    # What a restart cannot know at once: the switches, and which faults it has told of.
    for pf, leaf in zip(host.pfs, (LEAF_1, LEAF_2), strict=True):
        with switch_port(pf.netdev) as port:
            port.send(lldp_frame(b"leaf", leaf))
    shown.wait(lambda: "leaf-group" in shown.labels())
    host.pfs[1].set_port("DOWN")
    shown.wait(lambda: shown.status()["worstFinding"], "fail: port")
    shown.wait(lambda: shown.counts(pod.uid), [("RailDown", 1)])
    shown.wait(lambda: shown.labels()["ready"], "false")
    pools = pick(shown.status()["pools"], "resource", "devices", "healthy", "free", "held")
    assert pools[0] == (VFS, 4, 2, 2, 1) and pools[1][0] == ETH

    before = shown.server.requests_of(shown.name)
    node.settle()
    assert shown.writes_in_a_while() == []
    assert shown.server.requests_of(shown.name) == before

    writes = shown.writes()
    node.restart_daemon()
    node.wait_until_ready()
    shown.wait(lambda: shown.server.requests_of(shown.name).count(("watch", "rdmanodes")) > 1)
    assert shown.writes_in_a_while() == [] and shown.writes() == writes


def test_a_busy_node_writes_its_status_at_most_once_in_each_gap(node, shown):
    node.build(hosts.rail_host, vfs=16)
    kubelet = start(node, shown, config(sriov()))
    began, before = time.monotonic(), len(shown.writes())
    for _ in range(20):
        kubelet.run({VFS: 1})
        time.sleep(0.5)
    shown.wait(lambda: shown.status()["heldDevices"], 20)
    writes = [each for each in shown.writes()[before:] if each[1] != "rdmanodenumbers"]
    assert set(writes) == {("update", "rdmanodes")}
    assert len(writes) <= 1 + (time.monotonic() - began) / WRITE_GAP


def test_what_others_remove_or_change_is_mended(node, shown):
    server = shown.server
    node.build(hosts.rail_host, link="infiniband", gpus=False)
    start(node, shown, config(shared()))
    labels = shown.labels()
    assert labels == {
        "link-type": "infiniband",
        "rails": "2",
        "rails-healthy": "2",
        "ready": "true",
    }

    edit = {"rdma.internal/ready": None, "rdma.internal/leaf-group": "x", "zone": "a"}
    server.must("PATCH", shown.node_path, {"metadata": {"labels": edit}})
    server.must("PATCH", shown.path, {"metadata": {"labels": edit}, "status": {"ready": False}})
    shown.wait(shown.labels, labels)
    shown.wait(lambda: shown.status()["ready"])
    for path in (shown.path, shown.node_path):
        assert server.get(path)["metadata"]["labels"]["zone"] == "a"

    server.must("DELETE", shown.path)
    shown.wait(lambda: shown.status().get("healthyRails"), "2/2")

    server.must("DELETE", shown.node_path)
    uid = server.add_node(shown.name)["metadata"]["uid"]
    shown.wait(shown.labels, labels)
    shown.wait(
        lambda: pick(server.get(shown.path)["metadata"]["ownerReferences"], "kind", "uid"),
        [("Node", uid)],
    )
    assert shown.condition()["status"] == "True"


def test_the_manuals_commands_clean_a_node_whose_daemon_is_gone(node, shown):
    node.build(hosts.rail_host)
    start(node, shown, config(shared()))
    node.daemon.stop()
    page = (PROJECT / "docs/how-to/upgrade.md").read_text()
    commands = page.partition("clean it by hand:\n\n```sh\n")[2].partition("```")[0]
    for line in commands.replace("NODE", shown.name).splitlines():
        script = "printf '%s\\n' " + line.removeprefix("kubectl")
        shown.kubectl(*subprocess.check_output(["bash", "-c", script], text=True).splitlines())
    assert (shown.labels(), shown.condition(), shown.status()) == ({}, {}, {})


def test_after_an_outage_each_object_is_written_once(node, shown):
    host = node.build(hosts.rail_host, vfs=4)
    kubelet = start(node, shown, config(sriov()))
    shown.wait(lambda: "number" in shown.status())
    shown.access.cut()
    before = len(shown.writes())
    for state, up in (("DOWN", 0), ("ACTIVE", 1), ("DOWN", 0)):
        host.pfs[0].set_port(state)
        node.daemon.wait_for_metric("rdma_rail_up", up, rail="1")
        kubelet.run({VFS: 1})
        time.sleep(2.5)
    shown.access.mend()
    shown.wait(shown.counts, [("RailDown", 2), ("RailUp", 1)])
    shown.wait(lambda: shown.status()["heldDevices"], 3)
    shown.wait(lambda: shown.labels()["rails-healthy"], "1")
    writes = shown.writes()[before:]
    assert writes.count(("update", "rdmanodes")) == writes.count(("patch", "nodes/status")) == 1
    assert ("patch", "events") not in writes


def test_refusals_misalignment_and_a_stuck_undo_are_events(node, runtime, shown):
    host = node.host
    broken = node.sandbox.scratch / "broken"
    runtime.install("flaky", f"[ -e {broken} ] && exit 9; exec {cni.PLUGINS}/host-local")
    ipam = cni.host_local("10.1.0.0/24") | {"type": "flaky"}
    network, sandbox = cni.network(master=host.pfs[0].netdev, ipam=ipam), runtime.pod()
    sandbox.add(network)
    broken.touch()
    sandbox.delete(network)
    rails = [rail("a", host.pfs[0], numVfs=3), rail("b", host.pfs[1])]
    good = config(sriov(allocation="gpu", rails=["a"]), rails=rails)
    kubelet = start(node, shown, good, f"--cni-bin-dir={runtime.bin}")
    assert pick(shown.status()["rails"], "vfs", "vfsWanted") == [(2, 3), (2, None)]
    assert node.daemon.metric("rdma_rail_vfs", rail="a") == 2
    assert node.daemon.samples("rdma_rail_vfs_wanted") == [({"rail": "a"}, 3)]

    pod = kubelet.run({VFS: 1, GPU: [host.gpus[1].uuid]})
    shown.wait(lambda: shown.counts(pod.uid), [("NotAligned", 1)])
    node.write_config(config(sriov(allocation="nearest")))
    reasons = ("ConfigRefused", "NotAligned", "NumVfsPending", "UndoStuck")
    shown.wait(lambda: sorted(shown.counts()), [(reason, 1) for reason in reasons])
    assert '"nearest"' in dict(pick(shown.events(), "reason", "message"))["ConfigRefused"]
    shown.wait(
        lambda: pick(shown.status().get("problems", []), "reason"),
        [("ConfigRefused",), ("UndoStuck",)],
    )
    assert shown.status()["allocations"][0]["notAligned"] in shown.events(pod.uid)[0]["message"]

    broken.unlink()
    sandbox.delete(network)
    node.write_config(good)
    shown.wait(lambda: "problems" not in shown.status())
    shown.wait(lambda: shown.counts()[len(reasons) :], [("ConfigAccepted", 1)])


def leaves(shown):
    return [each.get("leaf", {}).get("name") for each in shown.status()["rails"]]


def wait_until_listening(shown, netdevs):
    def joined():
        groups = Path("/proc/thread-self/net/dev_mcast").read_text()
        return sorted(re.findall(r"(\S+) +\d+ +\d+ +0180c200000e", groups))

    shown.wait(joined, sorted(netdevs))


def test_each_rail_shows_the_switch_and_not_what_poses_as_one(node, shown):
    host = node.build(hosts.rail_host, vfs=1, links=True)
    first, second = host.pfs
    start(node, shown, config(sriov()))
    wait_until_listening(shown, [first.netdev, second.netdev])
    with switch_port(first.netdev) as one, switch_port(second.netdev) as two:
        with packet_socket(second.netdev) as own:
            own.send(lldp_frame(b"sent by the host", LEAF_3))
        assert b"sent by the host" in two.recv(2000)
        two.send(lldp_frame(b"a VF", LEAF_3, source=second.vfs[0].netdevs[0].mac))
        two.send(lldp_frame(b"a station", LEAF_3, capabilities=STATION))
        two.send(lldp_frame(b"in a VLAN", LEAF_3, vlan=7))
        two.send(lldp_frame(b"cut short", LEAF_3)[:40])
        one.send(lldp_frame(b'a"b\n\x1b[2J\xff', LEAF_1, b"Ethernet1/7"))
        shown.wait(lambda: leaves(shown), ['a"b??[2J?', None])
        leaf = shown.status()["rails"][0]["leaf"]
        assert (leaf["chassisID"], leaf["port"]) == (LEAF_1, "Ethernet1/7")
        assert "leaf-group" not in shown.labels()

        two.send(lldp_frame(b"leaf-2", LEAF_2))
        shown.wait(lambda: "leaf-group" in shown.labels())
        group = shown.labels()["leaf-group"]
        for _ in range(20000):
            two.send(lldp_frame(b"a flood", LEAF_3))

        # The cable is pulled for longer than the switch's word lasts.
        one.send(lldp_frame(b"leaf-1", LEAF_1, ttl=4))
        time.sleep(1.5)
        node.sandbox.ip(f"link set {first.netdev} down", netns="fabric")
        first.set_port("DOWN")
        shown.wait(lambda: shown.labels()["ready"], "false")
        shown.writes_in_a_while()
        assert (leaves(shown), shown.labels()["leaf-group"]) == (["leaf-1", "leaf-2"], group)
        with pytest.raises(BlockingIOError):
            two.recv(2000)

    node.sandbox.ip(f"link set {first.netdev} up", netns="fabric")
    shown.wait(lambda: leaves(shown), [None, "leaf-2"])
    shown.wait(lambda: "leaf-group" not in shown.labels())
    with switch_port(first.netdev) as one:
        one.send(lldp_frame(b"leaf-3", LEAF_3))
    shown.wait(lambda: shown.labels().get("leaf-group", group) != group)


def test_a_bond_shows_both_switches_and_keeps_them_while_the_driver_is_away(node, shown):
    host = node.build(hosts.two_bonds, links=True)
    bond = host.pfs[:2]
    start(node, shown, config(shared(), rails=[rail("1", bond[0])]))

    def announce(*names):
        wait_until_listening(shown, [pf.netdev for pf in bond])
        for pf, name, leaf in zip(bond, names, (LEAF_1, LEAF_2), strict=True):
            with switch_port(pf.netdev) as port:
                port.send(lldp_frame(name, leaf))

    def switches():
        (entry,) = shown.status()["rails"]
        return [each.get("name") for each in (entry.get("leaf", {}), *entry.get("bondLeaves", []))]

    # A bridge takes its ports' frames, as a bond does.
    node.sandbox.ip(
        "link add br0 up type bridge", *(f"link set {p.netdev} master br0" for p in bond)
    )
    announce(b"left", b"right")
    shown.wait(switches, ["left", "right"])
    shown.wait(lambda: "leaf-group" in shown.labels())
    labels, before = shown.labels(), shown.writes().count(("patch", "nodes/status"))

    host.unload_driver()
    shown.wait(shown.labels, labels | {"ready": "false", "rails-healthy": "0"})
    host.load_driver()
    host.add_bond("bond2", bond)
    node.settle()
    announce(b"left again", b"right again")
    shown.wait(switches, ["left again", "right again"])
    shown.wait(shown.labels, labels)
    assert shown.writes().count(("patch", "nodes/status")) == before + 2


def test_lost_planes_show_as_degraded_and_each_plane_has_its_leaf(node, shown):
    host = node.build(hosts.plane_host, rails=2, vfs=1, links=True)
    rails = host.rail_list()
    rails[1]["multiplane"] = "hardware"
    kubelet = start(node, shown, config(sriov(), rails=rails))
    pod = run_known_pod(kubelet, shown, {VFS: 2}, "on-planes")
    for number, pf in enumerate(host.pfs):
        with switch_port(pf.netdev) as port:
            port.send(lldp_frame(f"leaf{number}".encode(), f"0c:42:a1:00:00:0{number}"))
    shown.wait(lambda: "leaf-group" in shown.labels())
    whole = shown.labels()
    assert whole.items() >= {"rails": "2", "rails-degraded": "0", "ready": "true"}.items()

    def verdicts():
        return pick(shown.status()["rails"], "multiplane", "healthy", "degraded")

    lost = host.planes[1][0]
    lost.set_port("DOWN")
    why = f"rail 1 has lost 1 of its 2 planes: plane 0 ({lost.address}) has its port down"
    shown.wait(shown.labels, whole | {"rails-degraded": "1"})
    shown.wait(verdicts, [("software", True, False), ("hardware", True, True)])
    shown.wait(lambda: pick(shown.events(pod.uid), "reason", "message"), [("RailDegraded", why)])
    assert pick([shown.condition()], "status", "reason") == [("True", "RailDegraded")]
    status = shown.status()
    planes = [plane for rail in status["rails"] for plane in rail["planes"]]
    assert [(p["plane"], p["pf"], p["healthy"], p["leaf"]["name"]) for p in planes] == [
        (number % 2, pf.address, pf is not lost, f"leaf{number}")
        for number, pf in enumerate(host.pfs)
    ]
    assert pick(status["allocations"], "rail", "plane") == [("0", 0), ("0", 1), ("1", None)]

    host.planes[0][1].set_port("DOWN")
    lost.set_port("ACTIVE")
    node.restart_daemon()
    shown.wait(verdicts, [("software", False, True), ("hardware", True, False)])
    shown.wait(
        shown.labels, whole | {"rails-degraded": "1", "rails-healthy": "1", "ready": "false"}
    )
    for uid in (pod.uid, ""):
        shown.wait(
            lambda uid=uid: sorted(event["message"][:17] for event in shown.events(uid)),
            ["rail 0 has lost 1", "rail 1 has lost 1", "rail 1 is healthy"],
        )
