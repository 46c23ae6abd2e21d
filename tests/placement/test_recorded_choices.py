import json

from apportion.allocator.placement import Placer
from apportion.proto.kube.reader import read_together

NAMES = {
    "NodeResourcesFit": "least_allocated",
    "NodeResourcesBalancedAllocation": "balanced",
    "TaintToleration": "taints",
    "NodeAffinity": "node_affinity",
    "PodTopologySpread": "spread",
    "InterPodAffinity": "pod_affinity",
    "ImageLocality": "images",
}


def probes(shared, kind):
    for folder in sorted(shared.glob(f"kube/choices/{kind}-*")):
        read = read_together([((folder / name).read_text(), name) for name in ("cluster.json", "pods.json")])
        placer, expected = Placer(), json.loads((folder / "expected.json").read_text())
        for node in read.nodes:
            placer.add_node(node)
        placer.add_objects(read.objects)
        for pod in read.pods:
            if pod.node:
                placer.bind(placer.shape(pod), pod.node, started=pod.start_time or 0, owner=pod.id)
        yield from ((placer, placer.shape(pod), expected[pod.id]) for pod in read.pods if pod.id in expected)


def test_each_plugin_scores_as_in_kube_scheduler(shared):
    cases = list(probes(shared, "scores"))
    assert len(cases) == 84
    for placer, shape, expected in cases:
        assert placer.best(shape) in expected["best"]
        assert [node for node in placer.ranked(shape) if not placer.why_not(shape, node)] == expected["best"]
        found = {each.node: each.scores for each in placer.explain(shape, listed=100).scores}
        assert found.keys() == expected["scores"].keys()
        for node, scores in expected["scores"].items():
            wanted = {NAMES[name]: points for name, points in scores.items()}
            assert {
                name: points for name, points in found[node].items() if points or name in wanted
            } == wanted


def test_victims_are_those_of_kube_scheduler(shared):
    cases = list(probes(shared, "preemption"))
    assert len(cases) == 60
    for placer, shape, expected in cases:
        plan = placer.preempt([shape])
        assert (plan and plan.assignments[0].node) == expected["node"]
        assert sorted(each.owner for each in (plan.victims if plan else ())) == sorted(expected["victims"])
