"""Reserving, unreserving, and creating and destroying volumes."""

from collections.abc import Callable

from apportion.allocator.master import offers
from apportion.allocator.master.access import Peer, Principal
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.commands import agents
from apportion.allocator.master.records import Agent
from apportion.allocator.master.slices import Slices
from apportion.proto import limits
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.operations import Conversion, CreateVolumes, DestroyVolumes, Reserve, Unreserve
from apportion.proto.messages.operators import Operate
from apportion.proto.resources import Disk, Kind, Resources


def plan(operation: Conversion, total: Resources, principal: Principal) -> tuple[Resources, Resources]:
    """What the operation consumes, and what that becomes, on an agent with this total."""
    named = operation.resources
    if not named:
        raise Refusal("the operation names no resources")
    strip = _unreserved if isinstance(operation, Reserve | Unreserve) else _without_volume
    stripped = _mapped(named, strip)
    principal.check_roles(kind.role for kind in named.others if kind.role)
    if isinstance(operation, Unreserve | DestroyVolumes):
        return named, stripped
    if isinstance(operation, CreateVolumes):
        _check_volume_ids(named, total)
    for kind in named.others:
        maker = kind.disk.principal if kind.volume_id and kind.disk else kind.reservations[-1].principal
        principal.check_owns(maker, f"the name {quote(maker)}")
    _check_limits(total - stripped + named, named)
    return stripped, named


def between(before: Resources, after: Resources) -> tuple[Resources, Resources] | None:
    """The one conversion that turns an agent's total into another. A volume that changes size goes whole."""

    def changed(one: Resources, other: Resources) -> Resources:
        return one - other.where(
            lambda kind: not kind.indivisible or one.others.get(kind) == other.others[kind]
        )

    return None if before == after else (changed(before, after), changed(after, before))


def check_unused(cluster: Cluster, agent: Agent, volumes: Resources) -> None:
    for entry in volumes.entries():
        if cluster.allocator.volume_in_use(agent.id, Resources.of([entry])):
            raise Refusal(f"volume {quote(entry[0].volume_id)} is in use", "conflict")


def operate(cluster: Cluster, peer: Peer, command: Operate) -> Slices[None]:
    allocator = cluster.allocator
    agent = yield from agents.for_operator(cluster, command.agent_id)
    if agent.peer is None:
        raise Refusal(f"agent {quote(agent.id)} is not connected", "conflict")
    total = allocator.total_of(agent.id)
    consumed, converted = plan(command.operation, total, peer.principal)
    if consumed not in total:
        raise Refusal(f"agent {quote(agent.id)} does not have {quote(str(consumed))}", "conflict")
    if isinstance(command.operation, DestroyVolumes):
        check_unused(cluster, agent, consumed)
    outstanding = list(allocator.offers_on(agent.id))
    taken = cluster.pods.taken_on(agent)
    idle = allocator.free_on(agent.id) - taken + Resources.total(offer.resources for offer in outstanding)
    if consumed not in idle:
        raise Refusal(f"{quote(str(consumed - idle))} is in use on agent {quote(agent.id)}", "conflict")

    shared = consumed.where(lambda kind: kind.shared)
    for offer in outstanding:
        in_the_way = shared + (consumed - (allocator.free_on(agent.id) - taken))
        if in_the_way - offer.resources != in_the_way:
            offers.rescind(cluster, [offer])
    allocator.convert(agent.id, consumed, converted)
    cluster.agents.save(agent)


def _check_limits(total: Resources, named: Resources) -> None:
    """A conversion changes no amount, so only the number of kinds, and of ranges, can grow."""
    too_many = len(total.plain) + len(total.others) > limits.KINDS_OF_RESOURCE
    if too_many or any(kind.type != "SCALAR" for kind in named.others):
        Resources.checked(entry for entry in total.entries() if too_many or entry[0].type != "SCALAR")


def _mapped(resources: Resources, change: Callable[[Kind], Kind]) -> Resources:
    return Resources.of((change(kind), amount) for kind, amount in resources.entries())


def _unreserved(kind: Kind) -> Kind:
    if not (kind.reservations and kind.reservations[-1].dynamic):
        raise Refusal(f"{kind.name} has no dynamic reservation")
    if kind.volume_id:
        raise Refusal(f"the reservation of volume {quote(kind.volume_id)} cannot change while it exists")
    return kind._replace(reservations=kind.reservations[:-1])


def _without_volume(kind: Kind) -> Kind:
    if kind.disk is None or not kind.volume_id:
        raise Refusal(f"{kind.name} is not a persistent volume")
    return kind._replace(disk=Disk(*kind.disk[:2]) if kind.disk.source else None, shared=False)


def _check_volume_ids(volumes: Resources, total: Resources) -> None:
    ids = {kind.volume_id for kind in volumes.others}
    taken = {(kind.role, kind.volume_id) for kind in total.others if kind.disk and kind.disk.volume_id in ids}
    for kind in volumes.others:
        if (kind.role, kind.volume_id) in taken:
            raise Refusal(f"role {quote(kind.role)} already has a volume {quote(kind.volume_id)}", "conflict")
        taken.add((kind.role, kind.volume_id))
