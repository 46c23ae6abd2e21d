"""A manifest read as its author wrote it is the pod that kubectl and a real API server make of it."""

import os
import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace

from apportion.proto.kube import read_manifests
from apportion.proto.kube.pods import read_pod
from support.kube import running_cluster

CLASSES = """
kind: List
apiVersion: v1
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: ranged}}
- {apiVersion: v1, kind: Namespace, metadata: {name: capped}}
- apiVersion: v1
  kind: LimitRange
  metadata: {name: r, namespace: ranged}
  spec: {limits: [{type: Container, default: {memory: 1Gi, cpu: 2}, defaultRequest: {cpu: 250m}}]}
- apiVersion: v1
  kind: LimitRange
  metadata: {name: r, namespace: capped}
  spec: {limits: [{type: Container, max: {cpu: 3}, min: {memory: 5Mi}}]}
- &class {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: usual}, value: 0x10,
    globalDefault: on}
- {<<: *class, metadata: {name: kind}, value: 1_000, globalDefault: no, preemptionPolicy: Never}
- apiVersion: node.k8s.io/v1
  kind: RuntimeClass
  metadata: {name: kata}
  handler: kata
  overhead: {podFixed: {cpu: 250m, memory: 120Mi}}
  scheduling: {nodeSelector: {vm: "yes"}, tolerations: [{key: vm, operator: Exists}]}
"""
BARE = "containers: [{name: c, image: x}]"


def asking(resources, more=""):
    return f"containers: [{{name: c, image: x, resources: {{{resources}}}}}, {more}]"


ADMITTED = [
    ("default", BARE),
    (
        "default",
        f"{BARE}, nodeSelector: {{a: , b: '', y: z, 010: c}}, tolerations: , affinity: {{nodeAffinity: }}",
    ),
    (
        "default",
        f"{BARE}, priorityClassName: kind, activeDeadlineSeconds: 0o17, terminationGracePeriodSeconds: 6e1",
    ),
    ("default", f"{BARE}, runtimeClassName: kata, nodeSelector: {{a: b}}, schedulerName: '', nodeName: ''"),
    (
        "default",
        f"{BARE}, tolerations: [{{key: node.kubernetes.io/not-ready, value: , effect: '', operator: ''}}]",
    ),
    (
        "default",
        "hostNetwork: Y, containers: [{name: c, image: x, ports: [{containerPort: 0120, protocol: ''}]}]",
    ),
    (
        "default",
        "hostNetwork: OFF, containers: [{name: c, image: x, ports: [{containerPort: 80, hostIP: }]}]",
    ),
    ("default", asking("requests: {cpu: 010, memory: 1_000_000}")),
    ("default", asking("requests: {cpu: '010', memory: 1.5e9, ephemeral-storage: 0x400}")),
    ("default", asking("requests: {cpu: , memory: ' 1Gi '}, limits: {cpu: 2}")),
    ("default", asking("requests: {cpu: +.5, memory: 100m}, limits: ")),
    ("default", asking("limits: {example.com/bytes: 2Pi}")),
    ("default", asking("requests: {cpu: 1}") + ", resources: {limits: {cpu: 4, memory: 1Gi}}"),
    (
        "default",
        asking("limits: {cpu: 1, hugepages-2Mi: 2Mi}")
        + ", resources: {limits: {cpu: 2, hugepages-2Mi: 8Mi}}",
    ),
    ("ranged", BARE + ", initContainers: [{name: i, image: x, restartPolicy: Always}]"),
    ("ranged", asking("limits: {cpu: 1}", "{name: d, image: x, resources: {requests: {memory: 1Mi}}}")),
    ("ranged", BARE + ", resources: {limits: {cpu: 4, memory: 4Gi}}"),
    ("capped", BARE),
]
REFUSED = [
    ("ranged", asking("requests: {cpu: 3}")),
    ("capped", asking("limits: {cpu: 4}")),
    ("capped", asking("requests: {memory: 1Mi}")),
    ("default", f"{BARE}, runtimeClassName: kata, nodeSelector: {{vm: 'no'}}"),
]


def manifests(cases):
    pod = "---\n{{apiVersion: v1, kind: Pod, metadata: {{name: p{}, namespace: {}}}, spec: {{{}}}}}\n"
    return "".join(pod.format(number, *case) for number, case in enumerate(cases))


@pytest.mark.slow
def test_pods_are_filled_in_and_refused_alike():
    with running_cluster() as cluster:

        def create(text, *options):
            program = Path(os.environ["APPORTION_KUBE_BIN"], "kubectl")
            kubeconfig = cluster.plane.kubeconfig()
            command = [program, "--kubeconfig", kubeconfig, "--cache-dir", kubeconfig.parent / "cache"]
            command += ["create", "--validate=false", "-f", "-", *options]
            return subprocess.run(command, input=text, capture_output=True, text=True)

        create(CLASSES).check_returncode()
        assert create(manifests(REFUSED)).stdout == ""
        create(manifests(ADMITTED)).check_returncode()
        real = {each["metadata"]["name"]: each for each in cluster.call("GET", "/api/v1/pods")["items"]}
    assert all(pod.defect for pod in read_manifests(CLASSES + manifests(REFUSED), "f").pods)
    for ours in read_manifests(CLASSES + manifests(ADMITTED), "f").pods:
        assert ours == replace(read_pod(real[ours.name]), annotations={})
