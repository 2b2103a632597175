"""The kubelet's gRPC messages, compiled from pkg/daemon/kubelet/rpc when first imported."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

# The tests start programs but never fork to run Python, and gRPC's fork handlers stall on that.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

import grpc as grpc  # type: ignore  # noqa: E402
from google.protobuf import (  # type: ignore  # noqa: E402
    descriptor_pb2,
    descriptor_pool,
    message_factory,
)

PROJECT = Path(__file__).resolve().parents[3]

DEVICE_PLUGIN = "v1beta1.DevicePlugin"
REGISTRATION = "v1beta1.Registration"
PLUGIN_REGISTRATION = "pluginregistration.Registration"
POD_RESOURCES = "v1.PodResourcesLister"
DRA_PLUGIN = "k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin"
DRA_HEALTH = ("v1alpha1.DRAResourceHealth", "v1.DRAResourceHealth")

# Spelt out here, so that a wrong method path in the product cannot agree with itself.
_METHODS = {
    REGISTRATION: {"Register": ("RegisterRequest", "Empty")},
    DEVICE_PLUGIN: {
        "GetDevicePluginOptions": ("Empty", "DevicePluginOptions"),
        "ListAndWatch": ("Empty", "ListAndWatchResponse"),
        "GetPreferredAllocation": ("PreferredAllocationRequest", "PreferredAllocationResponse"),
        "Allocate": ("AllocateRequest", "AllocateResponse"),
        "PreStartContainer": ("PreStartContainerRequest", "PreStartContainerResponse"),
    },
    PLUGIN_REGISTRATION: {
        "GetInfo": ("InfoRequest", "PluginInfo"),
        "NotifyRegistrationStatus": ("RegistrationStatus", "RegistrationStatusResponse"),
    },
    POD_RESOURCES: {"List": ("ListPodResourcesRequest", "ListPodResourcesResponse")},
    DRA_PLUGIN: {
        "NodePrepareResources": ("Claims", "AllPrepared"),
        "NodeUnprepareResources": ("Claims", "AllUnprepared"),
    },
    **dict.fromkeys(DRA_HEALTH, {"NodeWatchResources": ("Watch", "Devices")}),
}


def _compile() -> Any:
    folder = PROJECT / "pkg/daemon/kubelet/rpc"
    folders = (Path(__file__).parent, folder)
    names = sorted({path.name for each in folders for path in each.glob("*.proto")})
    # A file beside this one takes the place of the product's.
    paths = [f"--proto_path={path}" for path in folders]
    command = ["protoc", *paths, "--descriptor_set_out=/dev/stdout", *names]
    compiled = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    pool: Any = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(compiled).file:
        pool.Add(file)
    return pool


_POOL = _compile()
_FACTORY: Any = message_factory.MessageFactory(_POOL)


def message_types(service: str, method: str) -> tuple[Any, Any]:
    """The classes of a method's request and response."""
    package = "health" if service in DRA_HEALTH else service.rpartition(".")[0]
    request, response = (
        _FACTORY.GetPrototype(_POOL.FindMessageTypeByName(f"{package}.{name}"))
        for name in _METHODS[service][method]
    )
    return request, response


def _address(socket: Path) -> str:
    return f"unix:{quote(str(socket))}"


class Client:
    """One connection to a service on a unix socket."""

    def __init__(self, socket: Path, service: str, authority: str = "localhost") -> None:
        self.service = service
        self.channel = grpc.insecure_channel(
            _address(socket),
            options=[
                ("grpc.default_authority", authority),
                ("grpc.use_local_subchannel_pool", 1),
                ("grpc.enable_retries", 0),
                ("grpc.max_receive_message_length", 4 << 20),
            ],
        )

    def _prepare(self, kind: Any, method: str, fields: dict[str, Any]) -> tuple[Any, Any]:
        request, response = message_types(self.service, method)
        stub = kind(f"/{self.service}/{method}", request.SerializeToString, response.FromString)
        return stub, request(**fields)

    def call(self, method: str, timeout: float = 30, **fields: Any) -> Any:
        stub, request = self._prepare(self.channel.unary_unary, method, fields)
        return stub(request, timeout=timeout)

    def stream(self, method: str, timeout: float | None = None) -> Any:
        stub, request = self._prepare(self.channel.unary_stream, method, {})
        return stub(request, timeout=timeout)

    def close(self) -> None:
        self.channel.close()


Handler = Callable[[Any, Any], dict[str, Any]]


def serve(socket: Path, service: str, method: str, handler: Handler, executor: Any) -> Any:
    """Starts a server with one method, whose handler returns the response's fields."""
    request, response = message_types(service, method)
    wrapped = grpc.unary_unary_rpc_method_handler(
        lambda message, context: response(**handler(message, context)),
        request.FromString,
        response.SerializeToString,
    )
    server = grpc.server(
        executor, [grpc.method_handlers_generic_handler(service, {method: wrapped})]
    )
    server.add_insecure_port(_address(socket))
    server.start()
    return server
