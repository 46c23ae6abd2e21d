"""The pass that places pods, and how it alternates with the cycle of offers."""

from collections.abc import Iterable

from apportion.allocator.core import Cycle
from apportion.allocator.core.sharing.backoff import SECOND
from apportion.allocator.core.sharing.frameworks import FrameworkNominator
from apportion.allocator.core.sharing.handle import Handle
from apportion.allocator.core.sharing.nominating import Nominator
from apportion.allocator.core.sharing.queues import EquivalenceClass, Queue, Request, Unit
from apportion.allocator.core.sharing.reviewing import Reviewer
from apportion.allocator.core.sharing.turns import Turns
from apportion.allocator.core.sharing.waking import Waker
from apportion.proto.durations import to_nanos


class Scheduler:
    """Decides which waiting pod or gang starts, which is nominated, and what is taken back for it."""

    def __init__(self, handle: Handle) -> None:
        self.due = False
        """Whether a pass is wanted now."""
        self.deadline: int | None = None
        """When one is wanted next, if nothing changes."""
        self.queues, self.nominations = handle.queues, handle.nominations
        self.nodes, self.shares = handle.nodes, handle.shares
        self._allocator, self._host = handle.allocator, handle.host
        self._effort, self._retries = handle.effort, handle.retries
        nominator = Nominator(handle)
        self._reviewer = Reviewer(handle, nominator)
        self._turns = Turns(handle, nominator, self._reviewer)
        self._frameworks, self._waker = FrameworkNominator(handle), Waker(handle)
        self._version, self._changed = 0, False
        self._just_offered = False
        """From a cycle until the queues are next served. Pods may then take the room that it left."""
        self._offers_wait_until: int | None = None

    # What the master tells it

    def add(self, request: Request, units: Iterable[Unit]) -> EquivalenceClass:
        queue = self.queues.get(request.role) or self.queues.setdefault(request.role, Queue(request.role))
        self._retries.note_arrival()
        self.due = True
        if self._allocator.offer_count():  # They may be above a share now, and so be room to nominate to.
            self.notice()
        return queue.add(request, units)

    def remove(self, unit: Unit) -> None:
        if nomination := self.nominations.for_unit.get(unit):
            self.nominations.remove(nomination)
        self.queues[unit.group.request.role].remove([unit])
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
        self.due, self._changed = self._is_active(), True
        if early_end:
            self._reviewer.note_early_end()

    def ring(self) -> None:
        """The `deadline` has come."""
        self.due = self._is_active()

    def change_node(self, node: str) -> None:
        """It is new, or what was planned for it may no longer hold."""
        for nomination in list(self.nominations.on.get(node, ())):
            self.nominations.withdraw(nomination)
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
        busy = self._place()
        if busy and self.due and allocator.cycle_due:
            # Frameworks would gain by the break in a long pass, so they wait for it, but not for long.
            interval = to_nanos(allocator.rules.allocation_interval)
            self._offers_wait_until = self._offers_wait_until or allocator.now + interval
            if allocator.now < self._offers_wait_until:
                return Cycle()
        self._offers_wait_until = None
        if busy and allocator.cycle_due:
            self.nodes.sync()  # Kept room must be out of the offers, even if the pass was cut short.
        cycle = allocator.allocate()
        if cycle is not None and cycle.whole and self._is_active():
            self._frameworks.after_cycle()
            self._just_offered = True
            self._place()
        return cycle or (Cycle() if busy else None)

    def _place(self) -> bool:
        """Pass over the queues until nothing more changes. Returns whether there was anything to do."""
        nodes, retries, now, active = self.nodes, self._retries, self._allocator.now, self._is_active()
        if active:
            nodes.catch_up()
        else:
            nodes.sync(books=False)
            self._just_offered = False
        ticked, keep_for_frameworks = self._allocator.cycle_due or self._just_offered, not self._just_offered
        again = active and (self.due or ticked or self._version != nodes.version or self._effort.spent)
        self.due, self.deadline = False, self.deadline if active else None
        if not again:
            return False
        self.shares.forget()
        changed = self._changed or self._version != nodes.version or (ticked and bool(self.shares.frameworks))
        retries.note_time(now)
        first = True
        while again and not self._effort.spent:
            if changed:
                retries.note_event()
            self._version = nodes.version
            again = self._pass(keep_for_frameworks, first)
            nodes.sync()
            again, first = again or self._version != nodes.version, False
        self.due = self._effort.spent
        self._changed = changed and self.due
        retries.wake_by(now + SECOND if self.shares.behind else None)
        deadlines = [retries.wake_at, *[each.review_at for each in self.nominations]]
        self.deadline = min(filter(None, deadlines), default=None)
        return True

    def _pass(self, keep_for_frameworks: bool, first: bool) -> bool:
        """Returns whether a nominee has yet to be served."""
        for role in [role for role, queue in self.queues.items() if not (queue.classes or queue.asking)]:
            del self.queues[role]
        self._frameworks.review(contested=self._is_contested())
        if not self._is_active() or self._effort.spent:
            return False
        self._just_offered, waited, served = False, False, None
        while self._waker.wake() != served and self.nominations.for_unit and not self._effort.spent:
            served = self.nodes.version
            waited = self._turns.serve_nominees(make_way=first)
        if keep_for_frameworks and self._is_contested() and self.shares.frameworks:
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
