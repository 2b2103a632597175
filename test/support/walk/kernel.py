"""What the kernel would do for real VFs, and cannot do for veths under a generated /sys."""

import contextlib
import os
import select
import socket
import subprocess
import threading

from cni import inside
from cni.adapter import Adapter

RTMGRP_LINK = 1


def links_in(netns):
    """{index: name}. A VF's veth keeps its index wherever it goes."""
    with inside(netns):
        return {index: name for index, name in socket.if_nameindex() if name != "lo"}


class Kernel(Adapter):
    """The daemon's sweep moves links at any moment, so a thread has /sys follow them."""

    def __init__(self, runtime, host):
        super().__init__(runtime, host)
        self.lock = threading.RLock()
        self.vf_of_index = {vf.netdevs[0].ifindex: vf for vf in host.vfs}

    def _answer(self, connection):
        with self.lock:
            self.follow_links()
            return super()._answer(connection)

    def _move_device(self, function, target):
        super()._move_device(function, target)
        action = "add" if target == self.home else "remove"
        self.host.announce(action, f"{function.path}/infiniband/{function.rdma}", "infiniband")

    def follow_links(self):
        """The uevent matters: a scan that the link's own event began may have been too early."""
        with self.lock:
            names = dict(socket.if_nameindex())
            for index, vf in self.vf_of_index.items():
                netdev, name = vf.netdevs[0], names.get(index)
                if name == (netdev.name if netdev.visible else None):
                    continue
                if name:
                    netdev.rename(name)
                else:
                    netdev.hide()
                self.host.announce(
                    "add" if name else "remove", f"{vf.path}/net/{netdev.name}", "net"
                )

    @contextlib.contextmanager
    def running(self):
        stopped, stop = os.pipe()

        def follow(events):
            while stopped not in select.select([events, stopped], [], [])[0]:
                with contextlib.suppress(OSError):  # the socket has overrun
                    events.recv(65536)
                self.follow_links()

        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as events, self.serving():
            events.bind((0, RTMGRP_LINK))
            thread = threading.Thread(target=follow, args=(events,))
            thread.start()
            try:
                yield self
            finally:
                os.close(stop)
                thread.join()
                os.close(stopped)

    def vfs_in(self, netns):
        """The VFs whose netdev or RDMA device is in the namespace."""
        inode = os.stat(netns).st_ino
        with self.lock:
            moved = {vf for vf, where in self.away.items() if where == inode}
        return moved | {vf for index in links_in(netns) if (vf := self.vf_of_index.get(index))}

    def destroy(self, pod):
        """Ends a cni.Pod's namespace. Its VFs go home, under their names if those are free."""
        inode = os.stat(pod.netns).st_ino
        while stuck := [
            each for each in links_in(pod.netns).items() if each[0] in self.vf_of_index
        ]:
            index, name = stuck[0]
            taken = name in dict(socket.if_nameindex()).values()
            home = threading.get_native_id()
            move = f"link set {name} netns {home} name {f'dev{index}' if taken else name}"
            # It fails if a sweep has just taken the link.
            subprocess.run(["ip", "-n", pod.name, *move.split()], capture_output=True)
        with self.lock:
            for vf in [vf for vf, where in self.away.items() if where == inode]:
                self._move_device(vf, self.home)
            pod.destroy()
        self.follow_links()
