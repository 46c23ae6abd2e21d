"""Short ways to write Kubernetes objects, and `apportion place` in this process."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import yaml

from apportion.allocator.cli.main import build_app
from apportion.proto.kube import read_manifests

ZONE = "topology.kubernetes.io/zone"

NODES = """
kind: List
items:
- {kind: Node, metadata: {name: a}, status: {allocatable: {cpu: 4, memory: 8Gi, nvidia.com/gpu: 2}}}
- {kind: Node, metadata: {name: b}, status: {allocatable: {cpu: 4, memory: 8Gi}}}
"""
PODS = """
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  template: {spec: {containers: [{resources: {requests: {cpu: 3}}}]}}
---
kind: Pod
metadata: {name: train, namespace: ml}
spec: {priority: 1, containers: [{resources: {limits: {nvidia.com/gpu: 0.5}}}]}
"""


def kube(kind, key, labels=None, annotations=None, owner=None, **body):
    namespace, _, name = key.rpartition("/")
    metadata = {
        "name": name,
        "namespace": namespace,
        "labels": labels or {},
        "annotations": annotations or {},
    }
    if owner:
        metadata["ownerReferences"] = [dict(zip(("kind", "name"), owner.split("/"), strict=True))]
    return {"kind": kind, "metadata": metadata, **body}


def node(name, cpu=4, labels=None, pods=110, **spec):
    status = {"allocatable": {"cpu": cpu, "memory": "16Gi", "pods": pods}}
    return kube("Node", name, {"kubernetes.io/hostname": name, **(labels or {})}, spec=spec, status=status)


def asking(**requests):
    return {"resources": {"requests": requests}}


def template(cpu=1, labels=None, annotations=None, **spec):
    metadata = {"labels": labels or {}, "annotations": annotations or {}}
    return {"metadata": metadata, "spec": {"containers": [asking(cpu=cpu)], **spec}}


def pod(key="p", cpu=1, labels=None, annotations=None, owner=None, **spec):
    return kube("Pod", key, labels, annotations, owner, spec=template(cpu, **spec)["spec"])


def running(key, on, cpu=1, labels=None, owner="ReplicaSet/app", **spec):
    return pod(key, cpu, labels, owner=owner, nodeName=on, **spec) | {"status": {"phase": "Running"}}


def deployment(key, replicas, cpu=1, **spec):
    return kube(
        "Deployment", key, spec={"replicas": replicas, "template": template(cpu, {"app": key}, **spec)}
    )


def _workload(kind, version="", **spec):
    return kube(kind, "team/w", spec=spec) | {"apiVersion": version}


def _replicas(count, **more):
    return {"replicas": count, "template": template(), **more}


_JOB = {"parallelism": 2, "template": template()}
_RAY = {
    "headGroupSpec": {"template": template()},
    "workerGroupSpecs": [_replicas(9, groupName="gpu", minReplicas=1, maxReplicas=2)],
}
WORKLOADS = {
    "Deployment": (_workload("Deployment", **_replicas(2)), "w-0 w-1"),
    "StatefulSet": (_workload("StatefulSet", **_replicas(2), ordinals={"start": 5}), "w-5 w-6"),
    "Job": (_workload("Job", **_JOB, completions=1), "w-0"),
    "indexed Job": (_workload("Job", **_JOB, completions=9, completionMode="Indexed"), "w-0 w-1"),
    "CronJob": (_workload("CronJob", jobTemplate={"spec": _JOB}), "w-0 w-1"),
    "JobSet": (
        _workload("JobSet", replicatedJobs=[{"name": "a", "replicas": 2, "template": {"spec": _JOB}}]),
        "w-a-0-0 w-a-0-1 w-a-1-0 w-a-1-1",
    ),
    "LeaderWorkerSet": (
        _workload(
            "LeaderWorkerSet", replicas=2, leaderWorkerTemplate={"size": 2, "workerTemplate": template()}
        ),
        "w-0 w-0-1 w-1 w-1-1",
    ),
    "PyTorchJob": (
        _workload("PyTorchJob", pytorchReplicaSpecs={"Master": _replicas(1), "Worker": _replicas(2)}),
        "w-master-0 w-worker-0 w-worker-1",
    ),
    "TFJob": (
        _workload(
            "TFJob", tfReplicaSpecs={"PS": _replicas(2)}, runPolicy={"schedulingPolicy": {"minAvailable": 1}}
        ),
        "w-ps-0 w-ps-1",
    ),
    "MPIJob": (_workload("MPIJob", mpiReplicaSpecs={"Launcher": {"template": template()}}), "w-launcher-0"),
    "Volcano": (
        _workload("Job", "batch.volcano.sh/v1alpha1", tasks=[_replicas(3, name="t", minAvailable=2)]),
        "w-t-0 w-t-1 w-t-2",
    ),
    "RayCluster": (
        _workload("RayCluster", **_RAY, enableInTreeAutoscaling=True),
        "w-head w-gpu-worker-0 w-gpu-worker-1",
    ),
    "RayJob": (
        _workload("RayJob", rayClusterSpec=_RAY, submitterPodTemplate=template()),
        "w-head w-gpu-worker-0 w-gpu-worker-1 w-submitter",
    ),
}
"""One of each kind, and the names of its pods."""


def read(*objects):
    return read_manifests(json.dumps(objects), "in.json")


class Printed(NamedTuple):
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def nodes(self):
        """By the pod's name."""
        return {pod_id.partition("/")[2]: each["node"] for pod_id, each in self.json.items()}


def run_place(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), write_through=True), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        build_app(["place"])(["place", *map(str, arguments)], result_action="return_value")
    return Printed(out.buffer.getvalue().decode(), err.getvalue())


def place_in(folder, cluster, pods=(), *options, new_node=None):
    """Each list of objects, or text, is saved in the folder first."""

    def saved(name, objects):
        (folder / name).write_text(objects if isinstance(objects, str) else yaml.safe_dump_all(objects))
        return folder / name

    arguments = ["--cluster", saved("cluster.yaml", cluster), *options]
    arguments += [saved("pods.yaml", pods)] if pods else []
    arguments += ["--add-nodes", saved("node.yaml", [new_node])] if new_node else []
    return run_place(*arguments)
