"""A nomination with no known start lapses unless some of the work in its way ends."""

from collections.abc import Hashable, Iterable

from apportion.allocator.core.sharing.nodes import Nodes
from apportion.allocator.core.sharing.nominations import Nomination


def begin_waiting(nodes: Nodes, nomination: Nomination, now: int) -> None:
    nomination.in_way = {node: _running(nodes, node) for node in nomination.room}
    nomination.waits = nomination.patience.length
    nomination.lapses_at = now + nomination.waits


def note_progress(nodes: Nodes, nomination: Nomination, now: int) -> None:
    """Put off its lapse if any of the work that it waits for has ended."""
    for node, keys in nomination.in_way.items():
        if keys and len(left := keys & _running(nodes, node)) < len(keys):
            nomination.in_way[node], nomination.lapses_at = left, now + nomination.waits
            nomination.waited = True


def give_up(nodes: Nodes, nomination: Nomination, busy: Iterable[str]) -> None:
    """After a lapse, the next nomination waits twice as long and avoids the `busy` nodes."""
    patience = nomination.patience
    patience.length = max(patience.length, 2 * nomination.waits)
    for node in busy:
        if keys := _running(nodes, node) or frozenset(work.key for work in nodes.work(node)):
            patience.avoided[node] = keys


def _running(nodes: Nodes, node: str) -> frozenset[Hashable]:
    return frozenset(work.key for work in nodes.work(node) if work.offer is None)
