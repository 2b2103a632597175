"""etcd, the API server, the scheduler and the controllers, run natively in the lab's namespace."""

import base64
import contextlib
import json
import os
import secrets
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path

from lab import network
from lab.cluster import Cluster
from lab.process import program, run, service, wait_for

# With no node controller, a node that is slow to answer is never tainted or drained.
_CONTROLLERS = """
    daemonset deployment replicaset job garbagecollector namespace serviceaccount
    root-ca-cert-publisher resourceclaim-controller
""".split()

# Starts the API server again whenever it ends, but not while a test holds it down.
_RESPAWN = """
    while :; do
        while [ -e "$0.hold" ]; do sleep 0.2; done
        setpriv --pdeathsig KILL "$@" &
        echo $! >"$0.pid"
        wait
        sleep 1
    done
"""


def _write_credentials(folder: Path) -> None:
    """One key, certificate and administrator's token serve every part of this throwaway cluster."""
    address = network.CONTROL_PLANE_ADDRESS
    run(
        *"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes".split(),
        *("-subj", "/CN=lab"),
        *("-addext", f"subjectAltName=IP:{address},IP:{network.API_SERVICE_ADDRESS}"),
        *("-keyout", folder / "tls.key", "-out", folder / "tls.crt"),
    )
    token = secrets.token_hex(16)
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    server = {
        "server": f"https://{address}",
        "certificate-authority-data": base64.b64encode((folder / "tls.crt").read_bytes()).decode(),
    }
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "lab", "cluster": server}],
        "users": [{"name": "lab", "user": {"token": token}}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        "current-context": "lab",
    }
    (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
    (folder / "kubeconfig").chmod(0o600)


def _api_server_flags(folder: Path) -> list[str]:
    return [
        "--etcd-servers=http://127.0.0.1:2379",
        "--secure-port=443",
        f"--advertise-address={network.CONTROL_PLANE_ADDRESS}",
        f"--tls-cert-file={folder}/tls.crt",
        f"--tls-private-key-file={folder}/tls.key",
        f"--token-auth-file={folder}/tokens.csv",
        f"--service-account-key-file={folder}/tls.crt",
        f"--service-account-signing-key-file={folder}/tls.key",
        "--service-account-issuer=lab",
        "--service-cluster-ip-range=10.96.0.0/24",
        "--authorization-mode=RBAC",
        "--allow-privileged",
        "--disable-admission-plugins=TaintNodesByCondition",
        "--kubelet-preferred-address-types=InternalIP",
    ]


@contextlib.contextmanager
def running(etcd: Path, folder: Path) -> Iterator[Cluster]:
    """Credentials and logs go into the folder."""
    _write_credentials(folder)
    cluster = Cluster(folder / "kubeconfig")
    with contextlib.ExitStack() as stack:

        def start(path: Path, *flags: str) -> None:
            stack.enter_context(service(folder / f"{path.name}.log", path, *flags))

        data = stack.enter_context(tempfile.TemporaryDirectory(prefix="rdma-lab-etcd."))
        start(etcd, f"--data-dir={data}", "--unsafe-no-fsync")
        respawned = ("sh", "-c", _RESPAWN, folder / "kube-apiserver", program("kube-apiserver"))
        log = folder / "kube-apiserver.log"
        stack.enter_context(service(log, *respawned, *_api_server_flags(folder)))
        wait_for("the API server", cluster.is_ready)
        client = (f"--kubeconfig={cluster.kubeconfig}", "--leader-elect=false", "--secure-port=0")
        start(program("kube-scheduler"), *client)
        start(
            program("kube-controller-manager"), *client, f"--controllers={','.join(_CONTROLLERS)}"
        )
        yield cluster


@contextlib.contextmanager
def api_server_stopped(cluster: Cluster) -> Iterator[None]:
    """Kills the API server, and keeps it down for the length of the block."""
    hold = cluster.kubeconfig.with_name("kube-apiserver.hold")
    hold.touch()
    try:
        os.kill(int(hold.with_suffix(".pid").read_text()), signal.SIGKILL)
        yield
    finally:
        hold.unlink()
    wait_for("the API server", cluster.is_ready)
