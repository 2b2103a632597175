"""install-cni: the plugin's file, the old names, and the cluster's network list."""

import contextlib
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from kubelet import BIN, DAEMON, wait_until

ENTRY = {"type": "rdma-cni", "attach": "pod"}
PRIMARY = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [{"type": "calico", "mtu": 1450, "note": "é"}, {"type": "portmap"}],
}
JOINED = PRIMARY | {"plugins": [*PRIMARY["plugins"], ENTRY]}


def run(*flags, status=0, prefix=()):
    command = [*prefix, DAEMON, "install-cni", *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == status, done.stderr
    return done.stderr


@contextlib.contextmanager
def running(*flags, prefix=()):
    with subprocess.Popen([*prefix, DAEMON, "install-cni", *flags]) as process:
        try:
            yield process
        finally:
            process.kill()


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def read(path):
    return json.loads(path.read_bytes())


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "cni").mkdir()
    return tmp_path / "cni"


@pytest.fixture
def install(tmp_path, folder):
    """Installs a small stand-in for the given version of the plugin."""

    def install(*flags, version=b"1", **options):
        (tmp_path / "source").write_bytes(b"\x7fELF" + version)
        return run(f"--bin-dir={folder}", f"--source={tmp_path}/source", *flags, **options)

    return install


@pytest.fixture
def primary(folder):
    path = folder / "10-calico.conflist"
    path.write_text(json.dumps(PRIMARY))
    return path


def test_the_installed_plugin_runs_under_every_name(folder):
    run(f"--bin-dir={folder}", "--names=sriov,macvlan")

    assert (folder / "rdma-cni").read_bytes() == (BIN / "rdma-cni").read_bytes()
    assert sorted(os.listdir(folder)) == ["macvlan", "rdma-cni", "sriov"]
    for path in folder.iterdir():
        answer = subprocess.check_output([path], input=b"{}", env={"CNI_COMMAND": "VERSION"})
        assert "1.1.0" in json.loads(answer)["supportedVersions"]


def test_a_running_plugin_is_replaced(folder, install):
    shutil.copy("/bin/sleep", folder / "rdma-cni")
    with subprocess.Popen([folder / "rdma-cni", "60"]) as busy:
        install()
        busy.kill()
    assert files(folder) == {"rdma-cni": b"\x7fELF1"}


def test_an_unchanged_plugin_is_not_written_again(folder, install):
    install("--names=sriov")
    assert install("--names=sriov") == ""


def test_other_plugins_are_replaced_only_when_named_and_come_back(folder, install):
    theirs = {"sriov": b"theirs", "macvlan": b"also theirs"}
    for name, content in theirs.items():
        (folder / name).write_bytes(content)

    install("--restore")
    assert files(folder) == theirs | {"rdma-cni": b"\x7fELF1"}

    install("--names=sriov,ipoib")
    install("--names=sriov", version=b"2")
    now = files(folder)
    assert now["sriov"].startswith(b"\x7fELF2") and now["ipoib"] == now["sriov"]
    assert (now["sriov.before-rdma-cni"], now["macvlan"]) == (b"theirs", b"also theirs")

    install("--restore", version=b"3")
    assert files(folder) == theirs | {"rdma-cni": b"\x7fELF3"}


@pytest.mark.parametrize("take_over_again", [False, True])
def test_a_peer_that_installs_itself_again_is_not_lost(folder, install, take_over_again):
    (folder / "sriov").write_bytes(b"old")
    install("--names=sriov")
    (folder / "sriov").write_bytes(b"new")  # in place, as cp does
    assert (folder / "rdma-cni").read_bytes() == b"\x7fELF1"

    if take_over_again:
        install("--names=sriov")
    install("--restore")
    assert files(folder) == {"rdma-cni": b"\x7fELF1", "sriov": b"new"}


def test_a_linked_plugin_comes_back_as_a_link(folder, install):
    (folder / "multicall").write_bytes(b"theirs")
    (folder / "macvlan").symlink_to("multicall")
    install("--names=macvlan")
    assert (folder / "multicall").read_bytes() == b"theirs"
    install("--restore")
    assert os.readlink(folder / "macvlan") == "multicall"


