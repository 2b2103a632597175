"""The manual as a whole, and the examples of the pages that have no test file of their own."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

import hosts
from chart import CHART, PROJECT
from kubelet import GPU, wait_until
from kubelet.pools import IB, VFS, config, rail, shared, sriov

PAGES = {
    str(path.relative_to(PROJECT)): path.read_text()
    for path in [PROJECT / "README.md", CHART / "README.md", *sorted(PROJECT.glob("docs/**/*.md"))]
}
MANUAL = "".join(PAGES.values())
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)
SLOW_FAMILIES = ("rdma_port_stat_total", "rdma_doctor_check")  # read on a worker


def examples(page, language):
    return [text for kind, text in FENCED.findall(PAGES[page]) if kind == language]


def prose(page):
    return FENCED.sub("", PAGES[page])


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def links(page):
    """The relative ones, as a path in the project and an anchor."""
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page)):
        path = (PROJECT / page).parent / (target or Path(page).name)
        yield str(path.resolve().relative_to(PROJECT)), anchor


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_resolve(page):
    assert [
        (target, anchor)
        for target, anchor in links(page)
        if not (PROJECT / target).exists() or (anchor and anchor not in anchors(target))
    ] == []


def test_the_readme_leads_to_every_page():
    assert PAGES.keys() - {target for target, _ in links("README.md")} == {"README.md"}


@pytest.mark.parametrize("page", PAGES)
def test_the_go_plugins_are_called_by_name_and_caveats_stand_in_two_pages(page):
    assert not re.findall(r"(?<![\w`-])[Pp]eers\b|\bpeer's", prose(page))
    if page not in ("README.md", "docs/internals/testing.md"):
        assert not re.findall(r"(?:has|have) not (?:been )?run|untested|been tried", prose(page))


def test_the_files_that_the_pages_name_exist():
    named = set(re.findall(r"(?<![\w/.-])(?:cmd|deploy|pkg|test)/[\w./-]*\w", MANUAL))
    assert named and [path for path in named if not (PROJECT / path).exists()] == []


def test_the_make_targets_that_the_pages_name_exist():
    command = ["make", "--print-data-base", "--question", "Makefile"]
    rules = subprocess.run(command, cwd=PROJECT, capture_output=True, text=True).stdout
    code = [text for _, text in FENCED.findall(MANUAL)] + re.findall("`(make .*?)`", MANUAL)
    named = set(re.findall(r"^(?:\$ )?make ([a-z][\w-]*)", "\n".join(code), re.M))
    assert {"demo", "test"} <= named
    assert named - set(re.findall(r"^([\w-]+):", rules, re.M)) == set()


def test_the_architecture_names_every_package():
    rows = "".join(re.findall(r"^\|[^|]*", PAGES["docs/internals/architecture.md"], re.M))
    packages = {path.parent.name for path in PROJECT.glob("pkg/**/*.[ch]")}
    assert packages - set(re.findall(r"`(\w+)`", rows)) == set()


def test_the_openshift_commands_prepare_the_namespace_that_they_install_into():
    (script,) = [
        each for each in examples("docs/how-to/openshift.md", "sh") if "helm install" in each
    ]
    create, label, install, test = map(shlex.split, script.splitlines())
    namespace = install[install.index("-n") + 1]
    assert create[1:] == ["create", "namespace", namespace]
    assert label[1:4] == ["label", "namespace", namespace] and namespace in test


def test_the_gpu_example_gives_the_vfs_beside_the_gpus(node):
    host = node.build(hosts.rail_host, rails=4, vfs=1)
    (example,) = examples("docs/reference/gpu-alignment.md", "json")
    kubelet = node.start(example)
    kubelet.wait_for(VFS, healthy=4)
    pod = kubelet.run({GPU: [host.gpus[1].uuid, host.gpus[3].uuid], VFS: 2})
    given = [device["pciAddress"] for device in pod.main.rdma_devices()]
    assert given == [host.vfs[1].address, host.vfs[3].address]


def test_the_table_of_metrics_is_what_the_daemon_serves(node):
    host = node.build(hosts.plane_host, rails=2, vfs=2)
    host.pfs[0].set_port("DOWN")
    empty = shared(IB, selectors={"linkTypes": ["infiniband"]})
    rails = [rail("a", host.pfs[0], numVfs=2), host.rail_list()[1]]
    kubelet = node.start(config(sriov(allocation="gpu"), shared(), empty, rails=rails))
    node.wait_until_ready()
    kubelet.run({VFS: 1, GPU: 1})
    rows = re.findall(r"^\| `(rdma_\w+)` \|([^|]*)\|", PAGES["docs/reference/metrics.md"], re.M)
    documented = {name: set(re.findall(r"\w+", labels)) for name, labels in rows}

    def served():
        text = node.daemon.get("/metrics")[1]
        return {
            name: set(re.findall(r'(\w+)="', sample)) - {"le"}
            for name, sample in re.findall(r"^# TYPE (\w+) .*\n(\1.*)?", text, re.M)
        }

    wait_until(lambda: all(map(served().get, SLOW_FAMILIES)), "the counters and the doctor")
    assert served() == documented
