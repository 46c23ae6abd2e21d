"""Reading files of Kubernetes objects, which may come in any order and refer to each other."""

import copy
import math
import sys
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any

from msgspec.structs import replace

from apportion.proto.errors import Refusal
from apportion.proto.kube.checks import check_storage
from apportion.proto.kube.cluster_objects import read_budget, read_namespace, read_service
from apportion.proto.kube.documents import Text
from apportion.proto.kube.gangs import read_pod_group
from apportion.proto.kube.manifests import Context, Manifests
from apportion.proto.kube.nodes import is_unready, read_node, read_volume_limits
from apportion.proto.kube.objects import KubeObject, read_objects
from apportion.proto.kube.pod_reader import PodReader
from apportion.proto.kube.schema import Key, Metadata, read_metadata, read_time
from apportion.proto.kube.storage import read_claim, read_class, read_volume
from apportion.proto.kube.strays import strays_in_object
from apportion.proto.kube.workloads.fields import Field, find_pod_spec
from apportion.proto.kube.workloads.kinds import WORKLOADS
from apportion.proto.messages.pod_specs import ClusterObjects, DisruptionBudget, Namespace, Service, Storage
from apportion.proto.names import check_id

_HARMLESS = """ClusterRole ClusterRoleBinding ConfigMap ControllerRevision CSIDriver CustomResourceDefinition
Endpoints EndpointSlice Event HorizontalPodAutoscaler Ingress Lease NetworkPolicy Role RoleBinding Secret
ServiceAccount"""
# As with `kubectl apply`, the last one counts.
_REPEATABLE = (
    "CSINode",
    "LimitRange",
    "Namespace",
    "PodDisruptionBudget",
    "PodGroup",
    "RuntimeClass",
    "Service",
)


def read_manifests(text: str, source_name: str) -> Manifests:
    return read_together([(text, source_name)])


def read_together(
    sources: Iterable[tuple[Text, str]], context: Context | None = None, snapshot: bool = False
) -> Manifests:
    """Texts with their names. In the `snapshot` of a cluster, workloads have made their pods already."""
    with closing(_Reader(copy.deepcopy(context) if context else Context(), snapshot)) as reader:
        for text, source_name in sources:
            for given in read_objects(text, source_name):
                try:
                    reader.read(given)
                except Refusal as refusal:
                    raise Refusal(f"{given.place}: {refusal}", refusal.code) from None
        return reader.finish()


