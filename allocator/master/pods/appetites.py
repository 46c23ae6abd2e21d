"""What frameworks' answers to offers show of their demand, which they never state."""

from collections.abc import Collection
from dataclasses import dataclass

from apportion.allocator.core import Cycle
from apportion.allocator.master.cluster import Cluster
from apportion.proto.messages.agents import PODS
from apportion.proto.messages.offers import Offer
from apportion.proto.resources import Resources


@dataclass(slots=True)
class _Appetite:
    task: Resources | None = None
    """The last that it launched."""
    unused: int = 0
    """The offers large enough for a task in the last cycle that had any, less its launches since."""
    scraps: bool = False
    """Whether its last offers included some that were too small."""
    first_half_at: int | None = None
    """When it was first offered half of an agent, having launched nothing."""


class Appetites:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._by_framework: dict[str, _Appetite] = {}
        self._last_task = 0

    def note_launches(self) -> None:
        tasks = self._cluster.tasks
        for serial in tasks.irange(self._last_task, inclusive=(False, True)):
            task, self._last_task = tasks[serial], serial
            if task.framework_id != PODS:
                appetite = self._of(task.framework_id)
                appetite.task, appetite.unused = task.spec.resources, max(0, appetite.unused - 1)

    def note_offers(self, cycle: Cycle, wanted: Collection[str], patience: int) -> None:
        """Only offers of the `wanted` resources say anything of what pods compete for.

        `patience` is how long to wait for ending tasks to make larger holes, in nanoseconds.
        """
        for framework_id, offers in cycle.offers.items():
            if telling := [offer for offer in offers if not offer.resources.plain.keys().isdisjoint(wanted)]:
                appetite = self._of(framework_id)
                usable = sum(self._is_usable(offer, appetite, wanted, patience) for offer in telling)
                appetite.unused, appetite.scraps = usable or appetite.unused, usable < len(telling)

    def hungry(self) -> list[tuple[str, str]]:
        """Frameworks, each with a role, that want offers and have not passed up one that they could use."""
        frameworks, allocator = self._cluster.frameworks, self._cluster.allocator
        self._by_framework = {key: each for key, each in self._by_framework.items() if key in frameworks}
        return [
            (framework.id, role)
            for framework in frameworks.values()
            if framework.peer and (not self._of(framework.id).unused or allocator.offers_of(framework.id))
            for role in sorted(set(framework.spec.roles).difference(allocator.suppressed_roles(framework.id)))
        ]

    def gets_scraps(self, framework_id: str) -> bool:
        appetite = self._of(framework_id)
        return appetite.scraps and not appetite.unused

    def _of(self, framework_id: str) -> _Appetite:
        return self._by_framework.get(framework_id) or self._by_framework.setdefault(
            framework_id, _Appetite()
        )

    def _is_usable(self, offer: Offer, appetite: _Appetite, wanted: Collection[str], patience: int) -> bool:
        """Before its first launch a framework may need a whole agent. If none comes, half will do."""
        offered, now = offer.resources.plain, self._cluster.now
        if appetite.task is not None:
            return all(offered.get(name, 0) >= units for name, units in appetite.task.plain.items())
        total = self._cluster.allocator.total_of(offer.agent.id).plain
        part = max(offered[name] / total[name] for name in wanted if name in offered)
        if part < 0.5:
            return False
        if appetite.first_half_at is None:
            appetite.first_half_at = now
        return part >= 1 or now >= appetite.first_half_at + patience
