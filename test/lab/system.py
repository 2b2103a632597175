"""The Debian system from which the guest's disk and the pods' image are made."""

from pathlib import Path

from lab import cache, debian

PACKAGES = """
    busybox-static mount kmod iproute2 iputils-ping strace
    ibverbs-utils ibverbs-providers rdmacm-utils perftest infiniband-diags
    containerd crun containernetworking-plugins
    python3-grpcio python3-protobuf protobuf-compiler
    etcd-server openvswitch-switch
""".split()


def system() -> Path:
    """The system's root. Its etcd is for the control plane, which runs outside the guest."""
    return cache.artefact("system", _build, *PACKAGES, Path(debian.__file__)) / "root"


def _build(folder: Path) -> None:
    debian.bootstrap(folder / "root", PACKAGES)
