"""Config files as people write and save them, seen through the built daemon."""

import copy
import json
import re
import subprocess

import pytest

import hosts
from dropin import PROJECT, ids, members, shared_config, sriov_config
from kubelet import DAEMON
from kubelet.pools import shared


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """Nothing here changes it, so it is built once."""
    return hosts.rail_host(tmp_path_factory.mktemp("host"), vfs=3, link=["infiniband", "ether"])


@pytest.fixture
def node(node, host):
    node.host = host
    return node


INFINIBAND = {"vendors": ["15b3"], "linkTypes": ["infiniband"]}
VFS = {
    "rootDevices": ["0000:3c:00.0#1-2"],
    "devices": ["101e"],
    "linkTypes": ["ether"],
    "isRdma": True,
}
CLEAN = {
    "configList": shared_config(a={**INFINIBAND, "deviceIDs": ["1021"]}),
    "resourceList": sriov_config(a=VFS),
    "pools": {
        "rails": [{"name": "1", "selectors": {"rootDevices": ["0000:20:00.0"]}}],
        "pools": [
            {
                "resourceName": "rdma/a",
                "mode": "shared",
                "rdmaHcaMax": 2,
                "rails": ["1"],
                "selectors": INFINIBAND,
            },
            {"resourceName": "intel.com/a", "mode": "sriov", "selectors": VFS},
        ],
    },
}


def replaced(*pairs):
    def save(text):
        for old, new in pairs:
            text = text.replace(old, new)
        return text

    return save


SAVED_FORMS = {
    "clean": str,
    "BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16BE without a BOM": lambda text: text.encode("utf-16-be"),
    "no-break spaces": replaced(("  ", "\u00a0\u00a0")),
    "keys in upper case": lambda text: re.sub(r'"\w+":', lambda key: key[0].upper(), text),
    "null": replaced(
        ('"selectors": {', '"selectors": {"drivers": null,'),
        ('"resourceName"', '"resourcePrefix": null, "resourceName"'),
    ),
    "empty lists": replaced(('"selectors": {', '"selectors": {"drivers": [],')),
    "repeated keys": replaced(('"resourceName"', '"resourceName": "old", "resourceName"')),
    "repeated objects": replaced(
        ('"selectors": {', '"selectors": {"drivers": []}, "Selectors": {')
    ),
    "IDs with 0x": replaced(("15b3", "0x15B3"), ("101e", "0X101E"), ("1021", "0x1021")),
    "addresses": replaced(("0000:3c", "3C"), ("0000:20", "00000000:20")),
    "link types": replaced(("infiniband", "IB"), ('"ether"', '"Ethernet"')),
    "values in quotes": replaced((": 2", ': "2"'), ("true", '"true"')),
    "values out of quotes": replaced(('"1021"', "1021"), ('"1"', "1"), (": 2", ": 2.0")),
    "lone values": lambda text: re.sub(r'\[\s*("[^"]*")\s*\]', r"\1", text),
    "blanks in values": replaced(("15b3", " 15b3 "), ("#1-2", "#1, 2")),
}


@pytest.mark.parametrize("format", CLEAN)
def test_saved_forms_give_the_clean_result(node, host, format):
    expected = {"rdma/a": ids(host.pfs[0]), "intel.com/a": ids(*host.pfs[1].vfs[1:])}
    expected.pop({"configList": "intel.com/a", "resourceList": "rdma/a"}.get(format), None)
    for form, save in SAVED_FORMS.items():
        node.write_config(save(json.dumps(CLEAN[format], indent=2)))
        report = node.inspect()
        assert members(report) == expected, form
        assert [len(pool["devices"]) for pool in report["pools"]] == [2] * len(expected), form
        assert report["warnings"] + report["errors"] == [], form


def own_pool(**keys):
    return {"pools": [{"resourceName": "a", "mode": "sriov", **keys}]}


def two_rails_on_one_pf():
    config = copy.deepcopy(CLEAN["pools"])
    config["rails"].append({"name": "twin", "selectors": {"pfNames": ["ibs1f0"]}})
    return config


