"""Why a framework is getting nothing: the judge's verdict on every agent, put into words."""

from collections import Counter
from collections.abc import Callable, Generator, Hashable
from functools import cache, partial
from typing import NamedTuple

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.books import Books
from apportion.allocator.core.books.frameworks import Framework
from apportion.allocator.core.cycle.judge import (
    CONSTRAINT,
    FILTER,
    GPUS,
    No,
    barrier,
    cut,
    judge,
    judge_quota,
    usable_part,
)
from apportion.allocator.core.quota.binding import limits_on
from apportion.allocator.core.quota.ledger import Account
from apportion.allocator.core.roles.claimant import Claimant
from apportion.allocator.core.roles.tree import Holder
from apportion.proto.durations import to_seconds
from apportion.proto.messages.why import Explanation, KeptRoom, Obstacle, RoleExplanation
from apportion.proto.resources import NOTHING, Resources

FindKeptRoom = Callable[[list[str]], list[KeptRoom]]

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
_MOST_OBSTACLES = 50_000
"""In the whole of an explanation, or else a framework's roles times the others' offers could be millions."""
_AGENTS_AT_ONCE = 5000


class _Reason(NamedTuple):
    cause: str
    subject: str = ""
    since: float | None = None
    until: float | None = None


def explain(
    books: Books, framework: Framework, now: int, paused: bool, kept_room: FindKeptRoom | None
) -> Generator[None, None, Explanation]:
    """It yields now and then, and the books may change meanwhile."""
    places, agents = _places(books), list(books.agents.by_id.values())
    alike: dict[Hashable, tuple[list[Obstacle], list[KeptRoom]]] = {}
    roles, claimants = [], framework.subscribed(())
    most = max(_MOST_NAMED, _MOST_OBSTACLES // max(1, len(claimants)))
    for claimant in claimants:
        if paused or not claimant.wanting:
            cause = "paused" if claimant.wanting else "suppressed" if framework.active else "inactive"
            key: Hashable = cause
            alike[key] = [Obstacle(cause, len(agents), _WORDS[cause])], []
        elif (key := _what_decides(books, claimant)) not in alike:
            inquiry, reasons = _Inquiry(books, claimant), Counter[_Reason | None]()
            for start in range(0, len(agents), _AGENTS_AT_ONCE):
                reasons.update(map(inquiry.reason, agents[start : start + _AGENTS_AT_ONCE]))
                yield
            kept = kept_room(inquiry.withholding) if kept_room and inquiry.withholding else []
            alike[key] = _shortened(_summed(reasons, partial(_in_words, books, framework)), most), kept
        obstacles, kept = alike[key]
        available = len(agents) - sum(obstacle.agents for obstacle in obstacles)
        standing = places.get(claimant), len(places), claimant.last_offer
        limits = limits_on(books.ledger, claimant.role, [claimant])
        roles.append(RoleExplanation(claimant.role, *standing, available, obstacles, limits, kept))
        yield
    return Explanation(framework.id, to_seconds(now), len(agents), roles)


def _what_decides(books: Books, claimant: Claimant) -> Hashable:
    """The same for those of a framework's roles that meet the same obstacles."""
    ledger = books.ledger
    unique = claimant in books.filters.counts or ledger.has_reservation_for(claimant.role)
    return claimant if unique or ledger.account_of(claimant.role).binding else claimant.demands


def _places(books: Books) -> dict[Holder, int]:
    """Unlike a cycle's order, this has those who are at a limit, and the queues of pods."""
    wanting = [claimant for alike in books.contenders.by_demands.values() for claimant in alike]
    queues = [queue for queue in books.frameworks.pods.claimants.values() if queue.subscribed]
    order = books.contenders.sorter.ranking([*wanting, *queues])
    return {claimant: place for place, claimant in enumerate(order, 1)}


def _in_words(books: Books, asked_about: Framework, cause: str, subject: str) -> str:
    if cause == "offered":
        holder = books.frameworks.by_id.get(subject)
        if holder is asked_about:
            subject = "this very framework"
        elif holder and holder.spec.name:
            subject = f"{holder.spec.name} ({subject})"
    return _WORDS[cause].format(subject)


def _summed(reasons: Counter[_Reason | None], in_words: Callable[[str, str], str]) -> list[Obstacle]:
    """One obstacle for each cause and subject, with the earliest of their times, the largest first."""
    groups: dict[tuple[str, str], list[tuple[_Reason, int]]] = {}
    for reason, agents in reasons.items():
        if reason:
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


def _shortened(obstacles: list[Obstacle], most: int) -> list[Obstacle]:
    """After the largest, one for each cause."""
    rest: dict[str, list[Obstacle]] = {}
    for obstacle in obstacles[most:]:
        rest.setdefault(obstacle.cause, []).append(obstacle)
    return obstacles[:most] + [
        Obstacle(cause, sum(each.agents for each in group), _WORDS[cause].format(f"{len(group)} others"))
        if len(group) > 1
        else group[0]
        for cause, group in rest.items()
    ]


class _Inquiry:
    """The judge decides. This only finds the names and times that go with its verdict."""

    def __init__(self, books: Books, claimant: Claimant) -> None:
        self.withholding: list[str] = []
        """The agents where what is kept for pods makes the difference."""
        self._root = books.ledger.root
        self._account = books.ledger.account_of(claimant.role)
        self._claimant = claimant
        self._demands = claimant.demands
        self._minimum = str(claimant.demands.minimum)
        self._filters: dict[Agent, list[tuple[int, Resources]]] = {}
        for each in books.filters.of(claimant):
            for agent, declined in each.in_force():
                self._filters.setdefault(agent, []).append((each.deadline, declined))
        self._guaranteed: dict[tuple[Account, frozenset[str]], str] = {}
        self._offered = cache(partial(_Reason, "offered"))

    def reason(self, agent: Agent) -> _Reason | None:
        claimant, demands = self._claimant, self._demands
        if not agent.eligible:
            return _Reason("allow_list" if agent.active else "deactivated")
        usable = judge(claimant, agent, agent.free)
        if isinstance(usable, Resources):
            return self._quota(agent, usable) if self._account.binding else None
        if usable is GPUS:
            return _Reason("gpus")
        if usable is CONSTRAINT and demands.constraints:
            return _Reason("constraint", str(demands.constraints.first_failed(agent.info)))
        if agent.free is not agent.unheld and isinstance(judge(claimant, agent, agent.unheld), Resources):
            self.withholding.append(agent.id)
        if usable is FILTER:
            return self._filter(agent, usable_part(demands, claimant.role, agent.free))
        return self._shortage(agent)

    def _filter(self, agent: Agent, offer: Resources) -> _Reason:
        ends = [deadline for deadline, declined in self._filters.get(agent, ()) if offer in declined]
        return _Reason("filter", until=to_seconds(max(ends)) if ends else None)

    def _shortage(self, agent: Agent) -> _Reason:
        """Name whoever has the part that would make it enough."""
        demands, role, within = self._demands, self._claimant.role, agent.free
        for offer in agent.offers():
            within = offer.resources if within is NOTHING else within + offer.resources
            if demands.minimum.met_by(usable_part(demands, role, within)):
                return self._offered(offer.framework_id, offer.made_at)
        if demands.minimum.met_by(within):
            for kind in sorted(within.others, key=lambda kind: (kind.name not in ("cpus", "mem"), kind.name)):
                if cause := barrier(demands, role, kind):
                    return _Reason(cause, (kind.role or "") if cause == "reserved" else "")
        return _Reason("minimum", self._minimum) if within else _Reason("in_use")

    def _quota(self, agent: Agent, usable: Resources) -> _Reason | None:
        """Apply the bounds one at a time, from the nearest limit outwards, to find the one that decides."""
        own = self._account
        for first_pass in (False, True):
            if not isinstance(judge_quota(self._claimant, agent, usable, own, first_pass), No):
                return None
        for account in own.lineage():
            offer = cut(usable, {name: max(0, left) for name, left in account.left().items()})
            if self._refuses(agent, offer):
                return self._filter_or(agent, offer, _Reason("limit", account.role))
            offer = cut(usable, own.allowance(False, account.depth))
            if self._refuses(agent, offer):
                others = self._owed_beneath(account, usable)
                reason = _Reason("guarantee", others) if others else _Reason("limit", account.role)
                return self._filter_or(agent, offer, reason)
        others = self._owed_beneath(self._root, usable) or self._claimant.role
        return self._filter_or(agent, cut(usable, own.allowance(False, 0)), _Reason("guarantee", others))

    def _refuses(self, agent: Agent, offer: Resources) -> bool:
        return not self._demands.minimum.met_by(offer) or agent.is_filtered(self._claimant, offer)

    def _filter_or(self, agent: Agent, offer: Resources, reason: _Reason) -> _Reason:
        return self._filter(agent, offer) if self._demands.minimum.met_by(offer) else reason

    def _owed_beneath(self, top: Account, usable: Resources) -> str:
        """The other roles beneath `top` for which some of these resources are held back."""
        key = top, frozenset(usable.quantities())
        if key not in self._guaranteed:
            ours, beneath = self._account.lineage(), top.subtree()[1:]
            roles = [each.role for each in beneath if each not in ours and key[1] & each.slack().keys()]
            more = f" and {len(roles) - _MOST_NAMED} more" if len(roles) > _MOST_NAMED else ""
            self._guaranteed[key] = ", ".join(sorted(roles)[:_MOST_NAMED]) + more
        return self._guaranteed[key]
