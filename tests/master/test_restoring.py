import pytest

from apportion.proto import Refusal
from apportion.proto.messages.agents import AgentTask
from apportion.proto.messages.frameworks import Reconcile, Teardown
from apportion.proto.messages.operators import Quota, SetQuotas, SetWeights
from apportion.proto.messages.queries import GetQuotas, GetWeights
from support.scene import paused, task


@pytest.fixture
def state(tmp_path):
    return str(tmp_path / "state.db")


async def test_offers_wait_for_most_agents_and_ids_do_not_repeat(state):
    async with paused(state=state) as scene:
        for name in "bcde":
            await scene.agent(name)
        _, before, offers = await scene.offered()
        gone = await scene.framework()
        await gone.call(Teardown(gone.id))

    async with paused(state=state) as scene:
        with pytest.raises(Refusal, match="has been removed"):
            await scene.framework(framework_id=gone.id)
        framework = await scene.framework(framework_id=before.id)
        await scene.agent("a", running=[AgentTask(before.id, "*", task("t"))], returning=True)
        for name in "bc":
            await scene.agent(name, returning=True)
        await scene.advance(5)
        assert await framework.offers() == []
        await scene.agent("d", returning=True)
        await scene.advance(0)
        fresh = await framework.offers()
        assert sorted(offer.resources.amount("cpus") for offer in fresh) == [3, 4, 4, 4]
        assert min(offer.id for offer in fresh) > max(offer.id for offer in offers)


async def test_an_agent_that_never_returns_delays_offers_and_answers_for_a_while(state):
    async with paused(state=state) as scene:
        await scene.agent("missing")

    async with paused(state=state, recovery_timeout=10) as scene:
        _, framework, offers = await scene.offered()
        await framework.call(Reconcile(framework.id, ("t",)))
        assert (offers, await framework.updates()) == ([], [])
        await scene.advance(10)
        assert len(await framework.offers()) == 1
        await scene.advance(65)
        assert await framework.updates() == [("t", "lost", "reconciliation")]
        await framework.call(Reconcile(framework.id, ("t",)))
        assert await framework.updates() == [("t", "lost", "reconciliation")]


async def test_a_restart_applies_only_what_changed_in_the_configuration(state):
    quotas = [Quota("a", limits={"cpus": 1}), Quota("b", limits={"cpus": 1})]
    async with paused(state=state, weights={"a": 2, "b": 2, "c": 2}, quotas=quotas) as scene:
        await scene.call(SetWeights({"a": 9, "b": 9}))
        await scene.call(SetQuotas([Quota("a", limits={"cpus": 9})]))

    async with paused(state=state, weights={"a": 2, "b": 3}, quotas=quotas[:1]) as scene:
        weights = await scene.call(GetWeights())
        assert [weights.get(role, 1) for role in "abc"] == [9, 3, 1]
        assert await scene.call(GetQuotas()) == [Quota("a", limits={"cpus": 9})]
