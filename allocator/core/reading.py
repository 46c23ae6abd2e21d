"""The half of the allocator that changes nothing, and so is never recorded."""

from collections.abc import Iterable, Mapping, Sequence

from apportion.allocator.core import rescinding, views
from apportion.allocator.core.audit import audit
from apportion.allocator.core.books import offer_moves
from apportion.allocator.core.books.books import Books
from apportion.allocator.core.books.framework import check_framework
from apportion.allocator.core.cycle.schedule import Schedule
from apportion.allocator.core.quota import policy
from apportion.allocator.core.rules import Rules
from apportion.allocator.core.why import explain
from apportion.proto import limits
from apportion.proto.durations import to_seconds
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.frameworks import FrameworkSpec
from apportion.proto.messages.offers import InverseOffer, Offer
from apportion.proto.messages.operators import Quota
from apportion.proto.messages.queries import Amounts, InverseAnswer, RoleView
from apportion.proto.messages.why import Explanation
from apportion.proto.names import check_role
from apportion.proto.resources import Resources


class Reading:
    def __init__(self, rules: Rules, now: int, first_offer_id: int) -> None:
        self.rules = rules
        self._books = Books(rules, first_offer_id)
        self._schedule = Schedule(self._books, now)

    @property
    def now(self) -> int:
        return self._schedule.now

    @property
    def triggered(self) -> bool:
        """Whether a triggered cycle or placement pass is pending."""
        return self._schedule.triggered

    def next_cycle(self) -> int | None:
        """The next tick at which a periodic cycle could do something."""
        return self._schedule.next_cycle()

    def check_framework(self, spec: FrameworkSpec) -> None:
        check_framework(spec)

    def check_weight(self, role: str, weight: float) -> None:
        check_role(role)
        if not weight > 0:
            raise Refusal(f"the weight of {quote(role)} must be positive, not {weight}")
        if not 1 / limits.AMOUNT <= weight <= limits.AMOUNT:
            bounds = f"from {1 / limits.AMOUNT:.0e} to {limits.AMOUNT:.0e}"
            raise Refusal(f"the weight of {quote(role)} must be {bounds}, not {weight}", "limit")

    def check_quotas(self, quotas: Sequence[Quota], force: bool) -> None:
        """Without `force`, also against the cluster's capacity and the roles' consumption."""
        policy.check_quotas(self._books, quotas, force)

    def offers_of(self, framework_id: str) -> Mapping[int, Offer]:
        """A live view."""
        return self._books.framework(framework_id).offers

    def offers_on(self, agent_id: str) -> Sequence[Offer]:
        return self._books.agent(agent_id).offers()

    def offers_against_quota(self, roles: Iterable[str]) -> list[Offer]:
        """What to rescind after the quota of these roles has changed."""
        return rescinding.offers_against_quota(self._books, roles)

    def stale_offers(self, role: str) -> list[Offer]:
        """Offers older than one interval, of claimants better off than the role's queue of pods."""
        return rescinding.stale_offers(self._books, role, to_seconds(self.now - self._schedule.interval))

    def inverse_offers_of(self, framework_id: str) -> Mapping[int, InverseOffer]:
        return self._books.framework(framework_id).inverse_offers

    def inverse_offers_on(self, agent_id: str) -> Sequence[InverseOffer]:
        return self._books.maintenance.outstanding_on(self._books.agent(agent_id))

    def inverse_answers(self) -> list[InverseAnswer]:
        return self._books.maintenance.answers()

    def total_of(self, agent_id: str) -> Resources:
        return self._books.agent(agent_id).total

    def used_on(self, agent_id: str) -> Resources:
        return self._books.agent(agent_id).used()

    def free_on(self, agent_id: str) -> Resources:
        """With what is withheld, and odd bytes: pods can use both, but offers have neither."""
        return self._books.agent(agent_id).unheld()

    def volume_in_use(self, agent_id: str, volume: Resources) -> bool:
        return offer_moves.volume_in_use(self._books.agent(agent_id), volume)

    def allowance(self, role: str) -> Mapping[str, int] | None:
        """The most plain units that quota lets the role take now. None, or an absent name, is unbounded."""
        return self._books.ledger.allowance(role) if self._books.ledger else None

    def track_changes(self, on: bool) -> None:
        self._books.changed = (self._books.changed or set()) if on else None

    def take_changed(self) -> Iterable[str]:
        """The agents whose free resources have changed since this was last asked, in id order."""
        changed = self._books.changed
        if not changed:
            return ()
        agent_ids = sorted(changed)
        changed.clear()
        return agent_ids

    def role_in_use(self, role: str) -> bool:
        return role in self._books.tree.roles

    def totals(self) -> tuple[Amounts, Amounts, Amounts]:
        """The cluster's total, what is used and what is offered."""
        return views.totals(self._books)

    def roles(self) -> list[RoleView]:
        return views.roles(self._books)

    def weights(self) -> dict[str, float]:
        return dict(sorted(self._books.tree.weights.items()))

    def quotas(self) -> list[Quota]:
        return policy.quotas_of(self._books)

    def framework_use(self, framework_id: str) -> tuple[float, Amounts, Amounts, float | None]:
        """Its share, what it uses, what it is offered, and when it last had an offer."""
        return views.framework_use(self._books, self._books.holder(framework_id))

    def suppressed_roles(self, framework_id: str) -> tuple[str, ...]:
        return tuple(sorted(self._books.framework(framework_id).suppressed))

    def filter_count(self) -> int:
        return self._books.filters.count

    def offer_count(self) -> int:
        return self._books.offer_count

    def why(self, framework_id: str) -> Explanation:
        return explain(self._books, self._books.framework(framework_id), self.now, self._schedule.paused)

    def audit(self) -> None:
        """Expensive. Raises AssertionError if the books do not add up."""
        audit(self._books)
