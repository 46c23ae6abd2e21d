import random

import pytest

from apportion.proto.messages.pod_specs import ClusterObjects, DisruptionBudget, HostPort
from support.placers import app, carry_out, placer_of, shape, term


def run(placer, name, node, amounts, priority=0, started=0.0, **details):
    return placer.bind(
        shape(placer, amounts, priority=priority, **details), node, started=started, owner=name
    )


def urgent(placer, amounts, count=1, **details):
    return [shape(placer, amounts, priority=100, **details)] * count


def victims(plan):
    return plan and sorted(each.owner for each in plan.victims)


def test_the_node_with_the_lowest_priorities_then_the_fewest_then_the_youngest_victims_wins():
    placer = placer_of([4] * 4)
    run(placer, "high", "n0", 4, priority=5)
    for name in ("half", "other half"):
        run(placer, name, "n1", 2, priority=1)
    run(placer, "old", "n2", 4, priority=1, started=1)
    run(placer, "young", "n3", 4, priority=1, started=2)
    for expected in (["young"], ["old"], ["half", "other half"], ["high"], None):
        plan = placer.preempt(urgent(placer, 4))
        assert victims(plan) == expected
        assert plan is None or carry_out(placer, plan)


def test_a_node_with_one_large_victim_beats_those_with_several_younger_ones():
    placer = placer_of([4] * 3)
    for index in range(10):
        run(placer, f"small {index}", f"n{index % 3}", 0.5, started=10 + index)
    run(placer, "large", "n2", 2.5, started=1)
    for name in "n0", "n1":
        run(placer, "kept", name, 1.5, priority=100)
    assert victims(placer.preempt(urgent(placer, 2))) == ["large"]


def test_nobody_is_evicted_without_need_or_leave():
    placer = placer_of([4])
    run(placer, "equal", "n0", 2, priority=100)
    run(placer, "low", "n0", 1)
    assert victims(placer.preempt(urgent(placer, 1))) == []
    assert victims(placer.preempt(urgent(placer, 2))) == ["low"]
    assert placer.preempt(urgent(placer, 2, preemption_policy="Never")) is None
    assert placer.preempt(urgent(placer, 3)) is None
    assert victims(placer.preempt(urgent(placer, 3), may_evict=lambda binding: True)) == ["equal"]


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({"host_ports": (HostPort(80),)}, {"host_ports": (HostPort(80),)}),
        ({"labels": {"app": "x"}}, {"anti_affinity": term("x")}),
        ({"anti_affinity": term("x")}, {"labels": {"app": "x"}}),
    ],
)
@pytest.mark.parametrize("count", [1, 2])
def test_a_pod_that_is_in_the_way_of_a_filter_is_the_victim(theirs, ours, count):
    placer = placer_of([8] * count)
    for index in range(count):
        run(placer, "obstacle", f"n{index}", 1, priority=5, **theirs)
        run(placer, "bystander", f"n{index}", 1)
    assert victims(placer.preempt(urgent(placer, 5, count, **ours))) == ["obstacle"] * count


def test_parts_of_gpus_are_freed_on_one_device():
    placer = placer_of(["gpus:2"])
    for name, device, priority in (("a", 0, 1), ("b", 1, 2), ("c", 0, 3), ("d", 1, 4)):
        placer.bind(shape(placer, "gpus:0.5", priority=priority), "n0", (device,), owner=name)
    assert victims(placer.preempt(urgent(placer, "gpus:1"))) == ["a", "c"]


@pytest.mark.parametrize(
    "budget", [{"allowed": 1}, {"min_available": 2}, {"min_available": "50%"}, {"max_unavailable": 1}]
)
def test_a_budget_is_broken_only_when_nothing_else_serves(budget):
    placer = placer_of([1] * 4)
    placer.add_objects(ClusterObjects(budgets=(DisruptionBudget("b", app("db"), **budget),)))
    for index in range(3):
        run(placer, "db", f"n{index}", 1, labels={"app": "db"})
    run(placer, "web", "n3", 1, priority=50)
    assert victims(placer.preempt(urgent(placer, 1, 2))) == ["db", "web"]
    evicted = []
    for expected in ("db", "web", "db"):
        plan = placer.preempt(urgent(placer, 1), waiting=[(each.shape, 1) for each in evicted])
        assert victims(plan) == [expected]
        evicted += plan.victims
        placer.release(*plan.victims)
        placer.commit(plan)


@pytest.mark.parametrize(("minimum", "cpus", "lost"), [(4, 1, 4), (3, 1, 1), (3, 2, 4), (2, 2, 2)])
def test_a_gang_goes_whole_or_down_to_its_minimum(minimum, cpus, lost):
    placer = placer_of([2, 2])
    members = [run(placer, index, f"n{index % 2}", 1) for index in range(4)]
    assert len(placer.preempt(urgent(placer, cpus), gang_of=lambda _: (members, minimum)).victims) == lost


