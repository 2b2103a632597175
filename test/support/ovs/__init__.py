"""Debian's real Open vSwitch, inside a sandbox.

    switch = ovs.switch                             # the fixture, taken by assignment
    switch.add_bridge("br0", "ens1f0np0")
    switch.ports()                                  # {"ens1f0np0": {"bridge": "br0", ...}}
    switch.vsctl("get", "Bridge", "br0", "datapath_type")
    switch.stop("ovs-vswitchd"); switch.start("ovs-vswitchd"); switch.restart()
    with switch.frozen("ovsdb-server"): ...

Its sockets are in the test's folder, and the sandbox's own /run/openvswitch is a link to that.
Bridges have the userspace datapath, which forwards between veths and needs no kernel module, so
ovs-vswitchd refuses a bridge whose datapath_type is not "netdev".
"""

import contextlib
import json
import os
import shutil
import signal
import socket
import stat
import subprocess
import time
from pathlib import Path

import pytest

from installed import require

RUN = Path("/run/openvswitch")
SERVERS = ("ovsdb-server", "ovs-vswitchd")
TUN = Path("/dev/net/tun")


def _plain(value):
    """An OVSDB value as a list, a dict or an atom."""
    if not isinstance(value, list):
        return value
    kind, content = value
    return dict(content) if kind == "map" else [*map(_plain, content)] if kind == "set" else content


def _as_list(value):
    return value if isinstance(value, list) else [value]


class Switch:
    """A context manager."""

    def __init__(self, folder):
        self.folder, self.socket, self.processes = folder, folder / "db.sock", {}
        self._vsctl = Path(shutil.which("ovs-vsctl")).resolve()
        self._usr = self._vsctl.parents[1]
        places = ("OVS_RUNDIR", "OVS_LOGDIR", "OVS_DBDIR", "OVS_SYSCONFDIR")
        self._environment = {"PATH": f"{os.environ['PATH']}:/usr/sbin"}
        self._environment |= dict.fromkeys(places, str(folder))

    def __enter__(self):
        self.folder.mkdir()
        RUN.symlink_to(self.folder)
        schema = self._usr / "share/openvswitch/vswitch.ovsschema"
        self._run("ovsdb-tool", "create", self.folder / "conf.db", schema)
        self.start("ovsdb-server")
        self.vsctl("init")
        self.start("ovs-vswitchd")
        return self

    def __exit__(self, *_):
        self.stop()

    def _run(self, *command):
        done = subprocess.run(command, env=self._environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}: {done.stderr}"
        return done.stdout.strip()

    def _is_listening(self):
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.socket)) == 0

    def start(self, *names):
        vswitchd = self._usr / "lib/openvswitch-switch/ovs-vswitchd"
        commands = {
            "ovsdb-server": [
                "ovsdb-server",
                self.folder / "conf.db",
                f"--remote=punix:{self.socket}",
            ],
            "ovs-vswitchd": [vswitchd, f"unix:{self.socket}", "--disable-system", "--pidfile"],
        }
        for name in names or SERVERS:
            with open(self.folder / f"{name}.log", "a") as log:
                self.processes[name] = subprocess.Popen(
                    commands[name], env=self._environment, stdout=log, stderr=log
                )
            deadline = time.monotonic() + 30
            while name == "ovsdb-server" and not self._is_listening():
                assert time.monotonic() < deadline, (self.folder / f"{name}.log").read_text()
                time.sleep(0.005)

    def stop(self, *names):
        """Kills them, which leaves the database's socket behind."""
        for name in names or list(self.processes):
            process = self.processes.pop(name)
            process.kill()
            process.wait()

    def restart(self):
        self.stop()
        self.start()

    @contextlib.contextmanager
    def frozen(self, name):
        self.processes[name].send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.processes[name].send_signal(signal.SIGCONT)

    def vsctl(self, *words, wait=False):
        """With wait, it returns when ovs-vswitchd has applied the change."""
        flags = [f"--db=unix:{self.socket}", "--timeout=60", *([] if wait else ["--no-wait"])]
        return self._run(self._vsctl, *flags, *map(str, words))

    @staticmethod
    def provide_tun():
        """For a host that is mounted on /dev. Call it before a program makes a bridge."""
        if not TUN.exists():
            TUN.parent.mkdir(exist_ok=True)
            os.mknod(TUN, stat.S_IFCHR | 0o600, os.makedev(10, 200))

    def add_bridge(self, name, *netdevs):
        self.provide_tun()
        words = ["add-br", name, "--", "set", "Bridge", name, "datapath_type=netdev"]
        for netdev in netdevs:
            words += ["--", "add-port", name, netdev]
        self.vsctl(*words, wait=True)

    def tables(self, *names):
        """A list of rows for each table, as they are at one moment."""
        words = [word for name in names for word in ("--", "list", name)]
        listed = map(json.loads, self.vsctl("--format=json", *words).splitlines())
        return [
            [dict(zip(each["headings"], map(_plain, row), strict=True)) for row in each["data"]]
            for each in listed
        ]

    def ports(self):
        """By name, with its bridge and its first interface; not the bridges' own ports."""
        bridges, ports, interfaces = self.tables("Bridge", "Port", "Interface")
        bridge_of = {uuid: each["name"] for each in bridges for uuid in _as_list(each["ports"])}
        interface = {each["_uuid"]: each for each in interfaces}
        return {
            port["name"]: port
            | {"bridge": bridge_of[port["_uuid"]], "trunks": _as_list(port["trunks"])}
            | {"interface": interface[_as_list(port["interfaces"])[0]]}
            for port in ports
            if port["name"] != bridge_of[port["_uuid"]]
        }


@pytest.fixture
def switch(sandbox):
    require("ovs-vsctl")
    with Switch(sandbox.scratch / "ovs") as entered:
        yield entered
