"""Our product in the lab: installing its chart, and starting pods that use it."""

import dataclasses
import enum
import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from lab import dra, machine, node, peers, platform, pods, session
from lab.cluster import Cluster, Object
from lab.pods import Pod
from lab.process import LabError, T, wait_for

CHART = session.PROJECT / "deploy/helm"
RELEASE = "rdma-device-plugin"
NAMESPACE = platform.CURRENT.namespace
NODE_NETWORK = "192.0.2.0/24"
STATE = "/var/lib/rdma-device-plugin"
CNI_STATE = "/var/lib/cni/rdma-cni"

GPU = "nvidia.com/gpu"
VF = "nvidia.com/sriovlegacy"
SHARED = "rdma/rdma_shared_device_eth"
SHARED_IB = "rdma/rdma_shared_device_ib"
SLOTS = 63
VFS_PER_RAIL = 4
DEFAULT_VF_COUNTS = (VFS_PER_RAIL,) * len(machine.RAILS)
RAIL_POLICY = [
    {"name": str(rail), "selectors": {"pfNames": [node.pf(rail)]}, "numVfs": VFS_PER_RAIL}
    for rail in machine.RAILS
]

_FETCH = "busybox wget -q -O - http://127.0.0.1:19817"
_DAEMON_SELECTOR = "app.kubernetes.io/component=daemon"


@dataclass(frozen=True)
class Release:
    chart: Path
    # The archive that `make image` writes.
    image: Path


CURRENT = Release(CHART, session.BUILD / "rdma-device-plugin-image.tar")


class Attach(enum.Enum):
    """How pods get their interfaces."""

    JOINED = "joined"
    MULTUS = "multus"


# For tests that are about something else. OpenShift's network list cannot be joined.
USUAL = Attach.MULTUS if platform.IS_CRIO else Attach.JOINED


@dataclass(frozen=True)
class Pool:
    resource: str
    # How many the node offers when all is well.
    amount: int
    # The pool's keys in the chart's values, and the keys of its CNI config.
    keys: Object
    cni: Object = field(default_factory=dict)
    # Its Multus network, unless that is named after the resource.
    network_name: str = ""

    @property
    def network(self) -> str:
        return self.network_name or self.resource.partition("/")[2].replace("_", "-")

    @property
    def is_dra(self) -> bool:
        return self.keys.get("api") == "dra"

    def through_dra(self) -> "Pool":
        return dataclasses.replace(self, keys=self.keys | {"api": "dra"})

    def values(self, attach: Attach) -> Object:
        if attach is Attach.MULTUS:
            attachment = {"multus": {"name": self.network, "config": self.cni}}
        else:
            attachment = {"network": self.cni}
        return {"resourceName": self.resource, **self.keys, **attachment}


def bundle(*rails: int) -> Pool:
    """A pool whose unit is one VF on each of the rails, each rail in a subnet of its own."""
    names = [str(rail) for rail in rails]
    keys = {"mode": "sriov", "allocation": "bundle", "rails": names, "subnet": "10.208.0.0/16"}
    return Pool(f"{VF}_{''.join(names)}", VFS_PER_RAIL, keys)


def share(*rails: int) -> Pool:
    """A pool whose unit is a macvlan on each of the rails, each rail in a subnet of its own."""
    names = [str(rail) for rail in rails]
    keys = {"mode": "shared", "rails": names, "subnet": "10.216.0.0/16"}
    return Pool(f"{SHARED}_{''.join(names)}", SLOTS, keys)


