"""Rules of kube-scheduler that no recording covers."""

import pytest

from apportion.allocator.placement import Placer
from apportion.proto.messages.pod_specs import (
    Claim,
    ClusterObjects,
    Namespace,
    Requirement,
    Service,
    Storage,
    StorageClass,
    Volume,
)
from support.placers import app, node, placer_of, resources, shape, term


def scores(placer, pod, name):
    return {each.node: each.scores.get(name) for each in placer.explain(pod).scores}


def test_a_namespace_selector_follows_the_labels_of_namespaces():
    placer = placer_of([1])
    placer.bind(shape(placer, namespace="shop", labels={"app": "db"}), "n0")
    pod = shape(placer, affinity=term("db", namespace_selector=(Requirement("team", "In", ("web",)),)))
    assert placer.best(pod) is None
    placer.queueing_hints()
    placer.add_objects(ClusterObjects((Namespace("shop", {"team": "web"}),)))
    assert placer.queueing_hints().could_help(pod)
    assert placer.best(pod) == "n0"
    placer.remove_objects(namespaces=["shop"])
    assert placer.best(pod) is None


def test_a_volume_counts_once_against_its_drivers_limit_whenever_it_becomes_known():
    placer = Placer()
    placer.add_node(node("a", 1, volume_limits={"ebs": 2}))
    users = [placer.bind(shape(placer, claims=(name,)), "a") for name in ("one", "one", "made")]
    handles = {"one": ("ebs", "1"), "twin": ("ebs", "1"), "two": ("ebs", "2"), "share": ("nfs", "1")}
    placer.add_storage(
        Storage(
            (StorageClass("fast", provisions=True, driver="ebs"),),
            tuple(
                Volume(name, 1, driver=driver, handle=handle) for name, (driver, handle) in handles.items()
            ),
            (*(Claim(name, 1, volume=name) for name in handles), Claim("made", 1, storage_class="fast")),
        )
    )
    pods = {name: shape(placer, claims=(name,)) for name in handles}
    assert [name for name, pod in pods.items() if placer.best(pod)] == ["one", "twin", "share"]
    assert placer.explain(pods["two"]).message == "0 of 1 nodes fit: too many volumes of ebs (1)"
    placer.release(users[0])
    assert placer.best(pods["two"]) is None
    placer.release(users[1])
    assert placer.best(pods["two"]) == "a"


@pytest.mark.parametrize(("policy", "expected"), [("default", "n1"), ("pack", "n0"), ("fair", "n0")])
def test_only_the_default_policy_spreads_the_pods_of_a_service(policy, expected):
    placer = placer_of(["cpus:100;mem:100000"] * 2, policy)
    web = shape(placer, "cpus:0.1;mem:1", labels={"app": "web", "track": "new"})
    placer.bind(web, "n0")
    placer.bind(shape(placer, "cpus:0.1;mem:1"), "n1")
    assert placer.best(web) == "n0"
    placer.add_objects(
        ClusterObjects(services=(Service("web", {"app": "web"}), Service("no", {"app": "web", "x": "y"})))
    )
    assert placer.best(web) == expected
    assert placer.best(shape(placer, "cpus:0.1;mem:1", controller_selector=app("web"))) == expected
    placer.remove_objects(services=["default/web"])
    assert placer.best(web) == "n0"


def test_a_pod_without_requests_counts_as_a_small_one_and_is_not_balanced():
    placer = placer_of(["cpus:1;mem:1000"] * 2)
    assert scores(placer, shape(placer), "least_allocated") == {"n0": 85, "n1": 85}
    assert scores(placer, shape(placer), "balanced") == {"n0": None, "n1": None}
    placer.bind(shape(placer, scored_resources=resources("cpus:1.2;mem:400")), "n0")
    assert scores(placer, shape(placer), "least_allocated") == {"n0": 20, "n1": 85}
    assert scores(placer, shape(placer, "cpus:0.5"), "balanced") == {"n0": 75, "n1": 75}


def test_a_resource_that_a_node_lacks_is_left_out_of_its_scores():
    placer = placer_of([4])
    assert placer.explain(shape(placer, 1)).scores[0].scores == {
        "least_allocated": 75,
        "balanced": 100,
        "taints": 300,
    }


def test_an_image_counts_by_its_size_and_the_share_of_nodes_that_have_it():
    placer = placer_of([1])
    pod = shape(placer, images=("host:5000/app",))
    assert scores(placer, pod, "images") == {"n0": 0}
    placer.add_node(node("n1", 1, images={"host:5000/app:latest": 1023 * 2**20}))
    assert scores(placer, pod, "images") == {"n0": 0, "n1": 50}
    assert placer.best(pod) == "n1"
    placer.add_node(node("n0", 1, images={"host:5000/app:latest": 1023 * 2**20}))
    placer.add_node(node("n1", 1))
    assert placer.best(pod) == "n0"


def test_a_pod_with_a_defect_goes_nowhere_and_evicts_nobody():
    placer = placer_of([1])
    placer.place(shape(placer, 1))
    gated = shape(placer, 1, priority=1, defect="has scheduling gates")
    assert placer.explain(gated).message == "0 of 1 nodes fit: the pod has scheduling gates (1)"
    assert not placer.could_fit([gated])
    assert placer.preempt([gated]) is None


def test_the_pods_and_nodes_of_kubernetes_keep_to_each_other():
    placer = placer_of([1])
    placer.add_node(node("kube", 1, external=True))
    assert placer.ranked(shape(placer)) == placer.hosts(shape(placer)) == ["n0"]
    assert placer.ranked(shape(placer, external=True)) == ["kube"]


def test_why_not_names_the_filter_or_the_score_that_a_node_loses_by():
    placer = placer_of([1, 4, 8, 8])
    assert [placer.why_not(shape(placer, 2), f"n{index}") for index in range(4)] == [
        "insufficient cpus",
        "scores 450 against 475: least_allocated 50 against 75",
        "",
        "",
    ]
