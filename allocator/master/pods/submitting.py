"""Pods coming in. A large submission is taken in slices, and still whole or not at all."""

from collections.abc import Hashable, Iterator
from itertools import islice

from apportion.allocator.core.sharing.protocols import Shape
from apportion.allocator.master.access import Peer, Principal
from apportion.allocator.master.pods.records import ENDED, PodRecord, StoredTemplate, Template
from apportion.allocator.master.pods.registry import check_user
from apportion.allocator.master.pods.running import Pods
from apportion.allocator.master.pods.waiting import alike, gang_key
from apportion.allocator.master.slices import CHUNK, Slices, chunks
from apportion.allocator.master.stored import Record
from apportion.proto import limits
from apportion.proto.errors import Refusal, quote
from apportion.proto.kube.checks import check_pod
from apportion.proto.messages.pods import ClusterObjects, Pod, Storage, SubmitPods
from apportion.proto.names import check_role

_SPECS_AT_ONCE = 100
_CLASS_WEIGHT = 10
"""Queueing one more equivalence class takes as long as this many pods."""


class Submissions:
    """Checks, records and queues what is submitted."""

    def __init__(self, pods: Pods) -> None:
        self._pods = pods
        self._claimed: list[dict[str, None]] = []
        """The ids of the submissions that are under way."""

    def claims(self, pod_id: str) -> bool:
        return any(pod_id in ids for ids in self._claimed)

    def submit(self, peer: Peer, command: SubmitPods) -> Slices[int]:
        pods, principal = self._pods, peer.principal
        check_role(command.role)
        check_user(principal)
        if command.pods or not (command.storage or command.objects):
            principal.check_part("framework")
            principal.check_roles([command.role])
        shapes: list[Shape] = []
        for specs in chunks(command.pods, _SPECS_AT_ONCE):
            shapes += [self._checked_shape(principal, spec, command.policy) for spec in specs]
            yield
        total = sum(1 if spec.replicas is None else spec.replicas for spec in command.pods)
        if total and pods.registry.pending() + sum(map(len, self._claimed)) + total > limits.PENDING_PODS:
            raise Refusal(f"{total} more pods would pass the limit of {limits.PENDING_PODS} pending", "limit")
        ids: dict[str, None] = {}
        self._claimed.append(ids)
        try:
            yield from self._claim_ids(principal, command.pods, ids)
            self._check_gangs(principal, command)
            if command.storage or command.objects:
                yield from pods.objects.add(
                    principal, command.storage or Storage(), command.objects or ClusterObjects()
                )
                pods.scheduler.notice()
            records = yield from self._record(principal, command, shapes, iter(ids))
        finally:
            self._claimed = [each for each in self._claimed if each is not ids]
        yield from self._queue(records)
        return total

    def _checked_shape(self, principal: Principal, spec: Pod, policy: str) -> Shape:
        try:
            check_pod(spec)
            if spec.external:
                raise Refusal("only a bridge gives external pods")
            if spec.claims and (problem := self._pods.objects.trespass(principal.name, spec)):
                raise Refusal(problem, "forbidden")
            return self._pods.placer.shape(spec, policy)
        except Refusal as refusal:
            code = "invalid" if refusal.code == "unknown" else refusal.code
            raise Refusal(f"pod {quote(spec.id)}: {refusal}", code) from None

    def _claim_ids(self, principal: Principal, specs: list[Pod], ids: dict[str, None]) -> Slices[None]:
        """The name of a pod that has ended may be taken over."""
        known = self._pods.registry.by_id
        for pod_id in (each for spec in specs for each in spec.ids()):
            if pod_id in ids:
                raise Refusal(f"pod {quote(pod_id)} is given twice")
            if pod := known.get(pod_id):
                principal.check_owns(pod.template.stored.principal, f"pod {quote(pod_id)}")
                if pod.state not in ENDED:
                    state = "still being deleted" if pod.deleting else pod.state
                    raise Refusal(f"pod {quote(pod_id)} already exists, and is {state}", "conflict")
            if len(self._claimed) > 1 and self.claims(pod_id):
                raise Refusal(f"pod {quote(pod_id)} is being submitted already", "conflict")
            ids[pod_id] = None
            if not len(ids) % CHUNK:
                yield

    def _check_gangs(self, principal: Principal, command: SubmitPods) -> None:
        firsts: dict[tuple[str, str], Pod] = {}
        for spec in command.pods:
            if not spec.gang:
                continue
            first, name = firsts.setdefault((spec.namespace, spec.gang), spec), quote(spec.gang)
            if first is spec and spec.gang_min and (gang := self._pods.waiting.gangs.get(gang_key(spec, 0))):
                if (gang.first.stored.principal, gang.first.role) != (principal.name, command.role):
                    raise Refusal(f"gang {name} belongs to another principal or role", "conflict")
                first = gang.first.spec
            if (first.gang_min, first.gang_topology) != (spec.gang_min, spec.gang_topology):
                raise Refusal(
                    f"pod {quote(spec.id)}: the members of gang {name} differ in gang_min or gang_topology"
                )

    def _record(
        self, principal: Principal, command: SubmitPods, shapes: list[Shape], ids: Iterator[str]
    ) -> Slices[list[PodRecord]]:
        cluster, registry, placer = self._pods.cluster, self._pods.registry, self._pods.placer
        serials, known, role, now = registry.serials, registry.by_id, command.role, cluster.now
        submission, policy, pods = next(serials), command.policy or placer.policy, list[PodRecord]()
        for spec, shape in zip(command.pods, shapes, strict=True):
            count = 1 if spec.replicas is None else spec.replicas
            stored = StoredTemplate(spec, role, principal.name, spec.policy or policy, now, submission)
            template = Template(next(serials), stored, spec, role, shape)
            placer.submitted(shape, count)
            for pod_id in islice(ids, count):
                if pod_id in known:
                    registry.forget(known[pod_id])
                pods.append(pod := PodRecord(next(serials), pod_id, template))
                registry.add(pod)
                registry.save(pod, with_template=template.pods == 1)
                if not len(pods) % CHUNK:
                    cluster.store(f"pod-submission/{submission}", Record())
                    yield
        if len(pods) >= CHUNK:
            cluster.store(f"pod-submission/{submission}", None)
        return pods

    def _queue(self, pods: list[PodRecord]) -> Slices[None]:
        """The most urgent first, as a pass may come between two slices, and each gang within one slice."""
        together: dict[Hashable, list[PodRecord]] = {}
        for some in chunks(pods):
            for pod in some:
                together.setdefault(alike(pod), []).append(pod)
            yield
        unbroken = 0
        for all_alike in sorted(together.values(), key=lambda some: -some[0].priority):
            for some in [all_alike] if all_alike[0].template.spec.gang else chunks(all_alike):
                if waiting := [pod for pod in some if pod.state == "pending"]:
                    self._pods.waiting.add(waiting)
                if (unbroken := unbroken + len(some) + _CLASS_WEIGHT) > CHUNK:
                    unbroken = 0
                    if not self._pods.large_gangs.starting:  # Its other members need to know where it is.
                        self._pods.waiting.queue_gangs()
                    yield
