"""RDMA traffic between two pods."""

import ipaddress
import re
from dataclasses import dataclass

from lab.pods import Interface, Pod
from lab.process import LabError, wait_for

MESSAGE_SIZE = 4096
MESSAGES = 50

_PERFTEST_PORT = 18515


@dataclass(frozen=True)
class End:
    pod: Pod
    interface: Interface


@dataclass(frozen=True)
class Flow:
    server: End
    client: End

    @property
    def rail(self) -> int:
        return self.server.interface.function.rail


def flows(server: Pod, client: Pod) -> list[Flow]:
    """One flow for each rail that both pods are on, in rail order."""
    theirs = {interface.function.rail: interface for interface in client.interfaces()}
    return [
        Flow(End(server, ours), End(client, theirs[ours.function.rail]))
        for ours in server.interfaces()
        if ours.function.rail in theirs
    ]


def crossing(server: Pod, client: Pod) -> list[Flow]:
    """Pairs the pods' interfaces in order, whatever their rails."""
    pairs = zip(server.interfaces(), client.interfaces(), strict=True)
    return [Flow(End(server, ours), End(client, theirs)) for ours, theirs in pairs]


def _ib_write_bw(end: End, arguments: str) -> str:
    """On RoCE, it runs on the GID of the interface's address. Macvlans share their PF's table."""
    command = f"exec timeout 120 ib_write_bw -F {arguments}"
    if end.interface.is_infiniband:
        folder = f"/sys/bus/pci/devices/{end.interface.function.pci_address}/infiniband"
        return end.pod.command(f"{command} -d $(ls {folder})")
    device = end.interface.function.rdma_device
    address = end.interface.address
    gid = ipaddress.IPv6Address(address if ":" in address else f"::ffff:{address}").exploded
    return end.pod.command(f"""
        index=0
        until read gid </sys/class/infiniband/{device}/ports/1/gids/$index && [ $gid = {gid} ]; do
            index=$((index + 1))
            [ $index -lt 64 ] || {{ echo {device} has no GID {gid} >&2; exit 1; }}
        done
        {command} -d {device} -x $index
    """)


def _converse(flow: Flow, server: str, is_listening: str, client: str) -> str:
    """Runs each command on its end's node, and returns the client's output."""
    job = flow.server.pod.run_on_node(f"""
        job=$(mktemp -p /run/lab)
        (set +e; {server}; echo $? >$job.status) >$job 2>&1 &
        until {is_listening}; do kill -0 $! || {{ cat $job; exit 1; }}; sleep 0.2; done
        echo $job
    """).strip()
    report = flow.client.pod.run_on_node(client)
    flow.server.pod.run_on_node(f"""
        until [ -s {job}.status ]; do sleep 0.2; done
        cat {job}
        read status <{job}.status
        exit $status
    """)
    return report


def write_bandwidth(flow: Flow) -> float:
    """Passes ib_write_bw, and returns its MiB/s. Its setup goes over the cluster network."""
    arguments = f"-s {MESSAGE_SIZE} -n {MESSAGES} -p {_PERFTEST_PORT}"
    tables = f"/proc/{flow.server.pod.pid}/net/tcp"
    report = _converse(
        flow,
        _ib_write_bw(flow.server, arguments),
        f"grep -q ':{_PERFTEST_PORT:04X} 0*:0000 0A' {tables} {tables}6",
        _ib_write_bw(flow.client, f"{arguments} {flow.server.pod.address}"),
    )
    row = re.search(rf"^ *{MESSAGE_SIZE} +{MESSAGES} +\S+ +(\S+)", report, re.MULTILINE)
    if not row:
        raise LabError(f"ib_write_bw printed no result:\n{report}")
    return float(row[1])


def _rping(flow: Flow, client_arguments: str, limit: str = "") -> tuple[str, str, str]:
    """The server's command, a test of whether it listens, and the client's command."""
    server, client = flow.server, flow.client
    address = server.interface.address
    common = f"-V -S {MESSAGE_SIZE} -a {address}"
    connections = f"nsenter --net -t {server.pod.pid} rdma resource show cm_id"
    return (
        server.pod.command(f"exec {limit} rping -s {common}"),
        f"{connections} | tr -d '[]' | grep -q 'LISTEN.* {address}:'",
        client.pod.command(
            f"exec {limit} rping -c {common} -I {client.interface.address} {client_arguments}"
        ),
    )


def ping(flow: Flow, messages: int = MESSAGES) -> None:
    """Passes rping. It names addresses and no device, so the pod's routing picks the rail."""
    _converse(flow, *_rping(flow, f"-C {messages}", "timeout 120"))


class Stream:
    """One RDMA connection that carries checked data until its pods end, and never reconnects."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._log = f"/run/lab/stream-{flow.client.pod.container_id}-{flow.rail}"
        server, is_listening, client = _rping(flow, "-v")
        # A slow reader of what rping prints keeps it from using up the node's processors.
        throttle = 'while [ -n "$(head -c 4096)" ]; do sleep 0.5; done'
        flow.server.pod.run_on_node(f"""
            {server} >{self._log}.server 2>&1 &
            until {is_listening}; do kill -0 $!; sleep 0.2; done
        """)
        flow.client.pod.run_on_node(f"""
            exec >/dev/null 2>{self._log}
            ({client} || true; echo the client ended >&2) | {throttle} &
        """)
        self.check()

    def _received(self) -> int:
        if errors := self._flow.client.pod.run_on_node(f"cat {self._log}"):
            raise LabError(f"the stream on rail {self._flow.rail} broke: {errors}")
        server = self._flow.server
        return server.pod.byte_counts()[server.interface.name][0]

    def check(self) -> None:
        """Returns once the connection has carried more data."""
        goal = self._received() + 3 * MESSAGE_SIZE
        wait_for(f"data on rail {self._flow.rail}", lambda: self._received() > goal, interval=0.5)


def check(streams: list[Stream]) -> None:
    for stream in streams:
        stream.check()
