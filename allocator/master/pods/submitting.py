"""Pods coming in, and being deleted."""

from collections.abc import Iterable

from apportion.allocator.master import tasks
from apportion.allocator.master.access import Peer, Principal
from apportion.allocator.master.pods import storage
from apportion.allocator.master.pods.placer import Shape
from apportion.allocator.master.pods.pods import Pods
from apportion.allocator.master.pods.queues import Unit
from apportion.allocator.master.pods.records import ENDED, PodRecord, StoredTemplate
from apportion.allocator.master.pods.roster import may_see
from apportion.proto import limits
from apportion.proto.errors import Refusal, quote
from apportion.proto.kube.checks import check_pod
from apportion.proto.messages.pods import DeletePods, Pod, SubmitPods, full_id
from apportion.proto.names import check_role, is_within


def submit(pods: Pods, peer: Peer, command: SubmitPods) -> int:
    principal, role = peer.principal, command.role
    check_role(role)
    if command.pods or not command.storage:
        principal.check_part("framework")
        principal.check_roles([role])
    shapes = [_checked_shape(pods, principal, pod, command.policy) for pod in command.pods]
    total = sum(1 if pod.replicas is None else pod.replicas for pod in command.pods)
    if total and pods.roster.pending() + total > limits.PENDING_PODS:
        raise Refusal(f"{total} more pods would pass the limit of {limits.PENDING_PODS} pending", "limit")
    ids = [pod.ids() for pod in command.pods]
    replaced = _check_ids(pods, principal, ids, total)
    if command.storage:
        storage.add(pods, principal, command.storage)

    for pod in replaced:
        pods.roster.forget(pod)
    policy, submission = command.policy or pods.placer.policy, next(pods.roster.serials)
    records: list[PodRecord] = []
    for spec, shape, own_ids in zip(command.pods, shapes, ids, strict=True):
        stored = StoredTemplate(
            spec, role, principal.name, spec.policy or policy, pods.cluster.now, submission
        )
        if own_ids:
            records += enrol(pods, stored, shape, own_ids)
    if records:
        pods.enqueue(into_units(records), role)
        pods.cluster.allocator.trigger()
        pods.newly_submitted = True
    return total


def enrol(pods: Pods, stored: StoredTemplate, shape: Shape, ids: list[str]) -> list[PodRecord]:
    roster = pods.roster
    template = roster.template(next(roster.serials), stored, shape)
    if pods.cluster.durable:
        pods.cluster.store(f"pod-template/{template.serial}", stored)
    pods.placer.submitted(shape, len(ids))
    records = [PodRecord(next(roster.serials), pod_id, template) for pod_id in ids]
    for pod in records:
        roster.add(pod)
        roster.save(pod)
    return records


def into_units(records: Iterable[PodRecord]) -> list[Unit]:
    units: list[Unit] = []
    gangs: dict[tuple[int, str], list[PodRecord]] = {}
    for pod in records:
        spec = pod.template.spec
        if spec.gang:
            gangs.setdefault((pod.template.submission, spec.gang), []).append(pod)
        else:
            units.append((pod,))
    if gangs:
        units = sorted([*units, *map(tuple, gangs.values())], key=lambda unit: unit[0].serial)
    return units


def delete(pods: Pods, peer: Peer, command: DeletePods) -> int:
    principal = peer.principal
    if "operator" not in principal.may:
        principal.check_part("framework")
    if command.all == bool(command.ids):
        raise Refusal("give either the ids of the pods to delete, or `all`")
    if not command.all and (command.role or command.namespace):
        raise Refusal("`role` and `namespace` go with `all`")
    if command.all:
        doomed = [pod for pod in pods.roster.by_serial.values() if _among(pod, principal, command)]
    else:
        doomed = [find(pods, principal, pod_id) for pod_id in dict.fromkeys(map(full_id, command.ids))]
    for pod in doomed:
        if pod.id in pods.roster.by_id:
            _delete(pods, pod)
    return len(doomed)


def find(pods: Pods, principal: Principal, pod_id: str) -> PodRecord:
    pod = pods.roster.by_id.get(pod_id)
    if pod is None:
        raise Refusal(f"there is no pod {quote(pod_id)}", "unknown")
    if not may_see(principal, pod.template.principal, pod.template.role):
        raise Refusal(f"pod {quote(pod_id)} belongs to another principal", "forbidden")
    return pod


def _checked_shape(pods: Pods, principal: Principal, pod: Pod, policy: str) -> Shape:
    try:
        check_pod(pod)
        if pod.claims and (problem := storage.trespass(pods, principal.name, pod)):
            raise Refusal(problem, "forbidden")
        return pods.placer.shape(pod, policy)
    except Refusal as refusal:
        code = "invalid" if refusal.code == "unknown" else refusal.code
        raise Refusal(f"pod {quote(pod.id)}: {refusal}", code) from None


def _check_ids(pods: Pods, principal: Principal, ids: list[list[str]], total: int) -> list[PodRecord]:
    """Returns the pods that have ended and whose names are taken over."""
    flat = [pod_id for some in ids for pod_id in some]
    if len(set(flat)) < total:
        ordered = sorted(flat)
        twice = next(pod_id for index, pod_id in enumerate(ordered) if ordered[index + 1] == pod_id)
        raise Refusal(f"pod {quote(twice)} is given twice")
    known = pods.roster.by_id
    replaced = [known[pod_id] for pod_id in flat if pod_id in known]
    for pod in replaced:
        principal.check_owns(pod.template.principal, f"pod {quote(pod.id)}")
        if pod.state not in ENDED:
            state = "still being deleted" if pod.deleting else pod.state
            raise Refusal(f"pod {quote(pod.id)} already exists, and is {state}", "conflict")
    return replaced


def _among(pod: PodRecord, principal: Principal, command: DeletePods) -> bool:
    template = pod.template
    return (
        principal.owns(template.principal)
        and may_see(principal, template.principal, template.role)
        and (not command.role or is_within(template.role, command.role))
        and command.namespace in ("", template.spec.namespace)
    )


def _delete(pods: Pods, pod: PodRecord) -> None:
    if pod.state in ENDED:
        pods.roster.forget(pod)
        return
    if pod.task is not None:
        pod.deleting = True
        pods.placer.terminate(pod.binding)
        pods.roster.save(pod)
        tasks.stop(pods.cluster, pod.task)
        return
    queue, line = pods.queues[pod.template.role], pod.line
    assert line is not None
    unit = line.units.get(pod.serial) or line.first()
    queue.remove(line, unit)
    pods.stirred[queue] = None
    pod.deleting = True
    for member in unit:
        pods.roster.end(member, "killed", "" if member is pod else f"{pod.id}, of its gang, was deleted")
