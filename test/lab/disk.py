"""The guest's disk and the initramfs that mounts it."""

import shutil
from pathlib import Path

from lab import cache, peers
from lab.platform import CURRENT
from lab.process import program, run

OVERLAYS = [Path(__file__).with_name("guests") / name for name in ("common", CURRENT.runtime)]

_EARLY_INIT = """#!/bin/busybox sh
set -e
busybox mount -t devtmpfs devtmpfs /dev
busybox modprobe -a virtio_pci virtio_blk ext4
busybox mount -t ext4 -o noatime /dev/vda /root
busybox mount --move /dev /root/dev
exec busybox switch_root /root /usr/bin/busybox init
"""


def disk(system: Path, kernel: Path) -> Path:
    """A folder with root.img and initramfs."""
    programs = {f"{folder}/{name}": peers.path(name) for name, folder in CURRENT.peers}
    programs["usr/local/bin/kubelet"] = program("kubelet")
    overlay = sorted(path for each in OVERLAYS for path in each.rglob("*") if path.is_file())

    def build(folder: Path) -> None:
        _build_root(folder, system, kernel, programs)
        _build_initramfs(folder, system, kernel)

    files = (*programs.values(), Path(__file__), *overlay)
    return cache.artefact(f"disk-{CURRENT.runtime}", build, str(system), str(kernel), *files)


def _build_root(folder: Path, system: Path, kernel: Path, programs: dict[str, Path]) -> None:
    root = folder / "root"
    run("cp", "--archive", "--link", system, root)
    # The files are links into the cached system: replace them, and never write to one.
    copy = ("cp", "--recursive", "--remove-destination")
    run(*copy, *(f"{overlay}/." for overlay in OVERLAYS), root)
    run(*copy, kernel / "modules", root / "usr/lib")
    for name in (CURRENT.cni_bin, CURRENT.cni_config, "/etc/kubernetes/manifests"):
        (root / name[1:]).mkdir(parents=True, exist_ok=True)
    run("cp", "--archive", "--link", f"{root}/usr/lib/cni/.", root / CURRENT.cni_bin[1:])
    for name, source in programs.items():
        run(*copy, source, root / name)
    for name, text in {
        "hosts": "127.0.0.1 localhost\n",
        "resolv.conf": "",
        "machine-id": "0" * 31 + "1\n",
    }.items():
        (root / "etc" / name).unlink(missing_ok=True)
        (root / "etc" / name).write_text(text)
    run("mkfs.ext4", "-q", "-d", root, folder / "root.img", "4G")
    shutil.rmtree(root)


def _build_initramfs(folder: Path, system: Path, kernel: Path) -> None:
    root = folder / "early"
    for name in ("bin", "dev", "root"):
        (root / name).mkdir(parents=True)
    shutil.copy(system / "usr/bin/busybox", root / "bin")
    shutil.copytree(kernel / "modules", root / "lib/modules")
    (root / "init").write_text(_EARLY_INIT)
    (root / "init").chmod(0o755)
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    run("cpio", "--create", "--format=newc", "-O", folder / "initramfs", stdin=names, cwd=root)
    shutil.rmtree(root)
