"""Kubernetes' spelling of nodes and pods."""
