"""The cluster's page names what the daemon writes."""

import re

import yaml

from chart import PROJECT

PAGE = (PROJECT / "docs/reference/cluster.md").read_text()
HOW_TO = (PROJECT / "docs/how-to/monitoring.md").read_text()
SOURCES = PROJECT / "pkg/daemon/cluster"


def first_column(heading):
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return set(re.findall(r"`([\w-]+)`", "".join(re.findall(r"^\| `[^|]*", section, re.M))))


def test_the_labels_of_the_table_and_the_examples_are_the_daemons():
    labels = set(re.findall(r'API_DOMAIN "/([\w-]+)"', (SOURCES / "node_patch.c").read_text()))
    assert first_column("Labels") == labels
    examples = "".join(re.findall(r"^```yaml\n(.*?)^```", HOW_TO, re.M | re.S)[:1])
    assert yaml.safe_load(examples).keys() == {"affinity"}
    assert set(re.findall(r"rdma\.internal/([a-z-]+)(?![\w/])", PAGE + HOW_TO)) <= labels


def test_the_events_of_the_table_are_the_daemons():
    told = re.findall(r'\b(?:bad|good)\("(\w+)"', (SOURCES / "news.c").read_text())
    problems = re.findall(r'#define REASON_\w+ "(\w+)"', (SOURCES / "problems.h").read_text())
    assert first_column("Events") == {*told, *problems}
