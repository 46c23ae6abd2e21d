"""All the agents, and which of them a cycle needs to look at."""

from collections.abc import Collection, Sequence

from apportion.allocator.core.books.agent import Agent
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.offers import AgentInfo
from apportion.proto.names import check_id


class Agents:
    """An agent that is not `open` would be offered to nobody. One that is may turn out to be, too."""

    def __init__(self) -> None:
        self.by_id: dict[str, Agent] = {}
        self.version = 0
        """Goes up when an agent comes, goes or is described anew."""
        self.open: dict[Agent, None] = {}
        self._refused: dict[Agent, None] = {}
        """By every contender, for reasons that last until the agent or the contenders change."""
        self._below_minimum: dict[Agent, None] = {}
        self._allowed: frozenset[str] | None = None
        self._changed: set[str] | None = None

    def get(self, agent_id: str) -> Agent:
        agent = self.by_id.get(agent_id)
        if agent is None:
            raise Refusal(f"unknown agent {quote(agent_id)}", "unknown")
        return agent

    def check_new(self, agent_id: str) -> None:
        check_id(agent_id, "agent id")
        if agent_id in self.by_id:
            raise Refusal(f"agent {quote(agent_id)} already exists", "conflict")

    def add(self, info: AgentInfo, active: bool) -> Agent:
        agent = self.by_id[info.id] = Agent(info, active)
        self.describe(agent, info, active)
        return agent

    def remove(self, agent: Agent) -> None:
        del self.by_id[agent.id]
        self.version += 1
        for group in (self.open, self._refused, self._below_minimum):
            group.pop(agent, None)
        if self._changed is not None:
            self._changed.discard(agent.id)

    def describe(self, agent: Agent, info: AgentInfo, active: bool) -> None:
        agent.info, agent.active = info, active
        self.version += 1
        agent.eligible = active and (self._allowed is None or info.hostname in self._allowed)
        self.reopen(agent)

    def set_allow_list(self, hostnames: Collection[str] | None) -> None:
        self._allowed = None if hostnames is None else frozenset(hostnames)
        for agent in self.by_id.values():
            self.describe(agent, agent.info, agent.active)

    # Which are open

    def reopen(self, agent: Agent) -> None:
        self.open[agent] = None

    def reopen_all(self, agents: list[Agent]) -> None:
        self.open.update(dict.fromkeys(agents))

    def reopen_refused(self) -> None:
        self.open.update(self._refused)
        self._refused.clear()

    def reopen_below_minimum(self) -> None:
        self.open.update(self._below_minimum)
        self._below_minimum.clear()

    def open_among(self, only: Collection[Agent] | None) -> list[Agent]:
        return list(self.open) if only is None else [agent for agent in only if agent in self.open]

    def take_open(self, only: Collection[Agent] | None) -> list[Agent]:
        """The caller reopens or closes each that has something left."""
        agents = self.open_among(only)
        if only is None:
            self.open.clear()
        else:
            for agent in agents:
                del self.open[agent]
        return agents

    def close(self, agent: Agent, below_minimum: bool) -> None:
        self.open.pop(agent, None)
        (self._below_minimum if below_minimum else self._refused)[agent] = None

    # Which have changed, for a placer

    def track_changes(self, on: bool) -> None:
        self._changed = (self._changed or set()) if on else None

    def note_change(self, agent: Agent) -> None:
        if self._changed is not None:
            self._changed.add(agent.id)

    def take_changed(self) -> Sequence[str]:
        if not self._changed:
            return ()
        agent_ids = sorted(self._changed)
        self._changed.clear()
        return agent_ids
