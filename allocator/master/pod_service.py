"""The pods' side, as the rest of the master sees it. The placer is made when the first pod comes."""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from apportion.allocator.core import Cycle
from apportion.allocator.core.sharing.shares import deserved_shares
from apportion.allocator.master.access import Peer, Principal
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.commands.checks import check_page
from apportion.allocator.master.mirror import Mirror
from apportion.allocator.master.placer import Placer
from apportion.allocator.master.pod_notes import PodNotes
from apportion.allocator.master.pods import deleting, queries, restoring, why
from apportion.allocator.master.pods.records import PodRecord
from apportion.allocator.master.pods.registry import Registry, check_user
from apportion.allocator.master.pods.running import Pods
from apportion.allocator.master.pods.submitting import Submissions
from apportion.allocator.master.predicates import SlowPredicates
from apportion.allocator.master.records import Agent, Task
from apportion.allocator.master.shadow import Shadow
from apportion.allocator.master.slices import Slices, as_slices, finish
from apportion.allocator.master.stored import Record, Stored
from apportion.proto.durations import to_seconds
from apportion.proto.errors import Refusal
from apportion.proto.kube.checks import check_pod
from apportion.proto.messages import external, pods as messages
from apportion.proto.messages.agents import PODS, AgentTask
from apportion.proto.messages.tasks import UNDERWAY
from apportion.proto.messages.why import KeptRoom
from apportion.proto.names import is_within
from apportion.proto.resources import NOTHING, Resources
from apportion.proto.timers import Timer

_NEEDING_A_PLACER = frozenset((
    messages.SubmitPods, messages.DeletePods, messages.KillPods, messages.DeleteStorage, messages.GetPolicies,
    external.MirrorPods, external.MirrorObjects, external.CompareChoice,
))  # fmt: skip


@dataclass(frozen=True)
class PodOptions:
    make_placer: Callable[[], Slices[Placer]] | None = None
    """None for a master that takes no pods."""
    slow_predicates: bool = False
    preemption: bool = False


