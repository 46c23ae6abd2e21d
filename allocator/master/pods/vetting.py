"""Slow predicates: asking for them as a job, and remembering what they said."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from apportion.allocator.master.pods.placer import Binding
from apportion.allocator.master.pods.pods import Pods, as_node
from apportion.allocator.master.pods.queues import Line, Queue, Unit
from apportion.allocator.master.pods.records import PodRecord, Verdicts
from apportion.allocator.master.records import Agent
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pods import Pod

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
    queue: Queue
    unit: Unit
    pods: list[PodRecord]


class Vetting:
    """One job at a time for each role, so that pods keep their order and the work is bounded."""

    def __init__(self, pods: Pods) -> None:
        self._pods = pods
        self._nodes: dict[str, tuple[int, AgentSpec]] = {}
        """By name: when each last changed or lost a pod, which voids refusals, and its spec."""
        self._stamp = 0
        self._last_vetoes: Mapping[str, str] = {}

    def node_changed(self, agent: Agent) -> None:
        self._stamp += 1
        self._nodes[agent.id] = self._stamp, as_node(agent)

    def node_removed(self, agent: Agent) -> None:
        self._nodes.pop(agent.id, None)

    def vetoes(self, pod: PodRecord) -> Mapping[str, str]:
        """Those that still stand."""
        if pod.verdicts is None:
            return {}
        nodes, stamp, vetoes = self._nodes, pod.verdicts.stamp, pod.verdicts.vetoes
        if stamp == self._stamp:
            return vetoes
        return {name: why for name, why in vetoes.items() if name in nodes and nodes[name][0] <= stamp}

    def attempt(self, queue: Queue, unit: Unit) -> Sequence[Binding] | None:
        """Binds only to approved nodes that still fit. Otherwise it may ask, and set `queue.asking`."""
        placer, unasked = self._pods.placer, dict[PodRecord, list[str]]()

        def choose(index: int) -> str | None:
            pod = unit[index]
            vetoes = self.vetoes(pod)
            candidates = [name for name in placer.ranked(pod.template.shape) if name not in vetoes]
            approved = pod.verdicts.approved if pod.verdicts else ()
            name = next((name for name in candidates if name in approved), None) if approved else None
            if name is None and candidates and len(unasked) < _PODS_PER_JOB:
                unasked[pod] = candidates
            return name or next(iter(candidates), None)

        bindings = placer.place_gang([pod.template.shape for pod in unit], choose)
        if bindings is None or not unasked:
            return bindings
        placer.undo(bindings)
        self._ask(queue, unit, unasked)
        return None

    def answer(self, job: Job, findings: list[Finding]) -> None:
        pods, queue = self._pods, job.queue
        queue.asking = False
        pods.stirred[queue] = None
        line = job.unit[0].line
        if line is None:  # It was deleted meanwhile.
            return
        for pod, finding in zip(job.pods, findings, strict=True):
            self._remember(pod, finding)
        line.suspect = not all(finding.node for finding in findings)
        if line.suspect:
            self._set_aside(
                queue, line, job.unit, next((each.failure for each in findings if each.failure), "")
            )

    def _ask(self, queue: Queue, unit: Unit, unasked: dict[PodRecord, list[str]]) -> None:
        for pod in unasked:
            verdicts = pod.verdicts = pod.verdicts or Verdicts(set(), {})
            verdicts.vetoes, verdicts.stamp = self.vetoes(pod), self._stamp
        questions = [(pod.spec(), [self._nodes[name][1] for name in names]) for pod, names in unasked.items()]
        self._pods.cluster.effects.jobs.append(Job(questions, queue, unit, list(unasked)))
        queue.asking = True

    def _remember(self, pod: PodRecord, finding: Finding) -> None:
        verdicts = pod.verdicts
        assert verdicts is not None
        if finding.node:
            verdicts.approved.add(finding.node)
        vetoes = {**verdicts.vetoes, **finding.vetoes}
        if vetoes != self._last_vetoes:  # Replicas are mostly refused alike, and then share one mapping.
            self._last_vetoes = vetoes
        verdicts.vetoes = self._last_vetoes

    def _set_aside(self, queue: Queue, line: Line, unit: Unit, failure: str) -> None:
        """Predicates may tell replicas apart, so a refused one waits in a line of its own."""
        pods = self._pods
        if line.key != unit[0].serial:
            queue.remove(line, unit)
            line = queue.add(unit, alone=True)
        line.suspect, line.note = True, failure
        pods.park(queue, line)
        if not failure:
            pods.wake(queue, line)  # Other nodes may have come to fit while the job ran.
        verdicts = unit[0].verdicts = unit[0].verdicts or Verdicts(set(), {})
        verdicts.failures = verdicts.failures + 1 if failure else 0
        backoff = (
            _FIRST_RETRY_SECONDS * 2 ** min(verdicts.failures - 1, 10) if failure else _LAST_RETRY_SECONDS
        )
        pods.cluster.timers.cancel(verdicts.retry)
        verdicts.retry = pods.cluster.after(
            min(backoff, _LAST_RETRY_SECONDS), partial(self._retry, queue, line)
        )

    def _retry(self, queue: Queue, line: Line) -> None:
        for pod in line.first() if line.units else ():
            if pod.verdicts:
                pod.verdicts.approved, pod.verdicts.vetoes = set(), {}
        line.note = ""
        self._pods.wake(queue, line)
