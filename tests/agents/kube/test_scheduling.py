"""What the bridge does on a real API server, with only the rights that the manifests give it."""

import json
from collections import Counter

import pytest
import trio

from apportion.agents import connect
from apportion.agents.kube.api import kinds
from apportion.agents.kube.api.kinds import Kind
from apportion.proto.messages.queries import GetOffers
from support.kube import condition, node_of, pod_spec
from support.processes import run

pytestmark = pytest.mark.slow

DEPLOYMENT = Kind("Deployment", "deployments", "apps")
DEFINITION = Kind("CustomResourceDefinition", "customresourcedefinitions", "apiextensions.k8s.io")
GANG = {"pod-group.scheduling.sigs.k8s.io/name": "job", "pod-group.scheduling.sigs.k8s.io/min-available": "3"}


def bound(pods):
    return Counter(filter(None, map(node_of, pods.values())))


def test_a_deployment_is_spread_and_claims_are_bound_first(cluster, ns, bridge):
    for name, cpu in (("small-1", "4"), ("small-2", "4"), ("large", "64")):
        cluster.add_node(name, cpu)
    template = {"metadata": {"labels": {"app": "web"}}, "spec": pod_spec("200m")}
    for name, maker in (("local", "kubernetes.io/no-provisioner"), ("made", "disks.example.com")):
        cluster.create(kinds.STORAGE_CLASS, name, provisioner=maker, volumeBindingMode="WaitForFirstConsumer")
        claim = {"storageClassName": name, "accessModes": ["ReadWriteOnce"]}
        cluster.create(
            kinds.CLAIM, f"{ns}/{name}", spec=claim | {"resources": {"requests": {"storage": "1Gi"}}}
        )

    def add_volume(name, node, **more):
        term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]}
        spec = {"capacity": {"storage": "2Gi"}, "accessModes": ["ReadWriteOnce"], "local": {"path": "/data"}}
        spec |= {"storageClassName": name, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}
        cluster.create(kinds.VOLUME, name, spec=spec | more)

    def selected(claims):
        return claims["made"]["metadata"].get("annotations", {}).get("volume.kubernetes.io/selected-node")

    add_volume("local", "small-2")
    with cluster.plane.controllers(), bridge():
        spec = {"replicas": 6, "selector": {"matchLabels": {"app": "web"}}, "template": template}
        cluster.create(DEPLOYMENT, f"{ns}/web", spec=spec)
        pods = cluster.until(kinds.POD, ns, lambda pods: bound(pods).total() == 6)
        assert len(bound(pods)) == 3
        assert "Assigned" in cluster.until_event(f"{ns}/{next(iter(pods))}", "Scheduled")["message"]

        for name in ("local", "made"):
            cluster.add_pod(
                f"{ns}/{name}", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": name}}]
            )
        assert cluster.until_bound(f"{ns}/local") == "small-2"
        assert cluster.get(kinds.CLAIM, f"{ns}/local")["spec"]["volumeName"] == "local"

        cluster.until(kinds.CLAIM, ns, selected)
        giving_up = {"metadata": {"annotations": {"volume.kubernetes.io/selected-node": None}}}
        cluster.call("PATCH", kinds.CLAIM.path(f"{ns}/made"), giving_up)
        assert "was withdrawn" in cluster.until_event(f"{ns}/made", "FailedBinding")["message"]
        claims = cluster.until(kinds.CLAIM, ns, selected)
        assert not node_of(cluster.get(kinds.POD, f"{ns}/made"))
        owner = {"namespace": ns, "name": "made", "uid": claims["made"]["metadata"]["uid"]}
        add_volume("made", selected(claims), claimRef=owner)  # As its provisioner would.
        assert cluster.until_bound(f"{ns}/made") == selected(claims)


