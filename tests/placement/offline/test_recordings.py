"""`apportion place` against what kube-scheduler 1.34.3 really did."""

import json
from collections import Counter
from pathlib import Path

import pytest

from support.manifests import run_place

OWN = sorted(path.parent for path in Path(__file__).parents[1].glob("clusters/*/expected.json"))
PLUGINS = {
    "ImageLocality": "images",
    "InterPodAffinity": "pod_affinity",
    "NodeAffinity": "node_affinity",
    "NodeResourcesBalancedAllocation": "balanced",
    "NodeResourcesFit": "least_allocated",
    "PodTopologySpread": "spread",
    "TaintToleration": "taints",
}


def place(folder, *options):
    (cluster,), (pods,) = folder.glob("cluster.*"), folder.glob("pods.*")
    printed = run_place("--cluster", cluster, pods, "--json", *options)
    assert "not honoured" not in printed.err
    return printed.json


def expected(folder, name="expected.json"):
    return json.loads((folder / name).read_text())


def folders(shared, pattern):
    found = sorted(path for path in shared.glob(f"kube/{pattern}") if path.is_dir())
    assert found
    return found


def check_feasible(folder):
    found = {pod: each["feasible"] for pod, each in place(folder, "--each").items()}
    assert found == {pod: sorted(each["feasible"]) for pod, each in expected(folder).items()}, folder


@pytest.mark.parametrize("folder", OWN, ids=lambda folder: folder.name)
def test_feasible_nodes_are_those_of_kube_scheduler(folder):
    check_feasible(folder)
    pod, first = next(iter(expected(folder).items()))
    why = place(folder, "--each", "--why", pod)
    assert why["feasible"] == len(first["feasible"])
    assert why["feasible"] + sum(each["nodes"] for each in why["rejections"]) == why["nodes"]


def test_feasible_nodes_in_the_shared_recordings(shared):
    for folder in folders(shared, "*-[0-9]"):
        check_feasible(folder)


def test_the_node_is_one_of_the_best(shared):
    for folder in folders(shared, "choices/scores-*"):
        found = place(folder, "--each")
        assert [pod for pod, each in expected(folder).items() if found[pod]["node"] not in each["best"]] == []


@pytest.mark.parametrize("step", [7, pytest.param(1, marks=pytest.mark.slow)])
def test_why_shows_each_plugins_score(shared, step):
    for folder in folders(shared, "choices/scores-*"):
        for pod, recorded in list(expected(folder).items())[::step]:
            shown = {each["node"]: each["scores"] for each in place(folder, "--each", "--why", pod)["scores"]}
            for node, scores in recorded["scores"].items():
                assert {name: shown[node].get(PLUGINS[name], 0) for name in scores} == scores, (folder, pod)


def test_the_node_and_the_victims(shared):
    for folder in folders(shared, "choices/preemption-*"):
        found = place(folder, "--each", "--preempt")
        assert {pod: {"node": each["node"], "victims": each["victims"]} for pod, each in found.items()} == (
            expected(folder)
        )


def test_manifests_that_are_easy_to_misread(shared):
    for folder in folders(shared, "reported/*"):
        found = Counter(each["node"] or "pending" for each in place(folder).values())
        assert found == expected(folder, "pods-per-node.json"), folder
