"""Other IPAM plugins: which of them take turns, and host-local's block for each node."""

import shutil

import pytest

from cni import PLUGINS, fixtures, host_local, macvlan_rails, network

runtime, host = fixtures.runtime, fixtures.host


def rails(host, plugin, **keys):
    def ipam(rail):
        return host_local(f"10.{rail}.0.0/24") | {"type": plugin}

    return macvlan_rails([pf.netdev for pf in host.pfs], ipam, **keys)


@pytest.fixture
def calls(runtime):
    """The log of the plugin "remote", with a line for the start and the end of each call."""
    log = runtime.sandbox.scratch / "calls"
    steps = [f"echo $CNI_COMMAND >>{log}", "sleep 0.05", f"{PLUGINS}/host-local", "status=$?"]
    runtime.install("remote", "; ".join([*steps, f"echo end >>{log}", "exit $status"]))

    def taken():
        lines = log.read_text().split()
        log.unlink()
        assert set(lines[1::2]) == {"end"}, f"calls overlap: {lines}"
        return lines[::2]

    return taken


def test_a_plugin_that_may_leave_the_node_runs_one_call_at_a_time(runtime, host, calls):
    pod, config, before = runtime.pod(), rails(host, "remote"), runtime.state()
    pod.call("CHECK", config | {"prevResult": pod.add(config)})
    pod.delete(config)
    assert calls() == ["ADD"] * 3 + ["CHECK"] * 3 + ["DEL"] * 3
    pod.delete(config)  # with no record, each rail has two possible names
    assert calls() == ["DEL"] * 6

    pod.add(config)
    runtime.call("GC", config | {"cniVersion": "1.1.0", "cni.dev/valid-attachments": []})
    assert calls() == ["ADD"] * 3 + ["DEL"] * 3 + ["GC"] * 3

    for name in ("one", "two"):
        pod.add(config | {"name": name}, ifname=name)
    pod.destroy()
    runtime.sweep_until(before)
    assert calls() == ["ADD"] * 6 + ["DEL"] * 6


def test_add_stops_at_the_first_refusal_and_releases_the_rest(runtime, host, calls):
    config, before = rails(host, "remote"), runtime.state()
    config["rails"][1]["ipam"]["ranges"] = config["rails"][2]["ipam"]["ranges"] = []
    assert "net1r2" in runtime.pod().refusal(config).message
    assert calls() == ["ADD"] * 2 + ["DEL"] * 3 and runtime.state() == before


def test_host_local_runs_for_all_rails_at_once(runtime, host):
    log = runtime.sandbox.scratch / "calls"
    await_all = f"echo >>{log}; while [ $(wc -l <{log}) -lt 3 ]; do sleep 0.02; done"
    runtime.install("host-local", f"timeout 30 sh -c '{await_all}' && {PLUGINS}/host-local")
    assert len(runtime.pod().add(rails(host, "host-local"))["ips"]) == 3


def test_node_network_cuts_every_range_of_host_local(runtime, host):
    ipam = host_local("10.204.0.0/16", "fd00:203::/112", subnet="10.203.0.0/16")
    config = network(master=host.pfs[0].netdev, ipam=ipam | {"nodeNetwork": "192.0.2.0/24"})
    pod = runtime.pod()
    runtime.sandbox.ip("link add node0 type veth")
    for node in (7, 8):
        runtime.sandbox.ip("addr flush dev node0", f"addr add 192.0.2.{node}/24 dev node0")
        pod.add(config)
        expected = [f"10.203.{node}.0/16", f"10.204.{node}.0/16", f"fd00:203::{node}00/112"]
        assert pod.addresses() == expected
        pod.delete(config)
        shutil.rmtree("/var/lib/cni/networks")


def test_a_node_network_that_host_local_would_ignore_is_refused(runtime, host):
    plain, nodes = host_local("10.203.0.0/16"), "192.0.2.0/24"
    inside = plain | {"ranges": [[{"subnet": "10.203.0.0/16", "nodeNetwork": nodes}]]}
    pod = runtime.pod()
    for keys, text in [
        ({"ipam": plain | {"nodeNetworks": nodes}}, 'did you mean "nodeNetwork"?'),
        ({"ipam": plain | {"nodeNetwork": ""}}, 'key "nodeNetwork" is ""'),
        ({"ipam": inside}, 'ranges[0][0]: key "nodeNetwork" belongs directly in "ipam"'),
        ({"ipam": plain, "nodeNetwork": nodes}, 'key "nodeNetwork" belongs inside "ipam"'),
        ({"ipam": plain | {"nodePrefix": 24}}, 'key "nodePrefix" needs "type": "rdma-cni"'),
    ]:
        error = pod.refusal(network(master=host.pfs[0].netdev, **keys))
        assert error.code == 7 and text in error.message and not runtime.files(), error


def test_an_empty_ipam_above_the_rails_own_changes_nothing(runtime, host):
    """The chart writes one for whereabouts' control loop."""
    pod, config, before = runtime.pod(), rails(host, "host-local") | {"ipam": {}}, runtime.state()
    assert len(pod.add(config)["ips"]) == 3 and runtime.log == ""
    pod.delete(config)
    assert runtime.state() == before
