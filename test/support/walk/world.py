"""The state of the node in a walk."""

import collections
import contextlib
import itertools
import os
import socket
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import cni
import hosts
from apiserver.cluster import NODE, Cluster
from cni.own_ipam import ranges
from cni.runtime import STATE as CNI_STATE
from kubelet import STATE_DIR
from kubelet.pools import config, shared, sriov
from kubelet.runtime import SPEC_DIR
from walk.kernel import Kernel

# Built without the sanitizers, whose start-up would take most of a step's time.
PROGRAM = cni.PROGRAM.parents[1] / "test/rdma-cni-modelled-fast"
DEVICE_INFO = Path("/var/run/k8s.cni.cncf.io")
DISKS = (STATE_DIR, CNI_STATE, SPEC_DIR, DEVICE_INFO)
RAILS, VFS_PER_RAIL, SHARED_SLOTS = 2, 6, 4

# JOINED has a network of its own. Multus attaches the others, if a pod asks.
JOINED, SHARED = "test/joined", "test/shared"
VF_RESOURCES = (JOINED, "test/first", "test/second")
RESOURCES = (*VF_RESOURCES, SHARED)
ALLOCATIONS = ("spread", "bundle", "gpu")
NODE_ADDRESS = "192.0.2.1/30"


def own_ipam(subnet):
    return ranges(subnet, nodeNetwork=NODE_ADDRESS)


JOINED_NETWORK = cni.network(name="joined", ipam=own_ipam("10.1.0.0/16"), mtu=1400)


def files_below(folder):
    return sorted(os.path.join(path, name) for path, _, files in os.walk(folder) for name in files)


def ledger_files():
    """All that the daemon keeps for itself, but for damaged files that it has set aside."""
    others = ("containers", "rdma-check", "networks.json", "filler")
    paths = [Path(path) for path in files_below(STATE_DIR) if "damaged" not in path]
    return [
        path
        for path in paths
        if path.is_file() and path.relative_to(STATE_DIR).parts[0] not in others
    ]


@dataclass
class Layout:
    """A config: for each pool of VFs, its allocation and which VFs of every rail it has."""

    pools: dict[str, tuple[str, range]]
    shared_allocation: str | None
    claimed: set[str]  # the resources whose "api" is "dra"

    @classmethod
    def choose(cls, chance):
        names = chance.sample(VF_RESOURCES, chance.randint(1, 3))
        cuts = [0, *sorted(chance.sample(range(1, VFS_PER_RAIL), len(names) - 1)), VFS_PER_RAIL]
        pools = {
            name: (chance.choice(ALLOCATIONS), range(*ends))
            for name, ends in zip(names, itertools.pairwise(cuts), strict=True)
        }
        claimed = {name for name in RESOURCES if chance.random() < 0.5}
        return cls(pools, chance.choice(["spread", "spread", "gpu", None]), claimed)

    def config(self, host):
        pools = [
            sriov(
                name,
                allocation=allocation,
                selectors={"pfNames": [f"{pf.netdev}#{vfs[0]}-{vfs[-1]}" for pf in host.pfs]},
                **({"network": JOINED_NETWORK} if name == JOINED else {}),
            )
            for name, (allocation, vfs) in self.pools.items()
        ]
        if self.shared_allocation:
            pools.append(shared(SHARED, allocation=self.shared_allocation, rdmaHcaMax=SHARED_SLOTS))
        return config(*(pool | {"api": self.api_of(pool["resourceName"])} for pool in pools))

    def api_of(self, name):
        return "dra" if name in self.claimed else "devicePlugin"

    def offer(self, host):
        """How many IDs each resource has while no pod holds any."""
        counts = {
            name: len(vfs) * (1 if allocation == "bundle" else RAILS)
            for name, (allocation, vfs) in self.pools.items()
        }
        return counts | (
            {SHARED: SHARED_SLOTS} if self.shared_allocation and not host.exclusive else {}
        )


@dataclass(eq=False)
class Sandbox:
    """One of a pod's sandboxes. The runtime may outlive the pod with it, or owe it a DEL."""

    pod: cni.Pod
    networks: list[tuple[dict, str]]  # each config with its interface name
    links: dict[int, str] | None = None  # once every ADD has succeeded
    addresses: list[str] = field(default_factory=list)
    exists: bool = True
    damaged: set[str] = field(default_factory=set)  # the journal's folders, for its records
    needs_del: bool = False


