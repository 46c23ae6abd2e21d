"""The pass that places pods, and how it alternates with the cycle of offers."""

from collections.abc import Iterable
from functools import cache, partial

from apportion.allocator.core import Allocator, Cycle
from apportion.allocator.core.sharing.backoff import SECOND, Effort
from apportion.allocator.core.sharing.frameworks import FrameworkNominator
from apportion.allocator.core.sharing.nodes import Nodes
from apportion.allocator.core.sharing.nominating import Nominator
from apportion.allocator.core.sharing.nominations import Nominations
from apportion.allocator.core.sharing.planning import Planner
from apportion.allocator.core.sharing.protocols import Host, Placer, Predicates, QueueingHints
from apportion.allocator.core.sharing.queues import EquivalenceClass, Queue, Request, Unit, eased
from apportion.allocator.core.sharing.reclaiming import Reclaimer
from apportion.allocator.core.sharing.shares import Shares
from apportion.allocator.core.sharing.soonest import Forecast
from apportion.allocator.core.sharing.starting import Starter
from apportion.allocator.core.sharing.turns import Turns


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
        self._effort = effort = Effort()
        planner = Planner(placer, host, self.queues, predicates)
        self._forecast = forecast = Forecast(allocator, placer, nodes, nominations, shares, effort)
        parts = allocator, placer, host, nodes, nominations, shares
        reclaimer = Reclaimer(*parts, forecast)
        self._nominator = nominator = Nominator(*parts, forecast, reclaimer, planner)
        self._frameworks = FrameworkNominator(*parts, forecast, reclaimer, nominator)
        starter = Starter(*parts, planner, effort)
        self._turns = Turns(allocator, host, self.queues, nodes, nominations, nominator, starter, effort)
        self._version, self._news = 0, False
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
        self.due, self._news = self._is_active(), True
        if early_end:
            self._nominator.note_early_end()

    def ring(self) -> None:
        """The `deadline` has come."""
        self.due = self._is_active()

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
        self._effort.renew()
        busy = self._place(keep_for_frameworks=True)
        if busy and self.due and allocator.cycle_due:
            # Frameworks would gain by the break in a long pass, so they wait for it, but not for long.
            self._offers_wait_until = self._offers_wait_until or allocator.now + self._forecast.interval
            if allocator.now < self._offers_wait_until:
                return Cycle()
        self._offers_wait_until = None
        cycle = allocator.allocate()
        if cycle is not None and cycle.whole and self._is_active():
            self._frameworks.after_cycle()
            self._place(keep_for_frameworks=False)
        return cycle or (Cycle() if busy else None)

    def _place(self, keep_for_frameworks: bool) -> bool:
        """Pass over the queues until nothing more changes. Returns whether there was anything to do."""
        nodes, nominator, now, active = self.nodes, self._nominator, self._allocator.now, self._is_active()
        nodes.sync(books=active)
        ticked = self._allocator.cycle_due or not keep_for_frameworks
        again = active and (self.due or ticked or self._version != nodes.version)
        self.due, self.deadline = False, self.deadline if active else None
        if not again:
            return False
        self.shares.forget()
        news = self._news or self._version != nodes.version or (ticked and bool(self.shares.frameworks))
        if nominator.wake_at is not None and nominator.wake_at <= now:
            nominator.wake_at = None
        first = True
        while again and not self._effort.spent:
            nominator.note_changes(news)
            self._version = nodes.version
            again = self._pass(keep_for_frameworks, first)
            nodes.sync()
            again, first = again or self._version != nodes.version, False
        self.due = self._effort.spent
        self._news = news and self.due
        nominator.wake_by(now + SECOND if self.shares.behind else None)
        deadlines = (nominator.wake_at, *(each.review_at for each in self.nominations))
        self.deadline = min(filter(None, deadlines), default=None)
        return True

    def _pass(self, keep_for_frameworks: bool, first: bool) -> bool:
        """Returns whether a nominee has yet to be served."""
        for role in [role for role, queue in self.queues.items() if not (queue.classes or queue.asking)]:
            del self.queues[role]
        self._frameworks.review(contested=self._is_contested())
        waited, served = False, None
        while self._wake() != served and self.nominations.for_unit and not self._effort.spent:
            served = self.nodes.version
            waited = self._turns.serve_nominees(make_way=first)
        if keep_for_frameworks and self._is_contested():
            self._frameworks.nominate(pods_to_try=any(queue.awake for queue in self.queues.values()))
        self._turns.serve_queues()
        return waited

    def _is_active(self) -> bool:
        return self._is_contested() or bool(self.nominations)

    def _is_contested(self) -> bool:
        """Whether pods wait, or may have borrowed a guarantee that a framework wants."""
        if self.queues or not (self.shares.lends and self._host.priorities):
            return bool(self.queues)
        return any(guarantees for guarantees, _ in self._allocator.guarantees_and_limits().values())

    def _wake(self) -> int:
        """Wake the classes and nominees that the latest changes could help. Returns the nodes' version."""
        self.nodes.sync()
        hints, more_kept, self.nodes.more_kept = self._placer.queueing_hints(), self.nodes.more_kept, False
        helped = cache(partial(_could_help, hints))
        for queue in self.queues.values():
            for group in list(queue.parked):
                freed = self._has_quota_again(group) if group.shortfalls else _could_start(hints, group)
                if freed or (more_kept and group.may_backfill()):
                    queue.wake(group)
        for unit, nomination in self.nominations.for_unit.items() if hints or more_kept else ():
            nomination.elsewhere |= helped(unit.group) or (more_kept and unit.runtime is not None)
        return self.nodes.version

    def _has_quota_again(self, group: EquivalenceClass) -> bool:
        before, group.shortfalls = group.shortfalls, self.shares.shortfalls(group.claimant, group.needs)
        if group.shortfalls and not group.passed_over and eased(before, group.shortfalls):
            group.passed_over = True
            group.nominating.succeed()
        return not group.shortfalls


def _could_start(hints: QueueingHints | None, group: EquivalenceClass) -> bool:
    """On open room. A gang is not woken for less than it needs in all, unless it may add kept room."""
    enough = hints and (group.single or group.may_backfill() or hints.has_total_room_for(group.needs))
    return bool(enough) and _could_help(hints, group)


def _could_help(hints: QueueingHints | None, group: EquivalenceClass) -> bool:
    try:
        return hints is not None and any(map(hints.could_help, group.shapes))
    except Exception:  # A user's filter. Trying the pod will report it.
        return True
