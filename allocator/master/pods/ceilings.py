"""Keeping a queue to its weighted part of what it and hungry frameworks are after.

The core's order alone would favour pods. A pod takes only what it asks for, while a framework is charged
for all that it is offered, such as an agent's whole disk along with its one free CPU.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from apportion.allocator.core import Cycle
from apportion.allocator.master.pods.appetites import Appetites
from apportion.allocator.master.pods.contests import in_units
from apportion.allocator.master.pods.pods import Pods
from apportion.allocator.master.pods.queues import Line
from apportion.proto.durations import to_nanos, to_seconds
from apportion.proto.kube.checks import LARGEST_REQUEST
from apportion.proto.messages.agents import PODS
from apportion.proto.messages.pods import Pod, Toleration
from apportion.proto.names import lineage
from apportion.proto.resources import Resources


class Ceilings:
    def __init__(self, pods: Pods) -> None:
        self._pods = pods
        self._interval = to_nanos(pods.options.allocation_interval)
        self._total: Counter[str] = Counter()
        self._ceilings: dict[str, dict[str, float]] = {}
        """By role, then by resource."""
        self._stale_at = 0
        self.appetites = Appetites(pods.cluster)
        self._hungry: list[tuple[str, str]] = []
        self.gathering = False
        """A hungry framework needs larger pieces than pods leave, and ending tasks could make them."""

    def allows(self, role: str, line: Line) -> bool:
        if role not in self._ceilings or not line.requests:
            return True
        name = self._most_needed(line.requests)
        held = self._pods.used[role][name] if role in self._pods.used else 0
        # Going by the pod's midpoint, the queue ends as near to its part as whole pods allow.
        return not held or held + line.requests[name] / 2 <= self._ceilings[role].get(name, 0)

    def share(self, role: str) -> float:
        """The dominant share of the role's own pods."""
        held = self._pods.used.get(role, Counter())
        return self._dominant_share(held, held)

    def note_cycle(self, cycle: Cycle, whole: bool) -> None:
        """`whole` says that frameworks had their chance at every agent."""
        lines = [next(iter(queue.lines.values())) for queue in self._pods.queues.values() if queue.lines]
        wanted = {self._most_needed(line.requests): line.requests for line in lines if line.requests}
        patience = self._patience()
        if whole:
            # Not by this cycle's offers, which have not been answered yet.
            self.gathering = patience > 0 and any(self._is_squeezed(*each, wanted) for each in self._hungry)
        # Tasks differ in length, so the last to leave an agent may take longer than the one that was seen.
        self.appetites.note_offers(cycle, wanted, to_nanos(2 * patience))

    def refresh(self, force: bool) -> None:
        pods, cluster = self._pods, self._pods.cluster
        woken = (role for role, queue in pods.queues.items() if queue.listed and role not in self._ceilings)
        if not force and cluster.now < self._stale_at and not (self._hungry and any(woken)):
            return
        self._stale_at, self._ceilings = cluster.now + self._interval, {}
        total, used, offered = map(in_units, cluster.allocator.totals())
        self._total = total
        hungry = self._hungry = self.appetites.hungry()
        if not hungry:
            return
        lines = {role: line for role, queue in pods.queues.items() if (line := queue.first())}
        parts = weighted_parts([*hungry, *((PODS, role) for role in lines)], cluster.allocator.weights())
        rivals: defaultdict[str, float] = defaultdict(float)
        for framework_id, role in hungry:
            rivals[framework_id] += parts[role]
        wanted = {name for line in lines.values() for name in line.requests}
        at_stake, level = total - used - offered, math.inf
        for framework_id, part in rivals.items():
            its_used, its_offered = map(in_units, cluster.allocator.framework_use(framework_id)[1:3])
            at_stake += its_used + its_offered
            level = min(level, self._dominant_share(its_used, wanted) / part)
        for role in lines:
            at_stake.update(pods.used.get(role, ()))
        # Where each side needs most of a different resource, both can have more than their parts.
        to_divide = {name: max(at_stake[name], level * total[name]) for name in total}
        self._ceilings = {
            role: {name: units * parts[role] for name, units in to_divide.items()} for role in lines
        }

    def _dominant_share(self, held: Counter[str], names: Iterable[str]) -> float:
        return max((held[name] / (self._total[name] or 1) for name in names), default=0.0)

    def _patience(self) -> float:
        """Seconds to wait for another task to end, or 0 if they have stopped ending."""
        ended, now = self._pods.cluster.ended_tasks, to_seconds(self._pods.cluster.now)
        patience = self._pods.patience(ended[-1]) if ended else 0.0
        return patience if ended and now < ended[-1].changed_at + patience else 0.0

    def _is_squeezed(self, framework_id: str, role: str, wanted: Mapping[str, Mapping[str, int]]) -> bool:
        """Whether it is offered only scraps or, having stated a minimum above pods' size, not even those."""
        if self.appetites.gets_scraps(framework_id):
            return True
        minima = self._pods.cluster.frameworks[framework_id].spec.min_allocatable.get(role)
        least = minima[0].plain if minima else {}
        if not any(least.get(name, 0) > requests[name] for name, requests in wanted.items()):
            return False
        self._pods.catch_up()
        probe = Pod("probe", Resources(least, {}), tolerations=(Toleration(),))
        return max(least.values()) <= LARGEST_REQUEST and not self._pods.placer.best(
            self._pods.placer.shape(probe, "fair")
        )

    def _most_needed(self, requests: Mapping[str, int]) -> str:
        return max(requests, key=lambda name: requests[name] / (self._total[name] or 1))


def weighted_parts(claimants: Iterable[tuple[str, str]], weights: Mapping[str, float]) -> dict[str, float]:
    """By role: the part that one claimant in it gets, if the weights divide everything among these."""
    members = Counter(role for _, role in claimants)
    children: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for role in members:
        children[role][""] = 1.0  # A role's own claimants count as one child.
        for each in lineage(role):
            children[each.rpartition("/")[0]][each] = weights.get(each, 1.0)
    sums = {parent: sum(each.values()) for parent, each in children.items()}
    parts = {}
    for role, count in members.items():
        parts[role] = 1 / sums[role] / count
        for each in lineage(role):
            parts[role] *= weights.get(each, 1.0) / sums[each.rpartition("/")[0]]
    return parts
