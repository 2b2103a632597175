"""rdma-check in one pod: its command line, its linking, and each device by itself."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from standins import PROGRAM, Bench

WITHOUT_IPC_LOCK = ("setpriv", "--bounding-set=-ipc_lock")


@pytest.fixture
def bench(sandbox):
    with Bench(sandbox) as entered:
        yield entered


@pytest.fixture
def pod(bench):
    return bench.pod()


def run(*arguments):
    return subprocess.run(arguments, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--lisen", "did you mean --listen?"),
        ("--listen --connect x", "--listen to one pod"),
        ("--connect=", "needs a host"),
        ("--port 70000", '--port: expected a number from 1 to 65535, found "70000"'),
        ("--no-rdma --listen", "--no-rdma excludes"),
        ("--no-gpu --storage /tmp", "--no-gpu excludes"),
        ("--no-gpu --no-rdma", "--no-gpu excludes"),
        ("mlx5_0", 'unexpected "mlx5_0"'),
    ],
)
def test_a_bad_command_line_exits_2(flags, complaint):
    done = run(PROGRAM, *flags.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr


def test_needs_nothing_but_glibc_2_28():
    headers = run("readelf", "--wide", "--dynamic", "--version-info", PROGRAM).stdout
    needed = [name for name in re.findall(r"Shared library: \[(.*)\]", headers) if "ld" not in name]
    # glibc 2.28 finds dlopen only if libdl comes before libc.
    assert needed == ["libdl.so.2", "libpthread.so.0", "libc.so.6"]
    assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", headers)) <= 28
    # The compiler's own entry is the only constructor: an old glibc would run none.
    assert re.search(r"\(INIT_ARRAYSZ\) +8 ", headers)


def test_starts_on_an_old_glibc():
    folder = os.environ.get("RDMA_OLD_GLIBC")
    if not folder:
        pytest.skip("RDMA_OLD_GLIBC does not name a folder with an older ld.so and libc.so.6")
    loader = next(Path(folder).glob("ld-2.*.so"))
    done = run(loader, "--library-path", folder, PROGRAM, "--no-rdma")
    assert re.search(r"^(PASSED|FAILED): ", done.stdout, re.MULTILINE), done.stderr


def test_a_sound_pod_passes_every_check_on_every_device(pod):
    pod.devices[1]["trafficClass"] = 106
    report = pod.check("--strict")
    assert report.status == 0
    each = ["device", "port", "address", "gid-index", "transfer", "rdma-cm"]
    assert [check["id"] for check in report.checks] == ["lock-limit", *each, *each]
    assert report.checks[3] == {
        "id": "address",
        "subject": f"{pod.vfs[1].rdma} (rail 1)",
        "status": "ok",
        "message": "GID 3 is 10.1.0.1, RoCE v2 on net1",
        "fix": "",
        "figures": {"gidIndex": 3},
    }
    assert re.findall(r"path: gid 3, class (\d+)", report.errors) == ["0", "0", "106", "106"]


def test_text_has_a_line_for_each_check_and_fix_and_none_from_libraries(pod):
    pod.vfs[2].set_port("DOWN")
    report = pod.check(text=True)
    words = [line.split()[0] for line in report.text.splitlines()]
    assert words == ["ok"] * 8 + ["fail", "fix:", "FAILED:"]
    assert report.text.endswith("FAILED: 8 ok, 0 warn, 1 fail, 0 unknown\n")
    assert "libraries print" in report.errors
    assert report.status == 1


def test_infiniband_needs_no_address(sandbox):
    with Bench(sandbox, rails=1, link="infiniband") as bench:
        report = bench.pod().check("--strict")
    assert report.status == 0
    assert report.one("address", "ok")["message"].endswith("LID 37")


def test_without_devices_json_it_takes_the_device_nodes(bench, pod):
    pod.devices = None
    for function in bench.host.pfs + bench.host.vfs:
        if function not in pod.vfs.values():
            os.remove(f"/dev/infiniband/{function.uverbs}")
    report = pod.check()
    assert report.status == 0
    assert [c["subject"] for c in report.all("transfer")] == [vf.rdma for vf in pod.vfs.values()]


def test_a_second_port_is_checked_only_if_it_is_active(bench, pod):
    card = bench.host.add_pf("e0:00.0", link=["infiniband"] * 2, total_vfs=0)
    bench.host.tree.node(f"dev/infiniband/{card.uverbs}", 1, 3)
    node = f"/dev/infiniband/{card.uverbs}"
    pod.devices = [{"rdmaDevice": card.rdma, "uverbs": node, "port": port} for port in (1, 2)]
    assert [c["subject"] for c in pod.check().all("transfer")] == [card.rdma, f"{card.rdma}:2"]
    card.set_port("DOWN", port=2)
    assert pod.check("--strict").one("transfer", "ok")["subject"] == card.rdma

    card.set_port("DOWN", port=1)
    card.set_port("ACTIVE", port=2)
    pod.devices = None
    assert pod.check("--device", card.rdma).one("transfer", "ok")["subject"] == f"{card.rdma}:2"


def test_a_pod_with_no_device_is_told_to_request_one(bench, pod):
    pod.devices = None
    bench.host.tree.remove("dev/infiniband")
    report = pod.check()
    assert (report.status, report.failures) == (1, ["devices"])
    assert "resources.limits" in report.one("devices", "fail")["fix"]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [("", "devices.json:1:0"), ('{"version":2}', 'devices.json: "version" is 2')],
)
def test_a_bad_devices_json_fails_and_is_named(pod, content, complaint):
    pod.devices = content
    assert complaint in pod.check().one("devices", "fail")["message"]


def test_device_flag_narrows_the_check(pod):
    report = pod.check("--device", pod.vfs[2].rdma)
    assert report.one("transfer", "ok")["subject"].endswith("(rail 2)")
    assert '"mlx5_99" is not in' in pod.check("--device=mlx5_99").one("devices", "fail")["message"]


def test_an_image_without_libibverbs(bench, pod):
    real = re.search(r"libibverbs.so.1 .*=> (.*)", run("/sbin/ldconfig", "-p").stdout)[1]
    pod.prefix = ("sh", "-c", f'mount -n --bind /dev/null {real} && exec "$@"', "-")
    report = pod.check(libraries=(), cm=None)
    assert (report.status, report.failures) == (1, ["libibverbs"])
    assert "ibverbs-providers" in report.one("libibverbs", "fail")["fix"]


def test_the_real_libibverbs_has_every_function_that_is_needed(pod):
    report = pod.check(libraries=(), cm=None)
    assert not report.all("libibverbs")
    assert len(report.failures) == 2  # it cannot use generated devices


def test_a_library_that_lacks_a_function(pod):
    failure = pod.check(libraries=["no-verbs"]).one("libibverbs", "fail")
    assert failure["message"].endswith("has no ibv_get_device_list")


def test_an_image_without_the_provider(pod):
    report = pod.check(told="no-provider")
    assert report.failures == ["provider", "provider"]
    assert "kernel driver mlx5_core" in report.checks[1]["message"]


def remove_node(pod):
    os.remove(pod.devices[0]["uverbs"])


def forbid_node(pod):
    os.chmod(pod.devices[0]["uverbs"], 0)
    pod.prefix = ("setpriv", "--bounding-set=-dac_override")


def renumber_node(pod):
    pod.devices[0]["uverbs"] = "/dev/infiniband/uverbs0"


def give_plain_function(pod):
    del pod.devices[0]["rdmaDevice"], pod.devices[0]["uverbs"]


def hide_device(pod):
    pod.vfs[1].rdma_devices[0].hide()


def remove_address(pod):
    pod.ip("addr flush dev net1", "addr add fe80::1/64 dev net1")
    pod.vfs[1].set_gid(1, "fe80::1", "net1")


@pytest.mark.parametrize(
    ("fault", "check_id", "cause"),
    [
        (remove_node, "device", r"device node /dev/infiniband/uverbs\d+ is missing"),
        (forbid_node, "device", "cannot open .* Permission denied.*hostPath"),
        (renumber_node, "device", "uverbs0 now belongs to mlx5_0"),
        (give_plain_function, "device", "had no RDMA device"),
        (lambda pod: pod.devices[0].update(attached=False), "device", "no interface.*network"),
        (hide_device, "device", "not visible in this network namespace"),
        (lambda pod: pod.vfs[1].set_port("POLLING"), "port", r"DOWN \(.* Polling\).*cut"),
        (lambda pod: pod.vfs[1].set_port("INIT"), "port", "INIT.*subnet manager"),
        (lambda pod: pod.devices[0].update(port=2), "device", "cannot query port 2"),
        (remove_address, "address", "net1 has no IP address.*ipam"),
        (lambda pod: pod.ip("link del net1"), "address", "no IP address.*attach the pod"),
        (lambda pod: pod.vfs[1].set_gid(3, None), "address", "no RoCE v2 GID.*full"),
    ],
)
def test_names_the_fault_of_one_device_and_goes_on(pod, fault, check_id, cause):
    fault(pod)
    report = pod.check()
    failure = report.one(check_id, "fail")
    assert (report.status, report.failures) == (1, [check_id])
    assert re.search(cause, f"{failure['message']} {failure['fix']}")
    assert "rail 1" in failure["subject"]
    assert "rail 2" in report.one("transfer", "ok")["subject"]


def test_finds_its_own_gid_among_those_of_other_pods(bench):
    pod = bench.pod(rails=[1])
    vf = pod.vfs[1]
    pod.ip("addr add 2001:db8::1/64 dev net1")
    vf.set_gid(3, "10.1.0.77", "net1")
    vf.set_gid(4, None)
    vf.set_gid(5, "2001:db8::1", "net1")
    vf.set_gid(11, "10.1.0.1", "net1")
    report = pod.check(env={"NCCL_IB_GID_INDEX": "3"})
    assert report.one("address", "ok")["figures"] == {"gidIndex": 11}
    assert "is 3, but this pod's address has index 11" in report.one("gid-index", "warn")["message"]
    assert report.status == 0

    vf.set_gid(11, None)
    assert "GID 5 is 2001:db8::1" in pod.check().one("address", "ok")["message"]
    assert "path: gid 1," in pod.check("--gid-index=1").errors
    assert pod.check("--gid-index=4").one("address", "fail")["message"] == "GID 4 is empty"


@pytest.mark.parametrize(
    ("told", "cause"),
    [
        ("flipped-bit", "differ from those written, from offset 4242"),
        ("lost-writes", "differ from those written"),
        ("stuck", "RDMA write: no answer in 100 ms"),
        ("no-neighbour", "no answer to ARP or neighbour discovery for 10.1.0.1"),
    ],
)
def test_a_transfer_that_goes_wrong_fails(bench, told, cause):
    report = bench.pod(rails=[1]).check("--timeout-ms=100", told=told)
    assert cause in report.one("transfer", "fail")["message"]


def test_a_low_lock_limit_fails_even_where_the_test_buffers_fit(pod):
    pod.prefix = (*WITHOUT_IPC_LOCK, "prlimit", "--memlock=1048576")
    report = pod.check()
    assert report.failures == ["lock-limit"]
    assert "only 1024 KiB" in report.checks[0]["message"]
    assert re.match('give the pool "memlock".* add IPC_LOCK', report.checks[0]["fix"])
    assert pod.check("--min-lock-mib=1").status == 0
    assert "lock limit" in pod.check("--size-kib=1024").all("transfer", "fail")[0]["fix"]


def test_a_pod_that_is_not_root_registers_what_its_limit_allows(bench):
    pod = bench.pod(rails=[1])
    pod.prefix = ("prlimit", "--memlock=4194304")
    report = pod.check("--min-lock-mib=4", "--register-mib=3", "--strict", user=1000)
    assert (report.status, report.one("register", "ok")["message"]) == (0, "registered 3 MiB")
    report = pod.check("--register-mib=64", user=1000)
    assert report.failures == ["lock-limit", "register"]
    assert "lock limit" in report.one("register", "fail")["fix"]
    assert "IPC_LOCK" not in report.one("lock-limit", "fail")["fix"]


def test_a_storage_device_is_tested_but_not_for_nccl_or_a_gpu(bench, pod):
    pod.devices[0].update(purpose="storage", gpu=bench.host.gpus[0].address)
    report = pod.check(libraries=["verbs", "cuda"], gpus=bench.host.gpus[:1])
    assert len(report.all("transfer", "ok")) == 2
    assert "rail 2" in report.one("gid-index", "ok")["subject"]
    assert "rail 2" in report.one("gpu-transfer", "ok")["subject"]


def test_an_nccl_config_file_that_is_lost_is_a_warning(bench, pod):
    home = bench.sandbox.scratch / "home"
    home.mkdir()
    (home / "passwd").write_text(f"root:x:0:0::{home}:/bin/sh\n")
    pod.prefix = ("sh", "-c", f'mount -n --bind {home}/passwd /etc/passwd && exec "$@"', "-")
    pod.nccl_conf = "NCCL_IB_HCA==mlx5_2:1\nNCCL_IB_TC=106\n"

    def warnings(**env):
        return [check["message"] for check in pod.check(env=env).all("nccl-conf", "warn")]

    assert warnings() == []
    (home / ".nccl.conf").write_text("# NCCL_A=1\nNCCL_IB_TC=106\nNCCL_DEBUG=INFO\n")
    assert f"not read {home}/.nccl.conf, which sets NCCL_DEBUG" in warnings()[0]
    assert warnings(NCCL_DEBUG="WARN") == []
    assert "not told which devices" in warnings(NCCL_CONF_FILE="/my.conf")[0]
    assert "not told which devices" in warnings(NCCL_CONF_FILE="")[0]
    assert warnings(NCCL_CONF_FILE="/my.conf", NCCL_IB_HCA="=mlx5_2:1") == []


@pytest.mark.parametrize(
    ("prefix", "cause"),
    [
        (("setpriv", "--securebits=+noroot"), "granted but not effective"),
        (("unshare", "--map-root-user"), "user namespace"),
    ],
)
def test_ipc_lock_counts_only_where_the_kernel_honours_it(pod, prefix, cause):
    pod.prefix = ("prlimit", "--memlock=1048576")
    assert "IPC_LOCK is effective" in pod.check().one("lock-limit", "ok")["message"]
    pod.prefix += prefix
    assert cause in pod.check().one("lock-limit", "fail")["message"]


def test_strict_also_fails_on_a_warning_or_an_unknown(pod):
    assert [pod.check(*flags, told="iwarp").status for flags in ([], ["--strict"])] == [0, 1]
    pod.devices[0].update(aligned=False, note="rail 3 is full")
    report = pod.check("--strict")
    assert "rail 3 is full" in report.one("gpu-alignment", "warn")["message"]
    assert (report.status, report.failures) == (1, [])
