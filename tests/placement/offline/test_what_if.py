from collections import Counter

import pytest

from apportion.proto import Refusal
from support.manifests import ZONE, asking, deployment, kube, node, pod, running, template

APART = {
    "podAntiAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}}
        ]
    }
}
CLUSTER = [
    *(node(name, labels={ZONE: zone}) for name, zone in (("a", "east"), ("b", "west"), ("c", "west"))),
    *(running(f"logs-{name}", name, owner="DaemonSet/logs") for name in "abc"),
    running("etcd-b", "b", 0, owner="Node/b"),
    running("api", "b", 2),
    running("cache", "c", 2),
]


def pending(key, cpu, made="2030-01-01T00:00:00Z"):
    waiting = pod(key, cpu) | {"status": {"phase": "Pending"}}
    waiting["metadata"]["creationTimestamp"] = made
    return waiting


def local_volume(name, on, claim=""):
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [on]}]}
    spec = {"capacity": {"storage": "1Gi"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}
    spec |= {"storageClassName": "local"} | ({"claimRef": {"name": claim}} if claim else {})
    return kube("PersistentVolume", name, spec=spec)


LOCAL = kube("StorageClass", "local", volumeBindingMode="WaitForFirstConsumer")
LOCAL_CLAIM = asking(storage="1Gi") | {"storageClassName": "local"}


def test_a_drained_nodes_pods_move_but_for_daemon_set_and_static_ones(place):
    assert place(CLUSTER, (), "--without", "b", "--json").json == {
        "default/api": {"node": "a", "feasible": ["a"], "message": ""}
    }


def test_losing_a_zone_ends_with_a_summary(place):
    lines = [
        " ".join(line.split()) for line in place(CLUSTER, (), "--without", f"{ZONE}=west").out.splitlines()
    ]
    assert lines == [
        "POD NODE REMARK",
        "default/api a from b",
        "default/cache - from c; 0 of 1 nodes fit: insufficient cpus (1)",
        "",
        "Without 2 nodes, 1 of 2 pods moved; 3 DaemonSet or static pods went too.",
        "Placed 1 of 2 pods; left without a node: default/cache.",
        "",
        "USE NODES PODS CPUS MEM",
        "before 3 6 7 of 12 (58.3%) 0 of 48 GiB (0.0%)",
        "after 1 2 3 of 4 (75.0%) 0 of 16 GiB (0.0%)",
    ]


@pytest.mark.parametrize(
    ("pattern", "hint"),
    [
        ("cc", "did you mean 'c'"),
        (f"{ZONE}=north", "'east', 'west'"),
        ("zone=west", f"did you mean '{ZONE}'"),
    ],
)
def test_what_matches_no_node_is_refused(place, pattern, hint):
    with pytest.raises(Refusal, match=f"matches no node.*{hint}"):
        place(CLUSTER, (), "--without", "a", "--without", pattern)


def test_pods_that_cannot_simply_move_are_pointed_out(place):
    def using(claim):
        return [{"name": "v", "persistentVolumeClaim": {"claimName": claim}}]

    cluster = [node("a"), node("b"), LOCAL, running("bare", "a", owner=None)]
    cluster += [running("db", "a", volumes=using("data")), local_volume("disk", "a", "data")]
    cluster += [kube("PersistentVolumeClaim", "data", spec=LOCAL_CLAIM | {"volumeName": "disk"})]
    cluster += [running("job", "a", volumes=using("job-v")), local_volume("old", "a", "job-v")]
    cluster += [
        kube("PersistentVolumeClaim", "job-v", owner="Pod/job", spec=LOCAL_CLAIM | {"volumeName": "old"})
    ]
    printed = place([*cluster, local_volume("spare", "b")], (), "--without", "a", "--json")
    assert printed.nodes == {"bare": "b", "db": None, "job": "b"}
    assert [line for line in printed.err.splitlines() if line.startswith("warning")] == [
        "warning: pod default/bare has no controller, so nothing would start it again",
        "warning: pod default/db is tied to the local volume disk, which no node that stays can reach",
    ]


def test_pending_pods_go_oldest_first_and_can_be_explained(place):
    cluster = [node("a"), pending("new", 3, "2031-01-01T00:00:00Z"), pending("old", 3)]
    assert place(cluster, [pod("p", 4)], "--json").nodes == {"p": "a"}
    assert place(cluster, (), "--pending", "--json").nodes == {"old": "a", "new": None}
    for options in ([], ["--pending"]):
        assert place(cluster, (), "--why", "new", "--json", *options).json["feasible"] == 0
    with pytest.raises(Refusal, match="it runs on b"):
        place(CLUSTER, (), "--why", "api")


def test_a_pod_follows_one_that_moves_after_it(place):
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "db"}}}
    near = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    cluster = [node("a"), node("b"), running("api", "a", affinity=near), running("db", "a", 1, {"app": "db"})]
    assert place(cluster, (), "--without", "a", "--json").nodes == {"api": "b", "db": "b"}


def test_check_fails_only_if_a_pod_has_no_node(place):
    place(CLUSTER, (), "--without", "b", "--check")
    with pytest.raises(Refusal, match="default/cache has no node"):
        place(CLUSTER, (), "--without", "b", "--without", "c", "--check")


