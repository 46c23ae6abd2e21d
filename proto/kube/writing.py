"""Pods and nodes as Kubernetes objects, with as much as a scheduler extender is likely to read."""

import re
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from apportion.proto.kube.quantities import OUR_NAMES, parse_quantity
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pods import Pod
from apportion.proto.resources import Resources
from apportion.proto.resources.amounts import SIZED, UNITS_PER_BYTE

_THEIR_NAMES = {ours: theirs for theirs, ours in OUR_NAMES.items()}


def write_pod(pod: Pod) -> dict[str, Any]:
    requests = _quantities(pod.resources)
    resources = {
        "requests": requests,
        "limits": {name: each for name, each in requests.items() if "/" in name},
    }
    ports = [
        {"containerPort": each.port, "hostPort": each.port, "protocol": each.protocol, "hostIP": each.ip}
        for each in pod.host_ports
    ]
    tolerations = [
        {"key": each.key, "effect": each.effect}
        | ({"operator": "Exists"} if each.value is None else {"operator": "Equal", "value": each.value})
        for each in pod.tolerations
    ]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": pod.name,
            "namespace": pod.namespace,
            "uid": str(uuid5(NAMESPACE_URL, pod.id)),
            "labels": pod.labels,
            "annotations": pod.annotations,
        },
        "spec": {
            "containers": [{"name": "main", "resources": resources, "ports": ports}],
            "priority": pod.priority,
            "nodeSelector": pod.node_selector,
            "tolerations": tolerations,
            "volumes": [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in pod.claims],
        },
    }


def write_node(node: AgentSpec) -> dict[str, Any]:
    amounts = _quantities(node.resources) | ({} if node.max_pods is None else {"pods": str(node.max_pods)})
    taints = [{"key": each.key, "value": each.value, "effect": each.effect} for each in node.taints]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": node.id, "labels": node.labels},
        "spec": {"taints": taints, "unschedulable": node.cordoned},
        "status": {"allocatable": amounts, "capacity": amounts},
    }


def _quantities(resources: Resources) -> dict[str, str]:
    return {_THEIR_NAMES.get(name, name): _quantity(name, units) for name, units in resources.plain.items()}


def _quantity(name: str, units: int) -> str:
    if name in SIZED:
        return str(units // UNITS_PER_BYTE)
    if page := re.fullmatch(r"hugepages-([0-9]{1,9}[KMG]i)", name):
        return str(units * parse_quantity(page[1]) // 1000)
    return f"{units}m" if units % 1000 else str(units // 1000)