@dataclass(eq=False)
class Tenant:
    """A pod that the kubelet has admitted and not yet deleted."""

    pod: object
    annotated: bool  # asks Multus for networks
    sandbox: Sandbox | None = None
    started: int = 0  # how many of its containers, in order, have started in this sandbox
    vfs: dict[str, set] = field(default_factory=dict)  # by container
    lost_state: bool = False  # a file that describes it has been damaged
    claimed_vfs: set = field(default_factory=set)  # what its claims have given any container
    forced: bool = False  # the cluster has forgotten it, and its containers run on

    @property
    def running(self):
        return self.started == len(self.pod.containers)


class World(contextlib.ExitStack):
    def __init__(self, node, chance, exclusive):
        super().__init__()
        self.node = node
        for disk in DISKS:
            disk.mkdir(exist_ok=True)
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk], check=True)
        self.runtime = cni.Runtime(node.sandbox, PROGRAM)
        (self.runtime.bin / "host-local").symlink_to(cni.PLUGINS / "host-local")
        self.host = node.host = self.runtime.build(
            hosts.rail_host, rails=RAILS, vfs=VFS_PER_RAIL, exclusive=exclusive
        )
        node.sandbox.ip("link add node0 type veth", f"addr add {NODE_ADDRESS} dev node0")
        self.kernel = self.enter_context(Kernel(self.runtime, self.host).running())
        self.pristine = self.kernel.state()

        self.tenants: list[Tenant] = []
        self.terminating = []  # pods that have stopped, and whose claims are still prepared
        self.abandoned: list[Sandbox] = []  # still to be destroyed, or owed a DEL
        self.serials = itertools.count(1)
        self.tally = collections.Counter()
        self.cni_log, self._log_read = [], 0

        self.layout = Layout.choose(chance)
        self.kubelet_state = "up"  # or "down", or "starting": it answers, but knows no pods yet
        self.full_disks = set()
        self.disowned = set()  # resources that the daemon cannot know to have been its own
        self.unrestorable = set()  # VFs whose original settings were in a record that is lost

        self.cluster = node.keep(Cluster(node.sandbox.scratch))
        self.cluster.patience = 0
        self.kubelet = node.start_kubelet(seed=chance.getrandbits(32), cluster=self.cluster)
        self.publish_gpus()
        flags = f"--cni-bin-dir={self.runtime.bin}", f"--node-name={NODE}"
        self.daemon = node.start_daemon(
            self.layout.config(self.host), *flags, wrapper=self.cluster.wrapper
        )
        self.callback(self.free_disks)
        self.daemon_is_up = True

    def publish_gpus(self):
        gpus = enumerate(self.host.gpus)
        self.cluster.publish_gpus({f"gpu-{minor}": {"uuid": gpu.uuid} for minor, gpu in gpus})

    def free_disks(self):
        while self.full_disks:
            (self.full_disks.pop() / "filler").unlink()

    def take_log(self):
        """What the daemon and the CNI have logged since the last call."""
        with self.daemon.log_path.open(errors="replace") as log:
            log.seek(self._log_read)
            lines, self._log_read = log.read().splitlines(), log.tell()
        lines += self.cni_log
        self.cni_log = []
        return lines

    def forgive(self):
        """Clears away, on a node with no pods, what only a lost file could have told of."""
        while self.disowned:
            for path in DEVICE_INFO.glob(f"devinfo/dp/{self.disowned.pop().replace('/', '-')}-*"):
                path.unlink(missing_ok=True)
        home = dict(socket.if_nameindex())
        for vf in list(self.unrestorable):
            name = home.get(vf.netdevs[0].ifindex)
            if name in self.pristine["links"] and not self.runtime.files():
                self.node.sandbox.ip(f"link set {name} mtu {self.pristine['links'][name]['mtu']}")
                self.kernel.settings[vf] = dict(self.pristine["vfs"][vf.id])
                self.unrestorable.remove(vf)

    @property
    def is_well(self):
        """No lasting fault is in force."""
        servers = self.daemon_is_up and self.kubelet_state == "up" and self.cluster.is_up
        return servers and not self.full_disks
