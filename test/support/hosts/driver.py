"""What the PCI core and mlx5 do when the daemon changes an adapter. driver.c is its other half.

    host = node.build(hosts.rail_host, links=True)
    with Driver(host) as driver:
        driver.create_vfs(host.pfs[0], 2)           # as an administrator would
        node.start_program([MODELLED, ...])

A new VF has no identity, and on InfiniBand its link state is "disable". It reads its identity when
it is probed. While sriov_drivers_autoprobe is 0 no VF of that PF can be probed, and a read of
sriov_numvfs waits for its writer. The lab checks these against the kernel.
"""

import collections
import contextlib
import errno
import os
import socketserver
import struct
import threading
from pathlib import Path

from hosts.rdma import colon_groups

BUILD = Path(os.environ.get("RDMA_BUILD", Path(__file__).parents[3] / "build")).resolve()
MODELLED = BUILD / "test/rdma-device-plugin-modelled"
SOCKET = "/run/driver.sock"

AUTO, ENABLE, DISABLE = range(3)
NO_MAC = bytes(32)
# IFLA_VF_*: its number, and the layout of its payload.
ATTRIBUTES = {
    "mac": (1, "I32s"),
    "link_state": (5, "II"),
    "node_guid": (10, "IQ"),
    "port_guid": (11, "IQ"),
}


def attribute(kind, payload):
    return struct.pack("HH", 4 + len(payload), kind) + payload


class Driver(contextlib.ExitStack):
    """`settings[vf]` is what its PF keeps, and `probes[vf.id]` counts its probes.

    `before(what, function)` is called ahead of each change, outside the model's lock. It may block,
    or raise OSError to refuse. `changes` lists those that were made.
    """

    def __init__(self, host):
        super().__init__()
        self.host, self.lock = host, threading.RLock()
        self.settings, self.probes, self.changes = {}, collections.Counter(), []
        self.before = lambda what, function: None
        self.partition_mtu, self.virtualization = 2044, True

    def __enter__(self):
        answer = self._answer

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                with contextlib.suppress(BrokenPipeError):
                    self.wfile.write(answer(*self.rfile.readline().decode().split()))

        server = self.enter_context(socketserver.ThreadingUnixStreamServer(SOCKET, Handler))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        self.callback(server.shutdown)
        return self

    def autoprobe(self, pf):
        return self.host.tree.read(f"{pf.path}/sriov_drivers_autoprobe") == "1"

    def create_vfs(self, pf, count):
        with self.lock, self.host.batch("change", pf.path):
            pf.set_num_vfs(count, bind=False)
            for vf in pf.vfs:
                fresh = {"link_state": DISABLE, "node_guid": 0, "port_guid": 0}
                self.settings[vf] = (
                    fresh if vf.link == "infiniband" else {"mac": NO_MAC, "link_state": AUTO}
                )
                if self.autoprobe(pf):
                    self._probe(vf)

    def show_port(self, vf):
        """Brings the VF's port in line with its settings and the subnet manager."""
        works = vf.guid and self.settings[vf]["link_state"] != DISABLE and self.virtualization
        if vf.link == "infiniband":
            vf.set_port(vf.pf.state if works else "DOWN")

    def _probe(self, vf):
        if not self.autoprobe(vf.pf):
            raise OSError(errno.ENODEV, vf.id)
        settings = self.settings[vf]
        vf.guid = settings.get("node_guid") or int.from_bytes(
            settings.get("mac", NO_MAC)[:6], "big"
        )
        self.show_port(vf)
        vf.bind()
        vf.set_guid(colon_groups(vf.guid, 4))
        self.probes[vf.id] += 1

    @contextlib.contextmanager
    def _change(self, what, function):
        self.before(what, function)
        with self.lock:
            yield
            self.changes.append((what, function))

    def _write_numvfs(self, pf, count):
        path = self.host.root / pf.path / "sriov_numvfs"
        path.unlink()
        os.mkfifo(path)
        try:
            with self._change("sriov_numvfs", pf):
                self.create_vfs(pf, count)
        finally:
            pf.write("sriov_numvfs", len(pf.vfs))

    def _write(self, path, value):
        *folders, name = path.split("/")
        if name == "sriov_numvfs":
            self._write_numvfs(self.host[folders[-1]], int(value))
        elif name == "sriov_drivers_autoprobe":
            with self._change(f"autoprobe {value}", self.host[folders[-1]]):
                self.host[folders[-1]].write(name, value)
        elif name == "unbind":
            with self._change("unbind", self.host[value]):
                self.host[value].unbind()
        else:
            assert name in ("bind", "drivers_probe"), path
            with self._change("probe", self.host[value]):
                self._probe(self.host[value])

    def _pf(self, index):
        for pf in self.host.pfs:
            if pf.netdevs and pf.netdevs[0].ifindex == int(index):
                return pf
        raise OSError(errno.ENODEV, index)

    def _list(self, index):
        def describe(vf):
            return b"".join(
                attribute(ATTRIBUTES[name][0], struct.pack(ATTRIBUTES[name][1], vf.index, value))
                for name, value in self.settings.get(vf, {}).items()
            )

        with self.lock:
            return b"".join(attribute(1, describe(vf)) for vf in self._pf(index).vfs)

    def _set(self, index, info):
        raw = bytes.fromhex(info)[4:]
        kind = struct.unpack_from("HH", raw)[1]
        name = next(name for name, (number, _) in ATTRIBUTES.items() if number == kind)
        number, value = struct.unpack(ATTRIBUTES[name][1], raw[4:])
        vf = self._pf(index).vfs[number]
        with self._change(name, vf):
            if name not in self.settings[vf]:
                raise OSError(errno.EOPNOTSUPP, name)
            self.settings[vf][name] = value
            self.show_port(vf)

    def _link(self, name):
        infiniband = any(pf.netdev == name and pf.link == "infiniband" for pf in self.host.pfs)
        return str(self.partition_mtu * infiniband).encode()

    def _generic(self, message):
        """This kernel has no devlink. eswitch.py has one."""
        raise OSError(errno.ENOENT, message)

    def _answer(self, verb, *words):
        try:
            return b"\0" + (getattr(self, f"_{verb}")(*words) or b"")
        except OSError as error:
            return bytes([error.errno])
