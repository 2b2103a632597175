"""Processor time, which leaves out the stand-ins' own work and most of the machine's load."""

import resource
import time

BUSY_SHARE = 0.005


def process_seconds(pid: int) -> float:
    """Of all its threads, living or not."""
    return time.clock_gettime((~pid << 3) | 2)  # what clock_getcpuclockid gives


def children_seconds() -> float:
    """Of the children that have ended and been waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def wait_until_idle(pid: int, window: float = 0.7) -> float:
    """Waits for a window in which it does next to nothing. Gives its time before that window."""
    while True:
        before = process_seconds(pid)
        time.sleep(window)
        if process_seconds(pid) - before < BUSY_SHARE * window:
            return before
