"""Credentials and rights, the shadow mode, the shipped manifests, and the perf suite on a real API server."""

import csv
import json
import sys
from collections import Counter
from pathlib import Path

import pytest
import trio
import yaml

from apportion.agents import connect
from apportion.agents.kube.api import kinds
from apportion.agents.kube.api.client import open_api
from apportion.agents.kube.api.kubeconfig import in_cluster
from apportion.allocator.daemon.config import read_config
from apportion.proto.messages.external import GetShadowReport
from support.kube import node_of
from support.kube_proxy import proxy_to
from support.processes import run

pytestmark = pytest.mark.slow

SUITE = """
common:
  outputRootPath: out
  podspec: {hostnetwork: false, containers: [{name: idle, image: busybox, imagepullpolicy: Never}]}
cluster: {nodes: [{count: 4, resources: {cpu: 4, memory: 8Gi}}]}
scenarios:
  throughput:
    schedulerNames: [apportion, default-scheduler]
    cases: [{requestConfigs: [{numPods: 8, repeat: 2, requestResources: {cpu: 1}}]}]
  e2e_perf:
    cases: [{schedulerName: apportion, requestConfigs: [{numPods: 5, requestResources: {memory: 100M}}]}]
  node_fairness:
    schedulerNames: [apportion, default-scheduler]
    cases: [{numPodsPerNode: 2, allocatePercentage: 50}]
"""


def certificate(cluster, folder, group):
    issued = cluster.authority.issue_cert("someone", common_name="someone", organization_name=group)
    issued.private_key_and_cert_chain_pem.write_to_path(path := folder / f"{group}.pem")
    return cluster.plane.kubeconfig(group, **{"client-certificate": str(path), "client-key": str(path)})


def serve(kubeconfig, *options):
    done = run("serve", "--wire-port", 0, "--state", "memory", "--kubeconfig", kubeconfig, *options)
    (line,) = (line for line in done.stderr.splitlines() if not line.startswith("{"))
    assert done.returncode == 1
    return line


def test_bad_credentials_or_a_missing_right_give_one_line(cluster, tmp_path):
    assert "does not accept the credentials of user 'stranger'" in serve(
        cluster.plane.kubeconfig("stranger", token="no")
    )
    assert "may not create pods/binding, patch pods/status" in serve(
        certificate(cluster, tmp_path, "readers")
    )
    assert 'cannot list resource "storageclasses"' in serve(
        certificate(cluster, tmp_path, "nobodies"), "--shadow"
    )
    mistrustful = cluster.plane.kubeconfig("limited")
    cluster.authority.cert_pem.write_to_path(other := tmp_path / "other.pem")
    mistrustful.write_text(mistrustful.read_text().replace(str(cluster.plane.authority), str(other)))
    assert "is not trusted" in serve(mistrustful)


def test_an_exec_plugin_may_give_a_certificate(cluster, ns, bridge):
    issued = cluster.authority.issue_cert("someone", common_name="someone", organization_name="limited")
    status = {
        "clientCertificateData": issued.cert_chain_pems[0].bytes().decode(),
        "clientKeyData": issued.private_key_pem.bytes().decode(),
    }
    plugin = {"command": sys.executable, "args": ["-c", f"print({json.dumps({'status': status})!r})"]}
    cluster.add_node("a")
    with bridge("--scheduler-name", "second", kubeconfig=cluster.plane.kubeconfig("someone", exec=plugin)):
        cluster.add_pod(f"{ns}/web", scheduler="second")
        assert cluster.until_bound(f"{ns}/web") == "a"


