"""The search for the fewest new nodes that hold the pods which found no place."""

from bisect import bisect_left
from collections.abc import Sequence

from apportion.allocator.placement.offline.node_pool import NodePool
from apportion.allocator.placement.offline.scheduler import Request, Scheduler, Turn
from apportion.allocator.placement.offline.snapshot import Track
from apportion.proto.messages.pod_specs import Pod

_MOST_REPACKED = 2_000


def scale_up(start: Scheduler, pool: NodePool, pods: Sequence[Pod], track: Track) -> tuple[Scheduler, int]:
    """A fork of the scheduler in which they are placed, and the number of nodes that it took."""
    waiting = _without_node(start, pods)
    growth = _Growth(start.fork(), pool)
    left, before = waiting, None
    while len(left) != before:  # One pod's place may open a place for another.
        for turn in track(growth.largest_first(left), "Adding nodes"):
            growth.take(turn)
        left, before = _without_node(growth.scheduler, left), len(left)
    placed = [pod for pod in waiting if growth.scheduler.outcomes[pod.id].node]
    scheduler, added = _repack(start, pool, placed, growth.added) or (growth.scheduler, growth.added)
    scheduler.nodes_changed()
    for turn in scheduler.turns(left):
        scheduler.refuse(turn)
    return scheduler, added


def _without_node(scheduler: Scheduler, pods: Sequence[Pod]) -> list[Pod]:
    return [pod for pod in pods if scheduler.outcomes[pod.id].node is None]


class _Growth:
    """Adds nodes only when a turn finds no place, which packs them as first fit decreasing does."""

    def __init__(self, scheduler: Scheduler, pool: NodePool) -> None:
        self.scheduler, self.added = scheduler, 0
        self._pool = pool
        self._hopeless: Request | None = None

    def largest_first(self, pods: Sequence[Pod]) -> list[Turn]:
        capacity = self._pool.template.resources.plain

        def share(pod: Pod) -> float:
            return max(
                (units / capacity.get(name, 1) for name, units in pod.resources.plain.items()), default=0
            )

        self._hopeless = None
        return sorted(self.scheduler.turns(pods), key=lambda turn: -max(map(share, turn)))

    def take(self, turn: Turn) -> None:
        scheduler = self.scheduler
        request = scheduler.request(turn)
        if request == self._hopeless:
            return
        plan = scheduler.placer.plan(*request)
        if plan is None and (more := self._fewest_more(request)):
            self._pool.add(scheduler.placer, range(self.added, self.added + more))
            self.added += more
            plan = scheduler.placer.plan(*request)
        if plan is None:
            self._hopeless = request
            return
        scheduler.commit(turn, plan)
        if len(plan.assignments) < len(turn):
            for pod in _without_node(scheduler, turn):
                self.take([pod])

    def _fewest_more(self, request: Request) -> int:
        """0 if no number would do."""

        def enough(more: int) -> bool:
            trial = self.scheduler.placer.overlay()
            self._pool.add(trial, range(self.added, self.added + more))
            return trial.plan(*request) is not None

        most = len(request.shapes)
        return bisect_left(range(most), True, 1, key=enough) if enough(most) else 0


def _repack(start: Scheduler, pool: NodePool, pods: list[Pod], added: int) -> tuple[Scheduler, int] | None:
    """The gang search, given all of the pods at once, may find a tighter packing."""
    if start.options.each or len(pods) > _MOST_REPACKED or any(pod.gang_topology for pod in pods):
        return None
    shapes, best = [start.placer.shape(pod) for pod in pods], None
    too_few = 0
    while added - too_few > 1:
        # Mostly there is nothing to gain, so one fewer is tried first.
        nodes = (added + too_few) // 2 if best else added - 1
        trial = start.fork()
        pool.add(trial.placer, range(nodes))
        if plan := trial.placer.plan(shapes):
            trial.commit(pods, plan)
            best, added = (trial, nodes), nodes
        else:
            too_few = nodes
    return best