def test_other_schedulers_pods_take_up_room_and_are_left_alone(cluster, ns, bridge):
    cluster.add_node("a")
    theirs = [
        cluster.add_pod(f"{ns}/running", "3", scheduler="other", nodeName="a"),
        cluster.add_pod(f"{ns}/waiting", scheduler="other"),
    ]

    async def offers(master):
        async with connect(master) as client:
            await client.subscribe("greedy")
            await client.flush()
            return await client.call(GetOffers())

    with bridge() as served:
        cluster.add_pod(f"{ns}/ours", "2")
        told = cluster.until_told(f"{ns}/ours", "nsufficient cpu")
        assert told["reason"] == "Unschedulable"
        assert told["message"] in run("why", f"{ns}/ours", "--master", served.wire).stdout
        assert cluster.until_event(f"{ns}/ours", "FailedScheduling")["message"] == told["message"]
        assert not trio.run(offers, served.wire)
        assert theirs == [cluster.get(kinds.POD, f"{ns}/{name}") for name in ("running", "waiting")]

        cluster.call("PATCH", f"{kinds.POD.path(f'{ns}/running')}/status", {"status": {"phase": "Succeeded"}})
        assert cluster.until_bound(f"{ns}/ours") == "a"


def test_a_gang_waits_whole_and_starts_when_a_node_comes(cluster, ns, bridge):
    cluster.add_node("a")
    with bridge():
        cluster.add_pod(f"{ns}/member-0", "2", GANG)
        cluster.until_told(f"{ns}/member-0", "1 of the 3")
        cluster.add_pods([f"{ns}/member-1", f"{ns}/member-2"], "2", GANG)
        for index in range(3):
            cluster.until_told(f"{ns}/member-{index}", "gang")
        cluster.add_node("b")
        assert len(cluster.until(kinds.POD, ns, lambda pods: bound(pods).total() == 3)) == 3


def test_pod_groups_are_read_once_their_kind_is_installed(cluster, ns, bridge):
    kind, label = kinds.POD_GROUPS[0], {"scheduling.x-k8s.io/pod-group": "job"}
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "group": kind.group,
        "scope": "Namespaced",
        "names": {"plural": kind.resource, "kind": kind.name},
        "versions": [{"name": kind.version, "served": True, "storage": True, "schema": schema}],
    }
    cluster.add_node("a")
    with bridge():
        cluster.add_pod(f"{ns}/member-0", "1", label, nodeSelector={"pool": "new"})
        cluster.create(
            DEFINITION,
            f"{kind.resource}.{kind.group}",
            {},
            {"api-approved.kubernetes.io": "unapproved"},
            spec=definition,
        )
        cluster.until_told(f"{ns}/member-0", "waits for its PodGroup")
        cluster.add_node("b", labels={"pool": "new"})
        cluster.create(kind, f"{ns}/job", spec={"minMember": 2})
        cluster.until_told(f"{ns}/member-0", "1 of the 2")
        cluster.add_pod(f"{ns}/member-1", "1", label)
        cluster.until(kinds.POD, ns, lambda pods: bound(pods).total() == 2)
    cluster.delete(DEFINITION, f"{kind.resource}.{kind.group}")


def test_a_pod_of_higher_priority_preempts_only_ours(cluster, ns, bridge):
    cluster.add_node("a")
    cluster.create(kinds.PRIORITY_CLASS, "urgent", value=100)
    cluster.add_pod(f"{ns}/theirs", "2", scheduler="other", nodeName="a")
    with bridge():
        cluster.add_pod(f"{ns}/victim", "2", terminationGracePeriodSeconds=30)
        cluster.until_bound(f"{ns}/victim")
        cluster.add_pod(f"{ns}/too-large", "3", priorityClassName="urgent")
        cluster.until_told(f"{ns}/too-large")
        assert "deletionTimestamp" not in cluster.get(kinds.POD, f"{ns}/victim")["metadata"]

        cluster.add_pod(f"{ns}/urgent", "2", priorityClassName="urgent")
        victim = cluster.until_pod(f"{ns}/victim", lambda pod: "deletionTimestamp" in pod["metadata"])
        assert condition(victim, "DisruptionTarget")["reason"] == "PreemptionByScheduler"
        cluster.until_told(f"{ns}/urgent")
        assert cluster.get(kinds.POD, f"{ns}/urgent")["status"]["nominatedNodeName"] == "a"
        cluster.until_event(f"{ns}/victim", "Preempted")
        cluster.delete(kinds.POD, f"{ns}/victim")  # As its kubelet would.
        assert cluster.until_bound(f"{ns}/urgent") == "a"
        assert "deletionTimestamp" not in cluster.get(kinds.POD, f"{ns}/theirs")["metadata"]


