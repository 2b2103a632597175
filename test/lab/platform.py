"""What the lab's nodes run: containerd, or CRI-O and thick Multus as OpenShift lays them out."""

import os
import sys
from dataclasses import dataclass

VARIABLE = "RDMA_LAB_RUNTIME"


@dataclass(frozen=True)
class Platform:
    runtime: str
    # Shell commands. The first succeeds once the runtime serves; the second reads an archive.
    probe: str
    import_image: str
    # Where the runtime has crun keep its containers.
    containers: str
    cni_bin: str
    cni_config: str
    # Where the chart goes, and the preset beneath every test's own values.
    namespace: str = "kube-system"
    preset: str = ""
    # Beyond the plain system: Debian's packages, and other projects' programs with their folders.
    packages: tuple[str, ...] = ()
    peers: tuple[tuple[str, str], ...] = ()


CONTAINERD = Platform(
    runtime="containerd",
    probe="ctr version",
    import_image="ctr -n k8s.io images import -",
    containers="/run/containerd/runc/k8s.io",
    cni_bin="/opt/cni/bin",
    cni_config="/etc/cni/net.d",
)

CRIO = Platform(
    runtime="crio",
    probe="crio status info",
    import_image="podman load",
    containers="/run/crun",
    cni_bin="/var/lib/cni/bin",
    cni_config="/etc/kubernetes/cni/net.d",
    namespace="rdma",
    preset="openshift.yaml",
    packages=("conmon", "podman", "network-manager", "udev", "dbus-daemon"),
    peers=(
        ("crio", "usr/local/bin"),
        ("pinns", "usr/local/bin"),
        ("multus-daemon", "usr/local/bin"),
        ("multus-shim", "var/lib/cni/bin"),
    ),
)


def _chosen() -> Platform:
    known = {each.runtime: each for each in (CONTAINERD, CRIO)}
    name = os.environ.get(VARIABLE) or CONTAINERD.runtime
    if name not in known:
        sys.exit(f"lab: {VARIABLE} is {name!r}; expected {' or '.join(known)}")
    return known[name]


CURRENT = _chosen()
IS_CRIO = CURRENT is CRIO
