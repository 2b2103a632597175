"""Runs the MPIJob of docs/how-to/jobs.md on two nodes.

The lab has neither the MPI Operator nor DNS, so this module does the operator's part: it makes a
pod of each replica, and gives the launcher a hostfile with the workers' addresses.
"""

import copy
import dataclasses
import re
from dataclasses import dataclass

import yaml  # type: ignore[import]

from lab import machine, mpi_image, node, pods, session
from lab.cluster import Cluster, Object
from lab.pods import Pod
from lab.process import LabError, wait_for
from lab.product import Product, bundle

# What the example's workers request.
POOL = dataclasses.replace(bundle(*machine.RAILS), network_name="sriovib-network")

# on_node/allreduce.c sums 2 MiB, and each rank must hear about all of it. A packet holds 1 KiB.
_FAIR_SHARE = 2048 // len(machine.RAILS)


@dataclass(frozen=True)
class Outcome:
    # What each rank printed.
    lines: list[str]
    # For each worker, the RDMA packets that its device on each rail received.
    packets: dict[str, dict[int, int]]


def _example() -> Object:
    page = (session.PROJECT / "docs/how-to/jobs.md").read_text()
    (text,) = re.findall(r"^```yaml\n(apiVersion: \S+\nkind: MPIJob\n.*?)^```", page, re.M | re.S)
    return dict(yaml.safe_load(text)["spec"])


def _pod(name: str, role: str) -> Object:
    """A replica of the example, for the current node, with the lab's image."""
    template = copy.deepcopy(_example()["mpiReplicaSpecs"][role]["template"])
    template["spec"]["containers"][0] |= {"image": mpi_image.IMAGE, "imagePullPolicy": "Never"}
    pod = pods.manifest(name, {})
    pod["metadata"] |= template.get("metadata", {})
    pod["spec"] |= template["spec"] | {"restartPolicy": "Never"}
    return pod


def start_workers(product: Product) -> list[Pod]:
    """One on each node. Returns once each has passed rdma-check and runs sshd."""
    cluster, archive = product.cluster, mpi_image.archive()
    product.on_every_node(lambda: node.update_image(archive))
    manifests = product.on_every_node(lambda: _pod(f"worker-{node.number() - 1}", "Worker"))
    workers = pods.start(cluster, *map(product.with_claims, manifests))

    def listens(worker: Pod) -> bool:
        if pods.status(cluster, worker.name)["phase"] != "Running":
            raise LabError(f"{worker.name} ended:\n{cluster.kubectl('logs', worker.name)}")
        return ":0016 " in worker.run_on_node(f"cat /proc/{worker.pid}/net/tcp || true")

    wait_for("the workers' sshd", lambda: all(map(listens, workers)), interval=1)
    return workers


def _launch(cluster: Cluster, workers: list[Pod]) -> str:
    """Runs the launcher to its end, and returns its output."""
    slots = _example()["slotsPerWorker"]
    hosts = "".join(f"{worker.address} slots={slots}\n" for worker in workers)
    launcher = _pod("launcher", "Launcher")
    launcher["metadata"]["annotations"]["hostfile"] = hosts
    item = {"path": "hostfile", "fieldRef": {"fieldPath": "metadata.annotations['hostfile']"}}
    launcher["spec"]["volumes"] = [{"name": "hosts", "downwardAPI": {"items": [item]}}]
    launcher["spec"]["containers"][0]["volumeMounts"] = [{"name": "hosts", "mountPath": "/etc/mpi"}]
    cluster.apply(launcher)
    try:
        phase = pods.ended(cluster, "launcher")
    except LabError as error:
        raise LabError(f"{error}:\n{cluster.try_kubectl('logs', 'launcher').stdout}") from None
    output = cluster.kubectl("logs", "launcher")
    if phase != "Succeeded":
        raise LabError(f"the MPI job failed:\n{output}")
    return output


def _received(worker: Pod) -> dict[int, int]:
    with node.on(worker.node):
        counts = node.rdma_packets()
    functions = (interface.function for interface in worker.interfaces())
    return {function.rail: counts[function.rdma_device] for function in functions}


def all_reduce(cluster: Cluster, workers: list[Pod]) -> Outcome:
    """Raises LabError unless every rank has the right sums and every rail carried its part."""
    before = [_received(worker) for worker in workers]
    output = _launch(cluster, workers)
    verdicts = list(re.finditer(r"rank \d of 2 on (\S+): (\d+) of \2 sums are correct", output))
    if sorted(verdict[1] for verdict in verdicts) != [worker.name for worker in workers]:
        raise LabError(f"not every worker reported correct sums:\n{output}")

    packets = {
        worker.name: {rail: count - old[rail] for rail, count in _received(worker).items()}
        for worker, old in zip(workers, before, strict=True)
    }
    for counts in packets.values():
        if tuple(counts) != machine.RAILS or min(counts.values()) < _FAIR_SHARE / 2:
            raise LabError(f"a rail was idle; the packets received were {packets}")
    return Outcome(sorted(verdict[0] for verdict in verdicts), packets)