@pytest.mark.parametrize(
    ("pods", "size", "fewest", "left"),
    [
        ([pod()], 8, 0, 0),
        ([deployment("web", 11, 3)], 9, 5, 0),  # The DaemonSet leaves room for two a node.
        ([deployment("web", 4, 4), pod("huge", 99)], 9, 2, 1),
        ([deployment("web", 5, "10m", affinity=APART)], 9, 2, 0),
        ([pod(f"p{n}", cpu) for n, cpu in enumerate((16, 16, 12, 12, 12, 12))], 41, 2, 0),
        ([pod(f"p{n}", 5, {"scheduling.x-k8s.io/pod-group": "g"}) for n in range(6)], 11, 3, 0),
        ([pod(nodeSelector={"disk": "ssd"})], 9, 0, 1),
    ],
)
def test_the_fewest_nodes_are_added(place, pods, size, fewest, left):
    printed = place(CLUSTER, pods, "--json", new_node=node("new", size))
    assert f"added {fewest} node" in printed.err
    assert set(printed.nodes.values()) - {None, *"abc"} == {f"new-{n + 1}" for n in range(fewest)}
    assert list(printed.nodes.values()).count(None) == left


def test_nodes_that_are_there_from_the_start_may_be_fewer(place):
    pods = [deployment("small", 3, 1), deployment("large", 3, 3)]
    assert "added 2 nodes" in place([node("a")], pods, "--json", new_node=node("new")).err
    assert "added 3 nodes" in place([], pods, "--json", new_node=node("new")).err


def test_a_node_is_replaced_by_copies_of_itself(place):
    cordoned = node("c", unschedulable=True)
    printed = place(
        [*CLUSTER, pending("p", 3)], (), "--without", f"{ZONE}=west", "--pending", "--json", new_node=cordoned
    )
    assert Counter(printed.nodes.values()) == {"a": 1, "c-1": 1, "c-2": 1}


def test_a_daemon_set_gets_the_nodes_that_it_selects_and_tolerates(place):
    cluster = [
        node("a"),
        node("b", unschedulable=True),
        node("c", taints=[{"key": "k", "effect": "NoSchedule"}]),
    ]
    cluster += [node("full", 0), node("other", labels={"os": "plan9"})]
    term = {"matchExpressions": [{"key": "os", "operator": "DoesNotExist"}]}
    affinity = {
        "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    }
    printed = place(
        cluster, [kube("DaemonSet", "d", spec={"template": template(affinity=affinity)})], "--json"
    )
    assert printed.nodes == {"d-a": "a", "d-b": "b", "d-full": None}


@pytest.mark.parametrize(
    ("wanted", "copies", "reason"),
    [
        (pod(cpu="500m"), 10, "insufficient cpus"),
        (pod(containers=[asking(cpu="1m", memory="5Gi")]), 9, "insufficient mem"),
        (pod(cpu=0), 324, "too many pods"),
        (deployment("web", 7, "1m", affinity=APART), 3, "anti-affinity"),
        (pod(containers=[{"ports": [{"hostPort": 80}]}]), 3, "port"),
        (pod(nodeSelector={"disk": "ssd"}), 0, "selector"),
    ],
)
def test_capacity_counts_copies_and_names_what_runs_out(place, wanted, copies, reason):
    (found,) = place(CLUSTER, [wanted], "--capacity", "--json").json.values()
    assert found["capacity"] == sum(found["nodes"].values()) == copies
    assert reason in found["runs_out"]


def test_capacity_comes_after_a_drain_and_gives_each_copy_its_own_claim(place):
    assert (
        place(CLUSTER, [pod()], "--capacity", "--without", "b", "--json").json["default/p"]["capacity"] == 2
    )
    claims = [{"metadata": {"name": "data"}, "spec": LOCAL_CLAIM}]
    stateful = kube(
        "StatefulSet", "db", spec={"replicas": 3, "template": template(0), "volumeClaimTemplates": claims}
    )
    cluster = [*CLUSTER, LOCAL, local_volume("v1", "a"), local_volume("v2", "c")]
    (found,) = place(cluster, [stateful], "--capacity", "--json").json.values()
    assert found["nodes"] == {"a": 1, "c": 1}


def test_a_node_that_is_not_ready_but_has_no_taint_is_warned_of(place):
    nodes = [node("a"), node("b", taints=[{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}])]
    for each in nodes:
        each["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
    (warning,) = place(nodes, [pod()]).err.splitlines()
    assert "Node 'a': it is not Ready but has no taint" in warning


def test_namespaces_are_selected_by_label(place):
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {}}
    term["namespaceSelector"] = {"matchLabels": {"tier": "gold"}}
    near = pod(affinity={"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
    cluster = [
        node("a"),
        node("b"),
        running("x/p", "a"),
        running("y/p", "b"),
        kube("Namespace", "y", {"tier": "gold"}),
    ]
    assert place(cluster, [near], "--json").json["default/p"]["feasible"] == ["b"]


def test_a_node_attaches_no_more_volumes_than_its_csi_node_says(place):
    cluster = [
        node("a"),
        kube("CSINode", "a", spec={"drivers": [{"name": "csi.example", "allocatable": {"count": 2}}]}),
    ]
    cluster += [LOCAL | {"provisioner": "csi.example"}]
    scratch = [{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": LOCAL_CLAIM}}}]
    assert list(place(cluster, [deployment("web", 3, volumes=scratch)], "--json").nodes.values()) == [
        "a",
        "a",
        None,
    ]
