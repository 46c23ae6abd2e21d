from collections import Counter

import pytest

from apportion.allocator.core import Rules
from apportion.proto.durations import SECOND
from apportion.proto.errors import Refusal
from apportion.proto.messages.frameworks import Constraint, FrameworkSpec
from apportion.proto.messages.offers import AgentInfo
from support.core_cluster import Core, parse

WHOLE = "cpus:4;mem:4096"


def declined_for(seconds):
    core = Core()
    core.framework("f")
    core.agent("a")
    core.settle()
    core.decline(core.held("f"), seconds)
    return core


def test_a_cycle_runs_before_a_filter_that_ends_at_its_tick():
    core = declined_for(2)
    assert [core.tick(), core.tick(), core.tick()] == [{}, {}, {("f", "a"): WHOLE}]


def test_an_idle_allocator_asks_for_no_cycle_until_a_filter_ends():
    core = declined_for(float("inf"))
    core.tick()
    assert core.next_cycle() == (365 * 86_400 + 1) * SECOND
    core.set_time(core.next_cycle())
    assert core.settle() == {("f", "a"): WHOLE}
    core.tick()
    assert core.next_cycle() is None


def test_ticks_that_passed_while_idle_do_not_run_late():
    core = Core()
    core.framework("f")
    core.agent("a")
    core.settle()
    core.tick()
    core.set_time(100 * SECOND + 1)
    core.decline(core.held("f"))
    assert core.allocate() is None
    assert core.next_cycle() == 101 * SECOND


def test_nothing_runs_while_paused_and_triggers_wait():
    core = Core()
    core.pause()
    core.framework("f")
    core.agent("a")
    assert (core.tick(5), core.triggered, core.next_cycle()) == ({}, False, None)
    core.resume()
    assert core.settle() == {("f", "a"): WHOLE}


def hurried(agents):
    """Each pass has time for two agents."""
    core = Core(pace=lambda: [2])
    for name in agents:
        core.agent(name)
    return core


def test_a_cycle_that_is_cut_short_goes_on_where_it_stopped():
    core = hurried("abcde")
    core.framework("f")
    core.framework("g")
    assert (list(core.settle()), core.cycle.whole, core.triggered) == ([("f", "a"), ("g", "b")], False, True)
    core.remove_agent("c")
    assert (list(core.settle()), core.cycle.whole, core.triggered) == ([("f", "d"), ("g", "e")], True, False)


def test_new_triggers_do_not_starve_what_a_cycle_has_left():
    core = hurried("abcd")
    core.framework("f")
    core.settle()
    core.decline(core.held("f"), 0)
    core.revive("f")
    assert [list(core.settle()), list(core.settle())] == [[("f", "c"), ("f", "d")], [("f", "a"), ("f", "b")]]


def test_guarantees_come_first_though_a_cycle_is_cut_short():
    core = hurried("abcdef")
    core.quota("owed", {"cpus": 20, "mem": 20480})
    core.framework("other", "eng")
    core.framework("owed", "owed")
    while core.triggered:
        core.settle()
    assert (len(core.held("owed")), len(core.held("other"))) == (5, 1)


def winners(agents, at=0, **rules):
    core = Core("shuffle", **rules)
    core.set_time(at)
    for name in "fgh":
        core.framework(name)
    for name in agents:
        core.agent(name)
    return {agent: framework for framework, agent in core.settle()}


def test_the_shuffle_depends_on_the_seed_and_the_time_but_not_on_arrival():
    agents = [f"a{i}" for i in range(30)]
    assert winners(agents) == winners(agents[::-1])
    assert winners(agents) != winners(agents, seed=1)
    assert winners(agents) != winners(agents, at=SECOND)


def test_the_shuffle_favours_no_agent():
    firsts = Counter(next(iter(winners("abcd", at=tick * SECOND))) for tick in range(400))
    assert all(70 < firsts[agent] < 130 for agent in "abcd")


def test_the_random_sorter_follows_the_weights_at_each_level():
    core = Core(sorter="random")
    core.set_weight("eng", 3)
    for name, role in (("web", "eng/web"), ("data", "eng/data"), ("ops", "ops")):
        core.framework(name, role)
    core.framework("choosy", "other", min_allocatable={"other": [parse("cpus:99")]})
    for index in range(1600):
        core.agent(f"a{index}")
    got = Counter(framework for framework, _ in core.settle())
    assert got == pytest.approx({"web": 600, "data": 600, "ops": 400}, rel=0.12)


def test_the_own_frameworks_of_a_role_inherit_its_count_when_it_gains_a_sub_role():
    core = Core()
    core.framework("parent", "eng")
    core.agent("a")
    core.settle()
    core.decline(core.held("parent"))
    core.framework("child", "eng/web")
    assert core.settle() == {("child", "a"): WHOLE}  # By name alone, "." would be first.


def test_shares_follow_new_totals_in_a_role_that_has_just_gained_a_sub_role():
    core = Core()
    core.framework("cpu", "eng")
    core.framework("mem", "eng")
    core.agent("a", "cpus:4;mem:400", [("cpu", "eng", "cpus:4"), ("mem", "eng", "mem:300")])
    core.settle()
    core.decline(core.held("mem"), 60)
    core.suppress("cpu")
    core.revive("cpu")
    core.framework("child", "eng/web", suppressed_roles=("eng/web",))
    core.deactivate_agent("a")
    core.agent("b", "cpus:96")
    assert core.settle() == {("cpu", "b"): "cpus:96"}


