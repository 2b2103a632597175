"""An image with Debian's Open MPI, UCX and OpenSSH, and a program that does one all-reduce.

The walk-through uses it on real clusters too, so it also has the provider for ConnectX adapters.
"""

import shutil
from pathlib import Path

from lab import cache, debian, images, system
from lab.images import LIBRARIES
from lab.process import run

IMAGE = "localhost/mpi-example:1"

_SOURCE = Path(__file__).with_name("on_node") / "allreduce.c"
# They are unpacked and not installed, because Debian's UCX depends on all of ROCm.
_PACKAGES = """
    openmpi-bin openmpi-common libopenmpi40 libopenmpi-dev libucx0 libpmix2t64 libfabric1 libpsm2-2
    libhwloc15 libmunge2 libnuma1 libevent-core-2.1-7t64 libevent-pthreads-2.1-7t64
    openssh-client openssh-server libwrap0 libwtmpdb0 libsqlite3-0 libgssapi-krb5-2 libkrb5-3
    libkrb5support0 libk5crypto3 libcom-err2 libkeyutils1
""".split()
_PROGRAMS = f"""
    /usr/bin/allreduce /usr/bin/mpirun.openmpi /usr/bin/prte /usr/bin/prted /usr/bin/ssh
    /usr/sbin/sshd /usr/lib/openssh/sshd-session /usr/lib/openssh/sshd-auth
    /{LIBRARIES}/ucx/libuct_ib.so.0 /{LIBRARIES}/pmix2/lib/pmix/pmix_mca_pcompress_zlib.so
    /{LIBRARIES}/libibverbs/libmlx5-rdmav34.so
""".split()
_LINKS = {"mpirun": "mpirun.openmpi", "prterun": "prte"}
_FOLDERS = f"etc/openmpi usr/share/openmpi usr/share/prte {LIBRARIES}/pmix2/share".split()
_SETTINGS = {
    "libibverbs.d/mlx5.driver": "driver mlx5\n",
    "passwd": "root:x:0:0::/root:/bin/sh\nsshd:x:100:65534::/run/sshd:/bin/false\n",
    "ssh/sshd_config": "HostKey /root/.ssh/id_ed25519\nUsePAM no\n",
    "ssh/ssh_config": "StrictHostKeyChecking no\nLogLevel ERROR\nConnectionAttempts 60\n",
    # With this check, UCX drops every datagram that Soft-RoCE delivers, with or without a pod.
    "ucx/ucx.conf": "UCX_UD_VERBS_ETH_DGID_CHECK=n\n",
}


def archive() -> Path:
    """An archive for `ctr images import`."""
    base = system.system()

    def build(folder: Path) -> None:
        tree, root = folder / "work/tree", folder / "root"
        _unpack(base, tree)
        _compile(tree)
        images.collect(tree, root, _PROGRAMS)
        _configure(tree, root)
        images.pack(root, IMAGE, folder / "mpi.tar")
        shutil.rmtree(folder / "work")

    recipe = (str(base), Path(__file__), Path(images.__file__), _SOURCE)
    return cache.artefact("mpi", build, *recipe) / "mpi.tar"


def _unpack(base: Path, tree: Path) -> None:
    debian.Archive(tree.with_name("apt"), debian.SUITE).unpack(tree, *_PACKAGES)
    run("cp", "--archive", "--link", "--no-clobber", f"{base}/.", tree)


def _compile(tree: Path) -> None:
    libraries = tree / LIBRARIES
    run(
        *("cc", "-O2", "-Wall", "-Wextra", "-Werror", "-isystem", libraries / "openmpi/include"),
        *("-o", tree / "usr/bin/allreduce", _SOURCE, libraries / "libmpi.so.40"),
        "-Wl,--allow-shlib-undefined",
    )


def _configure(tree: Path, root: Path) -> None:
    for name, target in _LINKS.items():
        (root / "usr/bin" / name).symlink_to(target)
    for name in _FOLDERS:
        shutil.copytree(tree / name, root / name)
    for name, text in _SETTINGS.items():
        (root / "etc" / name).parent.mkdir(exist_ok=True)
        (root / "etc" / name).write_text(text)
    (root / "run/sshd").mkdir(parents=True)

    # One key, made for this image, lets its pods log in to each other.
    keys = root / "root/.ssh"
    keys.mkdir(mode=0o700, parents=True)
    debian.run_in(tree, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "/tmp/key")
    shutil.copy(tree / "tmp/key", keys / "id_ed25519")
    shutil.copy(tree / "tmp/key.pub", keys / "authorized_keys")