def test_the_shipped_account_and_deployment_are_accepted(cluster, tmp_path, monkeypatch):
    manifest = Path(__file__).parents[3] / "deploy" / "kubernetes" / "scheduler.yaml"
    config, deployment = yaml.safe_load_all(manifest.read_text())
    for root, plain in (("/api/v1", config), ("/apis/apps/v1", deployment)):
        path = f"{root}/namespaces/apportion/{plain['kind'].lower()}s"
        cluster.call("POST", path, plain, dryRun="All", fieldValidation="Strict")
    (tmp_path / "apportion.toml").write_text(config["data"]["apportion.toml"].replace("\n# ", "\n"))
    assert read_config(tmp_path / "apportion.toml")["in_cluster"]

    issued = cluster.call(
        "POST", "/api/v1/namespaces/apportion/serviceaccounts/apportion/token", {"spec": {}}
    )
    (tmp_path / "token").write_text(issued["status"]["token"])
    (tmp_path / "ca.crt").write_bytes(cluster.plane.authority.read_bytes())
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", cluster.plane.url.rpartition(":")[2])

    async def list_nodes():
        async with open_api(in_cluster(tmp_path)) as api:
            return await api.request("GET", kinds.NODE.path())

    assert trio.run(list_nodes)["kind"] == "NodeList"


def test_the_shadow_mode_reports_differences_and_writes_nothing(cluster, ns, bridge, tmp_path):
    cluster.add_node("busy")
    cluster.add_node("idle")
    cluster.add_pod(f"{ns}/resident", "2", nodeName="busy")

    def bind_by_hand(name, node):
        cluster.add_pod(f"{ns}/{name}", scheduler="by-hand")
        binding = {"metadata": {"name": name}, "target": {"name": node}}
        cluster.call("POST", f"{kinds.POD.path(f'{ns}/{name}')}/binding", binding)

    async def report(master):
        async with connect(master) as client:
            return await client.call(GetShadowReport())

    readers, config = certificate(cluster, tmp_path, "readers"), f'[roles.{ns}]\nlimits = "cpus:4"'
    with bridge("--shadow", kubeconfig=readers, config=config) as served, cluster.plane.kube_scheduler():
        ours = cluster.add_pod(f"{ns}/ours")
        cluster.add_pod(f"{ns}/agreed", scheduler="default-scheduler")
        assert cluster.until_bound(f"{ns}/agreed") == "idle"
        bind_by_hand("crowded", "busy")
        assert served.wait_for("would differ").items() >= {"theirs": "busy", "ours": "idle"}.items()
        bind_by_hand("too-many", "idle")
        assert "at its limit" in served.wait_for("would differ")["reason"]
        found = trio.run(report, served.wire)
        assert (found.compared, [each.id for each in found.differences]) == (
            3,
            [f"{ns}/too-many", f"{ns}/crowded"],
        )
        assert cluster.get(kinds.POD, f"{ns}/ours") == ours
    with proxy_to(cluster.plane) as proxy, bridge("--shadow", kubeconfig=proxy.kubeconfig):
        assert {method for method, _ in proxy.requests} == {"GET"}


def test_the_perf_suite_compares_real_schedulers_and_removes_only_its_own(cluster, ns, bridge, tmp_path):
    (tmp_path / "conf.yaml").write_text(SUITE)

    def perf(*options):
        kubeconfig = cluster.plane.kubeconfig()
        return run("perf", "conf.yaml", "--kubeconfig", kubeconfig, *options, cwd=tmp_path)

    assert "--simulate-nodes would make some" in perf().stderr
    cluster.add_node("real")
    cluster.add_pod(f"{ns}/bystander", nodeName="real")
    with bridge(), cluster.plane.kube_scheduler():
        done = perf("--simulate-nodes", "--format", "svg")
    assert done.returncode == 0, done.stdout + done.stderr
    (out,) = (tmp_path / "out").iterdir()
    with (out / "throughput-case0-pods.csv").open() as file:
        pods = list(csv.DictReader(file))
    assert Counter(pod["scheduler"] for pod in pods if pod["running_s"]) == {
        "apportion": 16,
        "default-scheduler": 16,
    }
    assert all(pod["node"].startswith("perf-") for pod in pods)
    chart = (out / "throughput-case0.svg").read_text()
    assert "apportion: average" in chart and "default-scheduler: average" in chart and "Neither" not in chart
    assert [node_of(pod) for pod in cluster.get(kinds.POD, "")["items"]] == ["real"]
    assert [node["metadata"]["name"] for node in cluster.get(kinds.NODE, "")["items"]] == ["real"]
    assert cluster.get(kinds.NAMESPACE, pods[0]["pod"].partition("/")[0])["status"]["phase"] == "Terminating"