@pytest.mark.parametrize("count", [1, 2])
def test_old_single_pods_go_before_a_large_young_gang(count):
    placer = placer_of([1] * 1002)
    members = [run(placer, "member", f"n{index}", 1, started=1) for index in range(1000)]
    for index in (1000, 1001):
        run(placer, "single", f"n{index}", 1)
    plan = placer.preempt(
        urgent(placer, 1, count), gang_of=lambda pod: (members, 1000) if pod.started else None
    )
    assert victims(plan) == ["single"] * count


def test_a_gang_with_a_member_that_must_stay_does_not_go():
    placer = placer_of([1, 1])
    members = [run(placer, "low", "n0", 1), run(placer, "high", "n1", 1, priority=200)]
    assert placer.preempt(urgent(placer, 1), gang_of=lambda _: (members, 2)) is None
    assert victims(placer.preempt(urgent(placer, 1), gang_of=lambda _: (members, 1))) == ["low"]


@pytest.mark.parametrize("count", [1, 2])
def test_victims_stay_within_what_the_caller_accepts(count):
    placer = placer_of([4])
    for name, cpus, started in (("theirs", 1, 3), ("theirs", 1, 2), ("large", 2, 1)):
        run(placer, name, "n0", cpus, started=started)
    members = urgent(placer, 2 // count, count)
    assert victims(placer.preempt(members)) == ["theirs", "theirs"]
    plan = placer.preempt(
        members, acceptable=lambda found: [each.owner for each in found].count("theirs") < 2
    )
    assert victims(plan) == ["large"]
    assert placer.preempt(members, acceptable=lambda found: False) is None


@pytest.mark.parametrize("details", [{}, {"labels": {"app": "x"}, "anti_affinity": term("x")}])
def test_a_mixed_gang_makes_do_with_just_the_victims_that_it_needs(details):
    placer = placer_of([8] * 20)
    for index in range(160):
        run(placer, index, f"n{index % 20}", 1, started=index)
    members = [*urgent(placer, 1), *urgent(placer, 4, 3, **details)]
    plan = placer.preempt(members, acceptable=lambda found: len(found) <= 14)
    assert len(plan.victims) == 13
    carry_out(placer, plan)


def test_a_gang_evicts_in_one_domain_only_and_not_in_vain():
    placer = placer_of({f"{rack}/{index}": 4 for rack in "abc" for index in range(2)})
    for name, priority in (("a/0", 0), ("a/1", 200), ("b/0", 9), ("b/1", 9), ("c/0", 1), ("c/1", 2)):
        run(placer, name, name, 4, priority)
    assert victims(placer.preempt(urgent(placer, 4, 2))) == ["a/0", "c/0"]
    assert victims(placer.preempt(urgent(placer, 4, 2), topology="rack")) == ["c/0", "c/1"]
    assert victims(placer.preempt(urgent(placer, 4, 6), minimum=3)) == ["a/0", "c/0", "c/1"]
    assert placer.preempt(urgent(placer, 4, 6)) is None


@pytest.mark.parametrize("seed", range(4))
def test_victims_are_found_whenever_they_would_serve_and_none_could_be_spared(seed):
    dice = random.Random(seed)
    for _ in range(25):
        placer = placer_of({f"{dice.choice('ab')}/{index}": "cpus:8;mem:8" for index in range(4)})

        def amounts():
            return f"cpus:{dice.randint(1, 5)};mem:{dice.randint(1, 4)}"

        pods = [
            shape(placer, amounts(), priority=dice.choice([0, 1, 2, 200]), labels={"app": dice.choice("xyz")})
            for _ in range(20)
        ]
        running = list(filter(None, (placer.place(pod, started=dice.random()) for pod in pods)))
        details = dice.choice([{}, {}, {"anti_affinity": term("x")}, {"host_ports": (HostPort(80),)}])
        members = [
            each
            for _ in range(dice.randint(1, 2))
            for each in urgent(placer, amounts(), dice.randint(1, 2), **details)
        ]
        question = members, dice.choice([None, max(1, len(members) - 1)]), dice.choice(["", "rack"])

        def fits_without(gone, placer=placer, question=question):
            what_if = placer.overlay()
            for each in gone:
                what_if.release(each)
            return what_if.plan(*question) is not None

        plan = placer.preempt(*question)
        assert (plan is not None) == fits_without(each for each in running if each.shape.spec.priority < 100)
        if plan:
            assert not any(fits_without(set(plan.victims) - {each}) for each in plan.victims)
            assert all(each.shape.spec.priority < 100 for each in plan.victims)
            carry_out(placer, plan)
