"""Queueing hints at work: which parked classes and which nominees are worth another try."""

from apportion.allocator.core.sharing.handle import Handle
from apportion.allocator.core.sharing.protocols import QueueingHints
from apportion.allocator.core.sharing.queues import EquivalenceClass
from apportion.allocator.core.sharing.shortfalls import eased


class Waker:
    def __init__(self, handle: Handle) -> None:
        self._placer, self._queues, self._nodes = handle.placer, handle.queues, handle.nodes
        self._nominations, self._shares = handle.nominations, handle.shares

    def wake(self) -> int:
        """Wake the classes and nominees that the latest changes could help. Returns the nodes' version."""
        self._nodes.sync()
        hints, more_kept = self._placer.queueing_hints(), self._nodes.more_kept
        self._nodes.more_kept = False
        for queue in self._queues.values():
            for group in [*queue.parked, *queue.awake]:
                if group.awake and group.woken_by is None:
                    continue
                lacked_quota = bool(group.shortfalls)
                if (lacked_quota and self._has_quota_again(group)) or (more_kept and group.may_backfill()):
                    queue.wake(group)
                elif not lacked_quota and _could_start(hints, group):
                    queue.wake(group, hints)
        if hints is not None or more_kept:
            for unit, nomination in self._nominations.for_unit.items():
                if _could_help(hints, unit.group) or (more_kept and unit.runtime is not None):
                    nomination.elsewhere = True
        return self._nodes.version

    def _has_quota_again(self, group: EquivalenceClass) -> bool:
        before, group.shortfalls = group.shortfalls, self._shares.shortfalls(group.claimant, group.needs)
        if group.shortfalls and not group.passed_over and eased(before, group.shortfalls):
            group.passed_over = True
            group.nominating.succeed()
        return not group.shortfalls


def woke_in_vain(group: EquivalenceClass) -> bool:
    """Whether others have taken the open room that woke it, and it can use no other."""
    return not (group.woken_by is None or group.may_backfill() or _could_start(group.woken_by, group))


def _could_start(hints: QueueingHints | None, group: EquivalenceClass) -> bool:
    """On open room. A gang is not woken for less than it needs in all, unless it may add kept room."""
    if hints is None or not (group.single or group.may_backfill() or hints.has_total_room_for(group.needs)):
        return False
    return _could_help(hints, group)


def _could_help(hints: QueueingHints | None, group: EquivalenceClass) -> bool:
    if hints is None:
        return False
    try:
        for shape in group.shapes:
            if hints.could_help(shape):
                return True
    except Exception:  # A user's filter. Trying the pod will report it.
        return True
    return False
