"""The pods and storage of an external cluster, as its bridge mirrors them. None of it is stored."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from apportion.allocator.master.access import Peer
from apportion.allocator.master.cluster_objects import in_parts
from apportion.allocator.master.pods.records import PodRecord, StoredTemplate, Template
from apportion.allocator.master.pods.running import Pods
from apportion.allocator.master.slices import Locked, Slices, chunks
from apportion.proto.durations import to_nanos, to_seconds
from apportion.proto.errors import Refusal, quote
from apportion.proto.kube.checks import check_objects, check_pod, check_storage
from apportion.proto.messages.external import ExternalPod, MirrorObjects, MirrorPods
from apportion.proto.names import check_role

_AT_ONCE = 100
_STORAGE = {"classes": "class", "volumes": "volume", "claims": "claim"}
_OBJECTS = "namespaces", "services", "budgets"


def _id_of(item: Any) -> str:
    return str(getattr(item, "id", item.name))


class Mirror:
    def __init__(self, pods: Pods) -> None:
        self.loading = False
        """Whether more pods are about to come, which should be seen before any is placed."""
        self.locked = False
        """While what a bridge has left is being forgotten."""
        self._pods = pods
        self._known: dict[str, PodRecord] = {}
        """With other schedulers' pods, which have no role and are not in the registry."""
        self._objects: dict[str, set[str]] = {kind: set() for kind in _OBJECTS}
        self._peer: Peer | None = None

    def mirror_pods(self, peer: Peer, command: MirrorPods) -> Slices[dict[str, str]]:
        yield from self._check_bridge(peer)
        self.loading = True
        yield from self._forget_all(command.gone)
        left_out = {}
        for some in chunks(command.pods, _AT_ONCE):
            for given in some:
                try:
                    self._mirror(peer, given)
                except Refusal as refusal:
                    left_out[given.pod.id] = str(refusal)
            yield
        self.loading = command.more and peer is self._peer
        self._pods.scheduler.notice()
        return left_out

    def mirror_objects(self, peer: Peer, command: MirrorObjects) -> Slices[None]:
        yield from self._check_bridge(peer)
        placer = self._pods.placer
        for objects in in_parts(command.objects):
            check_objects(objects)
            yield
        for part in in_parts(command.storage):
            check_storage(part)
            yield
        yield from self._remove_all(command.gone)
        for objects in in_parts(command.objects):
            placer.add_objects(objects)
            for kind in _OBJECTS:
                self._objects[kind].update(map(_id_of, getattr(objects, kind)))
            yield
        for part in in_parts(command.storage):
            # A claim is overwritten by taking it out, which also drops a volume that was planned for it.
            self._remove("claims", list(map(_id_of, part.claims)))
            for kind, word in _STORAGE.items():
                self._pods.objects.mirrored.update((word, _id_of(each)) for each in getattr(part, kind))
            placer.add_storage(part, bind=False)
            placer.volumes.changed = {}
            yield
        self._pods.scheduler.notice()

    def node_removed(self, node: str) -> None:
        for binding in list(self._pods.placer.bindings_on(node)):
            self._forget(binding.owner)

    def peer_closed(self, peer: Peer) -> Slices[None]:
        if peer is not self._peer:
            return
        with Locked(self):
            self.loading = True  # So that none of those about to go is placed.
            yield from self._forget_all(list(self._known))
            self._peer, self.loading = None, False
            mirrored = self._pods.objects.mirrored
            storage = {
                kind: [name for each, name in mirrored if each == word] for kind, word in _STORAGE.items()
            }
            yield from self._remove_all(storage | {kind: sorted(ids) for kind, ids in self._objects.items()})

    def _check_bridge(self, peer: Peer) -> Slices[None]:
        peer.principal.check_whole_cluster()
        while self.locked:
            yield
        if self._peer not in (None, peer):
            raise Refusal(f"{self._peer.name} mirrors a cluster already", "conflict")
        self._peer = peer

    def _forget_all(self, ids: Sequence[str]) -> Slices[None]:
        for some in chunks(ids, _AT_ONCE):
            for pod in filter(None, map(self._known.get, some)):
                self._forget(pod)
            yield

    def _remove_all(self, gone: dict[str, list[str]]) -> Slices[None]:
        for kind, names in gone.items():
            for some in chunks(names, _AT_ONCE):
                self._remove(kind, some)
                yield

    def _remove(self, kind: str, names: Sequence[str]) -> None:
        placer, mirrored = self._pods.placer, self._pods.objects.mirrored
        if kind in _OBJECTS:
            placer.remove_objects(*(names if each == kind else () for each in _OBJECTS))
            self._objects[kind].difference_update(names)
        elif word := _STORAGE.get(kind):
            known = [name for name in dict.fromkeys(names) if (word, name) in mirrored]
            placer.volumes.drop(*(known if each == kind else () for each in _STORAGE))
            placer.volumes.changed = {}
            mirrored.difference_update((word, name) for name in known)

    def _mirror(self, peer: Peer, given: ExternalPod) -> None:
        pods, spec = self._pods, given.pod if given.pod.external else replace(given.pod, external=True)
        known = self._known.get(spec.id)
        if known and self._confirm(known, given):
            return
        if known:  # If it was given a node and waits again, the binding has failed.
            self._forget(known, unbind=not given.node)
        check_pod(spec)
        if given.role or not given.node:
            check_role(given.role)
        if given.node and not pods.cluster.agent(given.node).spec.external:
            raise Refusal(f"node {quote(given.node)} is not the external cluster's")
        if given.role and spec.id in pods.registry.by_id:
            raise Refusal("a pod that was submitted to the daemon has this name", "conflict")
        if given.terminating and not given.node:
            return
        now, shape = pods.cluster.now, pods.placer.shape(spec)
        since = known.template.stored.submitted_at if known else now
        stored = StoredTemplate(
            spec, given.role, peer.principal.name, spec.policy or pods.placer.policy, since, 0
        )
        template = Template(0, stored, spec, given.role, shape, peer)
        pod = self._known[spec.id] = PodRecord(
            known.serial if known else next(pods.registry.serials), spec.id, template
        )
        pod.revision = given.revision
        if given.node:
            pod.state = "running"
            pod.bound_at = pod.running_at = now if spec.start_time is None else to_nanos(spec.start_time)
            pods.occupy(pod, pods.placer.bind(shape, given.node, None, started=to_seconds(pod.bound_at)))
            pods.scheduler.notice()
        if given.role:
            pods.registry.add(pod)
            pods.placer.submitted(shape, 1)
            if spec.gang or not given.node:
                pods.waiting.add([pod])
        if given.terminating:
            pods.stop(pod, "killed")

    def _confirm(self, pod: PodRecord, given: ExternalPod) -> bool:
        """Whether it is as the books have it, but for having started or being deleted."""
        spec = replace(given.pod, external=True, start_time=pod.template.spec.start_time)
        if (pod.template.spec, pod.role, pod.node or "") != (spec, given.role, given.node):
            return False
        if (pod.stop and not given.terminating) or (given.terminating and not given.node):
            return False
        pod.revision = given.revision
        if pod.state == "bound":
            pod.running_at = self._pods.cluster.now
            self._pods.registry.change(pod, "running")
        if given.terminating:
            self._pods.stop(pod, "killed")
        return True

    def _forget(self, pod: PodRecord, unbind: bool = False) -> None:
        del self._known[pod.id]
        if pod.binding:
            self._pods.vacate(pod, unbind)
        self._pods.waiting.remove(pod)
        if pod.role:
            self._pods.registry.forget(pod)
