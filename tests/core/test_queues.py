"""What the core keeps for pods: the order of their queues, their nominations and their quota."""

from collections import Counter

import pytest

from apportion.proto.messages.agents import PODS
from apportion.proto.resources import NOTHING
from support.core_cluster import Core, parse


def cluster(agents=8, **rules):
    core = Core(**rules)
    for index in range(agents):
        core.agent(f"a{index}", "cpus:1")
    core.settle()
    return core


def take_turns(core, agents):
    turns = Counter()
    for index in range(agents):
        turns[role := core.first_queue()] += 1
        core.use(PODS, role, f"a{index}", parse("cpus:1"))
    core.audit()
    return turns


@pytest.mark.parametrize(("sorter", "error"), [("drf", 0), ("random", 25)])
def test_queues_take_turns_by_weight_down_the_tree(sorter, error):
    core = cluster(600, sorter=sorter)
    core.set_weight("x", 2)
    for role in ("x/a", "x/b", "y"):
        core.set_waiting(role, True)
    assert take_turns(core, 600) == pytest.approx({"x/a": 200, "x/b": 200, "y": 200}, abs=error)


def test_a_nomination_counts_in_the_order_but_in_no_view():
    core = cluster()
    for role in "xy":
        core.set_waiting(role, True)
    core.set_nominated("x", parse("cpus:3").plain)
    assert take_turns(core, 5) == {"x": 1, "y": 4}
    assert core.totals() == ({"cpus": 8}, {"cpus": 5}, {})
    assert [role.share for role in core.roles()] == [1 / 8, 4 / 8]
    core.set_nominated("x", {})
    assert core.first_queue() == "x"


def test_offers_leave_room_under_a_limit_for_a_nomination():
    core = cluster()
    core.quota("r", limits={"cpus": 5})
    core.set_nominated("r/pods", parse("cpus:3").plain)
    core.framework("f", "r/offers")
    assert len(core.settle()) == 2
    assert core.headroom("r/pods") == [("r", "cpus", 3000)]


def test_headroom_names_each_bound():
    core = cluster()
    core.quota("absent", {"cpus": 3})
    core.quota("x", limits={"cpus": 2})
    assert core.headroom("x/sub") == [("x", "cpus", 2000), ("", "cpus", 5000)]
    assert core.headroom("x/sub", guarantees=False) == [("x", "cpus", 2000)]
    assert core.headroom("absent") == [("", "cpus", 8000)]


def test_a_framework_wants_nothing_that_it_could_not_use_or_has_declined():
    core = cluster(2)
    core.framework("huge", "a", min_allocatable={"a": [parse("cpus:9")]})
    core.framework("f", "b")
    core.settle()

    def wanting():
        return [each.framework_id for each in core.framework_demands() if each.wanting]

    core.rescind(core.held("f")[:1])
    assert wanting() == ["f"]
    core.decline(core.held("f"))
    core.agent("big", "cpus:9")
    assert wanting() == ["huge"]
    core.revive("f")
    assert wanting() == ["huge", "f"]


def test_offers_leave_out_what_is_withheld_and_odd_bytes():
    core = Core()
    core.agent("a", "cpus:2;mem:100;ports:[1-9]")
    core.use(PODS, "pods", "a", parse("cpus:1;mem:1000000B"))
    core.withhold("a", parse("ports:[5-5]"))
    core.framework("f")
    assert core.settle() == {("f", "a"): "cpus:1;mem:99.046;ports:[1-4,6-9]"}
    assert str(core.free_on("a")) == "mem:341.504B;ports:[5-5]"
    core.decline(core.held("f"))
    core.finish(PODS, "pods", "a", parse("cpus:1;mem:1000000B"))
    core.withhold("a", NOTHING)
    assert core.tick() == {("f", "a"): "cpus:2;mem:100;ports:[1-9]"}
    assert not core.role_in_use("pods")


def test_a_placer_learns_which_agents_have_changed():
    core = cluster(3)
    core.track_changes(True)
    core.deactivate_agent("a2")
    core.framework("f")
    core.settle()
    assert (core.take_changed(), core.take_changed()) == (["a0", "a1"], ())
    core.decline(core.held("f")[:1])
    core.use(PODS, "pods", "a2", parse("cpus:5"))
    assert core.take_changed() == ["a0", "a2"]
    assert core.free_on("a2") == NOTHING
