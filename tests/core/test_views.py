import pytest

from support.core_cluster import Core, parse


@pytest.fixture
def core():
    core = Core()
    core.set_weight("eng", 3)
    core.set_weight("unused/deep", 2)
    core.quota("eng", {"cpus": 1}, {"gpus": 0})
    core.framework("boss", "eng", suppressed_roles=("eng",))
    core.framework("web", "eng/web", "idle", suppressed_roles=("idle",))
    core.framework("ops", "ops")
    core.agent("a", "cpus:6;cpus(eng/web):2;mem:100", [("boss", "eng", "cpus:1.5;mem:10")])
    core.agent("b", "cpus:2")
    core.settle()
    return core


def test_roles_cover_their_subtrees_and_parents_come_first(core):
    views = {view.role: view for view in core.roles()}
    assert list(views) == ["eng", "eng/web", "idle", "ops", "unused", "unused/deep"]
    assert [view.fair_share for view in views.values()] == [0.75, 0.375, 0, 0.25, 0, 0]
    eng = views["eng"]
    assert (eng.weight, eng.share, eng.frameworks) == (3, 0.55, ["boss"])
    assert (eng.used, eng.offered) == ({"cpus": 1.5, "mem": 10}, {"cpus": 4})
    assert (eng.reserved, eng.consumed) == ({"cpus": 2}, {"cpus": 5.5, "mem": 10})
    assert (eng.guarantees, eng.limits) == ({"cpus": 1}, {"gpus": 0})


def test_a_frameworks_use_and_filters(core):
    assert core.framework_use("web") == (0.4, {}, {"cpus": 4}, 0)
    on_b = [offer for offer in core.held("web") if offer.agent.id == "b"]
    core.accept(on_b, [], [parse("cpus:0.5")], 5)
    assert core.framework_use("web") == (0.25, {"cpus": 0.5}, {"cpus": 2}, 0)
    assert [view.filters for view in core.roles()] == [1, 1, 0, 0, 0, 0]
    assert core.suppressed_roles("web") == ("idle",)