class PodService:
    def __init__(self, cluster: Cluster, options: PodOptions) -> None:
        self._cluster, self._options = cluster, options
        self._registry = registry = Registry(cluster)
        self._predicates = SlowPredicates(cluster) if options.slow_predicates else None
        self._made: Pods | None = None
        self._in_use = False
        self._early_agents: dict[str, Agent] = {}
        """Those that the placer has yet to hear of: in order of arrival, which is what breaks its ties."""
        self._timer: Timer | None = None
        self._deserved: dict[str, float] = {}
        self._deserved_basis: object = None
        self._shadow = Shadow()
        self._notes = PodNotes(cluster, registry, why.kind_of, self._explain)
        self._handlers: dict[type, Callable[[Peer, Any], object]] = {
            messages.SubmitPods: lambda *call: self._submissions.submit(*call),
            messages.DeletePods: lambda *call: deleting.delete(self._pods, *call),
            messages.KillPods: lambda *call: deleting.kill(self._pods, *call),
            messages.DeleteStorage: lambda peer, command: self._pods.objects.delete(peer.principal, command),
            messages.GetStorage: self._get_storage,
            messages.GetPods: self._get_pods,
            messages.CountPods: lambda *call: queries.count(registry, *call),
            messages.WatchPods: lambda *call: queries.watch(registry, *call),
            messages.GetPolicies: self._get_policies,
            messages.WhyPod: self._why,
            external.MirrorPods: lambda *call: self._mirror.mirror_pods(*call),
            external.MirrorObjects: lambda *call: self._mirror.mirror_objects(*call),
            external.WhyPending: self._why_pending,
            external.CompareChoice: self._compare,
            external.GetShadowReport: self._get_shadow_report,
        }
        self.routes = dict.fromkeys(self._handlers, self._serve)

    def _serve(self, cluster: Cluster, peer: Peer, command: Any) -> object:
        if self._in_use or type(command) not in _NEEDING_A_PLACER:
            return self._handlers[type(command)](peer, command)
        return self._serve_first(peer, command)

    def _serve_first(self, peer: Peer, command: Any) -> Slices[object]:
        yield from self._start()
        return (yield from as_slices(self._handlers[type(command)](peer, command)))

    def _start(self) -> Slices[Pods]:
        """Make the placer and tell it of the agents. Whoever comes meanwhile joins in."""
        if self._options.make_placer is None:
            raise Refusal("this daemon takes no pods", "unavailable")
        if self._made is None:
            placer = yield from self._options.make_placer()
            self._made = self._made or self._make(placer)
            yield
        while self._early_agents:
            for agent_id in list(self._early_agents):
                if (agent := self._early_agents.pop(agent_id, None)) is not None:
                    self._add_node(self._made, agent)
                    yield
        self._in_use = True
        self._cluster.allocator.track_changes(True)
        return self._made

    def _make(self, placer: Placer) -> Pods:
        pods = Pods(self._cluster, self._registry, placer, self._predicates, self._options.preemption)
        if self._predicates:
            self._predicates.pods = pods
        return pods

    @cached_property
    def _pods(self) -> Pods:
        return finish(self._start())

    @cached_property
    def _submissions(self) -> Submissions:
        return Submissions(self._pods)

    @cached_property
    def _mirror(self) -> Mirror:
        return Mirror(self._pods)

    # Placing

    @property
    def due(self) -> bool:
        """Whether a pass over the waiting pods is wanted now."""
        waiting = self._in_use and (self._pods.scheduler.due or bool(self._pods.waiting.changed))
        return waiting and not self._holding_back

    @property
    def _holding_back(self) -> bool:
        busy = self._mirror.loading or self._pods.objects.deleting or self._pods.large_gangs.starting
        return busy or self._cluster.agents.holding_back

    def allocate(self) -> Cycle | None:
        """Place pods, and run what is due in the core."""
        cluster = self._cluster
        if not self._in_use or self._holding_back:
            return cluster.allocator.allocate()
        scheduler = self._pods.scheduler
        self._pods.waiting.queue_gangs()
        cycle = scheduler.allocate()
        registry_changed, self._registry.changed = self._registry.changed, False
        if cluster.allocator.recording and (cycle or registry_changed):
            self._notes.plan()
        deadline = scheduler.deadline
        if deadline != (self._timer.deadline if self._timer and self._timer.action else None):
            cluster.timers.cancel(self._timer)
            self._timer = None if deadline is None else cluster.timers.set(deadline, scheduler.ring)
        return cycle

    def answer(self, job: Any, result: Any) -> None:
        """The result of a job that was put in the effects."""
        if self._predicates and job.unit.group.request.role in self._pods.scheduler.queues:
            self._predicates.answer(job, result)

    # What the rest of the master tells it

    def restore(self, stored: Stored) -> None:
        """Called once, after the agents have been restored as not connected."""
        if any(next(stored.table(table, Record), None) for table in restoring.TABLES):
            restoring.restore(self._pods, stored)

    def save_all(self) -> None:
        if self._in_use:
            restoring.save_all(self._pods)

    def agent_changed(self, agent: Agent) -> None:
        """It was added, its spec changed, or it became active or inactive."""
        if self._in_use:
            self._add_node(self._pods, agent)
        else:
            self._early_agents[agent.id] = agent

    def _add_node(self, pods: Pods, agent: Agent) -> None:
        spec = agent.spec
        if messages.HOSTNAME_LABEL not in spec.labels:  # A kubelet would always set it.
            spec = replace(spec, labels={**spec.labels, messages.HOSTNAME_LABEL: agent.info.hostname})
        pods.placer.add_node(spec, active=agent.active and self._cluster.machines.allows(agent))
        pods.limits_pods |= spec.max_pods is not None
        pods.scheduler.change_node(agent.id)
        if self._predicates:
            self._predicates.node_changed(agent.id, spec)

    def agent_removed(self, agent: Agent) -> None:
        """Its tasks have been lost already; the core still knows it."""
        self._early_agents.pop(agent.id, None)
        if self._in_use:
            self._mirror.node_removed(agent.id)
        if self._made and agent.id in self._made.scheduler.nodes.names:
            self._made.scheduler.remove_node(agent.id)
            self._made.placer.remove_node(agent.id)
        if self._predicates:
            self._predicates.nodes.pop(agent.id, None)

    def adopt(self, agent: Agent, brought: AgentTask, run: str, owner: str) -> None:
        """An agent runs a pod that the master has no task for."""
        cluster, pod_id = self._cluster, brought.task.task_id
        # An ending from this epoch has been heard already, and its pod deleted since.
        worth_knowing = brought.state in UNDERWAY or run.partition("-")[0] not in ("", str(cluster.epoch))
        unknown = worth_knowing and not (
            cluster.durable or pod_id in self._registry.by_id or self._submissions.claims(pod_id)
        )
        if not (
            unknown and restoring.adopt(self._pods, agent, brought, run, owner) and brought.state in UNDERWAY
        ):
            cluster.tasks.dismiss(agent, PODS, pod_id)

    def task_changed(self, task: Task, message: str) -> None:
        """If it has ended, its resources are free and it has been forgotten."""
        pod = self._registry.by_id[task.spec.task_id]
        if task.state == "running":
            pod.running_at = self._cluster.now
            self._registry.change(pod, "running")
        elif not task.underway:
            self._pods.task_ended(pod, task, message)
            if self._predicates:
                self._predicates.node_changed(task.agent.id)

    def quota_changed(self) -> None:
        if self._in_use:
            self._pods.scheduler.notice()

    def peer_closed(self, peer: Peer) -> Slices[None]:
        self._registry.watchers.pop(peer, None)
        if self._in_use:
            yield from self._mirror.peer_closed(peer)

    # What it asks

    def find(self, principal: Principal, pod_id: str) -> PodRecord:
        return self._registry.find(principal, messages.full_id(pod_id))

    def taken_on(self, agent: Agent) -> Resources:
        """What pods have there that the books show as free: host ports, and the rest of shared GPUs."""
        return self._pods.placer.withheld(agent.id) if self._in_use else NOTHING

    def deserved_shares(self) -> dict[str, float]:
        """By role. The last answer is kept, as each page of a listing asks again."""
        allocator = self._cluster.allocator
        waiting = self._pods.scheduler.shares.waiting() if self._in_use else {}
        rules = dict(allocator.capacity()), allocator.weights(), dict(allocator.guarantees_and_limits())
        basis = (*rules, allocator.framework_demands(), allocator.pod_use(), waiting)
        if basis != self._deserved_basis:
            self._deserved, self._deserved_basis = deserved_shares(allocator, waiting), basis
        return self._deserved

    def nominated(self) -> int:
        return len(self._pods.scheduler.nominations.for_unit) if self._in_use else 0

    def kept_room(self, agent_ids: Collection[str] | None = None, role: str = "") -> list[KeptRoom]:
        """The first few nominations that keep free room from offers, or else those under a role."""
        if not self._in_use:
            return []
        scheduler = self._pods.scheduler
        if role:
            return why.kept_room(
                each for each in scheduler.nominations if is_within(each.claimant.role, role)
            )
        nodes = (node for node in scheduler.nodes.kept if agent_ids is None or node in agent_ids)
        return why.kept_room(
            each for node in nodes for each in scheduler.nominations.on.get(node, ()) if each.unit
        )

    def _get_pods(self, peer: Peer, query: messages.GetPods) -> Slices[list[messages.PodView]]:
        explained: dict[Hashable, str] = {}
        return queries.page(self._registry, lambda pod: why.standing(self._pods, explained, pod), peer, query)

    def _get_storage(self, peer: Peer, query: messages.GetStorage) -> messages.Storage:
        check_user(peer.principal)
        check_page(query.limit)
        return self._pods.objects.page(peer.principal, query) if self._in_use else messages.Storage()

    def _get_policies(self, peer: Peer, query: messages.GetPolicies) -> list[str]:
        check_user(peer.principal)
        return list(dict.fromkeys((self._pods.placer.policy, *self._pods.placer.policies)))

    def _why(self, peer: Peer, query: messages.WhyPod) -> Slices[messages.PodExplanation]:
        check_user(peer.principal)
        return self._explain((yield from why.resolve(self._registry, peer.principal, query.id)))

    def _why_pending(self, peer: Peer, query: external.WhyPending) -> Slices[dict[str, str]]:
        peer.principal.check_whole_cluster()
        found, alike = {}, dict[object, str]()
        for pod in filter(None, map(self._registry.by_id.get, query.ids)):
            if pod.state == "pending" and why.was_tried(self._pods, pod):
                key = why.kind_of(pod)
                if key not in alike:
                    alike[key] = self._explain(pod).message
                    yield
                found[pod.id] = alike[key]
        return found

    def _compare(self, peer: Peer, choice: external.CompareChoice) -> external.ShadowDifference | None:
        cluster = self._cluster
        peer.principal.check_whole_cluster()
        check_pod(choice.pod)
        if choice.node:
            cluster.agent(choice.node)
        self._pods.scheduler.nodes.sync()
        return self._shadow.compare(choice, self._pods.placer, cluster.allocator, to_seconds(cluster.now))

    def _get_shadow_report(self, peer: Peer, query: external.GetShadowReport) -> external.ShadowReport:
        peer.principal.check_whole_cluster()
        return self._shadow.report()

    def _explain(self, pod: PodRecord) -> messages.PodExplanation:
        return why.explain(self._pods, pod, self._predicates.refusals(pod) if self._predicates else {})
