"""Why a framework is getting nothing: the judge's verdict on every agent, put into words."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import NamedTuple

from apportion.allocator.core.books import constraints, minimum
from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.books import Books
from apportion.allocator.core.books.filters import is_filtered
from apportion.allocator.core.books.framework import Framework
from apportion.allocator.core.books.minimum import meets
from apportion.allocator.core.books.nodes import Claimant, Node
from apportion.allocator.core.cycle.judge import No, barrier, judge, judge_quota, usable_part
from apportion.allocator.core.quota.cutting import cut
from apportion.allocator.core.quota.ledger import Account, Ledger
from apportion.proto.durations import to_seconds
from apportion.proto.messages.why import Explanation, Obstacle, RoleExplanation
from apportion.proto.resources import Resources

_WORDS = {
    "paused": "offers are held back until agents have returned",
    "inactive": "the framework is disconnected or deactivated",
    "suppressed": "the framework has suppressed offers for this role",
    "deactivated": "deactivated or draining",
    "allow_list": "not on the allow-list",
    "gpus": "with GPUs, which need the GPU_RESOURCES capability",
    "constraint": "failing the constraint {}",
    "offered": "on offer to {}",
    "reserved": "reserved for {}",
    "revocable": "what is free is revocable, and the framework lacks the REVOCABLE_RESOURCES capability",
    "shared": "what is free is a shared volume, and the framework lacks the SHARED_RESOURCES capability",
    "in_use": "nothing is free",
    "minimum": "what is free is below the minimum, {}",
    "filter": "declined earlier, and still filtered",
    "limit": "over the limit of role {}",
    "guarantee": "held back for the guarantee of {}",
}
_MOST_NAMED = 5


class _Reason(NamedTuple):
    cause: str
    subject: str = ""
    since: float | None = None
    until: float | None = None


def explain(books: Books, framework: Framework, now: int, paused: bool) -> Explanation:
    places = {claimant: place for place, claimant in enumerate(_contenders(books, books.tree.root), 1)}
    roles = []
    for role in framework.spec.roles:
        claimant = framework.claimants[role]
        if paused or not claimant.wanting:
            cause = "paused" if claimant.wanting else "suppressed" if framework.active else "inactive"
            obstacles = [Obstacle(cause, len(books.agents), _WORDS[cause])]
        else:
            reasons = filter(None, map(_Inquiry(books, claimant).reason, books.agents.values()))
            obstacles = _summed(Counter(reasons), partial(_in_words, books, framework))
        available = len(books.agents) - sum(obstacle.agents for obstacle in obstacles)
        roles.append(
            RoleExplanation(
                role, places.get(claimant), len(places), claimant.last_offer, available, obstacles
            )
        )
    return Explanation(framework.id, to_seconds(now), len(books.agents), roles)


def _contenders(books: Books, node: Node) -> Iterator[Claimant]:
    """Unlike a cycle's order, this includes those who are benched."""
    if isinstance(node, Claimant) and node.wanting:
        yield node
    for child in sorted(node.children(), key=books.tree.rank_of):
        yield from _contenders(books, child)


def _in_words(books: Books, asked_about: Framework, cause: str, subject: str) -> str:
    if cause == "offered":
        holder = books.frameworks[subject]
        if holder is asked_about:
            subject = "this very framework"
        elif holder.spec.name:
            subject = f"{holder.spec.name} ({subject})"
    return _WORDS[cause].format(subject)


def _summed(reasons: Counter[_Reason], in_words: Callable[[str, str], str]) -> list[Obstacle]:
    """One obstacle for each cause and subject, with the earliest of their times, the largest first."""
    groups: dict[tuple[str, str], list[tuple[_Reason, int]]] = {}
    for reason, agents in reasons.items():
        groups.setdefault((reason.cause, reason.subject), []).append((reason, agents))
    obstacles = [
        Obstacle(
            cause,
            sum(agents for _, agents in group),
            in_words(cause, subject),
            subject,
            min((reason.since for reason, _ in group if reason.since is not None), default=None),
            min((reason.until for reason, _ in group if reason.until is not None), default=None),
        )
        for (cause, subject), group in groups.items()
    ]
    return sorted(obstacles, key=lambda obstacle: (-obstacle.agents, obstacle.cause, obstacle.subject))


