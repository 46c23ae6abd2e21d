"""Files of Kubernetes objects, read into nodes, pods and storage."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from apportion.proto import limits
from apportion.proto.errors import Refusal, quote
from apportion.proto.kube.checks import check_pod, check_storage
from apportion.proto.kube.nodes import read_node
from apportion.proto.kube.objects import KubeObject, read_objects
from apportion.proto.kube.pod_spec import PodSpec, require_containers, to_pod, unhonoured
from apportion.proto.kube.schema import Loose, Metadata, convert, located
from apportion.proto.kube.storage import read_claim, read_class, read_volume
from apportion.proto.kube.strays import strays_in_object
from apportion.proto.kube.workloads import WORKLOADS, Workload, owners, read_workload, stateful_pods
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pods import Claim, Pod, Storage, StorageClass, Volume
from apportion.proto.names import check_id

_READ = ("Node", "Pod", "StorageClass", "PersistentVolume", "PersistentVolumeClaim", "List", *WORKLOADS)
_HARMLESS = """ClusterRole ClusterRoleBinding ConfigMap Endpoints EndpointSlice Event Ingress Namespace
NetworkPolicy PodDisruptionBudget Role RoleBinding Secret Service ServiceAccount"""
_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


@dataclass
class Manifests:
    nodes: list[AgentSpec] = field(default_factory=list)
    pods: list[Pod] = field(default_factory=list)
    """Without finished ones. A workload is one pod with `replicas`, unless its pods differ."""
    terminating: set[str] = field(default_factory=set)
    """The ids of the pods that are being deleted."""
    classes: list[StorageClass] = field(default_factory=list)
    volumes: list[Volume] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    template_claims: list[Claim] = field(default_factory=list)
    """What pods' templates would make, where no claim of that name is given."""
    priorities: dict[str, int] = field(default_factory=_SYSTEM_PRIORITIES.copy)
    """By class. The default one's is under the empty name."""
    warnings: list[str] = field(default_factory=list)

    @property
    def storage(self) -> Storage:
        claims = {claim.id: claim for claim in (*self.template_claims, *self.claims)}
        return Storage(tuple(self.classes), tuple(self.volumes), tuple(claims.values()))

    def prepare_submission(self, policies: Collection[str], gang: bool) -> None:
        """With `gang`, all of the pods become one."""
        if not (self.pods or self.storage):
            raise Refusal("; ".join(["there is no pod or storage in what was given", *self.warnings[:3]]))
        if self.nodes:
            self.warnings.append("nodes are passed over; `apportion agents --nodes` simulates them")
        self.keep_policies(policies)
        if gang:
            self.pods = [replace(pod, gang=self.pods[0].name) for pod in self.pods]

    def keep_policies(self, known: Collection[str]) -> None:
        """A `schedulerName` that is none of these policies is dropped, with a warning."""
        for name in sorted({pod.policy for pod in self.pods}.difference(known, [""])):
            self.warnings.append(f"schedulerName {quote(name)} is not honoured: no policy has that name")
        self.pods = [pod if pod.policy in known else replace(pod, policy="") for pod in self.pods]


def read_manifests(text: str, source_name: str) -> Manifests:
    return read_together([(text, source_name)], {})


def read_together(sources: Iterable[tuple[str, str]], priorities: Mapping[str, int]) -> Manifests:
    """Texts with their names, whose objects may refer to each other and to these priority classes."""
    objects: list[KubeObject] = []
    for text, source_name in sources:
        with located(source_name):
            objects += read_objects(text, source_name)
    reader = _Reader(objects, priorities)
    # Pods may come before the priority classes that they name.
    for each in sorted(objects, key=lambda each: each.kind != "PriorityClass"):
        with located(each.place):
            reader.read(each)
    return reader.manifests


def read_pod_spec(
    spec: Mapping[str, Any], name: str, namespace: str = "default", labels: Mapping[str, str] | None = None
) -> tuple[Pod, list[str]]:
    """One pod from a decoded `spec`, with warnings about the fields that are not honoured."""
    read = convert(spec, PodSpec, "spec")
    pod = to_pod(read, Metadata(name, "", namespace, dict(labels or {})), "spec", _SYSTEM_PRIORITIES)
    check_pod(pod)
    return pod, list(unhonoured(spec, read, pod, "spec", _SYSTEM_PRIORITIES))


def _metadata(plain: dict[str, Any]) -> Metadata:
    return convert(plain.get("metadata", {}), Metadata, "metadata")


class _Status(Loose, frozen=True):
    phase: str = ""


class _PriorityClass(Loose, frozen=True):
    value: int
    global_default: bool = False


