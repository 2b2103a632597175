"""The right NIC for the GPU: Data Direct, NUMA distances, several rails a GPU, and guesses."""

import json

import pytest

from hosts import machines
from hosts.tree import UNREADABLE
from kubelet import GPU, StartError, wait_until
from kubelet.pools import ETH, VFS, config, rail, shared, sriov, verbs_in, verbs_nodes

FIX = 'list the rails with the "gpus" of each'


def pairs(rails):
    return [(each["pf"], each["gpus"]) for each in rails]


def true_pairs(host):
    return [(pf.address, [gpu.address for gpu in gpus]) for pf, gpus in host.pairs]


def pfs_of(host, gpu):
    return [pf for pf, gpus in host.pairs if gpu in gpus]


def findings(node, check):
    checks = json.loads(node.command("doctor", "--json").stdout)["checks"]
    return [each for each in checks if each["id"] == check]


def statuses(node, check):
    return [each["status"] for each in findings(node, check)]


def start(node, pool, **keys):
    kubelet = node.start(config(pool | {"allocation": "gpu"}, **keys))
    kubelet.wait_for(pool["resourceName"])
    return kubelet


def with_vfs(build):
    def built(root):
        host = build(root)
        for pf, _ in host.pairs:
            pf.set_num_vfs(1)
        return host

    return built


@pytest.mark.parametrize(
    ("build", "options"),
    [
        (machines.data_direct_tray, {}),
        (machines.data_direct_tray, {"ports": 2}),
        (machines.data_direct_tray, {"bluefield_rate": 800}),
        (machines.nics_on_other_numa_nodes, {}),
        (machines.four_nics_a_gpu, {}),
    ],
    ids=["data direct", "two planes", "a faster BlueField", "NUMA distances", "four a GPU"],
)
def test_found_and_listed_rails_get_their_gpus_and_go_by_their_own_addresses(node, build, options):
    host = node.build(build, **options)
    found = node.inspect()["rails"]
    assert pairs(found) == true_pairs(host)
    assert [each["name"] for each in found] == [str(n + 1) for n in range(len(found))]
    assert not [each for each in found if "guesses" in each]
    rails = [
        {"name": str(n), "selectors": {"pciAddresses": [pf.address]}}
        for n, (pf, _) in enumerate(host.pairs)
    ]
    node.write_config({"rails": rails})
    assert pairs(node.inspect()["rails"]) == true_pairs(host)


@pytest.mark.parametrize(
    "build",
    [
        machines.data_direct_tray,
        machines.nics_on_other_numa_nodes,
        with_vfs(machines.two_gpus_two_nics_a_switch),
    ],
    ids=["data direct", "NUMA distances", "a tie below one switch"],
)
def test_a_strict_pool_gives_each_gpu_its_own_cards_vf(node, build):
    host = node.build(build)
    kubelet = start(node, sriov(strict=True))
    for pf, [gpu] in host.pairs:
        [device] = kubelet.run({GPU: [gpu.uuid], VFS: 1}).main.rdma_devices()
        assert (device["pciAddress"], device["aligned"]) == (pf.vfs[0].address, True)


def test_a_card_that_leaves_the_bus_keeps_its_data_direct_gpu(node):
    host = node.build(machines.data_direct_tray)
    kubelet = start(node, sriov())
    host.pfs[1].remove()
    node.daemon.rescan()
    kubelet.wait_for(VFS, healthy=3)
    wait_until(lambda: pairs(node.inspect()["rails"]) == true_pairs(host), "the ledger's rails")


@pytest.mark.parametrize("spoilt", [UNREADABLE, b"\x90\xff\xffV3\xffcut", b"\x90\x03\x00V3\x00"])
def test_product_data_that_cannot_be_read_leaves_a_guess_and_the_same_names(node, spoilt):
    host = node.build(machines.data_direct_tray)
    for function in (*host.pfs[:2], *host.dma_functions[:2]):
        function.write("vpd", spoilt)
    rails = node.inspect()["rails"]
    assert [each["pf"] for each in rails] == [pf.address for pf, _ in host.pairs]
    assert ["guesses" in each for each in rails] == [True, True, False, False]


def test_a_row_of_numa_distances_that_does_not_fit_the_nodes_is_ignored(node):
    host = node.build(machines.nics_on_other_numa_nodes)
    host.tree.write("sys/devices/system/node/node0/distance", "10 12 32")
    host.tree.write("sys/devices/system/node/node8/distance", "32 32 10 12 12")
    assert ["guesses" in each for each in node.inspect()["rails"]] == [True, True]


@pytest.mark.parametrize(
    ("port", "control", "words"),
    [("02:00.0", 0x1D, "requests of its Data Direct"), ("02:01.0", 0x1D, "GPU's completions")],
)
def test_doctor_judges_the_acs_of_the_data_direct_path(node, port, control, words):
    host = node.build(machines.data_direct_tray)
    assert statuses(node, "acs") == statuses(node, "gpu-distance") == ["ok"] * 4
    host[f"0009:{port}"].set_acs(control)
    fault, *others = findings(node, "acs")
    assert [each["status"] for each in (fault, *others)] == ["fail", "ok", "ok", "ok"]
    assert f"0009:{port}" in fault["message"] and words in fault["message"]
    host[f"0009:{port}"].write("config", bytes(64))
    assert statuses(node, "acs")[0] == "unknown"