class _Inquiry:
    """The judge decides. This only finds the names and times that go with its verdict."""

    def __init__(self, books: Books, claimant: Claimant) -> None:
        self._ledger = books.ledger
        self._claimant = claimant
        self._minimum = minimum.describe(claimant.minimum)
        self._filters: dict[Agent, list[tuple[int, Resources]]] = {}
        for each in claimant.filters:
            for agent, declined in each.in_force():
                self._filters.setdefault(agent, []).append((each.deadline, declined))
        self._guaranteed: dict[tuple[Account, frozenset[str]], str] = {}
        self._alike: dict[Hashable, _Reason | None] = {}

    def reason(self, agent: Agent) -> _Reason | None:
        """Ordinary agents of one shape, free or in like offers, need only one verdict."""
        sole = agent.sole
        if not agent.whole or self._claimant.constraints or agent in self._filters or agent.partly_offered:
            return self._judged(agent)
        shape = (id(agent.whole), sole.framework_id, sole.made_at) if sole else id(agent.whole)
        if shape not in self._alike:
            self._alike[shape] = self._judged(agent)
        return self._alike[shape]

    def _judged(self, agent: Agent) -> _Reason | None:
        claimant, ledger = self._claimant, self._ledger
        if not agent.eligible:
            return _Reason("allow_list" if agent.active else "deactivated")
        usable = judge(claimant, agent, agent.free())
        if usable is No.GPUS:
            return _Reason("gpus")
        if usable is No.CONSTRAINT and (failed := constraints.first_failed(claimant.constraints, agent.info)):
            return _Reason("constraint", constraints.describe(failed))
        if usable is No.FILTER:
            return self._filter(agent, usable_part(claimant, agent.free()))
        if isinstance(usable, No):
            return self._shortage(agent)
        if ledger and all(
            isinstance(judge_quota(claimant, agent, usable, ledger, first), No) for first in (True, False)
        ):
            return self._quota(agent, usable, ledger)
        return None

    def _filter(self, agent: Agent, offer: Resources) -> _Reason:
        until = max(deadline for deadline, declined in self._filters[agent] if offer in declined)
        return _Reason("filter", until=to_seconds(until))

    def _shortage(self, agent: Agent) -> _Reason:
        """Name whoever has the part that would make it enough."""
        claimant, within = self._claimant, agent.free()
        for offer in agent.offers():
            within += offer.resources
            if meets(usable_part(claimant, within), claimant.minimum):
                return _Reason("offered", offer.framework_id, since=offer.made_at)
        if meets(within, claimant.minimum):
            for kind in sorted(within.others, key=lambda kind: (kind.name not in ("cpus", "mem"), kind.name)):
                if cause := barrier(claimant, kind):
                    return _Reason(cause, (kind.role or "") if cause == "reserved" else "")
        return _Reason("minimum", self._minimum) if within else _Reason("in_use")

    def _quota(self, agent: Agent, usable: Resources, ledger: Ledger) -> _Reason:
        """Apply the bounds one at a time, from the nearest limit outwards, to find the one that decides."""
        own = ledger.account_of(self._claimant.role)
        for account in own.lineage():
            left = {
                name: max(0, most - account.consumed.get(name, 0)) for name, most in account.limits.items()
            }
            offer = cut(usable, {}, left, None)[0]
            if self._refuses(agent, offer):
                return self._filter_or(agent, offer, _Reason("limit", account.role))
            offer = cut(usable, {}, own.room(account)[1], None)[0]
            if self._refuses(agent, offer):
                others = self._owed_beneath(account, own, usable)
                reason = _Reason("guarantee", others) if others else _Reason("limit", account.role)
                return self._filter_or(agent, offer, reason)
        offer = cut(usable, {}, own.room()[1], ledger)[0]
        others = self._owed_beneath(ledger.root, own, usable) or self._claimant.role
        return self._filter_or(agent, offer, _Reason("guarantee", others))

    def _refuses(self, agent: Agent, offer: Resources) -> bool:
        return not meets(offer, self._claimant.minimum) or is_filtered(self._claimant, agent, offer)

    def _filter_or(self, agent: Agent, offer: Resources, reason: _Reason) -> _Reason:
        return self._filter(agent, offer) if meets(offer, self._claimant.minimum) else reason

    def _owed_beneath(self, top: Account, own: Account, usable: Resources) -> str:
        """The other roles beneath `top` for which some of these resources are held back."""
        key = top, frozenset(usable.quantities())
        if key not in self._guaranteed:
            ours, roles, pending = set(own.lineage()), [], list(top.children.values())
            while pending:
                account = pending.pop()
                pending += account.children.values()
                if account not in ours and not key[1].isdisjoint(account.slack()):
                    roles.append(account.role)
            more = f" and {len(roles) - _MOST_NAMED} more" if len(roles) > _MOST_NAMED else ""
            self._guaranteed[key] = ", ".join(sorted(roles)[:_MOST_NAMED]) + more
        return self._guaranteed[key]
