"""Inverse offers: asking the frameworks on an agent to leave before it becomes unavailable."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.frameworks import Framework, Frameworks
from apportion.proto.durations import to_seconds
from apportion.proto.messages.agents import PODS
from apportion.proto.messages.offers import InverseOffer
from apportion.proto.messages.queries import InverseAnswer


@dataclass(slots=True)
class _Notices:
    """One agent's, by framework."""

    outstanding: dict[str, InverseOffer] = field(default_factory=dict)
    answers: dict[Framework, InverseAnswer] = field(default_factory=dict)


class Maintenance:
    def __init__(self, frameworks: Frameworks) -> None:
        self._frameworks = frameworks
        self.scheduled: dict[Agent, _Notices] = {}
        self._refused: dict[Framework, dict[Agent, int]] = {}
        """Deadlines, until which a framework is not asked again."""
        self.next_deadline: int | None = None
        """None of those is earlier than this."""

    def reschedule(self, agent: Agent) -> None:
        """Start afresh, after the agent's unavailability has changed."""
        self.drop_agent(agent)
        if agent.info.unavailability:
            self.scheduled[agent] = _Notices()

    def drop_agent(self, agent: Agent) -> None:
        if notices := self.scheduled.pop(agent, None):
            for framework_id, inverse_offer in notices.outstanding.items():
                del self._frameworks.get(framework_id).inverse_offers[inverse_offer.id]
            for framework in notices.answers:
                self._refused.get(framework, {}).pop(agent, None)

    def drop_framework(self, framework: Framework) -> None:
        self.drop_filters(framework)
        for notices in self.scheduled.values():
            notices.outstanding.pop(framework.id, None)
            notices.answers.pop(framework, None)

    def drop_filters(self, framework: Framework) -> None:
        self._refused.pop(framework, None)

    def lapse(self, time: int) -> bool:
        if self.next_deadline is None or self.next_deadline > time:
            return False
        for framework, deadlines in self._refused.items():
            self._refused[framework] = {agent: end for agent, end in deadlines.items() if end > time}
        ends = (end for deadlines in self._refused.values() for end in deadlines.values())
        self.next_deadline = min(ends, default=None)
        return True

    def to_ask(self, only: Iterable[Agent] | None) -> Iterator[tuple[Agent, Framework]]:
        """Those who hold something on a scheduled agent, and have neither been asked nor refused to be."""
        scheduled = self.scheduled
        for agent in scheduled if only is None else filter(scheduled.__contains__, only):
            unasked, outstanding = set(), scheduled[agent].outstanding
            for claimant in agent.uses:
                if claimant.name not in outstanding and claimant.name != PODS:
                    unasked.add(claimant.name)
            for offer in agent.offers():
                if offer.framework_id not in outstanding:
                    unasked.add(offer.framework_id)
            for framework in map(self._frameworks.get, sorted(unasked)) if unasked else ():
                if framework.active and agent not in self._refused.get(framework, ()):
                    yield agent, framework

    def ask(self, agent: Agent, framework: Framework, offer_id: int, now: int) -> InverseOffer:
        info, notices = agent.info, self.scheduled[agent]
        assert info.unavailability is not None
        inverse_offer = InverseOffer(offer_id, framework.id, info.id, info.unavailability)
        notices.outstanding[framework.id] = framework.inverse_offers[offer_id] = inverse_offer
        unanswered = InverseAnswer(info.hostname, framework.id, "unknown", to_seconds(now))
        notices.answers.setdefault(framework, unanswered)
        return inverse_offer

    def answer(self, agent: Agent, framework: Framework, accept: bool | None, now: int, refusal: int) -> None:
        notices = self.scheduled[agent]
        del framework.inverse_offers[notices.outstanding.pop(framework.id).id]
        if accept is not None:
            notices.answers[framework] = InverseAnswer(
                agent.info.hostname, framework.id, "accept" if accept else "decline", to_seconds(now)
            )
        if refusal:
            deadline = self._refused.setdefault(framework, {})[agent] = now + refusal
            self.next_deadline = min(deadline, self.next_deadline or deadline)

    def outstanding_on(self, agent: Agent) -> list[InverseOffer]:
        notices = self.scheduled.get(agent)
        return list(notices.outstanding.values()) if notices else []

    def answers(self) -> list[InverseAnswer]:
        return [answer for notices in self.scheduled.values() for answer in notices.answers.values()]
