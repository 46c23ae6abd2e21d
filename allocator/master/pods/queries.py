"""Listing, counting, watching and explaining pods."""

from collections.abc import Iterable
from itertools import islice

from msgspec.structs import replace

from apportion.allocator.master.access import Peer
from apportion.allocator.master.pods.pods import Pods
from apportion.allocator.master.pods.records import ENDED, PodRecord
from apportion.allocator.master.pods.roster import STATES, may_see
from apportion.allocator.master.pods.submitting import find
from apportion.allocator.master.pods.vetting import Vetting
from apportion.allocator.master.queries import check_page
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.pods import (
    CountPods,
    GetPods,
    GetPolicies,
    PodExplanation,
    PodView,
    WatchPods,
    WhyPod,
    full_id,
)
from apportion.proto.resources.amounts import format_amount


def page(pods: Pods, peer: Peer, query: GetPods) -> list[PodView]:
    _check_reader(peer)
    check_page(query.limit)
    roster = pods.roster
    serials: Iterable[int] = roster.by_serial.irange(query.after, inclusive=(False, True))
    if query.ids:
        named = filter(None, map(roster.by_id.get, map(full_id, query.ids)))
        serials = sorted({pod.serial for pod in named if pod.serial > query.after})
    found = (
        pod
        for pod in map(roster.by_serial.__getitem__, serials)
        if query.state in (None, pod.state)
        and query.namespace in ("", pod.template.spec.namespace)
        and may_see(peer.principal, pod.template.principal, pod.template.role, query.role)
    )
    return [pod.view() for pod in islice(found, query.limit)]


def count(pods: Pods, peer: Peer, query: CountPods) -> dict[str, int]:
    _check_reader(peer)
    seen = [counts for key, counts in pods.roster.counts.items() if may_see(peer.principal, *key, query.role)]
    return {state: sum(counts[state] for counts in seen) for state in STATES}


def policies(pods: Pods, peer: Peer, query: GetPolicies) -> list[str]:
    _check_reader(peer)
    return list(dict.fromkeys((pods.placer.policy, *pods.placer.policies)))


def watch(pods: Pods, peer: Peer, command: WatchPods) -> None:
    _check_reader(peer)
    if command.stop:
        pods.roster.watchers.pop(peer, None)
    else:
        pods.roster.watchers[peer] = command.role


def why(vetting: Vetting | None, pods: Pods, peer: Peer, query: WhyPod) -> PodExplanation:
    _check_reader(peer)
    pod = find(pods, peer.principal, _resolve(pods, peer, query.id))
    if pod.state in ENDED:
        message = pod.state + (f": {pod.message}" if pod.message else "")
        return PodExplanation(pod.id, pod.state, pod.template.policy, pod.node, 0, 0, [], [], message)
    pods.catch_up()
    try:
        found = pods.placer.explain(pod.template.shape, pod.binding, vetting.vetoes(pod) if vetting else {})
    except Exception as error:  # It may be a user's own.
        raise Refusal(f"the pod's policy failed: {type(error).__name__}: {error}", "unavailable") from None
    message = "; ".join([*_waiting_for(pods, pod, found), found.message])
    return replace(found, id=pod.id, state=pod.state, message=message)


def _check_reader(peer: Peer) -> None:
    if "operator" not in peer.principal.may:
        peer.principal.check_part("framework")


def _resolve(pods: Pods, peer: Peer, name: str) -> str:
    if "/" in name or full_id(name) in pods.roster.by_id:
        return full_id(name)
    suffix = "/" + name
    namesakes = [
        pod_id
        for pod_id, pod in pods.roster.by_id.items()
        if pod_id.endswith(suffix) and may_see(peer.principal, pod.template.principal, pod.template.role)
    ]
    if len(namesakes) > 1:
        raise Refusal(
            f"several pods are called {quote(name)}; say which, as in {quote(namesakes[0])}", "conflict"
        )
    return namesakes[0] if namesakes else name


def _waiting_for(pods: Pods, pod: PodRecord, found: PodExplanation) -> Iterable[str]:
    """What keeps a pod waiting, apart from the nodes."""
    line, role, allocator = pod.line, pod.template.role, pods.cluster.allocator
    if line is None:
        return
    allowance = allocator.allowance(role) or {}
    if short := [name for name, units in line.requests.items() if units > allowance.get(name, units)]:
        left, wanted = (
            format_amount(short[0], max(0, each[short[0]])) for each in (allowance, line.requests)
        )
        yield f"quota lets role {role} take {left} more {short[0]}, and it needs {wanted}"
    elif line.note:
        if line.note not in found.message:
            yield line.note
    elif pods.cluster.hold_back_above is not None:
        yield "nothing is placed until most agents are back after the restart"
    elif line.cause is None and found.feasible:
        yield (
            "slow predicates are at work for its role"
            if pods.queues[role].asking
            else "it waits for its turn"
        )
    elif len(line.first()) > 1:
        yield f"its gang of {len(line.first())} does not fit as a whole"
    if any(each.cause == "resources" for each in found.rejections) and (offers := allocator.offer_count()):
        yield f"what is on offer to frameworks ({offers} offers) is not free"
