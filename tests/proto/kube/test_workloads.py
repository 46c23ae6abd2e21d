import copy
from collections import Counter

import pytest

from apportion.proto import Refusal
from apportion.proto.messages.pods import Requirement
from support.manifests import WORKLOADS, asking, deployment, kube, node, pod, read, template

GANGS = {
    "JobSet": {("w", None): 4},
    "LeaderWorkerSet": {("w-0", None): 2, ("w-1", None): 2},
    "PyTorchJob": {("w", None): 3},
    "TFJob": {("w", 1): 2},
    "MPIJob": {("w", None): 1},
    "Volcano": {("w", 2): 3},
    "RayCluster": {("w", 2): 3},
    "RayJob": {("w", None): 3},
}


def pods_of(*objects):
    return [each for given in read(*objects).pods for each in given.copies()]


def example(kind):
    return copy.deepcopy(WORKLOADS[kind][0])


@pytest.mark.parametrize("kind", WORKLOADS)
def test_each_kind_makes_its_pods_and_gangs(kind):
    manifest, names = WORKLOADS[kind]
    pods = pods_of(manifest)
    assert [each.name for each in pods] == names.split()
    assert {(each.namespace, each.controller) for each in pods} == {("team", f"{manifest['kind']}/w")}
    assert Counter((each.gang, each.gang_min) for each in pods if each.gang) == GANGS.get(kind, {})
    assert read(manifest).warnings == []


def test_a_workload_that_is_suspended_or_has_ended_makes_none_unless_kueue_is_to_start_it():
    job = example("Job")
    assert pods_of(job | {"status": {"conditions": [{"type": "Failed", "status": "True"}]}}) == []
    job["spec"]["suspend"] = True
    assert pods_of(job) == []
    job["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "q"}
    assert len(pods_of(job)) == 1


def test_a_jobs_deadline_bounds_its_pods():
    job = kube("Job", "j", spec={"activeDeadlineSeconds": 50, "template": template(activeDeadlineSeconds=70)})
    assert pods_of(job)[0].max_runtime == 50


def test_a_stateful_sets_claims_shadow_volumes_of_their_name_and_yield_to_claims_that_are_given():
    stateful = example("StatefulSet")
    stateful["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": asking(storage="1Ki")}]
    stateful["spec"]["template"] = template(
        volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "x"}}]
    )
    found = read(kube("PersistentVolumeClaim", "team/data-w-6", spec=asking(storage="2Ki")), stateful)
    assert [each.claims for each in found.pods] == [("data-w-5",), ("data-w-6",)]
    assert {each.name: each.size for each in found.storage.claims} == {"data-w-5": 1024, "data-w-6": 2048}


def test_an_export_counts_each_pod_once():
    def names(*objects):
        return [each.name for each in pods_of(*objects)]

    spec, labels = {"template": template()}, {"pod-template-hash": "5d"}
    replica_set = kube("ReplicaSet", "w-5d", labels, owner="Deployment/w", spec=spec)
    member = pod("w-5d-x", labels=labels, owner="ReplicaSet/w-5d")
    assert names(deployment("w", 1), replica_set, member) == names(deployment("w", 1), member) == ["w-5d-x"]
    assert names(deployment("w", 1), replica_set) == ["w-0"]
    assert names(replica_set) == ["w-5d-0"]
    assert pods_of(member)[0].controller == "Deployment/w"
    run = kube("Job", "team/w-1", owner="CronJob/w", spec=spec)
    assert names(example("CronJob"), run, pod("team/p", owner="Job/w-1")) == ["p"]


def test_pods_get_the_labels_that_their_controller_gives():
    spread = {"maxSkew": 1, "topologyKey": "z", "labelSelector": {}, "matchLabelKeys": ["pod-template-hash"]}
    (new,), (old,) = (
        pods_of(deployment("w", 1, topologySpreadConstraints=[spread])),
        pods_of(deployment("w", 1)),
    )
    version = Requirement("pod-template-hash", "In", (new.labels["pod-template-hash"],))
    assert new.labels != old.labels
    assert new.spread[0].selector == (version,) and version in new.controller_selector
    assert pods_of(example("StatefulSet"))[1].labels["statefulset.kubernetes.io/pod-name"] == "w-6"
    assert pods_of(example("indexed Job"))[1].labels["batch.kubernetes.io/job-completion-index"] == "1"


def test_pods_that_alone_must_share_a_domain_are_a_gang_of_their_own():
    job = example("PyTorchJob")
    in_one_rack = template(annotations={"kueue.x-k8s.io/podset-required-topology": "rack"})
    job["spec"]["pytorchReplicaSpecs"]["Worker"]["template"] = in_one_rack
    assert {(each.gang, each.gang_topology) for each in pods_of(job)} == {("w", ""), ("w-worker", "rack")}
    job["spec"]["pytorchReplicaSpecs"]["Master"]["template"] = in_one_rack
    assert {(each.gang, each.gang_topology) for each in pods_of(job)} == {("w", "rack")}


def test_a_submitted_daemon_set_gets_a_pod_for_each_agent_that_suits_it():
    found = read(kube("DaemonSet", "d", spec={"template": template(nodeSelector={"gpu": "a"})}))
    found.prepare_submission([], False, read(node("x", labels={"gpu": "a"}), node("y")).nodes)
    assert [each.name for each in found.pods] == ["d-x"]


@pytest.mark.parametrize(
    ("kind", "version"), [("Rollout", "argoproj.io/v1"), ("Service", "serving.knative.dev/v1")]
)
def test_an_unknown_kind_with_a_template_is_named(kind, version):
    assert read(kube(kind, "w", apiVersion=version, spec={"template": template()})).warnings == [
        f"in.json: {kind} 'w': this kind of workload is not known, "
        "so the pods of spec.template.spec are left out"
    ]


def test_an_error_names_the_field_and_a_huge_workload_is_refused():
    job = example("JobSet")
    job["spec"]["replicatedJobs"][0]["template"] = {"spec": {"template": template("lots")}}
    with pytest.raises(Refusal, match=r"replicatedJobs\[0\].template.spec.template.spec.containers\[0\]"):
        read(job)
    with pytest.raises(Refusal, match="than the limit of"):
        read(deployment("a", 400_000), deployment("b", 400_000))