class Product:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.release = CURRENT
        self._values: Object | None = None
        self._nodes: list[int] = []
        self._networks: dict[str, str] = {}
        self._claimed: set[str] = set()

    def load_image(self) -> str:
        """Gives every node the release's image, and returns its hash."""
        archive = self.release.image
        if not archive.exists():
            raise LabError(f"{archive} is missing: run `make image`")
        return self.on_every_node(lambda: node.update_image(archive))[0]

    def on_every_node(self, work: Callable[[], T]) -> list[T]:
        return node.on_each(self.cluster.nodes(), work)

    def install(self, *pools: Pool, attach: Attach = USUAL, **values: object) -> None:
        """Installs or upgrades the chart with these pools, and waits until they are offered."""
        self.deploy(attach, {"pools": [pool.values(attach) for pool in pools], **values})
        self._networks = {pool.resource: pool.network for pool in pools if attach is Attach.MULTUS}
        self.on_every_node(lambda: self.wait_for_offer(*pools))

    def wait_for_offer(self, *pools: Pool) -> None:
        """Waits until the current node offers each pool whole, and through its own API only."""
        amounts = {pool.resource: 0 if pool.is_dra else pool.amount for pool in pools}
        self.cluster.wait_for_allocatable(amounts)
        devices = {pool.resource: pool.amount for pool in pools if pool.is_dra and pool.amount}
        wait_for(f"slices with {devices}", lambda: dra.offered(self.cluster) == devices)

    def install_defaults(self, attach: Attach = USUAL, shared: str = SHARED) -> None:
        """Installs the chart with its own pools and networks. The nodes must offer `shared`."""
        self.deploy(attach, {"resourcePrefix": VF.partition("/")[0]})
        networks = {VF: "sriovib-network", SHARED: "roce-network", SHARED_IB: "ipoib-network"}
        self._networks = networks if attach is Attach.MULTUS else {}
        self.on_every_node(
            lambda: self.cluster.wait_for_allocatable({VF: sum(node.vf_counts()), shared: SLOTS})
        )

    def deploy(self, attach: Attach, values: Object) -> None:
        """Brings the release to these values, and the nodes to that way of attaching."""
        values = {
            "ipam": {"nodeNetwork": NODE_NETWORK},
            "multus": {"enabled": attach is Attach.MULTUS},
            # The image's tag stays the same, so this is what rolls out a new build.
            "podLabels": {"image": self.load_image()[:12]},
            **values,
            "cni": {"join": attach is Attach.JOINED, "leaveSeconds": 20, **values.get("cni", {})},
        }
        pools = values.get("pools", [])
        self._claimed = {pool["resourceName"] for pool in pools if pool.get("api") == "dra"}
        nodes = self.cluster.nodes()
        if values == self._values and set(nodes) <= set(self._nodes):
            self._nodes = nodes
            return
        self._values = None
        if attach is Attach.MULTUS:
            peers.define_networks(self.cluster)
        else:
            self.on_every_node(peers.disable_multus)
        chart, preset = self.release.chart, platform.CURRENT.preset
        files = [f"--values={chart}/examples/{preset}"] if preset else []
        command = ("upgrade", "--install", "--create-namespace", RELEASE, str(chart), *files)
        self.helm(*command, "--values=-", stdin=json.dumps(values))
        self.wait_for_daemon()
        self.on_every_node(self._wait_for_config)
        if attach is Attach.MULTUS:
            self.on_every_node(peers.enable_multus)
        self._values, self._nodes = values, nodes

    def uninstall(self) -> None:
        """Also makes the next deploy() start afresh, whatever others have done to the release."""
        self._values = None
        self.helm("uninstall", "--ignore-not-found", RELEASE)
        wait_for("the daemon to go", lambda: not pods.listed(self.cluster, _DAEMON_SELECTOR))

    def helm(self, *arguments: str, stdin: str = "") -> str:
        return self.cluster.helm(f"--namespace={NAMESPACE}", *arguments, stdin=stdin)

    def wait_for_daemon(self) -> None:
        self.cluster.kubectl("rollout", "status", "-n", NAMESPACE, f"daemonset/{RELEASE}")

    def _wait_for_config(self) -> None:
        """The kubelet refreshes a ConfigMap once a minute, or when the pod changes."""
        wanted = self.cluster.get(f"namespaces/{NAMESPACE}/configmaps/{RELEASE}")["data"]
        pod = self.daemon_pod()["metadata"]
        mounted = f"/var/lib/kubelet/pods/{pod['uid']}/volumes/*configmap/config/config.json"

        def is_current() -> bool:
            if node.run(f"cat {mounted}") == wanted["config.json"]:
                return True
            nudge = f"nudge={time.time()}"
            self.cluster.kubectl(
                "annotate", "--overwrite", "-n", NAMESPACE, "pod", pod["name"], nudge
            )
            return False

        wait_for("the daemon's new config", is_current, interval=1.5)

    def daemon_pod(self) -> Object:
        daemons = pods.listed(self.cluster, _DAEMON_SELECTOR)
        (pod,) = (each for each in daemons if each["spec"].get("nodeName") == node.name())
        return pod

    def daemon_status(self) -> Object:
        statuses = self.daemon_pod()["status"]["containerStatuses"]
        return dict(next(status for status in statuses if status["name"] == "daemon"))

    def daemon(self) -> Pod:
        """The daemon's container. Its image has no shell."""
        return pods.of_container(self.daemon_pod(), self.daemon_status())

    def ask(self, subcommand: str) -> Object:
        """Runs inspect or doctor as an administrator would."""
        target = ("-n", NAMESPACE, self.daemon_pod()["metadata"]["name"])
        command = ("/usr/bin/rdma-device-plugin", subcommand, "--json")
        result = self.cluster.try_kubectl("exec", *target, "--", *command)
        if not result.stdout:
            raise LabError(f"{subcommand} printed nothing: {result.stderr}")
        return dict(json.loads(result.stdout))

    def node_number(self) -> int:
        """The number that the current node has claimed."""

        def read() -> list[int]:
            identity = json.loads(node.run(f"cat {STATE}/node.json"))
            return [identity["number"]] if "number" in identity else []

        return wait_for(f"{node.name()} to claim a number", read)[0]

    def metrics(self) -> str:
        return node.run(f"{_FETCH}/metrics")

    def is_ready(self) -> bool:
        return node.attempt(f"{_FETCH}/readyz").returncode == 0

    def manifest(self, name: str, resources: dict[str, int]) -> Object:
        """An idle pod with these requests. Under Multus it names a network for each unit."""
        networks = [
            self._networks[resource]
            for resource, amount in resources.items()
            if resource in self._networks
            for _ in range(amount)
        ]
        return self.with_claims(pods.manifest(name, dict(resources), networks))

    def with_claims(self, pod: Object) -> Object:
        """Turns the first container's limits into claims, where their pools are DRA's."""
        limits = pod["spec"]["containers"][0].get("resources", {}).get("limits", {})
        for resource in sorted(self._claimed.intersection(limits)):
            wanted = dra.request("rdma", dra.device_class(resource), limits.pop(resource))
            dra.add_claim(self.cluster, pod, wanted)
        return pod

    def start(self, resources: dict[str, int], *names: str) -> list[Pod]:
        return pods.start(self.cluster, *(self.manifest(name, resources) for name in names))

    def start_across(self, resources: dict[str, int]) -> tuple[Pod, Pod]:
        """A server on the first node and a client on the second."""
        manifests = [self.manifest("server", resources)]
        with node.on(2):
            manifests.append(self.manifest("client", resources))
        server, client = pods.start(self.cluster, *manifests)
        return server, client

    def start_pair(self, resources: dict[str, int]) -> tuple[Pod, Pod]:
        server, client = self.start(resources, "server", "client")
        return server, client
