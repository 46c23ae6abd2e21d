"""What the rest of the master tells the pods' side, and asks of it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from apportion.allocator.core import Cycle
from apportion.allocator.master.access import Peer
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.pods import queries, restoring, storage, submitting
from apportion.allocator.master.pods.dispatching import Dispatcher
from apportion.allocator.master.pods.holding import Holder
from apportion.allocator.master.pods.pods import PodOptions, Pods
from apportion.allocator.master.pods.reclaiming import Reclaimer
from apportion.allocator.master.pods.vetting import Vetting
from apportion.allocator.master.records import Agent, Task
from apportion.allocator.master.stored import Stored
from apportion.proto.messages import pods as messages
from apportion.proto.messages.agents import PODS, AgentTask, ForgetTask
from apportion.proto.messages.pods import PodState
from apportion.proto.resources import NOTHING, Resources

__all__ = ["PodDesk", "PodOptions"]

_ENDINGS: dict[str, PodState] = {"finished": "finished", "failed": "failed", "killed": "killed"}


class PodDesk:
    due = False

    def __init__(self, cluster: Cluster, options: PodOptions) -> None:
        self._cluster = cluster
        self._pods = pods = Pods(cluster, options)
        self._vetting = Vetting(pods) if options.slow_predicates else None
        self._dispatcher = Dispatcher(pods, self._vetting)
        self._reclaimer = Reclaimer(pods, self._dispatcher)
        self._holder = Holder(pods)
        handlers: dict[type, Callable[[Pods, Peer, Any], object]] = {
            messages.SubmitPods: submitting.submit,
            messages.DeletePods: submitting.delete,
            messages.DeleteStorage: storage.delete,
            messages.GetStorage: storage.page,
            messages.GetPods: queries.page,
            messages.CountPods: queries.count,
            messages.GetPolicies: queries.policies,
            messages.WatchPods: queries.watch,
            messages.WhyPod: partial(queries.why, self._vetting),
        }
        self.routes: dict[type, Callable[[Cluster, Peer, Any], object]] = {
            kind: partial(self._route, handler) for kind, handler in handlers.items()
        }

    def restore(self, stored: Stored) -> None:
        """Called once, after the agents have been restored as not connected."""
        restoring.restore(self._pods, stored)

    def allocate(self) -> Cycle | None:
        """Run what is due in the core, with pods taking their turns."""
        if not self._pods.in_use:
            return self._cluster.allocator.allocate()
        self._dispatcher.review()
        self._holder.review()
        cycle = self._dispatcher.allocate()
        if cycle is not None:
            self._dispatcher.review()
        self._reclaimer.review()
        return cycle

    def agent_changed(self, agent: Agent) -> None:
        """It was added, its spec changed, or it became active or inactive."""
        if self._pods.in_use:
            self._pods.describe(agent)
        else:
            self._pods.early_agents[agent.id] = agent
        if self._vetting:
            self._vetting.node_changed(agent)

    def agent_removed(self, agent: Agent) -> None:
        """Its pods have been lost already; the core still knows it."""
        pods = self._pods
        pods.early_agents.pop(agent.id, None)
        if pods.in_use:
            pods.placer.remove_node(agent.id)
            pods.holds.pop(agent.id, None)
            pods.changes += 1
        if self._vetting:
            self._vetting.node_removed(agent)

    def adopt(self, agent: Agent, brought: AgentTask) -> None:
        """An agent runs a pod that the master has no task for."""
        if not restoring.adopt(self._pods, agent, brought):
            self._cluster.send(agent.peer, ForgetTask(agent.id, PODS, brought.task.task_id))

    def task_changed(self, task: Task, message: str) -> None:
        """If it has ended, its resources are free and it has been forgotten."""
        pods = self._pods
        pod = pods.roster.by_id[task.spec.task_id]
        if task.state == "running":
            pod.running_at = self._cluster.now
            pods.roster.change(pod, "running")
        elif not task.underway:
            pods.finish(pod, _ENDINGS.get(task.state, "lost"), message)
            if self._vetting:
                self._vetting.node_changed(task.agent)

    def taken_on(self, agent: Agent) -> Resources:
        """What pods have there that the books show as free: host ports, and the rest of shared GPUs."""
        return self._pods.placer.withheld(agent.id) if self._pods.in_use else NOTHING

    def quota_changed(self) -> None:
        self._pods.changes += 1

    def peer_closed(self, peer: Peer) -> None:
        self._pods.roster.watchers.pop(peer, None)

    def answer(self, job: Any, result: Any) -> None:
        """The result of a job that was put in the effects."""
        assert self._vetting is not None
        self._vetting.answer(job, result)
        self._reclaimer.resume()

    def _route(
        self, handler: Callable[[Pods, Peer, Any], object], cluster: Cluster, peer: Peer, command: Any
    ) -> object:
        return handler(self._pods, peer, command)
