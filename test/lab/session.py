"""Starting a lab, or joining one that is running."""

import contextlib
import fcntl
import os
import shutil
import signal
from collections.abc import Iterator
from pathlib import Path

from lab import (
    controlplane,
    disk,
    kernel,
    machine,
    mpi_image,
    network,
    node,
    peers,
    platform,
    system,
    workload,
)
from lab.cluster import Cluster
from lab.process import LabError, progress, side_by_side

PROJECT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("RDMA_BUILD") or PROJECT / "build").resolve()
# Logs and credentials. They stay until the next lab starts.
FOLDER = BUILD / "lab"

# Locked for as long as a lab runs, and holds the ID of the process that owns it.
_OWNER = BUILD / "lab.pid"


def owner() -> int | None:
    """The process that is keeping this checkout's lab up, if any."""
    try:
        with _OWNER.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(file.read())
    except FileNotFoundError:
        pass
    return None


@contextlib.contextmanager
def _owned() -> Iterator[None]:
    if pid := owner():
        raise LabError(f"process {pid} is already running a lab in {BUILD}")
    BUILD.mkdir(exist_ok=True)
    with _OWNER.open("w") as file:
        print(os.getpid(), file=file, flush=True)
        fcntl.flock(file, fcntl.LOCK_EX)
        shutil.rmtree(FOLDER, ignore_errors=True)
        FOLDER.mkdir()
        (FOLDER / "runtime").write_text(platform.CURRENT.runtime)
        yield


def clean_up_on_signals() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


def _node_folder() -> Path:
    folder = FOLDER / node.name()
    folder.mkdir(exist_ok=True)
    return folder


def _save_logs(number: int) -> None:
    with node.on(number), contextlib.suppress(OSError, LabError):
        for name, command in {
            "kubelet": "cat /var/log/kubelet.log",
            "runtime": "cat /var/log/runtime.log",
            "pods": "tail -v -n 500 /var/log/pods/*/*/*.log",
        }.items():
            (_node_folder() / f"{name}.log").write_text(node.attempt(command, timeout=10).stdout)


def _machine() -> contextlib.AbstractContextManager[None]:
    """The current node's machine. A lab's nodes all boot what was built for the first."""
    return machine.running(node.number(), FOLDER / "kernel", FOLDER / "disk", _node_folder())


def _join(cluster: Cluster) -> None:
    node.import_image(FOLDER / "workload.tar")
    # For static pods, which can have no service account.
    node.write("/etc/kubernetes/account/token", cluster.token, 0o600)
    node.write("/etc/kubernetes/account/ca.crt", FOLDER / "tls.crt")
    for name in ("tls.crt", "tls.key", "kubeconfig"):
        node.write(f"/etc/kubernetes/{name}", FOLDER / name, 0o600)
    cluster.wait_for_node()
    progress(f"{node.name()} is ready")


@contextlib.contextmanager
def started() -> Iterator[Cluster]:
    """Builds what is not cached, boots the lab, and removes all of it at the end of the block."""
    if os.geteuid() != 0:
        raise LabError("the lab needs root: go through make, which uses sudo")
    if reason := peers.missing(*dict(platform.CURRENT.peers)):
        raise LabError(reason)
    clean_up_on_signals()
    kernel_folder, root = side_by_side(lambda build: build(), (kernel.kernel, system.system))
    disk_folder = disk.disk(system.for_nodes(), kernel_folder)
    image = workload.archive(root)
    mpi_image.archive()  # its packages cannot be fetched from inside the lab's namespace

    with contextlib.ExitStack() as stack:
        stack.enter_context(_owned())
        stack.enter_context(network.created())
        built = {"kernel": kernel_folder, "disk": disk_folder, "workload.tar": image}
        for name, target in built.items():
            (FOLDER / name).symlink_to(target)
        progress(f"Booting {node.name()} and starting the control plane (logs in {FOLDER})")
        stack.enter_context(_machine())
        cluster = stack.enter_context(controlplane.running(root / "usr/bin/etcd", FOLDER))
        if platform.IS_CRIO:
            # A Multus that starts before its CRD exists is slow to see the first networks.
            peers.define_networks(cluster)
        node.wait_for_boot()
        stack.callback(_save_logs, node.number())
        _join(cluster)
        yield cluster


@contextlib.contextmanager
def second_node(cluster: Cluster) -> Iterator[None]:
    """Has node 2 in the cluster for the length of the block. An idle guest costs processor time."""
    if 2 in cluster.nodes():
        yield
        return
    with contextlib.ExitStack() as stack:
        with node.on(2):
            progress(f"Booting {node.name()}")
            stack.callback(_forget_node, cluster, node.name())
            stack.enter_context(_machine())
            node.wait_for_boot()
            stack.callback(_save_logs, node.number())
            _join(cluster)
        yield


def _forget_node(cluster: Cluster, name: str) -> None:
    """No kubelet is left to confirm that the node's pods have ended."""
    cluster.kubectl("delete", "node", "--ignore-not-found", name)
    its_pods = ("--all-namespaces", f"--field-selector=spec.nodeName={name}")
    cluster.kubectl("delete", "pods", "--force", "--grace-period=0", *its_pods)


@contextlib.contextmanager
def joined() -> Iterator[Cluster]:
    pid = owner()
    if not pid:
        raise LabError("no lab is running: start one with `make lab-up`")
    if (runtime := (FOLDER / "runtime").read_text()) != platform.CURRENT.runtime:
        raise LabError(f"the running lab has {runtime}: set {platform.VARIABLE}={runtime}")
    with network.joined(pid):
        yield Cluster(FOLDER / "kubeconfig")


def joined_or_started() -> contextlib.AbstractContextManager[Cluster]:
    return joined() if owner() else started()
