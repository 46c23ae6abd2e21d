"""Kubernetes' spelling of nodes, pods, workloads and volumes."""

from apportion.proto.kube.manifests import Manifests
from apportion.proto.kube.reader import read_manifests

__all__ = ["Manifests", "read_manifests"]
