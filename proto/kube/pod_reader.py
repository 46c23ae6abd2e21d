"""Collecting the pods and workloads of a set of manifests."""

from typing import NamedTuple

from msgspec.structs import replace

from apportion.proto.kube.cluster_objects import read_selector
from apportion.proto.kube.gangs import reconcile_gangs
from apportion.proto.kube.manifests import Manifests
from apportion.proto.kube.new_pods import PodMaker
from apportion.proto.kube.objects import KubeObject
from apportion.proto.kube.pod_spec import PodObject, unhonoured
from apportion.proto.kube.pods import TEMPLATE_HASH, require_containers, to_pod, workload_of
from apportion.proto.kube.schema import Key, Metadata, convert, located
from apportion.proto.kube.workloads.built_in import REVISION_HASH
from apportion.proto.kube.workloads.fields import Field
from apportion.proto.kube.workloads.pod_sets import Workload
from apportion.proto.messages.pod_specs import Pod, Requirement, Selector

# The controllers whose pods kube-scheduler spreads, and a label to go by where they are not given.
_SPREADING = {"ReplicaSet": TEMPLATE_HASH, "StatefulSet": REVISION_HASH, "ReplicationController": ""}


class _Waiting(NamedTuple):
    """Its meaning may depend on objects that are still to come."""

    place: str
    kind: str
    read: PodObject | Workload


class PodReader:
    """A pod that an API server wrote is complete, and is converted at once: a dump holds very many."""

    def __init__(self, manifests: Manifests, snapshot: bool) -> None:
        self._manifests = manifests
        self._context = manifests.context
        self._snapshot = snapshot
        self._maker = PodMaker(self._context.admission)
        self._given: list[tuple[Pod | _Waiting, Key | None]] = []
        """In order, each with its controller."""
        self._workloads: dict[Key, Key | None] = {}
        """The owner of each."""
        self._with_pods: dict[Key, Key] = {}
        """The controllers of the pods that are given. Each maps to itself, to be kept once."""

    def read_pod(self, given: KubeObject, metadata: Metadata) -> None:
        status = given.plain.get("status")
        exported = isinstance(status, dict) and bool(status.get("phase"))
        read = replace(convert(given.plain, PodObject, "", drop_unknown=exported), metadata=metadata)
        if controller := metadata.controller():
            controller = self._note_controller(controller, metadata)
        spec = read.spec
        if read.status.phase in ("Succeeded", "Failed"):
            return
        require_containers(spec, "spec")
        pod_id = f"{metadata.namespace or 'default'}/{metadata.name}"
        if metadata.deletion_timestamp:
            self._manifests.terminating.add(pod_id)
        if metadata.creation_timestamp and not spec.node_name:
            self._manifests.created[pod_id] = metadata.creation_timestamp
        if not (exported and spec.node_name):
            self._warn(given.place, list(unhonoured(given.plain["spec"], spec, "spec")))
        if exported and (spec.priority is not None or not spec.priority_class_name):
            self._given.append((to_pod(read, "spec"), controller))
        else:
            self._given.append((_Waiting(given.place, "Pod", read), controller))

    def read_workload(self, given: KubeObject, metadata: Metadata) -> None:
        kind = given.qualified_kind
        self._workloads[metadata.key(given.kind)] = metadata.controller()
        if kind in _SPREADING:
            self._context.selectors[metadata.key(kind)] = read_selector(given.plain)
        if not self._snapshot or kind == "DaemonSet":
            workload = Workload(given.kind, metadata, Field(given.plain))
            self._given.append((_Waiting(given.place, kind, workload), None))

    def finish(self) -> None:
        manifests = self._manifests
        for key in list(self._with_pods):  # `kubectl get all` lists a pod as its Job and its CronJob too.
            while (owner := self._workloads.get(key)) and owner not in self._with_pods:
                key = self._with_pods[owner] = owner
        for each, controller in self._given:
            for pod in [each] if isinstance(each, Pod) else self._make(each):
                selector = self._selector(controller, pod) if controller else ()
                manifests.pods.append(replace(pod, controller_selector=selector) if selector else pod)
        reconcile_gangs(manifests.pods, self._context.pod_groups)
        manifests.template_claims, manifests.daemon_sets = self._maker.claims, self._maker.daemon_sets

    def _note_controller(self, controller: Key, metadata: Metadata) -> Key:
        if controller not in self._with_pods:
            kind, _, name = workload_of(metadata).partition("/")
            for key in (controller, (kind, controller[1], name)):
                self._with_pods[key] = key
        return self._with_pods[controller]

    def _make(self, waiting: _Waiting) -> list[Pod]:
        read, warnings = waiting.read, list[str]()
        with located(waiting.place):
            if isinstance(read, Workload):
                pods = (
                    list(self._maker.from_workload(waiting.kind, read, warnings))
                    if self._is_new(read)
                    else []
                )
            elif read.status.phase or (self._snapshot and read.spec.node_name):
                pods = [to_pod(replace(read, spec=self._context.admission.prioritise(read.spec)), "spec")]
            else:
                pods = [self._maker.from_pod(read, warnings)]
        self._warn(waiting.place, warnings)
        return pods

    def _is_new(self, workload: Workload) -> bool:
        """Not if it is given together with its pods or its owner."""
        key = workload.metadata.key(workload.kind)
        return self._snapshot or not (key in self._with_pods or self._workloads[key] in self._workloads)

    def _selector(self, controller: Key, pod: Pod) -> Selector:
        selectors = self._context.selectors
        if controller not in selectors and (key := _SPREADING.get(controller[0])) and key in pod.labels:
            selectors[controller] = (Requirement(key, "In", (pod.labels[key],)),)
        return selectors.get(controller, ())

    def _warn(self, place: str, warnings: list[str]) -> None:
        self._manifests.warnings += (f"{place}: {text}" for text in dict.fromkeys(warnings))
