"""What is kept about agents that are out of the cluster, or cut off from it."""

from collections import OrderedDict

from sortedcontainers import SortedDict

from apportion.allocator.master.access import Peer
from apportion.allocator.master.records import Agent
from apportion.allocator.master.state.context import Context
from apportion.allocator.master.state.registry import RetiredIds
from apportion.allocator.master.stored import Record, Stored, StoredAgent, StoredTask, StoredUnreachable

_MOST_UNREACHABLE = 100_000


class Absentees:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.departed: dict[str, StoredAgent] = {}
        """Those with reservations, volumes or a deactivation to come back to."""
        self.unreachable: SortedDict[str, Agent] = SortedDict()
        """Those that timed out."""
        self.gone = RetiredIds(context, "gone-agent")
        self.partitioned: dict[str, Peer | None] = {}
        """Those that a test has cut off, each with the connection on which to tell it of the healing."""
        self._oldest_first: OrderedDict[str, None] = OrderedDict()

    def add_departed(self, record: StoredAgent) -> None:
        if record.consumed or record.deactivated:
            self.departed[record.spec.id] = record
            self._context.store(f"departed-agent/{record.spec.id}", record)

    def take_departed(self, agent_id: str) -> StoredAgent | None:
        record = self.departed.pop(agent_id, None)
        if record is not None:
            self._context.store(f"departed-agent/{agent_id}", None)
        return record

    def mark_unreachable(self, agent: Agent) -> None:
        agent.unreachable_at = self._context.now

    def add_unreachable(self, agent: Agent, *, save: bool = True) -> Agent | None:
        """Returns the agent that is given up to make room, if there is one."""
        self.unreachable[agent.id], self._oldest_first[agent.id] = agent, None
        if save:
            self._save_unreachable(agent)
        if len(self.unreachable) <= _MOST_UNREACHABLE:
            return None
        return self.take_unreachable(next(iter(self._oldest_first)))

    def take_unreachable(self, agent_id: str) -> Agent | None:
        if agent_id not in self.unreachable:
            return None
        del self._oldest_first[agent_id]
        self._context.store(f"unreachable-agent/{agent_id}", None)
        return self.unreachable.pop(agent_id)

    def partition(self, agent_id: str, peer: Peer | None) -> None:
        self.partitioned[agent_id] = peer
        self._context.store(f"partition/{agent_id}", Record())

    def heal(self, agent_id: str) -> Peer | None:
        if agent_id in self.partitioned:
            self._context.store(f"partition/{agent_id}", None)
        return self.partitioned.pop(agent_id, None)

    def restore(self, stored: Stored) -> None:
        """All but the unreachable, whose tasks have another owner."""
        self.departed = dict(stored.table("departed-agent", StoredAgent))
        self.partitioned = {agent_id: None for agent_id, _ in stored.table("partition", Record)}
        self.gone.restore(stored)

    def save_all(self) -> None:
        self.gone.save_all()
        for record in list(self.departed.values()):
            self.add_departed(record)
        for agent_id, peer in list(self.partitioned.items()):
            self.partition(agent_id, peer)
        for agent in self.unreachable.values():
            self._save_unreachable(agent)

    def _save_unreachable(self, agent: Agent) -> None:
        if self._context.durable:
            tasks = [
                StoredTask(
                    task.framework_id, task.role, task.spec.task_id, task.spec.name, task.spec.resources
                )
                for task in agent.tasks.values()
                if task.state == "unreachable"
            ]
            record = StoredUnreachable(agent.spec, agent.unreachable_at or 0, tasks)
            self._context.store(f"unreachable-agent/{agent.id}", record)
