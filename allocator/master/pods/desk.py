"""What the rest of the master tells the pods' side, and asks of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from apportion.allocator.core import Cycle
from apportion.allocator.master.access import Peer
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.records import Agent, Task
from apportion.allocator.master.stored import Stored
from apportion.proto.messages.agents import PODS, AgentTask, ForgetTask


@dataclass(frozen=True)
class PodOptions:
    pass


class PodDesk:
    def __init__(self, cluster: Cluster, options: PodOptions) -> None:
        self._cluster = cluster
        self.routes: dict[type, Callable[[Cluster, Peer, Any], object]] = {}

    def restore(self, stored: Stored) -> None:
        """Called once, after the agents have been restored as not connected."""

    def allocate(self) -> Cycle | None:
        """Run what is due in the core, with pods taking their turns."""
        return self._cluster.allocator.allocate()

    def agent_changed(self, agent: Agent) -> None:
        """It was added, its spec changed, or it became active or inactive."""

    def agent_removed(self, agent: Agent) -> None:
        """Its pods have been lost already; the core still knows it."""

    def adopt(self, agent: Agent, brought: AgentTask) -> None:
        """An agent runs a pod that the master has no task for."""
        self._cluster.send(agent.peer, ForgetTask(agent.id, PODS, brought.task.task_id))

    def task_changed(self, task: Task, message: str) -> None:
        """If it has ended, its resources are free and it has been forgotten."""

    def quota_changed(self) -> None:
        pass

    def peer_closed(self, peer: Peer) -> None:
        pass

    def answer(self, job: object, result: object) -> None:
        """The result of a job that was put in the effects."""
