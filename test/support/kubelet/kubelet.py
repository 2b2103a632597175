"""A stand-in kubelet with the habits that matter to a device plugin."""

import itertools
import json
import random
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

from . import api
from .admission import Admission
from .claims import Claim
from .dra import ControlPlane, DraManager
from .podresources import PodResources, checkpoint
from .pods import AdmissionError, Container, Grant, Pod, Requests, StartError
from .resources import Device, Resource, Resources
from .runtime import create_container
from .wait import DEADLINE, wait_until
from .watcher import RegistrationError, RegistryWatcher

GPU = "nvidia.com/gpu"
CHECKPOINT = "kubelet_internal_checkpoint"


class Kubelet:
    """Serves at the real paths, so it belongs in a sandbox. Device nodes are below host_root.

    Without registry there is no plugins_registry, so plugins have to call Register.
    Without cdi the runtime ignores CDI names. All choices made at random follow the seed.
    Pods with claims need a cluster.
    """

    def __init__(
        self,
        host_root: Path,
        *,
        kubelet_root: str = "/var/lib/kubelet",
        registry: bool = True,
        pod_resources: bool = True,
        cdi: bool = True,
        seed: int = 0,
        cluster: ControlPlane | None = None,
    ) -> None:
        self.host_root = host_root
        self.plugin_dir = Path("/var/lib/kubelet/device-plugins")
        self.registry_dir = Path(kubelet_root) / "plugins_registry"
        self.pod_resources_dir = Path(kubelet_root) / "pod-resources"
        self._registry, self._serve_pod_resources, self.cdi = registry, pod_resources, cdi
        self._chance = random.Random(seed)
        self._pod_numbers = itertools.count(1)
        self._servers: list[Any] = []
        self._watcher: RegistryWatcher | None = None
        self.resources = Resources(self.write_checkpoint)
        self.pods: list[Pod] = []
        self.writes_checkpoint = True
        self.cluster = cluster
        self.dra = DraManager(Path(kubelet_root), self._chance)
        self.pod_resources = PodResources(self.resources, self.pods, self.dra)
        self.register_calls: list[Any] = []
        self.refuse_registrations = 0
        self.while_waiting: Callable[[], None] = lambda: None  # raises to end a hopeless wait
        if "tmpfs /var/lib tmpfs " not in Path("/proc/thread-self/mounts").read_text():
            raise RuntimeError("outside a sandbox this would replace a real kubelet's sockets")
        self.plugin_dir.mkdir(parents=True, exist_ok=True)
        if registry:
            self.registry_dir.mkdir(parents=True, exist_ok=True)
        if pod_resources:
            self.pod_resources_dir.mkdir(parents=True, exist_ok=True)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        """Like a kubelet up to 1.32, it first empties device-plugins but for its checkpoint."""
        for path in self.plugin_dir.iterdir():
            if path.name != CHECKPOINT and not path.is_dir():
                path.unlink(missing_ok=True)
        self.dra.restart()
        if self.cluster:
            self.cluster.wipe_slices()
        self._executor = ThreadPoolExecutor(16)
        self._serve(self.plugin_dir, api.REGISTRATION, "Register", self._register)
        if self._serve_pod_resources:
            handler = self.pod_resources.handle_list
            self._serve(self.pod_resources_dir, api.POD_RESOURCES, "List", handler)
        if self._registry:
            self._watcher = RegistryWatcher(
                self.registry_dir, self._connect, self._connect_driver, self._disconnect
            )
            self._watcher.start()

    def stop(self) -> None:
        """Pods stay, as they do when a kubelet stops."""
        if not self._servers:
            return
        if self._watcher:
            self._watcher.stop()
            self._watcher = None
        self.pod_resources.answering.set()
        while self._servers:
            self._servers.pop().stop(None).wait()
        self._executor.shutdown()
        self.resources.disconnect_all()
        self.dra.disconnect()

    def restart(self) -> None:
        self.stop()
        self.start()

    def close(self) -> None:
        self.stop()
        for pod in self.pods:
            for container in pod.containers:
                container.stop()

    def _serve(self, folder: Path, service: str, method: str, handler: api.Handler) -> None:
        socket = folder / "kubelet.sock"
        self._servers.append(api.serve(socket, service, method, handler, self._executor))

    def _refuse_if_told(self) -> None:
        if self.refuse_registrations:
            self.refuse_registrations -= 1
            raise RegistrationError("the kubelet is not ready")

    def _connect(self, name: str, socket: Path) -> None:
        self._refuse_if_told()
        self.resources.connect(name, socket)

    def _connect_driver(self, name: str, socket: Path, versions: list[str]) -> None:
        self._refuse_if_told()
        self.dra.connect(name, socket, versions)

    def _disconnect(self, name: str) -> None:
        self.resources.disconnect(name)
        self.dra.disconnect(name)

    def _register(self, request: Any, context: Any) -> dict[str, Any]:
        self.register_calls.append(request)
        try:
            if request.version != "v1beta1":
                raise RegistrationError(f"unsupported version {request.version!r}")
            self._connect(request.resource_name, self.plugin_dir / request.endpoint.lstrip("/"))
        except RegistrationError as error:
            context.abort(api.grpc.StatusCode.UNKNOWN, str(error))
        return {}

    def watched(self) -> list[str]:
        """The resources whose plugins are connected and have sent a list."""
        return sorted(name for name, resource in list(self.resources.items()) if resource.watched)

    def allocatable(self) -> dict[str, int]:
        return {name: len(resource.healthy) for name, resource in list(self.resources.items())}

    def wait_for(
        self,
        name: str,
        healthy: int | None = None,
        total: int | None = None,
        timeout: float = DEADLINE,
    ) -> Resource:
        """Waits until the resource is watched, and has these counts of devices if given."""

        def ready() -> Resource | None:
            self.while_waiting()
            with self.resources.lock:
                resource = self.resources.get(name)
                if not resource or not resource.watched:
                    return None
                counts = ((healthy, len(resource.healthy)), (total, len(resource.devices)))
                return resource if all(want in (None, have) for want, have in counts) else None

        def describe() -> str:
            errors = self._watcher.errors[-1:] if self._watcher else []
            seen = f"watched: {self.watched()}, allocatable: {self.allocatable()} {errors or ''}"
            return f"{name} with healthy={healthy}, total={total}; {seen}"

        return wait_until(ready, describe, timeout)

    def wait_until_unwatched(self) -> None:
        wait_until(lambda: not self.watched(), lambda: f"the streams of {self.watched()} to end")

    def wait_for_driver(self, registrations: int = 1) -> None:
        """Waits until our DRA driver is registered, and has been at least that many times."""

        def registered() -> bool:
            self.while_waiting()
            return self.dra.is_registered and self.dra.registrations >= registrations

        wait_until(registered, "the DRA driver to register")

    def add_gpus(self, ids: Iterable[str], name: str = GPU) -> None:
        """Offers GPUs as their own plugin would, which takes no notice of NICs."""
        self.resources[name] = Resource(name, {id: Device(True) for id in ids}, built_in=True)

    def admit(
        self,
        containers: Requests | Sequence[Container],
        name: str | None = None,
        namespace: str = "default",
        numa_nodes: Iterable[int] = (),
        unused_claims: Sequence[Claim] = (),
    ) -> Pod:
        """Allocates a pod's devices. Requests alone stand for a pod of one container."""
        members = list(containers) if isinstance(containers, Sequence) else [Container(containers)]
        pod = Pod(
            name or f"pod-{next(self._pod_numbers)}",
            members,
            namespace,
            unused_claims=unused_claims,
        )
        # A scheduler sends a pod only to a node that has had a list of its resources' devices.
        for resource in {key for member in members for key in member.requests}:
            known = self.resources.get(resource)
            if not known or not (known.built_in or known.lists):
                self.wait_for(resource)
        if self.cluster and pod.claims:
            self.cluster.schedule(pod)
        self.pod_resources.departed.clear()
        self.pods.append(pod)  # PodResources lists a pod while it is being admitted
        try:
            Admission(self.resources, self.pods, self._chance, numa_nodes).admit(pod)
        except AdmissionError:
            self.delete(pod)
            raise
        self.write_checkpoint()
        return pod

    def start_container(self, container: Container) -> None:
        """Starts or restarts it, from the answers that Allocate gave at admission."""
        names = sorted(container.ids)
        self._chance.shuffle(names)
        grant = Grant(env=dict(container.own_env))
        for name in names:
            self._pre_start(self.resources[name], container.ids[name])
            grant.merge(container.answers[name])
        grant.merge(Grant(cdi_devices=list(dict.fromkeys(self.dra.cdi_names(container)))))
        create_container(self.host_root, container, grant, self.cdi)

    @staticmethod
    def _pre_start(resource: Resource, ids: list[str]) -> None:
        if resource.built_in:
            return
        if (plugin := resource.connection) is None:
            raise StartError(f"endpoint not found in cache for the resource {resource.name}")
        if plugin.options.pre_start_required:
            try:
                plugin.pre_start(ids)
            except api.grpc.RpcError as error:
                raise StartError(f"PreStartContainer: {error.details()}") from error

    def start_pod(self, pod: Pod) -> Pod:
        for container in sorted(pod.containers, key=lambda c: c.kind == "app"):
            self.start_container(container)
        return pod

    def run(
        self,
        containers: Requests | Sequence[Container],
        name: str | None = None,
        namespace: str = "default",
        sandbox: Callable[[Pod], object] | None = None,
    ) -> Pod:
        """Admits and prepares a pod, calls sandbox where the CNI would run, and starts it."""
        pod = self.admit(containers, name, namespace)
        if any("/" in result.source for claim in pod.claims for result in claim.results):
            self.wait_for_driver()
        self.dra.prepare(pod)
        if sandbox:
            sandbox(pod)
        return self.start_pod(pod)

    def delete(self, pod: Pod) -> None:
        """No device plugin is told, and the checkpoint is not written.

        If a claim cannot be unprepared, the pod stays.
        """
        for container in pod.containers:
            container.stop()
        self.dra.unprepare(pod)
        self.force_delete(pod)

    def force_delete(self, pod: Pod) -> None:
        """The pod and its claims are gone for all to see. Its containers run until delete()."""
        if pod in self.pods:
            self.pod_resources.departed.append(pod)
            self.pods.remove(pod)
        if self.cluster and pod.claims:
            self.cluster.remove(pod)

    def write_checkpoint(self) -> None:
        with self.resources.lock:
            if not self.writes_checkpoint:
                return
            pods = self.pods + self.pod_resources.departed
            draft = self.plugin_dir / ".checkpoint"
            draft.write_text(json.dumps(checkpoint(self.resources, pods)))
            draft.rename(self.plugin_dir / CHECKPOINT)
