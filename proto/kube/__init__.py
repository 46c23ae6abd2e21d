"""Kubernetes' spelling of nodes, pods and volumes."""

from apportion.proto.kube.manifests import Manifests, read_manifests, read_pod_spec
from apportion.proto.kube.quantities import parse_quantity, read_resources

__all__ = ["Manifests", "parse_quantity", "read_manifests", "read_pod_spec", "read_resources"]
