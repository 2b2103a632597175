"""Config edits, kills, full disks and damage."""

import contextlib
import json
import os
import threading

import cni
from cni.daemon import CHECKPOINT
from kubelet import STATE_DIR, wait_until
from walk import pod_steps
from walk.world import ALLOCATIONS, DISKS, RESOURCES, VF_RESOURCES, Layout, ledger_files


def edit_config(world, chance):
    if chance.random() < 0.5:
        world.layout = Layout.choose(chance)
    else:
        name, (_, vfs) = chance.choice(sorted(world.layout.pools.items()))
        world.layout.pools[name] = (chance.choice(ALLOCATIONS), vfs)
    world.node.write_config(world.layout.config(world.host))
    return str(world.layout)


def change_api(world, chance):
    name = chance.choice([each for each in RESOURCES if each in world.layout.offer(world.host)])
    world.layout.claimed ^= {name}
    world.node.write_config(world.layout.config(world.host))
    return f"{name} goes to {world.layout.api_of(name)}"


def rescan(world, chance):
    """Gives the daemon cause to look at its sources, whatever state they are in."""
    if not world.daemon_is_up:
        return None
    world.node.sandbox.uevent()
    with contextlib.suppress(OSError):  # the socket may have been deleted
        world.daemon.ask({"op": "pod", "pod": {"namespace": "none", "name": "none", "uid": "none"}})
    return f"/metrics answers {world.daemon.get('/metrics')[0]}"


def await_service(world):
    if world.is_well:
        wait_until(
            lambda: world.daemon.check_alive() or world.daemon.get("/readyz")[0] == 200,
            lambda: f"/readyz, which says {world.daemon.get('/readyz')}",
        )


def note_daemon_gone(world):
    world.daemon_is_up = False
    world.kubelet.wait_until_unwatched()


def stop_daemon(world, chance):
    if not world.daemon_is_up:
        return None
    if chance.random() < 0.3:
        status = world.daemon.stop()
        assert status == 0, f"the daemon ended with status {status}"
        outcome = "SIGTERM"
    else:
        world.daemon.kill()
        outcome = "SIGKILL"
    note_daemon_gone(world)
    return outcome


def kill_daemon_in_a_call(world, chance):
    if not world.daemon_is_up or world.kubelet_state != "up":
        return None
    killer = threading.Timer(pod_steps.maybe_kill(chance, 1) / 2, world.daemon.process.kill)
    killer.start()
    try:
        outcome = chance.choice([pod_steps.admit, pod_steps.advance])(world, chance)
    finally:
        killer.join()
        world.daemon.wait()
    note_daemon_gone(world)
    return outcome or "no call was due"


def start_daemon(world, chance):
    if world.daemon_is_up:
        return None
    daemon = world.daemon
    try:
        json.loads((STATE_DIR / "ledger.json").read_text())
    except (OSError, ValueError):
        # Device-info files are byte for byte the SR-IOV device plugin's, in a folder that both use.
        # With a pool in neither the config nor the ledger, nothing shows that its files are ours.
        world.disowned |= set(VF_RESOURCES) - world.layout.pools.keys()
    daemon.start()
    wait_until(lambda: not daemon.running or daemon.get("/healthz")[0], "the daemon to start")
    if not daemon.running:
        status = daemon.wait()
        assert status == 1 and world.full_disks, f"the daemon ended with status {status}"
        return "it exits"
    world.daemon_is_up = True
    await_service(world)
    return "it runs"


def stop_kubelet(world, chance):
    if world.kubelet_state == "down":
        return None
    world.kubelet.stop()
    world.kubelet_state = "down"
    return "it is down"


def start_kubelet(world, chance):
    """In two steps: a kubelet that has just started lists no pods."""
    if world.kubelet_state == "up":
        return None
    if world.kubelet_state == "down":
        world.kubelet.pod_resources.knows_pods = False
        world.kubelet.start()
        world.publish_gpus()
        world.kubelet_state = "starting"
    else:
        world.kubelet.pod_resources.knows_pods = True
        world.kubelet_state = "up"
        await_service(world)
    return f"it is {world.kubelet_state}"


