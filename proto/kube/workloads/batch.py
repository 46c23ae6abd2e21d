"""The controllers of batch and machine-learning workloads, whose pods are gangs."""

from collections.abc import Iterator

from apportion.proto import limits
from apportion.proto.kube.gangs import Gang
from apportion.proto.kube.pod_spec import Deadline
from apportion.proto.kube.workloads.built_in import job_pods
from apportion.proto.kube.workloads.fields import Field
from apportion.proto.kube.workloads.pod_sets import PodSet, Workload, index_label

_JOB_SET = "jobset.sigs.k8s.io/"
_LEADER_WORKER = "leaderworkerset.sigs.k8s.io/"
_KUBEFLOW = "training.kubeflow.org/"


def job_set(workload: Workload, templates: list[Field]) -> Iterator[PodSet]:
    """One gang, unless each of its Jobs is to have a topology domain to itself."""
    for template in templates:
        job = template.parent.parent
        role = job.parent.get("name", job.parent.key)
        annotations = workload.metadata.annotations | job.get("metadata.annotations", {}, dict[str, str])
        topology = annotations.get(f"alpha.{_JOB_SET}exclusive-topology", "")
        for index in range(job.parent.count("replicas")):
            name = f"{workload.name}-{role}-{index}"
            pods = job_pods(template, name, indexed_by_default=True)
            own = {
                "jobset-name": workload.name,
                "replicatedjob-name": role,
                "job-index": str(index),
                "job-key": name,
            }
            yield pods._replace(
                labels={**pods.labels, **_prefixed(_JOB_SET, own)},
                gang=Gang(name, None, topology) if topology else Gang(workload.name),
                exclusive_by=f"{_JOB_SET}job-key" if topology else "",
            )


def leader_worker_set(workload: Workload, templates: list[Field]) -> Iterator[PodSet]:
    """Each replica is a gang of a leader and its workers."""
    leader, worker = templates[0], templates[-1]
    size = max(1, worker.parent.count("size"))
    topology = workload.metadata.annotations.get(f"{_LEADER_WORKER}exclusive-topology", "")
    worker_index = index_label(f"{_LEADER_WORKER}worker-index")
    for index in range(workload.root.count("spec.replicas")):
        name = f"{workload.name}-{index}"
        labels = _prefixed(
            _LEADER_WORKER, {"name": workload.name, "group-index": str(index), "group-key": name}
        )
        exclusive_by = f"{_LEADER_WORKER}group-key" if topology else ""
        group = PodSet(
            worker, name, size - 1, labels, gang=Gang(name, None, topology), exclusive_by=exclusive_by
        )
        yield group._replace(template=leader, replicas=None, labels=labels | worker_index(0))
        yield group._replace(own_labels=worker_index, first_index=1)


def kubeflow_job(workload: Workload, templates: list[Field]) -> Iterator[PodSet]:
    policy = workload.root.at("spec.runPolicy")
    gang = Gang(workload.name, policy.count("schedulingPolicy.minAvailable", 0) or None)
    for template in templates:
        role = template.parent.key.lower()
        yield PodSet(
            template,
            f"{workload.name}-{role}",
            template.parent.count("replicas"),
            _prefixed(_KUBEFLOW, {"job-name": workload.name, "replica-type": role}),
            index_label(f"{_KUBEFLOW}replica-index"),
            gang=gang,
            deadline=policy.get("activeDeadlineSeconds", None, Deadline),
        )


def volcano_job(workload: Workload, templates: list[Field]) -> Iterator[PodSet]:
    tasks = [template.parent for template in templates]
    needed = sum(task.count("minAvailable", task.count("replicas")) for task in tasks)
    gang = Gang(workload.name, workload.root.count("spec.minAvailable", 0) or needed or None)
    for template, task in zip(templates, tasks, strict=True):
        role = task.get("name", "") or f"default{task.key}"
        yield PodSet(
            template,
            f"{workload.name}-{role}",
            task.count("replicas"),
            _prefixed("volcano.sh/", {"job-name": workload.name, "task-spec": role}),
            index_label("volcano.sh/task-index"),
            gang=gang,
            priority_class=workload.root.get("spec.priorityClassName", ""),
        )


def ray(workload: Workload, templates: list[Field]) -> Iterator[PodSet]:
    """The head and the workers are a gang. One that scales by itself may start with its fewest workers."""
    heads = [each for each in templates if each.parent.key == "headGroupSpec"]
    groups = [each for each in templates if each.parent.parent.key == "workerGroupSpecs"]
    scales = any(head.parent.parent.get("enableInTreeAutoscaling", False) for head in heads)
    fewest = len(heads) + sum(_ray_workers(each.parent, "minReplicas") for each in groups)
    gang = Gang(workload.name, fewest if scales else None)
    deadline = workload.root.get("spec.activeDeadlineSeconds", None, Deadline)

    def members(template: Field, name: str, count: int | None, role: str, group: str) -> PodSet:
        labels = _prefixed("ray.io/", {"cluster": workload.name, "node-type": role, "group": group})
        return PodSet(template, f"{workload.name}-{name}", count, labels, gang=gang, deadline=deadline)

    for template in heads:
        yield members(template, "head", None, "head", "headgroup")
    for template in groups:
        group = template.parent.get("groupName", template.parent.key)
        yield members(template, f"{group}-worker", _ray_workers(template.parent, "replicas"), "worker", group)
    for template in templates[len(heads) + len(groups) :]:
        yield PodSet(template, f"{workload.name}-submitter", None, deadline=deadline)


def _ray_workers(group: Field, wanted: str) -> int:
    if group.get("suspend", False):
        return 0
    replicas = max(group.count(wanted, 0), group.count("minReplicas", 0))
    return max(0, min(replicas, group.get("maxReplicas", limits.PENDING_PODS))) * group.count("numOfHosts")


def _prefixed(prefix: str, labels: dict[str, str]) -> dict[str, str]:
    return {prefix + key: value for key, value in labels.items()}
