from apportion.proto.messages.frameworks import Constraint
from support.core_cluster import Core, disk, parse

REVOCABLE = [{"name": "cpus", "type": "SCALAR", "scalar": {"value": 1}, "revocable": {}}]


def test_every_agent_is_counted_under_what_rules_it_out():
    core = Core()
    core.framework("other", "ops")
    core.agent("offered")
    core.settle()
    core.suppress("other")
    core.framework("f", "eng", constraints={"eng": [[Constraint("rack", "not_equals", "bad")]]})
    core.agent("declined")
    core.tick(2)
    core.decline(core.held("f"), 30)
    core.agent("gpu", "cpus:1;gpus:1")
    core.agent("wrong-rack", attributes={"rack": "bad"})
    core.agent("reserved", "cpus(ops):4;disk:10")
    core.agent("revocable", REVOCABLE)
    core.agent("full", "cpus:1", [("other", "ops", "cpus:1")])
    core.agent("crumbs", "mem:31")
    for name in ("off", "unlisted", "free"):
        core.agent(name)
    core.deactivate_agent("off")
    allowed = "offered declined gpu wrong-rack reserved revocable full crumbs off free"
    core.set_allow_list(allowed.split())

    (role,) = core.why("f").roles
    assert (role.place, role.contenders, role.last_offer, role.available) == (1, 1, 2, 1)
    assert [(each.cause, each.subject, each.since, each.until) for each in role.obstacles] == [
        ("allow_list", "", None, None),
        ("constraint", "rack not_equals bad", None, None),
        ("deactivated", "", None, None),
        ("filter", "", None, 32),
        ("gpus", "", None, None),
        ("in_use", "", None, None),
        ("minimum", "cpus:0.01 or mem:32", None, None),
        ("offered", "other", 0, None),
        ("reserved", "ops", None, None),
        ("revocable", "", None, None),
    ]
    assert list(core.settle()) == [("f", "free")]


def test_causes_that_rule_out_every_agent():
    core = Core()
    core.framework("f")
    core.agent("a")
    core.pause()
    assert core.obstacles("f") == {("paused", ""): 1}
    core.suppress("f")
    assert core.obstacles("f") == {("suppressed", ""): 1}
    core.deactivate_framework("f")
    assert core.obstacles("f") == {("inactive", ""): 1}
    assert core.why("f").roles[0].place is None


def test_a_guarantee_is_named_with_its_holders():
    core = Core()
    core.quota("ml/train", {"cpus": 3})
    core.quota("ops", {"cpus": 1})
    core.quota("unrelated", {"gpus": 1})
    core.framework("f")
    core.agent("a", "cpus:4")
    assert core.obstacles("f") == {("guarantee", "ml/train, ops"): 1}


def test_a_filter_on_what_quota_leaves_is_a_filter():
    core = Core()
    core.quota("r", limits={"cpus": 1})
    core.framework("f", "r")
    core.agent("a", "cpus:4")
    core.settle()
    core.decline(core.held("f"), 10)
    assert core.obstacles("f") == {("filter", ""): 1}


def test_a_shared_volume_is_named():
    core = Core()
    core.framework("f", "r", min_allocatable={"r": [parse("disk:1")]})
    core.agent("a", disk(5, "r", volume_id="v", shared=True))
    assert core.obstacles("f") == {("shared", ""): 1}


def test_a_framework_in_very_many_roles_is_told_of_the_largest_obstacles_and_the_sum_of_the_rest():
    core = Core()
    for number in range(20):
        core.framework(f"other-{number}")
        core.agent(f"agent-{number}")
    core.settle()
    core.framework("narrow")
    core.framework("wide", *(f"role-{number}" for number in range(10_000)))
    assert len(core.why("narrow").roles[0].obstacles) == 20
    *named, rest = core.why("wide").roles[0].obstacles
    assert (len(named), rest.cause, rest.agents, rest.text) == (5, "offered", 15, "on offer to 15 others")
