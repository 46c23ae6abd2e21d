"""Where each kind of workload keeps its pod templates, and what its controller makes of them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from apportion.proto.kube.workloads import batch, built_in
from apportion.proto.kube.workloads.fields import Field
from apportion.proto.kube.workloads.pod_sets import PodSet, Workload


class WorkloadKind(NamedTuple):
    controller: Callable[[Workload, list[Field]], Iterator[PodSet]]
    templates: tuple[str, ...]
    """A `*` stands for each item of a list or a map, and a last `?` for what may be left out."""

    def pod_sets(self, workload: Workload) -> Iterator[PodSet]:
        present = [
            pattern.removesuffix("?")
            for pattern in self.templates
            if not pattern.endswith("?") or workload.root.at(pattern[:-1]).plain is not None
        ]
        return self.controller(workload, [each for path in present for each in workload.root.find(path)])


def _kind(controller: Callable[[Workload, list[Field]], Iterator[PodSet]], *templates: str) -> WorkloadKind:
    return WorkloadKind(controller, templates)


WORKLOADS = {
    "Deployment": _kind(built_in.deployment, "spec.template"),
    "ReplicaSet": _kind(built_in.replica_set, "spec.template"),
    "ReplicationController": _kind(built_in.replica_set, "spec.template"),
    "StatefulSet": _kind(built_in.stateful_set, "spec.template"),
    "DaemonSet": _kind(built_in.daemon_set, "spec.template"),
    "Job": _kind(built_in.job, "spec.template"),
    "CronJob": _kind(built_in.job, "spec.jobTemplate.spec.template"),
    "JobSet": _kind(batch.job_set, "spec.replicatedJobs.*.template.spec.template"),
    "LeaderWorkerSet": _kind(
        batch.leader_worker_set,
        "spec.leaderWorkerTemplate.leaderTemplate?",
        "spec.leaderWorkerTemplate.workerTemplate",
    ),
    "PyTorchJob": _kind(batch.kubeflow_job, "spec.pytorchReplicaSpecs.*.template"),
    "TFJob": _kind(batch.kubeflow_job, "spec.tfReplicaSpecs.*.template"),
    "MPIJob": _kind(batch.kubeflow_job, "spec.mpiReplicaSpecs.*.template"),
    "Job.batch.volcano.sh": _kind(batch.volcano_job, "spec.tasks.*.template"),
    "RayCluster": _kind(batch.ray, "spec.headGroupSpec.template", "spec.workerGroupSpecs.*.template"),
    "RayJob": _kind(
        batch.ray,
        "spec.rayClusterSpec.headGroupSpec.template?",
        "spec.rayClusterSpec.workerGroupSpecs.*.template",
        "spec.submitterPodTemplate?",
    ),
}
