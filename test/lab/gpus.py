"""The stand-in GPUs, offered by a device plugin or by a DRA driver, and pods' alignment."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from lab import dra, machine, node, session, traffic
from lab.cluster import Cluster, Object
from lab.pods import Pod
from lab.process import wait_for
from lab.product import DEFAULT_VF_COUNTS, GPU, VF, Pool

ALIGNED = Pool(
    VF, sum(DEFAULT_VF_COUNTS), {"mode": "sriov", "allocation": "gpu", "subnet": "10.203.0.0/16"}
)

_FOLDER = "/opt/gpu/test/support"


@contextlib.contextmanager
def _running(program: str) -> Iterator[None]:
    """Both take their wire formats from the stand-in kubelet, so that goes to the node too."""
    folders = [
        session.PROJECT / name for name in ("test/support/kubelet", "pkg/daemon/kubelet/rpc")
    ]
    protos = (path for folder in folders for path in folder.glob("*.proto"))
    for path in (folders[0] / "api.py", *protos):
        node.write(f"/opt/gpu/{path.relative_to(session.PROJECT)}", path)
    sources = Path(__file__).with_name("on_node")
    node.write(f"{_FOLDER}/{program}.py", sources / f"{program}.py")
    node.write(f"{_FOLDER}/lab/on_node/serving.py", sources / "serving.py")
    try:
        with node.background(program, f"python3 {_FOLDER}/{program}.py"):
            yield
    finally:
        node.run(f"rm -f /var/lib/kubelet/plugins_registry/{program}.sock")


@contextlib.contextmanager
def device_plugin(cluster: Cluster) -> Iterator[None]:
    with _running("gpu_plugin"):
        cluster.wait_for_allocatable({GPU: len(machine.RAILS)})
        yield


def _device(minor: int, address: str) -> Object:
    """With the attributes of NVIDIA's driver that say which GPU it is, and where."""
    attributes = {
        "type": "gpu",
        "uuid": f"GPU-00000000-0000-0000-0000-00000000000{minor}",
        "productName": "Stand-in GPU",
        "resource.kubernetes.io/pciBusID": address,
        "resource.kubernetes.io/pcieRoot": "pci0000:00",
    }
    return {
        "name": f"gpu-{minor}",
        "attributes": {name: {"string": value} for name, value in attributes.items()},
    }


@contextlib.contextmanager
def dra_driver(cluster: Cluster) -> Iterator[None]:
    """Its slice is written once, so it does not outlast a restart of the kubelet."""
    common = {"apiVersion": "resource.k8s.io/v1", "metadata": {"name": dra.GPU_DRIVER}}
    offer = {
        "driver": dra.GPU_DRIVER,
        "nodeName": node.name(),
        "pool": {"name": node.name(), "generation": 1, "resourceSliceCount": 1},
        "devices": [_device(*each) for each in enumerate(node.gpus().values())],
    }
    with _running("gpu_driver"):
        wait_for("the GPU driver", lambda: "registered" in node.run("cat /var/log/gpu_driver.log"))
        cluster.apply(
            dra.class_of_driver(dra.GPU_DRIVER),
            {**common, "kind": "ResourceSlice", "spec": offer},
        )
        try:
            yield
        finally:
            kinds = "deviceclasses,resourceslices"
            cluster.kubectl("delete", "--ignore-not-found", kinds, dra.GPU_DRIVER)


def rails_of_gpus(pod: Pod) -> list[int]:
    """A stand-in's UUID ends in its index, and GPU n is on the switch of rail n + 1."""
    uuids = pod.environment()["NVIDIA_VISIBLE_DEVICES"].split(",")
    return sorted(int(uuid[-1]) + 1 for uuid in uuids)


def assert_aligned(pod: Pod, peer: Pod) -> None:
    flows = traffic.flows(peer, pod)
    functions = [flow.client.interface.function for flow in flows]
    assert [function.rail for function in functions] == rails_of_gpus(pod)
    assert set(pod.environment()["PCIDEVICE_NVIDIA_COM_SRIOVLEGACY"].split(",")) == {
        function.pci_address for function in functions
    }
    gpus = node.gpus()
    assert [(each["pciAddress"], each["gpu"], each["aligned"]) for each in pod.devices()] == [
        (function.pci_address, gpus[function.rail], True) for function in functions
    ]
    for flow in flows:
        traffic.write_bandwidth(flow)
