"""Other projects' programs, from the folder that RDMA_PEERS names."""

import json
import os
from pathlib import Path

import pytest

from lab import node, platform
from lab.cluster import Cluster, Object
from lab.process import LabError

_MULTUS_CONFIG = f"{node.CNI_CONFIG}/00-multus.conf"
_GROUP = "k8s.cni.cncf.io"
DEFINITION = f"network-attachment-definitions.{_GROUP}"
_RESOURCE_KEY = "k8s.v1.cni.cncf.io/resourceName"


def _is_there(name: str) -> bool:
    folder = os.environ.get("RDMA_PEERS")
    return bool(folder and Path(folder, name).is_file())


def missing(*names: str) -> str:
    """Why those peers cannot be run, or "" if they can."""
    absent = [name for name in names if not _is_there(name)]
    return f"RDMA_PEERS does not name a folder with {', '.join(absent)}" if absent else ""


def missing_multus() -> str:
    return "" if platform.IS_CRIO else missing("multus")


def needed(*names: str) -> pytest.MarkDecorator:
    return pytest.mark.skipif(bool(missing(*names)), reason=missing(*names))


needs_multus = pytest.mark.skipif(bool(missing_multus()), reason=missing_multus())


def path(name: str) -> Path:
    if reason := missing(name):
        raise LabError(reason)
    return Path(os.environ["RDMA_PEERS"], name)


def copy_to_node(name: str, folder: str) -> None:
    node.write(f"{folder}/{name}", path(name), 0o755)


def define_networks(cluster: Cluster) -> None:
    """Teaches the API server Multus's NetworkAttachmentDefinition."""
    spec = {"type": "object", "properties": {"config": {"type": "string"}}}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    names = {"plural": DEFINITION.partition(".")[0], "kind": "NetworkAttachmentDefinition"}
    cluster.apply(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": DEFINITION},
            "spec": {
                "group": _GROUP,
                "scope": "Namespaced",
                "names": names,
                "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
            },
        }
    )
    cluster.kubectl("wait", "--for=condition=Established", f"crd/{DEFINITION}")


def network(name: str, resource: str, config: Object) -> Object:
    return {
        "apiVersion": f"{_GROUP}/v1",
        "kind": "NetworkAttachmentDefinition",
        "metadata": {"name": name, "annotations": {_RESOURCE_KEY: resource}},
        "spec": {"config": json.dumps(config)},
    }


def enable_multus() -> None:
    """Puts Multus, in thin mode, in front of the cluster's own network."""
    if platform.IS_CRIO:
        return  # its nodes always run thick Multus
    if node.attempt(f"[ -e {node.CNI_BIN}/multus ]").returncode:
        copy_to_node("multus", node.CNI_BIN)
    config = {
        "cniVersion": "1.0.0",
        "name": "multus",
        "type": "multus",
        "kubeconfig": "/etc/kubernetes/kubeconfig",
        # Given as a file, in "clusterNetwork", v4.3.0 loses the list's IPAM on DEL.
        "delegates": [json.loads(node.run(f"cat {node.CLUSTER_NETWORK}"))],
    }
    node.write(_MULTUS_CONFIG, json.dumps(config))


def disable_multus() -> None:
    if platform.IS_CRIO:
        raise LabError("on CRI-O the lab has no network but through Multus, as on OpenShift")
    node.run(f"rm -f {_MULTUS_CONFIG}")
