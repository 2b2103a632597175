"""The programs' hardening, make install, and what make dist gives."""

import gzip
import hashlib
import io
import json
import os
import re
import subprocess
import tarfile
from pathlib import Path

import pytest
import yaml

import hosts
from chart import CHART, PROJECT, needs_helm
from kubelet import BIN, wait_until

PROGRAMS = ("rdma-check", "rdma-cni", "rdma-device-plugin")
VERSION = re.search(r"^VERSION := (.*)", (PROJECT / "Makefile").read_text(), re.M)[1]
RELEASE = f"rdma-device-plugin-{VERSION}"
MIB = 1024 * 1024


def packaged(test):
    return pytest.mark.slow(needs_helm(test))


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def make(*words):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("MAKE")}
    # The programs under test must not be linked again while other tests run them.
    untouched = [f"--assume-old={BIN / name}" for name in PROGRAMS]
    output("make", "-C", PROJECT, f"BUILD={BIN.parent}", *untouched, *words, env=environment)


def unpack(archive, folder):
    with tarfile.open(archive) as opened:
        opened.extractall(folder)
    return folder


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    make("dist", f"DIST={folder}", f"STAGING={tmp_path_factory.mktemp('staging')}")
    return folder


@pytest.fixture(scope="module")
def image(dist):
    """The image's files by name, its config and its layer, each checked against its digest."""
    with tarfile.open(next(dist.glob("*-image-*.tar"))) as archive:
        files = {each.name: archive.extractfile(each).read() for each in archive}

    def blob(descriptor):
        content = files["blobs/" + descriptor["digest"].replace(":", "/")]
        assert descriptor["digest"] == "sha256:" + hashlib.sha256(content).hexdigest()
        assert descriptor["size"] == len(content)
        return content

    (entry,) = json.loads(files["index.json"])["manifests"]
    manifest = json.loads(blob(entry))
    config, layer = json.loads(blob(manifest["config"])), gzip.decompress(blob(*manifest["layers"]))
    assert config["rootfs"]["diff_ids"] == ["sha256:" + hashlib.sha256(layer).hexdigest()]
    return {"entry": entry, "config": config["config"], "layer": layer}


@pytest.fixture
def root(sandbox, image):
    """The image, unpacked."""
    folder = sandbox.scratch / "root"
    with tarfile.open(fileobj=io.BytesIO(image["layer"])) as layer:
        layer.extractall(folder)
    return folder


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_are_hardened(name):
    headers = output("readelf", "--wide", "--segments", "--dynamic", BIN / name)
    if name == "rdma-check" or os.uname().machine != "ppc64le":  # which has no static PIE
        assert re.search(r"FLAGS_1.*NOW PIE", headers)
    assert "GNU_RELRO" in headers
    assert re.search(r"GNU_STACK.* RW +0x", headers) and " RWE " not in headers
    assert "TEXTREL" not in headers and "RUNPATH" not in headers
    assert ("INTERP" in headers) == (name == "rdma-check")


def test_our_own_code_is_protected():
    # A static program has these symbols from libc whatever our flags, so look at our objects.
    needed = output("nm", "--undefined-only", BIN.parent / "release/libpkg.a")
    assert "__stack_chk_fail" in needed and re.search(r"__\w*printf_chk", needed)


def test_one_version_everywhere():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == VERSION
    for name in PROGRAMS:
        assert VERSION in output(BIN / name, "--version", stderr=subprocess.STDOUT).split()
    for path in PROJECT / "Containerfile", PROJECT / "README.md", *PROJECT.glob("docs/*/*.md"):
        assert set(re.findall(r"rdma-device-plugin[:-](\d[\d.]*\d)", path.read_text())) <= {VERSION}


def test_the_containerfile_copies_what_its_build_needs(tmp_path):
    recipe = (PROJECT / "Containerfile").read_text()
    for line in re.findall(r"^COPY ([^-].*) \S+$", recipe, re.M):
        for name in line.split():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).symlink_to(PROJECT / name)
    (target,) = re.findall(r"^RUN make (\S+)", recipe, re.M)
    steps = output("make", "--dry-run", target, cwd=tmp_path, env={"PATH": os.environ["PATH"]})
    assert f"mv {target}.new {target}" in steps and f"--from=build /src/{target} /" in recipe


@pytest.mark.slow
def test_make_install(tmp_path):
    make("install", f"DESTDIR={tmp_path}/a b", "PREFIX=/opt/rdma", f"STAGING={tmp_path}/staging")
    prefix = tmp_path / "a b/opt/rdma"
    assert sorted(os.listdir(prefix / "bin")) == list(PROGRAMS)
    for name in PROGRAMS:
        assert ".symtab" not in output("readelf", "--sections", prefix / "bin" / name)
    notices = (prefix / "share/doc/rdma-device-plugin/NOTICES").read_text()
    sources = set(re.findall(r"^======== (\S+)", notices, re.M))
    assert sources >= {"glibc", "libnl3", "grpc", "abseil", "jansson", "protobuf-c", "zlib"}


@packaged
def test_dist_has_checksums_of_four_archives(dist):
    checked = output("sha256sum", "--check", "SHA256SUMS", cwd=dist).splitlines()
    assert len(checked) == 4 and len(os.listdir(dist)) == 5
    assert f"{RELEASE}.tgz: OK" in checked


@packaged
def test_the_source_archive_has_every_tracked_file(dist):
    if not (PROJECT / ".git").exists():
        pytest.skip("not a git checkout")
    with tarfile.open(dist / f"{RELEASE}-source.tar.gz") as archive:
        names = {name.removeprefix(f"{RELEASE}/") for name in archive.getnames()}
    assert set(output("git", "-C", PROJECT, "ls-files").splitlines()) <= names
    assert not [name for name in names if name.startswith("build") or name.endswith(".pyc")]


