"""All of the state of the pods' side, and the steps of a pod's life. The other modules work on it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from apportion.allocator.master import tasks
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.pods.placer import Binding, Placer
from apportion.allocator.master.pods.queues import Line, Queue, Unit
from apportion.allocator.master.pods.records import PodRecord, StoredClaim
from apportion.allocator.master.pods.roster import Roster
from apportion.allocator.master.records import Agent
from apportion.proto.errors import Refusal
from apportion.proto.messages.agents import PODS, AgentSpec
from apportion.proto.messages.pods import HOSTNAME_LABEL, PodState
from apportion.proto.messages.queries import TaskView
from apportion.proto.messages.tasks import TaskSpec, TaskState
from apportion.proto.resources import Kind, Resources
from apportion.proto.resources.amounts import DEVICE

_LEAST_PATIENCE = 10
"""In allocation intervals."""


@dataclass(frozen=True)
class PodOptions:
    make_placer: Callable[[], Placer] | None = None
    """None for a master that takes no pods."""
    allocation_interval: float = 1.0
    slow_predicates: bool = False
    preemption: bool = False


def as_node(agent: Agent) -> AgentSpec:
    """With the label that a kubelet would always set."""
    spec = agent.spec
    if HOSTNAME_LABEL in spec.labels:
        return spec
    return replace(spec, labels={**spec.labels, HOSTNAME_LABEL: agent.info.hostname})


class Pods:
    def __init__(self, cluster: Cluster, options: PodOptions) -> None:
        self.cluster = cluster
        self.options = options
        self.roster = Roster(cluster)
        self.queues: dict[str, Queue] = {}
        """Only those that have pods."""
        self.stirred: dict[Queue, None] = {}
        """Those of which the core may have to be told."""
        self.used: dict[str, Counter[str]] = {}
        """What each role's own pods hold."""
        self.holds: dict[str, tuple[str, Resources]] = {}
        """By agent: the role for which room is being kept there, and how much."""
        self.claim_owners: dict[str, str] = {}
        self.changes = 0
        """Goes up when anything changes in the books or the queues."""
        self.in_use = False
        self.early_agents: dict[str, Agent] = {}
        """Until the placer is made: in order of arrival, which is what breaks its ties."""
        self.newly_submitted = False
        """Whether a submission has triggered a cycle that has not run yet."""

    @cached_property
    def placer(self) -> Placer:
        if self.options.make_placer is None:
            raise Refusal("this daemon takes no pods", "unavailable")
        placer = self.placer = self.options.make_placer()
        self.in_use = True
        self.cluster.allocator.track_changes(True)
        for agent in self.early_agents.values():
            self.describe(agent)
        self.early_agents = {}
        return placer

    def describe(self, agent: Agent) -> None:
        self.placer.add_node(as_node(agent), active=agent.active and self.cluster.allows(agent))
        self.placer.set_free(agent.id, self.cluster.allocator.free_on(agent.id))
        self.changes += 1

    def catch_up(self) -> None:
        """Copy to the placer what has changed in the books."""
        allocator = self.cluster.allocator
        for agent_id in allocator.take_changed():
            self.placer.set_free(agent_id, allocator.free_on(agent_id))
            self.changes += 1

    def withheld(self, agent_id: str) -> Resources:
        withheld = self.placer.withheld(agent_id)
        if agent_id not in self.holds:
            return withheld
        _, kept = self.holds[agent_id]
        # Only whole GPUs are offered, so room for part of one keeps all of it.
        return withheld + kept + Resources.of([(Kind("gpus"), -kept.plain.get("gpus", 0) % DEVICE)])

    def patience(self, ended: TaskView) -> float:
        """Seconds to wait for another task to end. One that has is the best guess at how long they take."""
        return max(_LEAST_PATIENCE * self.options.allocation_interval, ended.changed_at - ended.launched_at)

    def enqueue(self, units: Sequence[Unit], role: str) -> None:
        queue = self.queues.get(role) or self.queues.setdefault(role, Queue(role))
        for unit in units:
            queue.add(unit)
        self.stirred[queue] = None

    def park(self, queue: Queue, line: Line) -> None:
        others = len(line.first()) > 1 or self.placer.depends_on_others(line.shapes[0])
        queue.park(line, "others" if others else "room")
        self.changes += 1

    def wake(self, queue: Queue, line: Line) -> None:
        queue.wake(line)
        self.stirred[queue] = None

    def start(self, pod: PodRecord, binding: Binding) -> None:
        """The caller charges for it in the books."""
        pod.bound_at = self.cluster.now
        self.attach(pod, binding, "staging")
        assert pod.task is not None
        tasks.run(self.cluster, pod.task)
        self.roster.change(pod, "bound")
        if pod.template.spec.claims:
            self.save_storage()

    def attach(self, pod: PodRecord, binding: Binding, state: TaskState) -> None:
        cluster, role, spec = self.cluster, pod.template.role, pod.template.spec
        pod.binding, pod.node, pod.gpus, pod.verdicts = binding, binding.node, binding.gpus, None
        task = TaskSpec(pod.id, spec.resources, spec.command, labels=spec.labels or None)
        pod.task = tasks.track(cluster, PODS, role, cluster.agents[binding.node], task, state)
        used = self.used.get(role) or self.used.setdefault(role, Counter())
        for name, units in spec.resources.plain.items():
            used[name] += units
        if self.holds and self.holds.get(binding.node, ("",))[0] == role:
            del self.holds[binding.node]

    def charge(self, pod: PodRecord) -> None:
        """For a pod that was bound outside a cycle."""
        assert pod.node is not None
        self.cluster.allocator.use(PODS, pod.template.role, pod.node, pod.template.spec.resources)
        self.cluster.allocator.withhold(pod.node, self.withheld(pod.node))

    def finish(self, pod: PodRecord, state: PodState, message: str) -> None:
        """Its task has ended, and the books have its resources back."""
        assert pod.node is not None
        role, spec = pod.template.role, pod.template.spec
        self.placer.release(pod.binding)
        if pod.gpus or spec.host_ports:
            self.cluster.allocator.withhold(pod.node, self.withheld(pod.node))
        if spec.resources:
            self.used[role] -= Counter(spec.resources.plain)
        if not self.used.get(role):
            self.used.pop(role, None)
        if role in self.queues and self.queues[role].listed:
            # It was waiting behind a framework, and may now be ahead. Listing it again triggers its turn.
            self.cluster.allocator.set_queue(role, True)
        pod.binding = pod.task = None
        self.roster.end(pod, state, message)

    def save_storage(self) -> None:
        store, cluster = self.placer.volumes, self.cluster
        changed, store.changed = store.changed, {}
        for kind, name in changed if cluster.durable else ():
            if kind == "claim":
                claim = store.claims.get(name)
                cluster.store(f"claim/{name}", claim and StoredClaim(claim, self.claim_owners[name]))
            else:
                cluster.store(
                    f"{kind}/{name}", (store.classes if kind == "class" else store.volumes).get(name)
                )
