"""A framework's life: subscribing, changing, losing its connection and leaving."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

from apportion.allocator.master import offers
from apportion.allocator.master.access import Peer
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.commands import checks
from apportion.allocator.master.records import Framework
from apportion.allocator.master.slices import CHUNK, Locked, Slices, chunks
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.frameworks import (
    FrameworkSpec,
    Revive,
    Subscribe,
    Subscribed,
    Suppress,
    Teardown,
    Unsubscribed,
    UpdateFramework,
)
from apportion.proto.messages.operators import RemoveFramework
from apportion.proto.names import check_id


def subscribed_on(cluster: Cluster, peer: Peer, framework_id: str) -> Framework:
    framework = cluster.framework(framework_id)
    if framework.peer is not peer:
        peer.principal.check_owns(framework.principal, f"framework {quote(framework_id)}")
        raise Refusal(f"framework {quote(framework_id)} is not subscribed on this connection", "disconnected")
    return framework


def subscribe(cluster: Cluster, peer: Peer, command: Subscribe) -> str | Slices[str]:
    if command.framework_id is None:
        checks.check_framework(command.framework)  # The core checks the rest as it adds it.
        peer.principal.check_roles(command.framework.roles)
        return _add(cluster, peer, command.framework, cluster.frameworks.new_id(), unproven=False)
    _check(cluster, peer, command.framework)
    check_id(command.framework_id, "framework id")
    return _subscribe_by_id(cluster, peer, command.framework, command.framework_id)


def update(cluster: Cluster, framework: Framework, command: UpdateFramework) -> Slices[None]:
    assert framework.peer is not None
    _check(cluster, framework.peer, command.framework)
    with Locked(framework):
        if dropped := set(framework.spec.roles).difference(command.framework.roles):
            outstanding = cluster.allocator.offers_of(framework.id).values()
            stray = [offer.id for offer in outstanding if offer.role in dropped]
            if len(stray) > CHUNK:  # So that it is offered no more of them between slices.
                cluster.allocator.suppress(framework.id, sorted(dropped))
            yield from rescind(cluster, framework, stray)
        cluster.frameworks.update(framework, command.framework)


def rescind(cluster: Cluster, framework: Framework, offer_ids: Sequence[int]) -> Slices[None]:
    """Those of these offers that are still outstanding when their turn comes."""
    for number, chunk in enumerate(chunks(offer_ids)):
        if number:
            yield
        if not framework.removed:
            offers.rescind(cluster, offers.live(cluster, framework.id, chunk))


def suppress(cluster: Cluster, framework: Framework, command: Suppress) -> None:
    _check_member(framework, command.roles)
    cluster.allocator.suppress(framework.id, command.roles)


def revive(cluster: Cluster, framework: Framework, command: Revive) -> None:
    _check_member(framework, command.roles)
    cluster.allocator.revive(framework.id, command.roles)


def tear_down(cluster: Cluster, framework: Framework, command: Teardown) -> Slices[None]:
    return remove(cluster, framework, "torn_down", "the framework tore itself down")


def remove_by_operator(cluster: Cluster, peer: Peer, command: RemoveFramework) -> Slices[None]:
    while cluster.framework(command.framework_id).locked:
        yield
    framework = cluster.framework(command.framework_id)
    _check_reach(peer, framework)
    yield from remove(cluster, framework, "removed", "an operator removed the framework")


def disconnect(cluster: Cluster, framework: Framework, peer: Peer) -> Slices[None]:
    """Its connection has ended, unless it has moved to another by now."""
    while framework.locked:
        yield
    if framework.peer is not peer:
        return
    cluster.note("framework disconnected", framework=framework.id)
    with Locked(framework):
        yield from _detach(cluster, framework)
    await_failover(cluster, framework)


def await_failover(cluster: Cluster, framework: Framework, at_least: float = 0.0) -> None:
    seconds = max(framework.spec.failover_timeout, at_least)
    cluster.frameworks.await_failover(framework, seconds, partial(_time_out, cluster, framework))


def remove(
    cluster: Cluster,
    framework: Framework,
    reason: Literal["torn_down", "removed"],
    message: str,
    *,
    retire_id: bool = True,
) -> Slices[None]:
    """The framework must not be locked."""
    with Locked(framework):
        cluster.send(framework.peer, Unsubscribed(framework.id, reason, message))
        cluster.frameworks.begin_removal(framework, retire_id=retire_id)
        yield from _detach(cluster, framework)
        for task in [*framework.tasks.values(), *framework.unreachable.values()]:
            cluster.tasks.abandon(task)
            yield
        for operation_id in list(framework.operations):
            cluster.updates.forget_operation(framework, operation_id)
            yield
        cluster.frameworks.finish_removal(framework)
    cluster.note("framework removed", framework=framework.id, why=message)


def _add(cluster: Cluster, peer: Peer, spec: FrameworkSpec, framework_id: str, unproven: bool) -> str:
    _greet(cluster, cluster.frameworks.add(framework_id, spec, peer.principal.name, peer, unproven))
    return framework_id


def _greet(cluster: Cluster, framework: Framework) -> None:
    spec = framework.spec
    cluster.note("framework subscribed", framework=framework.id, name=spec.name, roles=spec.roles[:10])
    cluster.send(framework.peer, Subscribed(framework.id))


def _subscribe_by_id(cluster: Cluster, peer: Peer, spec: FrameworkSpec, framework_id: str) -> Slices[str]:
    with cluster.frameworks.arrivals.arriving() as number:
        while (framework := cluster.frameworks.get(framework_id)) is not None and framework.locked:
            yield
        if framework_id in cluster.frameworks.removed:
            raise Refusal(f"framework {quote(framework_id)} has been removed", "conflict")
        if framework is None:
            return _add(cluster, peer, spec, framework_id, unproven=True)
        peer.principal.check_owns(framework.principal, f"framework {quote(framework_id)}")
        if not framework.principal:
            _check_reach(peer, framework)
        if not cluster.frameworks.arrivals.take(framework_id, number):
            raise Refusal(f"framework {quote(framework_id)} has since subscribed elsewhere", "conflict")

    with Locked(framework):
        farewell = Unsubscribed(framework_id, "failed_over", "the framework subscribed again elsewhere")
        cluster.send(framework.peer, farewell)
        yield from _detach(cluster, framework)
        cluster.frameworks.reconnect(framework, peer, spec)
        _greet(cluster, framework)
        for task in list(framework.tasks.values()):
            if task.unacknowledged and framework.tasks.get(task.spec.task_id) is task:
                cluster.updates.send_first(framework, task)
            yield
        for update, _ in list(framework.operations.values()):
            cluster.updates.send_operation(framework, update)
            yield
    return framework_id


def _detach(cluster: Cluster, framework: Framework) -> Slices[None]:
    """Take its offers back in silence, since its stream has ended."""
    cluster.frameworks.disconnect(framework)
    for chunk in list(chunks(list(cluster.allocator.offers_of(framework.id))))[:-1]:
        cluster.allocator.rescind(offers.live(cluster, framework.id, chunk))
        yield
    offers.discard_all(cluster, framework)


def _time_out(cluster: Cluster, framework: Framework) -> None:
    def remove_unless_back() -> Slices[None]:
        while framework.locked:
            yield
        if framework.failover is timer and not framework.removed:
            yield from remove(cluster, framework, "removed", "its failover timeout passed")

    timer = framework.failover
    cluster.defer(remove_unless_back())


def _check(cluster: Cluster, peer: Peer, spec: FrameworkSpec) -> None:
    checks.check_framework(spec)
    cluster.allocator.check_framework(spec)
    peer.principal.check_roles(spec.roles)


def _check_reach(peer: Peer, framework: Framework) -> None:
    if peer.principal.roles is not None:
        peer.principal.check_roles(framework.spec.roles)
        peer.principal.check_roles(dict.fromkeys(task.role for task in framework.tasks.values()))


def _check_member(framework: Framework, roles: tuple[str, ...]) -> None:
    if roles and (foreign := set(roles).difference(framework.spec.roles)):
        raise Refusal(f"framework {quote(framework.id)} is not in role {quote(min(foreign))}")
