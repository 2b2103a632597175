"""What the peers gave in each differential test, kept so that the tests also run without them.

recorded/ has the output of sriov-network-device-plugin v3.11.0 and k8s-rdma-shared-dev-plugin
v1.5.3 on our hosts and configs. With RDMA_PEERS the peer runs, and must still give that output.
With RDMA_RECORD=1 as well, the files are written.
"""

import json
import os
import re
from dataclasses import astuple
from pathlib import Path

from dropin.peers import Offer, Record, program_for, record_peer
from kubelet import Device, DeviceNode, Grant, Mount, peer

FOLDER = Path(__file__).with_name("recorded")


def _grant_fields(grant):
    fields = {
        "env": grant.env,
        "nodes": {path: astuple(node) for path, node in grant.nodes.items()},
        "mounts": {path: astuple(mount) for path, mount in grant.mounts.items()},
        "annotations": {key: sorted(names) for key, names in grant.annotations.items()},
        "cdi": grant.cdi_devices,
    }
    return {name: value for name, value in fields.items() if value}


def _grant(env=(), nodes=(), mounts=(), annotations=(), cdi=()):
    return Grant(
        dict(env),
        {path: DeviceNode(*node) for path, node in dict(nodes).items()},
        {path: Mount(*mount) for path, mount in dict(mounts).items()},
        {key: set(names) for key, names in dict(annotations).items()},
        list(cdi),
    )


def _rows(record):
    """A row is a line of the file, so that a change to it can be read."""
    yield ["exit status", record.exit_status]
    for name, offer in sorted(record.offers.items()):
        yield ["resource", name, offer.options]
        alike = {}
        for id, device in sorted(offer.devices.items()):
            alike.setdefault(astuple(device), []).append(id)
        yield from (["devices", *device, ids] for device, ids in alike.items())
        yield from (["grant", ids, _grant_fields(grant)] for ids, grant in offer.grants.items())
        yield from (["file", file, *content] for file, content in sorted(offer.files.items()))


def _record(rows):
    record = Record()
    for row in rows:
        match row:
            case ["exit status", status]:
                record.exit_status = status
            case ["resource", name, options]:
                offer = record.offers[name] = Offer(tuple(options), {})
            case ["devices", healthy, numa_nodes, ids]:
                offer.devices |= dict.fromkeys(ids, Device(healthy, tuple(numa_nodes)))
            case ["grant", ids, fields]:
                offer.grants[tuple(ids)] = _grant(**fields)
            case ["file", file, mode, text]:
                offer.files[file] = (mode, text)
            case _:
                raise ValueError(f"not a row of a recording: {row}")
    return record


def peers_record(test_name, node, config_text, *flags):
    stem = re.sub(r"\W+", "-", test_name.removeprefix("test_")).strip("-")
    path, given = FOLDER / f"{stem}.jsonl", ["given", config_text, *flags]
    live = record_peer(node, config_text, *flags) if peer(program_for(config_text)) else None
    if live and os.environ.get("RDMA_RECORD"):
        lines = (json.dumps(row, sort_keys=True) + "\n" for row in (given, *_rows(live)))
        path.write_text("".join(lines))

    stale = (
        f"{path.name} is missing or out of date: run this test with RDMA_PEERS and RDMA_RECORD=1"
    )
    assert path.exists(), stale
    first, *rows = map(json.loads, path.read_text().splitlines())
    recorded = _record(rows)
    assert first == given and live in (None, recorded), stale
    return recorded
