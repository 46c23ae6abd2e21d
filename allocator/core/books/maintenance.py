"""Inverse offers: asking the frameworks on an agent to leave before it becomes unavailable."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.frameworks import Framework, Frameworks
from apportion.proto.durations import to_seconds
from apportion.proto.messages.agents import PODS
from apportion.proto.messages.offers import InverseOffer
from apportion.proto.messages.queries import InverseAnswer


@dataclass(slots=True)
class _Notices:
    """One agent's, by framework."""

    order: int
    outstanding: dict[str, InverseOffer] = field(default_factory=dict)
    answers: dict[Framework, InverseAnswer] = field(default_factory=dict)


class Maintenance:
    def __init__(self, frameworks: Frameworks) -> None:
        self._frameworks = frameworks
        self.scheduled: dict[Agent, _Notices] = {}
        self.to_review: set[Agent] = set()
        """On the other scheduled agents there is nobody to ask, unless a cycle offers them."""
        self._order = count()
        self._refused: dict[Framework, dict[Agent, int]] = {}
        """Deadlines, until which a framework is not asked again."""
        self.next_deadline: int | None = None
        """None of those is earlier than this."""

    def reschedule(self, agent: Agent) -> None:
        """Start afresh, after the agent's unavailability has changed."""
        self.drop_agent(agent)
        if agent.info.unavailability:
            self.scheduled[agent] = _Notices(next(self._order))
            self.review(agent)

    def review(self, agent: Agent) -> None:
        """Someone may have come to hold something there, or may be asked again."""
        if agent in self.scheduled:
            self.to_review.add(agent)

    def drop_agent(self, agent: Agent) -> None:
        if notices := self.scheduled.pop(agent, None):
            self.to_review.discard(agent)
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
        for agent in self._refused.pop(framework, ()):
            self.review(agent)

    def lapse(self, time: int) -> bool:
        if self.next_deadline is None or self.next_deadline > time:
            return False
        for framework, deadlines in self._refused.items():
            self._refused[framework] = {agent: end for agent, end in deadlines.items() if end > time}
            for agent in deadlines.keys() - self._refused[framework].keys():
                self.review(agent)
        ends = (end for deadlines in self._refused.values() for end in deadlines.values())
        self.next_deadline = min(ends, default=None)
        return True

    def to_ask(self, only: Iterable[Agent] | None) -> Iterator[tuple[Agent, Framework]]:
        """The caller asks each of them."""
        scheduled, to_review = self.scheduled, self.to_review
        if only is None:
            held = [agent for agent in to_review if agent.uses or agent.offers()]
            agents = sorted(held, key=lambda agent: scheduled[agent].order)
            to_review.clear()
        else:
            agents = [agent for agent in only if agent in to_review]
            to_review.difference_update(agents)
        for agent in agents:
            for framework in self.unasked(agent):
                if framework.active:
                    yield agent, framework
                else:
                    to_review.add(agent)

    def unasked(self, agent: Agent) -> list[Framework]:
        """Those who hold something there, and have neither been asked nor refused to be."""
        ids = {claimant.name for claimant in agent.uses} | {offer.framework_id for offer in agent.offers()}
        holders = map(self._frameworks.get, sorted(ids.difference(self.scheduled[agent].outstanding, [PODS])))
        return [framework for framework in holders if agent not in self._refused.get(framework, ())]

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
        else:
            self.review(agent)

    def outstanding_on(self, agent: Agent) -> list[InverseOffer]:
        notices = self.scheduled.get(agent)
        return list(notices.outstanding.values()) if notices else []

    def answers(self) -> list[InverseAnswer]:
        return [answer for notices in self.scheduled.values() for answer in notices.answers.values()]
