"""The one way into the core. Each method applies whole, or raises `Refusal` with nothing changed."""

from collections.abc import Callable, Collection, Iterable, Sequence

from apportion.allocator.core.books import agent_moves, framework_moves, offer_moves
from apportion.allocator.core.books.filters import refusal_nanos
from apportion.allocator.core.quota import policy
from apportion.allocator.core.reading import Reading
from apportion.allocator.core.rules import Cycle, Place, Rules
from apportion.allocator.core.trace import ops
from apportion.allocator.core.trace.recorder import Recorder
from apportion.proto.errors import Refusal
from apportion.proto.messages.frameworks import FrameworkSpec
from apportion.proto.messages.offers import AgentInfo, InverseOffer, Offer
from apportion.proto.messages.operators import Quota
from apportion.proto.resources import Resources


class Allocator(Reading):
    """Times are nanoseconds. `record` is given one whole trace line for every change."""

    def __init__(
        self,
        rules: Rules,
        *,
        now: int = 0,
        first_offer_id: int = 1,
        record: Callable[[bytes], object] | None = None,
    ) -> None:
        super().__init__(rules, now, first_offer_id)
        self._recorder = Recorder(record, rules, now, first_offer_id) if record else None

    def _changed(self, op: Callable[..., ops.Op], *fields: object) -> None:
        """Every change ends here, which is what makes a recording complete."""
        self._schedule.restless = True
        if self._recorder:
            self._recorder.write(op(*fields), self._schedule.now)

    # Cycles

    def set_time(self, now: int) -> None:
        """Only moves forward, and runs nothing."""
        self._schedule.set_time(now)

    def allocate(self, place: Place | None = None) -> Cycle | None:
        """The periodic cycle if a tick has been reached, otherwise what is triggered, if anything."""
        schedule = self._schedule
        if schedule.paused or not (schedule.tick_due or schedule.triggered):
            return None
        if self._recorder:
            return self._recorder.run_cycle(schedule, place)
        return schedule.run(place)

    def trigger(self) -> None:
        self._schedule.everything = True
        self._changed(ops.Trigger)

    def pause(self) -> None:
        self._schedule.paused, self._schedule.tick_due = True, False
        self._changed(ops.Pause)

    def resume(self) -> None:
        self._schedule.paused = False
        self._changed(ops.Resume)

    # Frameworks

    def add_framework(self, framework_id: str, spec: FrameworkSpec, active: bool = True) -> None:
        framework_moves.add(self._books, framework_id, spec, active)
        self._schedule.everything |= active
        self._changed(ops.AddFramework.of, framework_id, spec, active)

    def update_framework(self, framework_id: str, spec: FrameworkSpec) -> None:
        framework_moves.update(self._books, self._books.framework(framework_id), spec)
        self._changed(ops.UpdateFramework.of, framework_id, spec)

    def remove_framework(self, framework_id: str) -> None:
        framework_moves.remove(self._books, self._books.framework(framework_id))
        self._changed(ops.RemoveFramework, framework_id)

    def activate_framework(self, framework_id: str) -> None:
        framework_moves.set_active(self._books, self._books.framework(framework_id), True)
        self._schedule.everything = True
        self._changed(ops.ActivateFramework, framework_id)

    def deactivate_framework(self, framework_id: str) -> None:
        """Drops its filters. It keeps its offers."""
        framework_moves.set_active(self._books, self._books.framework(framework_id), False)
        self._changed(ops.DeactivateFramework, framework_id)

    def suppress(self, framework_id: str, roles: Sequence[str] = ()) -> None:
        """No roles means all of its roles."""
        framework_moves.suppress(self._books, self._books.framework(framework_id), roles)
        self._changed(ops.Suppress, framework_id, roles)

    def revive(self, framework_id: str, roles: Sequence[str] = ()) -> None:
        framework_moves.revive(self._books, self._books.framework(framework_id), roles)
        self._schedule.everything = True
        self._changed(ops.Revive, framework_id, roles)

    # Agents

    def add_agent(
        self, info: AgentInfo, total: Resources, used: Iterable[agent_moves.Use] = (), active: bool = True
    ) -> None:
        used = list(used)
        self._schedule.agents[agent_moves.add(self._books, info, total, used, active)] = None
        self._changed(ops.AddAgent.of, info, total, used, active)

    def update_agent(
        self, agent_id: str, total: Resources | None = None, info: AgentInfo | None = None
    ) -> None:
        agent = self._books.agent(agent_id)
        if agent_moves.update(self._books, agent, total, info):
            self._schedule.agents[agent] = None
            self._changed(ops.UpdateAgent.of, agent.info, agent.total)

    def remove_agent(self, agent_id: str) -> None:
        agent = self._books.agent(agent_id)
        agent_moves.remove(self._books, agent)
        self._schedule.agents.pop(agent, None)
        self._changed(ops.RemoveAgent, agent_id)

    def activate_agent(self, agent_id: str) -> None:
        agent_moves.set_active(self._books, self._books.agent(agent_id), True)
        self._changed(ops.ActivateAgent, agent_id)

    def deactivate_agent(self, agent_id: str) -> None:
        agent_moves.set_active(self._books, self._books.agent(agent_id), False)
        self._changed(ops.DeactivateAgent, agent_id)

    def set_allow_list(self, hostnames: Collection[str] | None) -> None:
        agent_moves.set_allow_list(self._books, hostnames)
        self._changed(ops.SetAllowList, None if hostnames is None else sorted(hostnames))

    def convert(self, agent_id: str, consumed: Resources, converted: Resources) -> None:
        """An operator's reservation or volume, made from what is free."""
        offer_moves.convert(self._books, self._books.agent(agent_id), (consumed, converted))
        self._changed(ops.ConvertFree, agent_id, consumed, converted)

    # Roles

    def set_weight(self, role: str, weight: float) -> None:
        self.check_weight(role, weight)
        self._books.tree.set_weight(role, weight)
        self._changed(ops.SetWeight, role, weight)

    def set_quotas(self, quotas: Sequence[Quota]) -> None:
        """Changes these roles' quota together, and leaves the others' alone."""
        policy.set_quotas(self._books, quotas)
        self._changed(ops.SetQuotas, quotas)

    # Offers and tasks

    def decline(self, offers: Sequence[Offer], refuse_seconds: float = 0) -> None:
        """Take back distinct, outstanding offers of one framework."""
        if offers:
            offer_moves.decline(self._books, offers, self._deadline(refuse_seconds))
            self._changed(ops.DeclineOffers.of, offers, refuse_seconds)

    def accept(
        self,
        offers: Sequence[Offer],
        conversions: Sequence[offer_moves.Conversion],
        launched: Sequence[Resources],
        refuse_seconds: float = 0,
    ) -> None:
        """Apply the conversions in order, put each of `launched` in use, and decline the rest."""
        if not offers:
            raise Refusal("there is no offer to accept")
        offer_moves.accept(self._books, offers, conversions, launched, self._deadline(refuse_seconds))
        self._changed(ops.AcceptOffers.of, offers, conversions, launched, refuse_seconds)

    def use(self, framework_id: str, role: str, agent_id: str, resources: Resources) -> None:
        """A task that came without an offer. It may overcommit the agent."""
        books = self._books
        offer_moves.use(books, books.holder(framework_id), role, books.agent(agent_id), resources)
        self._changed(ops.Use, framework_id, role, agent_id, resources)

    def finish(self, framework_id: str, role: str, agent_id: str, resources: Resources) -> None:
        books = self._books
        offer_moves.finish(books, books.holder(framework_id), role, books.agent(agent_id), resources)
        self._changed(ops.Finish, framework_id, role, agent_id, resources)

    def answer_inverse(
        self, inverse_offer: InverseOffer, accept: bool | None, refuse_seconds: float = 0
    ) -> None:
        """None stands for rescinding it without an answer."""
        books = self._books
        framework, refusal = books.framework(inverse_offer.framework_id), refusal_nanos(refuse_seconds)
        if framework.inverse_offers.get(inverse_offer.id) != inverse_offer:
            raise Refusal(f"inverse offer {inverse_offer.id} is not outstanding", "conflict")
        books.maintenance.answer(books.agent(inverse_offer.agent_id), framework, accept, self.now, refusal)
        self._changed(ops.AnswerInverse.of, inverse_offer, accept, refuse_seconds)

    def _deadline(self, refuse_seconds: float) -> int | None:
        if not refuse_seconds:
            return None
        return self.now + max(refusal_nanos(refuse_seconds), self._schedule.interval)

    # Pods

    def set_queue(self, role: str, waiting: bool) -> None:
        """Put a role's queue of pods into the order, which triggers a placement pass, or take it out."""
        framework_moves.set_queue(self._books, role, waiting)
        self._schedule.placing |= waiting
        self._changed(ops.SetQueue, role, waiting)

    def withhold(self, agent_id: str, resources: Resources) -> None:
        """Keep these out of offers and shares, in place of what was withheld before."""
        agent_moves.withhold(self._books, self._books.agent(agent_id), resources)
        self._changed(ops.Withhold, agent_id, resources)
