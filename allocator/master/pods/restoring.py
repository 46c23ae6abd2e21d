"""Learning of pods that came before this start: from the store, or from their agents."""

from itertools import count

from msgspec.structs import replace

from apportion.allocator.master.pods.deleting import stop_each
from apportion.allocator.master.pods.records import (
    ENDED,
    PodRecord,
    Stop,
    StoredGang,
    StoredPod,
    StoredStop,
    StoredTemplate,
    Template,
    ending,
    restored,
)
from apportion.allocator.master.pods.running import Pods
from apportion.allocator.master.records import Agent
from apportion.allocator.master.slices import finish
from apportion.allocator.master.state.intents import unfinished
from apportion.allocator.master.stored import Record, Stored
from apportion.proto import limits
from apportion.proto.durations import to_seconds
from apportion.proto.errors import Refusal
from apportion.proto.kube.checks import check_pod
from apportion.proto.messages.agents import AgentTask
from apportion.proto.messages.pods import Pod
from apportion.proto.messages.tasks import UNDERWAY, TaskState

TABLES = "pod", "pod-submission", "pod-stop", "pod-object", "object-deletion", "class", "volume", "claim"


def restore(pods: Pods, stored: Stored) -> None:
    pods.objects.restore(stored)
    templates = {
        int(key): _template(pods, int(key), each)
        for key, each in stored.table("pod-template", StoredTemplate)
    }
    records: list[PodRecord] = []
    for serial, record in sorted((int(key), each) for key, each in stored.table("pod", StoredPod)):
        if record.template not in templates:
            raise Refusal(f"the stored state is damaged: pod {serial} has no template", "unavailable")
        records.append(restored(serial, record, templates[record.template]))
    for pod in sorted(records, key=lambda pod: pod.ended_at or 0):
        pods.registry.add(pod)
    pods.registry.serials = count(records[-1].serial + 1 if records else 1)
    half_stored = {int(key) for key, _ in stored.table("pod-submission", Record)}
    for pod in records:
        if pod.template.stored.submission in half_stored:
            pods.registry.forget(pod)
        elif pod.state == "pending":
            pods.waiting.add([pod])
        elif pod.state not in ENDED and pod.node in pods.cluster.agents:
            _rebind(pods, pod, "running" if pod.state == "running" else "staging", pod.run or None)
        elif pod.state not in ENDED:
            pods.registry.end(pod, "lost", "its agent is not known any more")
    for submission in half_stored:
        pods.cluster.store(f"pod-submission/{submission}", None)
    for template in templates.values():
        pods.placer.submitted(template.shape, template.pods)
    for key, gang in stored.table("pod-gang", StoredGang):
        if key in pods.waiting.gangs:
            pods.waiting.gangs[key].ended = gang.ended
    for stop in unfinished(pods.cluster, stored, "pod-stop", StoredStop):
        serials = set(stop.serials)
        finish(stop_each(pods, [pod for pod in records if pod.serial in serials], stop.forget))


def save_all(pods: Pods) -> None:
    for pod in pods.registry.by_id.values():
        pods.registry.save(pod, with_template=True)
    for gang in pods.waiting.gangs.values():
        pods.waiting.save(gang)
    pods.objects.save(everything=True)


def adopt(pods: Pods, agent: Agent, brought: AgentTask, run: str, owner: str) -> bool:
    """A daemon that stores nothing takes an agent's word. It learns only what the pod's task says."""
    task, registry, now = brought.task, pods.registry, pods.cluster.now
    namespace, _, name = task.task_id.partition("/")
    spec = Pod(
        name, task.resources, namespace, task.labels or {}, command=task.command, argv=task.argv,
        env=task.env or {}, workdir=task.workdir,
    )  # fmt: skip
    try:
        check_pod(spec)
        shape = pods.placer.shape(spec)
    except Refusal:
        return False
    stored = StoredTemplate(spec, brought.role, owner or agent.principal, pods.placer.policy, now, 0)
    template = Template(next(registry.serials), stored, spec, brought.role, shape)
    running = brought.state in ("running", "killing")
    pod = PodRecord(next(registry.serials), spec.id, template, "pending", agent.id, task.gpus, now)
    pod.running_at = now if running else None
    registry.add(pod)
    if brought.state not in UNDERWAY:
        pod.run, pod.exit_code, pod.signal = run, brought.exit_code, brought.signal
        registry.end(pod, ending(brought.state), brought.message[: limits.NAME_LENGTH])
        return True
    pods.placer.submitted(shape, 1)
    pods.scheduler.nodes.sync()
    _rebind(pods, pod, brought.state, run or None)
    registry.change(pod, "running" if running else "bound")
    return True


def _template(pods: Pods, serial: int, stored: StoredTemplate) -> Template:
    # The daemon may have been started without a policy of the user's own that it had before.
    policy = stored.policy if stored.policy in pods.placer.policies else pods.placer.policy
    shape = pods.placer.shape(replace(stored.spec, policy=""), policy)
    return Template(serial, replace(stored, policy=policy), stored.spec, stored.role, shape)


def _rebind(pods: Pods, pod: PodRecord, state: TaskState, run: str | None) -> None:
    stop: Stop = "killed" if pod.deleting else pod.stop
    pod.stop = ""
    started = to_seconds(pod.bound_at or 0)
    pods.occupy(pod, pods.placer.bind(pod.template.shape, pod.node or "", pod.gpus or None, started=started))
    pods.track(pod, state, run)
    if pod.template.spec.gang:
        pods.waiting.add([pod])
    if stop:
        pods.stop(pod, stop)
