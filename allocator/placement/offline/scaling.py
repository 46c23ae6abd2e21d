"""The search for the fewest new nodes that hold the pods which found no place."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial

from apportion.allocator.placement.offline.node_pool import NodePool
from apportion.allocator.placement.offline.scheduler import Request, Scheduler, Turn
from apportion.allocator.placement.offline.snapshot import Track
from apportion.proto.messages.pod_specs import Pod

_MOST_TRIED_AGAIN = 2_000


def scale_up(start: Scheduler, pool: NodePool, pods: Sequence[Pod], track: Track) -> tuple[Scheduler, int]:
    """A fork of the scheduler in which the pods are placed, and the number of new nodes that it took."""
    as_it_is = start.fork()
    as_it_is.place(pods, track)
    growth = _Growth(as_it_is.fork(), pool)
    left = waiting = _without_node(as_it_is, pods)
    while left:  # One pod's place may open a place for another.
        for turn in track(growth.largest_first(left), "Adding nodes"):
            growth.take(turn)
        before, left = left, _without_node(growth.scheduler, left)
        if len(left) == len(before):
            break
    hopeless = {pod.id for pod in left}
    best, added = growth.scheduler, growth.added
    for base, some, method in ((as_it_is, waiting, _packed), (start, pods, _in_turn), (start, pods, _packed)):
        placed = [pod for pod in some if pod.id not in hopeless]
        if len(placed) <= _MOST_TRIED_AGAIN and not start.options.each:
            best, added = _with_fewer(base, pool, added, partial(method, placed)) or (best, added)
    best.nodes_changed()
    for turn in best.turns(left):
        best.refuse(turn)
    return best, added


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


def _with_fewer(
    base: Scheduler, pool: NodePool, enough: int, places_all: Callable[[Scheduler], bool]
) -> tuple[Scheduler, int] | None:
    """Adds the nodes first, and then places the pods in another way."""
    too_few, best = 0, None
    while enough - too_few > 1:
        # Mostly there is nothing to gain, so one fewer is tried first.
        nodes = (enough + too_few) // 2 if best else enough - 1
        trial = base.fork()
        pool.add(trial.placer, range(nodes))
        if places_all(trial):
            best, enough = (trial, nodes), nodes
        else:
            too_few = nodes
    return best


def _in_turn(pods: list[Pod], scheduler: Scheduler) -> bool:
    scheduler.place(pods)
    return not _without_node(scheduler, pods)


def _packed(pods: list[Pod], scheduler: Scheduler) -> bool:
    """The gang search, given all of the pods at once, may find a tighter packing."""
    if any(pod.gang_topology for pod in pods):
        return False
    if plan := scheduler.placer.plan([scheduler.placer.shape(pod) for pod in pods]):
        scheduler.commit(pods, plan)
    return plan is not None
