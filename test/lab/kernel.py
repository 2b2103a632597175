"""The guest's kernel: Debian's backport, some of its modules, and the lab's own."""

import filecmp
import lzma
import re
import shutil
from pathlib import Path

from lab import cache, debian, drivers, kernel_kit
from lab.process import LabError

# DRANET, which the bench runs, opens a netlink socket that needs xfrm_user.
MODULES = """
    virtio_pci virtio_blk virtio_net ext4 overlay veth macvlan ipvlan 8021q dummy bonding vrf
    openvswitch igb igbvf ib_uverbs ib_umad rdma_ucm rdma_rxe ib_ipoib xfrm_user
""".split()

_SOURCES = Path(__file__).with_name("modules")


def kernel() -> Path:
    """A folder with vmlinuz, and with modules/<release> as it belongs in /usr/lib."""
    kit = kernel_kit.kit()
    recipe = (Path(__file__), Path(drivers.__file__), *_files(_SOURCES))
    return cache.artefact("kernel", lambda folder: _build(folder, kit), str(kit.folder), *recipe)


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def _build(folder: Path, kit: kernel_kit.Kit) -> None:
    shutil.copy(kit.vmlinuz, folder)
    release = kit.modules.name
    installed = kit.builder / "out/lib/modules" / release
    shutil.rmtree(installed.parent, ignore_errors=True)
    _copy_modules(kit.modules, installed)
    for module in _compile(kit, folder / "sources"):
        shutil.copy(module, installed)
    debian.run_in(kit.builder, "/usr/sbin/depmod", "--basedir=/out", release)
    installed.parent.rename(folder / "modules")


def _copy_modules(tree: Path, destination: Path) -> None:
    """Copies MODULES and what they need. They are decompressed here, where that is fast."""

    def module_name(path: str) -> str:
        return Path(path).name.partition(".")[0].replace("-", "_")

    destination.mkdir(parents=True)
    for index in tree.glob("modules.builtin*"):
        shutil.copy(index, destination)
    packed = {module_name(path.name): path for path in tree.rglob("*.ko.xz")}
    done = set(map(module_name, (tree / "modules.builtin").read_text().split()))
    wanted = set(MODULES)
    while wanted - done:
        name = min(wanted - done)
        if name not in packed:
            raise LabError(f"kernel {tree.name} has no module {name}")
        code = lzma.decompress(packed[name].read_bytes())
        (destination / packed[name].stem).write_bytes(code)
        done.add(name)
        for names in re.findall(rb"\0depends=([\w,-]+)\0", code):
            wanted.update(map(module_name, names.decode().split(",")))


def _compile(kit: kernel_kit.Kit, sources: Path) -> list[Path]:
    """Builds in a folder that stays in the kit, so make compiles only what has changed."""
    shutil.copytree(_SOURCES, sources)
    for driver in ("rxe", "ipoib"):
        shutil.copytree(kit.source(driver), sources / driver, dirs_exist_ok=True)
    drivers.patch(sources)
    build = kit.builder / "build"
    for source in _files(sources):
        copy = build / source.relative_to(sources)
        if not copy.exists() or not filecmp.cmp(source, copy, shallow=False):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, copy)

    headers = f"/usr/src/linux-headers-{kit.modules.name}"
    # The flags of a make that runs the lab mean nothing to this one.
    make = "env -u MAKEFLAGS -u MAKELEVEL make -j$(nproc)"
    flags = "KCFLAGS='-g0 -Werror' CONFIG_DEBUG_INFO_BTF_MODULES="
    debian.run_in(kit.builder, "sh", "-c", f"{make} -C {headers} M=/build {flags} modules")
    return sorted(build.rglob("*.ko"))
