"""Pods on nodes: starting, stopping and ending them. It carries out what the scheduler decides."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from operator import attrgetter

from apportion.allocator.core.sharing.handle import Handle
from apportion.allocator.core.sharing.protocols import Binding, Claimant, Plan, Predicates, Work
from apportion.allocator.core.sharing.queues import Unit
from apportion.allocator.core.sharing.scheduler import Scheduler
from apportion.allocator.master import offers
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.cluster_objects import Objects
from apportion.allocator.master.placer import Placer
from apportion.allocator.master.pods.large_gangs import LargeGangs, is_large
from apportion.allocator.master.pods.records import PodRecord, Stop, ending
from apportion.allocator.master.pods.registry import Registry
from apportion.allocator.master.pods.waiting import Waiting
from apportion.allocator.master.records import Task
from apportion.proto.durations import to_nanos
from apportion.proto.messages.agents import PODS
from apportion.proto.messages.external import Assignment, Decisions, Preemption
from apportion.proto.messages.offers import Offer
from apportion.proto.messages.tasks import GangMember, TaskSpec, TaskState
from apportion.proto.resources.amounts import Quantities, add_into

_queue_of = lru_cache(1024)(Claimant)


def nominee(unit: Unit) -> str:
    pod: PodRecord = unit.pods[0]
    return (
        f"gang {pod.template.spec.namespace}/{pod.template.spec.gang}"
        if len(unit.pods) > 1
        else f"pod {pod.id}"
    )


class Pods:
    """The pods' side of a master that has seen some."""

    def __init__(
        self,
        cluster: Cluster,
        registry: Registry,
        placer: Placer,
        predicates: Predicates | None,
        preemption: bool,
    ) -> None:
        self.cluster, self.registry, self.placer = cluster, registry, placer
        self.limits_pods = False
        self.leaving: dict[str, Quantities] = {}
        self.stopping_on: Counter[str] = Counter()
        self.priorities: dict[str, Counter[int]] = {}
        self.scheduler = Scheduler(Handle(cluster.allocator, placer, self, predicates, preemption))
        self.waiting = Waiting(cluster, self.scheduler, preemption)
        self.objects = Objects(cluster, placer)
        self.large_gangs = LargeGangs(cluster, placer, self.start, self._lose)

    # What the scheduler asks

    def work_on(self, node: str) -> list[Work]:
        work = [binding.owner.work or _as_work(binding.owner) for binding in self.placer.bindings_on(node)]
        executors = set()
        for task in self.cluster.agents[node].tasks.values():
            if task.framework and task.underway:
                resources, executor = task.spec.resources, task.spec.executor
                if executor and (task.framework_id, executor.id) not in executors:
                    executors.add((task.framework_id, executor.id))
                    resources += executor.resources
                work.append(Work(task.serial, Claimant(task.role, task.framework_id), resources))
        return work

    def gang_of(self, binding: Binding) -> tuple[Sequence[Binding], int] | None:
        gang = binding.owner.gang
        if gang is None:
            return None
        members = [pod.binding for pod in gang.placed if not pod.stop]
        return members, gang.first.spec.gang_min or (1 if gang.first.mirror else len(members))

    def trespass(self, unit: Unit) -> str:
        for pod in unit.pods:
            template = pod.template
            if not template.mirror and (
                problem := self.objects.trespass(template.stored.principal, template.spec)
            ):
                return problem
        return ""

    # What it decides

    def commit(self, unit: Unit, plan: Plan) -> None:
        if not is_large(unit, plan):
            pods = [unit.pods[each.member] for each in plan.assignments]
            self.start(pods, self.placer.commit(plan, self.cluster.now / 1e9))
            return
        assignments = sorted(plan.assignments, key=attrgetter("member"))
        members = [unit.pods[each.member] for each in assignments]
        self.large_gangs.start(unit, assignments, self._admit(unit, members, assignments[0].node))
        self.scheduler.shares.forget_standings()

    def start(self, pods: list[PodRecord], bindings: Sequence[Binding]) -> None:
        """The one way in which waiting pods get their nodes."""
        now, send, change = self.cluster.now, self.cluster.tasks.send, self.registry.change
        gangs: dict[Unit, list[PodRecord]] = {}
        for pod, binding in zip(pods, bindings, strict=True):
            if pod.gang and pod.unit:
                gangs.setdefault(pod.unit, []).append(pod)
            pod.bound_at, pod.unit, pod.answers, pod.message = now, None, None, ""
            self.occupy(pod, binding)
        for unit, members in gangs.items():
            members.sort(key=lambda pod: pod.serial)
            for pod, rank in zip(members, self._admit(unit, members, members[0].node or ""), strict=True):
                pod.member = rank
        for pod in pods:
            if pod.template.mirror:
                self._decisions(pod).bindings.append(
                    Assignment(pod.id, pod.revision, pod.binding.node, pod.binding.volumes)
                )
            else:
                send(self.track(pod, "staging", ""))
            change(pod, "bound")
        if self.placer.volumes.changed:
            self.objects.save()

    def evict(self, plan: Plan, unit: Unit | None, taker: Claimant) -> int:
        victims: list[PodRecord] = [binding.owner for binding in plan.victims]
        reason = f"evicted for {nominee(unit) if unit else f'framework {taker.name}'} of role {taker.role}"
        self.placer.count_evictions(plan.victims)
        for pod in victims:
            pod.message, pod.evictions = reason, pod.evictions + 1
            self.stop(pod, "preempted")
            self.cluster.note("pod evicted", pod=pod.id, node=pod.node, reason=reason)
        if unit and victims[0].template.mirror:
            nominees = [(unit.pods[each.member], each.node) for each in plan.assignments]
            going = [Assignment(pod.id, pod.revision, pod.node or "") for pod in victims]
            coming = [Assignment(pod.id, pod.revision, node) for pod, node in nominees]
            self._decisions(victims[0]).preemptions.append(Preemption(going, coming, reason))
        self.cluster.counters["evictions"] += len(victims)
        return max(pod.ends_at or 0 for pod in victims)

    def rescind(self, taken: Sequence[Offer]) -> None:
        offers.rescind(self.cluster, taken)

    def count(self, what: str) -> None:
        self.cluster.counters[what] += 1

    def report(self, unit: Unit, problem: str) -> None:
        self.cluster.note("placement failed", pod=unit.pods[0].id, error=problem)

    # A pod's time on its node

    def occupy(self, pod: PodRecord, binding: Binding) -> None:
        """Charge for a pod that the placer has bound."""
        spec, node = pod.template.spec, binding.node
        pod.binding, pod.node, pod.gpus, binding.owner = binding, node, binding.gpus, pod
        self._charge(pod, 1)
        if spec.max_runtime is not None:
            pod.ends_at = (pod.bound_at or 0) + to_nanos(spec.max_runtime)
            if not pod.template.mirror:
                pod.timer = self.cluster.timers.set(pod.ends_at, partial(self.stop, pod, "max_runtime"))

    def track(self, pod: PodRecord, state: TaskState, run: str | None) -> Task:
        """Make the task that runs a pod."""
        template, spec = pod.template, pod.template.spec
        task = TaskSpec(
            pod.id, spec.resources, spec.command, labels=spec.labels or None, argv=spec.argv,
            env=spec.env or None, workdir=spec.workdir, grace_seconds=spec.grace_period, gpus=pod.gpus,
            gang=pod.member,
            ports=tuple(each.port for each in spec.host_ports) if spec.host_ports else (),
            needs=_needs(spec.images, spec.claims) if spec.images or spec.claims else (),
        )  # fmt: skip
        agent = self.cluster.agents[pod.node or ""]
        pod.task = self.cluster.tasks.track(
            PODS, template.role, agent, task, state, template.stored.principal, run
        )
        pod.run = pod.task.run
        return pod.task

    def stop(self, pod: PodRecord, why: Stop) -> None:
        """It holds what it has until it has stopped, but counts as gone. A kill overrides an eviction."""
        if not pod.stop:
            self._count(pod, -1)
            pod.stop = why
            self._count(pod, 1)
            self.placer.terminate(pod.binding)
            if why != "max_runtime":
                graced = self.cluster.now + to_nanos(pod.template.spec.grace_period)
                pod.ends_at = min(graced, pod.ends_at or graced)
            self.scheduler.nodes.touch(pod.binding.node)
            self.scheduler.notice()
            if pod.gang:
                self.waiting.changed[pod.gang] = None
        elif why == "max_runtime":
            return
        pod.stop = why
        self.registry.save(pod)
        if pod.task:
            grace = pod.template.spec.grace_period if why == "preempted" else None
            self.cluster.tasks.stop(pod.task, "" if why == "killed" else why, grace)

    def vacate(self, pod: PodRecord, unbind: bool = False) -> None:
        early = pod.ends_at is not None and pod.ends_at > self.cluster.now
        self._charge(pod, -1)
        self.placer.release(pod.binding, unbind)
        self.cluster.timers.cancel(pod.timer)
        pod.binding = pod.task = pod.timer = pod.ends_at = None
        self.scheduler.notice(early_end=early)

    def task_ended(self, pod: PodRecord, task: Task, message: str) -> None:
        state = ending(task.state)
        self.vacate(pod)
        stop, pod.stop = pod.stop, ""
        if stop == "preempted" and state != "finished":
            pod.node, pod.gpus, pod.bound_at, pod.running_at, pod.member = None, (), None, None, None
            self.registry.change(pod, "pending")
            self.waiting.put_back(pod)
            return
        if stop == "max_runtime" and state == "killed":
            state, message = "failed", f"it ran past its max_runtime of {pod.template.spec.max_runtime:g} s"
        pod.exit_code, pod.signal = task.exit_code, task.signal
        self.waiting.remove(pod)
        self.registry.end(pod, state, message)

    def _charge(self, pod: PodRecord, sign: int) -> None:
        spec, role, node, nodes = pod.template.spec, pod.template.role, pod.binding.node, self.scheduler.nodes
        if not role:
            add_into(nodes.outside.setdefault(node, {}), spec.resources.plain, sign)
        elif sign > 0:
            self.cluster.allocator.use(PODS, role, node, spec.resources)
        elif pod.task is None:  # A task gives back what it held.
            self.cluster.allocator.finish(PODS, role, node, spec.resources)
        if pod.gpus or spec.host_ports or not (role and spec.resources.plain):
            nodes.touch(node)
        self._count(pod, sign)

    def _count(self, pod: PodRecord, sign: int) -> None:
        role, spec = pod.template.role, pod.template.spec
        pod.work = None
        self.scheduler.shares.forget_standings()
        if pod.stop:
            add_into(self.stopping_on, {pod.binding.node: 1}, sign)
            add_into(self.leaving.setdefault(role, {}), spec.resources.plain, sign)
            if not self.leaving[role]:
                del self.leaving[role]
        elif role:
            priorities = self.priorities.get(role) or self.priorities.setdefault(role, Counter())
            priorities[spec.priority] += sign
            if not priorities[spec.priority]:
                del priorities[spec.priority]
                if not priorities:
                    del self.priorities[role]

    def _lose(self, pod: PodRecord) -> None:
        self.waiting.remove(pod)
        self.registry.end(pod, "lost", "its agent left while its gang was starting")

    def _admit(self, unit: Unit, pods: list[PodRecord], first_node: str) -> Iterator[GangMember]:
        """Members that start together get ranks in order of submission. Later ones follow on."""
        gang, first = pods[0].gang, self.cluster.agents[first_node]
        assert gang is not None
        self.waiting.started(unit, pods)
        address = first.spec.address or first.info.hostname
        lead = next(iter(gang.placed)).member
        start = GangMember(f"{self.cluster.epoch}-{next(self.registry.serials)}", 0, len(pods), address)
        before = len(gang.placed) - len(pods) + gang.ended if lead else 0
        of, size = lead or start, before + len(pods)
        return (GangMember(of.id, rank, size, of.first_address) for rank in range(before, size))

    def _decisions(self, pod: PodRecord) -> Decisions:
        """The event that the pod's bridge gets for this step."""
        peer = pod.template.mirror
        assert peer is not None
        unsent = self.cluster.effects.events.get(peer)
        if unsent and isinstance(unsent[-1], Decisions):
            return unsent[-1]
        self.cluster.send(peer, decisions := Decisions([], []))
        return decisions


def _as_work(pod: PodRecord) -> Work:
    template = pod.template
    pod.work = Work(pod.binding, _queue_of(template.role), template.spec.resources, pod.ends_at, pod.binding)
    return pod.work


def _needs(images: Sequence[str], claims: Sequence[str]) -> tuple[str, ...]:
    return (*[f"the image {image}" for image in images], *[f"the claim {claim}" for claim in claims])
