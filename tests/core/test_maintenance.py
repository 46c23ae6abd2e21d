import pytest

from apportion.proto.durations import SECOND
from apportion.proto.errors import Refusal
from apportion.proto.messages.offers import AgentInfo, Window
from support.core_cluster import Core


@pytest.fixture
def core():
    core = Core()
    for name in ("user", "offered", "stranger"):
        core.framework(name)
    core.suppress("stranger")
    core.agent("a", used=[("user", "*", "cpus:1")])
    core.settle()
    core.update_agent("a", info=AgentInfo("a", "a", unavailability=Window(60)))
    core.settle()
    return core


def answer(core, name, accept, seconds):
    (inverse_offer,) = core.inverse_offers_of(name).values()
    core.answer_inverse(inverse_offer, accept, seconds)
    return inverse_offer


def test_those_who_hold_something_are_asked_once(core):
    assert sorted(core.cycle.inverse_offers) == ["offered", "user"]
    assert [each.unavailability for each in core.inverse_offers_on("a")] == [Window(60)] * 2
    core.tick()
    assert core.cycle.inverse_offers == {}


def test_an_answer_is_kept_and_the_question_returns_after_its_filter(core):
    asked = answer(core, "user", False, 30.5)
    assert {each.framework_id: each.answer for each in core.inverse_answers()} == {
        "offered": "unknown",
        "user": "decline",
    }
    with pytest.raises(Refusal, match="not outstanding"):
        core.answer_inverse(asked, True)
    core.tick()
    assert core.next_cycle() == 31 * SECOND
    core.tick(30)
    assert list(core.cycle.inverse_offers) == ["user"]


def test_reviving_drops_the_filter(core):
    answer(core, "user", True, 1000)
    core.revive("user")
    core.settle()
    assert list(core.cycle.inverse_offers) == ["user"]


@pytest.mark.parametrize(
    "end",
    [lambda core: core.remove_agent("a"), lambda core: core.update_agent("a", info=AgentInfo("a", "a"))],
)
def test_inverse_offers_end_with_the_maintenance(core, end):
    end(core)
    core.tick()
    assert (core.inverse_offers_of("user"), core.inverse_answers()) == ({}, [])