class _Reader:
    def __init__(self, objects: list[KubeObject], priorities: Mapping[str, int]) -> None:
        self.manifests = Manifests()
        self.manifests.priorities |= priorities
        self._place = ""
        self._seen: set[tuple[str, str, str, str]] = set()
        self._pods = 0
        # `kubectl get all` lists a pod three times over: as itself, its ReplicaSet and its Deployment.
        self._workloads: set[tuple[str, str, str]] = set()
        self._owners_of_pods: set[tuple[str, str, str]] = set()
        for each in objects:
            with located(each.place):
                if each.kind == "Pod":
                    self._owners_of_pods.update(owners(_metadata(each.plain)))
                elif each.kind in WORKLOADS:
                    self._workloads.add(_metadata(each.plain).key(each.kind))

    def read(self, given: KubeObject) -> None:
        kind, plain, self._place = given.kind, given.plain, given.place
        if kind == "Node":
            self.manifests.nodes.append(read_node(plain, self._named(given)))
        elif kind == "Pod":
            self._read_pod(plain, self._named(given))
        elif kind in WORKLOADS:
            self._read_workload(kind, plain, self._named(given))
        elif kind == "StorageClass":
            self._add_storage(Storage(classes=(read_class(plain, self._named(given)),)))
        elif kind == "PersistentVolume":
            self._add_storage(Storage(volumes=(read_volume(plain, self._named(given)),)))
        elif kind == "PersistentVolumeClaim":
            self._add_storage(Storage(claims=(read_claim(plain, self._named(given)),)))
        elif kind == "PriorityClass":
            read = convert(plain, _PriorityClass, "")
            self.manifests.priorities[self._named(given).name] = read.value
            if read.global_default:
                self.manifests.priorities[""] = read.value
        elif meant := [known for known in _READ if known.lower() == kind.strip().lower()]:
            raise Refusal(f"kind: it is spelt {meant[0]}")
        elif kind not in _HARMLESS.split():
            self._warn(["this kind of object is not honoured"])
        self._warn(strays_in_object(kind, plain))

    def _warn(self, warnings: Iterable[str]) -> None:
        self.manifests.warnings += (f"{self._place}: {text}" for text in warnings)

    def _named(self, given: KubeObject) -> Metadata:
        metadata = _metadata(given.plain)
        if not metadata.name and metadata.generate_name:
            metadata = replace(metadata, name=f"{metadata.generate_name}{len(self._seen)}")
        check_id(metadata.name, "metadata.name")
        # Several files may each bring the classes and storage that they need.
        scope = "" if given.kind in ("Node", "Pod", *WORKLOADS) else given.source_name
        if (key := (scope, *metadata.key(given.kind))) in self._seen:
            raise Refusal("metadata.name: it is given twice")
        self._seen.add(key)
        return metadata

    def _add_storage(self, storage: Storage) -> None:
        check_storage(storage)
        self.manifests.classes += storage.classes
        self.manifests.volumes += storage.volumes
        self.manifests.claims += storage.claims

    def _read_pod(self, plain: dict[str, Any], metadata: Metadata) -> None:
        phase = convert(plain.get("status", {}), _Status, "status").phase
        if phase in ("Succeeded", "Failed"):
            return
        if metadata.deletion_timestamp:
            self.manifests.terminating.add(f"{metadata.namespace or 'default'}/{metadata.name}")
        self._add_pods(plain.get("spec", {}), metadata, "spec", exported=bool(phase))

    def _read_workload(self, kind: str, plain: dict[str, Any], metadata: Metadata) -> None:
        workload = read_workload(kind, plain, metadata)
        if metadata.key(kind) not in self._owners_of_pods and self._workloads.isdisjoint(owners(metadata)):
            self._add_pods(workload.pod_spec, workload.pod_metadata, "spec.template.spec", workload)

    def _add_pods(
        self,
        plain: Any,
        metadata: Metadata,
        where: str,
        workload: Workload | None = None,
        exported: bool = False,
    ) -> None:
        spec, priorities = convert(plain, PodSpec, where), self.manifests.priorities
        require_containers(spec, where)
        pod = replace(
            to_pod(spec, metadata, where, priorities), replicas=workload.replicas if workload else None
        )
        with located(where):
            check_pod(pod)
        self._warn(unhonoured(plain, spec, pod, where, priorities, placed=exported and bool(pod.node)))
        claims = [(f"{claim.name}-", claim, "") for claim in workload.claims] if workload else []
        for index, volume in enumerate(spec.volumes):
            if volume.ephemeral:
                at = f"{where}.volumes[{index}].ephemeral.volumeClaimTemplate"
                claim = read_claim(volume.ephemeral.volume_claim_template, Metadata(), at)
                claims.append(("", claim, f"-{volume.name}"))
        self._pods += (workload.replicas if workload else 1) * (1 + len(claims))
        if self._pods > limits.PENDING_PODS:
            raise Refusal(f"more pods and claims than the limit of {limits.PENDING_PODS}", "limit")
        pods: Iterable[Pod] = [pod]
        if workload and workload.first_ordinal is not None:
            pods = stateful_pods(pod, workload.first_ordinal)
        if claims:
            pods = (self._with_claims(copy, claims) for each in pods for copy in each.copies())
        self.manifests.pods += pods

    def _with_claims(self, pod: Pod, templates: list[tuple[str, Claim, str]]) -> Pod:
        """It gets its own copy of each, named after it between a prefix and a suffix."""
        claims = tuple(
            replace(claim, name=prefix + pod.name + suffix, namespace=pod.namespace)
            for prefix, claim, suffix in templates
        )
        if not pod.node:  # The claims of a pod that runs have been made already.
            check_storage(Storage(claims=claims))
            self.manifests.template_claims += claims
        return replace(pod, claims=(*pod.claims, *(claim.name for claim in claims)))
