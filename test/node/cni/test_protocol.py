"""Versions, verbs, error codes, limits, and configs as people save them."""

import json
import subprocess

import pytest

from cni import JOURNAL, PLUGINS, CniError, StandInDaemon, fixtures, host_local, network, static

runtime, host = fixtures.runtime, fixtures.host

VERSIONS = ["0.1.0", "0.2.0", "0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"]
MAC = "02:00:00:00:00:01"


def test_version_needs_no_config(runtime):
    assert runtime.call("VERSION", b"") == {"cniVersion": "1.1.0", "supportedVersions": VERSIONS}
    assert runtime.call("VERSION", {"cniVersion": "0.4.0"})["cniVersion"] == "0.4.0"


def test_each_version_gets_its_own_form_of_result(runtime, host):
    vf, pod, before = host.vfs[0], runtime.pod(), runtime.state()
    routes, dns = [{"dst": "10.9.0.0/16", "gw": "10.1.0.9"}], {"nameservers": ["10.1.0.53"]}
    ipam = static(("10.1.0.5/24", "10.1.0.1"), routes=routes, dns=dns)
    link = {"name": "net1", "mac": MAC, "sandbox": pod.netns}
    ip = {"address": "10.1.0.5/24", "gateway": "10.1.0.1", "interface": 0}
    legacy = {"ip4": {"ip": "10.1.0.5/24", "gateway": "10.1.0.1", "routes": routes}}
    middle = {"interfaces": [link], "ips": [ip | {"version": "4"}], "routes": routes}
    first = middle | {"interfaces": [link | {"mtu": 1500}], "ips": [ip]}
    latest = first | {"interfaces": [link | {"mtu": 1500, "pciID": vf.address}]}
    forms = [legacy, legacy, middle, middle, middle, first, latest]
    for version, form in [(None, legacy), *zip(VERSIONS, forms, strict=True)]:
        config = network(cniVersion=version, deviceID=vf.address, mac=MAC, ipam=ipam)
        assert pod.add(config) == form | {"cniVersion": version or "0.1.0", "dns": dns}
        pod.delete(config)
        assert runtime.state() == before


def test_prev_result_is_extended(runtime, host):
    previous = {"interfaces": [{"name": "eth0"}], "ips": [{"address": "10.244.0.9/24"}], "x": 1}
    config = network(master=host.pfs[0].netdev, ipam=static("10.1.0.5/24"), prevResult=previous)
    result = runtime.pod().add(config)
    assert [link["name"] for link in result["interfaces"]] == ["eth0", "net1"] and result["x"] == 1
    assert result["ips"] == [*previous["ips"], {"address": "10.1.0.5/24", "interface": 1}]


def test_bad_input_gets_the_right_code_and_changes_nothing(runtime, host):
    pod, before = runtime.pod(), runtime.state()
    good = network(master=host.pfs[0].netdev)
    cases = [
        (good | {"cniVersion": "2.0.0"}, {}, 1, '"2.0.0" is not supported'),
        (good | {"cniVersion": "0.3.1"}, {"verb": "CHECK"}, 1, "CHECK needs cniVersion 0.4.0"),
        (good, {"verb": "GC"}, 1, "GC needs cniVersion 1.1.0"),
        (good | {"vlan": 5}, {}, 2, '"vlan" applies to a VF'),
        (network(deviceID=host.pfs[0].address, trust="on"), {}, 2, "is not a VF"),
        (good | {"guid": f"{MAC}:00:01"}, {}, 2, '"guid" applies to a VF'),
        (good, {"verb": "CHECK"}, 3, "net1 is not attached"),
        (good, {"verb": "MAKE"}, 4, "CNI_COMMAND"),
        (good, {"CNI_CONTAINERID": "../x"}, 4, "CNI_CONTAINERID"),
        (good, {"CNI_NETNS": None}, 4, "CNI_NETNS"),
        (good, {"ifname": "sixteen-bytes-xx"}, 4, "CNI_IFNAME"),
        (good, {"ifname": "../x"}, 4, "CNI_IFNAME"),
        (good, {"ifname": "net%d"}, 4, "CNI_IFNAME"),
        (b'{"name": "net",}', {}, 6, "line 1, column 15"),
        (b"name: net\n", {}, 6, "YAML"),
        (good | {"name": None}, {}, 7, '"name" is missing'),
        (good | {"name": "../x"}, {}, 7, '"../x"'),
        (good | {"name": "n" * 201}, {}, 7, "has 201 bytes; the limit is 200"),
        (good | {"linkWaitSeconds": 61}, {}, 7, "from 0 to 60"),
        (good | {"mtu": 9000}, {}, 7, "above the MTU of master"),
        (good | {"mode": "passthrough"}, {}, 7, '"passthrough"'),
        (good | {"master": "missing"}, {}, 7, 'link "missing"'),
        (good | {"ipam": {"type": "absent"}}, {}, 7, '"absent" is not in CNI_PATH'),
        (good | {"ipam": {"type": "../cni/static"}}, {}, 7, "is not in CNI_PATH"),
        (good | {"ipam": {"type": "macvlan"}}, {}, 7, "is not an IPAM plugin"),
        (network(), {}, 7, "request the resource"),
        (network(deviceID="0000:ff:00.1"), {}, 7, "0000:ff:00.1 is not on this node"),
        (network(type="sriov", deviceID=host.pfs[0].address), {}, 7, "is a PF, not a VF"),
        (network(type="ipoib", master=host.pfs[0].netdev), {}, 7, "is not an IPoIB link"),
        (good, {"CNI_NETNS": "/run/netns/missing"}, 8, "/run/netns/missing"),
        (good, {"CNI_NETNS": "/proc/self/ns/net"}, 8, "the host's own"),
        (good, {"CNI_NETNS": "/proc/self/ns/mnt"}, 8, "not a network namespace"),
        (good | {"ipam": {"type": "host-local"}}, {}, 999, "no IP ranges"),
    ]
    for config, options, code, message in cases:
        error = pod.refusal(config, **options)
        assert (error.code, message in error.message) == (code, True), error
        if "verb" not in options and "CNI_CONTAINERID" not in options:
            pod.delete(config, **options)
        assert not runtime.files(), error
    assert runtime.state() == before and pod.is_empty()


