"""The lab's Kubernetes API."""

import base64
import json
import posixpath
import ssl
import urllib.error
import urllib.request
from pathlib import Path
from typing import IO, Any

from lab import node
from lab.process import PATIENCE, Argument, LabError, Result, attempt, output_of, wait_for

Object = dict[str, Any]


class Cluster:
    def __init__(self, kubeconfig: Path) -> None:
        self.kubeconfig = kubeconfig
        config = json.loads(kubeconfig.read_text())
        server = config["clusters"][0]["cluster"]
        authority = base64.b64decode(server["certificate-authority-data"]).decode()
        self._url = server["server"]
        self.token = config["users"][0]["user"]["token"]
        self._client = urllib.request.build_opener(
            urllib.request.ProxyHandler({}),
            urllib.request.HTTPSHandler(context=ssl.create_default_context(cadata=authority)),
        )

    def open(self, path: str) -> IO[bytes]:
        headers = {"Authorization": f"Bearer {self.token}"}
        request = urllib.request.Request(self._url + path, headers=headers)
        response: IO[bytes] = self._client.open(request, timeout=PATIENCE)
        return response

    def _request(self, path: str) -> bytes:
        with self.open(path) as response:
            return bytes(response.read())

    def get(self, path: str) -> Object:
        """Reads a path, or gives {}. Polling with kubectl would starve the guest."""
        try:
            return dict(json.loads(self._request(posixpath.join("/api/v1", path))))
        except urllib.error.HTTPError as error:
            if error.code == 404:
                return {}
            raise LabError(f"GET {path}: {error}") from error

    def is_ready(self) -> bool:
        return self._request("/readyz") == b"ok"

    def try_kubectl(self, *arguments: Argument, stdin: str = "") -> Result:
        options = (f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.kubeconfig}.cache")
        return attempt("kubectl", *options, *arguments, stdin=stdin, timeout=PATIENCE)

    def kubectl(self, *arguments: Argument, stdin: str = "") -> str:
        return output_of(self.try_kubectl(*arguments, stdin=stdin))

    def helm(self, *arguments: Argument, stdin: str = "") -> str:
        return output_of(
            attempt("helm", f"--kubeconfig={self.kubeconfig}", *arguments, stdin=stdin)
        )

    def apply(self, *objects: Object) -> None:
        items = {"apiVersion": "v1", "kind": "List", "items": objects}
        self.kubectl("apply", "--validate=false", "-f", "-", stdin=json.dumps(items))

    def nodes(self) -> list[int]:
        return sorted(
            node.number_of(each["metadata"]["name"]) for each in self.get("nodes")["items"]
        )

    def node_status(self) -> Object:
        return dict(self.get(f"nodes/{node.name()}").get("status", {}))

    def wait_for_node(self) -> None:
        """Waits until the node, as it last booted, reports ready."""
        boot = node.run("cat /proc/sys/kernel/random/boot_id").strip()

        def is_ready() -> bool:
            status = self.node_status()
            conditions = {each["type"]: each["status"] for each in status.get("conditions", [])}
            return conditions.get("Ready") == "True" and status["nodeInfo"]["bootID"] == boot

        wait_for(f"{node.name()} to be ready", is_ready)

    def allocatable(self) -> dict[str, int]:
        """The extended resources of which the node has any."""
        amounts = self.node_status()["allocatable"].items()
        return {name: int(amount) for name, amount in amounts if "/" in name and amount != "0"}

    def wait_for_allocatable(self, expected: dict[str, int]) -> None:
        """Waits for those amounts. Other resources do not matter."""

        def matches() -> bool:
            actual = self.allocatable()
            return all(actual.get(name, 0) == amount for name, amount in expected.items())

        try:
            wait_for(f"{node.name()} to offer {expected}", matches)
        except LabError as error:
            raise LabError(f"{error}; it offers {self.allocatable()}") from None
