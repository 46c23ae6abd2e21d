"""Why a pod waits: in a few words for lists, and in full for `why`."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from operator import itemgetter

from msgspec.structs import replace

from apportion.allocator.core.sharing.amounts import fits
from apportion.allocator.core.sharing.nominations import Nomination
from apportion.allocator.core.sharing.queues import Unit
from apportion.allocator.core.sharing.shortfalls import Shortfall
from apportion.allocator.master.access import Principal
from apportion.allocator.master.pods.queries import Standing
from apportion.allocator.master.pods.records import ENDED, PodRecord
from apportion.allocator.master.pods.registry import Registry, may_see
from apportion.allocator.master.pods.running import Pods, nominee
from apportion.allocator.master.pods.waiting import members_needed
from apportion.allocator.master.slices import Slices
from apportion.proto.durations import to_seconds
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.pods import PodExplanation, full_id
from apportion.proto.messages.why import KeptRoom
from apportion.proto.names import is_within
from apportion.proto.resources.amounts import format_amount

_MOST_NOMINATIONS = 10
_NODES_NAMED = 16
_EXPLAINED_PER_PAGE = 20


def standing(pods: Pods, explained: dict[Hashable, str], pod: PodRecord) -> Standing:
    """`explained` keeps, for one page, the reasons that took a look at the nodes."""
    unit = pod.unit
    if unit and (nomination := pods.scheduler.nominations.for_unit.get(unit)):
        nodes = tuple(islice(nomination.room, _NODES_NAMED))
        more = f" and {len(nomination.room) - 1} more" * (len(nodes) > 1)
        return f"nominated to {nodes[0]}{more}", nodes, nomination.start
    return _hindrance(pods, pod) or (_short_reason(pods, unit, explained) if unit else ""), (), None


def _hindrance(pods: Pods, pod: PodRecord) -> str:
    """What keeps it from being tried at all."""
    if pods.cluster.agents.holding_back:
        return "nothing is placed until most agents are back after the restart"
    if pod.unit:
        asking = pods.scheduler.queues[pod.role].asking
        return pod.unit.group.problem or "slow predicates are at work for its role" * asking
    if pods.large_gangs.starting:
        return "its gang is starting" if pod.gang and pod in pod.gang.placed else "it waits for its turn"
    if (
        pod.gang
        and (minimum := pod.template.spec.gang_min)
        and members_needed(pod.gang) > len(pod.gang.waiting)
    ):
        present = minimum - members_needed(pod.gang) + len(pod.gang.waiting)
        return f"its gang has {present} of the {minimum} members that it needs"
    stopping = pod.gang and any(member.stop for member in pod.gang.placed)
    return "the rest of its gang is being evicted" if stopping else "it waits for its turn"


def _short_reason(pods: Pods, unit: Unit, explained: dict[Hashable, str]) -> str:
    group, nodes = unit.group, pods.scheduler.nodes
    shortfalls = pods.scheduler.shares.shortfalls(group.claimant, group.needs)
    for holder, name, _ in filter(itemgetter(0), shortfalls):
        return f"{holder} is at its limit of {name}"
    if group.awake:
        return "it waits for its turn"
    for node in islice(nodes.kept, _NODES_NAMED) if nodes.could_hold(group) else ():
        if fits(group.smallest, nodes.free(node).plain) and node in pods.scheduler.nominations.on:
            return f"room is kept for {_name(pods.scheduler.nominations.on[node][0])}"
    if shortfalls:
        return "the rest is guaranteed to other roles"
    if len(unit.pods) > 1:
        return f"its gang of {group.request.minimum} does not fit"
    if group not in explained and len(explained) < _EXPLAINED_PER_PAGE:
        with suppress(Exception):  # A user's own filter may fail, which `why` reports.
            explained[group] = pods.placer.explain(group.shapes[0]).rejections[0].text
    return explained.get(group, "no node takes it")


def _name(nomination: Nomination) -> str:
    return nominee(nomination.unit) if nomination.unit else f"framework {nomination.claimant.name}"


def was_tried(pods: Pods, pod: PodRecord) -> bool:
    if pod.unit is None:
        return pod.gang not in pods.waiting.changed
    return not (pod.unit.queued and pod.unit.group.awake)


def kind_of(pod: PodRecord) -> Hashable:
    """Equal for waiting pods that have the same explanation."""
    unit = pod.unit
    return unit.group if unit and unit.queued else unit or pod.gang, pod.template.shape, pod.message


def resolve(registry: Registry, principal: Principal, name: str) -> Slices[PodRecord]:
    """By id, or by a name that only one pod has."""
    namesakes: list[str] = []
    for some in registry.chunks() if "/" not in name and full_id(name) not in registry.by_id else ():
        alike = (pod for pod in some if pod.id.endswith("/" + name))
        namesakes += [pod.id for pod in alike if may_see(principal, pod.template.stored.principal, pod.role)]
        yield
    if len(namesakes) > 1:
        raise Refusal(
            f"several pods are called {quote(name)}; say which, as in {quote(namesakes[0])}", "conflict"
        )
    return registry.find(principal, namesakes[0] if namesakes else full_id(name))


def explain(pods: Pods, pod: PodRecord, vetoes: Mapping[str, str]) -> PodExplanation:
    if pod.state in ENDED:
        message = pod.state + (f": {pod.message}" if pod.message else "")
        return PodExplanation(pod.id, pod.state, pod.template.stored.policy, pod.node, 0, 0, [], [], message)
    pods.scheduler.nodes.sync()
    try:
        found = replace(
            pods.placer.explain(pod.template.shape, pod.binding, vetoes), id=pod.id, state=pod.state
        )
    except Exception as error:  # It may be a user's own.
        raise Refusal(f"the pod's policy failed: {type(error).__name__}: {error}", "unavailable") from None
    if pod.binding:
        return found
    reasons = [text for text in (pod.message, _hindrance(pods, pod)) if text not in found.message]
    if pod.unit:
        found = _with_sharing(pods, pod, pod.unit, found, reasons)
    return replace(found, message="; ".join([*reasons, found.message]))


def _with_sharing(
    pods: Pods, pod: PodRecord, unit: Unit, found: PodExplanation, reasons: list[str]
) -> PodExplanation:
    """Adds the limits and nominations that concern it, and puts them in words in `reasons`."""
    group, scheduler, allocator = unit.group, pods.scheduler, pods.cluster.allocator
    own = scheduler.nominations.for_unit.get(unit)
    shortfalls = scheduler.shares.shortfalls(group.claimant, group.needs, place=own.place if own else None)
    limits = allocator.binding_limits(pod.role, dict(group.needs))
    others = kept_room(each for each in _in_the_way(pods, pod, shortfalls) if each is not own)
    nomination = kept_room([own])[0] if own else None
    reasons += [each.text for each in limits] + [each.text for each in others[:3]]
    for holder, name, units in shortfalls[:1]:
        left, wanted = (
            format_amount(name, max(0, each)) for each in (group.needs[name] - units, group.needs[name])
        )
        cause = "" if holder else ", as the rest is guaranteed to other roles"
        reasons.append(f"quota lets role {pod.role} take {left} more {name}, and it needs {wanted}{cause}")
    if not (reasons or own) and group.awake and found.feasible:
        reasons.append("it waits for its turn")
    elif len(unit.pods) > 1 and not shortfalls:
        within = f" in one {group.request.topology}" * bool(group.request.topology)
        reasons.append(f"its gang of {group.request.minimum} does not fit as a whole{within}")
    short_of_room = len(unit.pods) > 1 or any(each.cause == "resources" for each in found.rejections)
    if short_of_room and (offers := allocator.offer_count()):
        reasons.append(f"what is on offer to frameworks ({offers} offers) is not free")
    return replace(found, limits=limits, nomination=nomination, nominations=others)


def _in_the_way(pods: Pods, pod: PodRecord, shortfalls: list[Shortfall]) -> Iterator[Nomination]:
    """Those that keep room which it could use, or quota which it lacks."""
    kept, nominations, shape = pods.scheduler.nodes.kept, pods.scheduler.nominations, pod.template.shape
    if kept:
        view = pods.placer.overlay()
        for node, amounts in kept.items():
            view.add_free(node, amounts)
        with_it, without = view.room(shape), pods.placer.room(shape)
        for node in kept:
            yield from nominations.on[node] if with_it.get(node, 0) > without.get(node, 0) else ()
    for holder, name, _ in shortfalls:
        yield from (
            each
            for each in nominations
            if name in each.size and (not holder or is_within(each.claimant.role, holder))
        )


def kept_room(nominations: Iterable[Nomination]) -> list[KeptRoom]:
    """The first few, once each."""
    found: dict[Nomination, KeptRoom] = {}
    for each in nominations:
        who, role, nodes = _name(each), each.claimant.role, len(each.room)
        where = next(iter(each.room)) if nodes == 1 else f"{nodes} nodes"
        text = f"room on {where} is kept for the nomination of {who} of role {role}"
        start = None if each.start is None else to_seconds(each.start)
        found[each] = KeptRoom(who.partition(" ")[2], role, nodes, text, start)
        if len(found) == _MOST_NOMINATIONS:
            break
    return list(found.values())
