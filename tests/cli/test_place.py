import gzip
import json
import os
import subprocess

import pytest

from apportion.proto import Refusal
from support import manifests
from support.manifests import NODES, run_place
from support.processes import APPORTION, run

PODS = manifests.PODS.replace("{containers", "{hostNetwrk: true, containers")
OWN_POLICIES = """
from apportion.allocator.placement import Filter, Policy, Score

class Last(Score):
    def score(self, pod, rows):
        return rows

class Faulty(Filter):
    def check(self, pod, rows):
        yield "never", 1 / 0

last, faulty = Policy("last", {Last: 1}), Policy("faulty", {Last: 1}, filters=[Faulty])
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    for name, text in {"nodes.yaml": NODES, "pods.yaml": PODS, "own.py": OWN_POLICIES}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)


def place(*arguments):
    return run_place("--cluster", "nodes.yaml", *arguments)


def test_pods_are_placed_one_after_another_and_check_sets_the_exit_status():
    done = run("place", "--cluster", "nodes.yaml", "-", "--json", "--check", input=PODS)
    assert json.loads(done.stdout) == {
        "default/web-0": {"node": "b", "feasible": ["a", "b"], "message": ""},
        "default/web-1": {"node": "a", "feasible": ["a"], "message": ""},
        "default/web-2": {"node": None, "feasible": [], "message": "0 of 2 nodes fit: insufficient cpus (2)"},
        "ml/train": {"node": "a", "feasible": ["a"], "message": "", "gpus": [0]},
    }
    warning, failure = done.stderr.splitlines()
    assert warning.startswith(
        "warning: standard input: Deployment 'web': spec.template.spec.hostNetwrk is not"
    )
    assert (done.returncode, failure) == (1, "apportion: --check: default/web-2 has no node")


def test_a_terminal_shows_progress():
    ours, theirs = os.openpty()
    with open(ours, "rb", buffering=0) as terminal, open(theirs, "wb") as stderr:
        command = [*APPORTION, "place", "--cluster", "nodes.yaml", "pods.yaml"]
        subprocess.run(
            command, stdout=subprocess.DEVNULL, stderr=stderr, env=os.environ | {"TERM": "xterm"}, check=True
        )
        assert b"Reading" in terminal.read(4096)


def test_each_is_judged_alone_under_a_users_policy():
    lines = place("pods.yaml", "--each", "--policy", "own.py:last").out.splitlines()
    assert [line.split()[1] for line in lines] == ["NODE", "b", "b", "b", "a"]


def test_a_users_filter_that_raises_is_named():
    with pytest.raises(Refusal, match=r"policy faulty failed: ZeroDivisionError.*own.py, line 10"):
        place("pods.yaml", "--policy", "own.py:faulty")


def test_a_pod_is_explained_as_things_stood_at_its_turn():
    first, last = (
        place("pods.yaml", "--why", name, "--json", "--policy", "Default").json
        for name in ("web-0", "default/web-2")
    )
    assert (first["node"], [each["node"] for each in first["scores"]]) == ("b", ["b", "a"])
    assert (last["node"], last["message"]) == (None, "0 of 2 nodes fit: insufficient cpus (2)")


def test_priorities_come_from_the_cluster_and_a_pod_that_runs_there_is_noticed(tmp_path):
    more = """
- {kind: PriorityClass, metadata: {name: high}, value: 9}
- {kind: Pod, metadata: {name: web-0}, spec: {nodeName: a, containers: [{}]}}
"""
    (tmp_path / "more.gz").write_bytes(gzip.compress(more.encode()))
    spec = "{priorityClassName: high, containers: [{resources: {requests: {cpu: 3}}}]}"
    (tmp_path / "urgent.yaml").write_text(f"{{kind: Pod, metadata: {{name: urgent}}, spec: {spec}}}")
    printed = place("--cluster", "more.gz", "pods.yaml", "urgent.yaml", "--json")
    assert printed.json["default/urgent"]["feasible"] == ["a", "b"]
    assert "pod default/web-0 runs in the cluster already" in printed.err


def test_a_pod_that_names_this_scheduler_needs_no_warning(tmp_path):
    ours = "{kind: Pod, metadata: {name: ours}, spec: {schedulerName: apportion, containers: [{}]}}"
    (tmp_path / "ours.yaml").write_text(ours)
    printed = place("ours.yaml", "--json")
    assert (list(printed.json), printed.err) == (["default/ours"], "")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--cluster pods.yaml nodes.yaml", "pods.yaml: there is no Node in it"),
        ("--cluster nodes.yaml --eahc", "no option '--eahc'"),
        ("--cluster nodes.yaml --capacity", "needs the pod to count"),
        ("--cluster nodes.yaml --pending --add-nodes nodes.yaml", "must hold one Node, not 2"),
    ],
)
def test_what_is_wrong_is_named(arguments, message):
    with pytest.raises(Refusal, match=message):
        run_place(*arguments.split())
