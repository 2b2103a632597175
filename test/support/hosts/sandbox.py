"""Private namespaces for one test: the `sandbox` fixture.

The test itself runs inside them, and so does every process and thread that it starts:

- a new network namespace, with only `lo`, which is up;
- empty /run, /var/lib/kubelet, /var/lib/cni and /var/lib/rdma-device-plugin, and empty /etc/cdi,
  /etc/cni, /opt/cni and /var/log where the machine has those.

    host = sandbox.host(hosts.rail_host, rails=2, vfs=4)    # on tmpfs; changes send uevents
    host = sandbox.host(hosts.dell_xe9680, mount=True)      # it is also /sys, /dev and /proc/driver
    host = sandbox.host(hosts.rail_host, links=True)        # a veth stands for each netdev
    path = sandbox.add_netns("pod")                         # /run/netns/pod
    sandbox.ip("addr add 192.0.2.1/24 dev ens1f0np0")
    sandbox.ip_json("link show", netns="pod")
    sandbox.sync(host)                                      # the tree follows moved veths

A veth has its netdev's name, index, MAC and MTU. Its other end is up, under the same name, in the
namespace "fabric". The tree does not notice what a program does to a veth until sync().

<host.root>/proc/1/ns/mnt is the sandbox's mount namespace. /proc/1 is still the machine's, so a
daemon that sweeps needs --host-root.

Namespaces belong to a thread, and xdist does not always run tests on the main one. So name them by
/proc/thread-self or the thread's ID, never by the process's.
"""

import contextlib
import ctypes
import json
import os
import socket
import struct
import subprocess
import tempfile
import threading
from pathlib import Path

from hosts.host import Host, Watcher

CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000
MS_BIND, MS_REC, MS_PRIVATE, MNT_DETACH = 0x1000, 0x4000, 0x40000, 2
NETLINK_KOBJECT_UEVENT, NLMSG_MIN_TYPE, NLM_F_REQUEST = 15, 16, 1

STATE_DIRECTORIES = ("kubelet", "cni", "rdma-device-plugin")
COVERED_IF_PRESENT = ("/etc/cdi", "/etc/cni", "/opt/cni", "/var/log")
BASIC_NODES = {"null": 3, "zero": 5, "full": 7, "random": 8, "urandom": 9}
FABRIC = "fabric"

libc = ctypes.CDLL(None, use_errno=True)


def _call(name, *arguments):
    if getattr(libc, name)(*arguments) != 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{name}{arguments}: {os.strerror(code)}")


def _mount(source, target, kind=None, flags=0):
    arguments = (os.fsencode(source), os.fsencode(target), kind and kind.encode())
    _call("mount", *arguments, ctypes.c_ulong(flags), None)


def isolate_mounts():
    """Gives this process a mount namespace of its own. Returns why it cannot, or None.

    It is done once, before libraries start threads: gRPC's open sockets by path on our behalf.
    """
    try:
        _call("unshare", CLONE_NEWNS)
        _mount("none", "/", flags=MS_REC | MS_PRIVATE)
    except OSError as error:
        return error.strerror
    return None


@contextlib.contextmanager
def _held(path):
    """A name for a directory that still works once something is mounted over it."""
    descriptor = os.open(path, os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}"
    finally:
        os.close(descriptor)


