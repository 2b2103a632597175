"""The PodMonitor, the alerts and the dashboard."""

import json
import re
import shutil
import subprocess

import pytest
import yaml

import hosts
from chart import PROJECT, needs_helm, render
from kubelet import GPU, wait_until
from kubelet.pools import VFS, config, shared, sriov

pytestmark = needs_helm
needs_promtool = pytest.mark.needs("promtool")

MONITORING = {"expose": True} | {
    key: {"enabled": True} for key in ("podMonitor", "rules", "dashboard")
}
PROMQL = set("and by count label_values max on rate sum topk unless".split())


def dashboard(**values):
    _, holder = render(metrics=MONITORING, **values).all("ConfigMap")
    assert holder["metadata"]["labels"]["grafana_dashboard"] == "1"
    return json.loads(*holder["data"].values())


def queries(board):
    """Each query with its legend."""
    targets = [target for panel in board["panels"] for target in panel.get("targets", [])]
    variables = [each for each in board["templating"]["list"] if each["type"] == "query"]
    return [(each["expr"], each.get("legendFormat", "")) for each in targets] + [
        (each["query"], "") for each in variables
    ]


def names_in(query, legend):
    bare = re.sub(r'"[^"]*"|\[.*?\]', "", query)
    shown = re.findall(r"{{ ?(?:\$labels\.)?(\w+) ?}}", legend)
    return set(re.findall(r"\b[A-Za-z_]\w*", bare) + shown) - PROMQL


def test_exposed_metrics_are_scraped_and_probed_at_the_node_address():
    release = render(metrics=MONITORING)
    daemon = release.pod["containers"][0]
    assert release.env["RDMA_DP_METRICS_ADDRESS"] == "[$(HOST_IP)]:19817"
    assert "host" not in daemon["livenessProbe"]["httpGet"]
    monitor = release.one("PodMonitor")["spec"]
    assert monitor["podMetricsEndpoints"][0]["port"] == daemon["ports"][0]["name"]
    labels = release.one("DaemonSet")["spec"]["template"]["metadata"]["labels"]
    assert monitor["selector"]["matchLabels"].items() <= labels.items()


@needs_promtool
def test_alerts_fire_when_they_should(tmp_path):
    rules = render(metrics=MONITORING).one("PrometheusRule")["spec"]
    (tmp_path / "alerts.yaml").write_text(yaml.safe_dump(rules))
    shutil.copy(PROJECT / "test/support/chart/alerts_test.yaml", tmp_path)
    subprocess.run(["promtool", "check", "rules", "alerts.yaml"], cwd=tmp_path, check=True)
    subprocess.run(["promtool", "test", "rules", "alerts_test.yaml"], cwd=tmp_path, check=True)


def test_every_name_in_a_query_is_one_that_the_daemon_exports(node):
    host = node.build(hosts.rail_host, rails=3, vfs=2)
    host.pfs[0].set_port("DOWN")
    rails = [
        {"name": str(number), "selectors": {"pfNames": [pf.netdev]}, "numVfs": 2}
        for number, pf in enumerate(host.pfs, 1)
    ]
    rails[-1]["planes"] = [{"selectors": each.pop("selectors")} for each in (rails[-1], rails[-2])]
    del rails[-2]
    empty = sriov("example.com/empty", selectors={"vendors": ["8086"]})
    kubelet = node.start(config(empty, sriov(allocation="gpu"), shared(), rails=rails))
    node.wait_until_ready()
    kubelet.run({VFS: 1, GPU: 1})
    wait_until(lambda: node.daemon.samples("rdma_doctor_check"), "the doctor's findings")
    wait_until(lambda: node.daemon.samples("rdma_port_stat_total", namespace="default"), "a pod")
    labels_of = {"up": set()}
    for name, labels in re.findall(r"^(\w+)(.*)", node.daemon.get("/metrics")[1], re.M):
        labels_of.setdefault(name, set()).update(re.findall(r'[{,](\w+)="', labels))

    release = render(metrics=MONITORING)
    (endpoint,) = release.one("PodMonitor")["spec"]["podMetricsEndpoints"]
    of_target = {"instance", *(each["targetLabel"] for each in endpoint["relabelings"])}
    (group,) = release.one("PrometheusRule")["spec"]["groups"]
    alerts = [(rule["expr"], rule["annotations"]["summary"]) for rule in group["rules"]]
    for query, legend in queries(dashboard()) + alerts:
        names = names_in(query, legend)
        metrics = names & labels_of.keys()
        assert metrics, query
        assert names - metrics - of_target.union(*map(labels_of.get, metrics)) == set(), query


@needs_promtool
def test_the_dashboard_shows_a_pods_traffic_in_bits_and_its_errors(tmp_path):
    def expression(panel):
        return re.sub(r"\$\w+", ".*", panel["targets"][0]["expr"].replace("$__rate_interval", "5m"))

    def series(counter, per_second):
        name = f'rdma_port_stat_total{{counter="{counter}",namespace="ml",pod="a",rail="2"}}'
        return {"series": name, "values": f"0+{60 * per_second}x10"}

    panels = {
        each["title"]: expression(each) for each in dashboard()["panels"] if "targets" in each
    }
    pod = 'namespace="ml",pod="a",rail="2"'
    expected = {
        "Sent, by rail": {"labels": '{rail="2"}', "value": 3200},
        "Sent, by pod and rail": {"labels": f"{{{pod}}}", "value": 3200},
        "Errors, by node and rail": {"labels": '{counter="packet_seq_err",rail="2"}', "value": 2},
        "Errors, by pod and rail": {"labels": f'{{counter="packet_seq_err",{pod}}}', "value": 2},
    }
    test = {
        "input_series": [series("port_xmit_data", 100), series("packet_seq_err", 2)],
        "promql_expr_test": [
            {
                "expr": query,
                "eval_time": "10m",
                "exp_samples": [expected[title]] if title in expected else [],
            }
            for title, query in panels.items()
        ],
    }
    assert expected.keys() <= panels.keys()
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"tests": [test | {"interval": "1m"}]}))
    subprocess.run(["promtool", "test", "rules", tmp_path / "test.yaml"], check=True)


def test_on_openshift_the_dashboard_uses_the_labels_as_its_prometheus_renames_them():
    plain, renamed = dashboard(), dashboard(platform="openshift")
    names = set().union(*(names_in(*each) for each in queries(renamed)))
    assert names & {"pod", "namespace", "exported_pod"} == {"exported_pod"}
    assert [each["title"] for each in renamed["panels"]] == [
        each["title"] for each in plain["panels"]
    ]