@pytest.mark.parametrize(
    ("test", "value", "passing"),
    [
        ("exists", "", "r1 r22 number"),
        ("not_exists", "", "bare"),
        ("equals", "r1", "r1 number"),
        ("not_equals", "r1", "r22 number bare"),
        ("matches", r"r\d", "r1 number"),
        ("not_matches", r"r\d", "r22 number bare"),
    ],
)
@pytest.mark.parametrize("crowd", [0, 10])
def test_constraints_have_the_meaning_that_mesos_gives_them(test, value, passing, crowd):
    core = Core()
    for index in range(crowd):
        core.framework(f"ahead{index}", constraints={"*": [[Constraint("@hostname", "equals", f"x{index}")]]})
    core.framework("f", constraints={"*": [[Constraint("rack", test, value)]]})
    for name, attributes in (("r1", "r1"), ("r22", "r22"), ("number", 7.0), ("bare", None)):
        core.agent(name, attributes={"rack": attributes} if attributes else {})
    assert {agent for _, agent in core.settle()} == set(passing.split())


def test_an_agent_must_pass_one_group_whole():
    core = Core()
    groups = [
        [Constraint("ssd", "exists"), Constraint("zone", "equals", "a")],
        [Constraint("@hostname", "equals", "c")],
    ]
    core.framework("f", constraints={"*": groups})
    core.agent("a", attributes={"ssd": "", "zone": "a"})
    core.agent("b", attributes={"ssd": "", "zone": "b"})
    core.agent("c")
    assert {agent for _, agent in core.settle()} == {"a", "c"}
    core.update_agent("b", info=AgentInfo("b", "b", {"ssd": "", "zone": "a"}))
    assert core.settle() == {("f", "b"): WHOLE}


def test_a_pattern_that_backtracks_elsewhere_is_harmless():
    core = Core()
    core.framework("f", constraints={"*": [[Constraint("x", "matches", "(a+)+b")]]})
    core.agent("a", attributes={"x": "a" * 500})
    assert core.settle() == {}


def test_those_who_can_use_an_agent_keep_their_order_behind_a_crowd_who_cannot():
    core = Core()
    for index in range(20):
        core.framework(f"crowd{index}", f"crowd/{index}")
    gpus = ("GPU_RESOURCES",)
    core.framework("f", "ml/a", capabilities=gpus)
    core.framework("g", "ml/b", capabilities=gpus, min_allocatable={"ml/b": [parse("gpus:1")]})
    for name in "abcd":
        core.agent(name, "cpus:1;gpus:1")
    core.agent("e", "cpus(ml/b):1;ports:[1-2]")
    assert sorted(core.settle()) == [("f", "a"), ("f", "c"), ("g", "b"), ("g", "d")]
    core.framework("h", "ml/b/x")
    assert core.settle() == {("h", "e"): "cpus(ml/b):1;ports:[1-2]"}


def test_a_minimum_can_count_ports():
    core = Core()
    core.framework("f", min_allocatable={"*": [parse("ports:3")]})
    core.agent("two", "cpus:1;ports:[1-2]")
    core.agent("three", "ports:[1-2,9-9]")
    assert list(core.settle()) == [("f", "three")]


def constrained(*group):
    return FrameworkSpec(constraints={"*": [list(group)]})


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda core: core.framework("f"), "already exists"),
        (lambda core: core.framework(""), "is empty"),
        (lambda core: core.framework("g", "a", "a"), "listed twice"),
        (lambda core: core.framework("g", "a", "b//c"), "invalid role name"),
        (lambda core: core.framework("g", "a", suppressed_roles=("b",)), "not one of the framework's roles"),
        (lambda core: core.update_framework("f", constrained()), "empty group"),
        (
            lambda core: core.update_framework("f", constrained(Constraint("a", "matches", "("))),
            "invalid pattern",
        ),
        (lambda core: core.update_framework("f", constrained(Constraint("a", "matches", ".{900}"))), "too"),
        (lambda core: core.suppress("f", ["*", "other"]), "not in role 'other'"),
        (lambda core: core.revive("nobody"), "unknown framework"),
        (lambda core: core.agent("a"), "already exists"),
        (
            lambda core: core.agent("b", used=[("f", "*", "cpus:1"), ("g", "*", "cpus:1")]),
            "unknown framework",
        ),
        (lambda core: core.update_agent("a", info=AgentInfo("b", "b")), "cannot change its id"),
        (lambda core: core.set_weight("r", 0), "must be positive"),
        (lambda core: core.set_weight("r", float("nan")), "must be positive"),
        (lambda core: core.set_weight("r", float("inf")), "must be from"),
        (lambda core: core.decline(core.held("f") * 2), "distinct"),
        (lambda core: core.decline(core.held("f"), float("nan")), "not a number"),
        (lambda core: core.accept(core.held("f"), [], [parse("cpus:3")] * 2), "more than is left"),
        (
            lambda core: core.accept(core.held("f"), [(parse("cpus:1"), parse("cpus:2"))], []),
            "differ in amount",
        ),
        (lambda core: core.finish("f", "*", "a", parse("cpus:1")), "not in use"),
        (lambda core: core.convert("a", parse("cpus:1"), parse("cpus(r):1")), "on offer"),
        (lambda core: Rules(allocation_interval=0), "allocation interval"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(call, cause):
    lines = []
    core = Core(record=lines.append)
    core.framework("f")
    core.agent("a")
    core.settle()
    before = core.roles(), core.totals(), core.why("f"), len(lines)
    with pytest.raises(Refusal, match=cause):
        call(core)
    assert (core.roles(), core.totals(), core.why("f"), len(lines)) == before
    assert not core.triggered
    core.audit()