class _Reader:
    def __init__(self, context: Context, snapshot: bool) -> None:
        self._manifests = Manifests(context=context)
        self._pods = PodReader(self._manifests, snapshot)
        self._seen: set[tuple[str, Key]] = set()
        self._unknown_kinds: set[str] = set()
        self._namespaces: list[Namespace] = []
        self._services: list[Service] = []
        self._budgets: list[DisruptionBudget] = []
        self._volume_limits: dict[str, dict[str, int]] = {}
        self._classes_made: dict[str, float] = {}
        self._readers: dict[str, Callable[[dict[str, Any]], object]] = {
            "Node": lambda plain: self._manifests.nodes.append(read_node(plain)),
            "CSINode": self._read_csi_node,
            "StorageClass": self._read_class,
            "PersistentVolume": lambda plain: self._add_storage(Storage(volumes=(read_volume(plain),))),
            "PersistentVolumeClaim": self._read_claim,
            "Namespace": lambda plain: self._namespaces.append(read_namespace(plain)),
            "Service": lambda plain: self._services.append(read_service(plain)),
            "PodDisruptionBudget": lambda plain: self._budgets.append(read_budget(plain)),
            "PodGroup": self._read_pod_group,
            "PriorityClass": context.admission.add_priority_class,
            "RuntimeClass": context.admission.add_runtime_class,
            "LimitRange": context.admission.add_limit_range,
        }

    def read(self, given: KubeObject) -> None:
        kind = given.qualified_kind
        if kind == "Pod":
            self._pods.read_pod(given, self._name(given))
        elif kind in WORKLOADS:
            self._pods.read_workload(given, self._name(given))
        elif kind == "Service" and not read_service(given.plain).selector:
            return
        elif kind in self._readers:
            metadata = self._name(given)
            self._readers[kind](given.plain | {"metadata": given.plain["metadata"] | {"name": metadata.name}})
        else:
            self._pass_over(given, kind)
        for warning in strays_in_object(kind, given.plain):
            self._warn(given, warning)
        if kind == "Node" and is_unready(given.plain):
            self._check_unready(given)

    def finish(self) -> Manifests:
        manifests = self._manifests
        self._pods.finish()
        manifests.nodes = [
            replace(node, volume_limits=self._volume_limits.get(node.id, {})) for node in manifests.nodes
        ]
        # Of several default classes, the newest counts.
        defaults = sorted(each.name for each in manifests.classes if each.default)
        default = max(defaults, key=self._classes_made.__getitem__, default=None)
        manifests.classes = [replace(each, default=each.name == default) for each in manifests.classes]
        manifests.objects = ClusterObjects(
            tuple(self._namespaces), tuple(self._services), tuple(self._budgets)
        )
        return manifests

    def close(self) -> None:
        """Break the cycle through its own methods, so that all it has read goes without the collector."""
        self._readers.clear()

    def _warn(self, given: KubeObject, warning: str) -> None:
        self._manifests.warnings.append(f"{given.place}: {warning}")

    def _name(self, given: KubeObject) -> Metadata:
        """Its metadata, with a name that no other object of its kind has."""
        metadata = read_metadata(given.plain)
        if not metadata.name and metadata.generate_name:
            metadata = replace(metadata, name=f"{metadata.generate_name}{len(self._seen)}")
        check_id(metadata.name, "metadata.name")
        # Several files may each bring the classes and storage that they need.
        scope = given.source_name if given.kind in self._readers and given.kind != "Node" else ""
        key = scope, metadata.key(sys.intern(given.qualified_kind))
        if key in self._seen and given.kind not in _REPEATABLE:
            raise Refusal("metadata.name: it is given twice")
        self._seen.add(key)
        return metadata

    def _pass_over(self, given: KubeObject, kind: str) -> None:
        for known in ("Pod", "List", *self._readers, *WORKLOADS):
            if known.lower() == kind.strip().lower():
                raise Refusal(f"kind: it is spelt {known}")
        if kind in _HARMLESS.split():
            return
        if path := find_pod_spec(Field(given.plain)):
            self._warn(given, f"this kind of workload is not known, so the pods of {path[:200]} are left out")
        elif kind not in self._unknown_kinds:
            self._unknown_kinds.add(kind)
            self._warn(given, "this kind of object is not honoured")

    def _check_unready(self, given: KubeObject) -> None:
        node = self._manifests.nodes[-1]
        if not node.cordoned and all(taint.effect == "PreferNoSchedule" for taint in node.taints):
            self._warn(given, "it is not Ready but has no taint, so pods may be placed on it")

    def _read_csi_node(self, plain: dict[str, Any]) -> None:
        self._volume_limits[read_metadata(plain).name] = read_volume_limits(plain)

    def _read_pod_group(self, plain: dict[str, Any]) -> None:
        group = read_pod_group(plain)
        self._manifests.context.pod_groups[group.namespace, group.name] = group

    def _read_class(self, plain: dict[str, Any]) -> None:
        metadata = read_metadata(plain)
        made = read_time(metadata.creation_timestamp or "", "metadata.creationTimestamp")
        self._classes_made[metadata.name] = math.inf if made is None else made
        self._add_storage(Storage(classes=(read_class(plain),)))

    def _read_claim(self, plain: dict[str, Any]) -> None:
        claim, owner = read_claim(plain), read_metadata(plain).controller()
        self._add_storage(Storage(claims=(claim,)))
        if owner and owner[0] == "Pod":
            self._manifests.ephemeral_claims.add(claim.id)

    def _add_storage(self, storage: Storage) -> None:
        check_storage(storage)
        self._manifests.classes += storage.classes
        self._manifests.volumes += storage.volumes
        self._manifests.claims += storage.claims
