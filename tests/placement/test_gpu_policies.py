from collections import Counter
from random import Random

import pytest

from apportion.allocator.placement import Placer
from apportion.allocator.placement.scores.defrag.mix import REMEMBERED_PODS
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pods import Pod
from apportion.proto.resources import Resources


def cluster(policy, **nodes):
    placer = Placer(policy)
    for name, resources in nodes.items():
        placer.add_node(AgentSpec(name, Resources.parse(resources), labels={"name": name}))
    return placer


def shape(placer, resources, **details):
    return placer.shape(Pod("pod", Resources.parse(resources), **details))


@pytest.mark.parametrize("policy", ["best-fit", "defrag"])
def test_without_gpus_the_tightest_node_is_filled_first(policy):
    placer = cluster(policy, large="cpus:16;mem:64", small="cpus:4;mem:64", tiny="cpus:1;mem:64")
    pod = shape(placer, "cpus:2")
    placer.submitted(pod, 3)
    assert [placer.place(pod).node for _ in range(3)] == ["small", "small", "large"]


def test_best_fit_weighs_cpus_and_gpus_by_the_largest_node():
    placer = cluster("best-fit", a="cpus:100;gpus:1", b="cpus:10;gpus:8", c="cpus:50;gpus:4")
    assert placer.ranked(shape(placer, "cpus:1;gpus:1")) == ["c", "b", "a"]


def test_random_uses_every_node_and_device_and_repeats_itself():
    def spots():
        placer = cluster("random", a="gpus:2", b="gpus:2", none="cpus:1")
        bindings = [placer.place(shape(placer, "gpus:0.001")) for _ in range(200)]
        return [(each.node, each.gpus) for each in bindings]

    assert sorted(count > 30 for count in Counter(spots()).values()) == [True] * 4
    assert spots() == spots()


def test_defrag_leaves_gpus_the_cpus_that_they_need():
    placer = cluster("defrag", tight="cpus:8;gpus:2", roomy="cpus:32;gpus:2")
    hog = shape(placer, "cpus:6")
    assert placer.best(hog) == "tight"
    placer.submitted(shape(placer, "cpus:4;gpus:1"))
    assert placer.best(hog) == "roomy"


def test_defrag_picks_the_device_by_the_recent_mix():
    placer = cluster("defrag", node="gpus:2")
    placer.bind(shape(placer, "gpus:0.5"), "node", (0,))
    placer.bind(shape(placer, "gpus:0.3"), "node", (1,))
    for usual, device in (("gpus:0.5", 1), ("gpus:0.7", 0)):
        placer.submitted(shape(placer, usual), REMEMBERED_PODS)
        binding = placer.place(shape(placer, "gpus:0.2"))
        assert binding.gpus == (device,)
        placer.release(binding)


def test_defrag_spares_the_nodes_that_other_pods_insist_on():
    placer = cluster("defrag", wanted="gpus:1", other="gpus:1")
    placer.submitted(shape(placer, "gpus:1", node_selector={"name": "wanted"}))
    assert placer.best(shape(placer, "gpus:1")) == "other"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(3))
def test_what_defrag_keeps_between_pods_never_goes_stale(seed):
    random, placer, bindings = Random(seed), Placer("defrag"), []
    sizes = ["cpus:16;mem:64;gpus:4", "cpus:8;mem:64;gpus:2", "cpus:8;mem:8", "gpus:1"]

    def any_shape():
        gpus = random.choice([0, 1, 2, random.randrange(1, 20) / 20])
        return shape(placer, f"cpus:{random.randrange(5)};mem:{random.randrange(3)};gpus:{gpus}")

    for step in range(500):
        if step < 100 or random.random() < 0.05:
            placer.add_node(AgentSpec(f"n{step}", Resources.parse(random.choice(sizes))))
        elif random.random() < 0.03:
            idle = sorted(placer.state.nodes.rows.keys() - {each.node for each in bindings})
            placer.remove_node(random.choice(idle))
        elif bindings and random.random() < 0.3:
            placer.release(bindings.pop(random.randrange(len(bindings))))
        else:
            placer.submitted(pod := any_shape())
            kept = placer.ranked(pod)
            if step % 5 == 0:
                placer.state.nodes.change_all()
                assert placer.ranked(pod) == kept
            bindings.append(placer.place(pod))
            assert bindings[-1].node == kept[0]


def test_parts_of_several_gpus_go_on_the_fullest_distinct_devices():
    placer = Placer("best-fit")
    for name, gpus in (("one", 1), ("three", 3)):
        placer.add_node(AgentSpec(name, Resources.parse(f"gpus:{gpus}")))
    placer.bind(shape(placer, "gpus:0.5"), "three", (2,))
    parts = shape(placer, "gpus:0.8", gpu_parts=2)
    assert [placer.place(parts).gpus for _ in range(2)] == [(2, 0), (0, 1)]
    assert placer.place(parts) is None
