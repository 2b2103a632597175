"""No port outlasts its pod, whatever becomes of the CNI or of Open vSwitch."""

import contextlib
import json
import shutil
import subprocess

import pytest

import hosts
import ovs
from cni import JOURNAL, fixtures, host_local, network, switchdev, wait_until
from cni.daemon import serving
from ovs.relay import Relay, has_operation

runtime, switch, rail = fixtures.runtime, ovs.switch, switchdev.rail

IPAM = host_local("10.1.0.0/24")


@pytest.fixture
def host(runtime):
    """A switchdev VF, and no Open vSwitch."""
    host = runtime.build(hosts.rail_host, rails=1, vfs=1, gpus=False)
    host.pfs[0].set_switchdev()
    return host


@contextlib.contextmanager
def started(invocation):
    """A call that is killed at the end of the block."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(invocation["args"], env=invocation["env"], **pipes) as process:
        process.stdin.write(invocation["input"])
        process.stdin.close()
        try:
            yield process
        finally:
            process.kill()


def test_with_open_vswitch_down_the_vf_returns_and_no_tenant_gets_it_early(runtime, rail):
    pod, before, name = runtime.pod(), rail.state(), rail.representors[0]
    pod.add(rail.network(vlan=7, ipam=IPAM))
    rail.switch.stop()
    rail.switch.socket.unlink()
    pod.delete(rail.network())
    assert "its ports are not removed: Open vSwitch at" in runtime.log
    assert rail.links() == before["links"] and pod.is_empty() and not runtime.leases()
    assert "Open vSwitch" in runtime.sweep(statuses=[3])[0]

    successor = runtime.pod("successor")
    for program in ("rdma-cni", "sriov"):
        error = successor.refusal(rail.network(type=program))
        assert error.code == 11 and "Open vSwitch" in error.message
    rail.switch.start()
    assert rail.ports()[name]["tag"] == 7
    successor.add(rail.network())
    assert rail.ports()[name]["tag"] == []
    pod.delete(rail.network())
    assert rail.ports()[name]["external_ids"]["holder"] == "id-successor:net1"
    successor.delete(rail.network())
    assert rail.state() == before


def test_del_gc_and_the_sweep_take_ports_off_after_a_restart_or_a_reboot(runtime, rail):
    deleted, collected, rebooted = pods = [runtime.pod(name) for name in "abc"]
    for number, pod in enumerate(pods):
        pod.add(rail.network(number, name=pod.name))
    rail.switch.restart()
    rail.switch.stop("ovs-vswitchd")  # taking a port off needs only the database
    deleted.delete(b"")
    assert sorted(rail.ports()) == rail.representors[1:]
    runtime.call(
        "GC", rail.network(cniVersion="1.1.0", name="b") | {"cni.dev/valid-attachments": []}
    )
    assert sorted(rail.ports()) == rail.representors[2:] and collected.is_empty()
    for path in JOURNAL.glob(f"*/{rebooted.container_id}:net1"):
        first, rest = path.read_text().split("\n", 1)
        path.write_text(json.dumps(json.loads(first) | {"bootID": "earlier"}) + "\n" + rest)
    runtime.sweep()
    assert not rail.ports() and not runtime.files()


def test_a_port_whose_record_is_lost_goes_with_del_the_sweep_or_the_next_add(runtime, rail):
    deleted, swept, forgotten = pods = [runtime.pod(name) for name in "abc"]
    for number, pod in enumerate(pods):
        pod.add(rail.network(number, vlan=7))
    for folder in ("attachments", "copies"):
        shutil.rmtree(JOURNAL / folder)
    (JOURNAL / "claims" / rail.vfs[2].address).unlink()
    deleted.delete(rail.network(0))
    assert sorted(rail.ports()) == rail.representors[1:]
    for pod, vf in [(swept, rail.vfs[1]), (forgotten, rail.vfs[2])]:
        pod.ip("link set net1 down", f"link set net1 name {vf.netdev}")
        pod.destroy_returning(vf.netdev)
    runtime.sweep()
    assert sorted(rail.ports()) == rail.representors[2:]
    runtime.pod("next").add(rail.network(2))
    assert rail.ports()[rail.representors[2]]["tag"] == []


def test_a_transaction_that_arrives_after_the_undo_adds_nothing(runtime, rail):
    pod, before = runtime.pod(), rail.state()
    with Relay(rail.switch, has_operation("insert")) as relay:
        config = rail.network(vlan=7, socket_file=relay.path)
        with started(pod.invocation("ADD", config)):
            assert relay.holding.wait(30)
        pod.delete(config)
        assert rail.state() == before
        assert relay.deliver()["result"][0]["error"] == "not owner"
    assert rail.state() == before


def test_a_removal_that_arrives_late_spares_the_next_tenants_port(runtime, rail):
    pod = runtime.pod()
    with Relay(rail.switch, has_operation("commit")) as relay:
        config = rail.network(socket_file=relay.path)
        pod.add(config)
        with started(pod.invocation("DEL", config)):
            assert relay.holding.wait(30)
        runtime.pod("successor").add(config)
        relay.deliver()
    assert rail.ports()[rail.representors[0]]["external_ids"]["holder"] == "id-successor:net1"


@pytest.mark.slow
@pytest.mark.parametrize("verb", ["ADD", "DEL"])
def test_a_call_that_is_killed_at_any_request_leaves_no_port(runtime, rail, verb):
    """Its last request reaches the server after its death."""
    pod, before = runtime.pod(), rail.state()
    for fatal in range({"ADD": 7, "DEL": 4}[verb]):
        seen = []

        def holds(request, seen=seen, fatal=fatal):
            seen.append(request)
            return len(seen) == fatal + 1

        with Relay(rail.switch, lambda _: False) as relay:
            config = rail.network(ipam=IPAM, vlan=7, socket_file=relay.path)
            if verb == "DEL":
                pod.add(config)
            relay.holds = holds
            with started(pod.invocation(verb, config)):
                assert relay.holding.wait(30), seen
            relay.deliver()
            # An IPAM plugin that the call has started keeps its lock for a moment.
            wait_until(lambda: runtime.sweep() is not None and not runtime.files())
        assert rail.state() == before and pod.is_empty(), seen[-1]


@pytest.mark.slow
@pytest.mark.parametrize("verb", ["ADD", "DEL"])
@pytest.mark.needs("strace")
def test_a_call_that_is_killed_at_any_message_leaves_nothing(runtime, rail, verb):
    """strace counts the messages to the kernel and those to Open vSwitch alike."""
    pod, before, config = runtime.pod(), rail.state(), rail.network(vlan=7, mtu=1400)
    for nth in range(1, 200):
        if verb == "DEL":
            pod.add(config)
        invocation = pod.invocation(verb, config)
        fault = f"inject=sendto:signal=KILL:when={nth}"
        invocation["args"][:0] = ["strace", "-qq", "-e", "trace=sendto", "-e", fault]
        status = subprocess.run(**invocation, capture_output=True).returncode
        pod.delete(config)
        assert rail.state() == before and pod.is_empty(), nth
        if status == 0:
            break
    assert status == 0 and nth > 10


@pytest.mark.slow
def test_add_waits_for_ovs_vswitchd_and_fails_without_it(runtime, rail):
    pod, before = runtime.pod(), rail.state()
    with rail.switch.frozen("ovs-vswitchd"):
        error = pod.refusal(rail.network(ipam=IPAM))
        assert error.code == 11 and "ovs-vswitchd has not taken the change" in error.message
        assert rail.state() == before and pod.is_empty()


@pytest.mark.slow
def test_a_hung_database_fails_add_and_delays_the_sweep_only_once(runtime, rail):
    before = rail.state()
    for number in (0, 1):
        pod = runtime.pod(f"dead{number}")
        pod.add(rail.network(number, ipam=IPAM))
        with open(JOURNAL / f"attachments/{pod.container_id}:net1", "a") as record:
            record.write('{"state": "deleting"}\n')  # as a DEL that was killed leaves it
    with rail.switch.frozen("ovsdb-server"):
        with started(runtime.pod().invocation("ADD", rail.network(2))) as process:
            lines = [line for line in runtime.sweep(statuses=[3]) if "id-dead" in line]
            error = json.load(process.stdout)
        assert error["code"] == 11 and "ovsdb-server has not answered within 5 s" in error["msg"]
        assert len(lines) == 2 and all(line.endswith("does not answer") for line in lines)
        assert rail.links() == before["links"] and not runtime.leases()
    runtime.sweep()
    assert rail.state() == before


@pytest.mark.parametrize(
    "reply, words",
    [
        (b"", "closed the connection"),
        (b"HTTP/1.1 400", "not a JSON object"),
        (b'{"id": 1,}', "not JSON"),
        (b'{"id":' + b"[" * 16, "more than 16 levels deep"),
        (b'{"id":"' + b"x" * (4 << 20), "more than 4194304 bytes"),
        (b'{"id":[' + b"0," * 200_000, "more than 200000 values"),
        (b'{"id": 1, "result": [], "error": null}', "operation 1 of 1 has no result"),
        (b'{"id": 1, "error": {"error": "unknown database"}}', "refused: unknown database"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_server_that_talks_nonsense_is_named(runtime, host, reply, words):
    path, pod = str(runtime.sandbox.scratch / "db.sock"), runtime.pod()
    with serving(path, lambda connection: connection.makefile().readline() and reply):
        error = pod.refusal(network(deviceID=host.vfs[0].address, socket_file=path))
    assert f"Open vSwitch at {path}: " in error.message and words in error.message
    assert not runtime.files()


def test_an_echo_request_is_answered_and_other_messages_are_passed_over(runtime, host):
    path, heard = str(runtime.sandbox.scratch / "db.sock"), []

    def answer(connection):
        lines = connection.makefile()
        lines.readline()
        connection.sendall(b'{"method":"stolen","params":["x"],"id":null} {"id":9,"result":[]}')
        connection.sendall(b'{"method":"echo","params":["}\\""],"id":"echo"}')
        heard.append(json.loads(lines.readline()))
        return b'{"id":1,"error":"enough"}'

    with serving(path, answer):
        error = runtime.pod().refusal(network(deviceID=host.vfs[0].address, socket_file=path))
    assert heard == [{"id": "echo", "result": ['}"'], "error": None}] and "enough" in error.message