def test_doctor_judges_the_iommu_group_and_the_link_of_a_data_direct_gpu(node):
    host = node.build(machines.data_direct_tray)
    for dma, (_, [gpu]) in list(zip(host.dma_functions, host.pairs, strict=True))[1:]:
        dma.iommu_group = gpu.iommu_group
    for device in host.pfs + host.gpus + host.dma_functions:
        device.set_iommu("identity")
    assert statuses(node, "iommu") == ["warn", "ok", "ok", "ok"]
    host.gpus[0].set_pcie(width=8)
    narrow = [each["subject"] for each in findings(node, "pcie-link") if each["status"] == "warn"]
    assert narrow == [f"GPU {host.gpus[0].address}"]


def without_distances(root):
    return machines.nics_on_other_numa_nodes(root, distances=False)


GUESSED = pytest.mark.parametrize(
    "build", [with_vfs(machines.gb200), without_distances], ids=["a tie", "address order"]
)


@GUESSED
@pytest.mark.parametrize("pool", [sriov(), shared()], ids=["sriov", "shared"])
def test_a_guess_is_aligned_nowhere(node, build, pool):
    host = node.build(build)
    kubelet, name = start(node, pool), pool["resourceName"]
    gpu = host.gpus[0]
    [device] = kubelet.run({GPU: [gpu.uuid], name: 1}, name="guessed").main.rdma_devices()
    assert device["aligned"] is False and "is a guess" in device["note"] and FIX in device["note"]
    node.daemon.wait_for_log("(?i)warn.*guessed.*not aligned.*is a guess")
    assert "beside GPU" not in node.daemon.log
    assert node.daemon.metric("rdma_gpu_bindings", aligned="true") == 0
    assert node.daemon.metric("rdma_gpu_bindings", aligned="false") == 1
    seen = node.inspect()
    assert [binding["aligned"] for binding in seen["bindings"]] == [False]
    assert "is a guess" in seen["rails"][0]["guesses"][gpu.address]
    [row] = [
        line
        for line in node.command("inspect").stdout.splitlines()
        if line.split()[:1] == [gpu.address]
    ]
    assert "?" in row and "*" not in row
    for each in findings(node, "gpu-distance"):
        assert each["status"] != "ok" and "is a guess" in each["message"]


def test_an_ordinary_pool_does_not_pass_a_guess_off_as_the_devices_gpu(node):
    node.build(without_distances)
    kubelet = node.start(config(sriov()))
    kubelet.wait_for(VFS)
    [device] = kubelet.run({VFS: 1}).main.rdma_devices()
    assert device["aligned"] is False and "is a guess" in device["note"]


@GUESSED
@pytest.mark.parametrize("pool", [sriov(strict=True), shared(strict=True)], ids=["sriov", "shared"])
def test_a_guess_fails_under_strict_until_its_fix_is_taken(node, build, pool):
    host = node.build(build)
    kubelet, name = start(node, pool), pool["resourceName"]
    pod = kubelet.admit({GPU: [host.gpus[0].uuid], name: 1})
    with pytest.raises(StartError, match=f"is a guess.*strict.*{FIX}"):
        kubelet.start_pod(pod)
    assert set(statuses(node, "gpu-distance")) == {"fail"}

    rails = [rail(f"r{n}", pf, gpus=[gpu.address]) for n, (pf, [gpu]) in enumerate(host.pairs)]
    node.write_config(config(pool | {"allocation": "gpu"}, rails=rails))
    node.daemon.wait_for_log("rail r0 is port")
    assert [device["aligned"] for device in kubelet.start_pod(pod).main.rdma_devices()] == [True]


def test_a_stored_binding_is_judged_by_what_is_known_now(node):
    host = node.build(machines.nics_on_other_numa_nodes)
    kubelet = start(node, sriov())
    pod = kubelet.run({GPU: [host.gpus[0].uuid], VFS: 1})
    host.tree.remove("sys/devices/system/node")
    node.restart_daemon()
    kubelet.wait_for(VFS)
    node.daemon.wait_for_metric("rdma_gpu_bindings", 1, aligned="false")
    assert [binding["aligned"] for binding in node.inspect()["bindings"]] == [False]
    assert [device["aligned"] for device in kubelet.start_pod(pod).main.rdma_devices()] == [False]


