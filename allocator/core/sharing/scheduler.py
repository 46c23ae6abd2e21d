"""The pass that places pods: nominees first, then frameworks' nominations, then each role in its turn."""

from collections.abc import Callable, Iterable, Iterator
from heapq import heapify, heappop, heapreplace

from apportion.allocator.core import Allocator, Cycle
from apportion.allocator.core.sharing.backoff import SECOND
from apportion.allocator.core.sharing.frameworks import FrameworkNominator
from apportion.allocator.core.sharing.nodes import Nodes
from apportion.allocator.core.sharing.nominating import Nominator
from apportion.allocator.core.sharing.nominations import Nomination, Nominations
from apportion.allocator.core.sharing.planning import Planner
from apportion.allocator.core.sharing.protocols import Host, Placer, Predicates, QueueingHints
from apportion.allocator.core.sharing.queues import EquivalenceClass, Queue, Rank, Request, Unit, eased
from apportion.allocator.core.sharing.reclaiming import Reclaimer
from apportion.allocator.core.sharing.shares import Shares
from apportion.allocator.core.sharing.soonest import Forecast
from apportion.allocator.core.sharing.starting import Starter

_VISITS_PER_STEP = 10_000
"""A pass stops after this much work and goes on at the next step, so that it holds nobody up."""
_VISITS_PER_TRY = 25
_LONGEST_RUN = 128


