"""Kills and failures from outside the program, after which the host must be as it was.

RDMA_FAULTS=all widens the first test from the calls that change something to every system call.
RDMA_CYCLES sets the length of the second; its full size is 1000.
"""

import collections
import os
import random
import re
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import hosts
from cni import fixtures, host_local, macvlan_rails, wait_until
from cni.own_ipam import become, held, ranges

pytestmark = pytest.mark.slow
runtime, host = fixtures.runtime, fixtures.host

EVERY_CALL = os.environ.get("RDMA_FAULTS") == "all"
CYCLES = int(os.environ.get("RDMA_CYCLES", "64"))
WORKERS = 16

CHANGING = re.compile(
    r"(mkdir|symlink|unlink|rename|fchmod|fsync|write|clone|kill)\w*\("
    r"|openat\(.*O_(CREAT|WRONLY)|sendto\(.*RTM_(NEW|SET|DEL)"
)
# A failure here must not be taken for a VF that no longer exists.
LOOKS_FOR_FUNCTION = re.compile(r'\w*stat\w*\(AT_FDCWD, "/sys/bus/pci/devices/[^/]*"')
# The C library treats these as unable to fail, or they end the program.
INFALLIBLE = {"execve", "exit_group", "brk", "mmap", "munmap", "mprotect", "arch_prctl", "getpid"}


def traced(invocation, *options):
    command = ["strace", "-qq", *options, *invocation["args"]]
    return subprocess.run(**invocation | {"args": command}, capture_output=True, timeout=120)


def calls_of(invocation, log):
    """(name, which of that name) for each call to disturb."""
    assert traced(invocation, "-o", log).returncode == 0
    counts, points = collections.Counter(), []
    for line in log.read_text().splitlines():
        # An IPv6 sysctl's write starts again whenever another process has the kernel's RTNL lock.
        if "ERESTART" not in line and (found := re.match(r"(\w+)\(", line)):
            counts[found[1]] += 1
            chosen = CHANGING.match(line) or LOOKS_FOR_FUNCTION.match(line)
            if chosen or (EVERY_CALL and found[1] not in INFALLIBLE):
                points.append((found[1], counts[found[1]]))
    return points


def two_rails(host, number=0):
    """A VF with a new MAC and MTU and host-local's address, and a macvlan with one of ours."""
    config = macvlan_rails([pf.netdev for pf in host.pfs[:2]], mtu=1400)
    vf = {"deviceID": host.pfs[0].vfs[number].address, "mac": f"02:aa:00:00:00:{number:02x}"}
    config["rails"][0] |= vf
    config["rails"][1]["ipam"] = ranges({"subnet": "10.2.0.0/16", "nodePrefix": 20})
    return config


@pytest.mark.parametrize("fault", ["signal=KILL", "error=EIO"])
@pytest.mark.parametrize("verb", ["ADD", "DEL"])
@pytest.mark.needs("strace")
def test_each_system_call_in_turn(runtime, host, verb, fault):
    pod, config, log = runtime.pod(), two_rails(host), runtime.sandbox.scratch / "trace"
    config["rails"][0]["ipam"] = host_local("10.1.0.0/24", "fd00:1::/64")
    # With one address in each block, a lease that is left stops the next ADD.
    blocks = [
        {"subnet": "10.2.0.0/16", "nodePrefix": 31},
        {"subnet": "fd00:2::/64", "nodePrefix": 127},
    ]
    config["rails"][1]["ipam"] = ranges(*blocks, routed=True)
    become(number=7)
    info = "/run/k8s.cni.cncf.io/devinfo/cni"
    os.makedirs(info)
    config["runtimeConfig"] = {"CNIDeviceInfoFile": f"{info}/net1"}
    before = runtime.state()
    pod.add(config)
    pod.delete(config)
    points = {each: calls_of(pod.invocation(each, config), log) for each in ("ADD", "DEL")}[verb]
    assert {"sendto", "write", "clone"} <= {name for name, _ in points}

    for turn, (name, nth) in enumerate(points):
        if verb == "DEL":
            pod.add(config)
        injection = ["-o", log, "-e", f"trace={name}", "-e", f"inject={name}:{fault}:when={nth}"]
        status = traced(pod.invocation(verb, config), *injection).returncode
        where = f"{fault} at {name} {nth} of {verb}, status {status}"
        assert EVERY_CALL or re.search("INJECTED|killed by SIGKILL", log.read_text()), where

        if verb == "ADD" and status == 1:
            assert EVERY_CALL or runtime.links() == before["links"], where
            assert not runtime.leases() and not held(), where
        if verb == "DEL" and status == 0:
            runtime.sweep()
        else:
            if turn % 2:  # the next call may be an ADD; it is refused only if the first one stands
                traced(pod.invocation("ADD", config), "-e", "trace=none")
                assert set(pod.links()) == {"net1", "net1r2"} and len(held()) == 2, where
            pod.delete(config)
        assert runtime.state() == before and pod.is_empty() and not os.listdir(info), where
    print(f"{len(points)} system calls")


def run_and_maybe_kill(invocation, delay):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(invocation["args"], env=invocation["env"], **pipes) as process:
        try:
            output, _ = process.communicate(invocation["input"], timeout=delay)
        except subprocess.TimeoutExpired:
            process.kill()
            return False
    assert process.returncode == 0, output
    return True


def test_cycles_with_kills_and_missed_dels_leak_nothing(runtime):
    host = runtime.build(hosts.rail_host, rails=2, vfs=WORKERS, gpus=False)
    become(number=7)
    before = runtime.state()

    def work(worker):
        chance, config, ifname = random.Random(worker), two_rails(host, worker), f"w{worker}"
        seen, usual = collections.Counter(), 0.05
        for cycle in range(worker, CYCLES, WORKERS):
            pod = runtime.pod(f"pod{cycle}")
            for verb in ["ADD"] + ["DEL"] * (chance.random() < 0.75):
                delay = chance.uniform(0, usual) if chance.random() < 0.3 else 120
                began = time.monotonic()
                finished = run_and_maybe_kill(pod.invocation(verb, config, ifname=ifname), delay)
                usual = time.monotonic() - began if finished else usual
                seen[verb if finished else f"killed {verb}"] += 1
            seen["missed DEL"] += verb == "ADD"
            # The VF is not there after a DEL, or if another worker's sweep has just taken it.
            home = str(threading.get_native_id())
            send_home = ["ip", "-n", pod.name, "link", "set", ifname, "netns", home]
            subprocess.run(send_home, capture_output=True)
            pod.destroy()
            if chance.random() < 0.1:
                runtime.sweep(statuses=(0, 3))
        return seen

    with ThreadPoolExecutor(WORKERS) as pool:
        seen = sum(pool.map(work, range(WORKERS)), collections.Counter())
    print(dict(seen))
    assert seen["missed DEL"] and seen["killed ADD"] + seen["killed DEL"]
    wait_until(lambda: not runtime.sweep(statuses=(0, 3)) and not runtime.files())
    assert runtime.state() == before
