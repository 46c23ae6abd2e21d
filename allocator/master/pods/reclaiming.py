"""Taking back offers that a framework sits on, for pods that are owed the room and can use it."""

from collections.abc import Sequence

from apportion.allocator.master import offers
from apportion.allocator.master.pods.contests import Contest, Standings
from apportion.allocator.master.pods.dispatching import Dispatcher
from apportion.allocator.master.pods.placer import Binding
from apportion.allocator.master.pods.pods import Pods
from apportion.allocator.master.pods.queues import Line, Queue
from apportion.allocator.master.timers import Timer
from apportion.proto.durations import to_nanos
from apportion.proto.messages.offers import Offer
from apportion.proto.resources import NOTHING, Resources

_INTERVALS_WHEN_QUIET = 10


class Reclaimer:
    """Looks once an interval while pods wait and offers are out, and less often while nothing changes."""

    def __init__(self, pods: Pods, dispatcher: Dispatcher) -> None:
        self._pods, self._dispatcher = pods, dispatcher
        self._interval = to_nanos(pods.options.allocation_interval) + 1  # Offers must be older than one.
        self._timer: Timer | None = None
        self._due = 0
        self._changes = self._changed_at = 0
        self._interrupted = False

    def review(self) -> None:
        pods, now = self._pods, self._pods.cluster.now
        if self._changes != pods.changes:
            self._changes, self._changed_at = pods.changes, now
        if pods.queues and pods.cluster.allocator.offer_count():
            quiet = now - self._changed_at >= self._interval
            self._look_by(now + self._interval * (_INTERVALS_WHEN_QUIET if quiet else 1))

    def resume(self) -> None:
        """Slow predicates have answered, perhaps about a node that is only on offer."""
        if self._interrupted:
            self._look_by(self._pods.cluster.now)

    def _look_by(self, deadline: int) -> None:
        if self._timer is None or deadline < self._due:
            timers = self._pods.cluster.timers
            timers.cancel(self._timer)
            self._timer, self._due = timers.set(deadline, self._look), deadline

    def _look(self) -> None:
        pods, standings = self._pods, None
        self._timer, self._interrupted = None, False
        if pods.cluster.hold_back_above is not None:
            return
        for queue in pods.queues.values():
            if queue.asking or not (any(queue.parked.values()) or pods.options.slow_predicates):
                continue
            by_holder: dict[tuple[str, str], dict[str, list[Offer]]] = {}
            for offer in pods.cluster.allocator.stale_offers(queue.role):
                hoard = by_holder.setdefault((offer.framework_id, offer.role), {})
                hoard.setdefault(offer.agent.id, []).append(offer)
            for holder, hoard in by_holder.items():
                standings = standings or Standings(pods)
                if not queue.asking:
                    self._take(queue, standings.contest(queue.role, *holder), hoard)
            self._interrupted |= queue.asking

    def _take(self, queue: Queue, contest: Contest, hoard: dict[str, list[Offer]]) -> None:
        """Place pods as if the hoard were free, and rescind only what they land on."""
        pods, allocator = self._pods, self._pods.cluster.allocator
        for parked in queue.all_parked():
            if not parked.note and contest.owes(parked.requests):
                pods.wake(queue, parked)
        line = queue.first()
        if line is None or not contest.owes(line.requests):
            return
        pods.catch_up()
        agent_ids, last, changes = list(hoard), None, pods.changes
        for agent_id, held in hoard.items():
            free = allocator.free_on(agent_id) + Resources.total(offer.resources for offer in held)
            pods.placer.set_free(agent_id, free, quietly=True)
        while not queue.asking and (line := queue.first()) and contest.owes(line.requests):
            bindings = self._beside(line, last) or self._dispatcher.attempt(queue, line)
            if bindings and self._make_way(queue, line, bindings, hoard):
                contest.move(line.requests)
                unit, last = line.first(), bindings[-1].node
                queue.remove(line, unit)
                for pod, binding in zip(unit, bindings, strict=True):
                    pods.start(pod, binding)
                    pods.charge(pod)
        for agent_id in agent_ids:
            # What is left of a rescinded offer is news to other queues, when the books are next read.
            free = allocator.free_on(agent_id) if agent_id in hoard else NOTHING
            pods.placer.set_free(agent_id, free, quietly=True)
        pods.changes = changes  # Trying in vain is no reason to look again soon.
        pods.stirred[queue] = None

    def _beside(self, line: Line, node: str | None) -> Sequence[Binding] | None:
        """Fill the agent that was taken last before taking another."""
        pods, unit = self._pods, line.first()
        plain = len(unit) == 1 and not pods.options.slow_predicates and not unit[0].template.spec.claims
        if node and plain and pods.placer.fits(line.shapes[0], node):
            return (pods.placer.bind(line.shapes[0], node),)
        return None

    def _make_way(
        self, queue: Queue, line: Line, bindings: Sequence[Binding], hoard: dict[str, list[Offer]]
    ) -> bool:
        cluster = self._pods.cluster
        for binding in bindings:
            offers.rescind(cluster, hoard.pop(binding.node, ()))
        # What is free may all be held back for others' guarantees, until more comes back.
        while not line.within(cluster.allocator.allowance(queue.role)):
            if not hoard:
                self._pods.placer.undo(bindings)
                queue.park(line, "quota")
                return False
            offers.rescind(cluster, hoard.popitem()[1])
        return True