@pytest.mark.parametrize(("mode", "count"), [("hostdev", 4), ("shared", 1)])
def test_a_gpu_gets_all_four_of_its_adapters(node, mode, count):
    host = node.build(machines.four_nics_a_gpu)
    kubelet = start(node, shared(strict=True) | {"mode": mode})
    gpu = host.gpus[5]
    container = kubelet.run({GPU: [gpu.uuid], ETH: count}).main
    assert verbs_in(container.got) == verbs_nodes(pfs_of(host, gpu))
    assert [(d["gpu"], d["aligned"]) for d in container.rdma_devices()] == [(gpu.address, True)] * 4
    assert node.daemon.metric("rdma_gpu_bindings", aligned="true") == 4
    assert node.inspect()["gpus"][5]["rails"] == ["21", "22", "23", "24"]
    assert statuses(node, "gpu-distance") == ["ok"] * 32
    assert len(kubelet.run({GPU: 7, ETH: 28 if mode == "hostdev" else 1}).main.rdma_devices()) == 28


def test_a_share_does_without_a_rail_that_is_down_while_its_gpu_has_another(node):
    host = node.build(machines.four_nics_a_gpu, gpus=2, vfs=1)
    kubelet = start(node, shared(strict=True))
    host.pfs[1].set_port("DOWN")
    node.daemon.rescan()
    node.daemon.wait_for_metric("rdma_rail_up", 0, rail="2")
    container = kubelet.run({GPU: [host.gpus[0].uuid], ETH: 1}).main
    assert [device["rail"] for device in container.rdma_devices()] == ["1", "3", "4"]


def test_vfs_go_round_a_gpus_rails_and_a_refusal_names_each(node):
    host = node.build(machines.four_nics_a_gpu, gpus=2, vfs=2)
    kubelet = start(node, sriov(strict=True, rails=["1", "2", "3", "5"]))
    gpu = host.gpus[0]
    container = kubelet.run({GPU: [gpu.uuid], VFS: 6}).main
    assert [device["rail"] for device in container.rdma_devices()] == list("112233")
    kubelet.add_gpus([f"{gpu.uuid}::1"], "nvidia.com/gpu.shared")
    why = f"rail 1 of GPU {gpu.address} is full, rail 2 is full, .* rail 4 is not in the pool"
    with pytest.raises(StartError, match=why):
        kubelet.run({"nvidia.com/gpu.shared": 1, VFS: 1})


def test_rails_that_name_one_gpu_take_turns_however_near_each_is(node):
    host = node.build(machines.four_nics_a_gpu, gpus=2, vfs=2)
    gpu = host.gpus[0]
    rails = [rail(name, host.pfs[n], gpus=[gpu.address]) for name, n in (("near", 0), ("far", 4))]
    kubelet = start(node, sriov(strict=True), rails=rails)
    container = kubelet.run({GPU: [gpu.uuid], VFS: 2}).main
    assert [device["rail"] for device in container.rdma_devices()] == ["near", "far"]


def test_a_fallback_goes_by_numa_distance(node):
    host = node.build(machines.nics_on_other_numa_nodes)
    host.add_pf("71:00.0", via="70:01.0", numa=0, vfs=1).set_port("DOWN")
    own = rail("own", host.pfs[2], gpus=[host.gpus[0].address])
    kubelet = start(node, sriov(), rails=[rail("far", host.pfs[0]), rail("near", host.pfs[1]), own])
    [device] = kubelet.run({GPU: [host.gpus[0].uuid], VFS: 1}).main.rdma_devices()
    assert (device["rail"], device["aligned"]) == ("near", False)


@pytest.mark.parametrize("mode", ["hostdev", "sriov"])
def test_gpus_with_unequal_numbers_of_rails_get_one_device_on_each(node, mode):
    host = node.build(machines.four_nics_a_gpu, gpus=2, vfs=2 * (mode == "sriov"))
    kubelet = start(node, sriov(strict=True, rails=list("123456")) | {"mode": mode})
    devices = kubelet.run({GPU: 2, VFS: 6}).main.rdma_devices()
    assert [device["rail"] for device in devices] == list("123456")
    assert [device["gpu"] for device in devices[3:5]] == [gpu.address for gpu in host.gpus]


def one_card_and_two_gpus(root):
    host = machines.Machine(root)
    for bus in (1, 2):
        host.add_gpu(f"{bus}1:00.0", via=f"{bus}0:01.0", numa=0)
    host.add_card("51", via="50:01.0", numa=0, vfs=1, vf_offset=8)
    return host


def test_a_tie_between_the_ports_of_one_card_is_no_guess(node):
    node.build(one_card_and_two_gpus)
    devices = start(node, sriov(strict=True)).run({GPU: 2, VFS: 2}).main.rdma_devices()
    assert [(each["rail"], each["aligned"]) for each in devices] == [("1", True), ("2", True)]


def test_a_binding_whose_rail_has_left_the_list_is_not_aligned(node):
    host = node.build(machines.nics_on_other_numa_nodes)
    kubelet = start(node, sriov())
    pf, [gpu] = host.pairs[0]
    pod = kubelet.run({GPU: [gpu.uuid], VFS: 1})
    others = [rail("other", other) for other in host.pfs if other is not pf]
    node.write_config(config(sriov(allocation="gpu"), rails=others))
    node.daemon.wait_for_metric("rdma_gpu_bindings", 1, aligned="false")
    assert [device["aligned"] for device in kubelet.start_pod(pod).main.rdma_devices()] == [False]
