"""Killing and deleting pods, by name, by workload or in bulk."""

from collections.abc import Callable

from apportion.allocator.master.access import Peer, Principal
from apportion.allocator.master.pods.records import ENDED, PodRecord, StoredStop
from apportion.allocator.master.pods.registry import Registry, check_user, may_see
from apportion.allocator.master.pods.running import Pods
from apportion.allocator.master.slices import Slices, chunks
from apportion.allocator.master.state.intents import intending
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.pods import DeletePods, KillPods, full_id

_AT_ONCE = 200


def delete(pods: Pods, peer: Peer, command: DeletePods) -> Slices[int]:
    principal, registry = peer.principal, pods.registry
    check_user(principal)
    if command.all == bool(command.ids or command.workloads):
        raise Refusal("give either the ids of the pods to delete, or `all`")
    if not command.all and (command.role or command.namespace):
        raise Refusal("`role` and `namespace` go with `all`")

    def among_all(pod: PodRecord) -> bool:
        owner, spec = pod.template.stored.principal, pod.template.spec
        mine = principal.owns(owner) and may_see(principal, owner, pod.role, command.role)
        return mine and command.namespace in ("", spec.namespace) and not spec.external

    doomed = yield from _named(registry, principal, command.ids)
    if command.all:
        doomed = yield from _select(registry, among_all)
    elif command.workloads:
        doomed += yield from _of_workloads(registry, principal, command.workloads)
    return (yield from _stop_all(pods, peer, doomed, forget=True))


def kill(pods: Pods, peer: Peer, command: KillPods) -> Slices[int]:
    check_user(peer.principal)
    doomed = yield from _named(pods.registry, peer.principal, command.ids)
    live = [pod for pod in doomed if pod.state not in ENDED]
    return (yield from _stop_all(pods, peer, live, forget=False))


def _named(registry: Registry, principal: Principal, ids: tuple[str, ...]) -> Slices[list[PodRecord]]:
    found: list[PodRecord] = []
    for some in chunks(ids):
        found += [registry.find(principal, full_id(pod_id)) for pod_id in some]
        yield
    return found


def _select(registry: Registry, wanted: Callable[[PodRecord], bool]) -> Slices[list[PodRecord]]:
    found: list[PodRecord] = []
    for some in registry.chunks():
        found += filter(wanted, some)
        yield
    return found


def _of_workloads(
    registry: Registry, principal: Principal, names: tuple[str, ...]
) -> Slices[list[PodRecord]]:
    """A pod of exactly that name, or else the pods of a workload, a gang or a set of replicas."""
    found = yield from _named(
        registry, principal, tuple(name for name in names if full_id(name) in registry.by_id)
    )
    matches = {name: list[PodRecord]() for name in names if full_id(name) not in registry.by_id}
    by_spelling = {name.lower(): pods for name, pods in matches.items()}

    def note(pod: PodRecord) -> bool:
        spec = pod.template.spec
        own = {spec.controller, spec.controller.partition("/")[2], spec.gang, spec.name} - {""}
        spellings = {f"{spec.namespace}/{name}" for name in own} | (
            own if spec.namespace == "default" else set()
        )
        if may_see(principal, pod.template.stored.principal, pod.role):
            for spelling in by_spelling.keys() & set(map(str.lower, spellings)):
                by_spelling[spelling].append(pod)
        return False

    if matches:
        yield from _select(registry, note)
    for name in matches:
        members = by_spelling[name.lower()]
        if not members:
            raise Refusal(f"there is no pod {quote(full_id(name))}, and no workload of that name", "unknown")
        kinds = sorted({pod.template.spec.controller for pod in members} - {""})
        if len(kinds) > 1 and not all(pod.gang for pod in members):
            raise Refusal(
                f"{quote(name)} could be {' or '.join(map(quote, kinds[:3]))}: say which", "conflict"
            )
        found += members
    return found


def _stop_all(pods: Pods, peer: Peer, doomed: list[PodRecord], forget: bool) -> Slices[int]:
    doomed = list(dict.fromkeys(doomed))
    for pod in doomed:
        if pod.template.mirror:
            raise Refusal(f"pod {quote(pod.id)} is mirrored: delete it in its own cluster", "conflict")
    if doomed:
        who = {"principal": peer.principal.name, "peer": peer.name}
        pods.cluster.note(
            "delete_pods" if forget else "kill_pods", count=len(doomed), first=doomed[0].id, **who
        )
    with intending(pods.cluster, "pod-stop", StoredStop([pod.serial for pod in doomed], forget)):
        yield from stop_each(pods, doomed, forget)
    return len(doomed)


def stop_each(pods: Pods, doomed: list[PodRecord], forget: bool) -> Slices[None]:
    # Those that wait go first, so that none of them takes the room of another.
    for some in chunks(sorted(doomed, key=lambda pod: pod.binding is not None), _AT_ONCE):
        for pod in some:
            if pods.registry.by_id.get(pod.id) is pod:
                _stop(pods, pod, forget)
        yield


def _stop(pods: Pods, pod: PodRecord, forget: bool) -> None:
    pod.deleting |= forget
    if pod.state in ENDED:
        if forget:
            pods.registry.forget(pod)
    elif pod.binding:
        pod.message = ""
        pods.stop(pod, "killed")
    else:
        # A gang without a minimum can never start without one of its members.
        whole = pod.gang is not None and pod.template.spec.gang_min is None and pod in pod.gang.waiting
        for member in list(pod.gang.waiting) if pod.gang and whole else [pod]:
            pods.waiting.remove(member)
            why = "" if member is pod else f"{pod.id}, of its gang, was {'deleted' if forget else 'killed'}"
            pods.registry.end(member, "killed", why)
