"""What the kubelet, Multus and the runtime do.

A call may fail at any time, as its caller would try again. Only a restart on a well node must work.
"""

import json
import subprocess

import cni
from kubelet import GPU, AdmissionError, Container, StartError, wait_until
from kubelet.pools import verbs_in
from walk import checks
from walk.kernel import links_in
from walk.world import JOINED, SHARED, Sandbox, Tenant, own_ipam

POD_NAMES = [f"pod-{number}" for number in range(8)]  # they come back, as in a StatefulSet
CHAINED = cni.network(name="cluster", attach="pod", prevResult={"cniVersion": "1.0.0"})
VF_NETWORK = cni.network(name="vfs", ipam=cni.host_local("10.2.0.0/22"), vlan=7)
SHARED_NETWORK = cni.network(name="macvlans", ipam=own_ipam("10.3.0.0/16"))
KILLS = 0.06  # the share of the CNI's calls that are given little time


def free_ids(world):
    """What a scheduler could still ask of the node, by resource."""
    free = {}
    for name, resource in list(world.kubelet.resources.items()):
        pods = world.kubelet.pods
        held = {id for pod in pods for each in pod.containers for id in each.ids.get(name, [])}
        if count := len(set(resource.healthy) - held):
            free[name] = count
    return free


def choose_requests(chance, free):
    """Takes them out of free."""
    ours = sorted(name for name in free if name != GPU and free[name])
    names = chance.sample(ours, min(len(ours), chance.choice([1, 1, 1, 2])))
    requests = {name: min(free[name], chance.choice([1, 1, 2])) for name in names}
    if free.get(GPU) and chance.random() < 0.5:
        requests[GPU] = 1
    for name, count in requests.items():
        free[name] -= count
    return requests


def choose_containers(chance, free):
    shape = chance.choice(["one"] * 5 + ["init", "init only", "sidecar", "two"])
    first = choose_requests(chance, free)
    if shape == "one":
        return [Container(first)]
    if shape.startswith("init"):  # the kubelet gives the app container the same IDs again
        return [Container(first, "init", "init"), Container(first if shape == "init" else {})]
    kind = "sidecar" if shape == "sidecar" else "app"
    return [Container(first, "first", kind), Container(choose_requests(chance, free))]


def admit(world, chance):
    free = free_ids(world)
    unused = sorted(set(POD_NAMES) - {tenant.pod.name for tenant in world.tenants})
    if world.kubelet_state != "up" or not unused or not free.keys() - {GPU}:
        return None
    name, containers = chance.choice(unused), choose_containers(chance, free)
    try:
        pod = world.kubelet.admit(containers, name)
    except (AdmissionError, LookupError, ValueError) as error:  # the plugin may have just gone
        for half_admitted in [pod for pod in world.kubelet.pods if pod.name == name]:
            world.kubelet.delete(half_admitted)
        world.tally["admissions that failed"] += 1
        return f"{name} is refused: {error}"
    world.tenants.append(Tenant(pod, chance.random() < 0.7))
    return f"{name} ({pod.uid}) gets { {each.name: each.ids for each in containers} }"


def networks_of(world, tenant):
    """The cluster's own network, and then one of Multus's for each ID."""
    pod, delegates = tenant.pod, []
    for name in sorted({name for each in pod.containers for name in each.ids} - {GPU, JOINED}):
        network = SHARED_NETWORK if name == SHARED else VF_NETWORK
        for id in pod.ids(name)[: 1 if name == SHARED else None] if tenant.annotated else []:
            delegates.append(network | {"resourceName": name, "deviceID": id})
    return [(CHAINED, "eth0")] + [(each, f"net{n}") for n, each in enumerate(delegates, 1)]