@packaged
def test_the_binary_archive_serves_a_kubelet_by_itself(dist, node):
    folder = unpack(next(dist.glob("*-linux-*.tar.gz")), node.sandbox.scratch) / RELEASE
    host = node.build(hosts.rail_host, rails=2, vfs=2, mount=True)
    kubelet = node.start_kubelet()
    node.start_program([folder / "bin/rdma-device-plugin"])

    kubelet.wait_for("nvidia.com/sriovlegacy", healthy=4)
    pod = kubelet.run({"nvidia.com/sriovlegacy": 1})
    (device,) = json.loads(pod.main.read("/run/rdma/devices.json"))["devices"]
    assert device["pciAddress"] in [vf.address for vf in host.vfs]

    output(folder / "bin/rdma-device-plugin", "install-cni", f"--bin-dir={folder}")
    assert (folder / "rdma-cni").read_bytes() == (folder / "bin/rdma-cni").read_bytes()


@packaged
def test_the_image_is_small_and_matches_the_containerfile(image, root):
    name = image["entry"]["annotations"]["io.containerd.image.name"]
    assert name == f"localhost/rdma-device-plugin:{VERSION}"
    assert len(image["layer"]) < 17 * MIB
    assert (root / "usr/bin/rdma-cni").stat().st_size < 2 * MIB
    recipe = (PROJECT / "Containerfile").read_text()
    assert f"ENTRYPOINT {json.dumps(image['config']['Entrypoint'])}" in recipe
    assert f"ENV {image['config']['Env'][0]}" in recipe


def in_image(root, *command):
    return ["chroot", root, *command]


@packaged
def test_rdma_check_finds_its_libraries_in_the_image(root):
    (loader,) = {path for path in root.rglob("ld*.so.*")}
    (librdmacm,) = root.rglob("librdmacm.so.1")
    for library in *root.rglob("libibverbs.so.1"), librdmacm, *root.rglob("*-rdmav*.so"):
        inside = [Path("/", path.relative_to(root)) for path in (loader, library)]
        assert "libnl-3" in output(*in_image(root, inside[0], "--list", inside[1]))
    assert VERSION in output(*in_image(root, "/usr/bin/rdma-check", "--version"))


SRIOV = {"resourceList": [{"resourceName": "vfs", "selectors": {"isRdma": True}}]}
SHARED = {"configList": [{"resourceName": "hca", "rdmaHcaMax": 4, "devices": ["ens1f0np0"]}]}
SHARED_PATH = "k8s-rdma-shared-dev-plugin/config.json"
SWAPS = {
    "network operator, shared": (["/bin/k8s-rdma-shared-dp"], SHARED_PATH, SHARED, "rdma/hca"),
    "upstream, shared": (["/entrypoint.sh"], SHARED_PATH, SHARED, "rdma/hca"),
    "upstream, SR-IOV": (
        ["/entrypoint.sh", "--log-dir=sriovdp", "--log-level=10"],
        "etc/pcidp/config.json",
        SRIOV,
        "intel.com/vfs",
    ),
    "SR-IOV operator": (
        ["/entrypoint.sh", "--log-level=10", "--resource-prefix=openshift.io"]
        + ["--config-file=/etc/pcidp/node1"],
        "etc/pcidp/node1",
        SRIOV,
        "openshift.io/vfs",
    ),
    "sriovdp": (
        ["/usr/bin/sriovdp", "-logtostderr"],
        "etc/pcidp/config.json",
        SRIOV,
        "intel.com/vfs",
    ),
}


@packaged
@pytest.mark.parametrize("command, path, config, resource", SWAPS.values(), ids=SWAPS)
def test_image_swap_with_a_read_only_root(node, root, command, path, config, resource):
    (root / path).parent.mkdir()
    (root / path).write_text(json.dumps(config))
    node.build(hosts.rail_host, rails=2, vfs=2, mount=True)
    kubelet = node.start_kubelet()
    mounts = ["/sys", "/dev", "/proc", "/var/run/k8s.cni.cncf.io/devinfo/dp"]
    mounts += ["/var/lib/kubelet/device-plugins", "/var/lib/kubelet/plugins_registry"]
    for mount in mounts:
        os.makedirs(mount, exist_ok=True)
        os.makedirs(f"{root}{mount}")
    output("mount", "--bind", "-o", "ro", root, root)
    for mount in mounts:
        output("mount", "--rbind", mount, f"{root}{mount}")

    node.start_program(in_image(root, *command))
    kubelet.wait_for(resource, healthy=4)
    nodes = kubelet.run({resource: 1}).main.got.nodes
    assert "/dev/infiniband/uverbs" in str(nodes)


@packaged
def test_sh_waits_for_a_module_and_is_no_shell(root):
    say = "echo waiting for OFED drivers to be loaded"
    loop = f"until lsmod | grep mlx5_core; do {say}; sleep 30; done"
    (root / "proc").mkdir()
    (root / "proc/modules").write_text("ib_core 1 0 - Live 0x0\n")
    with subprocess.Popen(in_image(root, "/bin/sh", "-c", loop)) as waiting:
        try:
            with pytest.raises(subprocess.TimeoutExpired):
                waiting.wait(0.5)
            (root / "proc/modules").write_text("mlx5_core 1 0 - Live 0x0\n")
            wait_until(lambda: waiting.poll() is not None, "the wait to end")
        finally:
            waiting.kill()
    assert waiting.returncode == 0

    for words in [], ["-c", "echo hello"], ["-c", loop + "; echo more"]:
        done = subprocess.run(in_image(root, "/bin/sh", *words), capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (2, "") and "no shell" in done.stderr
