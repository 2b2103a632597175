"""One VF's ADD and DEL on a real kernel: ours, and sriov-cni chained with rdma-cni.

Both move the VF and its RDMA device, set the same VF attributes, and call the same static IPAM.
The node is emulated, so only the ratios mean anything.
"""

import json
import statistics
from pathlib import Path

from lab import node, session
from lab.cluster import Object

# An igb has at most 7.
VF_COUNTS = (1, 7)
ROUNDS = 15

_FOLDER = "/opt/bench"
_PEERS = ("sriov", "rdma")

# Side, then the number of VFs on the PF, to the median seconds of ADD and of DEL.
Times = dict[str, dict[int, tuple[float, float]]]


def _chains(vf: str, with_peers: bool) -> dict[str, list[Object]]:
    common: Object = {"cniVersion": "1.0.0", "name": "bench", "deviceID": vf}
    ipam = {"type": "static", "addresses": [{"address": "10.200.0.2/24"}]}
    settings = common | {"vlan": 100, "trust": "on", "ipam": ipam}
    ours = {"ours": [settings | {"type": "rdma-cni"}]}
    peer = {"peer": [settings | {"type": "sriov"}, common | {"type": "rdma"}]}
    return ours | peer if with_peers else ours


def _time_chains(with_peers: bool) -> dict[str, tuple[float, float]]:
    (vf,) = (pci for pci, each in node.functions().items() if (each.rail, each.vf) == (1, 0))
    # The first round is left out: in it the emulator translates the programs.
    job = {"path": _FOLDER, "rounds": ROUNDS + 1, "chains": _chains(vf, with_peers)}
    rounds = json.loads(node.run(f"python3 {_FOLDER}/cni_timer.py", json.dumps(job).encode()))
    return {
        side: (
            statistics.median(add for add, _ in times[1:]),
            statistics.median(delete for _, delete in times[1:]),
        )
        for side, times in rounds.items()
    }


def measure(peers: Path | None) -> Times:
    """The lab must have no pods."""
    programs = [peers / name for name in _PEERS] if peers else []
    with_peers = bool(programs) and all(path.is_file() for path in programs)
    times: Times = {}
    with node.stopped("kubelet"):
        for path in (session.BUILD / "bin/rdma-cni", *(programs if with_peers else ())):
            node.write(f"{_FOLDER}/{path.name}", path, 0o755)
        node.write(f"{_FOLDER}/cni_timer.py", Path(__file__).with_name("on_node") / "cni_timer.py")
        node.run(f"cp {node.CNI_BIN}/static {_FOLDER}")
        original = node.vf_counts()
        with node.exclusive_mode():
            for count in VF_COUNTS:
                node.set_vf_counts(count, *original[1:])
                for side, medians in _time_chains(with_peers).items():
                    times.setdefault(side, {})[count] = medians
        node.set_vf_counts(*original)
    return times