def call_cni(world, sandbox, verb, network, kill_after):
    """Returns the result, and what went wrong if anything did."""
    config, ifname = network
    invocation = sandbox.pod.invocation(verb, config, ifname)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(invocation["args"], env=invocation["env"], **pipes) as call:
        try:
            output, log = call.communicate(invocation["input"], kill_after or 120)
        except subprocess.TimeoutExpired:
            call.kill()
            assert kill_after, f"{verb} of {ifname} hangs"
            world.tally[f"killed {verb}s"] += 1
            return None, f"{verb} of {ifname} is killed"
        finally:
            call.wait()
            world.kernel.follow_links()
    assert call.returncode in (0, 1), f"{verb} ended with status {call.returncode}: {log}"
    result = json.loads(output or "{}")
    if call.returncode:
        return None, f"{verb} of {ifname} fails: {result['msg']}"
    world.cni_log += [f"{sandbox.pod.name} {verb}: {line}" for line in log.decode().splitlines()]
    return result, None


def maybe_kill(chance, probability):
    """The seconds after which a call is killed, spread over the time that one takes."""
    return 0.001 * 60 ** chance.random() if chance.random() < probability else None


def send_del(world, chance, sandbox):
    for network in reversed(sandbox.networks):
        kill_after = maybe_kill(chance, 0 if sandbox.needs_del else KILLS)
        _, trouble = call_cni(world, sandbox, "DEL", network, kill_after)
        if trouble:
            return trouble
    sandbox.networks = []
    return "DEL"


def destroy(world, sandbox):
    if sandbox.exists:
        world.kernel.destroy(sandbox.pod)
        sandbox.exists = False


def tear_down(world, chance, sandbox):
    outcome = send_del(world, chance, sandbox)
    if not sandbox.networks:
        destroy(world, sandbox)
    else:
        world.abandoned.append(sandbox)
    return outcome


def drop_sandbox(world, chance, tenant):
    sandbox, tenant.sandbox, tenant.started = tenant.sandbox, None, 0
    for container in tenant.pod.containers:
        container.stop()
        if container.kind == "init":
            tenant.vfs.pop(container.name, None)
    if not sandbox:
        return "no sandbox"
    fate = chance.choices(["prompt", "missed", "late", "lingering"], [7, 1, 1, 1])[0]
    if sandbox.needs_del and fate != "prompt":
        fate = "lingering"
    world.tally[f"{fate} DELs"] += 1
    if fate == "prompt":
        return f"{sandbox.pod.name}: {tear_down(world, chance, sandbox)}"
    if fate != "lingering":
        destroy(world, sandbox)
    if fate == "missed":
        return f"{sandbox.pod.name} dies, and its DEL is missed"
    world.abandoned.append(sandbox)
    return f"{sandbox.pod.name} {'lingers' if sandbox.exists else 'dies'}, and its DEL is late"


def attach(world, chance, tenant, kills=KILLS):
    pod = world.runtime.pod(f"sandbox{next(world.serials)}", **tenant.pod.identity)
    sandbox = tenant.sandbox = Sandbox(pod, networks_of(world, tenant))
    for network in sandbox.networks:
        _, trouble = call_cni(world, sandbox, "ADD", network, maybe_kill(chance, kills))
        if trouble:
            world.tally["sandboxes that failed"] += 1
            return f"{trouble}; {drop_sandbox(world, chance, tenant)}"
    sandbox.links = links_in(pod.netns)
    if sandbox.links:
        sandbox.addresses = [ip for link in pod.links().values() for ip in link["ips"]]
    return f"{pod.name} has {sandbox.links} {sandbox.addresses}"


def start(world, tenant, container):
    """Returns why it did not start, or None."""
    try:
        world.kubelet.start_container(container)
    except (StartError, ValueError) as error:  # the second is gRPC's word for a closed channel
        container.stop()
        return str(error)
    vfs = checks.vfs_granted(world, container.got)
    before = tenant.vfs.get(container.name, vfs)
    assert vfs == before or tenant.lost_state, (
        f"{tenant.pod.name} had {checks.names(before)}, and restarts with {checks.names(vfs)}"
    )
    assert verbs_in(container.got) or container.ids.keys() <= {GPU}, "it starts with no device"
    tenant.vfs[container.name] = vfs
    return None


