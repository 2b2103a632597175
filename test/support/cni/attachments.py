"""Network attachments of our own writing, with the habits and mistakes of the published ones."""

import json

STAND_IN = "198.51.100.7/24"  # what the tests' whereabouts, nv-ipam and spiderpool give
WITH_GUID = ["link_state", "node_guid", "port_guid", "unbind", "bind", "rdma out"]

LOCAL = {
    "type": "host-local",
    "subnet": "10.9.0.0/24",
    "gateway": "10.9.0.1",
    "routes": [{"dst": "0.0.0.0/0"}],
}
NARROWED = LOCAL | {"rangeStart": "10.9.0.40", "rangeEnd": "10.9.0.49"}
WHEREABOUTS = {
    "type": "whereabouts",
    "range": "198.51.100.0/24",
    "exclude": ["198.51.100.1/32"],
    "kubernetes": {"kubeconfig": "/etc/cni/net.d/kubeconfig"},
    "log_level": "error",
}
NV_IPAM = {"type": "nv-ipam", "poolName": "rail"}
SPIDERPOOL = {"type": "spiderpool", "default_ipv4_ippool": ["rail-*"]}
RDMA, SBR = {"type": "rdma"}, {"type": "sbr"}
TUNING = {"type": "tuning", "mtu": 4200, "sysctl": {"net.ipv4.conf.all.arp_ignore": "1"}}
UP, MANAGED = {"link_state": "enable"}, {"pkey": "0x21", "ibKubernetesEnabled": True}


def plugin(kind, ipam=None, **keys):
    return {"type": kind, **keys} | ({"ipam": ipam} if ipam else {})


def alone(*arguments, version="0.3.1", **keys):
    return json.dumps({"cniVersion": version} | plugin(*arguments, **keys))


def chain(*plugins, version="0.3.1"):
    return json.dumps({"cniVersion": version, "name": "outer", "plugins": plugins})


# The text, the VF's link type or a netdev that it names, the address in the pod, and the changes to
# the adapter.
ATTACHED = {
    "sriov then rdma": (
        chain(plugin("sriov", LOCAL), RDMA),
        ("ether", "10.9.0.2/24", ["rdma out"]),
    ),
    "others between and after": (
        chain(plugin("sriov", NV_IPAM, spoofchk="off"), TUNING, RDMA, SBR, version="1.0.0"),
        ("ether", STAND_IN, ["spoofchk", "rdma out"]),
    ),
    "a plugin with a name of its own": (
        chain(plugin("sriov", WHEREABOUTS, name="inner"), TUNING, RDMA),
        ("ether", STAND_IN, ["rdma out"]),
    ),
    "rates": (
        chain(plugin("sriov", SPIDERPOOL, vlan=30, min_tx_rate=50, max_tx_rate=400), RDMA),
        ("ether", STAND_IN, ["vlan", "rate", "rdma out"]),
    ),
    "rates of zero": (
        chain(plugin("sriov", SPIDERPOOL, vlan=30, min_tx_rate=0, max_tx_rate=0), RDMA),
        ("ether", STAND_IN, ["vlan", "rdma out"]),
    ),
    "a type and no version": (json.dumps(plugin("sriov")), ("ether", None, [])),
    "a pkey that nothing manages": (
        alone("ib-sriov", LOCAL, pkey="0x21", ibKubernetesEnabled=False, **UP),
        ("infiniband", "10.9.0.2/24", ["link_state", "rdma out"]),
    ),
    "isolation and a device that Multus overrides": (
        alone("ib-sriov", NARROWED, rdmaIsolation=True, deviceID="0000:ee:00.2", **UP),
        ("infiniband", "10.9.0.40/24", ["link_state", "rdma out"]),
    ),
    "ib-kubernetes then rdma": (
        chain(plugin("ib-sriov", NV_IPAM, **UP, **MANAGED), RDMA),
        ("infiniband", STAND_IN, WITH_GUID),
    ),
    "an operator's keys left in": (
        alone(
            "ib-sriov", WHEREABOUTS, metaPluginsConfigured=True, metaPlugins=RDMA, **UP, **MANAGED
        ),
        ("infiniband", STAND_IN, WITH_GUID),
    ),
    "ipoib with no version": (
        json.dumps(plugin("ipoib", NARROWED, master="ib2", mtu=1400)),
        ("ib2", "10.9.0.40/24", []),
    ),
    "macvlan then tuning": (
        chain(plugin("macvlan", WHEREABOUTS, master="rail0"), TUNING),
        ("rail0", STAND_IN, []),
    ),
    "macvlan without addresses": (
        chain(plugin("macvlan", master="rail0", mode="bridge", mtu=8000)),
        ("rail0", None, []),
    ),
    "macvlan alone": (alone("macvlan", NARROWED, master="rail0"), ("rail0", "10.9.0.40/24", [])),
    "host-device": (
        chain(plugin("host-device", WHEREABOUTS, device="rail0")),
        ("rail0", STAND_IN, []),
    ),
}

# The text, the place as above, the error's code, and a part of its message.
REFUSED = {
    "rdma alone": (alone("rdma", args={"cni": {"debug": True}}), ("ether", 7, "chain it after")),
    "macvlan on InfiniBand": (
        alone("macvlan", LOCAL, master="ib2", version="0.3.0"),
        ("ib2", 7, 'use "type": "ipoib"'),
    ),
    "host-device with a master": (
        chain(plugin("host-device", master="rail0")),
        ("rail0", 7, 'write "device": "rail0"'),
    ),
    "a comment": ('{"type": "sriov", // a VF\n"name": "a"}', ("ether", 6, "comment")),
    "a missing comma": ('{"type": "macvlan"\n"name": "a"}', ("ether", 6, "line 2")),
}
