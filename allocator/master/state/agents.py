"""The registry of the agents that are in the cluster, connected or expected back."""

from collections.abc import Callable, Sequence

from apportion.allocator.master.access import Peer
from apportion.allocator.master.records import Agent, Drain
from apportion.allocator.master.state.context import Context
from apportion.allocator.master.state.registry import Registry
from apportion.allocator.master.state.views import agent_view
from apportion.allocator.master.stored import StoredAgent
from apportion.proto.messages.agents import AgentSpec, Registration
from apportion.proto.messages.changes import AgentAdded, AgentDropped
from apportion.proto.messages.offers import AgentInfo
from apportion.proto.resources import NOTHING, Resources

Use = tuple[str, str, Resources]
"""A framework's id, its role, and what one of its tasks uses."""

_SHARE_THAT_MAY_BE_MISSING = 0.2


class Agents(Registry[Agent]):
    def __init__(self, context: Context, on_none_awaited: Callable[[], None]) -> None:
        super().__init__(context)
        self._on_none_awaited = on_none_awaited
        self.connected = 0
        self.active = 0
        self.awaited = 0
        self._hold_back_above: int | None = None
        """While offers are held back: how many agents may still be awaited when they resume."""

    @property
    def holding_back(self) -> bool:
        return self._hold_back_above is not None

    def add(self, agent: Agent, total: Resources, uses: Sequence[Use] = ()) -> None:
        context = self._context
        context.allocator.add_agent(agent.info, total, uses, agent.active and not agent.spec.external)
        self.by_id[agent.id] = agent
        self.active += agent.active
        self.awaited += agent.awaited
        if agent.peer is not None:
            agent.peer.agent_ids.add(agent.id)
            self.connected += 1
            self.save(agent)
        context.pods.agent_changed(agent)
        if context.watchers:
            context.publish(AgentAdded(agent_view(context.allocator, agent)))

    def remove(self, agent: Agent) -> None:
        """Its tasks and offers have been dealt with."""
        context = self._context
        self.disconnect(agent)
        self.active -= agent.active
        agent.active, agent.removed, agent.drain = False, True, ""
        context.pods.agent_removed(agent)
        context.allocator.remove_agent(agent.id)
        del self.by_id[agent.id]
        self.stop_awaiting(agent)
        if not agent.spec.external:
            context.store(f"agent/{agent.id}", None)
        context.counters["agents_removed"] += 1
        context.publish(AgentDropped(agent.id))

    def change(self, agent: Agent, spec: AgentSpec, info: AgentInfo, total: Resources) -> None:
        allocator = self._context.allocator
        new_total = total if total != allocator.total_of(agent.id) else None
        if new_total is not None or info != agent.info:
            allocator.update_agent(agent.id, new_total, info if info != agent.info else None)
        agent.spec, agent.info = spec, info
        self.save(agent)
        self._context.pods.agent_changed(agent)

    def connect(self, agent: Agent, peer: Peer, registration: Registration) -> None:
        """It is as active as it was, until `review_activity`. So it is after `disconnect`."""
        self.disconnect(agent)
        agent.peer, agent.simulated = peer, registration.simulated
        agent.wants_runs |= registration.wants_runs
        peer.agent_ids.add(agent.id)
        self.connected += 1
        if peer.principal.name and not agent.principal:
            agent.principal = peer.principal.name
            self.save(agent)

    def disconnect(self, agent: Agent) -> None:
        self._context.timers.cancel(agent.removal)
        if agent.peer is not None:
            agent.peer.agent_ids.remove(agent.id)
            self.connected -= 1
        agent.peer = agent.removal = None

    def review_activity(self, agent: Agent) -> bool:
        """Returns whether it has just become inactive, so that its offers must be rescinded."""
        active = agent.peer is not None and not agent.deactivated
        if active == agent.active:
            return False
        agent.active = active
        self.active += 1 if active else -1
        allocator = self._context.allocator
        if not agent.spec.external:
            (allocator.activate_agent if active else allocator.deactivate_agent)(agent.id)
        self._context.pods.agent_changed(agent)
        return not active

    def set_deactivated(
        self, agent: Agent, deactivated: bool, drain: Drain, max_grace_seconds: float | None = None
    ) -> None:
        agent.deactivated, agent.drain, agent.max_grace_seconds = deactivated, drain, max_grace_seconds
        self.save(agent)

    def await_return(self, agent: Agent, give_up: Callable[[], None]) -> None:
        agent.removal = self._context.after(self._context.timeouts.agent, give_up)

    def hold_back_offers(self) -> None:
        """After a restart, quota would be misjudged until most agents have reported their tasks."""
        context = self._context
        if self.awaited:
            self._hold_back_above = int(self.awaited * _SHARE_THAT_MAY_BE_MISSING)
            context.allocator.pause()
            context.after(context.timeouts.recovery, self._resume_offers)
            context.note("holding back offers", agents=self.awaited, at_most=context.timeouts.recovery)

    def stop_awaiting(self, agent: Agent) -> None:
        if not agent.awaited:
            return
        self.awaited -= 1
        agent.awaited = False
        if not self.awaited:
            self._on_none_awaited()
        if self._hold_back_above is not None and self.awaited <= self._hold_back_above:
            self._resume_offers()

    def record_of(self, agent: Agent) -> StoredAgent:
        total, registered = self._context.allocator.total_of(agent.id), agent.spec.resources
        consumed, converted = (
            (NOTHING, NOTHING) if total is registered else (registered - total, total - registered)
        )
        drain = agent.deactivated, agent.drain, agent.max_grace_seconds
        return StoredAgent(agent.spec, agent.principal, consumed, converted, *drain)

    def save(self, agent: Agent) -> None:
        if self._context.durable and not agent.spec.external:
            self._context.store(f"agent/{agent.id}", self.record_of(agent))

    def save_all(self) -> None:
        for agent in self.values():
            self.save(agent)

    def _resume_offers(self) -> None:
        if self._hold_back_above is not None:
            self._hold_back_above = None
            self._context.allocator.resume()
            self._context.allocator.trigger()
            self._context.note("offers resumed", agents_missing=self.awaited)
