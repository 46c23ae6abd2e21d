"""Keeping what `why` says of each pod in a trace that is being recorded, so that a replay can say it too."""

from collections.abc import Callable, Hashable

from msgspec.structs import replace

from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.pods.records import PodRecord
from apportion.allocator.master.pods.registry import Registry
from apportion.allocator.master.slices import Slices
from apportion.proto.errors import Refusal
from apportion.proto.messages.pods import PodExplanation

_ALWAYS_NOTED = 1000
"""With more pods than this, or more than a few kinds, notes are taken once an interval."""
_FEW_KINDS = 20


class PodNotes:
    def __init__(
        self,
        cluster: Cluster,
        registry: Registry,
        kind_of: Callable[[PodRecord], Hashable],
        explain: Callable[[PodRecord], PodExplanation],
    ) -> None:
        """Waiting pods of one kind have one explanation."""
        self._cluster, self._registry, self._kind_of, self._explain = cluster, registry, kind_of, explain
        self._noted: dict[str, object] = {}
        self._planned = False
        self._not_before = 0

    def plan(self) -> None:
        """Something may have changed."""
        if not self._planned:
            self._planned, cluster = True, self._cluster
            cluster.timers.set(max(cluster.now, self._not_before), lambda: cluster.defer(self._take()))

    def _take(self) -> Slices[None]:
        self._planned, allocator = False, self._cluster.allocator
        if gone := [pod_id for pod_id in self._noted if pod_id not in self._registry.by_id]:
            allocator.note_pods(gone, None)
            self._noted = {
                pod_id: noted for pod_id, noted in self._noted.items() if pod_id in self._registry.by_id
            }
        kinds: dict[Hashable, list[PodRecord]] = {}
        for some in self._registry.chunks():
            for pod in some:
                if pod.state == "pending":
                    kinds.setdefault(self._kind_of(pod), []).append(pod)
                elif self._noted.get(pod.id) != (standing := (pod.state, pod.node, pod.message)):
                    self._noted[pod.id], policy = standing, pod.template.stored.policy
                    message = pod.state + (f": {pod.message}" if pod.message else "")
                    allocator.note_pods(
                        [pod.id], PodExplanation(pod.id, pod.state, policy, pod.node, 0, 0, [], [], message)
                    )
            yield
        for pods in kinds.values():
            self._note_waiting(
                [pod for pod in pods if pod.state == "pending" and pod.id in self._registry.by_id]
            )
            yield
        if len(kinds) > _FEW_KINDS or len(self._noted) > _ALWAYS_NOTED:
            self._not_before = self._cluster.now + round(allocator.rules.allocation_interval * 1e9)

    def _note_waiting(self, pods: list[PodRecord]) -> None:
        try:
            explanation = self._explain(pods[0]) if pods else None
        except Refusal:  # Its policy fails, as the live `why` reports.
            return
        noted = explanation and replace(explanation, id="")
        if ids := [pod.id for pod in pods if self._noted.get(pod.id) != noted]:
            self._cluster.allocator.note_pods(ids, explanation)
        self._noted.update(dict.fromkeys((pod.id for pod in pods), noted))
