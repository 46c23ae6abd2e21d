"""`apportion perf`, against real daemons."""

import csv
import os
import re
import signal
import subprocess
from collections import Counter

import pytest
import trio

from apportion.agents import connect
from support.processes import APPORTION, daemon, run
from support.reports import read_in_browser

CLUSTER = """
common: {outputRootPath: out, maxWaitSeconds: 60}
cluster:
  allocationIntervalMs: 50
  nodes: [{count: 4, resources: {cpu: 4, memory: 8Gi}}]
"""
EVERY_SCENARIO = """
scenarios:
  throughput:
    schedulerNames: [yunikorn, offers]
    showNumOfLastTasks: 2
    cleanUpDelayMs: 10
    cases:
      - description: '$x^$ <script>'
        requestConfigs: [{numPods: 4, repeat: 4, requestResources: {cpu: 1}}]
  e2e_perf:
    cases: [{schedulerName: offers, requestConfigs: [{numPods: 5, requestResources: {memory: 100M}}]}]
  node_fairness:
    schedulerNames: [fair, pack]
    cases: [{numPodsPerNode: 4, allocatePercentage: 50, resourceName: CPU}]
  role_fairness:
    cases:
      - durationSeconds: 2.5
        roles:
          - {name: =a, weight: 3, schedulerName: default, taskSeconds: 0.2, startSeconds: 0.4}
          - {name: team/_b, taskSeconds: 0.2}
          - {name: _early, stopSeconds: 0.2}
"""
TOO_LARGE = """
scenarios:
  throughput:
    schedulerNames: [default, offers]
    cases:
      - requestConfigs:
          - {numPods: 2, requestResources: {cpu: 9}}
          - {numPods: 3, requestResources: {cpu: 1}}
"""


def perf(folder, text, *options):
    (folder / "conf.yaml").write_text(text)
    return run("perf", "conf.yaml", *options, cwd=folder, env=os.environ | {"TMPDIR": str(folder)})


def results(folder, name="out"):
    (only,) = (folder / name).iterdir()
    return only


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def left_on(master):
    async def look():
        async with connect(master) as client:
            summary = await client.summary()
            counts = summary.gauges["agents"], summary.gauges["frameworks"], len(await client.tasks())
            return *counts, set((await client.weights()).values()) - {1}

    return trio.run(look)


@pytest.fixture(scope="module")
def every_scenario(tmp_path_factory):
    folder = tmp_path_factory.mktemp("perf")
    done = perf(folder, CLUSTER + EVERY_SCENARIO)
    assert done.returncode == 0, done.stdout + done.stderr
    assert {path.name for path in folder.iterdir()} == {"conf.yaml", "out"}
    return results(folder)


def test_the_report_opens_with_its_findings_and_reads_anywhere(every_scenario):
    findings = read_in_browser(every_scenario / "report.html")
    assert [text.partition(":")[0] for text in findings] == [
        "Throughput",
        "From submitted to running",
        "Node fairness",
        "Role fairness",
    ]
    assert "50% to 50% under Apportion fair; 0% to 100% under Apportion pack" in findings[2]


def test_roles_are_compared_over_one_stretch(every_scenario):
    lines = (every_scenario / "role_fairness-case0.log").read_text().splitlines()
    first = next(index for index, line in enumerate(lines) if line.startswith("Mean shares from")) + 2
    rows = [re.split(r"\s{2,}", line) for line in lines[first : first + 3]]
    assert [(row[0], row[-3]) for row in rows[:2]] == [("=a", "75.0%"), ("team/_b", "25.0%")]
    assert rows[1][3] == "team 1" and "%" not in "".join(rows[2])


