"""An IPAM plugin that hangs on DEL holds up nothing but its own addresses."""

import subprocess

import pytest

from cni import PLUGINS, fixtures, host_local, network, wait_until

runtime, host = fixtures.runtime, fixtures.host


@pytest.fixture
def hang(runtime):
    """The plugin "remote" hangs on DEL while this file exists, and adds a line to it each time."""
    path = runtime.sandbox.scratch / "hang"
    path.touch()
    wait = f"[ -e {path} ] && echo >>{path}; while [ -e {path} ]; do sleep 0.1; done"
    runtime.install("remote", f'[ "$CNI_COMMAND" = DEL ] && {{ {wait}; }}; {PLUGINS}/host-local')
    yield path
    path.unlink(missing_ok=True)


def orphan(runtime, name, vf, number, plugin="host-local"):
    pod, ipam = runtime.pod(name), host_local(f"10.{number}.0.0/24") | {"type": plugin}
    pod.add(network(name=f"net{number}", deviceID=vf.address, ipam=ipam, mtu=1400), ifname=name)
    pod.destroy_returning(name)


@pytest.mark.slow
def test_the_sweep_undoes_all_else_while_ipam_hangs(runtime, host, hang):
    before = runtime.state()
    for position, number in enumerate([1, 1, 1, 2]):
        orphan(runtime, f"a{position}", host.vfs[position], number, "remote")
    orphan(runtime, "z", host.vfs[4], 3)
    with subprocess.Popen([runtime.bin / "rdma-cni", "sweep"]) as sweep:
        try:
            wait_until(lambda: hang.read_text() == "\n\n")
            wait_until(lambda: not [each for each in runtime.files() if "id-z" in each])
            assert sorted(runtime.leases().values()) == ["a0", "a1", "a2", "a3"]
            assert runtime.links() == before["links"] and sweep.poll() is None
        finally:
            hang.unlink()
    assert sweep.returncode == 0 and runtime.state() == before


@pytest.mark.slow
def test_the_sweep_waits_for_a_hung_network_only_once(runtime, host, hang):
    for position in range(3):
        orphan(runtime, f"a{position}", host.vfs[position], 1, "remote")
    first, *rest = runtime.sweep(statuses=[3])
    assert "did not finish in time" in first and hang.read_text() == "\n"
    assert ["IPAM does not answer for net1 (remote)" in line for line in rest] == [True, True]


@pytest.mark.slow
def test_the_next_pod_gets_the_vf_of_an_orphan_whose_ipam_hangs(runtime, host, hang):
    orphan(runtime, "old", host.vfs[0], 1, "remote")
    pod = runtime.pod()
    add = pod.invocation("ADD", network(deviceID=host.vfs[0].address))
    subprocess.run(**add, check=True, timeout=40)  # DEL's own limit for IPAM is 45 s
    assert pod.links()["net1"]["mtu"] == 1500 and runtime.leases()
    hang.unlink()
    runtime.sweep()
    assert not runtime.leases() and "net1" in pod.links()
