"""inspect says which pod has which function, interface and address."""

import pytest

import cni
import hosts
from kubelet import wait_until
from kubelet.pools import ETH, VFS, config, shared, sriov

RAILS = [{"rail": rail, "ipam": cni.host_local(f"10.{rail}.0.0/24")} for rail in "12"]
KEYS = (
    "pod",
    "container",
    "resourceName",
    "deviceID",
    "function",
    "rail",
    "interface",
    "addresses",
)


@pytest.fixture
def runtime(node):
    runtime = cni.Runtime(node.sandbox)
    node.host = runtime.build(hosts.rail_host, rails=2, vfs=2)
    return runtime


def allocations(node):
    return [tuple(map(entry.get, KEYS)) for entry in node.inspect()["allocations"]]


def rows(node):
    return [line.split() for line in node.command("inspect").stdout.splitlines()]


@pytest.mark.parametrize("multus, names", [(True, ["net1", "net1r2"]), (False, ["rdma0", "rdma1"])])
def test_bundle_and_its_holder(node, runtime, multus, names):
    keys = {} if multus else {"network": {"rails": RAILS}}
    kubelet = node.start(config(sriov(allocation="bundle", **keys)))
    node.wait_until_ready()
    assert allocations(node) == []
    pod = kubelet.admit({VFS: ["bundle-1"]}, name="trainer")
    network = {"resourceName": VFS, "rails": RAILS} if multus else {"attach": "pod"}
    runtime.pod(**pod.identity).add(cni.network(**network))
    kubelet.start_pod(pod)

    expected = [
        (
            "default/trainer",
            "main",
            VFS,
            "bundle-1",
            pf.vfs[1].id,
            rail,
            name,
            [f"10.{rail}.0.2/24"],
        )
        for pf, rail, name in zip(node.host.pfs, "12", names, strict=True)
    ]
    assert allocations(node) == expected
    text = rows(node)
    assert all([*each[:-1], *each[-1]] in text for each in expected)
    for index in (0, 1):
        one, two = (pf.vfs[index].id for pf in node.host.pfs)
        assert f"bundle-{index} {one} (rail 1), {two} (rail 2)".split() in text


def test_sharers_a_bare_vf_and_a_link_of_no_pool(node, runtime):
    kubelet = node.start(config(sriov(), shared(rails=["1"])))
    node.wait_until_ready()
    pf, vf = node.host.pfs[0], node.host.vfs[0]
    for name in "ab":
        pod = kubelet.admit({ETH: 1}, name=name)
        runtime.pod(name, **pod.identity).add(cni.network(resourceName=ETH, rails=RAILS))
    kubelet.run({VFS: [vf.id]}, name="c")
    runtime.pod("d").add(cni.network(master=pf.netdev))
    assert allocations(node) == [
        ("default/a", "main", ETH, None, pf.id, "1", "net1", ["10.1.0.2/24"]),
        ("default/b", "main", ETH, None, pf.id, "1", "net1", ["10.1.0.3/24"]),
        ("default/c", "main", VFS, vf.id, vf.id, "1", None, []),
        ("default/d", None, None, None, pf.id, "1", "net1", []),
    ]


def test_vf_that_is_in_no_bundle_is_only_left_out(node, runtime):
    node.host.pfs[1].set_num_vfs(1)
    node.write_config(config(sriov(allocation="bundle")))
    one, two = (pf.vfs[0].id for pf in node.host.pfs)
    assert f"made of {one}, {two}".split() in rows(node)


def test_deleted_pod_is_shown_until_its_vf_is_back(node, runtime):
    kubelet = node.start(config(sriov()))
    node.wait_until_ready()
    pod, network = kubelet.admit({VFS: 1}, name="gone"), cni.network(resourceName=VFS)
    sandbox = runtime.pod(**pod.identity)
    sandbox.add(network)
    kubelet.start_pod(pod)
    kubelet.delete(pod)
    kubelet.run({VFS: [node.host.vfs[-1].id]}, name="next")

    def gone():
        return [each for each in node.inspect()["allocations"] if each.get("pod") == "default/gone"]

    wait_until(lambda: all(each.get("released") for each in gone()), "the release")
    assert [(each["function"], each["interface"]) for each in gone()] == [(*pod.ids(VFS), "net1")]
    sandbox.delete(network)
    wait_until(lambda: not gone(), "the VF's return")
