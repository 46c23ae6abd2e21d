"""The half of the allocator that changes nothing, and so is never recorded."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import cast

from apportion.allocator.core import rescinding, views
from apportion.allocator.core.audit import audit
from apportion.allocator.core.books.books import Books
from apportion.allocator.core.books.frameworks import check_framework
from apportion.allocator.core.cycle.judge import judge
from apportion.allocator.core.cycle.schedule import Schedule
from apportion.allocator.core.demand import FrameworkDemands
from apportion.allocator.core.quota import binding
from apportion.allocator.core.quota_checks import check_quotas
from apportion.allocator.core.roles.claimant import Claimant
from apportion.allocator.core.roles.tree import RoleTree
from apportion.allocator.core.rules import FrameworkDemand, Headroom, Rules
from apportion.allocator.core.sorter.sorter import Sorter
from apportion.allocator.core.why import FindKeptRoom, explain
from apportion.proto import limits
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.frameworks import FrameworkSpec
from apportion.proto.messages.offers import InverseOffer, Offer
from apportion.proto.messages.operators import Quota
from apportion.proto.messages.queries import Amounts, BindingLimit, InverseAnswer, RoleView
from apportion.proto.messages.why import Explanation, RoleStanding
from apportion.proto.names import check_role
from apportion.proto.resources import NOTHING, Resources
from apportion.proto.resources.amounts import Quantities, to_values


class Reading:
    def __init__(self, rules: Rules, sorter: Callable[[RoleTree], Sorter], now: int, first_offer_id: int):
        self.rules = rules
        self._books = Books(rules, sorter, first_offer_id)
        self._schedule = Schedule(self._books, now)
        self._demands = FrameworkDemands(self._books)
        self._agent, self._framework = self._books.agents.get, self._books.frameworks.get

    @property
    def now(self) -> int:
        return self._schedule.now

    @property
    def triggered(self) -> bool:
        """Whether a triggered cycle is pending, or the rest of one that was cut short."""
        return self._schedule.triggered

    @property
    def cycle_due(self) -> bool:
        """Whether `allocate` would run a cycle."""
        return self._schedule.due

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

    def check_quotas_in_slices(self, quotas: Sequence[Quota], force: bool) -> Iterator[None]:
        """Without `force`, also against the cluster's capacity and the roles' consumption."""
        return check_quotas(self._books, quotas, force)

    def offers_of(self, framework_id: str) -> Mapping[int, Offer]:
        """A view that is up to date until the next cycle."""
        return self._framework(framework_id).offers.by_id()

    def offers_on(self, agent_id: str) -> Sequence[Offer]:
        return self._agent(agent_id).offers()

    def offers_against_quota(self, roles: Iterable[str]) -> Iterator[list[Offer]]:
        """What to rescind, batch by batch, after the quota of these roles has changed."""
        return rescinding.offers_against_quota(self._books, roles)

    def inverse_offers_of(self, framework_id: str) -> Mapping[int, InverseOffer]:
        return self._framework(framework_id).inverse_offers

    def inverse_offers_on(self, agent_id: str) -> Sequence[InverseOffer]:
        return self._books.maintenance.outstanding_on(self._agent(agent_id))

    def inverse_answers(self) -> list[InverseAnswer]:
        return self._books.maintenance.answers()

    def total_of(self, agent_id: str) -> Resources:
        return self._agent(agent_id).total

    def used_on(self, agent_id: str) -> Resources:
        return self._agent(agent_id).used()

    def overused_on(self, agent_id: str) -> Resources:
        """What its tasks use that the agent does not have."""
        agent = self._agent(agent_id)
        return agent.used() - agent.total if agent.overcommitted else NOTHING

    def free_on(self, agent_id: str) -> Resources:
        """With what is withheld, and odd bytes: pods can use both, but offers have neither."""
        return self._agent(agent_id).unheld

    def volume_in_use(self, agent_id: str, volume: Resources) -> bool:
        return self._agent(agent_id).uses_volume(volume)

    def track_changes(self, on: bool) -> None:
        self._books.agents.track_changes(on)

    def take_changed(self) -> Iterable[str]:
        """The agents whose free resources have changed since this was last asked, in id order."""
        return self._books.agents.take_changed()

    # What sharing between pods and frameworks rests on

    def capacity(self) -> Quantities:
        return self._books.tree.totals

    def weight(self, role: str) -> float:
        return self._books.tree.weights.get(role, 1.0)

    def share_of(self, amounts: Mapping[str, float]) -> float:
        return self._books.tree.scale().share_of(amounts)

    def first_queue(self) -> str | None:
        """The role whose waiting pods come first."""
        sorter = self._books.contenders.queue_sorter
        sorter.refresh()
        queue = sorter.first(None, self._books.tree.root.count)
        return queue.role if isinstance(queue, Claimant) else None

    def pod_use(self) -> dict[str, Quantities]:
        """What each role's own pods hold."""
        queues = self._books.frameworks.pods.claimants
        return {role: queue.used.quantities() for role, queue in queues.items() if queue.agent_ids}

    def pod_use_of(self, role: str) -> Quantities:
        queue = self._books.frameworks.pods.claimants.get(role)
        return queue.used.quantities() if queue else {}

    def framework_demands(self) -> list[FrameworkDemand]:
        """One for each claimant that wants offers or holds something."""
        return self._demands.all()

    def would_offer(self, framework_id: str, role: str, agent_id: str, amounts: Quantities | None) -> bool:
        """Quota aside, if these amounts were free on the agent or, with None, all of it."""
        claimant, agent = self._framework(framework_id).claimants[role], self._agent(agent_id)
        free = agent.total if amounts is None else Resources(amounts, {})
        return agent.eligible and isinstance(judge(claimant, agent, free), Resources)

    def guarantees_and_limits(self) -> dict[str, tuple[Quantities, Quantities]]:
        return self._books.ledger.quotas

    def headroom(self, role: str, guarantees: bool = True) -> list[Headroom]:
        """Each bound that quota sets on the role's pods. Without `guarantees`, only the bare limits."""
        return binding.headroom(self._books.ledger, role, guarantees) if self._books.ledger.accounts else []

    def binding_limits(self, role: str, wanted: Quantities) -> list[BindingLimit]:
        """The limits, of the role and its ancestors, that leave less than is wanted."""
        return binding.binding_limits(self._books.ledger, role, wanted)

    # Views

    def role_in_use(self, role: str) -> bool:
        return role in self._books.tree.roles

    def totals(self) -> tuple[Amounts, Amounts, Amounts]:
        """The cluster's total, what is used and what is offered."""
        return views.totals(self._books)

    def roles(self) -> list[RoleView]:
        return list(self.roles_after("", {}))

    def roles_after(self, after: str, deserved: Mapping[str, float] | None) -> Iterator[RoleView]:
        """In the order of the tree. The books may change between one and the next."""
        return views.roles(self._books, after, deserved)

    def weights(self) -> dict[str, float]:
        return dict(self._books.tree.weights)

    def quotas(self) -> list[Quota]:
        quotas = sorted(self.guarantees_and_limits().items())
        return [Quota(role, to_values(guarantees), to_values(most)) for role, (guarantees, most) in quotas]

    def framework_use(self, framework_id: str) -> tuple[float, Amounts, Amounts, float | None]:
        """Its share, what it uses, what it is offered, and when it last had an offer."""
        return views.framework_use(self._books, self._books.frameworks.or_pods(framework_id))

    def suppressed_roles(self, framework_id: str) -> tuple[str, ...]:
        return tuple(sorted(self._framework(framework_id).suppressed))

    def filter_count(self) -> int:
        return self._books.filters.count

    def offer_count(self) -> int:
        return self._books.holdings.offer_count

    def why(self, framework_id: str, kept_room: FindKeptRoom | None = None) -> Explanation:
        """`kept_room` says which nominations keep room on some agents."""
        slices = self.why_in_slices(framework_id, kept_room)
        while True:
            try:
                next(slices)
            except StopIteration as stop:
                return cast(Explanation, stop.value)

    def why_in_slices(
        self, framework_id: str, kept_room: FindKeptRoom | None
    ) -> Generator[None, None, Explanation]:
        framework = self._framework(framework_id)
        return explain(self._books, framework, self.now, self._schedule.paused, kept_room)

    def why_role(self, role: str, deserved: Mapping[str, float] | None = None) -> RoleStanding:
        return views.standing(self._books, role, deserved or {})

    def audit(self) -> None:
        """Expensive. Raises AssertionError if the books do not add up."""
        audit(self._books)