def lose_kubelets_claims(world, chance):
    """It then never unprepares them, and starts no container that has one in its old sandbox."""
    if world.kubelet_state != "down" or not world.kubelet.dra.entries:
        return None
    for tenant in world.tenants:
        tenant.lost_state |= bool(tenant.pod.claims)
    world.kubelet.dra.lose_state()
    return "dra_manager_state is deleted"


def stop_api_server(world, chance):
    if not world.cluster.is_up:
        return None
    world.cluster.stop()
    return "it is down"


def start_api_server(world, chance):
    if world.cluster.is_up:
        return None
    world.cluster.start()
    await_service(world)
    return "it runs"


def fill_disk(world, chance):
    disk = chance.choice(DISKS)
    if disk in world.full_disks:
        return None
    spare_pages, space = chance.choice([0, 0, 1, 2, 4, 8]), os.statvfs(disk)
    with open(disk / "filler", "wb") as filler, contextlib.suppress(OSError):
        os.posix_fallocate(filler.fileno(), 0, (space.f_bavail - spare_pages) * space.f_frsize)
    world.full_disks.add(disk)
    return f"{disk} has {os.statvfs(disk).f_bavail} pages left"


def free_disks(world, chance):
    if not world.full_disks:
        return None
    world.free_disks()
    await_service(world)
    return "there is room"


def damage(path, chance):
    """None of the ways needs free space."""
    way = chance.choice(["deleted", "emptied", "cut short", "overwritten"])
    try:
        if way == "deleted":
            path.unlink()
        elif way == "overwritten":
            with open(path, "r+b") as file:
                file.write(bytes(min(16, path.stat().st_size)))
        else:
            os.truncate(path, path.stat().st_size // 2 if way == "cut short" else 0)
    except FileNotFoundError:
        return None
    return f"{path.name} is {way}"


def damage_ledger(world, chance):
    """PodResources omits a pod that was deleted by force, so its claims cannot be recovered."""
    if any(tenant.forced for tenant in world.tenants):
        return None
    for tenant in world.tenants:
        tenant.lost_state = True
    files = ledger_files()
    chosen = chance.sample(files, chance.choice([min(1, len(files)), len(files)]))
    return ", ".join(filter(None, (damage(path, chance) for path in chosen)))


def damage_checkpoint(world, chance):
    """It stays so until the kubelet next admits a pod or gets a list of devices."""
    with world.kubelet.resources.lock:
        return damage(CHECKPOINT, chance)


def damage_record(world, chance):
    sandboxes = [tenant.sandbox for tenant in world.tenants if tenant.sandbox] + world.abandoned
    records = [
        (path.name, sandbox)
        for sandbox in sandboxes
        for path in sorted(cni.JOURNAL.glob(f"attachments/{sandbox.pod.container_id}:*"))
    ]
    if not records:
        return None
    key, sandbox = chance.choice(records)
    folders = chance.choice([{"attachments"}, {"copies"}, {"attachments", "copies"}])
    if len(folders | sandbox.damaged) == 2:
        # Without both files, the addresses can be found only from a DEL's own config and from the
        # names of the links. So "attach": "pod", whose config has no IPAM, keeps one file, and any
        # other gets a whole DEL while it has its links.
        if key.endswith(":eth0") or not sandbox.links or sandbox in world.abandoned:
            return None
        sandbox.needs_del = True
        world.unrestorable |= world.kernel.vfs_in(sandbox.pod.netns)
    sandbox.damaged |= folders
    outcomes = [f"{each}/{damage(cni.JOURNAL / each / key, chance)}" for each in sorted(folders)]
    return ", ".join(outcomes)


def delete_state_file(world, chance):
    path = STATE_DIR / chance.choice(["cni.sock", "networks.json", "rdma-check"])
    path.unlink(missing_ok=True)
    return f"{path.name} is deleted"
