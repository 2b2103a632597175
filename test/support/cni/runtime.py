"""The runtime's side of the CNI protocol."""

import contextlib
import ctypes
import json
import os
import shutil
import subprocess
import threading
import time
from pathlib import Path

PROGRAM = Path(os.environ.get("RDMA_BUILD", "build")).resolve() / "bin/rdma-cni"
PLUGINS = Path("/usr/lib/cni")
STATE = Path("/var/lib/cni")
JOURNAL = STATE / "rdma-cni"
NAMES = ("rdma-cni", "sriov", "ib-sriov", "rdma", "ipoib", "macvlan", "host-device")
LINK_FACTS = ("ifname", "address", "mtu", "group", "ifalias", "altnames")
CLONE_NEWNET = 0x40000000

libc = ctypes.CDLL(None, use_errno=True)


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)
    return value


@contextlib.contextmanager
def inside(netns_path):
    """Moves this thread into a network namespace. Sockets made meanwhile stay there."""
    with open("/proc/thread-self/ns/net") as home, open(netns_path) as there:
        assert libc.setns(there.fileno(), CLONE_NEWNET) == 0
        try:
            yield
        finally:
            assert libc.setns(home.fileno(), CLONE_NEWNET) == 0


class CniError(Exception):
    def __init__(self, error):
        super().__init__(f"code {error['code']}: {error['msg']}")
        self.code, self.message = error["code"], error["msg"]


def parse(done):
    """The result of a finished call, or None if it printed none. Raises CniError."""
    output = json.loads(done.stdout) if done.stdout else None
    if done.returncode:
        assert done.returncode == 1 and output, f"status {done.returncode}: {done.stderr}"
        raise CniError(output)
    return output


