"""A DRA driver that prepares the node's stand-in GPUs under the names of NVIDIA's."""

import json
import ssl
import urllib.request
from pathlib import Path
from typing import Any

from kubelet import api
from lab.on_node.serving import Fields, gpu_uuids, serve, unary_methods

DRIVER = "gpu.nvidia.com"
KIND = f"k8s.{DRIVER}/claim"
CONFIG = json.loads(Path("/etc/kubernetes/kubeconfig").read_text())
TLS = ssl.create_default_context(cafile="/etc/kubernetes/tls.crt")


def results_of(claim: Any) -> list[Fields]:
    url = (
        f"{CONFIG['clusters'][0]['cluster']['server']}/apis/resource.k8s.io/v1"
        f"/namespaces/{claim.claim_namespace}/resourceclaims/{claim.name}"
    )
    headers = {"Authorization": f"Bearer {CONFIG['users'][0]['user']['token']}"}
    with urllib.request.urlopen(urllib.request.Request(url, None, headers), context=TLS) as reply:
        results = json.load(reply)["status"]["allocation"]["devices"]["results"]
    return [each for each in results if each["driver"] == DRIVER]


def spec_path(claim: Any) -> Path:
    return Path(f"/var/run/cdi/stand-in-gpu-{claim.uid}.json")


def prepare_one(claim: Any) -> Fields:
    results = results_of(claim)
    uuids = [gpu_uuids()[int(each["device"].removeprefix("gpu-"))] for each in results]
    edits = {"env": [f"NVIDIA_VISIBLE_DEVICES={','.join(uuids)}"]}
    names = [f"{claim.uid}-{each['device']}" for each in results]
    defined = [{"name": name, "containerEdits": edits} for name in names]
    draft = spec_path(claim).with_suffix(".new")
    draft.parent.mkdir(exist_ok=True)
    draft.write_text(json.dumps({"cdiVersion": "0.5.0", "kind": KIND, "devices": defined}))
    draft.rename(spec_path(claim))
    devices = [
        {
            "requests": [each["request"]],
            "pool": each["pool"],
            "name": each["device"],
            "cdi_names": [f"{KIND}={name}"],
        }
        for each, name in zip(results, names, strict=True)
    ]
    return {"devices": devices}


def unprepare_one(claim: Any) -> Fields:
    spec_path(claim).unlink(missing_ok=True)
    return {}


def main() -> None:
    info = {"type": "DRAPlugin", "name": DRIVER, "supported_versions": ["v1.DRAPlugin"]}
    methods = unary_methods(
        api.DRA_PLUGIN,
        NodePrepareResources=lambda call: {"claims": {c.uid: prepare_one(c) for c in call.claims}},
        NodeUnprepareResources=lambda call: {
            "claims": {c.uid: unprepare_one(c) for c in call.claims}
        },
    )
    serve("gpu_driver", info, api.DRA_PLUGIN, methods)


if __name__ == "__main__":
    main()
