"""Reading a dump of a cluster and answering a question about it, timed around the real command."""

import random
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import trio

from apportion.bench.cases.meter import Figures, Meter, format_number, peak_mib

_ZONE_LABEL, _ZONES = "topology.kubernetes.io/zone", 10
_PODS_PER_APP = 50
_IMAGES_PER_NODE = 30
_TIME = "2030-01-01T00:00:00Z"
_CONDITIONS = ("Initialized", "Ready", "ContainersReady", "PodScheduled")


async def place_dump(meter: Meter, nodes: int, pods: int) -> Figures:
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cluster.json")
        _write(path, _objects(nodes, pods))
        size = format_number(path.stat().st_size / 2**20)
        meter.say(f"Using a dump of {nodes} nodes and {pods} pods, in {size} MiB of JSON")
        command = [sys.executable, "-m", "apportion.allocator.cli", "place", "--json", "--cluster", str(path)]
        for phase, lost in (("node", "node-0"), ("zone", f"{_ZONE_LABEL}=zone-0")):
            with meter.timed(phase) as lap:
                await trio.run_process(
                    [*command, "--without", lost], stdout=subprocess.DEVNULL, capture_stderr=True
                )
            figures[f"{phase}_s"] = lap.seconds
            meter.say(f"Reading it and losing a {phase} took {lap}")
    return figures | {"peak_mib": peak_mib(resource.RUSAGE_CHILDREN)}


def _write(path: Path, objects: Iterator[dict[str, Any]]) -> None:
    """Indented as kubectl does it, which makes up most of the size."""
    with path.open("wb") as file:
        file.write(b'{\n    "apiVersion": "v1",\n    "items": [')
        for index, each in enumerate(objects):
            text = b"\n" + msgspec.json.format(msgspec.json.encode(each), indent=4)
            file.write(b"," * bool(index) + text.replace(b"\n", b"\n        "))
        file.write(b'\n    ],\n    "kind": "List"\n}\n')


def _objects(nodes: int, pods: int) -> Iterator[dict[str, Any]]:
    dice, apps = random.Random(1), range(pods // _PODS_PER_APP + 1)
    for index in range(nodes):
        yield _node(index, dice.choices(apps, k=_IMAGES_PER_NODE))
    for index in range(pods):
        yield _pod(index, dice.choice(apps), f"node-{index % nodes}")


def _node(index: int, apps: list[int]) -> dict[str, Any]:
    name, amounts = f"node-{index}", {"cpu": "64", "memory": "256Gi", "pods": "110"}
    labels = {"kubernetes.io/hostname": name, _ZONE_LABEL: f"zone-{index % _ZONES}"}
    status = {
        "allocatable": amounts,
        "capacity": amounts,
        "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": _TIME}],
        "images": [{"names": [f"example.com/app-{app}:1"], "sizeBytes": 2**28} for app in apps],
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "status": status,
    }


def _pod(index: int, app: int, node: str) -> dict[str, Any]:
    """With the bulk that a real one has: probes, mounts, conditions and statuses."""
    requests = {"cpu": f"{100 + app % 20 * 100}m", "memory": f"{256 + app % 13 * 256}Mi"}
    common = {
        "name": "main",
        "image": f"example.com/app-{app}:1",
        "resources": {"requests": requests, "limits": {"memory": requests["memory"]}},
        "volumeMounts": [{"name": f"token-{index}", "mountPath": "/var/run/secrets", "readOnly": True}],
    }
    container = common | {
        "env": [{"name": f"SETTING_{number}", "value": "value"} for number in range(6)],
        "ports": [{"containerPort": 8080, "name": "http", "protocol": "TCP"}],
        "readinessProbe": {"httpGet": {"path": "/", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10},
    }
    metadata = {
        "name": f"app-{app}-{index}",
        "namespace": f"team-{app % 50}",
        "creationTimestamp": _TIME,
        "labels": {"app": f"app-{app}", "pod-template-hash": "5d"},
        "ownerReferences": [{"kind": "ReplicaSet", "name": f"app-{app}-5d", "controller": True}],
    }
    sources = [{"configMap": {"name": name, "items": [{"key": name, "path": name}]}} for name in "abc"]
    spec = {
        "containers": [container],
        "nodeName": node,
        "priority": 0,
        "tolerations": [
            {"key": f"node.kubernetes.io/{state}", "operator": "Exists", "effect": "NoExecute"}
            for state in ("not-ready", "unreachable")
        ],
        "volumes": [{"name": f"token-{index}", "projected": {"sources": sources}}],
    }
    status = {
        "phase": "Running",
        "startTime": _TIME,
        "conditions": [{"type": each, "status": "True", "lastTransitionTime": _TIME} for each in _CONDITIONS],
        "containerStatuses": [
            common | {"allocatedResources": requests, "state": {"running": {"startedAt": _TIME}}}
        ],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status}
