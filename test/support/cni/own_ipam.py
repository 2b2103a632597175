"""Configs for rdma-cni's own IPAM, and what it keeps on the node."""

import json
import os
from pathlib import Path

from cni.runtime import JOURNAL

IDENTITY = Path("/var/lib/rdma-device-plugin/node.json")


def ranges(*listed, **keys):
    """Each range is a subnet, or its whole object."""
    objects = [{"subnet": each} if isinstance(each, str) else each for each in listed]
    return {"type": "rdma-cni", "ranges": objects, **keys}


def become(name="node1", **number):
    """Writes the node's identity as the daemon does."""
    IDENTITY.parent.mkdir(exist_ok=True)
    IDENTITY.write_text(json.dumps({"version": 1, "name": name, **number}))


def held():
    """{address: the key of its attachment}."""
    return {path.name: os.readlink(path) for path in JOURNAL.glob("addresses/*")}
