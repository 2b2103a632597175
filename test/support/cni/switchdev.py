"""Switchdev PFs for the CNI's tests. A test module takes the fixture: `rail = switchdev.rail`."""

import pytest

import hosts
from cni.configs import network
from hosts.sandbox import FABRIC


def representor(vf):
    return vf.pf.netdevs[1 + vf.index].name


def set_switchdev(sandbox, pf):
    """Its representors start down, so that a test can see ADD raise them."""
    pf.set_switchdev()
    sandbox.ip(*(f"link set {representor(vf)} down" for vf in pf.vfs))


def wire(sandbox, vf):
    """Makes frames pass between a VF and its representor, as the adapter's switch does."""
    sandbox.ip(
        f"link add to{representor(vf)} up type bridge",
        *(f"link set {name} master to{representor(vf)}" for name in (vf.netdev, representor(vf))),
        netns=FABRIC,
    )


class Rail:
    """`pf` is in switchdev mode and is the uplink of br0. `legacy` is another PF, which is not."""

    def __init__(self, runtime, switch, host):
        self.runtime, self.switch, (self.pf, self.legacy) = runtime, switch, host.pfs
        self.vfs = self.pf.vfs
        self.representors = [representor(vf) for vf in self.vfs]

    def network(self, vf=0, **keys):
        return network(deviceID=self.vfs[vf].address, **keys)

    def ports(self):
        """All but the uplink."""
        return {name: port for name, port in self.switch.ports().items() if name != self.pf.netdev}

    def links(self):
        """Without the bridge's own, whose MTU and MAC follow its ports."""
        return {name: link for name, link in self.runtime.links().items() if name != "br0"}

    def state(self):
        return {"links": self.links(), "files": self.runtime.files(), "ports": sorted(self.ports())}


@pytest.fixture
def rail(runtime, switch):
    host = runtime.build(hosts.rail_host, rails=2, vfs=3, gpus=False)
    set_switchdev(runtime.sandbox, host.pfs[0])
    switch.add_bridge("br0", host.pfs[0].netdev)
    return Rail(runtime, switch, host)
