"""The examples, tables and quotations of rdma-check.md, pod.md, jobs.md and troubleshooting.md."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from chart import WITH_MULTUS, needs_helm, preset, render
from standins import PROGRAM, ROOT, Bench, Report

CHECK_PAGE = (ROOT / "docs/reference/rdma-check.md").read_text()
POD_PAGE = (ROOT / "docs/reference/pod.md").read_text()
JOBS_PAGE = (ROOT / "docs/how-to/jobs.md").read_text()
TROUBLE_PAGE = (ROOT / "docs/how-to/troubleshooting.md").read_text()
RESOURCE = "nvidia.com/sriovlegacy_12"
POOL = {"resourceName": RESOURCE, "mode": "sriov", "rails": ["1", "2"], "allocation": "bundle"}
WITH_CUDA = ("verbs", "cuda", "cufile")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)


def table(page, heading):
    """The rows below that first heading, as lists of cells."""
    rows = re.search(rf"^\| {heading} \|.*\n.*\n((?:\|.*\n)+)", page, re.MULTILINE)[1]
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in rows.splitlines()]


def names_in(page, heading):
    return {name for row in table(page, heading) for name in re.findall("`(.*?)`", row[0])}


def manifest(kind):
    documents = (each for text in blocks(JOBS_PAGE, "yaml") for each in yaml.safe_load_all(text))
    return next(each for each in documents if each["kind"] == kind)


def test_the_flag_table_is_that_of_help():
    usage = subprocess.run([PROGRAM, "--help"], capture_output=True, text=True, check=True).stdout
    lines = re.findall(r"^ +(--\S+(?: [A-Z,]+)?) .*?(?:\((\d+)\))?$", usage, re.MULTILINE)
    rows = table(CHECK_PAGE, "Flag")
    assert [(row[0].strip("`"), row[1] if row[1].isdigit() else "") for row in rows] == lines


def test_the_check_table_has_every_id():
    source = "".join(path.read_text() for path in (ROOT / "pkg/check").glob("*.c"))
    pattern = r'(?:FINDING_[A-Z]+|exam,\s+adapter|report_figures\(findings),\s+"([a-z-]+)"'
    assert names_in(CHECK_PAGE, "ID") == set(re.findall(pattern, source))


@needs_helm
def test_the_jobs_ask_for_what_the_preset_offers():
    networks = render(WITH_MULTUS, preset("ecs-multirail.yaml")).networks
    job, service = manifest("Job"), manifest("Service")
    worker = manifest("MPIJob")["spec"]["mpiReplicaSpecs"]["Worker"]
    for template, third_rail in ((job["spec"]["template"], ""), (worker["template"], "3")):
        network = template["metadata"]["annotations"]["k8s.v1.cni.cncf.io/networks"]
        assert networks[network]["resourceName"] == RESOURCE
        assert template["spec"]["containers"][0]["resources"]["limits"][RESOURCE + third_rail] == 1
    assert job["spec"]["template"]["spec"]["subdomain"] == service["metadata"]["name"]


class Jobs:
    """Two pods whose /run/rdma the daemon wrote, and whose programs only print what they got."""

    def __init__(self, bench, node):
        self.bench, self.pods = bench, [bench.pod(), bench.pod()]
        bench.join_pods()
        node.host = bench.host
        kubelet = node.start({"pools": [POOL]}, f"--check-binary={PROGRAM}")
        kubelet.wait_for(RESOURCE, healthy=2)
        held = sorted(
            (kubelet.run({RESOURCE: 1}) for _ in self.pods), key=lambda p: p.ids(RESOURCE)
        )
        for pod, holder in zip(self.pods, held, strict=True):
            pod.folder = Path(holder.main.got.mounts["/run/rdma"].host_path)

        self.tools = bench.sandbox.scratch / "tools"
        self.tools.mkdir()
        for name in ("torchrun", "allreduce", "sshd", "python"):
            (self.tools / name).write_text(f'#!/bin/sh\necho "ran {name} $*"\nenv\n')
            (self.tools / name).chmod(0o755)
        names = self.tools / "hosts"
        names.write_text(f"{self.pods[0].address} train-0.train\n")
        self.pods[1].prefix = ("sh", "-c", 'mount -n --bind "$0" /etc/hosts && exec "$@"', names)

    def start(self, index, command, told="", **env):
        command = [word.replace("/usr/sbin/sshd", "sshd") for word in command]
        env["PATH"] = f"{self.tools}:/usr/bin:/bin"
        options = {"libraries": WITH_CUDA, "gpus": self.bench.host.gpus, "told": told}
        return self.pods[index].launch(command, env=env, **options)

    def run(self, *arguments, **options):
        return Report(self.start(*arguments, **options))


@pytest.fixture
def jobs(sandbox, node):
    with Bench(sandbox) as bench:
        yield Jobs(bench, node)


@pytest.mark.slow
def test_the_nccl_job_checks_both_pods_and_then_trains(jobs):
    (container,) = manifest("Job")["spec"]["template"]["spec"]["containers"]
    env = {each["name"]: each["value"] for each in container["env"]}
    started = [
        jobs.start(n, container["command"], JOB_COMPLETION_INDEX=str(n), **env) for n in (0, 1)
    ]
    for index, (pod, process) in enumerate(zip(jobs.pods, started, strict=True)):
        output = Report(process).text
        assert len(re.findall("^ok +peer-gpu-transfer", output, re.MULTILINE)) == 2
        assert f"ran torchrun --nnodes 2 --nproc-per-node 2 --node-rank {index} " in output
        assert f"NCCL_IB_HCA=={pod.vfs[1].rdma}:1,{pod.vfs[2].rdma}:1\n" in output

    report = jobs.run(0, container["command"], told="closed-module", JOB_COMPLETION_INDEX="2")
    assert report.status == 1 and "ran torchrun" not in report.text


def test_the_mpi_job_gives_each_rank_its_own_pods_devices(jobs):
    replicas = manifest("MPIJob")["spec"]["mpiReplicaSpecs"]
    launcher, worker = (replicas[name]["template"]["spec"]["containers"][0] for name in replicas)
    assert "ran sshd -De" in jobs.run(0, worker["command"]).text
    assert "ran sshd" not in jobs.run(0, worker["command"], told="acs").text
    for index, pod in enumerate(jobs.pods):
        output = jobs.run(index, launcher["args"]).text
        assert f"UCX_NET_DEVICES={pod.vfs[1].rdma}:1,{pod.vfs[2].rdma}:1\n" in output


def test_the_tables_describe_what_the_daemon_writes(jobs):
    pod = jobs.pods[0]
    assert names_in(POD_PAGE, "File") == {p.name for p in pod.folder.glob("[!.]*")}
    (device, _) = json.loads((pod.folder / "devices.json").read_text())["devices"]
    optional = {"address", "gidIndex", "aligned", "note", "trafficClass", "purpose", "attached"}
    assert names_in(POD_PAGE, "Key") - device.keys() == optional | {"plane"}
    assert device.keys() <= names_in(POD_PAGE, "Key")
    defaults = re.findall(r'export (\w+)="\$\{\w+-(.*)\}"', (pod.folder / "env").read_text())
    assert [[f"`{name}`", f"`{value}`"] for name, value in defaults] == table(POD_PAGE, "Variable")


@pytest.mark.slow
def test_the_commands_of_the_check_page(jobs, tmp_path):
    alone, pair, storage = (text.splitlines() for text in blocks(CHECK_PAGE, "sh"))
    assert "ran python train.py" in jobs.run(0, ["sh", "-c", *alone]).text
    started = [jobs.start(index, ["sh", "-c", line]) for index, line in enumerate(pair)]
    assert [Report(process).status for process in started] == [0, 0]
    command = storage[0].replace("/data", f"{tmp_path} --storage-mib 1")
    assert "the direct path" in jobs.run(0, ["sh", "-c", command], told="nvidia-fs").text


def test_the_sample_report_is_real(sandbox):
    with Bench(sandbox) as bench:
        pod = bench.pod()
        pod.ip("addr flush dev net2")
        pod.prefix = ("prlimit", "--memlock=8388608")
        assert [pod.check("--size-kib=256", text=True).text] == blocks(CHECK_PAGE, "text")


def product_texts():
    """The product's string literals, joined as the compiler would, with formats as "…"."""
    source = "".join(path.read_text() for path in ROOT.glob("pkg/**/*.[ch]"))
    source = re.sub(r'"\s*\\?\n\s*"', "", source).replace('\\"', '"')
    return re.sub(r"(?:0x)?%[#0-9.*]*(?:ll|z)?[sdugx]", "…", source)


def test_every_message_that_troubleshooting_quotes_is_the_products():
    rows = re.findall(r"^\| Message \|.*\n.*\n((?:\|.*\n)+)", TROUBLE_PAGE, re.MULTILINE)
    cells = [row.split("|")[1] for row in "".join(rows).splitlines()]
    quoted = [message for cell in cells for message in re.findall("`(.*?)`", cell)]
    texts = product_texts()
    assert len(quoted) >= len(cells) > 0
    assert [message for message in quoted if message not in texts] == []


@needs_helm
def test_the_troubleshooting_commands_find_the_charts_daemon():
    template = render().one("DaemonSet")["spec"]["template"]
    (script,) = blocks(TROUBLE_PAGE, "sh")
    key, value = re.search(r"-l (\S+)=(\S+)", script).groups()
    assert template["metadata"]["labels"][key] == value
    daemon = template["spec"]["containers"][0]
    assert set(re.findall(r" -c (\S+)", script)) == {daemon["name"]}
    assert set(re.findall(r"-c \S+ -- (\S+)", script)) == {daemon["command"][0]}
