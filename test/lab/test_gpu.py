"""GPU-aligned VFs, beside a stand-in GPU plugin."""

import contextlib
from collections.abc import Iterator

import pytest

from lab import leaks, machine, node, platform, pods
from lab.gpus import ALIGNED, assert_aligned, rails_of_gpus
from lab.product import GPU, VF, Attach, Product


@pytest.mark.usefixtures("gpu_plugin")
@pytest.mark.parametrize(
    "gpu_counts",
    [pytest.param([1, 1, 2], id="3"), pytest.param([1] * 20, id="20", marks=pytest.mark.long)],
)
def test_pods_in_a_row_get_the_vfs_on_their_gpus_switches(
    product: Product, attach: Attach, gpu_counts: list[int]
) -> None:
    product.install(ALIGNED, attach=attach)
    before = leaks.snapshot()
    (peer,) = product.start({VF: len(machine.RAILS)}, "peer")
    assert tuple(interface.function.rail for interface in peer.interfaces()) == machine.RAILS

    seen = set()
    for number, count in enumerate(gpu_counts):
        (pod,) = product.start({GPU: count, VF: count}, f"trainer-{number}")
        assert_aligned(pod, peer)
        seen.update(rails_of_gpus(pod))
        # The next pod starts while this one is still being torn down.
        product.cluster.kubectl("delete", "pod", "--wait=false", pod.name)
    assert len(seen) > 1

    pods.delete_all(product.cluster)
    leaks.assert_restored(before)


@contextlib.contextmanager
def cdi_turned_off() -> Iterator[None]:
    def switch(old: str, new: str) -> None:
        with node.stopped("runtime"):
            node.run(f"sed -i '/enable_cdi/s/{old}/{new}/' /etc/containerd/config.toml")
        node.wait_for_runtime()

    switch("true", "false")
    try:
        yield
    finally:
        switch("false", "true")


@pytest.mark.long
@pytest.mark.skipif(platform.IS_CRIO, reason="CRI-O always has CDI on")
def test_a_runtime_without_cdi_fails_the_start_and_says_why(product: Product) -> None:
    product.install(ALIGNED)
    with cdi_turned_off():
        product.cluster.apply(product.manifest("no-cdi", {VF: 1}))
        assert pods.failure(product.cluster, "no-cdi", "enable-CDI-in-the-container-runtime")
        assert (
            "running" not in pods.status(product.cluster, "no-cdi")["containerStatuses"][0]["state"]
        )
        pods.delete_all(product.cluster)
