"""Fields that are neither read nor known to be harmless. Most are misspelt, or indented wrongly."""

import difflib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from apportion.proto.errors import quote

_METADATA = """annotations clusterName creationTimestamp deletionGracePeriodSeconds deletionTimestamp
finalizers generateName generation labels managedFields name namespace ownerReferences resourceVersion
selfLink uid"""
_CLAIM_SPEC = "accessModes dataSource dataSourceRef resources selector storageClassName volumeMode volumeName"
_OBJECT = {"": "apiVersion kind metadata spec status", "metadata": _METADATA}


def _workload(spec: str) -> dict[str, str]:
    template = {"spec.template": "metadata spec", "spec.template.metadata": _METADATA}
    return _OBJECT | {"spec": f"selector template {spec}"} | template


_FIELDS = {
    "Node": _OBJECT | {"spec": "configSource externalID podCIDR podCIDRs providerID taints unschedulable"},
    "Pod": _OBJECT,
    "Deployment": _workload(
        "minReadySeconds paused progressDeadlineSeconds replicas revisionHistoryLimit strategy"
    ),
    "ReplicaSet": _workload("minReadySeconds replicas"),
    "ReplicationController": _workload("minReadySeconds replicas"),
    "StatefulSet": _workload(
        """minReadySeconds ordinals persistentVolumeClaimRetentionPolicy podManagementPolicy replicas
        revisionHistoryLimit serviceName updateStrategy volumeClaimTemplates"""
    ),
    "DaemonSet": _workload("minReadySeconds revisionHistoryLimit updateStrategy"),
    "Job": _workload(
        """activeDeadlineSeconds backoffLimit backoffLimitPerIndex completionMode completions managedBy
        manualSelector maxFailedIndexes parallelism podFailurePolicy podReplacementPolicy successPolicy
        suspend ttlSecondsAfterFinished"""
    ),
    "PersistentVolume": _OBJECT,
    "PersistentVolumeClaim": _OBJECT | {"spec": _CLAIM_SPEC},
    "StorageClass": {
        "": """allowVolumeExpansion allowedTopologies apiVersion kind metadata mountOptions parameters
        provisioner reclaimPolicy volumeBindingMode""",
        "metadata": _METADATA,
    },
}
_KNOWN = {
    kind: {path: frozenset(names.split()) for path, names in parts.items()} for kind, parts in _FIELDS.items()
}


def strays_in_object(kind: str, plain: Mapping[str, Any]) -> Iterator[str]:
    """Warnings about an object that has been read. Its pod spec is not looked at."""
    for path, known in _KNOWN.get(kind, {}).items():
        part: Any = plain
        for key in filter(None, path.split(".")):
            part = part.get(key) if isinstance(part, dict) else None
        if isinstance(part, dict) and not part.keys() <= known:
            yield from strays(part, known, path)


def strays(plain: Mapping[str, Any], known: Collection[str], field: str) -> Iterator[str]:
    for key, value in plain.items():
        if key not in known and value:
            close = difflib.get_close_matches(key[:80], known, 1, 0.8)
            hint = f"; did you mean {close[0]}?" if close else ""
            yield f"{field}{'.' * bool(field)}{quote(key)[1:-1]} is not honoured{hint}"