def test_an_empty_node_network_is_absent(runtime, host):
    pod = runtime.pod()
    pod.add(network(master=host.pfs[0].netdev, ipam=static("10.1.0.5/24", nodeNetwork="")))
    assert pod.addresses() == ["10.1.0.5/24"]


def test_check_passes_an_ordinary_pod_when_the_journal_is_a_file(runtime):
    JOURNAL.write_text("")
    assert runtime.pod().call("CHECK", network(attach="pod", prevResult={})) is None


def test_input_past_a_limit_is_refused_within_64_mib(runtime):
    pod = runtime.pod()
    rails = [{"rail": str(number), "master": f"eth{number}"} for number in range(65)]
    cases = [
        (b'{"a": "' + b"x" * (80 << 20) + b'"}', "limit of 1048576 bytes"),
        (b'{"a":' + b"[" * 500_000, "32"),
        (network(rails=rails), "65 entries; the limit is 64"),
    ]
    for config, message in cases:
        call = pod.invocation("ADD", config)
        call["args"] = ["prlimit", f"--as={64 << 20}", "--cpu=1", *call["args"]]
        done = subprocess.run(**call, capture_output=True)
        assert done.returncode == 1 and message in json.loads(done.stdout)["msg"]


def test_a_config_as_people_save_it_gives_the_clean_result(runtime, host):
    vf, pod = host.vfs[0], runtime.pod()
    clean = network(deviceID=vf.address, mtu=1400, mac=MAC, ipam=static("10.1.0.5/24"))
    text = json.dumps(clean, indent=1)
    odd = {key.upper(): value for key, value in clean.items()}
    odd |= {"MTU": "1400", "DEVICEID": vf.address[5:].upper(), "rails": [], "vlan": None}
    forms = [
        text.encode("utf-8-sig"),
        text.replace("\n", "\r\n").encode("utf-16"),
        text.replace('"mtu"', '"Mtu": 9, "trust": "", "mtu"').encode(),
        json.dumps(odd | {"MAC": MAC.replace(":", "-")}).encode(),
    ]
    results = []
    for form in [clean, *forms]:
        results.append(pod.add(form))
        pod.delete(form)
    assert results[0]["interfaces"][0]["mtu"] == 1400 and results == results[:1] * 5


def test_an_unknown_key_is_a_warning_with_the_likely_one(runtime, host):
    log = runtime.sandbox.scratch / "log"
    runtime.pod().add(network(master=host.pfs[0].netdev, sourceRoutng=True, logFile=str(log)))
    assert 'unknown key "sourceRoutng"; did you mean "sourceRouting"?' in log.read_text()


def test_check_notices_what_has_changed(runtime, host):
    pod = runtime.pod()
    config = network(master=host.pfs[0].netdev, mac=MAC, ipam=host_local("10.1.0.0/24"))
    config["prevResult"] = pod.add(config)
    changes = {
        "addr del 10.1.0.2/24 dev net1": ("addr add 10.1.0.2/24 dev net1", "lacks the address"),
        "link set net1 down": ("link set net1 up", "net1 is down"),
        "link set net1 address 02:00:00:00:00:02": (f"link set net1 address {MAC}", "has MAC"),
    }
    for change, (repair, message) in changes.items():
        pod.ip(change)
        error = pod.refusal(config, "CHECK")
        assert error.code == 102 and message in error.message
        pod.ip(repair)
        pod.call("CHECK", config)
    subprocess.run(**pod.invocation("DEL", config) | {"args": [PLUGINS / "host-local"]}, check=True)
    assert "IPAM plugin host-local" in pod.refusal(config, "CHECK").message


def test_status_asks_the_daemon_and_ipam(runtime):
    runtime.install("empty", """echo '{"code": 50, "msg": "no addresses left"}'; exit 1""")
    config = network(cniVersion="1.1.0", resourceName="a/b", ipam=host_local("10.1.0.0/24"))
    with pytest.raises(CniError, match="code 50: rdma-device-plugin does not answer"):
        runtime.call("STATUS", config)
    with StandInDaemon():
        assert runtime.call("STATUS", config) is None
        with pytest.raises(CniError, match="code 50: .*no addresses left"):
            runtime.call("STATUS", config | {"rails": [{"rail": "1", "ipam": {"type": "empty"}}]})


def test_a_plugin_that_may_need_the_link_has_it_in_both_verbs(runtime, host):
    seen = runtime.sandbox.scratch / "seen"
    look = f'nsenter --net="$CNI_NETNS" ip -o link show "$CNI_IFNAME" >>{seen}'
    runtime.install("like-dhcp", f"sleep 0.05; {look}; exec {PLUGINS}/static")
    config = network(master=host.pfs[0].netdev, ipam=static("10.1.0.5/24") | {"type": "like-dhcp"})
    pod = runtime.pod()
    pod.add(config)
    pod.delete(config)
    assert seen.read_text().count("net1@") == 2
