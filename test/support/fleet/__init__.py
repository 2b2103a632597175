"""What the API server shows of one node, and the switches that the node is cabled to."""

import subprocess
import time
from collections.abc import Callable
from typing import Any

from apiserver.access import Access
from apiserver.server import GROUP, ApiServer
from kubelet import wait_until

DOMAIN = "rdma.internal/"
WRITE_GAP = 5.0
# After an outage the daemon may pause for 30 s.
PATIENCE = 60.0

Json = dict[str, Any]


class Shown:
    """The objects of one node, read as the administrator."""

    def __init__(self, server: ApiServer, name: str, access: Access) -> None:
        self.server, self.name, self.access = server, name, access
        self.node_path = f"/api/v1/nodes/{name}"
        self.path = f"{GROUP}/rdmanodes/{name}"

    def status(self) -> Json:
        return dict((self.server.get(self.path) or {}).get("status", {}))

    def labels(self) -> dict[str, str]:
        """Ours, without the domain."""
        labels = self.server.get(self.node_path)["metadata"].get("labels", {})
        return {
            key.removeprefix(DOMAIN): value
            for key, value in labels.items()
            if key.startswith(DOMAIN)
        }

    def condition(self) -> Json:
        conditions = self.server.get(self.node_path)["status"].get("conditions", [])
        return next((each for each in conditions if each["type"] == "RdmaReady"), {})

    def events(self, uid: str = "") -> list[Json]:
        """Those of the pod with that UID, or the Node's, oldest first."""
        path = f"/api/v1/events?fieldSelector=involvedObject.uid%3D{uid or self.name}"
        return list(self.server.get(path)["items"])

    def counts(self, uid: str = "") -> list[tuple[str, int]]:
        return [(event["reason"], event["count"]) for event in self.events(uid)]

    def writes(self) -> list[tuple[str, str]]:
        requests = self.server.requests_of(self.name)
        return [each for each in requests if each[0] not in ("get", "list", "watch")]

    def wait(self, probe: Callable[[], Any], expected: Any = True) -> None:
        """Until probe() gives what is expected, asking seldom enough to spare the server."""

        def agrees() -> bool:
            if probe() == expected:
                return True
            time.sleep(0.2)
            return False

        wait_until(agrees, lambda: f"{expected!r}; found {probe()!r} in {self.status()}", PATIENCE)

    def writes_in_a_while(self) -> list[tuple[str, str]]:
        """Those of a time in which anything that was due is sent."""
        before = len(self.writes())
        time.sleep(WRITE_GAP + 2)
        return self.writes()[before:]

    def kubectl(self, *words: str) -> str:
        flags = [
            f"--kubeconfig={self.server.kubeconfig}",
            f"--server=https://127.0.0.1:{self.access.port}",
            f"--cache-dir={self.server.folder}/kubectl",
        ]
        return subprocess.check_output(["kubectl", *flags, *words], text=True)
