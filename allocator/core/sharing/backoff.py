"""How long to go on: with a pass, with searches that fail, and with waiting for a node to drain."""

from collections.abc import Hashable, Iterable

from apportion.allocator.core.sharing.protocols import Work

SECOND = 10**9
FIRST_PATIENCE = 60 * SECOND
_FREE_FAILURES = 3
_LONGEST_BACKOFF = 10 * SECOND


class Effort:
    """A count of the work done, in visits to a node or a pod. A pass stops at its limit, to go on later."""

    PER_TRY = 25
    _PER_STEP = 10_000

    def __init__(self) -> None:
        self.visits = self._limit = 0

    @property
    def spent(self) -> bool:
        return self.visits >= self._limit

    @property
    def left(self) -> int:
        return max(0, self._limit - self.visits)

    def renew(self) -> None:
        self._limit = self.visits + self._PER_STEP


class Backoff:
    """A costly search that failed is not repeated until something has changed, and ever less often."""

    def __init__(self) -> None:
        self.failures = self.until = 0
        self.changes = -1
        """How many changes there had been at the last failure."""

    def fail(self, changes: int, now: int) -> None:
        self.failures, self.changes = self.failures + 1, changes
        if (doublings := self.failures - _FREE_FAILURES) > 0:
            self.until = now + min(_LONGEST_BACKOFF, SECOND << min(doublings - 1, 8))

    def succeed(self) -> None:
        self.failures, self.changes, self.until = 0, -1, 0


class Retries:
    """Counts the changes that make a search worth repeating, and knows when the next one is due."""

    def __init__(self) -> None:
        self.changes = 0
        """Goes up with whatever could give a search another result."""
        self.events = 0
        """The same for victims. Arrivals count and lapses do not, so evictions come to an end."""
        self.early_ends = 0
        """Pods that have ended before their time."""
        self.wake_at: int | None = None
        """When a search that was put off may be made."""

    def note_event(self) -> None:
        self.changes += 1
        self.events += 1

    def note_arrival(self) -> None:
        """It shifts the shares, but makes no room."""
        self.events += 1

    def note_withdrawal(self) -> None:
        self.changes += 1

    def note_early_end(self) -> None:
        self.early_ends += 1

    def note_time(self, now: int) -> None:
        if self.wake_at is not None and self.wake_at <= now:
            self.wake_at = None

    def wake_by(self, time: int | None) -> None:
        if time is not None and (self.wake_at is None or time < self.wake_at):
            self.wake_at = time

    def may_search(self, backoff: Backoff, changes: int, now: int) -> bool:
        if backoff.changes == changes:
            return False
        if now < backoff.until:
            self.wake_by(backoff.until)
        return now >= backoff.until


class Patience:
    """What lapsed nominations have taught, for an equivalence class or a framework."""

    def __init__(self) -> None:
        self.length = FIRST_PATIENCE
        """How long its next nomination waits for something to end."""
        self.avoided: dict[str, frozenset[Hashable]] = {}
        """By node, the work that would not end."""

    def avoids(self, node: str, work: Iterable[Work]) -> bool:
        if node in self.avoided and not self.avoided[node] <= {each.key for each in work}:
            del self.avoided[node]
        return node in self.avoided
