"""Runs rdma-check in stand-in pods, on a generated host, with the libraries of this folder.

    pod = bench.pod()                       # a VF of each rail, with an address and a GID
    report = pod.check("--strict", libraries=["verbs", "cuda"], gpus=bench.host.gpus, told="acs")
    bench.pod()
    first, second = bench.meet()

`told` holds the words that make the libraries misbehave; see the C files.
"""

import functools
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import hosts

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
PROGRAM = Path(os.environ.get("RDMA_BUILD", ROOT / "build")).resolve() / "bin/rdma-check"
FILES = {
    "verbs": "libibverbs.so.1",
    "cm": "librdmacm.so.1",
    "cuda": "libcuda.so.1",
    "cufile": "libcufile.so.0",
}
QUICK = ("--size-kib=16", "--measure-ms=10")
DEADLINE = 60
PORT = 18516


@functools.cache
def _scratch():
    folder = tempfile.TemporaryDirectory(prefix="standins-")
    os.chmod(folder.name, 0o755)
    return folder


@functools.cache
def library(name):
    """The folder of a library of FILES. "old-verbs" lacks the calls of later releases.

    "no-verbs" hides the machine's own library behind one that has no functions at all.
    """
    variant, _, source = name.rpartition("-")
    folder = Path(_scratch().name) / name
    folder.mkdir()
    inputs = {"": [], "old": ["-DOLD_RELEASE"], "no": ["-fvisibility=hidden"]}[variant]
    options = ["-shared", "-fPIC", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}"]
    output = folder / FILES[source]
    subprocess.run(["cc", *options, *inputs, HERE / f"{source}.c", "-o", output], check=True)
    return str(folder)


class Report:
    """What one run printed. `checks` is there with --json."""

    def __init__(self, process):
        try:
            self.text, self.errors = process.communicate(timeout=DEADLINE)
        finally:
            process.kill()
        self.status = process.returncode
        self.checks = json.loads(self.text)["checks"] if self.text.startswith("{") else None

    def all(self, check_id, status=None):
        return [c for c in self.checks if c["id"] == check_id and status in (None, c["status"])]

    def one(self, check_id, status):
        found = self.all(check_id, status)
        assert len(found) == 1, self.text
        return found[0]

    @property
    def failures(self):
        return [check["id"] for check in self.checks if check["status"] == "fail"]


