"""The Debian system from which the guest's disk and the pods' image are made."""

from pathlib import Path

from lab import cache, debian, platform

PACKAGES = """
    busybox-static mount kmod iproute2 iputils-ping strace
    ibverbs-utils ibverbs-providers rdmacm-utils perftest infiniband-diags
    containerd crun containernetworking-plugins
    python3-grpcio python3-protobuf protobuf-compiler
    etcd-server openvswitch-switch
""".split()


def system() -> Path:
    """The system's root. Its etcd is for the control plane, which runs outside the guest."""
    return _built("system", PACKAGES)


def for_nodes() -> Path:
    """The system with what the platform adds. The images are made from the plain one."""
    extra = platform.CURRENT.packages
    return _built(f"system-{platform.CURRENT.runtime}", [*PACKAGES, *extra]) if extra else system()


def _built(name: str, packages: list[str]) -> Path:
    def build(folder: Path) -> None:
        debian.bootstrap(folder / "root", packages)

    return cache.artefact(name, build, *packages, Path(debian.__file__)) / "root"
