"""A file of Kubernetes objects: several documents, lists, or the output of `kubectl get`."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from apportion.proto import limits
from apportion.proto.errors import Refusal, quote
from apportion.proto.kube.checks import check_pod, check_storage
from apportion.proto.kube.documents import read_documents
from apportion.proto.kube.nodes import read_node
from apportion.proto.kube.pod_spec import PodSpec, require_containers, to_pod, unhonoured
from apportion.proto.kube.schema import Loose, Metadata, convert
from apportion.proto.kube.storage import read_claim, read_class, read_volume
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pods import Claim, Pod, Storage, StorageClass, Volume
from apportion.proto.names import check_id

_WORKLOADS = frozenset(("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "Job"))
_READ = ("Node", "Pod", "StorageClass", "PersistentVolume", "PersistentVolumeClaim", *_WORKLOADS)
_HARMLESS = """ClusterRole ClusterRoleBinding ConfigMap Endpoints EndpointSlice Event Ingress Namespace
NetworkPolicy PodDisruptionBudget Role RoleBinding Secret Service ServiceAccount"""
_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_Count = Annotated[int, Meta(ge=0, le=limits.PENDING_PODS)]


@dataclass
class Manifests:
    nodes: list[AgentSpec] = field(default_factory=list)
    pods: list[Pod] = field(default_factory=list)
    """Without finished ones. A workload is one pod with `replicas`, unless each has its own claims."""
    terminating: set[str] = field(default_factory=set)
    """The ids of the pods that are being deleted."""
    classes: list[StorageClass] = field(default_factory=list)
    volumes: list[Volume] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    template_claims: list[Claim] = field(default_factory=list)
    """What pods' templates would make, where no claim of that name is given."""
    warnings: list[str] = field(default_factory=list)

    @property
    def storage(self) -> Storage:
        claims = {claim.id: claim for claim in (*self.template_claims, *self.claims)}
        return Storage(tuple(self.classes), tuple(self.volumes), tuple(claims.values()))

    def extend(self, other: "Manifests", source_name: str) -> None:
        """Add another file's objects."""
        if twice := {node.id for node in self.nodes} & {node.id for node in other.nodes}:
            raise Refusal(f"{source_name}: Node {quote(min(twice))}: metadata.name: an earlier file has it")
        self.terminating |= other.terminating
        for part in ("nodes", "pods", "classes", "volumes", "claims", "template_claims", "warnings"):
            getattr(self, part).extend(getattr(other, part))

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
    with _located(source_name):
        objects = list(_objects(read_documents(text)))
        reader = _Reader(source_name)
        # Pods may come before the priority classes that they name.
        for kind, plain, place in sorted(objects, key=lambda each: each[0] != "PriorityClass"):
            with _located(place):
                reader.read(kind, plain, place)
    return reader.manifests


def read_pod_spec(
    spec: Mapping[str, Any], name: str, namespace: str = "default", labels: Mapping[str, str] | None = None
) -> tuple[Pod, list[str]]:
    """One pod from a decoded `spec`, with warnings about the fields that are not honoured."""
    read = convert(spec, PodSpec, "spec")
    pod = to_pod(read, Metadata(name, "", namespace, dict(labels or {})), "spec", _SYSTEM_PRIORITIES)
    check_pod(pod)
    return pod, list(unhonoured(spec, read, pod, "spec", _SYSTEM_PRIORITIES))


