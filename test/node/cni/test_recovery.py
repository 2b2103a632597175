"""Missed, late and hindered DELs, killed ADDs, and the sweep."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cni import JOURNAL, PLUGINS, fixtures, host_local, macvlan_rails, network, wait_until

runtime, host, modelled = fixtures.runtime, fixtures.host, fixtures.modelled

HOST_LOCAL = PLUGINS / "host-local"


@pytest.fixture
def config(host):
    """A VF on rail 1 and a macvlan on rail 2."""
    rails = macvlan_rails([pf.netdev for pf in host.pfs[:2]], mtu=1400, mac="02:aa:00:00:00:01")
    rails["rails"][0]["deviceID"] = host.vfs[0].address
    return rails


def with_ipam(config, plugin):
    rails = [rail | {"ipam": rail["ipam"] | {"type": plugin}} for rail in config["rails"]]
    return config | {"rails": rails}


def record_of(pod):
    return JOURNAL / f"attachments/{pod.container_id}:net1"


def edit_record(pod, **members):
    first, rest = record_of(pod).read_text().split("\n", 1)
    record_of(pod).write_text(json.dumps(json.loads(first) | members) + "\n" + rest)


def sweep_until_clean(runtime):
    lines = []
    wait_until(lambda: lines.extend(runtime.sweep()) or not runtime.files())
    return lines


def test_del_needs_neither_the_config_nor_the_namespace_path(runtime, config):
    pod, before = runtime.pod(), runtime.state()
    pod.add(config)
    pod.delete(b"", CNI_NETNS=None, CNI_PATH=None, CNI_ARGS=None)
    assert runtime.state() == before and pod.is_empty()


@pytest.mark.parametrize("leftover", ["nothing", "file", "another namespace"])
def test_del_restores_a_vf_that_a_dead_namespace_sent_home(runtime, config, leftover):
    pod, before = runtime.pod(), runtime.state()
    pod.add(config)
    pod.destroy_returning("net1")
    if leftover == "file":
        Path(pod.netns).touch()
    elif leftover == "another namespace":
        runtime.pod().ip("link add net1 type veth peer name net1r2")
    pod.delete(config)
    assert runtime.state() == before and runtime.log == ""
    assert leftover != "another namespace" or set(pod.links()) == {"net1", "net1r2"}


def test_the_name_is_restored_when_udev_made_it_an_alternative(runtime, host, config):
    pod, before = runtime.pod(), runtime.state()
    pod.add(config)
    pod.destroy_returning("net1")
    runtime.sandbox.ip(f"link property add dev net1 altname {host.vfs[0].netdev}")
    pod.delete(config)
    assert runtime.state() == before


@pytest.mark.parametrize("namespace", ["alive", "dead"])
def test_alternative_names_are_restored_whatever_the_pod_did_to_them(
    runtime, host, config, namespace
):
    """Left in place, "eth0" would keep the VF out of every later pod."""
    runtime.sandbox.ip(f"link property add dev {host.vfs[0].netdev} altname enp1s0f0v0")
    pod, before = runtime.pod(), runtime.state()
    pod.add(config)
    added = ["eth0", *(f"{number:0100}" for number in range(300))]
    if namespace == "alive":
        added.append(host.pfs[1].netdev)  # the host has it, so the link cannot go there with it
    pod.ip("link property del dev net1 altname enp1s0f0v0")
    pod.ip(*(f"link property add dev net1 altname {name}" for name in added))
    if namespace == "dead":
        pod.destroy_returning("net1")
    pod.delete(config)
    assert runtime.state() == before and runtime.log == ""


def test_a_vf_whose_alternative_name_was_taken_still_comes_home(runtime, host, config):
    lent, other = (vf.netdev for vf in host.vfs[:2])
    runtime.sandbox.ip(f"link property add dev {lent} altname storage0")
    pod = runtime.pod()
    pod.add(config)
    runtime.sandbox.ip(f"link property add dev {other} altname storage0")
    pod.delete(config)
    assert lent in runtime.links() and pod.is_empty() and not runtime.files()


def test_a_vf_whose_name_was_taken_still_comes_home(runtime, host, config):
    pod = runtime.pod()
    pod.add(config)
    runtime.sandbox.ip(f"link add {host.vfs[0].netdev} type veth peer name net1")
    pod.delete(config)
    (link,) = [link for name, link in runtime.links().items() if name.startswith("back")]
    assert (link["address"], link["mtu"]) == (host.vfs[0].netdevs[0].mac, 1500)
    assert "not restored in full" in runtime.log and not runtime.files()


def test_del_reaches_an_unmounted_namespace_through_a_process(runtime, config):
    pod, before = runtime.pod(), runtime.state()
    pod.add(config)
    command = ["nsenter", f"--net={pod.netns}", "cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as inhabitant:
        wait_until(lambda: os.path.samefile(f"/proc/{inhabitant.pid}/ns/net", pod.netns))
        pod.destroy()
        assert runtime.sweep() == []
        pod.delete(config)
        assert runtime.state() == before


def test_the_sweep_spares_a_live_namespace_that_it_cannot_see(runtime, config):
    pod = runtime.pod()
    pod.add(config)
    attached = runtime.state(), pod.links()
    blind = ["unshare", "--mount", "sh", "-c", 'umount "$0" && exec "$@"', pod.netns]
    assert runtime.sweep() == runtime.sweep(*blind) == runtime.sweep("unshare", "--net") == []
    assert (runtime.state(), pod.links()) == attached


def test_the_sweep_undoes_an_orphan_and_says_so_once(runtime, config):
    pod, before = runtime.pod(), runtime.state()
    pod.add(config)
    pod.destroy_returning("net1")
    (line,) = sweep_until_clean(runtime)
    assert "cleaned up after id-pod:net1" in line
    assert runtime.state() == before and runtime.sweep() == []


def test_after_a_reboot_the_sweep_frees_addresses_and_touches_no_link(runtime, config):
    pod = runtime.pod()
    pod.add(config)
    links = runtime.links(), pod.links()
    edit_record(pod, bootID="an earlier boot")
    assert len(runtime.sweep()) == 1
    assert not runtime.files() and (runtime.links(), pod.links()) == links


def test_the_next_pod_gets_an_orphans_vf_and_a_late_del_leaves_it_there(runtime, config):
    old, new, before = runtime.pod("old"), runtime.pod("new"), runtime.state()
    old.add(config)
    error = new.refusal(config)
    assert error.code == 11 and "is attached to pod default/old as net1" in error.message
    new.delete(config)
    assert set(old.links()) == {"net1", "net1r2"}

    old.destroy_returning("net1")
    new.add(config)
    attached = runtime.state(), new.links()
    old.delete(config)
    assert (runtime.state(), new.links()) == attached and len(runtime.leases()) == 2
    new.delete(config)
    assert runtime.state() == before


def test_a_link_named_in_the_config_is_taken_back_from_an_orphan(runtime, host):
    old, new, before = runtime.pod("old"), runtime.pod("new"), runtime.state()
    config = network(type="host-device", device=host.pfs[0].netdev)
    old.add(config)
    assert new.refusal(config).code == 11
    old.destroy_returning("net1")
    new.add(config)
    new.delete(config)
    assert runtime.state() == before


def test_a_failed_release_is_retried_without_touching_the_next_owner(runtime, config):
    broken = runtime.sandbox.scratch / "broken"
    runtime.install("flaky", f"[ -e {broken} ] && exit 3; exec {HOST_LOCAL}")
    old, new, before = runtime.pod("old"), runtime.pod("new"), runtime.state()
    old.add(with_ipam(config, "flaky"))
    broken.touch()
    old.delete(config)
    assert "will be retried" in runtime.log and "flaky ended with status 3" in runtime.log
    assert runtime.links() == before["links"] and len(runtime.leases()) == 2
    (line,) = runtime.sweep(statuses=[3])
    assert "warning: id-old:net1 is not fully undone" in line and "flaky ended" in line

    new.add(config)
    links = new.links()
    broken.unlink()
    assert len(runtime.sweep()) == 1
    assert new.links() == links and sorted(runtime.leases()) == ["10.1.0.3", "10.2.0.3"]


def test_a_retried_release_does_not_wait_for_an_ipoib_child_that_is_deleted(modelled):
    adapter = modelled(link="infiniband", vfs=0)
    runtime, broken = adapter.runtime, adapter.sandbox.scratch / "broken"
    runtime.install("flaky", f"[ -e {broken} ] && exit 3; exec {HOST_LOCAL}")
    ipam = host_local("10.1.0.0/24") | {"type": "flaky"}
    pod, config = runtime.pod(), network(master=adapter.host.pfs[0].netdev, ipam=ipam)
    pod.add(config)
    broken.touch()
    pod.delete(config)
    assert pod.is_empty() and runtime.leases()
    pod.destroy()
    broken.unlink()
    pod.delete(config)
    assert runtime.log == "" and not runtime.files()


def test_del_of_a_whole_pod_removes_half_a_record(runtime):
    (JOURNAL / "attachments").mkdir(parents=True)
    (JOURNAL / "attachments/.id-pod:net1.tmp").write_text("{")
    runtime.pod().delete(network(attach="pod"))
    assert not runtime.files()


def test_a_record_of_a_newer_version_is_left_alone(runtime, config):
    pod = runtime.pod()
    pod.add(config)
    edit_record(pod, version=2)
    attached = runtime.state()
    assert "needs a newer rdma-cni" in pod.refusal(config, "DEL").message
    assert runtime.sweep() == [] and runtime.state() == attached


def test_a_full_disk_refuses_add_and_does_not_hinder_del(runtime, config):
    JOURNAL.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", JOURNAL], check=True)
    pod, before = runtime.pod(), runtime.links()
    pod.add(config)
    with pytest.raises(OSError, match="No space"):
        (JOURNAL / "filler").write_bytes(bytes(1 << 20))
    pod.delete(config)
    with pytest.raises(OSError, match="No space"):
        (JOURNAL / "filler").write_bytes(bytes(1 << 20))
    error = pod.refusal(config)
    assert error.code == 5 and "No space left" in error.message
    assert runtime.state() == {"links": before, "files": ["rdma-cni/filler"]}


@pytest.mark.parametrize("delay", [0.3, pytest.param(600, marks=pytest.mark.slow)])
def test_the_ipam_child_of_a_killed_add_takes_no_lease_after_the_del(runtime, config, delay):
    started = runtime.sandbox.scratch / "started"
    late = f'[ "$CNI_COMMAND" = ADD ] && echo $$ >>{started} && sleep {delay}; {HOST_LOCAL}'
    runtime.install("late", late)
    pod, before = runtime.pod(), runtime.state()
    add = pod.invocation("ADD", with_ipam(config, "late"))
    with subprocess.Popen(add["args"], env=add["env"], stdin=subprocess.PIPE) as process:
        process.stdin.write(add["input"])
        process.stdin.close()
        wait_until(lambda: started.exists() and started.read_text().endswith("\n"))
        process.kill()
    pod.delete(config)
    for pid in started.read_text().split():
        wait_until(lambda pid=pid: has_ended(pid), seconds=5)
    assert runtime.state() == before and pod.is_empty()


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_different_vfs_attach_side_by_side(runtime, host):
    """Each IPAM call waits until all three have begun."""
    arrivals = runtime.sandbox.scratch / "arrivals"
    meet = f'echo >>{arrivals}; until [ "$(wc -l <{arrivals})" -ge 3 ]; do sleep 0.01; done'
    runtime.install("meet", f"{meet}; exec {HOST_LOCAL}")
    ipam = host_local("10.1.0.0/24") | {"type": "meet"}
    calls = [
        runtime.pod(f"pod{number}").invocation("ADD", network(deviceID=vf.address, ipam=ipam))
        for number, vf in enumerate(host.vfs[:3])
    ]
    with ThreadPoolExecutor(3) as pool:
        assert len({result["ips"][0]["address"] for result in pool.map(runtime.run, calls)}) == 3


def test_gc_frees_what_is_not_listed_and_tells_ipam_of_every_rail(runtime, host, config):
    seen = runtime.sandbox.scratch / "seen"
    runtime.install("spy", f'[ "$CNI_COMMAND" = GC ] && exec cat >>{seen}; exec {HOST_LOCAL}')
    kept, lost, elsewhere = (runtime.pod(name) for name in ("kept", "lost", "elsewhere"))
    children = with_ipam(macvlan_rails([pf.netdev for pf in host.pfs[:2]]), "spy")
    kept.add(children)
    elsewhere.add(network(name="other", master=host.pfs[0].netdev))
    before = runtime.state()
    lost.add(config)

    collect = children | {"cniVersion": "1.1.0"}
    runtime.call("GC", collect)
    assert not lost.is_empty() and not seen.exists()
    valid = [{"containerID": kept.container_id, "ifname": "net1"}]
    runtime.call("GC", collect | {"cni.dev/valid-attachments": valid})
    assert runtime.state() == before and lost.is_empty() and len(kept.links()) == 2
    for line in seen.read_text().splitlines():
        listed = json.loads(line)["cni.dev/valid-attachments"]
        assert [entry["ifname"] for entry in listed] == ["net1", "net1r2"]
