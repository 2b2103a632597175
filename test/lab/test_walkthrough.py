"""Runs the walk-through's commands on the files of make dist, in a folder of their own."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
import yaml

from lab import leaks, mpi_image, node, peers, pods, session
from lab.process import PATIENCE, wait_for
from lab.product import CHART, DEFAULT_VF_COUNTS, STATE, Product

PAGE = (session.PROJECT / "docs/tutorial/walkthrough.md").read_text()
# What comes before that heading builds the files and the lab, as make and the fixtures have.
STEPS = re.findall(
    r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?",
    PAGE[PAGE.index("\n## 2.") :],
    re.M | re.S,
)
RELEASE = "{name}-{version}".format(**yaml.safe_load((CHART / "Chart.yaml").read_text()))


def pattern_of(shown: str) -> str:
    """An ellipsis stands for any text in a line or, alone, for any lines. Widths and ages vary."""
    lines = []
    for line in shown.splitlines():
        words = (
            r"\w+" if re.fullmatch(r"(\d+[smh])+", word) else re.escape(word).replace("…", ".*")
            for word in line.split()
        )
        lines.append(r"(?:.*\n)*?" if line == "…" else rf"[ \t]*{'[ ]+'.join(words)}[ \t]*\n")
    return "".join(lines)


@pytest.fixture
def empty_cluster(product: Product, two_nodes: None) -> Iterator[None]:
    """Two nodes with the images, and with no VFs, no release, no ledger and no Multus."""

    def import_images() -> None:
        node.update_image(session.BUILD / f"dist/{RELEASE}-image-x86_64.tar")
        node.update_image(archive)

    archive = mpi_image.archive()
    # The hooks that uninstall an earlier test's release may run on the new node too.
    product.on_every_node(import_images)
    product.uninstall()
    product.on_every_node(lambda: node.run(f"rm -f {STATE}/ledger.json"))
    product.cluster.kubectl("delete", "crd", "--ignore-not-found", peers.DEFINITION)
    product.on_every_node(peers.disable_multus)
    product.on_every_node(lambda: node.set_vf_counts(0, 0, 0))
    yield
    product.cluster.kubectl("delete", "--ignore-not-found", "deploy/mpi-worker", "pod/mpi-launcher")
    product.uninstall()
    node.set_vf_counts(*DEFAULT_VF_COUNTS)


@pytest.mark.usefixtures("empty_cluster")
def test_each_step_prints_what_the_page_shows(product: Product, tmp_path: Path) -> None:
    shutil.copy(session.BUILD / f"dist/{RELEASE}.tgz", tmp_path)
    environment = os.environ | {"KUBECONFIG": str(product.cluster.kubeconfig)}
    for commands, shown in STEPS:
        done = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", commands],
            cwd=tmp_path,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=2 * PATIENCE,
        )
        print(f"$ {commands}{done.stdout}")
        assert done.returncode == 0
        assert re.fullmatch(pattern_of(shown), done.stdout.rstrip() + "\n"), (
            f"the page shows:\n{shown}"
        )

    assert "sums are correct" in "".join(shown for _, shown in STEPS)
    ours = "app.kubernetes.io/name=rdma-device-plugin"
    wait_for("the release's pods to go", lambda: not pods.listed(product.cluster, ours))
    assert product.on_every_node(lambda: leaks.leases() + leaks.records()) == [[], []]