@pytest.mark.parametrize("call", ["write", "fsync", "/^link", "/^rename"])
def test_a_killed_install_leaves_whole_files(folder, install, call):
    (folder / "sriov").write_bytes(b"theirs")
    inject = f"inject={call}:signal=KILL:when={1 if call == '/^link' else 2}"
    install("--names=sriov", prefix=["strace", "-o", os.devnull, "-e", inject], status=-9)
    assert (folder / "sriov").read_bytes() == b"theirs"

    install("--names=sriov")
    install("--restore")
    assert files(folder) == {"rdma-cni": b"\x7fELF1", "sriov": b"theirs"}


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--names=sriov,bridge"], '"bridge" is not one of'),
        (["--names=../sriov"], '"../sriov" is not one of'),
        (["--names=sriov,macvlan", "--openshift"], 'owns "macvlan"'),
        (["--names=host-device", "--openshift"], 'owns "host-device"'),
        ([f"--source={os.devnull}"], "is not a program"),
        (["--bin-dir=/no/such"], "/no/such: No such file"),
    ],
)
def test_a_refused_install_changes_nothing(folder, install, flags, message):
    assert message in install(*flags, status=1)
    assert files(folder) == {}


def test_openshift_is_known_by_its_folder(tmp_path):
    folder = tmp_path / "host/var/lib/cni/bin"
    folder.mkdir(parents=True)
    assert "OpenShift" in run(f"--bin-dir={folder}", "--names=macvlan", status=1)


@pytest.mark.parametrize(
    "flags, message",
    [
        ([], "nothing to do"),
        (["--join"], "--conf-dir"),
        (["--conf-dir=x", "--join", "--leave"], "exclude each other"),
        (["--conf-dir=x", "--leave", "--watch"], "--watch needs --join"),
        (["--restore"], "need --bin-dir"),
        (["--bindir=x"], "bin-dir"),
    ],
)
def test_usage_errors(flags, message):
    assert message in run(*flags, status=2)


def test_join_and_leave(folder, primary):
    primary.chmod(0o600)
    run(f"--conf-dir={folder}", "--join")
    assert read(primary) == JOINED
    assert run(f"--conf-dir={folder}", "--join") == ""

    run(f"--conf-dir={folder}", "--leave")
    assert read(primary) == PRIMARY
    assert primary.stat().st_mode & 0o777 == 0o600
    assert os.listdir(folder) == [primary.name]


def test_leave_does_not_touch_what_was_never_joined(folder, primary):
    (folder / "20-broken.conflist").write_text("{")
    before = files(folder)
    run(f"--conf-dir={folder}", "--leave")
    assert files(folder) == before


def test_our_entry_is_last_and_single(folder, primary):
    primary.write_text(json.dumps(PRIMARY | {"plugins": [*JOINED["plugins"], {"type": "istio"}]}))
    run(
        f"--conf-dir={folder}",
        "--join",
        "--daemon-socket=/state/cni.sock",
        "--ovs-socket=/ovs/db.sock",
    )
    ours = ENTRY | {"daemonSocket": "/state/cni.sock", "socket_file": "/ovs/db.sock"}
    assert read(primary)["plugins"] == [*PRIMARY["plugins"], {"type": "istio"}, ours]


def test_only_the_list_that_the_runtime_picks_is_joined(folder, primary):
    run(f"--conf-dir={folder}", "--join")
    for name in ("00-notes.txt", "05-cilium.conflist", "9-late.conflist"):
        (folder / name).write_text(json.dumps(PRIMARY))
    run(f"--conf-dir={folder}", "--join")
    assert [path.name for path in folder.iterdir() if read(path) == JOINED] == [
        "05-cilium.conflist"
    ]


def test_a_single_plugin_file_gets_a_list_that_sorts_before_it(folder):
    single = {"cniVersion": "0.4.0", "name": "ovn", "type": "ovn-k8s-cni-overlay"}
    (folder / "10-ovn.conf").write_text(json.dumps(single))
    before = files(folder)

    run(f"--conf-dir={folder}", "--join")
    first = read(min(folder.iterdir()))
    assert first == {"cniVersion": "0.4.0", "name": "ovn", "plugins": [single, ENTRY]}
    run(f"--conf-dir={folder}", "--leave")
    assert files(folder) == before

    run(f"--conf-dir={folder}", "--join")
    (folder / "10-ovn.conf").unlink()
    assert "no network yet" in run(f"--conf-dir={folder}", "--join")
    assert files(folder) == {}


