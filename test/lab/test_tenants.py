"""Pods that are not root, and pools that only some namespaces may use."""

import json
from collections.abc import Iterator

import pytest

from lab import leaks, node, platform, pods
from lab.cluster import Cluster
from lab.process import wait_for
from lab.product import SLOTS, USUAL, VF, VFS_PER_RAIL, Attach, Pool, Product

# What the runtime inherits from the kernel, and passes on to its containers.
DEFAULT_LIMIT_KIB = "8192"

OURS = Pool(
    VF,
    VFS_PER_RAIL,
    {
        "mode": "sriov",
        "rails": ["1"],
        "subnet": "10.203.0.0/16",
        "memlock": "unlimited",
        "namespaces": ["default"],
    },
)
THEIRS = Pool(
    "example.com/theirs",
    VFS_PER_RAIL,
    {"mode": "sriov", "rails": ["2"], "subnet": "10.204.0.0/16", "namespaces": ["tenant-b"]},
)
UNRAISED = Pool(
    "example.com/shared", SLOTS, {"mode": "shared", "rails": ["3"], "subnet": "10.205.0.0/16"}
)


@pytest.fixture
def restricted_namespace(cluster: Cluster) -> Iterator[None]:
    label = "pod-security.kubernetes.io/enforce"
    cluster.kubectl("label", "--overwrite", "namespace", "default", f"{label}=restricted")
    yield
    cluster.kubectl("label", "namespace", "default", f"{label}-")


def install(product: Product, attach: Attach = USUAL) -> None:
    """Only a pool's own memlock counts, whatever the platform's preset says."""
    product.install(OURS, THEIRS, UNRAISED, attach=attach, memlock=False)


def limit_in_exec(cluster: Cluster, pod: str, container: str = "main") -> str:
    return cluster.kubectl("exec", pod, "-c", container, "--", "sh", "-c", "ulimit -l").strip()


def register_64_mib(cluster: Cluster, pod: str) -> list[str]:
    """Runs rdma-check through kubectl exec, and gives the checks that failed."""
    command = ("/run/rdma/rdma-check", "--json", "--register-mib=64", "--measure-ms=50")
    result = cluster.try_kubectl("exec", pod, "-c", "main", "--", *command)
    print(result.stdout, result.stderr)
    return [each["id"] for each in json.loads(result.stdout)["checks"] if each["status"] == "fail"]


@pytest.mark.usefixtures("restricted_namespace")
def test_only_a_restricted_holder_of_the_pool_can_register_64_mib(product: Product) -> None:
    cluster = product.cluster
    install(product)
    holder = pods.restricted(product.manifest("holder", {OURS.resource: 1}))
    containers = holder["spec"]["containers"]
    containers.append(containers[0] | {"name": "sibling", "resources": {}})
    other = pods.restricted(product.manifest("other", {UNRAISED.resource: 1}))
    running, _ = pods.start(cluster, holder, other)

    assert "unlimited" in node.run(f"grep 'locked memory' /proc/{running.pid}/limits")
    assert limit_in_exec(cluster, "holder") == "unlimited"
    assert register_64_mib(cluster, "holder") == []
    assert limit_in_exec(cluster, "other") == DEFAULT_LIMIT_KIB
    assert "lock-limit" in register_64_mib(cluster, "other")
    assert limit_in_exec(cluster, "holder", "sibling") == DEFAULT_LIMIT_KIB


@pytest.mark.long
def test_the_limit_is_raised_again_after_the_runtime_restarts(product: Product) -> None:
    install(product)
    with node.stopped("runtime"):
        wait_for("the runtime to end", lambda: node.attempt(platform.CURRENT.probe).returncode)
    node.wait_for_runtime()
    product.cluster.apply(pods.restricted(product.manifest("holder", {OURS.resource: 1})))
    pods.running(product.cluster, "holder", tolerant=True)
    assert limit_in_exec(product.cluster, "holder") == "unlimited"


@pytest.mark.long
def test_an_init_container_that_alone_holds_a_pool_is_treated_alike(product: Product) -> None:
    """PodResources does not list it, so the daemon must learn its pod in other ways."""
    install(product)
    manifests = []
    for name, pool in (("ours", OURS), ("theirs", THEIRS)):
        manifest = pods.restricted(product.manifest(name, {pool.resource: 1}))
        (main,) = manifest["spec"]["containers"]
        init = main | {"name": "init", "command": ["sh", "-c", "ulimit -l"]}
        manifest["spec"] |= {"initContainers": [init], "containers": [main | {"resources": {}}]}
        manifests.append(manifest)
    with leaks.checked(product):
        product.cluster.apply(*manifests)
        pods.running(product.cluster, "ours")
        assert product.cluster.kubectl("logs", "ours", "-c", "init").strip() == "unlimited"
        assert limit_in_exec(product.cluster, "ours") == DEFAULT_LIMIT_KIB
        pods.failure(product.cluster, "theirs", '"namespaces"')


def test_a_pod_of_another_namespace_does_not_start(product: Product, attach: Attach) -> None:
    install(product, attach)
    with leaks.checked(product):
        product.cluster.apply(product.manifest("intruder", {THEIRS.resource: 1}))
        assert THEIRS.resource in pods.failure(product.cluster, "intruder", '"namespaces"')
        (status,) = pods.status(product.cluster, "intruder")["containerStatuses"]
        assert "waiting" in status["state"]
        assert leaks.records() == []
