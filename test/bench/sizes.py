"""The rows for size on disk."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from kubelet import peer

from .attach import peer_plugin
from .place import BUILD
from .report import Row, at_most


def _mib(files: Iterable[Path | None]) -> float | None:
    sizes = [file.stat().st_size if file else None for file in files]
    return None if None in sizes else sum(filter(None, sizes)) / 2**20


def rows() -> Iterator[Row]:
    image = BUILD / "rootfs"
    unpacked = _mib(path for path in image.rglob("*") if path.is_file() and not path.is_symlink())
    plugins = _mib(peer(name) for name in ("sriovdp", "k8s-rdma-shared-dp"))
    target = at_most("under 17 MiB", unpacked, 17)
    yield Row(
        "Image unpacked (theirs: both plugins' binaries)", "MiB", unpacked, plugins, None, target
    )

    ours = _mib([image / "usr/bin/rdma-cni"])
    chain = _mib(peer_plugin(name) for name in ("macvlan", "tuning", "sbr"))
    target = at_most("under 2 MiB", ours, 2)
    yield Row("CNI binary (theirs: `macvlan`, `tuning`, `sbr`)", "MiB", ours, chain, None, target)