def test_a_linked_list_stays_a_link(tmp_path, folder, primary):
    primary.symlink_to(primary.rename(tmp_path / "elsewhere"))
    run(f"--conf-dir={folder}", "--join")
    assert primary.is_symlink() and read(primary) == PRIMARY
    assert read(min(folder.iterdir())) == JOINED


def test_a_stand_in_does_not_outlast_a_network_that_can_no_longer_be_joined(folder):
    single = folder / "10-net.conf"
    single.write_text(json.dumps({"cniVersion": "1.0.0", "name": "net", "type": "old"}))
    run(f"--conf-dir={folder}", "--join")
    single.write_text(json.dumps({"cniVersion": "0.2.0", "name": "net", "type": "new"}))
    assert "cannot chain" in run(f"--conf-dir={folder}", "--join", status=1)
    assert list(folder.iterdir()) == [single]


def test_we_are_not_chained_twice_behind_multus(folder):
    multus = PRIMARY | {"plugins": [{"type": "multus", "delegates": [JOINED]}]}
    (folder / "00-multus.conflist").write_text(json.dumps(multus))
    run(f"--conf-dir={folder}", "--join")
    assert read(folder / "00-multus.conflist") == multus


@pytest.mark.parametrize(
    "content, message",
    [
        ('{"cniVersion": "1.0.0", "plugins": [', "line 1"),
        ('{"cniVersion": "1.0.0", "name": "x", "plugins": []}', "names no plugin"),
        ('{"cniVersion": "1.0.0", "name": "x", "plugins": {}}', "names no plugin"),
        ('{"cniVersion": "0.2.0", "name": "x", "plugins": [{"type": "a"}]}', "cannot chain"),
    ],
)
def test_a_list_that_cannot_be_joined_is_named_and_kept(folder, primary, content, message):
    primary.write_text(content)
    said = run(f"--conf-dir={folder}", "--join", status=1)
    assert primary.name in said and message in said
    assert files(folder) == {primary.name: content.encode()}


@pytest.mark.slow
def test_a_rewrite_during_our_edit_is_not_lost(folder, primary):
    delayed = ["strace", "-o", os.devnull, "-e", "inject=renameat2:delay_enter=2s"]
    with running(f"--conf-dir={folder}", "--join", prefix=delayed) as process:
        wait_until(lambda: list(folder.glob("*staged")), "the edit to be staged")
        primary.write_text(json.dumps(PRIMARY | {"name": "newer"}))
        process.wait(60)
    assert read(primary)["name"] == "newer"
    assert os.listdir(folder) == [primary.name]


def test_the_watcher_outlasts_rewrites_and_a_restart_stays_joined(tmp_path, folder):
    path, draft = folder / "10-calico.conflist", tmp_path / "draft"
    with running(f"--conf-dir={folder}", "--join", "--watch") as watcher:
        for name in ("created", "written-in-place", "renamed"):
            written = draft if name == "renamed" else path
            written.write_text(json.dumps(PRIMARY | {"name": name}))
            if written is draft:
                draft.rename(path)
            wait_until(lambda name=name: read(path) == JOINED | {"name": name}, f"{name} to join")

        settled = path.stat()
        time.sleep(0.3)
        assert path.stat().st_ctime_ns == settled.st_ctime_ns
        watcher.terminate()
        assert watcher.wait(60) == 0
    assert read(path)["plugins"][-1] == ENTRY


def test_leave_waits_for_the_watcher_to_end(folder, primary):
    with running(f"--conf-dir={folder}", "--join", "--watch") as watcher:
        wait_until(lambda: read(primary) == JOINED, "the join")
        with running(f"--conf-dir={folder}", "--leave", "--linger=600") as leaver:
            waiting = f"-> FLOCK  ADVISORY  WRITE {leaver.pid} "
            wait_until(lambda: waiting in Path("/proc/locks").read_text(), "it to wait")
            watcher.terminate()
            wait_until(lambda: read(primary) == PRIMARY, "it to leave")
            leaver.terminate()
            assert leaver.wait(60) == 0
