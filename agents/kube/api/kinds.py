"""The kinds of object that we read or write, and their paths."""

from typing import Any, NamedTuple

Object = dict[str, Any]
"""A Kubernetes object, as decoded JSON."""


class Kind(NamedTuple):
    name: str
    resource: str
    group: str = ""
    version: str = "v1"
    custom: bool = False
    """A custom resource, which a cluster may lack."""

    @property
    def root(self) -> str:
        return f"/apis/{self.group}/{self.version}" if self.group else f"/api/{self.version}"

    def path(self, key: str = "") -> str:
        """Of all objects, of those in `namespace/`, or of the one with this key."""
        namespace, _, name = key.rpartition("/")
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"{self.root}{scope}/{self.resource}/{name}".removesuffix("/")


def key_of(plain: Object) -> str:
    """`namespace/name`, or just the name of an object that is in none."""
    metadata = plain["metadata"]
    return f"{metadata['namespace']}/{metadata['name']}" if "namespace" in metadata else str(metadata["name"])


POD = Kind("Pod", "pods")
NODE = Kind("Node", "nodes")
EVENT = Kind("Event", "events")
NAMESPACE = Kind("Namespace", "namespaces")
SERVICE = Kind("Service", "services")
VOLUME = Kind("PersistentVolume", "persistentvolumes")
CLAIM = Kind("PersistentVolumeClaim", "persistentvolumeclaims")
STORAGE_CLASS = Kind("StorageClass", "storageclasses", "storage.k8s.io")
CSI_NODE = Kind("CSINode", "csinodes", "storage.k8s.io")
PRIORITY_CLASS = Kind("PriorityClass", "priorityclasses", "scheduling.k8s.io")
BUDGET = Kind("PodDisruptionBudget", "poddisruptionbudgets", "policy")
ACCESS_REVIEW = Kind("SelfSubjectAccessReview", "selfsubjectaccessreviews", "authorization.k8s.io")
CONTROLLERS = (
    Kind("ReplicaSet", "replicasets", "apps"),
    Kind("StatefulSet", "statefulsets", "apps"),
    Kind("ReplicationController", "replicationcontrollers"),
)
POD_GROUPS = (
    Kind("PodGroup", "podgroups", "scheduling.x-k8s.io", "v1alpha1", custom=True),
    Kind("PodGroup", "podgroups", "scheduling.volcano.sh", "v1beta1", custom=True),
)
