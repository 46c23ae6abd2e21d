"""Learning of pods that came before this start: from the store, or from their agents."""

from itertools import count

from msgspec.structs import replace

from apportion.allocator.master.pods.pods import Pods
from apportion.allocator.master.pods.records import (
    ENDED,
    PodRecord,
    StoredClaim,
    StoredPod,
    StoredTemplate,
    Template,
)
from apportion.allocator.master.pods.submitting import enrol, into_units
from apportion.allocator.master.records import Agent
from apportion.allocator.master.stored import Stored
from apportion.proto.errors import Refusal
from apportion.proto.kube.checks import check_pod
from apportion.proto.messages.agents import AgentTask
from apportion.proto.messages.pods import Pod, Storage, StorageClass, Volume
from apportion.proto.messages.tasks import UNDERWAY


def restore(pods: Pods, stored: Stored) -> None:
    _restore_storage(pods, stored)
    templates = {
        int(serial): _template(pods, int(serial), each)
        for serial, each in stored.table("pod-template", StoredTemplate)
    }
    records = sorted((int(serial), each) for serial, each in stored.table("pod", StoredPod))
    pending: dict[str, list[PodRecord]] = {}
    for serial, record in records:
        if record.template not in templates:
            raise Refusal(f"the stored state is damaged: pod {serial} has no template", "unavailable")
        pod = _pod(serial, record, templates[record.template])
        pods.roster.add(pod)
        if pod.state == "pending":
            pending.setdefault(pod.template.role, []).append(pod)
        elif pod.state not in ENDED:
            _rebind(pods, pod)
    for template in templates.values():
        pods.placer.submitted(template.shape, template.pods)
    for role, waiting in pending.items():
        pods.enqueue(into_units(waiting), role)
    pods.roster.serials = count(records[-1][0] + 1 if records else 1)


def adopt(pods: Pods, agent: Agent, brought: AgentTask) -> bool:
    """A daemon that stores nothing takes an agent's word. It learns the pod's resources and labels only."""
    task = brought.task
    namespace, _, name = task.task_id.partition("/")
    if pods.cluster.durable or brought.state not in UNDERWAY or task.task_id in pods.roster.by_id:
        return False
    spec = Pod(name, task.resources, namespace, task.labels or {}, command=task.command)
    try:
        check_pod(spec)
        shape = pods.placer.shape(spec)
    except Refusal:
        return False
    now = pods.cluster.now
    stored = StoredTemplate(spec, brought.role, agent.principal, pods.placer.policy, now, 0)
    (pod,) = enrol(pods, stored, shape, [spec.id])
    pods.catch_up()
    pods.attach(pod, pods.placer.bind(shape, agent.id), brought.state)
    pods.charge(pod)
    running = brought.state in ("running", "killing")
    pod.bound_at, pod.running_at = now, now if running else None
    pods.roster.change(pod, "running" if running else "bound")
    return True


def _restore_storage(pods: Pods, stored: Stored) -> None:
    claims = [each for _, each in stored.table("claim", StoredClaim)]
    storage = Storage(
        tuple(each for _, each in stored.table("class", StorageClass)),
        tuple(each for _, each in stored.table("volume", Volume)),
        tuple(each.claim for each in claims),
    )
    if storage:
        pods.claim_owners = {each.claim.id: each.principal for each in claims}
        pods.placer.add_storage(storage)
        pods.placer.volumes.changed = {}


def _template(pods: Pods, serial: int, stored: StoredTemplate) -> Template:
    # The daemon may have been started without a policy of the user's own that it had before.
    policy = stored.policy if stored.policy in pods.placer.policies else pods.placer.policy
    spec = replace(stored.spec, policy="")
    return pods.roster.template(serial, replace(stored, policy=policy), pods.placer.shape(spec, policy))


def _pod(serial: int, record: StoredPod, template: Template) -> PodRecord:
    pod = PodRecord(serial, f"{template.spec.namespace}/{record.name}", template, record.state)
    pod.node, pod.gpus, pod.deleting, pod.message = record.node, record.gpus, record.deleting, record.message
    pod.bound_at, pod.running_at, pod.ended_at = record.bound_at, record.running_at, record.ended_at
    return pod


def _rebind(pods: Pods, pod: PodRecord) -> None:
    if pod.node is None or pod.node not in pods.cluster.agents:
        pods.roster.end(pod, "lost", "its agent is not known any more")
        return
    binding = pods.placer.bind(pod.template.shape, pod.node, pod.gpus)
    pods.attach(pod, binding, "running" if pod.state == "running" else "staging")
    pods.charge(pod)
    if pod.deleting and pod.task:
        pod.task.kill_reason = ""
        pods.placer.terminate(binding)