def start_next(world, tenant):
    for earlier in tenant.pod.containers[: tenant.started]:
        if earlier.kind == "init":
            earlier.stop()
            tenant.vfs.pop(earlier.name, None)
    container = tenant.pod.containers[tenant.started]
    if trouble := start(world, tenant, container):
        world.tally["starts that failed"] += 1
        return f"{container.name} does not start: {trouble}"
    tenant.started += 1
    if tenant.running:
        checks.check_started(world, tenant)
        world.tally["pods that ran"] += 1
        world.tally.update(f"pods that ran with {kind}" for kind in kinds_of(tenant.pod))
    return f"{container.name} starts with {checks.names(tenant.vfs[container.name])}"


def kinds_of(pod):
    kinds = {"an init container" for each in pod.containers if each.kind == "init"}
    for container in pod.containers:
        for name in container.ids.keys() - {GPU}:
            by_id = {"bundle": "a bundle", "slot": "a gpu slot"}
            prefix = container.ids[name][0].partition("-")[0]
            kinds.add("a shared slot" if name == SHARED else by_id.get(prefix, "a plain VF"))
    return kinds


def advance(world, chance):
    """Gives a pod its sandbox, or starts its next container."""
    waiting = [tenant for tenant in world.tenants if not tenant.running]
    if world.kubelet_state != "up" or not waiting:
        return None
    tenant = chance.choice(waiting)
    done = start_next(world, tenant) if tenant.sandbox else attach(world, chance, tenant)
    return f"{tenant.pod.name}: {done}"


def restart_container(world, chance):
    running = [tenant for tenant in world.tenants if tenant.running]
    if world.kubelet_state != "up" or not running:
        return None
    tenant = chance.choice(running)
    container = chance.choice([each for each in tenant.pod.containers if each.kind != "init"])
    troubles = []

    def restarted():
        troubles.append(start(world, tenant, container))
        return not troubles[-1] or tenant.lost_state or not world.is_well

    wait_until(restarted, lambda: f"{tenant.pod.name} to restart: {troubles[-1]}")
    world.tally["container restarts"] += not troubles[-1]
    return f"{tenant.pod.name}/{container.name}: {troubles[-1] or 'restarts'}"


def lose_sandbox(world, chance):
    with_one = [tenant for tenant in world.tenants if tenant.sandbox]
    if not with_one:
        return None
    tenant = chance.choice(with_one)
    return f"{tenant.pod.name}: {drop_sandbox(world, chance, tenant)}"


def end(world, chance, tenant):
    world.tenants.remove(tenant)
    outcome = drop_sandbox(world, chance, tenant)
    world.kubelet.delete(tenant.pod)
    return f"{tenant.pod.name}: {outcome}"


def delete(world, chance):
    """Mostly a pod that has got as far as running."""
    if world.kubelet_state != "up" or not world.tenants:
        return None
    tenant = chance.choice(world.tenants)
    return end(world, chance, tenant) if tenant.running or chance.random() < 0.3 else None


def late_del(world, chance):
    if not world.abandoned:
        return None
    sandbox = world.abandoned.pop(chance.randrange(len(world.abandoned)))
    return f"{sandbox.pod.name}: {tear_down(world, chance, sandbox)}"


def take_everything(world, chance):
    """At rest, what is offered must also work: one pod gets it all, with its networks."""
    pod = world.kubelet.admit(world.layout.offer(world.host), chance.choice(POD_NAMES))
    tenant = Tenant(pod, annotated=True)
    world.tenants.append(tenant)
    outcome = attach(world, chance, tenant, kills=0)
    assert tenant.sandbox, outcome
    outcome = start_next(world, tenant)
    assert tenant.running and tenant.vfs["main"] == set(world.host.vfs), outcome
    return f"{pod.name}: {outcome}"
