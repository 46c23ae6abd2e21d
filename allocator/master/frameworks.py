"""A framework's life: subscribing, changing, losing its connection and leaving."""

from functools import partial
from typing import Literal

from msgspec.structs import replace

from apportion.allocator.master import checks, offers, tasks, updates
from apportion.allocator.master.access import Peer
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.records import Framework
from apportion.allocator.master.stored import StoredFramework, StoredRemoval
from apportion.proto import limits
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


def subscribe(cluster: Cluster, peer: Peer, command: Subscribe) -> str:
    spec, framework_id = command.framework, command.framework_id
    _check(cluster, peer, spec)
    if framework_id is None:
        framework_id = _new_id(cluster)
    check_id(framework_id, "framework id")
    if framework_id in cluster.removed_frameworks:
        raise Refusal(f"framework {quote(framework_id)} has been removed", "conflict")

    framework = cluster.frameworks.get(framework_id)
    if framework is None:
        framework = add(cluster, framework_id, spec, peer.principal.name, active=True)
    else:
        _take_over(cluster, peer, framework, spec)
    framework.peer = peer
    peer.framework_ids.add(framework_id)
    _save(cluster, framework)
    cluster.note("framework subscribed", framework=framework_id, name=spec.name, roles=spec.roles[:10])
    cluster.send(peer, Subscribed(framework_id))
    for task in framework.tasks.values():
        updates.send_first(cluster, framework, task)
    return framework_id


def add(cluster: Cluster, framework_id: str, spec: FrameworkSpec, principal: str, active: bool) -> Framework:
    cluster.allocator.add_framework(framework_id, spec, active)
    framework = cluster.frameworks[framework_id] = Framework(framework_id, spec, principal, cluster.now)
    return framework


def update(cluster: Cluster, framework: Framework, command: UpdateFramework) -> None:
    assert framework.peer is not None
    spec = command.framework
    _check(cluster, framework.peer, spec)
    kept = set(spec.roles)
    outstanding = cluster.allocator.offers_of(framework.id).values()
    offers.rescind(cluster, (offer for offer in outstanding if offer.role not in kept))
    cluster.allocator.update_framework(framework.id, spec)
    framework.spec = spec
    _save(cluster, framework)


def suppress(cluster: Cluster, framework: Framework, command: Suppress) -> None:
    _check_member(framework, command.roles)
    cluster.allocator.suppress(framework.id, command.roles)


def revive(cluster: Cluster, framework: Framework, command: Revive) -> None:
    _check_member(framework, command.roles)
    cluster.allocator.revive(framework.id, command.roles)


def tear_down(cluster: Cluster, framework: Framework, command: Teardown) -> None:
    _remove(cluster, framework, "torn_down", "the framework tore itself down")


def remove_by_operator(cluster: Cluster, peer: Peer, command: RemoveFramework) -> None:
    framework = cluster.framework(command.framework_id)
    _check_reach(peer, framework)
    _remove(cluster, framework, "removed", "an operator removed the framework")


def disconnect(cluster: Cluster, framework: Framework) -> None:
    _detach(cluster, framework)
    cluster.note("framework disconnected", framework=framework.id)
    await_failover(cluster, framework)


def await_failover(cluster: Cluster, framework: Framework, at_least: float = 0.0) -> None:
    seconds = min(max(framework.spec.failover_timeout, at_least), limits.SECONDS)
    give_up = partial(_remove, cluster, framework, "removed", "its failover timeout passed")
    framework.failover = cluster.after(seconds, give_up)


def _take_over(cluster: Cluster, peer: Peer, framework: Framework, spec: FrameworkSpec) -> None:
    peer.principal.check_owns(framework.principal, f"framework {quote(framework.id)}")
    if not framework.principal:
        _check_reach(peer, framework)
    if framework.peer is not None:
        farewell = Unsubscribed(framework.id, "failed_over", "the framework subscribed again elsewhere")
        cluster.send(framework.peer, farewell)
        _detach(cluster, framework)
    cluster.timers.cancel(framework.failover)
    cluster.allocator.update_framework(framework.id, spec)
    cluster.allocator.activate_framework(framework.id)
    framework.spec, framework.subscribed_at = spec, cluster.now
    framework.principal = peer.principal.name or framework.principal


def _detach(cluster: Cluster, framework: Framework) -> None:
    if framework.peer is not None:
        framework.peer.framework_ids.remove(framework.id)
        framework.peer = None
        cluster.allocator.deactivate_framework(framework.id)
        offers.discard_all(cluster, framework)


def _remove(
    cluster: Cluster, framework: Framework, reason: Literal["torn_down", "removed"], message: str
) -> None:
    cluster.send(framework.peer, Unsubscribed(framework.id, reason, message))
    _detach(cluster, framework)
    cluster.timers.cancel(framework.failover)
    for task in list(framework.tasks.values()):
        tasks.abandon(cluster, task)
    cluster.allocator.remove_framework(framework.id)
    del cluster.frameworks[framework.id]
    cluster.note("framework removed", framework=framework.id, why=message)

    cluster.store(f"framework/{framework.id}", None)
    cluster.store(f"removed-framework/{framework.id}", StoredRemoval((cluster.epoch, next(cluster.serials))))
    cluster.removed_frameworks[framework.id] = None
    if len(cluster.removed_frameworks) > limits.REMOVED_FRAMEWORKS:
        oldest = next(iter(cluster.removed_frameworks))
        del cluster.removed_frameworks[oldest]
        cluster.store(f"removed-framework/{oldest}", None)


def _save(cluster: Cluster, framework: Framework) -> None:
    if cluster.durable:
        spec = replace(framework.spec, suppressed_roles=())  # It says these again when it subscribes.
        cluster.store(f"framework/{framework.id}", StoredFramework(spec, framework.principal))


def _new_id(cluster: Cluster) -> str:
    while True:
        candidate = f"framework-{cluster.epoch}-{next(cluster.framework_serials):06d}"
        if candidate not in cluster.frameworks and candidate not in cluster.removed_frameworks:
            return candidate


def _check(cluster: Cluster, peer: Peer, spec: FrameworkSpec) -> None:
    checks.check_framework(spec)
    cluster.allocator.check_framework(spec)
    peer.principal.check_roles(spec.roles)


def _check_reach(peer: Peer, framework: Framework) -> None:
    peer.principal.check_roles(framework.spec.roles)
    peer.principal.check_roles(task.role for task in framework.tasks.values())


def _check_member(framework: Framework, roles: tuple[str, ...]) -> None:
    if roles and (foreign := set(roles).difference(framework.spec.roles)):
        raise Refusal(f"framework {quote(framework.id)} is not in role {quote(min(foreign))}")
