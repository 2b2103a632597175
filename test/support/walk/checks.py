"""What must hold, judged by what the kubelet, the pods and the kernel can see."""

import collections
import contextlib
import json

from kubelet import STATE_DIR
from kubelet.pools import verbs_in
from kubelet.runtime import SPEC_DIR, read_cdi_specs
from walk.kernel import links_in
from walk.world import DEVICE_INFO, files_below, ledger_files


def names(vfs):
    return sorted(vf.address for vf in vfs)


def vfs_granted(world, grant):
    nodes = verbs_in(grant)
    return {vf for vf in world.host.vfs if f"/dev/infiniband/{vf.uverbs}" in nodes}


def vfs_described(world, container):
    """By the container's own /run/rdma."""
    listed = {device["pciAddress"] for device in container.rdma_devices()}
    return {vf for vf in world.host.vfs if vf.address in listed}


def vfs_prepared(world, pod):
    """What the CDI names of its claims would give a container now."""
    wanted = world.kubelet.dra.cdi_names_of(pod)
    specs = read_cdi_specs()[0] if wanted else {}
    return set().union(*(vfs_granted(world, specs[name]) for name in wanted if name in specs))


def vfs_held(world, tenant):
    held = vfs_prepared(world, tenant.pod).union(*tenant.vfs.values())
    for container in tenant.pod.containers:
        for answer in container.answers.values():
            held |= vfs_granted(world, answer)
    if tenant.sandbox:
        held |= world.kernel.vfs_in(tenant.sandbox.pod.netns)
    return held


def require_one_holder(holdings):
    """holdings has pairs of a holder's name and what it holds."""
    holders = collections.defaultdict(list)
    for holder, held in holdings:
        for each in held:
            holders[each].append(holder)
    twice = {each: who for each, who in holders.items() if len(who) > 1}
    assert not twice, f"held twice: {twice}"


def check_tenant(world, tenant):
    pod, sandbox = tenant.pod, tenant.sandbox
    lasting = [each for each in pod.containers if each.kind != "init"]
    require_one_holder(
        (f"{pod.name}/{each.name}", names(tenant.vfs.get(each.name, ()))) for each in lasting
    )
    if sandbox and sandbox.links is not None:
        now = links_in(sandbox.pod.netns)
        assert now == sandbox.links, f"{pod.name} had the links {sandbox.links}, and has {now}"
    for container in pod.containers:
        if "/run/rdma" in container.mounted:
            try:
                described = names(vfs_described(world, container))
            except FileNotFoundError:
                # A lost claim is not recovered if its pool no longer has its devices.
                if tenant.lost_state and container.claims:
                    continue
                described = "nothing"
            given = names(tenant.vfs[container.name])
            assert described == given, f"{pod.name} has {given}; its /run/rdma says {described}"


def check_step(world):
    require_one_holder((each.pod.name, names(vfs_held(world, each))) for each in world.tenants)
    require_one_holder(
        (each.pod.name, each.sandbox.addresses) for each in world.tenants if each.sandbox
    )
    for tenant in world.tenants:
        check_tenant(world, tenant)


def check_started(world, tenant, has_every_network):
    """A pod's containers have the very VFs that its networks brought."""
    attached = world.kernel.vfs_in(tenant.sandbox.pod.netns)
    given = tenant.claimed_vfs.union(*tenant.vfs.values())
    assert attached <= given, f"{tenant.pod.name} has {names(given)} and links of {names(attached)}"
    if has_every_network:
        assert attached == given, (
            f"{tenant.pod.name} runs without links of {names(given - attached)}"
        )


def ledger_leftovers():
    """Whatever its format, it has its main file, nothing in folders, and no pod's name."""
    left = [] if (STATE_DIR / "ledger.json").exists() else ["no ledger.json"]
    for path in ledger_files():
        with contextlib.suppress(FileNotFoundError):
            if path.parent != STATE_DIR or b"pod-" in path.read_bytes():
                left.append(str(path))
    return left


def leftovers(world):
    """What a node with no pods should not have. The cheap looks come first."""
    sliced = {name: len(devices) for name, devices in world.cluster.offered().items()}
    offered = {
        (name, api): count
        for api, counts in (("devicePlugin", world.kubelet.allocatable()), ("dra", sliced))
        for name, count in counts.items()
        if count and name.startswith("test/")
    }
    expected = {
        (name, world.layout.api_of(name)): count
        for name, count in world.layout.offer(world.host).items()
    }
    found = {
        "offered": offered != expected and f"{offered} in place of {expected}",
        "journal and leases": world.runtime.files(),
        "run directories": [str(path) for path in STATE_DIR.glob("containers/*")],
        "device nodes": [str(path) for path in STATE_DIR.glob("nodes/*")],
        "CDI specs": files_below(SPEC_DIR),
        "device-info files": files_below(DEVICE_INFO),
        "ledger": ledger_leftovers(),
    }
    if not any(found.values()):
        with world.kernel.lock:
            state = world.kernel.state()
        found = {f"kernel's {key}": differences(world.pristine[key], state[key]) for key in state}
    if not any(found.values()):
        seen = world.node.inspect()
        pinned = [unit for pool in seen["pools"] for unit in pool["devices"] if unit.get("pinned")]
        found = {"allocations": json.dumps(seen["bindings"] + pinned).strip("[]")}
    return {what: which for what, which in found.items() if which}


def differences(before, now):
    if not isinstance(before, dict):
        return before != now and f"{before} became {now}"
    keys = before.keys() | now.keys()
    return {key: (before.get(key), now.get(key)) for key in keys if before.get(key) != now.get(key)}