class Runtime:
    def __init__(self, sandbox, program=PROGRAM):
        self.sandbox = sandbox
        self.bin = sandbox.scratch / "cni-bin"
        self.bin.mkdir()
        for name in NAMES:
            (self.bin / name).symlink_to(program)
        self.log = ""  # standard error of the last call

    def build(self, builder, *, gids=False, **options):
        """A mounted host with veths. Nothing fills its GID tables, so by default it has none."""
        host = self.sandbox.host(builder, mount=True, links=True, **options)
        for function in [] if gids else host.pfs + host.vfs:
            self.remove_gids(function)
        return host

    @staticmethod
    def remove_gids(function):
        for device in function.rdma_devices:
            for table in (function.host.root / device.path).glob("ports/*/gids"):
                shutil.rmtree(table)

    def install(self, name, script):
        """Adds a plugin that is a shell script."""
        (self.bin / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.bin / name).chmod(0o755)

    def pod(self, name="pod", /, **identity):
        return Pod(self, name, **identity)

    def invocation(self, verb, config, program=None, **variables):
        """Arguments for subprocess.run. config may be bytes; a variable of None is left out."""
        raw = isinstance(config, bytes)
        name = program or ("rdma-cni" if raw else config.get("type", "rdma-cni"))
        defaults = {"PATH": os.environ["PATH"], "CNI_PATH": f"{self.bin}:{PLUGINS}"}
        environment = defaults | {"CNI_COMMAND": verb} | variables
        return {
            "args": [str(self.bin / name)],
            "env": {key: value for key, value in environment.items() if value is not None},
            "input": config if raw else json.dumps(config).encode(),
        }

    def run(self, invocation):
        done = subprocess.run(**invocation, capture_output=True, timeout=120)
        self.log = done.stderr.decode(errors="replace")
        return parse(done)

    def call(self, verb, config, **options):
        return self.run(self.invocation(verb, config, **options))

    def sweep(self, *wrapper, statuses=(0,)):
        """Returns the lines that it logged. Its status is 3 if it leaves an orphan."""
        command = [*wrapper, self.bin / "rdma-cni", "sweep"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode in statuses and not done.stdout, (done.returncode, done.stderr)
        return done.stderr.splitlines()

    def sweep_until(self, state):
        """The kernel ends a namespace in the background, and only then has the sweep its proof."""
        wait_until(lambda: self.sweep() is not None and self.state() == state)

    def links(self, netns=None):
        """What must be the same before and after, by name."""
        return {
            link["ifname"]: {fact: link.get(fact) for fact in LINK_FACTS}
            | {"up": "UP" in link["flags"], "kind": link.get("linkinfo", {}).get("info_kind")}
            | {"ips": sorted(global_addresses(link))}
            for link in self.sandbox.ip_json("addr show", netns=netns)
        }

    @staticmethod
    def files():
        """Records, claims, leases and the Go plugins' files; not locks and cursors, which stay."""
        found = [
            os.path.relpath(os.path.join(folder, name), STATE)
            for folder, _, names in os.walk(STATE)
            for name in names
        ]
        return sorted(
            each for each in found if not each.endswith("lock") and "last_reserved" not in each
        )

    @staticmethod
    def leases():
        """{address: interface name} of host-local's leases."""
        return {
            path.name: path.read_text().split()[-1]
            for path in STATE.glob("networks/*/*")
            if path.name[0] != "l"
        }

    def state(self):
        return {"links": self.links(), "files": self.files()}


def global_addresses(link):
    listed = link["addr_info"]
    return [f"{ip['local']}/{ip['prefixlen']}" for ip in listed if ip["scope"] == "global"]


class Pod:
    """A sandbox container. identity may set namespace, name and uid, as the kubelet knows them."""

    def __init__(self, runtime, name, /, **identity):
        self.runtime, self.sandbox, self.name = runtime, runtime.sandbox, name
        self.identity = {"namespace": "default", "name": name, "uid": f"uid-{name}"} | identity
        self.uid = self.identity["uid"]
        self.container_id = f"id-{name}"
        self.netns = self.sandbox.add_netns(name)

    def invocation(self, verb, config, ifname="net1", args="", **options):
        pairs = [f"K8S_POD_{key.upper()}={value}" for key, value in self.identity.items()]
        variables = {
            "CNI_CONTAINERID": self.container_id,
            "CNI_NETNS": self.netns,
            "CNI_IFNAME": ifname,
            "CNI_ARGS": ";".join(["IgnoreUnknown=true", *pairs, *filter(None, [args])]),
        }
        return self.runtime.invocation(verb, config, **variables | options)

    def call(self, verb, config, **options):
        return self.runtime.run(self.invocation(verb, config, **options))

    def add(self, config, **options):
        return self.call("ADD", config, **options)

    def delete(self, config, **options):
        assert self.call("DEL", config, **options) is None

    def refusal(self, config, verb="ADD", **options):
        """The CniError of a call that must fail."""
        try:
            result = self.call(verb, config, **options)
        except CniError as error:
            return error
        raise AssertionError(f"{verb} succeeded with {result}")

    def ip(self, *commands, flags=()):
        return self.sandbox.ip(*commands, netns=self.name, flags=flags)

    def links(self):
        return {name: link for name, link in self.runtime.links(self.name).items() if name != "lo"}

    def addresses(self, ifname="net1"):
        return self.links()[ifname]["ips"]

    def rules(self):
        """The rules of both families, beyond the kernel's own."""
        listed = [self.ip("rule show", flags=[family, "-json"]) for family in ("-4", "-6")]
        rules = [rule for each in listed for rule in json.loads(each)]
        return [rule for rule in rules if rule["table"] not in ("local", "main", "default")]

    def sysctl(self, name):
        with inside(self.netns):
            return Path("/proc/sys/net", name).read_text().strip()

    def is_empty(self):
        return not self.links() and not self.rules()

    def destroy(self):
        """Deletes the namespace. The kernel would send a VF home; it destroys a veth instead."""
        self.sandbox.ip(f"netns del {self.name}")

    def destroy_returning(self, *ifnames):
        """Deletes the namespace after sending these links home as the kernel sends a VF."""
        home = f"/proc/{threading.get_native_id()}/ns/net"
        self.ip(*(f"link set {name} netns {home}" for name in ifnames))
        self.destroy()
