"""What the kubelet, Multus and the runtime do.

A call may fail at any time, as its caller would try again. Only a restart on a well node must work.
"""

import json
import subprocess

import cni
from apiserver.cluster import GPU_DRIVER
from kubelet import GPU, AdmissionError, Claim, Container, PrepareError, StartError, wait_until
from kubelet.pools import verbs_in
from kubelet.wait import DEADLINE
from walk import checks
from walk.kernel import links_in
from walk.world import JOINED, SHARED, Sandbox, Tenant, own_ipam

POD_NAMES = [f"pod-{number}" for number in range(8)]  # they come back, as in a StatefulSet
CHAINED = cni.network(name="cluster", attach="pod", prevResult={"cniVersion": "1.0.0"})
VF_NETWORK = cni.network(name="vfs", ipam=cni.host_local("10.2.0.0/22"), vlan=7)
SHARED_NETWORK = cni.network(name="macvlans", ipam=own_ipam("10.3.0.0/16"))
KILLS = 0.06  # the share of the CNI's calls that are given little time
GPUS = {GPU, GPU_DRIVER}

# The daemon holds a Prepare while its device is busy. A kubelet that gives up sooner keeps the walk
# moving, and leaves the daemon working on a claim that may be unprepared meanwhile.
PREPARE_PATIENCE = 0.5


def free_ids(world):
    """What a scheduler could still ask of the device plugins, by resource."""
    free = {}
    for name, resource in list(world.kubelet.resources.items()):
        pods = world.kubelet.pods
        held = {id for pod in pods for each in pod.containers for id in each.ids.get(name, [])}
        if count := len(set(resource.healthy) - held):
            free[name] = count
    return free


def free_devices(world):
    """Likewise, of the slices."""
    free = world.cluster.free() if world.cluster.is_up else {}
    return {name: len(devices) for name, devices in free.items() if devices}


def choose_requests(chance, free):
    """Takes them out of free."""
    ours = sorted(name for name in free if name not in GPUS and free[name])
    names = chance.sample(ours, min(len(ours), chance.choice([1, 1, 1, 2])))
    requests = {name: min(free[name], chance.choice([1, 1, 2])) for name in names}
    if free.get(gpu := chance.choice(sorted(GPUS))) and chance.random() < 0.5:
        requests[gpu] = 1
    for name, count in requests.items():
        free[name] -= count
    return requests


def container_for(chance, requests, claimed):
    """What it has of the claimed resources is in one claim, or in one for each."""
    wanted = [(name, count) for name, count in requests.items() if name in claimed]
    groups = chance.choice([[wanted], [[each] for each in wanted]]) if wanted else []
    claims = [Claim({f"request-{n}": each for n, each in enumerate(group)}) for group in groups]
    return Container({n: c for n, c in requests.items() if n not in claimed}, claims=claims)


def divide_one_claim(containers):
    """Merges their claims into one, of which each names its own requests."""
    requests = {}
    claim = Claim(requests)
    for container in containers:
        own = [each for claim in container.claims for each in claim.requests.values()]
        named = {f"{container.name}-{n}": each for n, each in enumerate(own)}
        requests |= named
        container.claims = [(claim, name) for name in named]


def choose_containers(chance, free, claimed):
    shape = chance.choice(["one"] * 5 + ["init", "init only", "sidecar", "two"])
    first = container_for(chance, choose_requests(chance, free), claimed)
    if shape == "one":
        return [first]
    if shape.startswith("init"):  # the kubelet gives the app container the same IDs again
        init = Container(first.requests, "init", "init", claims=first.claims)
        return [init, first if shape == "init" else Container({})]
    first.name, first.kind = "first", "sidecar" if shape == "sidecar" else "app"
    both = [first, container_for(chance, choose_requests(chance, free), claimed)]
    if chance.random() < 0.3:
        divide_one_claim(both)
    return both


def claimed_by(container):
    """The devices that it has from our driver."""
    return [
        result
        for claim, request in container.uses
        for result in claim.results
        if request in (None, result.request) and result.source not in GPUS
    ]


def resources_of(container):
    return container.ids.keys() - GPUS | {each.source for each in claimed_by(container)}


def admit(world, chance):
    claimable = free_devices(world)
    free = free_ids(world) | claimable
    unused = sorted(set(POD_NAMES) - {pod.name for pod in world.kubelet.pods})
    if world.kubelet_state != "up" or not unused or not free.keys() - GPUS:
        return None
    name, containers = chance.choice(unused), choose_containers(chance, free, claimable)
    try:
        pod = world.kubelet.admit(containers, name)
    except (AdmissionError, LookupError, ValueError) as error:  # the plugin may have just gone
        for half_admitted in [pod for pod in world.kubelet.pods if pod.name == name]:
            world.kubelet.delete(half_admitted)
        world.tally["admissions that failed"] += 1
        return f"{name} is refused: {error}"
    world.tenants.append(Tenant(pod, chance.random() < 0.7))
    got = {
        each.name: (each.ids, [f"{one.source} {one.device}" for one in claimed_by(each)])
        for each in containers
    }
    return f"{name} ({pod.uid}) gets {got} {[claim.name for claim in pod.claims]}"