def test_preemption_between_roles_must_be_asked_for(cluster, ns, bridge):
    cluster.add_node("a")
    cluster.add_pods(
        [f"{ns}/early-{index}" for index in range(4)], "1", {"apportion/role": f"{ns}.early"}, nodeName="a"
    )
    cluster.add_pod(f"{ns}/late", "2", {"apportion/role": f"{ns}.late"})
    with bridge():
        cluster.until_told(f"{ns}/late")
        assert len(cluster.get(kinds.POD, f"{ns}/")["items"]) == 5
    with bridge("--preemption"):
        assert len(cluster.until(kinds.POD, ns, lambda pods: node_of(pods["late"]))) == 3


def test_quota_binds_and_a_role_must_be_granted(cluster, ns, bridge):
    cluster.add_node("a", "16")
    config = f'[roles.eng]\nlimits = "cpus:2"\nnamespaces = ["{ns[:4]}*"]\n'
    with bridge(config=config) as served:
        cluster.add_pod(f"{ns}/first", "1", {"apportion/role": "eng.web"})
        cluster.add_pod(f"{ns}/second", "1", {"yunikorn.apache.org/queue": "root.eng.ml"})
        cluster.add_pod(f"{ns}/own", "1")
        cluster.until(kinds.POD, ns, lambda pods: bound(pods).total() == 3)
        cluster.add_pod(f"{ns}/third", "1", {"kueue.x-k8s.io/queue-name": "eng"})
        cluster.add_pod(f"{ns}/thief", "1", {"apportion/role": "finance"})
        cluster.until_told(f"{ns}/third", "eng is at its limit: cpus 2 of 2")
        cluster.until_told(f"{ns}/thief", f"namespace '{ns}' may not use role 'finance'")
        listed = json.loads(run("pods", "--json", "--master", served.wire).stdout)
        assert {pod["role"] for pod in listed} == {"eng", "eng/web", "eng/ml", ns}
        cluster.delete(kinds.POD, f"{ns}/first")
        cluster.until_bound(f"{ns}/third")


def test_pods_that_cannot_be_placed_say_why_and_stop_nothing(cluster, ns, bridge):
    cluster.add_node("a")
    cluster.add_pod(f"{ns}/gated", schedulingGates=[{"name": "example.com/wait"}])
    cluster.add_pod(f"{ns}/device", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}])
    cluster.add_pod(f"{ns}/vast", "1e30")
    cluster.add_pod(f"{ns}/garbled", "1", GANG | {"pod-group.scheduling.sigs.k8s.io/min-available": "many"})
    cluster.add_pod(
        f"{ns}/garbled-runs",
        "2",
        GANG | {"pod-group.scheduling.sigs.k8s.io/min-available": "x"},
        nodeName="a",
    )
    with bridge():
        cluster.add_pod(f"{ns}/plain")
        cluster.until_bound(f"{ns}/plain")
        cluster.add_pod(f"{ns}/no-room", "2")
        cluster.until_told(f"{ns}/no-room", "nsufficient cpu")
        cluster.delete(kinds.POD, f"{ns}/no-room")
        cluster.until_told(f"{ns}/device", "device claim")
        cluster.until_told(f"{ns}/vast", "cannot be read")
        assert "not a number of pods" in cluster.until_event(f"{ns}/garbled", "FailedScheduling")["message"]
        assert condition(cluster.get(kinds.POD, f"{ns}/gated"))["reason"] == "SchedulingGated"
        cluster.call("PATCH", kinds.POD.path(f"{ns}/gated"), {"spec": {"schedulingGates": None}})
        cluster.until_bound(f"{ns}/gated")


def test_all_that_wait_at_the_start_are_heard_before_any_is_placed(cluster, ns, bridge):
    cluster.add_node("a")
    cluster.add_pods([f"{ns}/flood-{index}" for index in range(260)], "1", {"apportion/role": f"{ns}.flood"})
    cluster.add_pods([f"{ns}/late-{index}" for index in range(4)], "1", {"apportion/role": f"{ns}.late"})
    with bridge():
        pods = cluster.until(kinds.POD, ns, lambda pods: bound(pods).total() == 4)
    assert Counter(name.partition("-")[0] for name, pod in pods.items() if node_of(pod)) == {
        "flood": 2,
        "late": 2,
    }
