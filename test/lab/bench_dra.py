"""Our DRA driver and DRANET on the same node, in turns.

Each runs as a plain process with the administrator's token, so neither pays for a container's
start. Each gives a pod one VF, its RDMA device and a fixed address.
"""

import contextlib
import json
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass
from pathlib import Path

from lab import dra, network, node, pods, session
from lab.cluster import Cluster, Object
from lab.process import LabError
from lab.product import DEFAULT_VF_COUNTS

ROUNDS = 3
PODS_PER_TURN = 3

_FOLDER = "/opt/bench"
_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
_ADDRESS = "10.200.0.2"
# By default DRANET looks for a cloud's metadata service, and listens on every interface.
_CONFINED = "--cloud-provider-hint=NONE --profile-provider=none --bind-address=127.0.0.1:9177"


@dataclass(frozen=True)
class Driver:
    name: str
    command: str
    # What else it needs on the node during its turn.
    prepared: Callable[[], contextlib.AbstractContextManager[None]]
    selector: str
    parameters: Object


@dataclass(frozen=True)
class Figures:
    seconds_to_slices: float
    seconds_to_running: float
    resident_mib: float


@contextlib.contextmanager
def _cni_joined() -> Iterator[None]:
    install = f"{_FOLDER}/rdma-device-plugin install-cni --conf-dir={node.CNI_CONFIG}"
    node.run(f"{install} --bin-dir={node.CNI_BIN} --join")
    try:
        yield
    finally:
        node.run(f"{install} --leave")


def _ours(cluster: Cluster) -> Driver:
    for name in ("rdma-device-plugin", "rdma-cni"):
        node.write(f"{_FOLDER}/{name}", session.BUILD / "bin" / name, 0o755)
    ipam = {"type": "static", "addresses": [{"address": f"{_ADDRESS}/24"}]}
    pool = {"resourceName": "vfs", "mode": "sriov", "api": "dra", "network": {"ipam": ipam}}
    node.write(f"{_FOLDER}/config/config.json", json.dumps({"pools": [pool]}))
    node.write(f"{_ACCOUNT}/token", cluster.token)
    node.run(f"cp /etc/kubernetes/tls.crt {_ACCOUNT}/ca.crt")
    command = (
        f"KUBERNETES_SERVICE_HOST={network.API_SERVICE_ADDRESS} KUBERNETES_SERVICE_PORT=443"
        f" {_FOLDER}/rdma-device-plugin --config-file={_FOLDER}/config/config.json"
        f" --node-name={node.name()} --metrics-address=127.0.0.1:19817"
    )
    return Driver(dra.DRIVER, command, _cni_joined, "true", {})


def _dranet(program: Path) -> Driver:
    node.write(f"{_FOLDER}/dranet", program, 0o755)
    node.run("mkdir -p /var/run/dranet")
    command = (
        f"{_FOLDER}/dranet {_CONFINED} --kubeconfig=/etc/kubernetes/kubeconfig"
        f" --hostname-override={node.name()}"
    )
    selector = "device.attributes['dra.net'].?isSriovVf.orValue(false)"
    parameters = {"interface": {"addresses": [f"{_ADDRESS}/24"]}}
    return Driver("dra.net", command, contextlib.nullcontext, selector, parameters)


@contextlib.contextmanager
def _watched(cluster: Cluster, path: str) -> Iterator[Callable[[Callable[[Object], bool]], None]]:
    """Gives a function that returns when an object passes its test."""
    with cluster.open(f"{path}&watch=true") as events:

        def wait(test: Callable[[Object], bool]) -> None:
            if not any(test(json.loads(line)["object"]) for line in events):
                raise LabError(f"the watch of {path} ended")

        yield wait


def _seconds_to_running(cluster: Cluster, driver: Driver) -> float:
    """From the pod's making, which makes its claim, until its status says that it runs."""
    wanted = dra.request("nic", driver.name, selector=driver.selector)
    pod = pods.manifest("timed", {})
    dra.add_claim(cluster, pod, wanted, driver=driver.name, **driver.parameters)
    with _watched(cluster, "/api/v1/pods?fieldSelector=metadata.name=timed") as wait:
        cluster.apply(pod)
        wait(lambda _: True)
        began = time.monotonic()
        wait(lambda seen: bool(seen["status"]["phase"] == "Running"))
        seconds = time.monotonic() - began
    running = pods.running(cluster, "timed")
    if [each.address for each in running.interfaces()] != [_ADDRESS]:
        raise LabError(f"{driver.name} gave the pod {running.interfaces()}")
    running.run("ls /dev/infiniband/uverbs*")
    pods.delete(cluster, "timed")
    return seconds


def _turn(cluster: Cluster, driver: Driver) -> Figures:
    slices = f"{dra.API}/resourceslices?fieldSelector=spec.driver={driver.name}"
    with contextlib.ExitStack() as stack:
        stack.callback(cluster.kubectl, "delete", "resourceslices", "--all")
        stack.enter_context(driver.prepared())
        with _watched(cluster, slices) as wait:
            began = time.monotonic()
            pid = stack.enter_context(node.background("bench", driver.command))
            wait(lambda seen: len(seen["spec"].get("devices") or ()) >= sum(DEFAULT_VF_COUNTS))
            to_slices = time.monotonic() - began
        stack.callback(pods.delete, cluster, "timed")
        time.sleep(3)  # for the kubelet and the runtime to register it
        to_running = [_seconds_to_running(cluster, driver) for _ in range(PODS_PER_TURN)]
        kib = int(node.run(f"grep VmRSS /proc/{pid}/status").split()[1])
    return Figures(to_slices, statistics.median(to_running), kib / 1024)


def _medians(turns: list[Figures]) -> Figures:
    columns = zip(*map(astuple, turns), strict=True)
    return Figures(*(statistics.median(column) for column in columns))


def measure(cluster: Cluster, dranet: Path | None) -> dict[str, Figures]:
    """By side. The lab must have no pods, and no release of ours."""
    node.set_vf_counts(*DEFAULT_VF_COUNTS)
    sides = {"ours": _ours(cluster)} | ({"peer": _dranet(dranet)} if dranet else {})
    cluster.apply(*(dra.class_of_driver(driver.name) for driver in sides.values()))
    rounds = [{side: _turn(cluster, each) for side, each in sides.items()} for _ in range(ROUNDS)]
    cluster.kubectl("delete", "deviceclasses", *(driver.name for driver in sides.values()))
    node.run(f"rm -r {_ACCOUNT}")
    return {side: _medians([each[side] for each in rounds]) for side in sides}
