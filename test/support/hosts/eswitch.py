"""The modelled driver with devlink: the kernel's messages, and mlx5's conditions.

    with EswitchDriver(host) as driver:
        driver.set_mode(pf, "switchdev")            # as an administrator would
        driver.params[pf]["flow_steering_mode"]

flow_steering_mode (fs_core.c) and esw_port_metadata (eswitch_offloads.c) are refused in switchdev
mode. esw_multiport needs every PF of the card in it, is the card's own, is refused while it is on,
and leaves only the first PF an RDMA device (lag/mpesw.c). A change of mode ends it, and makes the
PF's netdev anew as older kernels do.
"""

import errno
import struct

from hosts.driver import Driver
from hosts.function import SWITCH_ID
from hosts.netdev import Netdev

CONTROLLER, FAMILY = 0x10, 0x1F
ESWITCH_GET, ESWITCH_SET, PARAM_GET, PARAM_SET = 29, 30, 38, 39
BUS, DEVICE, MODE, PARAM, NAME, TYPE, VALUES, VALUE, DATA, CMODE = 1, 2, 25, 80, 81, *range(83, 88)
U8, U16, U32, U64, TEXT, FLAG = range(1, 7)
RUNTIME, DRIVERINIT, PERMANENT = range(3)
MODES = ["legacy", "switchdev"]
NUMBERS = {U8: "B", U16: "H", U32: "I", U64: "Q"}

# Its type, when it takes effect, and its first value. The numbers are not mlx5's.
PARAMS = {
    "flow_steering_mode": (TEXT, RUNTIME, "dmfs"),
    "esw_multiport": (FLAG, RUNTIME, False),
    "esw_port_metadata": (FLAG, RUNTIME, True),
    "enable_roce": (FLAG, DRIVERINIT, True),
    "total_vfs": (U32, PERMANENT, 16),
    **{f"u{8 * struct.calcsize(code)}": (kind, RUNTIME, 1) for kind, code in NUMBERS.items()},
}


def pack(kind, payload):
    return struct.pack("HH", 4 + len(payload), kind) + payload + bytes(-len(payload) % 4)


def unpack(raw):
    found = {}
    while raw:
        length, kind = struct.unpack_from("HH", raw)
        found[kind], raw = raw[4:length], raw[length + -length % 4 :]
    return found


def text(raw):
    assert raw.endswith(b"\0")
    return raw[:-1].decode()


def encode(kind, value):
    if kind == FLAG:
        return pack(DATA, b"") if value else b""
    return pack(DATA, value.encode() + b"\0" if kind == TEXT else struct.pack(NUMBERS[kind], value))


def decode(kind, data):
    if kind == FLAG:
        return data is not None
    return text(data) if kind == TEXT else struct.unpack(NUMBERS[kind], data)[0]