class Sandbox:
    """A context manager. isolate_mounts() must have succeeded."""

    def __enter__(self):
        with contextlib.ExitStack() as undo:
            self._undo = undo
            self._enter_network()
            self._cover_state()
            self.scratch = Path(self._undo.enter_context(tempfile.TemporaryDirectory()))
            self._cover(self.scratch)
            self.ip("link set lo up")
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_):
        self._undo.close()

    def host(self, build=Host, *, mount=False, links=False, **options):
        """Calls build(root, **options) with a new directory."""
        host = build(Path(tempfile.mkdtemp(dir=self.scratch)), **options)
        host.tree.mkdir("proc/1/ns")
        (host.root / "proc/1/ns/mnt").symlink_to(f"/proc/{threading.get_native_id()}/ns/mnt")
        host.watcher = _LinkWatcher(self) if links else _EventWatcher(self)
        if links:
            self.add_links(host.netdevs.values())
        if mount:
            self.mount(host)
        return host

    def mount(self, host):
        """Puts the tree on /sys, /dev and /proc/driver. CPUs and cgroups stay the machine's."""
        for name, minor in BASIC_NODES.items():
            host.tree.node(f"dev/{name}", 1, minor)
        for name, target in {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}.items():
            (host.root / "dev" / name).symlink_to(f"/proc/self/fd{target}")
        self._cover("/dev", host.root / "dev", keep=["shm", "pts"])
        self._cover("/sys", host.root / "sys", keep=["devices/system", "fs"])
        if os.path.isdir("/proc/driver"):
            self._cover("/proc/driver", host.root / "proc/driver")

    def ip(self, *commands, netns=None, flags=()):
        """Runs ip(8) commands in one process and returns their output."""
        command = ["ip", *flags, *(["-n", netns] if netns else []), "-batch", "-"]
        done = subprocess.run(command, input="\n".join(commands), text=True, capture_output=True)
        assert done.returncode == 0, f"ip {commands[:4]}: {done.stderr}"
        return done.stdout

    def ip_json(self, command, netns=None):
        return json.loads(self.ip(command, netns=netns, flags=["-json", "-details"]) or "[]")

    def add_netns(self, name):
        self.ip(f"netns add {name}")
        return f"/run/netns/{name}"

    def add_links(self, netdevs):
        """Makes veths for these Netdevs only, where links=True would make too many."""
        if not os.path.exists(f"/run/netns/{FABRIC}"):
            self.add_netns(FABRIC)
        netdevs = list(netdevs)
        self.ip(
            *(
                f"link add {each.name} index {each.ifindex} address {each.mac} mtu {each.mtu} "
                f"{'up' if each.up else 'down'} type veth peer name {each.name} netns {FABRIC}"
                for each in netdevs
            )
        )
        self.ip(*(f"link set {each.name} mtu 9216 up" for each in netdevs), netns=FABRIC)

    def sync(self, host):
        """Shows in the tree which veths have left, come back or been renamed."""
        names = {link["ifindex"]: link["ifname"] for link in self.ip_json("link show")}
        for function in host.pfs + host.vfs:
            for netdev in function.netdevs[:1]:
                name = names.get(netdev.ifindex)
                if name and not netdev.visible:
                    netdev.name = name
                    function.leave_pod()
                elif name and name != netdev.name:
                    netdev.rename(name)
                elif not name and netdev.visible:
                    function.enter_pod()

    def uevent(self, action="change", path="sys/devices/pci0000:00", subsystem="pci"):
        """Has the kernel send a uevent, to listeners in this network namespace only."""
        if os.readlink("/proc/thread-self/ns/net") != self._network:
            raise RuntimeError("this thread is outside the sandbox")
        devpath = path.removeprefix("sys")
        fields = (f"{action}@{devpath}", f"ACTION={action}", f"DEVPATH={devpath}")
        body = "\0".join((*fields, f"SUBSYSTEM={subsystem}", "")).encode()
        header = struct.pack("=IHHII", 16 + len(body), NLMSG_MIN_TYPE, NLM_F_REQUEST, 0, 0)
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_KOBJECT_UEVENT) as sender:
            sender.sendto(header + body, (0, 0))

    def _enter_network(self):
        original = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        self._undo.callback(os.close, original)
        _call("unshare", CLONE_NEWNET)
        self._undo.callback(_call, "setns", original, CLONE_NEWNET)
        self._network = os.readlink("/proc/thread-self/ns/net")

    def _cover_state(self):
        # All of /var/lib is covered, since making mount points in it would change the machine.
        others = [name for name in os.listdir("/var/lib") if name not in STATE_DIRECTORIES]
        self._cover("/var/lib", keep=others)
        for name in STATE_DIRECTORIES:
            os.mkdir(f"/var/lib/{name}")
        for path in ("/run", *filter(os.path.isdir, COVERED_IF_PRESENT)):
            self._cover(path)

    def _cover(self, target, source=None, keep=()):
        """Mounts source, or an empty tmpfs, on target. The directories in keep show through."""
        with _held(target) as covered:
            if source:
                _mount(source, target, flags=MS_BIND)
            else:
                _mount("tmpfs", target, "tmpfs")
            self._undo.callback(self._uncover, target, os.stat(covered))
            for name in keep:
                if os.path.isdir(f"{covered}/{name}"):
                    os.makedirs(f"{target}/{name}", exist_ok=True)
                    _mount(f"{covered}/{name}", f"{target}/{name}", flags=MS_BIND | MS_REC)

    @staticmethod
    def _uncover(target, original):
        while not os.path.samestat(os.stat(target), original):  # a test may have mounted more
            _call("umount2", os.fsencode(target), MNT_DETACH)


class _EventWatcher(Watcher):
    def __init__(self, sandbox):
        self.sandbox = sandbox

    def uevent(self, action, path, subsystem):
        if action:
            self.sandbox.uevent(action, path, subsystem)


class _LinkWatcher(_EventWatcher):
    def link_added(self, netdev):
        self.sandbox.add_links([netdev])

    def link_removed(self, netdev):
        for link in self.sandbox.ip_json("link show", netns=FABRIC):
            if link.get("link_index") == netdev.ifindex:
                self.sandbox.ip(f"link del {link['ifname']}", netns=FABRIC)

    def link_renamed(self, netdev, name):
        state = "up" if netdev.up else "down"
        self.sandbox.ip(
            f"link set {netdev.name} down", f"link set {netdev.name} name {name} {state}"
        )
