"""Kubernetes' spelling of nodes, pods and volumes."""

from apportion.proto.kube.manifests import Manifests, read_manifests

__all__ = ["Manifests", "read_manifests"]
