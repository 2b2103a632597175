"""The socket on which the CNI asks what a pod holds, and what it refuses."""

import json
import socket
import stat

import pytest

import hosts
from kubelet import STATE_DIR, Container, StartError
from kubelet.kubelet import CHECKPOINT
from kubelet.pools import ETH, VFS, config, shared, sriov

SOCKET = STATE_DIR / "cni.sock"
NETWORK = {"cniVersion": "1.0.0", "name": "fabric", "type": "rdma-cni", "mtu": 9000}
BAD_REQUEST, TRY_LATER = 7, 11


def resolve(node, pod, **keys):
    return node.daemon.ask({"op": "resolve", "pod": pod.identity, **keys})


def resolved_ids(answer):
    return [[device["id"] for device in each["devices"]] for each in answer["attachments"]]


def test_is_root_only(node):
    node.build(hosts.rail_host)
    node.start().wait_for(ETH)
    status = SOCKET.stat()
    assert (stat.S_IMODE(status.st_mode), status.st_uid) == (0o600, 0)


def test_resolves_a_vf(node):
    host = node.build(hosts.rail_host, vfs=1)
    kubelet = node.start()
    kubelet.wait_for(VFS)
    vf = host.vfs[1]
    pod = kubelet.admit({VFS: [vf.address]})
    device = {
        "id": vf.address,
        "pciAddress": vf.address,
        "pf": vf.pf.address,
        "rail": "2",
        "netdev": vf.netdev,
        "rdmaDevice": vf.rdma,
        "port": 1,
        "linkType": "ether",
    }
    attachment = {"resourceName": VFS, "deviceID": vf.address, "mode": "sriov", "devices": [device]}
    expected = {"version": 1, "verified": True, "rails": ["1", "2"], "attachments": [attachment]}
    assert resolve(node, pod, resourceName=VFS, deviceID=vf.address) == expected
    assert resolve(node, pod, deviceID=vf.address) == expected
    assert resolve(node, pod, resourceName=VFS) == expected


def test_resolves_a_bundle_in_rail_order_among_what_the_pod_holds(node):
    host = node.build(hosts.rail_host, rails=4, vfs=1)
    pools = [
        sriov("a/low", allocation="bundle", rails=["1", "2"]),
        sriov("a/high", allocation="bundle", rails=["4", "3"]),
    ]
    kubelet = node.start(config(*pools))
    node.wait_until_ready()
    kubelet.admit({"a/low": 1})
    answer = resolve(node, kubelet.admit({"a/high": 1}), deviceID="bundle-0")
    assert resolved_ids(answer) == [[vf.address for vf in host.vfs[2:]]]


def test_shared_pool_gives_one_attachment_with_bonds_as_masters(node):
    node.build(hosts.two_bonds)
    kubelet = node.start()
    kubelet.wait_for(ETH)
    [attachment] = resolve(node, kubelet.admit({ETH: 2}), resourceName=ETH)["attachments"]
    assert [device["netdev"] for device in attachment["devices"]] == ["bond0", "bond1"]


@pytest.mark.parametrize("link", ["infiniband", "ether"])
def test_neither_an_ipoib_bond_nor_a_vrf_stands_in_for_its_pfs(node, link):
    def enslaved(root):
        host = hosts.rail_host(root, link=link, gpus=False)
        if link == "infiniband":
            host.add_bond("bond0", host.pfs, lag=False)
        else:
            for number, pf in enumerate(host.pfs):
                host.add_vrf(f"vrf{number}", pf.netdevs[0])
        return host

    host, pool = node.build(enslaved), "rdma/shared"
    kubelet = node.start({"pools": [{"resourceName": pool, "mode": "shared"}]})
    kubelet.wait_for(pool)
    [attachment] = resolve(node, kubelet.admit({pool: 1}), resourceName=pool)["attachments"]
    assert [device["netdev"] for device in attachment["devices"]] == [pf.netdev for pf in host.pfs]


@pytest.mark.parametrize("master, stands_in", [("team0", True), ("ovs-system", False)])
def test_a_team_stands_in_for_its_pfs_though_sysfs_gives_it_no_type(node, master, stands_in):
    def enslaved(root):
        host = hosts.rail_host(root, rails=2, gpus=False)
        upper = host.add_upper(master, host.pfs[0].netdevs[0], master=True)
        upper.stack_on(host.pfs[1].netdevs[0], master=True)
        upper.write("uevent", f"INTERFACE={master}")
        return host

    host, pool = node.build(enslaved), "rdma/shared"
    kubelet = node.start({"pools": [{"resourceName": pool, "mode": "shared"}]})
    kubelet.wait_for(pool)
    [attachment] = resolve(node, kubelet.admit({pool: 1}), resourceName=pool)["attachments"]
    expected = [master if stands_in else pf.netdev for pf in host.pfs]
    assert [device["netdev"] for device in attachment["devices"]] == expected


def test_pod_cannot_obtain_what_it_was_not_allocated(node):
    host = node.build(hosts.rail_host, vfs=2)
    kubelet = node.start()
    node.wait_until_ready()
    theirs, mine, free = (vf.address for vf in host.vfs[:3])
    kubelet.admit({VFS: [theirs], ETH: 1}, name="job", namespace="other")
    pod = kubelet.admit({VFS: [mine]}, name="job")
    questions = [{"deviceID": id} for id in (theirs, free, host.pfs[0].address, "0", "", "../x")]
    questions += [{"resourceName": VFS, "deviceID": id} for id in (theirs, free)]
    questions += [{"resourceName": ETH}, {"resourceName": ETH, "deviceID": mine}]
    for question in questions:
        answer = resolve(node, pod, **question)
        given = sum(resolved_ids(answer), []) if "attachments" in answer else []
        assert answer.get("error", {}).get("code") == BAD_REQUEST or given == [mine], question
    assert "error" in resolve(node, pod, resourceName=VFS, deviceID=theirs)


