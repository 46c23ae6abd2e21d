"""All of the master's state, each part under its owner."""

from apportion.allocator.core import Allocator
from apportion.allocator.master.records import Agent, Framework
from apportion.allocator.master.state.absentees import Absentees
from apportion.allocator.master.state.agents import Agents
from apportion.allocator.master.state.context import Context, Timeouts
from apportion.allocator.master.state.frameworks import Frameworks
from apportion.allocator.master.state.machines import Machines
from apportion.allocator.master.state.quotas import Quotas
from apportion.allocator.master.state.reconciliation import Reconciliation
from apportion.allocator.master.state.tasks import Tasks
from apportion.allocator.master.state.updates import Updates
from apportion.proto.errors import Refusal, quote

__all__ = ["Cluster", "Timeouts"]


class Cluster(Context):
    def __init__(
        self, allocator: Allocator, timeouts: Timeouts, epoch: int, durable: bool, manual_clock: bool
    ) -> None:
        super().__init__(allocator, timeouts, epoch, durable, manual_clock)
        self.frameworks = Frameworks(self)
        self.updates = Updates(self)
        self.reconciliation = Reconciliation(self.updates)
        self.agents = Agents(self, lambda: self.defer(self.reconciliation.answer_postponed()))
        self.absentees = Absentees(self)
        self.machines = Machines(self)
        self.quotas = Quotas(self)
        self.tasks = Tasks(self, self.frameworks, self.updates, self.reconciliation)

    def agent(self, agent_id: str) -> Agent:
        agent = self.agents.by_id.get(agent_id)
        if agent is None:
            why = ": it is unreachable" if agent_id in self.absentees.unreachable else ""
            raise Refusal(f"there is no agent {quote(agent_id)}{why}", "unknown")
        return agent

    def framework(self, framework_id: str) -> Framework:
        framework = self.frameworks.by_id.get(framework_id)
        if framework is None or framework.removed:
            raise Refusal(f"there is no framework {quote(framework_id)}", "unknown")
        return framework
