"""Giving queues their turns, and waking the pods that a change could help."""

import sys
from collections.abc import Mapping, Sequence

from apportion.allocator.core import Cycle, Placement
from apportion.allocator.master.pods import storage
from apportion.allocator.master.pods.placer import Binding
from apportion.allocator.master.pods.pods import Pods
from apportion.allocator.master.pods.queues import Line, Queue
from apportion.allocator.master.pods.vetting import Vetting

_TRIES_PER_PASS = 5_000


class Dispatcher:
    def __init__(self, pods: Pods, vetting: Vetting | None) -> None:
        self._pods = pods
        self._vetting = vetting
        self._tries_left = 0
        self._quota_checked_at = 0

    def allocate(self) -> Cycle | None:
        # Long passes are cut up to keep the actor responsive, unless frameworks would gain by the break.
        self._tries_left = sys.maxsize if self._pods.cluster.frameworks else _TRIES_PER_PASS
        return self._pods.cluster.allocator.allocate(self._place)

    def review(self) -> None:
        """Wake what the news could help, and tell the core which queues want a turn."""
        pods = self._pods
        if pods.queues:
            pods.catch_up()
        self._wake_on_news()
        if self._quota_checked_at != pods.changes:
            self._quota_checked_at = pods.changes
            self._wake_within_quota()
        stirred, pods.stirred = pods.stirred, {}
        for queue in stirred:
            if pods.queues.get(queue.role) is not queue:
                continue
            wants = not queue.asking and queue.first() is not None
            if wants != queue.listed:
                queue.listed = wants
                pods.cluster.allocator.set_queue(queue.role, wants)
            if not (queue.lines or queue.asking):
                del pods.queues[queue.role]

    def attempt(self, queue: Queue, line: Line) -> Sequence[Binding] | None:
        """Bind the line's first unit in the placer. Failing that, the line is parked or the queue asking."""
        pods, unit = self._pods, line.first()
        bindings: Sequence[Binding] | None = None
        line.note = ""
        try:
            if problem := self._trespass(line):
                line.note = problem
            elif self._vetting:
                bindings = self._vetting.attempt(queue, unit)
            elif len(unit) > 1:
                bindings = pods.placer.place_gang([pod.template.shape for pod in unit])
            elif binding := pods.placer.place(line.shapes[0]):
                return (binding,)
        except Exception as error:  # A user's own filter or score must not stop the daemon.
            line.note = f"its policy failed: {type(error).__name__}: {error}"
            pods.cluster.note("placement failed", pod=unit[0].id, error=line.note)
        if bindings is None and not queue.asking:
            pods.park(queue, line)
        return bindings

    def _trespass(self, line: Line) -> str:
        for pod in line.first():
            template = pod.template
            if template.spec.claims and (
                problem := storage.trespass(self._pods, template.principal, template.spec)
            ):
                return problem
        return ""

    def _place(self, role: str, allowance: Mapping[str, int] | None) -> list[Placement] | None:
        pods = self._pods
        queue = pods.queues[role]
        pods.catch_up()
        while self._tries_left and not queue.asking and (line := queue.first()):
            self._tries_left -= 1
            if not line.within(allowance):
                queue.park(line, "quota")
                pods.changes += 1
            elif bindings := self.attempt(queue, line):
                unit = line.first()
                queue.remove(line, unit)
                placements = []
                for pod, binding in zip(unit, bindings, strict=True):
                    pods.start(pod, binding)
                    placements.append(
                        Placement(binding.node, pod.template.spec.resources, pods.withheld(binding.node))
                    )
                return placements
        queue.listed = False
        pods.stirred[queue] = None
        return None

    def _wake_on_news(self) -> None:
        pods = self._pods
        prospects = pods.placer.prospects()
        if prospects is None:
            return
        for queue in pods.queues.values():
            lines = [*queue.parked["others"], *(queue.parked["room"] if prospects.for_all else ())]
            for line in lines:
                if any(map(prospects.help, line.shapes)):
                    pods.wake(queue, line)

    def _wake_within_quota(self) -> None:
        pods = self._pods
        for queue in pods.queues.values():
            if queue.parked["quota"]:
                allowance = pods.cluster.allocator.allowance(queue.role)
                for line in [line for line in queue.parked["quota"] if line.within(allowance)]:
                    pods.wake(queue, line)
