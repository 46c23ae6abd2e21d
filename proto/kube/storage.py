"""StorageClass, PersistentVolume and PersistentVolumeClaim objects."""

from typing import Any, Literal

from apportion.proto.errors import Refusal
from apportion.proto.kube.quantities import Quantity, read_whole
from apportion.proto.kube.schema import LabelSelector, Loose, NodeSelector, Object, Strict, convert
from apportion.proto.messages.pods import AccessMode, Claim, NodeTerm, Requirement, StorageClass, Volume

_Mode = Literal["Filesystem", "Block"]
_OLD_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"
_DEFAULT_ANNOTATIONS = [f"storageclass.{beta}kubernetes.io/is-default-class" for beta in ("", "beta.")]
_MIGRATED_PROVISIONERS = {
    "kubernetes.io/aws-ebs": "ebs.csi.aws.com",
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
}


class _TopologyExpression(Strict, frozen=True):
    key: str
    values: tuple[str, ...]


class _Topology(Strict, frozen=True):
    match_label_expressions: tuple[_TopologyExpression, ...] = ()


class _Class(Object, frozen=True):
    provisioner: str = ""
    volume_binding_mode: Literal["Immediate", "WaitForFirstConsumer"] = "Immediate"
    allowed_topologies: tuple[_Topology, ...] = ()


def read_class(plain: dict[str, Any]) -> StorageClass:
    read = convert(plain, _Class, "")
    metadata = read.metadata
    return StorageClass(
        metadata.name,
        provisions=read.provisioner not in ("", "kubernetes.io/no-provisioner"),
        wait_for_consumer=read.volume_binding_mode == "WaitForFirstConsumer",
        topologies=tuple(
            NodeTerm(tuple(Requirement(each.key, "In", each.values) for each in term.match_label_expressions))
            for term in read.allowed_topologies
        ),
        default=any(metadata.annotations.get(key) == "true" for key in _DEFAULT_ANNOTATIONS),
        driver=_MIGRATED_PROVISIONERS.get(read.provisioner, read.provisioner),
    )


class _Status(Loose, frozen=True):
    phase: str = ""


class _Reference(Loose, frozen=True):
    name: str
    namespace: str = ""


class _VolumeAffinity(Strict, frozen=True):
    required: NodeSelector | None = None


class _CsiSource(Loose, frozen=True):
    driver: str = ""
    volume_handle: str = ""


class _VolumeSpec(Loose, frozen=True):
    capacity: dict[str, Quantity]
    access_modes: tuple[AccessMode, ...] = ("ReadWriteOnce",)
    storage_class_name: str = ""
    volume_mode: _Mode = "Filesystem"
    node_affinity: _VolumeAffinity = _VolumeAffinity()
    claim_ref: _Reference | None = None
    csi: _CsiSource = _CsiSource()


class _Volume(Object, frozen=True, kw_only=True):
    spec: _VolumeSpec
    status: _Status = _Status()


def read_volume(plain: dict[str, Any]) -> Volume:
    read = convert(plain, _Volume, "")
    metadata, spec, phase = read.metadata, read.spec, read.status.phase
    # A released volume still names its old claim, but no new claim of that name may have it.
    reference = None if phase in ("Released", "Failed") else spec.claim_ref
    return Volume(
        metadata.name,
        _size(spec.capacity, "spec.capacity"),
        metadata.annotations.get(_OLD_CLASS_ANNOTATION, spec.storage_class_name),
        spec.access_modes,
        block=spec.volume_mode == "Block",
        labels=metadata.labels,
        node_affinity=spec.node_affinity.required.read() if spec.node_affinity.required else (),
        claim=f"{reference.namespace or 'default'}/{reference.name}" if reference else "",
        available=phase in ("", "Available") and not metadata.deletion_timestamp,
        driver=spec.csi.driver or metadata.annotations.get("pv.kubernetes.io/migrated-to", ""),
        handle=spec.csi.volume_handle,
    )


class _ClaimResources(Strict, frozen=True):
    requests: dict[str, Quantity]
    limits: dict[str, Quantity] = {}


class _ClaimSpec(Loose, frozen=True):
    resources: _ClaimResources
    access_modes: tuple[AccessMode, ...] = ("ReadWriteOnce",)
    storage_class_name: str | None = None
    volume_mode: _Mode = "Filesystem"
    selector: LabelSelector = LabelSelector()
    volume_name: str = ""


class _Claim(Object, frozen=True, kw_only=True):
    spec: _ClaimSpec
    status: _Status = _Status()


def read_claim(plain: dict[str, Any], field: str = "") -> Claim:
    read = convert(plain, _Claim, field)
    metadata = read.metadata
    return Claim(
        metadata.name,
        _size(read.spec.resources.requests, f"{field}.spec.resources.requests".lstrip(".")),
        metadata.namespace or "default",
        metadata.annotations.get(_OLD_CLASS_ANNOTATION, read.spec.storage_class_name),
        read.spec.access_modes,
        block=read.spec.volume_mode == "Block",
        selector=read.spec.selector.read(),
        volume=read.spec.volume_name,
        node=metadata.annotations.get("volume.kubernetes.io/selected-node", ""),
        defect=_defect(read),
    )


def _defect(claim: _Claim) -> str:
    metadata = claim.metadata
    if metadata.deletion_timestamp:
        return "is being deleted"
    if claim.status.phase == "Lost":
        return "has lost its volume"
    completed = "pv.kubernetes.io/bind-completed" in metadata.annotations
    if claim.status.phase == "Pending" and claim.spec.volume_name and not completed:
        return "is not yet bound to the volume that it names"
    return ""


def _size(quantities: dict[str, Quantity], field: str) -> int:
    if "storage" not in quantities:
        raise Refusal(f"{field}.storage: it is missing")
    return read_whole(quantities["storage"], f"{field}.storage")
