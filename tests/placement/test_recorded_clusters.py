import json
from pathlib import Path

import pytest

from apportion.allocator.placement import Placer
from apportion.allocator.placement.offline import load_cluster, place_pods
from apportion.proto.kube import read_manifests

CLUSTERS = sorted(path.parent for path in Path(__file__).parent.glob("clusters/*/expected.json"))


def check(folder):
    cluster, probes = (
        read_manifests((folder / name).read_text(), name) for name in ("cluster.yaml", "pods.yaml")
    )
    placer = Placer()
    assert load_cluster(placer, cluster) == cluster.warnings == probes.warnings == []
    outcomes = place_pods(placer, probes.pods, each=True, feasible=True)
    expected = json.loads((folder / "expected.json").read_text())
    assert {pod: sorted(each.feasible) for pod, each in outcomes.items()} == {
        pod: sorted(each["feasible"]) for pod, each in expected.items()
    }
    for pod in probes.pods:
        why = placer.explain(placer.shape(pod))
        assert why.feasible == len(expected[pod.id]["feasible"])
        assert why.feasible + sum(each.nodes for each in why.rejections) == len(cluster.nodes)


@pytest.mark.parametrize("folder", CLUSTERS, ids=lambda folder: folder.name)
def test_feasible_nodes_are_those_of_kube_scheduler(folder):
    check(folder)


def test_every_shared_cluster(shared):
    folders = [path.parent for path in shared.glob("kube/*/expected.json")]
    assert folders
    for folder in folders:
        check(folder)
