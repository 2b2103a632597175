"""Runs the server, and speaks to it as its administrator."""

import contextlib
import http.client
import json
import secrets
import socket
import ssl
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

from .access import Access, make_certificate

CHART = Path(__file__).resolve().parents[3] / "deploy/helm"
NAMESPACE = "rdma"
ACCOUNT = "rdma-device-plugin"
GROUP = "/apis/rdma.internal/v1alpha1"
PATIENCE = 240.0
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["ResponseStarted", "ResponseComplete"],
    "rules": [{"level": "Metadata", "userGroups": [f"system:serviceaccounts:{NAMESPACE}"]}],
}


def _free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        ports = [each.getsockname()[1] for each in held]
    return ports


class ApiServer:
    """A context manager. Enter it outside the sandbox; its methods work inside and outside."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.kubeconfig = folder / "kubeconfig"
        self.admin_token = secrets.token_hex(16)
        self._processes: list[subprocess.Popen[bytes]] = []
        # A thread stays in the network namespace in which it began, and so do its sockets.
        self._outside = ThreadPoolExecutor(max_workers=1)
        self.port, *self._etcd_ports = self._outside.submit(_free_ports, 3).result()
        self.ca = make_certificate(folder / "tls").read_text()
        self._tls = ssl.create_default_context(cadata=self.ca)

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self._processes):
            process.kill()
            process.wait()
        self._outside.shutdown()

    def _spawn(self, program: str, *flags: str) -> None:
        command = ["env", "GOGC=400", "setpriv", "--pdeathsig", "KILL", program, *flags]
        with (self.folder / f"{program}.log").open("wb") as log:
            started = self._outside.submit(
                lambda: subprocess.Popen(command, stdout=log, stderr=log)
            )
            self._processes.append(started.result())

    def _write_files(self) -> None:
        (self.folder / "tokens.csv").write_text(f"{self.admin_token},admin,admin,system:masters\n")
        (self.folder / "audit.json").write_text(json.dumps(_AUDIT_POLICY))
        cluster = {
            "server": f"https://127.0.0.1:{self.port}",
            "certificate-authority": f"{self.folder}/tls.crt",
        }
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.admin_token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(config))

    def _start(self) -> None:
        folder = self.folder
        clients, peers = (f"http://127.0.0.1:{port}" for port in self._etcd_ports)
        self._write_files()
        self._spawn(
            "etcd",
            f"--data-dir={folder}/etcd",
            "--unsafe-no-fsync",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        )
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers={clients}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            f"--tls-cert-file={folder}/tls.crt",
            f"--tls-private-key-file={folder}/tls.key",
            f"--token-auth-file={folder}/tokens.csv",
            f"--service-account-key-file={folder}/tls.crt",
            f"--service-account-signing-key-file={folder}/tls.key",
            "--service-account-issuer=test",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",  # as on OpenShift
            f"--audit-policy-file={folder}/audit.json",
            f"--audit-log-path={folder}/audit.log",
        )
        self.wait_for("the API server", lambda: self.request("GET", "/readyz")[0] == 200)
        self.create("/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})

    @contextlib.contextmanager
    def _beside(self, program: str, *flags: str) -> Iterator[None]:
        common = (f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0")
        self._spawn(program, *common, *flags)
        process = self._processes[-1]
        try:
            yield
        finally:
            self._processes.remove(process)
            process.kill()
            process.wait()

    def garbage_collector(self) -> contextlib.AbstractContextManager[None]:
        return self._beside("kube-controller-manager", "--controllers=garbagecollector")

    def scheduler(self) -> contextlib.AbstractContextManager[None]:
        return self._beside("kube-scheduler")

    def wait_for(self, what: str, probe: Callable[[], Any]) -> Any:
        """Returns the first true value of probe(). It is patient enough for a busy server."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            if any(process.poll() is not None for process in self._processes):
                raise AssertionError(f"a server has exited: see the logs in {self.folder}")
            with contextlib.suppress(ConnectionError):
                if value := probe():
                    return value
            time.sleep(0.2)
        raise TimeoutError(f"gave up waiting for {what}")

    def dial(self) -> socket.socket:
        return self._outside.submit(socket.create_connection, ("127.0.0.1", self.port)).result()

    def request(
        self, method: str, path: str, body: Any = None, token: str = "", patch: str = MERGE_PATCH
    ) -> tuple[int, Any]:
        headers = {
            "Authorization": f"Bearer {token or self.admin_token}",
            "Content-Type": patch if method == "PATCH" else "application/json",
        }
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.sock = self._tls.wrap_socket(self.dial(), server_hostname="127.0.0.1")
            connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            answer = connection.getresponse()
            text = answer.read().decode()
        return answer.status, json.loads(text) if text.startswith("{") else text

    def must(self, method: str, path: str, body: Any = None, patch: str = MERGE_PATCH) -> Any:
        status, answer = self.request(method, path, body, patch=patch)
        assert status < 300, f"{method} {path}: {answer}"
        return answer

    def create(self, path: str, body: Any) -> Any:
        return self.must("POST", path, body)

    def get(self, path: str) -> Any:
        status, answer = self.request("GET", path)
        assert status in (200, 404), f"GET {path}: {answer}"
        return answer if status == 200 else None

    def helm(self, *words: str) -> str:
        flags = [f"--kubeconfig={self.kubeconfig}", f"--namespace={NAMESPACE}"]
        command = ["helm", *words, *flags]
        pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        helm = self._outside.submit(lambda: subprocess.Popen(command, text=True, **pipes)).result()
        output, errors = helm.communicate()
        assert helm.returncode == 0, errors
        return str(output)

    def install(self) -> None:
        """Installs the chart with its defaults, and waits until its policies are in force."""
        self.helm("install", ACCOUNT, str(CHART))
        token = self.token(None)
        claim = {
            "apiVersion": "rdma.internal/v1alpha1",
            "kind": "RdmaNodeNumber",
            "metadata": {"name": "0"},
            "spec": {"nodeName": "none"},
        }

        pool = {"name": "none", "resourceSliceCount": 1}
        spec = {"driver": "rdma.internal", "nodeName": "none", "pool": pool}
        writes = {
            f"{GROUP}/rdmanodenumbers": claim,
            "/apis/resource.k8s.io/v1/resourceslices": {"metadata": {"name": "a"}, "spec": spec},
        }

        def confined() -> bool:
            return all(
                "ValidatingAdmissionPolicy"
                in str(self.request("POST", f"{path}?dryRun=All", body, token))
                for path, body in writes.items()
            )

        self.wait_for("the policies", confined)
        self.wait_for("the namespace default", lambda: self.get("/api/v1/namespaces/default"))

    def add_node(self, name: str) -> Any:
        return self.create("/api/v1/nodes", {"metadata": {"name": name}})

    def add_pod(self, node: str) -> str:
        """Makes a pod of the daemon's account on the node, and returns its name."""
        containers = [{"name": "daemon", "image": "none"}]
        spec = {"nodeName": node, "serviceAccountName": ACCOUNT, "containers": containers}
        pod = {"metadata": {"generateName": "daemon-"}, "spec": spec}
        return str(self.create(f"/api/v1/namespaces/{NAMESPACE}/pods", pod)["metadata"]["name"])

    def token(self, name: str | None, kind: str = "Node", account: str = ACCOUNT) -> str:
        """A token that is bound to a Node or a Pod, or to nothing."""
        spec = {"boundObjectRef": {"apiVersion": "v1", "kind": kind, "name": name}} if name else {}
        path = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{account}/token"
        return str(self.create(path, {"spec": spec})["status"]["token"])

    def pod_token(self, node: str) -> str:
        """The token that the kubelet would give a new pod of the daemon on the node."""
        return self.token(self.add_pod(node), "Pod")

    def access(self, node: str) -> Access:
        if not self.get(f"/api/v1/nodes/{node}"):
            self.add_node(node)
        return Access(self.pod_token(node), self.ca, self.dial)

    def audit(self) -> list[tuple[str, str, str]]:
        """The node, verb and resource of each request that has come with a daemon's token."""
        found = []
        for line in (self.folder / "audit.log").read_text().split("\n")[:-1]:
            entry = json.loads(line)
            (node,) = entry["user"]["extra"].get("authentication.kubernetes.io/node-name", [""])
            target = entry.get("objectRef", {})
            parts = (target.get("resource"), target.get("subresource"))
            found.append((node, entry["verb"], "/".join(filter(None, parts))))
        return found

    def requests_of(self, node: str) -> list[tuple[str, str]]:
        return [(verb, resource) for name, verb, resource in self.audit() if name == node]
