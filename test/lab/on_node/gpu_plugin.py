"""A device plugin that offers the node's stand-in GPUs as nvidia.com/gpu, by UUID."""

import random
import threading
from collections.abc import Iterator
from typing import Any

from kubelet import api
from lab.on_node.serving import Fields, gpu_uuids, serve, unary_methods


def shuffled_rounds() -> Iterator[str]:
    """Every GPU in turn, in an order that a NIC allocator cannot match by counting."""
    generator = random.Random(1)
    uuids = gpu_uuids()
    while True:
        yield from generator.sample(uuids, len(uuids))


ORDER = shuffled_rounds()


def prefer(request: Any) -> Fields:
    (container,) = request.container_requests
    chosen: set[str] = set()
    while len(chosen) < container.allocation_size:
        chosen |= {next(ORDER)} & set(container.available_device_ids)
    return {"container_responses": [{"device_ids": sorted(chosen)}]}


def allocate(request: Any) -> Fields:
    (container,) = request.container_requests
    variable = {"key": "NVIDIA_VISIBLE_DEVICES", "value": ",".join(container.device_ids)}
    return {"container_responses": [{"envs": [variable]}]}


def list_and_watch() -> Any:
    request, response = api.message_types(api.DEVICE_PLUGIN, "ListAndWatch")

    def stream(_: Any, context: Any) -> Iterator[Any]:
        ended = threading.Event()
        context.add_callback(ended.set)
        yield response(devices=[{"id": uuid, "health": "Healthy"} for uuid in gpu_uuids()])
        ended.wait()

    return api.grpc.unary_stream_rpc_method_handler(
        stream, request.FromString, response.SerializeToString
    )


def main() -> None:
    info = {"type": "DevicePlugin", "name": "nvidia.com/gpu", "supported_versions": ["v1beta1"]}
    methods = unary_methods(
        api.DEVICE_PLUGIN,
        GetDevicePluginOptions=lambda _: {"get_preferred_allocation_available": True},
        GetPreferredAllocation=prefer,
        Allocate=allocate,
    )
    serve("gpu_plugin", info, api.DEVICE_PLUGIN, methods | {"ListAndWatch": list_and_watch()})


if __name__ == "__main__":
    main()
