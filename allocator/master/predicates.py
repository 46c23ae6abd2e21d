"""Slow predicates: asking for them as a job, and remembering what they said."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from apportion.allocator.core.sharing.protocols import Placer, Plan
from apportion.allocator.core.sharing.queues import Unit
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.pods.records import PodRecord
from apportion.allocator.master.pods.running import Pods
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pods import Pod
from apportion.proto.timers import Timer

_PODS_PER_JOB = 16
_FIRST_RETRY_SECONDS = 5.0
_LAST_RETRY_SECONDS = 300.0
"""Also how long a refusal stands: a predicate may depend on things that the daemon cannot see."""


class Finding(NamedTuple):
    """The candidates before `node` were all refused. The same in every mode of concurrency."""

    node: str | None
    vetoes: dict[str, str]
    failure: str = ""
    """Why a predicate gave no answer, if one did not."""


@dataclass(frozen=True)
class Job:
    """Answered with one `Finding` for each question."""

    questions: list[tuple[Pod, list[AgentSpec]]]
    """Each pod with its candidates, best first."""
    unit: Unit
    pods: list[PodRecord]


@dataclass(slots=True)
class Answers:
    """What slow predicates have said about one pod."""

    approved: dict[str, None] = field(default_factory=dict)
    vetoes: Mapping[str, str] = field(default_factory=dict)
    """Reasons by node. Pods may share one mapping, so it is replaced and never changed."""
    stamp: int = 0
    failures: int = 0
    retry: Timer | None = None


class SlowPredicates:
    """One job at a time for each role, so that pods keep their order and the work is bounded."""

    pods: Pods

    def __init__(self, cluster: Cluster) -> None:
        self.nodes: dict[str, tuple[int, AgentSpec]] = {}
        """By name: when each last changed or lost a pod, which voids refusals, and its spec."""
        self._cluster = cluster
        self._stamp = 0
        self._last_vetoes: Mapping[str, str] = {}

    def node_changed(self, node: str, spec: AgentSpec | None = None) -> None:
        self._stamp += 1
        self.nodes[node] = self._stamp, spec or self.nodes[node][1]

    def refusals(self, pod: PodRecord) -> Mapping[str, str]:
        """Those that still stand, by node."""
        answers: Answers | None = pod.answers
        if answers is None or answers.stamp == self._stamp:
            return answers.vetoes if answers else {}
        nodes = self.nodes
        return {
            name: why
            for name, why in answers.vetoes.items()
            if name in nodes and nodes[name][0] <= answers.stamp
        }

    def vetoes(self, unit: Unit) -> dict[int, Mapping[str, str]]:
        return {member: self.refusals(pod) for member, pod in enumerate(unit.pods) if pod.answers}

    def approved(self, unit: Unit) -> list[str]:
        nodes = {node: None for pod in unit.pods if pod.answers for node in pod.answers.approved}
        return [node for node in nodes if node in self.nodes]

    def approve(self, unit: Unit, plan: Plan, view: Placer) -> bool:
        planned = [(unit.pods[each.member], each.node) for each in plan.assignments]
        unasked = [(pod, node) for pod, node in planned if not (pod.answers and node in pod.answers.approved)]
        queue = self.pods.scheduler.queues[unit.group.request.role]
        if unasked and not queue.asking:
            questions = [self._question(pod, node, view) for pod, node in unasked[:_PODS_PER_JOB]]
            self._cluster.effects.jobs.append(
                Job(questions, unit, [pod for pod, _ in unasked[:_PODS_PER_JOB]])
            )
            queue.asking = True
        return not unasked

    def answer(self, job: Job, findings: list[Finding]) -> None:
        unit, scheduler = job.unit, self.pods.scheduler
        scheduler.queues[unit.group.request.role].asking = False
        scheduler.notice()
        if unit.pods[0].unit is not unit:  # It was deleted meanwhile.
            return
        for pod, finding in zip(job.pods, findings, strict=True):
            self._remember(pod.answers, finding)
        refused = unit.group.refused = not all(finding.node for finding in findings)
        if any(finding.vetoes for finding in findings) and unit.group.request.apart is not unit:
            self.pods.waiting.set_apart(unit)  # Predicates may tell replicas apart.
        unit.group.refused = refused
        scheduler.retry(unit)
        if refused:
            self._ask_again_later(unit, next((each.failure for each in findings if each.failure), ""))

    def _question(self, pod: PodRecord, planned: str, view: Placer) -> tuple[Pod, list[AgentSpec]]:
        vetoes = self.refusals(pod)
        answers = pod.answers = pod.answers or Answers()
        answers.vetoes, answers.stamp = vetoes, self._stamp
        names = view.ranked(pod.template.shape)
        if names[:1] != [planned]:
            names = [planned, *[name for name in names if name != planned]]
        if vetoes or answers.approved:
            names = [name for name in names if name not in vetoes and name not in answers.approved]
        nodes = self.nodes
        return pod.spec(), [nodes[name][1] for name in names]

    def _remember(self, answers: Answers, finding: Finding) -> None:
        if finding.node:
            answers.approved[finding.node] = None
        vetoes = {**answers.vetoes, **finding.vetoes}
        if vetoes != self._last_vetoes:  # Replicas are mostly refused alike, and then share one mapping.
            self._last_vetoes = vetoes
        answers.vetoes = self._last_vetoes

    def _ask_again_later(self, unit: Unit, failure: str) -> None:
        answers = unit.pods[0].answers = unit.pods[0].answers or Answers()
        answers.failures = answers.failures + 1 if failure else 0
        seconds = (
            _FIRST_RETRY_SECONDS * 2 ** min(answers.failures - 1, 10) if failure else _LAST_RETRY_SECONDS
        )
        if failure:
            unit.group.problem = failure
            self.pods.scheduler.queues[unit.group.request.role].park(unit.group)
        self._cluster.timers.cancel(answers.retry)
        answers.retry = self._cluster.after(min(seconds, _LAST_RETRY_SECONDS), partial(self._retry, unit))

    def _retry(self, unit: Unit) -> None:
        if unit.pods[0].unit is unit:
            for answers in filter(None, (pod.answers for pod in unit.pods)):
                answers.approved, answers.vetoes = {}, {}
            unit.group.problem = ""
            self.pods.scheduler.retry(unit)
