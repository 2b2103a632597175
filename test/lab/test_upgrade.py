"""Upgrading from the first release under running pods."""

from collections.abc import Iterator

import pytest

from lab import leaks, machine, node, old_release, pods, traffic
from lab.cluster import Object
from lab.pods import Pod
from lab.process import wait_for
from lab.product import (
    CNI_STATE,
    CURRENT,
    DEFAULT_VF_COUNTS,
    GPU,
    VF,
    Attach,
    Pool,
    Product,
    bundle,
    share,
)

MISSING = old_release.missing()
pytestmark = [pytest.mark.long, pytest.mark.skipif(bool(MISSING), reason=MISSING)]

NODE_STATUS = "/apis/rdma.internal/v1alpha1/rdmanodes/node1"

# Settings that only the old release's records can undo.
SETTINGS = {"vlan": 100, "trust": "on", "mtu": 1400}


def vfs(indexes: str) -> Object:
    return {"selectors": {"pfNames": [f"{node.pf(rail)}#{indexes}" for rail in machine.RAILS]}}


BUNDLE = Pool(bundle(1, 2).resource, 2, bundle(1, 2).keys | vfs("0-1"), SETTINGS)
ALIGNED = Pool(
    VF, 6, {"mode": "sriov", "allocation": "gpu", "subnet": "10.203.0.0/16"} | vfs("2-3"), SETTINGS
)
SHARE = share(1, 2, 3)
POOLS = (BUNDLE, ALIGNED, SHARE)
REQUESTS = {
    "bundle-a": {BUNDLE.resource: 1},
    "bundle-b": {BUNDLE.resource: 1},
    "gpu": {GPU: 1, VF: 1},
    "shared-a": {SHARE.resource: 1},
    "shared-b": {SHARE.resource: 1},
}


@pytest.fixture
def first_release(product: Product) -> Iterator[None]:
    """On a node that has never run a later one, and whose VFs therefore have no admin MACs."""
    product.uninstall()
    product.cluster.wait_for_allocatable({pool.resource: 0 for pool in POOLS})
    node.run(f"rm -rf /var/lib/rdma-device-plugin {CNI_STATE} {node.CNI_BIN}/rdma-cni")
    node.set_vf_counts(0, 0, 0)
    node.set_vf_counts(*DEFAULT_VF_COUNTS)
    product.release = old_release.release()
    yield
    product.release = CURRENT


def holds(pod: Pod) -> Object:
    """What a container must find again after a restart. Later releases may tell it more."""
    keys = ("resourceName", "rail", "rdmaDevice", "uverbs", "netdev", "pciAddress", "gpu")
    return {
        "address": pod.address,
        "interfaces": [
            (each.name, each.address, each.function, each.link["ifindex"])
            for each in pod.interfaces()
        ],
        "devices": [[device.get(key) for key in keys] for device in pod.devices()],
        "nodes": pod.run("ls /dev/infiniband"),
        "hcas": pod.run('. /run/rdma/env; echo "$NCCL_IB_HCA"'),
        "variables": {
            name: value for name, value in pod.environment().items() if "PCIDEVICE" in name
        },
    }


def restarted(product: Product, pod: Pod) -> Pod:
    def has_restarted() -> bool:
        (status,) = pods.status(product.cluster, pod.name)["containerStatuses"]
        return bool(status["restartCount"] == 1 and "running" in status["state"])

    wait_for(f"{pod.name} to restart", has_restarted, interval=1)
    return pods.running(product.cluster, pod.name)


def pci_addresses(*holders: Pod) -> list[str]:
    return [each.function.pci_address for pod in holders for each in pod.interfaces()]


@pytest.mark.usefixtures("gpu_plugin", "first_release")
def test_old_pods_keep_running_can_restart_and_give_their_vfs_back(
    product: Product, attach: Attach
) -> None:
    product.install(*POOLS, attach=attach)
    before = leaks.snapshot(identities=False)
    old_cni = node.run(f"md5sum {node.CNI_BIN}/rdma-cni")
    old = pods.start(product.cluster, *(product.manifest(*each) for each in REQUESTS.items()))
    held = [holds(pod) for pod in old]
    # A stream needs rdma_cm, which the old release's VFs cannot use.
    stream = traffic.Stream(traffic.flows(*old[3:])[0])
    old_daemon = product.daemon_status()["imageID"]

    product.release = CURRENT
    product.install(*POOLS, attach=attach)
    assert product.daemon_status()["imageID"] != old_daemon
    assert node.run(f"md5sum {node.CNI_BIN}/rdma-cni") != old_cni
    stream.check()
    wait_for("the node's status", lambda: product.cluster.get(NODE_STATUS).get("status"))
    assert [pods.running(product.cluster, pod.name) for pod in old] == old
    assert [holds(pod) for pod in old] == held

    node.run(f"kill -KILL {' '.join(str(pod.pid) for pod in old)}")
    again = [restarted(product, pod) for pod in old]
    assert [holds(pod) for pod in again] == held

    # This pod takes every VF that the daemon thinks is free in the gpu pool. The release keeps
    # its IPAM, which alone knows the old pods' addresses.
    (new,) = product.start({VF: ALIGNED.amount - 1}, "new")
    node.run(f"ls {leaks.HOST_LOCAL}/*/{new.interfaces()[0].address}")
    assert len(set(pci_addresses(new, *again[:3]))) == 2 * BUNDLE.amount + ALIGNED.amount
    for pair in (again[:2], (again[2], new), again[3:]):
        traffic.write_bandwidth(traffic.flows(*pair)[0])

    pods.delete_all(product.cluster)
    product.cluster.wait_for_allocatable({pool.resource: pool.amount for pool in POOLS})
    leaks.assert_restored(before, identities=False)
    # The VFs that the old pods held are now prepared too.
    traffic.ping(traffic.flows(*product.start_pair({BUNDLE.resource: 1}))[0])
