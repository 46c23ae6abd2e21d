"""Queues of pods as claimants, beside frameworks."""

from collections import Counter

import pytest

from apportion.allocator.core import Placement
from apportion.proto.messages.agents import PODS
from apportion.proto.resources import NOTHING
from support.core_cluster import Core, parse


class FirstFit:
    def __init__(self, core, agents, pod="cpus:1", withheld=NOTHING):
        self.core, self.agents, self.pod, self.withheld = core, agents, parse(pod), withheld
        self.placed = []

    def __call__(self, role, allowance):
        if all(units <= (allowance or {}).get(name, units) for name, units in self.pod.plain.items()):
            for agent in self.agents:
                if self.pod in self.core.free_on(agent):
                    self.placed.append(role)
                    return [Placement(agent, self.pod, self.withheld)]
        return None


def cluster(agents=8):
    core = Core()
    names = [f"a{index}" for index in range(agents)]
    for name in names:
        core.agent(name, "cpus:1")
    core.settle()
    return core, FirstFit(core, names[::-1])


def test_pods_and_offers_share_by_weight():
    core, place = cluster()
    core.set_weight("pods", 3)
    core.framework("f", "offers")
    core.set_queue("pods", True)
    assert (len(core.settle(place)), len(place.placed)) == (2, 6)
    assert core.totals() == ({"cpus": 8}, {"cpus": 6}, {"cpus": 2})


@pytest.mark.parametrize("refusing", [0, 1, 20])
def test_frameworks_that_take_nothing_do_not_let_others_jump_the_queue(refusing):
    core, place = cluster()
    for index in range(refusing):
        core.framework(f"choosy{index}", "a", min_allocatable={"a": [parse("cpus:9")]})
    core.framework("f", "z")
    core.set_queue("pods", True)
    assert (len(core.settle(place)), len(place.placed)) == (4, 4)


@pytest.mark.parametrize("frameworks", [0, 20])
def test_queues_take_turns(frameworks):
    core, place = cluster(6)
    for index in range(frameworks):
        core.framework(f"choosy{index}", "a", min_allocatable={"a": [parse("cpus:9")]})
    core.settle()
    core.tick()
    core.set_weight("x", 2)
    for role in "xy":
        core.set_queue(role, True)
    core.tick(place=place)
    assert Counter(place.placed) == {"x": 4, "y": 2}


def test_a_placement_pass_waits_behind_a_framework_that_wants_offers():
    core, place = cluster(4)
    core.framework("f", "z")
    core.settle()
    core.decline(core.held("f"), 60)
    core.set_queue("pods", True)
    assert (core.settle(place), len(place.placed)) == ({}, 1)
    core.tick(place=place)
    assert len(place.placed) == 4


def test_pods_stay_within_limits_and_off_others_guarantees():
    core, place = cluster()
    core.quota("absent", {"cpus": 3})
    core.quota("x", limits={"cpus": 2})
    assert (core.allowance("x/sub"), core.allowance("absent")) == ({"cpus": 2000}, {"cpus": 8000})
    for role in ("x/sub", "y"):
        core.set_queue(role, True)
    core.settle(place)
    assert Counter(place.placed) == {"x/sub": 2, "y": 3}


def test_a_queue_shares_its_roles_guarantee_with_the_frameworks():
    core, place = cluster()
    core.quota("r", {"cpus": 4}, {"cpus": 4})
    core.framework("f", "r")
    core.set_queue("r", True)
    assert (len(core.settle(place)), len(place.placed)) == (2, 2)


def test_offers_leave_out_what_is_withheld_and_odd_bytes():
    core = Core()
    core.agent("a", "cpus:2;mem:100;ports:[1-9]")
    core.set_queue("pods", True)
    pods = iter([[Placement("a", parse("cpus:1;mem:1000000B"), parse("ports:[5-5]"))]])
    core.settle(lambda role, allowance: next(pods, None))
    core.framework("f")
    assert core.settle() == {("f", "a"): "cpus:1;mem:99.046;ports:[1-4,6-9]"}
    assert str(core.free_on("a")) == "mem:341.504B;ports:[5-5]"
    core.decline(core.held("f"))
    core.finish(PODS, "pods", "a", parse("cpus:1;mem:1000000B"))
    core.withhold("a", NOTHING)
    assert core.tick() == {("f", "a"): "cpus:2;mem:100;ports:[1-9]"}
    assert not core.role_in_use("pods")


def test_a_placer_learns_which_agents_have_changed():
    core, _ = cluster(3)
    core.track_changes(True)
    core.deactivate_agent("a2")
    core.framework("f")
    core.settle()
    assert (core.take_changed(), core.take_changed()) == (["a0", "a1"], ())
    core.decline(core.held("f")[:1])
    core.use(PODS, "pods", "a2", parse("cpus:5"))
    assert core.take_changed() == ["a0", "a2"]
    assert core.free_on("a2") == NOTHING


def test_stale_offers_are_the_old_ones_of_those_who_are_better_off():
    core = Core()
    core.framework("rich", "rich/x")
    core.framework("poor", "poor")
    core.agent("a", "cpus:1")
    core.agent("b", "cpus:6")
    core.agent("c", "cpus:3", [(PODS, "pods", "cpus:3")])
    core.settle()
    core.tick()
    assert core.stale_offers("new") == []
    core.tick(0.5)
    owners = {
        role: [offer.framework_id for offer in core.stale_offers(role)] for role in ("new", "pods", "rich/x")
    }
    assert owners == {"new": ["rich", "poor"], "pods": ["rich"], "rich/x": ["rich"]}