def test_pod_that_names_a_network_but_not_its_resource_is_told_what_to_request(node):
    node.build(hosts.rail_host, vfs=1)
    kubelet = node.start()
    kubelet.wait_for(VFS)
    error = resolve(node, kubelet.admit({}), resourceName=VFS)["error"]
    assert error["code"] == BAD_REQUEST
    assert VFS in error["message"] and "request" in error["message"]
    assert "a/typo" in resolve(node, kubelet.pods[0], resourceName="a/typo")["error"]["message"]


def test_answer_is_never_from_an_older_pod_of_the_same_name(node):
    host = node.build(hosts.rail_host, vfs=1)
    kubelet = node.start()
    kubelet.wait_for(VFS)
    for vf in host.vfs:
        pod = kubelet.admit({VFS: [vf.address]}, name="worker-0")
        assert resolved_ids(resolve(node, pod, resourceName=VFS)) == [[vf.address]]
        kubelet.delete(pod)


def test_without_pod_resources_it_checks_the_checkpoint_or_says_that_it_could_not(node):
    host = node.build(hosts.rail_host, vfs=1)
    kubelet = node.start(pod_resources=False)
    kubelet.wait_for(VFS)
    address, other = (vf.address for vf in host.vfs)
    pod = kubelet.admit({VFS: [address]})
    assert resolve(node, pod, resourceName=VFS, deviceID=address)["verified"] is True
    assert resolve(node, pod, resourceName=VFS, deviceID=other)["error"]["code"] == BAD_REQUEST
    kubelet.writes_checkpoint = False  # the daemon would have it written again
    with kubelet.resources.lock:
        (kubelet.plugin_dir / CHECKPOINT).unlink()
    answer = resolve(node, pod, resourceName=VFS, deviceID=address)
    assert (answer["verified"], resolved_ids(answer)) == (False, [[address]])


@pytest.mark.slow
def test_kubelet_that_is_restarting_is_no_reason_to_trust_a_pod(node):
    host = node.build(hosts.rail_host, vfs=1)
    kubelet = node.start()
    kubelet.wait_for(VFS)
    pod = kubelet.run({VFS: [host.vfs[0].address]})
    kubelet.stop()
    answer = resolve(node, pod, resourceName=VFS, deviceID=host.vfs[1].address)
    assert answer["error"]["code"] in (BAD_REQUEST, TRY_LATER)


def test_pod_lists_what_it_holds_from_pools_with_a_network(node):
    host = node.build(hosts.rail_host, vfs=2)
    kubelet = node.start(config(sriov(network=NETWORK), shared()))
    node.wait_until_ready()
    first, second = host.vfs[0].address, host.vfs[3].address
    pod = kubelet.admit([Container({VFS: [second], ETH: 1}, "a"), Container({VFS: [first]}, "b")])
    answer = node.daemon.ask({"op": "pod", "pod": pod.identity})
    assert resolved_ids(answer) == [[first], [second]]
    assert all(attachment["network"] == NETWORK for attachment in answer["attachments"])
    for other in (kubelet.admit({ETH: 1}), kubelet.admit({})):
        assert node.daemon.ask({"op": "pod", "pod": other.identity})["attachments"] == []
    networks = json.loads((STATE_DIR / "networks.json").read_text())
    assert networks == {"version": 1, "resourceNames": [VFS]}


def test_holder_whose_network_is_missing_does_not_start(node):
    node.build(hosts.rail_host, vfs=1)
    kubelet = node.start(config(sriov(network=NETWORK)))
    kubelet.wait_for(VFS)
    with pytest.raises(StartError, match="network"):
        kubelet.run({VFS: 1})


def test_bad_requests_get_an_error_and_do_no_harm(node):
    node.build(hosts.rail_host, vfs=1)
    kubelet = node.start()
    kubelet.wait_for(VFS)
    pod = kubelet.admit({VFS: 1})
    requests = [
        b"",
        b"\xff\0",
        b"[]",
        b"[" * 60000,
        b'{"version":1,"op":"resolve"',
        {"version": 2, "op": "pod", "pod": pod.identity},
        {"op": "release"},
        {"op": "resolve"},
        {"op": "resolve", "pod": 7, "resourceName": VFS},
        {"op": "resolve", "pod": pod.identity, "deviceID": 7},
        {"op": "resolve", "pod": {"namespace": "default", "name": "%s\n%n"}, "resourceName": VFS},
    ]
    for request in requests:
        assert node.daemon.ask(request)["error"]["code"] == BAD_REQUEST, request
    assert not [line for line in node.daemon.log.splitlines() if line.startswith("%n")]
    assert resolved_ids(resolve(node, pod, resourceName=VFS)) == [pod.ids(VFS)]


def test_clients_that_flood_stall_or_leave_delay_nobody(node):
    node.build(hosts.rail_host, vfs=1)
    kubelet = node.start()
    kubelet.wait_for(VFS)
    pod = kubelet.admit({VFS: 1})
    request = json.dumps({"version": 1, "op": "pod", "pod": pod.identity}).encode()
    with (
        socket.socket(socket.AF_UNIX) as flooding,
        socket.socket(socket.AF_UNIX) as stalling,
        socket.socket(socket.AF_UNIX) as leaving,
    ):
        for client in (flooding, stalling, leaving):
            client.settimeout(20)
            client.connect(str(SOCKET))
        with pytest.raises(ConnectionError):
            flooding.sendall(b" " * (16 << 20))
        stalling.sendall(request[:10])
        leaving.sendall(request)
        leaving.close()
        assert resolved_ids(resolve(node, pod, resourceName=VFS)) == [pod.ids(VFS)]