@contextmanager
def _located(place: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise Refusal(f"{place}: {refusal}", refusal.code) from None


def _objects(documents: list[Any]) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Each object's kind, its fields, and how to name it in a message."""
    stack = [(document, "", f"document {number}") for number, document in enumerate(documents, 1)][::-1]
    while stack:
        plain, implied_kind, place = stack.pop()
        if plain is None:
            continue
        kind = plain.get("kind", implied_kind) if isinstance(plain, dict) else "List"
        if not (kind and isinstance(kind, str) and isinstance(plain, dict | list)):
            raise Refusal(f"{place}: kind: it is missing, so this is not a Kubernetes object")
        if isinstance(plain, dict) and not kind.endswith("List"):
            yield kind, plain, _name_for_messages(kind, plain.get("metadata"), place)
            continue
        items = plain if isinstance(plain, list) else plain.get("items", [])
        if not isinstance(items, list):
            raise Refusal(f"{place}: items: expected a list")
        numbered = reversed(list(enumerate(items, 1)))
        stack += [(item, kind.removesuffix("List"), f"{place[:80]}, item {n}") for n, item in numbered]


def _name_for_messages(kind: str, metadata: object, place: str) -> str:
    kind = quote(kind)[1:-1]
    if not isinstance(metadata, dict) or not isinstance(name := metadata.get("name"), str):
        return f"{kind} in {place}"
    namespace = metadata.get("namespace")
    return f"{kind} {quote(f'{namespace}/{name}' if isinstance(namespace, str) else name)}"


class _Template(Loose, frozen=True):
    spec: dict[str, Any]
    metadata: Metadata = Metadata()


class _WorkloadSpec(Loose, frozen=True):
    template: _Template
    replicas: _Count = 1
    parallelism: _Count = 1
    completions: Annotated[int, Meta(ge=0)] | None = None
    suspend: bool = False
    volume_claim_templates: list[dict[str, Any]] = []


class _Status(Loose, frozen=True):
    phase: str = ""
    completion_time: str = ""


class _PriorityClass(Loose, frozen=True):
    value: int
    global_default: bool = False


class _Reader:
    def __init__(self, source_name: str) -> None:
        self.manifests = Manifests()
        self._source_name = source_name
        self._place = ""
        self._priorities = dict(_SYSTEM_PRIORITIES)
        self._seen: set[tuple[str, str, str]] = set()
        self._pods = 0

    def read(self, kind: str, plain: dict[str, Any], place: str) -> None:
        self._place = place
        if kind == "Node":
            self.manifests.nodes.append(read_node(plain, self._metadata(kind, plain)))
        elif kind == "Pod":
            self._read_pod(plain, self._metadata(kind, plain))
        elif kind in _WORKLOADS:
            self._read_workload(kind, plain, self._metadata(kind, plain))
        elif kind == "StorageClass":
            self._add_storage(Storage(classes=(read_class(plain, self._metadata(kind, plain)),)))
        elif kind == "PersistentVolume":
            self._add_storage(Storage(volumes=(read_volume(plain, self._metadata(kind, plain)),)))
        elif kind == "PersistentVolumeClaim":
            self._add_storage(Storage(claims=(read_claim(plain, self._metadata(kind, plain)),)))
            if plain["spec"].get("volumeAttributesClassName"):
                self._warn("spec.volumeAttributesClassName is not honoured")
        elif kind == "PriorityClass":
            read = convert(plain, _PriorityClass, "")
            self._priorities[self._metadata(kind, plain).name] = read.value
            if read.global_default:
                self._priorities[""] = read.value
        elif meant := [known for known in _READ if known.lower() == kind.strip().lower()]:
            raise Refusal(f"kind: it is spelt {meant[0]}")
        elif kind not in _HARMLESS.split():
            self._warn("this kind of object is not honoured")

    def _warn(self, text: str) -> None:
        self.manifests.warnings.append(f"{self._source_name}: {self._place}: {text}")

    def _metadata(self, kind: str, plain: dict[str, Any]) -> Metadata:
        metadata = convert(plain.get("metadata", {}), Metadata, "metadata")
        if not metadata.name and metadata.generate_name:
            metadata = replace(metadata, name=f"{metadata.generate_name}{len(self._seen)}")
        check_id(metadata.name, "metadata.name")
        key = kind, metadata.namespace or "default", metadata.name
        if key in self._seen:
            raise Refusal("metadata.name: it is given twice")
        self._seen.add(key)
        return metadata

    def _add_storage(self, storage: Storage) -> None:
        check_storage(storage)
        self.manifests.classes += storage.classes
        self.manifests.volumes += storage.volumes
        self.manifests.claims += storage.claims

    def _read_pod(self, plain: dict[str, Any], metadata: Metadata) -> None:
        if convert(plain.get("status", {}), _Status, "status").phase in ("Succeeded", "Failed"):
            return
        if metadata.deletion_timestamp:
            self.manifests.terminating.add(f"{metadata.namespace or 'default'}/{metadata.name}")
        self._add_pods(plain.get("spec", {}), metadata, "spec", None, [])

    def _read_workload(self, kind: str, plain: dict[str, Any], metadata: Metadata) -> None:
        if any(owner.get("kind") == "Deployment" for owner in metadata.owner_references):
            return  # Its deployment stands for it.
        spec = convert(plain.get("spec", {}), _WorkloadSpec, "spec")
        template, replicas = spec.template.metadata, spec.replicas
        labels = template.labels
        if kind == "Job":
            idle = spec.suspend or convert(plain.get("status", {}), _Status, "status").completion_time
            wanted = spec.parallelism if spec.completions is None else min(spec.parallelism, spec.completions)
            replicas = 0 if idle else wanted
            labels = {"job-name": metadata.name, "batch.kubernetes.io/job-name": metadata.name} | labels
        template = replace(template, name=metadata.name, namespace=metadata.namespace, labels=labels)
        claims = []
        for index, each in enumerate(spec.volume_claim_templates):
            where = f"spec.volumeClaimTemplates[{index}]"
            claim = read_claim(each, convert(each.get("metadata", {}), Metadata, f"{where}.metadata"), where)
            claims.append((f"{claim.name}-", claim, ""))
        self._add_pods(spec.template.spec, template, "spec.template.spec", replicas, claims)

    def _add_pods(
        self,
        plain: Any,
        metadata: Metadata,
        where: str,
        replicas: int | None,
        claims: list[tuple[str, Claim, str]],
    ) -> None:
        """Each pod gets its own copy of `claims`, named after it between a prefix and a suffix."""
        spec = convert(plain, PodSpec, where)
        require_containers(spec, where)
        pod = replace(to_pod(spec, metadata, where, self._priorities), replicas=replicas)
        with _located(where):
            check_pod(pod)
        for warning in unhonoured(plain, spec, pod, where, self._priorities):
            self._warn(warning)
        for index, volume in enumerate(spec.volumes):
            if volume.ephemeral:
                at = f"{where}.volumes[{index}].ephemeral.volumeClaimTemplate"
                claim = read_claim(volume.ephemeral.volume_claim_template, Metadata(), at)
                claims.append(("", claim, f"-{volume.name}"))
        self._pods += (1 if replicas is None else replicas) * (1 + len(claims))
        if self._pods > limits.PENDING_PODS:
            raise Refusal(f"more pods and claims than the limit of {limits.PENDING_PODS}", "limit")
        self.manifests.pods += (self._with_claims(copy, claims) for copy in pod.copies()) if claims else [pod]

    def _with_claims(self, pod: Pod, templates: list[tuple[str, Claim, str]]) -> Pod:
        claims = tuple(
            replace(claim, name=prefix + pod.name + suffix, namespace=pod.namespace)
            for prefix, claim, suffix in templates
        )
        if not pod.node:  # The claims of a pod that runs have been made already.
            check_storage(Storage(claims=claims))
            self.manifests.template_claims += claims
        return replace(pod, claims=(*pod.claims, *(claim.name for claim in claims)))