def networks_of(world, tenant):
    """The cluster's own network, and then one of Multus's for each ID or claimed resource."""
    pod, delegates = tenant.pod, []
    for name in sorted({name for each in pod.containers for name in each.ids} - {GPU, JOINED}):
        network = SHARED_NETWORK if name == SHARED else VF_NETWORK
        for id in pod.ids(name)[: 1 if name == SHARED else None] if tenant.annotated else []:
            delegates.append(network | {"resourceName": name, "deviceID": id})
    claimed = {one.source for each in pod.containers for one in claimed_by(each)} - {JOINED}
    for name in sorted(claimed) if tenant.annotated else []:
        network = SHARED_NETWORK if name == SHARED else VF_NETWORK
        delegates.append(network | {"resourceName": name, "units": "all"})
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


def attach(world, chance, tenant, kills=KILLS, patience=PREPARE_PATIENCE):
    try:
        world.kubelet.dra.prepare(tenant.pod, patience)
    except PrepareError as error:
        world.tally["claims that were not prepared"] += 1
        return str(error)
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
    assert verbs_in(container.got) or not resources_of(container), "it starts with no device"
    tenant.claimed_vfs |= checks.vfs_prepared(world, tenant.pod)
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
        resources = set().union(*map(resources_of, tenant.pod.containers))
        checks.check_started(world, tenant, tenant.annotated or resources <= {JOINED})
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
        for each in claimed_by(container):
            kinds |= {"a claim", f"a claimed {each.device.partition('-')[0]}"}
    return kinds


def advance(world, chance):
    """Gives a pod its sandbox, or starts its next container."""
    waiting = [tenant for tenant in world.tenants if not tenant.running and not tenant.forced]
    if world.kubelet_state != "up" or not waiting:
        return None
    tenant = chance.choice(waiting)
    done = start_next(world, tenant) if tenant.sandbox else attach(world, chance, tenant)
    return f"{tenant.pod.name}: {done}"


def restart_container(world, chance):
    running = [tenant for tenant in world.tenants if tenant.running and not tenant.forced]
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
    return f"{tenant.pod.name}: {outcome}; {unprepare(world, tenant.pod)}"


def unprepare(world, pod):
    try:
        world.kubelet.delete(pod)
    except PrepareError as error:
        world.terminating.append(pod)
        return f"it stays: {error}"
    return "it is gone"


def finish_terminating(world, chance):
    if world.kubelet_state != "up" or not world.terminating:
        return None
    pod = world.terminating.pop(chance.randrange(len(world.terminating)))
    return f"{pod.name}: {unprepare(world, pod)}"


def force_delete(world, chance):
    """Only a pod without a device plugin's IDs, which the kubelet itself would give out twice."""
    fit = [
        tenant
        for tenant in world.tenants
        if not tenant.forced
        and not tenant.lost_state
        and not any(each.ids for each in tenant.pod.containers)
    ]
    if world.kubelet_state != "up" or not fit:
        return None
    tenant = chance.choice(fit)
    tenant.forced = True
    world.kubelet.force_delete(tenant.pod)
    return f"{tenant.pod.name} ({tenant.pod.uid})"


def delete(world, chance):
    """Mostly a pod that has got as far as running."""
    if world.kubelet_state != "up" or not world.tenants:
        return None
    tenant = chance.choice(world.tenants)
    return (
        end(world, chance, tenant)
        if tenant.running or tenant.forced or chance.random() < 0.3
        else None
    )


def late_del(world, chance):
    if not world.abandoned:
        return None
    sandbox = world.abandoned.pop(chance.randrange(len(world.abandoned)))
    return f"{sandbox.pod.name}: {tear_down(world, chance, sandbox)}"


def take_everything(world, chance):
    """At rest, what is offered must also work: one pod gets it all, with its networks."""
    container = container_for(chance, world.layout.offer(world.host), world.layout.claimed)
    pod = world.kubelet.admit([container], chance.choice(POD_NAMES))
    tenant = Tenant(pod, annotated=True)
    world.tenants.append(tenant)
    outcome = attach(world, chance, tenant, kills=0, patience=DEADLINE)
    assert tenant.sandbox, outcome
    outcome = start_next(world, tenant)
    assert tenant.running and tenant.vfs["main"] == set(world.host.vfs), outcome
    return f"{pod.name}: {outcome}"
