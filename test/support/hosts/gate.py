"""Stopping the modelled driver in the middle of a change."""

import errno
import threading

from kubelet import wait_until


class Gate:
    """Holds up the changes of one kind until it is opened, and notes who has arrived."""

    def __init__(self, driver, what, skip=0, refuse=False):
        self.what, self.skip, self.refuse = what, skip, refuse
        self.arrived, self.opened = [], threading.Event()
        driver.before = self._before

    def _before(self, what, function):
        if what == self.what and not self.opened.is_set():
            self.arrived.append(function)
            if len(self.arrived) > self.skip:
                self.opened.wait(60)
                if self.refuse:
                    raise OSError(errno.EINTR, what)

    def wait(self, count=1):
        wait_until(lambda: len(self.arrived) >= self.skip + count, f"{count} at {self.what}")