class Scheduler:
    """Decides which waiting pod or gang starts, which is nominated, and what is taken back for it."""

    def __init__(
        self,
        allocator: Allocator,
        placer: Placer,
        host: Host,
        predicates: Predicates | None,
        preemption: bool,
    ) -> None:
        self.due = False
        """Whether a pass is wanted now."""
        self.deadline: int | None = None
        """When one is wanted next, if nothing changes."""
        self.queues: dict[str, Queue] = {}
        self.nominations = nominations = Nominations(allocator)
        self.nodes = nodes = Nodes(allocator, placer, host, nominations)
        self.shares = shares = Shares(allocator, host, self.queues, nominations, nodes, preemption)
        self._allocator, self._placer, self._host = allocator, placer, host
        self._planner = Planner(placer, self.queues, predicates)
        self._forecast = forecast = Forecast(allocator, placer, nodes, nominations, shares)
        parts = allocator, placer, host, nodes, nominations, shares, forecast
        self._reclaimer = Reclaimer(*parts)
        self._nominator = Nominator(*parts, self._reclaimer, self._planner)
        self._frameworks = FrameworkNominator(*parts, self._reclaimer, self._nominator)
        self._starter = Starter(allocator, placer, host, nodes, nominations, shares, self._planner)
        self._stop_at = self._version = 0
        self._alone, self._run_length = False, 1
        """A role that alone wants a turn starts alike pods in runs, which grow while all of them fit."""
        self._offers_wait_until: int | None = None

    # What the master tells it

    def add(self, request: Request, units: Iterable[Unit]) -> EquivalenceClass:
        queue = self.queues.get(request.role) or self.queues.setdefault(request.role, Queue(request.role))
        self.notice()
        return queue.add(request, units)

    def remove(self, unit: Unit) -> None:
        if nomination := self.nominations.for_unit.get(unit):
            self.nominations.remove(nomination)
        self.queues[unit.group.request.role].remove(unit)
        self.notice()

    def retry(self, unit: Unit) -> None:
        """Slow predicates have answered about it, or may be asked again."""
        group = unit.group
        if nomination := self.nominations.for_unit.get(unit):
            nomination.touched = True
        group.nominating.succeed()
        group.preempting.succeed()
        self.queues[group.request.role].wake(group)
        self.notice()

    def notice(self, early_end: bool = False) -> None:
        """Something has changed that may concern waiting pods."""
        self.due = bool(self.queues)
        if early_end:
            self._nominator.note_early_end()

    def change_node(self, node: str) -> None:
        """It is new, or what was planned for it may no longer hold."""
        for nomination in list(self.nominations.on.get(node, ())):
            self._nominator.withdraw(nomination)
        self.nodes.add(node)
        self.notice()

    def remove_node(self, node: str) -> None:
        self.change_node(node)
        self.nodes.remove(node)

    # The pass

    def allocate(self) -> Cycle | None:
        """Place what can be placed, and run the cycle of offers if one is due. None if nothing was done."""
        allocator = self._allocator
        self._stop_at = self._forecast.visits + _VISITS_PER_STEP
        busy = self._place(keep_for_frameworks=True)
        if busy and self.due and allocator.cycle_due:
            # Frameworks would gain by the break in a long pass, so they wait for it, but not for long.
            self._offers_wait_until = self._offers_wait_until or allocator.now + self._forecast.interval
            if allocator.now < self._offers_wait_until:
                return Cycle()
        self._offers_wait_until = None
        cycle = allocator.allocate()
        if cycle is not None and cycle.whole and (self.queues or self.nominations):
            self._frameworks.after_cycle()
            self._place(keep_for_frameworks=False)
        return cycle or (Cycle() if busy else None)

    def _place(self, keep_for_frameworks: bool) -> bool:
        """Pass over the queues until nothing more changes. Returns whether there was anything to do."""
        nodes, nominator, now = self.nodes, self._nominator, self._allocator.now
        needed = self._contested() or bool(self.nominations)
        nodes.sync(books=needed)
        wanted = (
            self.due or self._version != nodes.version or self._allocator.cycle_due or not keep_for_frameworks
        )
        self.due = False
        if not needed:
            wanted, self.deadline = False, None
        if not wanted:
            return False
        nominator.changes += 1
        if nominator.wake_at is not None and nominator.wake_at <= now:
            nominator.wake_at = None
        self.shares.forget()
        while wanted and not self._tired():
            self._version = nodes.version
            self._pass(keep_for_frameworks)
            nodes.sync()
            wanted = self._version != nodes.version
        self.due = self._tired()
        nominator.wake_by(now + SECOND if self.shares.behind else None)
        deadlines = (nominator.wake_at, *(each.review_at for each in self.nominations))
        self.deadline = min(filter(None, deadlines), default=None)
        return True

    def _pass(self, keep_for_frameworks: bool) -> None:
        for role in [role for role, queue in self.queues.items() if not (queue.classes or queue.asking)]:
            del self.queues[role]
        self._frameworks.review(contested=self._contested())
        self._wake()
        if self.nominations:
            self._serve_nominees()
            self._wake()
        if keep_for_frameworks and self._contested():
            self._frameworks.nominate()
        self._serve_queues()

    def _contested(self) -> bool:
        """Whether pods wait, or may have borrowed a guarantee that a framework wants."""
        if self.queues or not (self.shares.lends and self._host.priorities):
            return bool(self.queues)
        return any(guarantees for guarantees, _ in self._allocator.guarantees_and_limits().values())

    def _tired(self) -> bool:
        return self._forecast.visits >= self._stop_at

    def _wake(self) -> None:
        """Wake the classes that the latest changes could help."""
        self.nodes.sync()
        hints, more_kept, self.nodes.more_kept = self._placer.queueing_hints(), self.nodes.more_kept, False
        for queue in self.queues.values():
            for group in [each for each in queue.parked if self._could_help(each, hints, more_kept)]:
                queue.wake(group)

    def _could_help(self, group: EquivalenceClass, hints: QueueingHints | None, more_kept: bool) -> bool:
        if more_kept and group.may_backfill():
            return True
        if group.shortfalls:
            before, group.shortfalls = group.shortfalls, self.shares.shortfalls(group.claimant, group.needs)
            if group.shortfalls and not group.passed_over and eased(before, group.shortfalls):
                group.passed_over = True
                group.nominating.succeed()
            return not group.shortfalls
        try:
            return hints is not None and any(map(hints.could_help, group.shapes))
        except Exception:  # A user's filter. Trying the pod will report it.
            return True

    def _serve_nominees(self) -> None:
        now = self._allocator.now
        failed: set[EquivalenceClass] = set()
        for nomination in sorted(self.nominations.for_unit.values(), key=lambda each: each.place):
            unit = nomination.unit
            if unit is None or self.nominations.for_unit.get(unit) is not nomination:
                continue
            if self._tired():
                return
            group, queue = unit.group, self.queues[unit.group.request.role]
            if queue.asking:
                nomination.review_at = max(nomination.review_at, now + SECOND)
                continue
            elsewhere = group.awake and group not in failed
            if nomination.touched or elsewhere or nomination.shortfalls:
                if self._guarded(unit, self._start, queue, unit, nomination):
                    continue
                if len(unit.pods) == 1:
                    failed.add(group)
            version = self._reclaimer.rescinded
            self._guarded(unit, self._nominator.review, nomination)
            if (
                version != self._reclaimer.rescinded
            ):  # Offers were rescinded, and what is left of them may serve others.
                self._wake()
                failed.clear()
                if self.nominations.for_unit.get(unit) is nomination:
                    self._guarded(unit, self._start, queue, unit, nomination)

    def _serve_queues(self) -> None:
        allocator = self._allocator
        waiting = [
            queue
            for queue in self.queues.values()
            if not queue.asking and (queue.awake or (queue.parked and self._nominator.could_act(queue, True)))
        ]
        self._alone = len(waiting) == 1
        for queue in waiting:
            allocator.set_waiting(queue.claimant.role, True)
        while not self._tired() and (role := allocator.first_queue()) is not None:
            queue = self.queues[role]
            queue.turn = queue.turn or self._turn(queue)
            if not next(queue.turn, False):
                queue.turn = None
                allocator.set_waiting(role, False)
        for queue in waiting if self._tired() else ():
            allocator.set_waiting(queue.claimant.role, False)

    def _turn(self, queue: Queue) -> Iterator[bool]:
        """By priority and age as far as the first nomination, and behind that shortest first."""
        for by_length in False, True:
            nominees = (each.unit.rank() for each in self.nominations.of.get(queue.claimant, ()) if each.unit)
            first_nominee = None if by_length else min(nominees, default=None)
            order = self._in_order(queue, by_length)
            while order and not queue.asking:
                rank, group = order[0][0], order[0][2]
                if (unit := group.first(by_length)) is None:
                    queue.park(heappop(order)[2])
                elif len(order) > 1 and unit.rank(by_length) != rank:
                    heapreplace(order, (unit.rank(by_length), id(group), group))
                elif first_nominee and first_nominee < unit.rank():
                    break
                else:
                    rivals = [each[0] for each in order[1:3]] + [first_nominee] * bool(first_nominee)
                    served = self._guarded(
                        unit, self._serve, queue, unit, by_length, min(rivals, default=None)
                    )
                    if not served:
                        heappop(order)
                    elif not by_length and unit in self.nominations.for_unit:
                        first_nominee = unit.rank()
                    yield True

    def _in_order(self, queue: Queue, by_length: bool) -> list[tuple[Rank, int, EquivalenceClass]]:
        """The classes that are awake, and the others if the role could nominate or evict for them."""
        groups = list(queue.awake)
        if queue.parked and self._nominator.could_act(queue, first=not by_length):
            groups += [group for group in queue.parked if self.nodes.could_hold(group)]
        order = []
        for group in groups:
            if unit := group.first(by_length):
                order.append((unit.rank(by_length), id(group), group))
            else:
                queue.park(group)
        heapify(order)
        return order

    def _serve(self, queue: Queue, unit: Unit, by_length: bool, rival: Rank | None) -> bool:
        """Start it, with any alike that come before the `rival`, or else nominate it."""
        group = unit.group
        if group.awake and self._starter.is_plain(group):
            most = self._run_length if self._alone else 1
            started = self._starter.start_plain(queue, group, group.run(by_length, rival, most))
            self._run_length = min(_LONGEST_RUN, 4 * most) if started == most else max(1, started)
            self._forecast.visits += _VISITS_PER_TRY * max(1, started)
            if started:
                return True
            queue.park(group)
        elif group.awake:
            if self._start(queue, unit):
                return True
            if queue.asking:
                return False
            if by_length or group.first(by_length=True) is unit:
                queue.park(group)
        return self._nominator.nominate(unit, first=not by_length) is not None

    def _start(self, queue: Queue, unit: Unit, nomination: Nomination | None = None) -> bool:
        started = self._starter.start(queue, unit, nomination)
        self._forecast.visits += _VISITS_PER_TRY * (unit.group.request.minimum if started else 1)
        return started

    def _guarded(self, unit: Unit, step: Callable[..., object], *arguments: object) -> object:
        try:
            return step(*arguments)
        except Exception as error:  # A user's own filter or score must not stop the daemon.
            unit.group.problem = f"its policy failed: {type(error).__name__}: {error}"
            self._host.report(unit, unit.group.problem)
            if nomination := self.nominations.for_unit.get(unit):
                self._nominator.withdraw(nomination)
            self.queues[unit.group.request.role].park(unit.group)
            return None