class EswitchDriver(Driver):
    """`modes[pf]`, `params[pf]` and `representors[vf]`. A PF in `unmanaged` has no switch."""

    def __init__(self, host):
        super().__init__(host)
        self.modes, self.params, self.representors, self.unmanaged = {}, {}, {}, set()
        for pf in host.pfs:
            self._reset(pf)

    def _reset(self, pf):
        self.modes[pf] = "legacy"
        self.params[pf] = {name: first for name, (_, _, first) in PARAMS.items()}

    def _card(self, pf):
        return [other for other in self.host.pfs if other.address[:-1] == pf.address[:-1]]

    def create_vfs(self, pf, count):
        with self.lock, self.host.batch("change", pf.path):
            for vf in pf.vfs:
                if representor := self.representors.pop(vf, None):
                    pf.netdevs.remove(representor)
                    representor.remove()
            super().create_vfs(pf, count)
            for vf in pf.vfs if self.modes[pf] == "switchdev" else []:
                names = {"phys_port_name": f"pf0vf{vf.index}", "phys_switch_id": SWITCH_ID}
                name = f"{pf.netdev}r{vf.index}"
                self.representors[vf] = Netdev(self.host, pf.path, name, up=False, **names)
                pf.netdevs.append(self.representors[vf])

    def set_mode(self, pf, mode):
        with self.lock, self.host.batch("change", pf.path):
            assert not pf.vfs, "mlx5 would allow this, and break the VFs"
            self._set_multiport(pf, False)
            self.modes[pf] = mode
            old = pf.netdevs[0]
            old.remove()
            names = {"phys_port_name": "p0", "phys_switch_id": SWITCH_ID}
            pf.netdevs[0] = Netdev(self.host, pf.path, old.name, up=False, **names)
            pf.netdevs[0].set_up(True)  # the tree does not follow the veth, which stays down

    def reload(self, pf):
        with self.lock, self.host.batch("bind", pf.path):
            self.create_vfs(pf, 0)
            self._set_multiport(pf, False)
            self._reset(pf)
            pf.bind()

    def _set_multiport(self, pf, on):
        first, *others = card = self._card(pf)
        if self.params[first]["esw_multiport"] != on:
            for other in others:
                other.remove_rdma() if on else other._probe_rdma()
        for each in card:
            self.params[each]["esw_multiport"] = on

    def _set_param(self, pf, name, value):
        if name == "flow_steering_mode" and value not in ("dmfs", "smfs", "hmfs"):
            raise OSError(errno.EINVAL, name)
        if name == "flow_steering_mode" and self.modes[pf] == "switchdev":
            raise OSError(errno.EOPNOTSUPP, name)
        if name == "esw_port_metadata" and self.modes[pf] == "switchdev":
            raise OSError(errno.EBUSY, name)
        if name == "esw_multiport":
            if value and self.params[pf][name]:
                raise OSError(errno.EINVAL, name)
            if value and any(self.modes[each] != "switchdev" for each in self._card(pf)):
                raise OSError(errno.EOPNOTSUPP, name)
            self._set_multiport(pf, value)
        self.params[pf][name] = value

    def _param(self, pf, command, attributes):
        name = text(attributes[NAME])
        if name not in PARAMS:
            raise OSError(errno.EINVAL, name)
        kind, when, _ = PARAMS[name]
        if command == PARAM_GET:
            value = pack(CMODE, bytes([when])) + encode(kind, self.params[pf][name])
            return pack(PARAM, pack(TYPE, bytes([kind])) + pack(VALUES, pack(VALUE, value)))
        if attributes[TYPE] != bytes([kind]):
            raise OSError(errno.EINVAL, name)
        if attributes[CMODE] != bytes([when]):
            raise OSError(errno.EOPNOTSUPP, name)
        with self._change(name, pf):
            self._set_param(pf, name, decode(kind, attributes.get(DATA)))
        return b""

    def _eswitch(self, pf, command, attributes):
        if pf in self.unmanaged:
            raise OSError(errno.EOPNOTSUPP, pf.id)
        if command == ESWITCH_GET:
            with self.lock:
                return pack(MODE, struct.pack("H", MODES.index(self.modes[pf])))
        mode = MODES[struct.unpack("H", attributes[MODE])[0]]
        with self._change(mode, pf):
            self.set_mode(pf, mode)
        return b""

    def _generic(self, message):
        raw = bytes.fromhex(message)
        family, command, attributes = struct.unpack_from("H", raw, 4)[0], raw[16], unpack(raw[20:])
        if family == CONTROLLER:
            assert text(attributes[2]) == "devlink"
            return bytes(4) + pack(1, struct.pack("H", FAMILY))
        assert (family, text(attributes[BUS])) == (FAMILY, "pci")
        pf = self.host[text(attributes[DEVICE])]
        handle = self._eswitch if command in (ESWITCH_GET, ESWITCH_SET) else self._param
        return bytes(4) + handle(pf, command, attributes)
