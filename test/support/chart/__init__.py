"""Renders the Helm chart for tests."""

import functools
import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
import yaml

PROJECT = Path(__file__).resolve().parents[3]
CHART = PROJECT / "deploy/helm"
PRESETS = sorted(path.name for path in (CHART / "examples").iterdir())
WITH_MULTUS = "--api-versions=k8s.cni.cncf.io/v1"

needs_helm = pytest.mark.needs("helm")


class Refused(Exception):
    pass


def load_all(text: str) -> list[Any]:
    return [each for each in yaml.load_all(text, yaml.CSafeLoader) if each]


@dataclass
class Release:
    objects: list[Any]

    def all(self, kind: str, hook: str | None = None) -> list[Any]:
        return [
            each
            for each in self.objects
            if each["kind"] == kind
            and each["metadata"].get("annotations", {}).get("helm.sh/hook") == hook
        ]

    def one(self, kind: str, hook: str | None = None) -> Any:
        (only,) = self.all(kind, hook)
        return only

    @property
    def pod(self) -> Any:
        return self.one("DaemonSet")["spec"]["template"]["spec"]

    @property
    def env(self) -> dict[str, str]:
        return {each["name"]: each.get("value", "") for each in self.pod["containers"][0]["env"]}

    @property
    def config(self) -> Any:
        return json.loads(self.one("ConfigMap")["data"]["config.json"])

    @property
    def networks(self) -> dict[str, Any]:
        """The CNI config of each Multus network, by namespace/name."""
        return {
            "{namespace}/{name}".format(**each["metadata"]): json.loads(each["spec"]["config"])
            for each in self.all("NetworkAttachmentDefinition")
        }


@functools.cache
def helm(*words: str, stdin: str = "") -> str:
    done = subprocess.run(["helm", *words], input=stdin, capture_output=True, text=True)
    if done.returncode != 0:
        raise Refused(done.stdout + done.stderr)
    return done.stdout


def preset(name: str) -> str:
    return f"--values={CHART}/examples/{name}"


def render(*flags: str, chart: Path = CHART, **values: Any) -> Release:
    release = ("rdma-device-plugin", str(chart), "--namespace=rdma")
    text = helm("template", *release, *flags, "--values=-", stdin=json.dumps(values))
    return Release(load_all(text))


def examples(language: str) -> list[str]:
    """The code blocks of the manual's pages about the chart."""
    names = ("install", "openshift", "pools", "tenants")
    pages = "".join((PROJECT / f"docs/how-to/{name}.md").read_text() for name in names)
    return re.findall(rf"^```{language}\n(.*?)^```", pages, re.M | re.S)
