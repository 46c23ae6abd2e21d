"""Putting pods in their roles' queues, singly or as gangs."""

from collections.abc import Hashable, Iterable, Sequence
from operator import attrgetter

from apportion.allocator.core.sharing.queues import Request, Unit
from apportion.allocator.core.sharing.scheduler import Scheduler
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.pods.records import Gang, PodRecord, StoredGang, Template
from apportion.proto.durations import to_nanos
from apportion.proto.messages.pods import Pod


def gang_key(spec: Pod, submission: int) -> str:
    """Only a gang with a minimum may take members from later submissions."""
    return (
        f"{'external' if spec.external else 0 if spec.gang_min else submission}/{spec.namespace}/{spec.gang}"
    )


def alike(pod: PodRecord) -> Hashable:
    """Equal for the pods of one submission that are queued together."""
    spec = pod.template.spec
    if spec.gang:
        return spec.namespace, spec.gang
    return pod.template.shape, spec.priority, spec.max_runtime, spec.preemption_policy


def members_needed(gang: Gang) -> int:
    """How many more must start together."""
    minimum = gang.first.spec.gang_min
    if minimum is None:
        return 0 if gang.first.mirror else len(gang.waiting)
    return minimum - gang.ended - sum(not pod.stop for pod in gang.placed)


class Waiting:
    """Owns the gangs, and turns pending pods into the scheduler's units."""

    def __init__(self, cluster: Cluster, scheduler: Scheduler, preemption: bool) -> None:
        self.gangs: dict[str, Gang] = {}
        self.changed: dict[Gang, None] = {}
        """Gangs whose members have changed since they were queued."""
        self._cluster, self._scheduler, self._preemption = cluster, scheduler, preemption

    def add(self, pods: Sequence[PodRecord]) -> None:
        """Pods that are `alike`, and pending or, if they are in a gang, placed."""
        template = pods[0].template
        if not template.spec.gang:
            self._queue_singly(pods)
            return
        key = gang_key(template.spec, template.stored.submission)
        gang = self.gangs.get(key) or self.gangs.setdefault(key, Gang(key, template))
        for pod in pods:
            pod.gang, (gang.placed if pod.binding else gang.waiting)[pod] = gang, None
        self.changed[gang] = None

    def remove(self, pod: PodRecord) -> None:
        """It has ended, or is being put somewhere by other means."""
        self._unqueue(pod)
        if gang := pod.gang:
            if (
                pod in gang.placed
                and gang.first.spec.gang_min
                and not (gang.first.mirror or pod.state == "pending")
            ):
                gang.ended += 1
                self.save(gang)
            gang.waiting.pop(pod, None)
            gang.placed.pop(pod, None)
            pod.gang, self.changed[gang] = None, None
            if not (gang.waiting or gang.placed):
                del self.gangs[gang.key], self.changed[gang]
                if gang.ended:
                    self._cluster.store(f"pod-gang/{gang.key}", None)

    def started(self, unit: Unit, pods: Sequence[PodRecord]) -> None:
        """These members of a gang's unit have got their nodes."""
        gang = pods[0].gang
        assert gang is not None
        for pod in unit.pods:
            pod.unit = None
        for pod in pods:
            gang.placed[pod] = gang.waiting.pop(pod)
        if gang.waiting and len(unit.pods) > len(pods):
            self.changed[gang] = None

    def put_back(self, pod: PodRecord) -> None:
        """An evicted pod waits in its old place."""
        if pod.gang:
            del pod.gang.placed[pod]
        self.add([pod])

    def save(self, gang: Gang) -> None:
        if gang.ended:
            self._cluster.store(f"pod-gang/{gang.key}", StoredGang(gang.ended))

    def set_apart(self, unit: Unit) -> None:
        """Give it an equivalence class of its own."""
        self._scheduler.remove(unit)
        self._scheduler.add(unit.group.request._replace(apart=unit), [unit])

    def queue_gangs(self) -> None:
        while self.changed:
            gang, _ = self.changed.popitem()
            needed, pods = members_needed(gang), sorted(gang.waiting, key=attrgetter("serial"))
            beside = next((pod.node for pod in gang.placed if not pod.stop), None)
            beside = beside if beside and gang.first.spec.gang_topology else ""
            queued = pods[0].unit if pods else None
            if queued and list(queued.pods) == pods and queued.group.request.minimum == needed:
                continue
            for pod in pods:
                if needed > 0 or (pod.unit and len(pod.unit.pods) > 1):
                    self._unqueue(pod)
            if needed <= 0:
                for pod in pods:
                    self._queue_singly([] if pod.unit else [pod], beside)
            elif needed <= len(pods) and not any(pod.stop == "preempted" for pod in gang.placed):
                self._queue_together(pods, needed, beside)

    def _queue_singly(self, pods: Sequence[PodRecord], beside: str = "") -> None:
        if pods:
            runtime = _runtime([pods[0].template])
            units = [Unit(pod.serial, (pod,), runtime) for pod in pods]
            for pod, unit in zip(pods, units, strict=True):
                pod.unit = unit
            self._scheduler.add(self._request([pods[0].template], 1, beside), units)

    def _queue_together(self, pods: list[PodRecord], minimum: int, beside: str) -> None:
        templates = [pod.template for pod in pods]
        unit = Unit(pods[0].serial, pods, _runtime(set(templates)))
        for pod in pods:
            pod.unit = unit
        self._scheduler.add(self._request(templates, minimum, beside), [unit])

    def _request(self, templates: list[Template], minimum: int, beside: str) -> Request:
        first = templates[0]
        priority, preempts = first.spec.priority, self._preemption or first.mirror is not None
        for each in set(templates):
            priority = max(priority, each.spec.priority)
            preempts = preempts and each.spec.preemption_policy != "Never"
        shapes, topology = tuple([each.shape for each in templates]), first.spec.gang_topology
        return Request(
            first.role, priority, shapes, minimum, topology, beside, preempts, first.stored.principal
        )

    def _unqueue(self, pod: PodRecord) -> None:
        if unit := pod.unit:
            self._scheduler.remove(unit)
            for member in unit.pods:
                member.unit = None


def _runtime(templates: Iterable[Template]) -> int | None:
    runtimes = [each.spec.max_runtime for each in templates]
    return None if None in runtimes else to_nanos(max(runtime or 0 for runtime in runtimes))
