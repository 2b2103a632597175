"""What the stand-in GPU plugin and the stand-in GPU driver share."""

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from google.protobuf import json_format  # type: ignore

from kubelet import api

Fields = dict[str, Any]


def gpu_uuids() -> list[str]:
    """In the order of the GPUs' minor numbers."""
    files = sorted(Path("/proc/driver/nvidia/gpus").glob("*/information"))
    return [uuid for file in files for uuid in re.findall(r"GPU-\S+", file.read_text())]


def _unary(service: str, method: str, answer: Callable[[Any], Fields]) -> Any:
    request, response = api.message_types(service, method)
    return api.grpc.unary_unary_rpc_method_handler(
        lambda message, _: json_format.ParseDict(answer(message), response()),
        request.FromString,
        response.SerializeToString,
    )


def unary_methods(service: str, **answers: Callable[[Any], Fields]) -> dict[str, Any]:
    return {method: _unary(service, method, answer) for method, answer in answers.items()}


def _note_registration(status: Any) -> Fields:
    print(status.error or "registered", flush=True)
    return {}


def serve(name: str, info: Fields, service: str, methods: dict[str, Any]) -> None:
    """Registers with the kubelet as `info`, on a socket of that name, and never returns."""
    registration = unary_methods(
        api.PLUGIN_REGISTRATION,
        GetInfo=lambda _: info,
        NotifyRegistrationStatus=_note_registration,
    )
    services = {api.PLUGIN_REGISTRATION: registration, service: methods}
    handlers = [api.grpc.method_handlers_generic_handler(*entry) for entry in services.items()]
    server = api.grpc.server(ThreadPoolExecutor(4), handlers)
    server.add_insecure_port(f"unix:/var/lib/kubelet/plugins_registry/{name}.sock")
    server.start()
    server.wait_for_termination()