REFUSED = {
    "comment": ("{\n  // none\n}", "line 2, column 3: JSON has no comments"),
    "trailing comma": ('{"pools": [{},]}', "line 1, column 14: a trailing comma"),
    "curly quotes": ("{“pools”: []}", "line 1, column 2: a curly quote"),
    "YAML": ("pools:\n  - mode: sriov\n", "line 1, column 1: this looks like YAML"),
    "empty": ("", "it is empty"),
    "misspelt key": (
        own_pool(alocation="gpu"),
        'pools[0]: unknown key "alocation"; did you mean "allocation"?',
    ),
    "bad value": (own_pool(selectors={"vendors": ["nvidia"]}), 'key "vendors": "nvidia" is not'),
    "unknown rail": (own_pool(rails=["east"]), 'unknown rail "east"'),
    "two rails on one PF": (two_rails_on_one_pf(), "twin"),
    "no usable pool": (sriov_config(a={"pfNames": ["p0#3-1"]}), '"p0#3-1"'),
    "no pools": ({"resourceList": None}, "no usable pool"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_config_stops_start_up(node, case):
    config, message = REFUSED[case]
    kubelet = node.start(config)
    assert node.daemon.wait() == 1
    assert f"{node.config_file}: " in node.daemon.log and message in node.daemon.log
    assert kubelet.watched() == [] and not list(kubelet.registry_dir.iterdir())
    done = node.command("inspect")
    assert done.returncode == 1 and message in done.stderr


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config-file=/run/none.json", "/run/none.json: No such file or directory"),
        ("--config-file=/run", "/run: cannot read: Is a directory"),
        (
            "--resource-prefix=my_prefix",
            '--resource-prefix: the kubelet refuses the prefix "my_prefix"',
        ),
    ],
)
def test_a_bad_flag_value_stops_start_up(node, flag, message):
    assert node.start_daemon(None, flag).wait() == 1
    assert message in node.daemon.log


def test_a_peers_bad_pool_leaves_the_others_running(node, host):
    kubelet = node.start(
        sriov_config(bad={"pfNames": ["ibs1f0#1-x"]}, none={"drivers": ["mlx5_ib"]}, good=VFS)
    )
    kubelet.wait_for("intel.com/good", healthy=2)
    assert kubelet.watched() == ["intel.com/good"]
    node.daemon.wait_for_log('pool "bad" is skipped.*"ibs1f0#1-x"')
    node.daemon.wait_for_log('intel.com/none.*driver mlx5_core is not in "drivers"')


PAST_A_LIMIT = {
    "size": lambda: " " * (8 << 20),
    "nesting": lambda: '{"a":' + "[" * 1000000,
    "values": lambda: '{"a":[' + "{}," * 340000 + "{}]}",
    "pools": lambda: json.dumps({"pools": [{}] * 45000}),
    "list": lambda: json.dumps(own_pool(selectors={"vendors": ["15b3"] * 45000})),
    "slots": lambda: json.dumps(own_pool(mode="shared", rdmaHcaMax=10**9)),
    "all slots": lambda: json.dumps(
        {"pools": [shared(f"p{n}", rdmaHcaMax=9091) for n in range(11)]}
    ),
    "a peer's slots": lambda: json.dumps(
        {
            "configList": [
                {"resourceName": f"p{n}", "rdmaHcaMax": 9091, "devices": ["a"]} for n in range(11)
            ]
        }
    ),
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
@pytest.mark.unsanitized
def test_input_past_a_limit_is_refused_cheaply(node, case):
    """The kernel enforces one second of CPU time and 64 MiB, however loaded the machine is."""
    node.write_config(PAST_A_LIMIT[case]())
    confined = ["prlimit", "--cpu=1", f"--data={64 << 20}"]
    command = [
        DAEMON,
        "inspect",
        f"--config-file={node.config_file}",
        f"--host-root={node.host.root}",
    ]
    done = subprocess.run(confined + command, capture_output=True, text=True)
    assert done.returncode == 1
    assert re.search("the limit of|from 1 to 10000", done.stderr)


def page(name):
    return (PROJECT / "docs" / name).read_text()


def test_the_examples_in_the_docs_give_pools(node):
    node.build(hosts.rail_host, rails=2, vfs=8)
    examples = re.findall(
        r"```json\n(.*?)```", page("reference/configuration.md") + page("how-to/migration.md"), re.S
    )
    assert len(examples) >= 4
    for example in examples:
        node.write_config(example)
        report = node.inspect()
        assert report["warnings"] + report["errors"] == [], example
        assert all(pool["devices"] for pool in report["pools"]), example


def test_the_reference_has_every_key_and_flag(node):
    """The daemon lists the keys of an object when it meets one that is like none of them."""
    odd = {"zzzzzzzz": 1}
    names = set()
    for config in (odd, {"rails": [odd]}, own_pool(**odd), own_pool(selectors=odd)):
        node.write_config(config)
        names |= set(
            re.split(", | or ", node.command("inspect").stderr.split("expected ")[1].strip())
        )
    usage = subprocess.run([DAEMON, "--help"], capture_output=True, text=True, check=True).stdout
    names |= set(re.findall(r"^ +(--[a-z-]+)", usage, re.M))
    assert len(names) > 40
    assert {
        name for name in names if f"`{name}`" not in page("reference/configuration.md")
    } == set()