class Pod:
    """Pod n has 192.0.2.n on eth0, and on rail r VF n-1 as net<r> with 10.<r>.0.n.

    An InfiniBand pod starts with no rail addresses. The far end of net<r> is pod<n>r<r>.
    """

    def __init__(self, bench, name, number, rails):
        self.bench, self.name, self.number = bench, name, number
        self.address = f"192.0.2.{number}"
        self.netns = bench.sandbox.add_netns(name)
        self.vfs = {rail: bench.host.pfs[rail - 1].vfs[number - 1] for rail in rails}
        self.devices = [self._describe(rail, vf) for rail, vf in self.vfs.items()]
        self.folder = None  # a /run/rdma to use instead of `devices`
        self.nccl_conf = ""
        self.prefix = ()  # a command to run under
        bench.sandbox.ip(
            *(
                f"link add {name}r{r} up master rail{r} type veth peer name net{r} netns {name}"
                for r in rails
            )
        )
        self.ip("link set lo up", *(f"link set net{r} up" for r in rails))
        for rail, vf in self.vfs.items():
            self.set_wire(rail, rail)
            if vf.link == "ether":
                self.set_address(rail, f"10.{rail}.0.{number}")

    @staticmethod
    def _describe(rail, vf):
        return {
            "resourceName": "nvidia.com/sriovlegacy",
            "rail": str(rail),
            "rdmaDevice": vf.rdma,
            "port": 1,
            "linkType": vf.link,
            "uverbs": f"/dev/infiniband/{vf.uverbs}",
            "netdev": f"net{rail}",
            "pciAddress": vf.address,
        }

    def ip(self, *commands):
        self.bench.sandbox.ip(*commands, netns=self.name)

    def set_address(self, rail, address):
        self.ip(f"addr flush dev net{rail}", f"addr add {address}/24 dev net{rail}")
        self.set_wire(rail, f"::ffff:{address}", file="ip")
        if self.vfs[rail].link == "ether":
            self.vfs[rail].set_gid(2, address, f"net{rail}", kind="IB/RoCE v1")
            self.vfs[rail].set_gid(3, address, f"net{rail}")

    def set_wire(self, rail, wire, file="wire"):
        Path("/sys/class/infiniband", self.vfs[rail].rdma, file).write_text(str(wire))

    def _write_folder(self):
        """With `devices` set to None the pod has no devices.json. Text is written as it is."""
        folder = Path(tempfile.mkdtemp(dir=self.bench.sandbox.scratch))
        folder.chmod(0o755)
        if self.devices is not None:
            document = json.dumps({"version": 1, "devices": self.devices})
            content = self.devices if isinstance(self.devices, str) else document
            (folder / "devices.json").write_text(content)
        (folder / "nccl.conf").write_text(self.nccl_conf)
        return folder

    def launch(self, command, libraries=("verbs",), told="", gpus=(), env=None, cm="cm"):
        """`cm` is the librdmacm to add to `libraries`; None leaves the machine's own."""
        libraries = [*libraries, cm] if cm else libraries
        variables = {
            "PATH": os.environ["PATH"],
            "LD_LIBRARY_PATH": ":".join(map(library, libraries)),
            "NCCL_CONF_FILE": "/run/rdma/nccl.conf",
            "STANDIN": told,
            "STANDIN_GPUS": ",".join(gpu.address.upper() for gpu in gpus),
            **(env or {}),
        }
        enter = ["nsenter", f"--net={self.netns}", "unshare", "--mount", "sh", "-c"]
        script = 'mount -n --bind "$0" /run/rdma && exec "$@"'
        process = subprocess.Popen(
            [*enter, script, self.folder or self._write_folder(), *self.prefix, *command],
            env=variables,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        self.bench.processes.append(process)
        return process

    def _as_user(self, user):
        """Runs a copy, since that user may be unable to reach the build folder."""
        copy = shutil.copy(PROGRAM, _scratch().name)
        return ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", copy]

    def start(self, *flags, text=False, user=None, **options):
        program = [PROGRAM] if user is None else self._as_user(user)
        return self.launch([*program, *QUICK, *([] if text else ["--json"]), *flags], **options)

    def check(self, *flags, **options):
        return Report(self.start(*flags, **options))


class Bench:
    """A context manager. The test itself is 192.0.2.254 on the pods' eth0 network."""

    def __init__(self, sandbox, rails=2, **options):
        self.sandbox, self.rails = sandbox, range(1, rails + 1)
        self.host = sandbox.host(hosts.rail_host, rails=rails, vfs=2, mount=True, **options)
        self.pods, self.processes = [], []
        os.mkdir("/run/rdma")
        sandbox.ip(*(f"link add rail{rail} up type bridge" for rail in self.rails))
        for function in self.host.pfs + self.host.vfs:  # no driver serves the real numbers
            self.host.tree.node(f"dev/infiniband/{function.uverbs}", 1, 3)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            with process:
                process.kill()

    def pod(self, rails=None):
        number = len(self.pods) + 1
        self.pods.append(Pod(self, f"pod{number}", number, rails or self.rails))
        return self.pods[-1]

    def join_pods(self):
        self.sandbox.ip("link add pods up type bridge", "addr add 192.0.2.254/24 dev pods")
        for pod in self.pods:
            self.sandbox.ip(
                f"link add {pod.name} up master pods type veth peer name eth0 netns {pod.name}"
            )
            pod.ip(f"addr add {pod.address}/24 dev eth0", "link set eth0 up")

    def meet(self, *flags, first=None, second=None):
        """Both pods' reports. The first listens; `first` and `second` are options of launch()."""
        self.join_pods()
        listener, caller = self.pods
        processes = [
            listener.start("--listen", *flags, **(first or {})),
            caller.start("--connect", listener.address, *flags, **(second or {})),
        ]
        return [Report(process) for process in processes]


def call(pod):
    """A connection to the pod, once it listens."""
    deadline = time.monotonic() + DEADLINE
    while True:
        try:
            return socket.create_connection((pod.address, PORT), timeout=DEADLINE)
        except ConnectionRefusedError:
            assert time.monotonic() < deadline
            time.sleep(0.01)