def test_every_scenario_leaves_its_results_and_nothing_else(every_scenario):
    out = every_scenario
    for scenario in ("throughput", "e2e_perf", "node_fairness", "role_fairness"):
        assert (out / f"{scenario}-case0.png").read_bytes().startswith(b"\x89PNG")
        assert "Apportion's own policies" in (out / f"{scenario}-case0.log").read_text()
    page = (out / "report.html").read_text()
    assert page.count('src="data:image/png') == page.count("src=") == 4
    assert "$x^$ &lt;script&gt;" in page and "<script" not in page

    # Each scheduler fills the cluster, so the second shows that the first was cleaned up.
    pods = table(out / "throughput-case0-pods.csv")
    assert Counter(pod["scheduler"] for pod in pods) == {
        "Apportion fair (for yunikorn)": 16,
        "Apportion offers": 16,
    }
    assert set(Counter(pod["node"] for pod in pods).values()) == {8}
    for pod in pods:
        times = [float(pod[f"{moment}_s"]) for moment in ("submitted", "accepted", "bound", "running")]
        assert times == sorted(times)
    assert (out / "throughput-case0.log").read_text().count("default/perf-") == 2 * 2
    assert "submitted → running" in (out / "e2e_perf-case0.log").read_text()

    nodes = table(out / "node_fairness-case0-nodes.csv")
    assert sorted(float(node["allocated_fraction"]) for node in nodes[:4]) == [0.5] * 4
    assert sorted(float(node["allocated_fraction"]) for node in nodes[4:]) == [0, 0, 1, 1]
    last = table(out / "node_fairness-case0-distribution.csv")[-1]
    assert (last["0-10%"], last["90-100%"]) == ("2", "2")

    shares = table(out / "role_fairness-case0-shares.csv")
    fair = {row["role"]: float(row["fair_share"]) for row in shares}
    assert fair == {"'=a": 0.75, "team/_b": 0.25, "_early": 0}


@pytest.mark.slow
def test_a_late_case_says_what_is_pending_keeps_its_results_and_cleans_up(tmp_path):
    with daemon() as served:
        done = perf(
            tmp_path, CLUSTER.replace("60", "10") + TOO_LARGE, "--master", served.wire, "--format", "svg"
        )
        assert left_on(served.wire) == (0, 0, 0, set())
    assert done.returncode == 1
    assert done.stderr.endswith("apportion: failed: throughput-case0\n")
    out = results(tmp_path)
    log = (out / "throughput-case0.log").read_text()
    assert log.count("maxwaitseconds (10) passed with 3 of 5 pods running") == 2
    assert "nsufficient cpu" in log and "no offer had room for cpus:9" in log
    assert [bool(pod["running_s"]) for pod in table(out / "throughput-case0-pods.csv")] == [0, 0, 1, 1, 1] * 2
    assert "Apportion's own policies" in (out / "throughput-case0.svg").read_text()
    assert "FAILED" in (out / "report.html").read_text()


@pytest.mark.slow
def test_an_interrupted_suite_cleans_up_and_reports(tmp_path):
    (tmp_path / "conf.yaml").write_text(CLUSTER + TOO_LARGE)
    with daemon() as served:
        command = [*APPORTION, "perf", "conf.yaml", "--master", served.wire]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
            assert "pods running" in next(line for line in process.stderr if " of 5" in line)
            process.send_signal(signal.SIGTERM)
            printed, _ = process.communicate(timeout=100)
        assert left_on(served.wire) == (0, 0, 0, set())
    assert process.returncode == 1 and "FAILED: Apportion default: interrupted" in printed
    assert (results(tmp_path) / "report.html").exists()


def test_an_unknown_scheduler_is_refused_before_anything_runs(tmp_path):
    done = perf(tmp_path, CLUSTER + TOO_LARGE.replace("offers", "volcano"))
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("apportion: conf.yaml: unknown scheduler name 'volcano'; known: default, ")
    assert [path.name for path in tmp_path.iterdir()] == ["conf.yaml"]


@pytest.mark.slow
def test_a_file_in_yunikorns_layout_runs_unedited(shared, tmp_path):
    done = run("perf", shared / "perf-conf.yaml", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    out = results(tmp_path, "perf-results")
    assert "kubeconfigfile" in (out / "perf.log").read_text()
    assert len(table(out / "throughput-case0-pods.csv")) == 2 * 500
    assert {node["allocated_fraction"] for node in table(out / "node_fairness-case0-nodes.csv")} == {"0.8"}
