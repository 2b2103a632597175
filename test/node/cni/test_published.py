"""Published network attachments, unedited, and ours of the same kinds, as Multus would run them."""

import json

import pytest

from cni import attachments, fixtures
from cni.attachments import STAND_IN, WITH_GUID
from cni.runtime import NAMES
from dropin import samples

modelled = fixtures.modelled

FOLDER = samples.FOLDER / "nad"
GUID = "00:00:02:1b:00:00:aa:01"
IB_KUBERNETES = {"args": {"cni": {"mellanox.infiniband.app": "configured", "guid": GUID}}}
RESULT = {"cniVersion": "0.3.1", "ips": [{"version": "4", "address": STAND_IN}]}

# By the file's number: the VF's link type or a netdev that it names, the address in the pod, and
# the changes to the adapter.
ATTACHED = {
    1: ("ether", "10.56.217.2/24", ["rdma out"]),
    2: ("ether", STAND_IN, ["spoofchk", "rdma out"]),
    3: ("ether", STAND_IN, ["rdma out"]),
    4: ("ether", STAND_IN, ["spoofchk", "rdma out"]),
    5: ("ether", STAND_IN, ["spoofchk", "rdma out"]),
    6: ("ether", STAND_IN, ["vlan", "rate", "rdma out"]),
    7: ("ether", STAND_IN, ["vlan", "rdma out"]),
    8: ("ether", None, []),
    9: ("infiniband", "10.56.217.2/24", ["link_state", "rdma out"]),
    10: ("infiniband", "10.56.217.171/24", ["link_state", "rdma out"]),
    11: ("infiniband", STAND_IN, WITH_GUID),
    12: ("infiniband", STAND_IN, WITH_GUID),
    13: ("ib0", "192.168.2.10/24", []),
    15: ("ens160f0", STAND_IN, []),
    16: ("ens2f0", None, []),
    18: ("ens2f0", STAND_IN, []),
    20: ("enp0s0f0", "10.56.217.171/24", []),
}
REFUSED = {
    14: ("ether", 7, "chain it after"),
    17: ("ibs10", 7, 'use "type": "ipoib"'),
    19: ("ens2f0", 7, 'write "device": "ens2f0"'),
    21: ("ether", 6, "comment"),
    22: ("ether", 6, "line "),
}


def build(modelled, place):
    """Returns the adapter, and what Multus adds to each plugin's config."""
    adapter = modelled(link="infiniband" if place.startswith("i") else "ether", exclusive=True)
    pf, vf = adapter.host.pfs[0], adapter.host.vfs[0]
    for name in ("whereabouts", "nv-ipam", "spiderpool"):
        adapter.runtime.install(name, f"echo '{json.dumps(RESULT)}'")
    if place in ("ether", "infiniband"):
        adapter.settings[vf] |= {"spoofchk": (1,)} if place == "ether" else {}
        return adapter, {"deviceID": vf.address, "pciBusID": vf.address}
    pf.rename(netdev=place)
    adapter.sandbox.ip(f"link set {place} mtu 9000")
    return adapter, {}


def published():
    if not FOLDER.is_dir():
        pytest.skip(samples.MISSING)
    return {int(path.name[:2]): path for path in FOLDER.iterdir()}


def delegates(text, injected):
    """The plugins of the attachment that we replace."""
    try:
        document = {"name": "from-the-nad"} | json.loads(text)
    except json.JSONDecodeError:
        return [text.encode()]
    inherited = {key: document[key] for key in ("name", "cniVersion") if key in document}
    plugins = document.get("plugins", [document])
    return [plugin | inherited | injected for plugin in plugins if plugin["type"] in NAMES]


pytestmark = pytest.mark.slow


def test_every_file_has_an_expected_outcome():
    assert sorted(published()) == sorted(ATTACHED | REFUSED)


@pytest.mark.parametrize("case", [*attachments.ATTACHED, *ATTACHED])
def test_it_attaches_and_detaches(modelled, case):
    ours = attachments.ATTACHED.get(case)
    text, (place, address, changes) = ours or (published()[case].read_text(), ATTACHED[case])
    adapter, injected = build(modelled, place)
    pod, before, result = adapter.runtime.pod(), adapter.state(), None
    chain = delegates(text, injected)
    if chain[0].get("ibKubernetesEnabled"):
        assert pod.refusal(chain[0]).code == 11
        chain[0] |= IB_KUBERNETES
    for plugin in chain:
        result = pod.add(plugin | {"prevResult": result})
        assert adapter.runtime.log == ""
    assert pod.addresses() == [address] * bool(address) and adapter.log == changes
    assert pod.links()["net1"]["mtu"] == chain[0].get("mtu", pod.links()["net1"]["mtu"])
    for plugin in reversed(chain):
        pod.delete(plugin | {"prevResult": result})
    assert adapter.state() == before and pod.is_empty()


@pytest.mark.parametrize("case", [*attachments.REFUSED, *REFUSED])
def test_it_is_refused_with_the_cause(modelled, case):
    ours = attachments.REFUSED.get(case)
    text, (place, code, message) = ours or (published()[case].read_text(), REFUSED[case])
    adapter, injected = build(modelled, place)
    pod, before = adapter.runtime.pod(), adapter.state()
    (plugin,) = delegates(text, injected)
    error = pod.refusal(plugin)
    assert error.code == code and message in error.message
    pod.delete(plugin)
    assert adapter.state() == before
