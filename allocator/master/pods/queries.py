"""Listing, counting and watching pods."""

from collections.abc import Callable, Iterable

from apportion.allocator.master.access import Peer
from apportion.allocator.master.commands.checks import check_page
from apportion.allocator.master.pods.records import PodRecord
from apportion.allocator.master.pods.registry import STATES, Registry, check_user, may_see
from apportion.allocator.master.slices import Slices, chunks
from apportion.proto.durations import to_seconds
from apportion.proto.messages.pods import CountPods, GetPods, PodView, WatchPods, full_id

Standing = tuple[str, tuple[str, ...], int | None]
"""Of a pod that waits: a short reason, its nominated nodes, and its expected start."""
_VIEWS_AT_ONCE = 100


def page(
    registry: Registry, standing: Callable[[PodRecord], Standing], peer: Peer, query: GetPods
) -> Slices[list[PodView]]:
    check_user(peer.principal)
    check_page(query.limit)

    def wanted(pod: PodRecord) -> bool:
        spec = pod.template.spec
        return (
            query.state in (None, pod.state)
            and query.namespace in ("", spec.namespace)
            and query.node in ("", pod.node)
            and query.gang in ("", spec.gang)
            and may_see(peer.principal, pod.template.stored.principal, pod.role, query.role)
        )

    source: Iterable[list[PodRecord]] = registry.chunks(query.after)
    if query.ids:
        named = set(filter(None, map(registry.by_id.get, map(full_id, query.ids))))
        source = [sorted((pod for pod in named if pod.serial > query.after), key=lambda pod: pod.serial)]
    views: list[PodView] = []
    for some in source:
        for few in chunks(list(filter(wanted, some)), _VIEWS_AT_ONCE):
            views += [_view(pod, standing(pod) if pod.state == "pending" else ("", (), None)) for pod in few]
            if len(views) >= query.limit:
                return views[: query.limit]
            yield
        yield
    return views


def count(registry: Registry, peer: Peer, query: CountPods) -> dict[str, int]:
    check_user(peer.principal)
    seen = [counts for key, counts in registry.counts.items() if may_see(peer.principal, *key, query.role)]
    return {state: sum(counts[state] for counts in seen) for state in STATES}


def watch(registry: Registry, peer: Peer, command: WatchPods) -> None:
    check_user(peer.principal)
    if command.stop:
        registry.watchers.pop(peer, None)
    else:
        registry.watchers[peer] = command.role, frozenset(map(full_id, command.ids))


def _view(pod: PodRecord, standing: Standing) -> PodView:
    stored, spec, (reason, nominated, start) = pod.template.stored, pod.template.spec, standing
    times = (
        None if each is None else to_seconds(each)
        for each in (pod.bound_at, pod.running_at, pod.ended_at, start)
    )
    bound_at, running_at, ended_at, expected_start = times
    return PodView(
        pod.serial, pod.id, pod.role, pod.state, spec.resources, spec.priority, stored.policy, spec.gang,
        pod.node, pod.gpus, to_seconds(stored.submitted_at), bound_at, running_at, ended_at, pod.message,
        reason, nominated, expected_start, pod.evictions, spec.gang_min, pod.run, pod.exit_code, pod.signal,
    )  # fmt: skip
