import json

import pytest

from support.processes import run

NODES = """
kind: List
items:
- {kind: Node, metadata: {name: a}, status: {allocatable: {cpu: 4, memory: 8Gi, nvidia.com/gpu: 2}}}
- {kind: Node, metadata: {name: b}, status: {allocatable: {cpu: 4, memory: 8Gi}}}
"""
PODS = """
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  template: {spec: {hostNetwrk: true, containers: [{resources: {requests: {cpu: 3}}}]}}
---
kind: Pod
metadata: {name: train, namespace: ml}
spec: {priority: 1, containers: [{resources: {limits: {nvidia.com/gpu: 0.5}}}]}
"""
OWN_POLICY = """
from apportion.allocator.placement import Policy, Score

class Last(Score):
    name = "last"

    def score(self, pod, rows):
        return rows

policy = Policy("last", {Last: 1})
"""


@pytest.fixture
def folder(tmp_path):
    for name, text in {"nodes.yaml": NODES, "pods.yaml": PODS, "own.py": OWN_POLICY}.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def test_place_puts_pods_one_after_another(folder):
    done = run("place", "--cluster", "nodes.yaml", "pods.yaml", "--json", cwd=folder)
    assert json.loads(done.stdout) == {
        "default/web-0": {"node": "b", "feasible": ["a", "b"], "message": ""},
        "default/web-1": {"node": "a", "feasible": ["a"], "message": ""},
        "default/web-2": {"node": None, "feasible": [], "message": "0 of 2 nodes fit: insufficient cpus (2)"},
        "ml/train": {"node": "a", "feasible": ["a"], "message": "", "gpus": [0]},
    }
    assert done.stderr.startswith("warning: pods.yaml: Deployment 'web': spec.template.spec.hostNetwrk is")


def test_place_judges_each_alone_from_standard_input_under_a_users_policy(folder):
    done = run(
        "place", "--cluster", "nodes.yaml", "-", "--each", "--policy", "own.py:policy", cwd=folder, input=PODS
    )
    assert [line.split()[1] for line in done.stdout.splitlines()] == ["NODE", "b", "b", "b", "a"]


def test_place_explains_a_pod_as_things_stood_at_its_turn(folder):
    def why(name):
        options = "--why", name, "--json", "--policy", "Default"
        return json.loads(run("place", "--cluster", "nodes.yaml", "pods.yaml", *options, cwd=folder).stdout)

    first, last = why("web-0"), why("default/web-2")
    assert (first["node"], [each["node"] for each in first["scores"]]) == ("b", ["b", "a"])
    assert (last["node"], last["message"]) == (None, "0 of 2 nodes fit: insufficient cpus (2)")


def test_place_takes_priorities_from_the_cluster_and_notices_a_pod_that_runs_there(folder):
    (folder / "more.yaml").write_text(
        "- {kind: PriorityClass, metadata: {name: high}, value: 9}\n"
        "- {kind: Pod, metadata: {name: web-0}, spec: {nodeName: a, containers: [{}]}}"
    )
    spec = "{priorityClassName: high, containers: [{resources: {requests: {cpu: 3}}}]}"
    urgent = f"{PODS}---\n{{kind: Pod, metadata: {{name: urgent}}, spec: {spec}}}"
    done = run(
        "place", "--cluster", "nodes.yaml", "--cluster", "more.yaml", "-", "--json", cwd=folder, input=urgent
    )
    assert json.loads(done.stdout)["default/urgent"]["feasible"] == ["a", "b"]
    assert "pod default/web-0 runs in the cluster already" in done.stderr


def test_place_names_what_is_wrong(folder):
    done = run("place", "--cluster", "pods.yaml", "nodes.yaml", cwd=folder)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (
        1,
        "apportion: pods.yaml: there is no Node in it",
    )
    assert "no option '--eahc'" in run("place", "--cluster", "nodes.yaml", "--eahc", cwd=folder).stderr
