import json
import random
from fractions import Fraction
from pathlib import Path

import pytest
import yaml

from apportion.proto import Refusal, Resources
from apportion.proto.kube import read_manifests
from apportion.proto.kube.new_pods import read_pod_spec
from apportion.proto.kube.quantities import parse_quantity
from apportion.proto.kube.reader import read_together
from apportion.proto.messages.pods import Requirement

CLUSTERS = Path(__file__).parents[2] / "placement" / "clusters"


def asking(**requests):
    return {"resources": {"requests": requests}}


def pod(name="p", **spec):
    return {"kind": "Pod", "metadata": {"name": name}, "spec": {"containers": [{}], **spec}}


def workload(kind, **spec):
    template = {"metadata": {"labels": {"app": "w"}}, "spec": {"containers": [{}]}}
    return {
        "kind": kind,
        "metadata": {"name": "w", "namespace": "team"},
        "spec": {"template": template, **spec},
    }


def read(*objects):
    return read_manifests(yaml.safe_dump_all(objects), "in.yaml")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("100m", Fraction(1, 10)),
        ("1G", 10**9),
        ("1Gi", 2**30),
        ("129e6", 129 * 10**6),
        (".5Ki", 512),
        ("1E", 10**18),
        ("1E3", 1000),
        (0.1, Fraction(1, 10)),
    ],
)
def test_quantities_are_exact(text, value):
    assert parse_quantity(text) == value


@pytest.mark.parametrize("text", ["", "1GB", "1 Gi", "1K", "-1", "1e999", "nan", "1,5", "9" * 100])
def test_bad_quantities_are_refused(text):
    with pytest.raises(Refusal):
        parse_quantity(text)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"containers": [asking(cpu="1000.1m"), {"resources": {"limits": {"cpu": 2}}}]}, "cpus:3.001"),
        ({"containers": [{"resources": {"requests": {"cpu": 0}, "limits": {"cpu": 2}}}]}, ""),
        ({"containers": [asking(memory="0.86Gi")] * 2}, "mem:1846835938B"),
        (
            {"containers": [asking(**{"nvidia.com/gpu": "250m", "hugepages-2Mi": "1Gi"})]},
            "gpus:0.25;hugepages-2Mi:512",
        ),
        (
            {"containers": [asking(cpu=1, memory="1Mi")], "resources": {"requests": {"cpu": 3}}},
            "cpus:3;mem:1",
        ),
        (
            {
                "initContainers": [asking(cpu=4), asking(cpu=2) | {"restartPolicy": "Always"}, asking(cpu=3)],
                "containers": [asking(cpu=1)],
                "overhead": {"cpu": "250m"},
            },
            "cpus:5.25",
        ),
    ],
)
def test_requests_add_up_as_in_kubernetes(spec, expected):
    assert read_pod_spec(spec, "p")[0].resources == Resources.parse(expected)


def test_workloads_stand_for_their_replicas():
    owned = workload("ReplicaSet", replicas=2)
    owned["metadata"]["ownerReferences"] = [{"kind": "Deployment", "name": "w"}]
    assert read(workload("Deployment", replicas=2), owned).pods[0].ids() == ["team/w-0", "team/w-1"]
    assert read(workload("Deployment")).pods[0].replicas == 1
    assert read(workload("Job", parallelism=5, completions=3)).pods[0].replicas == 3
    assert read(workload("Job", suspend=True)).pods[0].ids() == []
    claim = {"metadata": {"name": "data"}, "spec": asking(storage="1Ki")}
    grown = {"kind": "PersistentVolumeClaim", "metadata": {"name": "data-w-1", "namespace": "team"}}
    stateful = read(
        grown | {"spec": asking(storage="2Ki")},
        workload("StatefulSet", replicas=2, volumeClaimTemplates=[claim]),
    )
    assert [each.claims for each in stateful.pods] == [("data-w-0",), ("data-w-1",)]
    assert [(each.id, each.size) for each in stateful.storage.claims] == [
        ("team/data-w-0", 1024),
        ("team/data-w-1", 2048),
    ]


def test_an_export_counts_each_pod_once():
    def owned(manifest, name, kind, owner):
        references = [{"kind": kind, "name": owner}]
        labels = {"pod-template-hash": "5d"}
        return manifest | {
            "metadata": {"name": name, "namespace": "team", "ownerReferences": references, "labels": labels}
        }

    def ids(*objects):
        return [pod_id for each in read(*objects).pods for pod_id in each.ids()]

    deployment, member = workload("Deployment"), owned(pod(), "w-5d-x", "ReplicaSet", "w-5d")
    replica_set = owned(workload("ReplicaSet"), "w-5d", "Deployment", "w")
    assert ids(deployment, replica_set, member) == ids(deployment, member) == ["team/w-5d-x"]
    assert ids(replica_set) == ["team/w-5d-0"]
    assert ids(workload("StatefulSet"), owned(pod(), "w-0", "StatefulSet", "w")) == ["team/w-0"]
    assert ids(workload("Job") | {"status": {"conditions": [{"type": "Failed", "status": "True"}]}}) == []


def test_pods_get_the_labels_and_names_that_their_controller_gives():
    deployment = workload("Deployment")
    spread = {"maxSkew": 1, "topologyKey": "z", "labelSelector": {}, "matchLabelKeys": ["pod-template-hash"]}
    deployment["spec"]["template"]["spec"]["topologySpreadConstraints"] = [spread]
    (new,), (old,) = read(deployment).pods, read(workload("Deployment")).pods
    assert new.labels["pod-template-hash"] != old.labels["pod-template-hash"]
    assert new.spread[0].selector == (
        Requirement("pod-template-hash", "In", (new.labels["pod-template-hash"],)),
    )
    stateful = read(workload("StatefulSet", replicas=2, ordinals={"start": 5})).pods
    assert [each.labels["statefulset.kubernetes.io/pod-name"] for each in stateful] == ["w-5", "w-6"]


def test_files_are_read_as_one():
    def together(*objects):
        return read_together([(json.dumps(each), f"{n}.json") for n, each in enumerate(objects)])

    high = {"kind": "PriorityClass", "metadata": {"name": "high"}, "value": 7}
    assert together(pod(priorityClassName="high"), high, high).pods[0].priority == 7
    unnamed = pod() | {"metadata": {"generateName": "p-"}}
    assert [each.name for each in together(unnamed, unnamed).pods] == ["p-0", "p-1"]
    with pytest.raises(Refusal, match=r"1.json: Pod 'p': metadata.name: it is given twice"):
        together(pod(), pod())


def test_fields_that_are_misspelt_or_misplaced_are_warned_of():
    node = {
        "kind": "Node",
        "metadata": {"name": "n", "label": {"a": "b"}},
        "status": {"capacity": {"cpu": 1}},
    }
    claim = {"kind": "PersistentVolumeClaim", "metadata": {"name": "c"}}
    claim["spec"] = asking(storage=1) | {"storageClass": "fast"}
    found = read(
        workload("Deployment", replica=3, tolerations=[{}]), node, claim, pod() | {"affinity": {"a": 1}}
    )
    assert [warning.split(": ", 2)[2] for warning in found.warnings] == [
        "spec.replica is not honoured; did you mean replicas?",
        "spec.tolerations is not honoured",
        "metadata.label is not honoured; did you mean labels?",
        "spec.storageClass is not honoured; did you mean storageClassName?",
        "affinity is not honoured",
    ]


def test_a_pod_that_runs_already_draws_no_warning_about_where_it_could_go():
    pinned = pod(nodeName="n", runtimeClassName="kata")
    assert read(pinned).warnings
    assert not read(pinned | {"status": {"phase": "Running"}}).warnings


def test_command_priority_gang_and_label_keys_are_read():
    spread = {"maxSkew": 1, "topologyKey": "zone", "labelSelector": {}, "matchLabelKeys": ["v", "absent"]}
    manifest = pod(
        containers=[{"command": ["/bin/sh", "-c"], "args": ["sleep 5"]}],
        priorityClassName="high",
        topologySpreadConstraints=[spread],
    )
    manifest["metadata"]["labels"] = {"scheduling.x-k8s.io/pod-group": "g", "v": "2"}
    (found,) = read(manifest, {"kind": "PriorityClass", "metadata": {"name": "high"}, "value": 7}).pods
    assert (found.command, found.priority, found.gang) == ("sleep 5", 7, "g")
    assert found.spread[0].selector == (Requirement("v", "In", ("2",)),)


def test_every_way_of_saving_gives_the_same_pods():
    objects = [pod("a", containers=[asking(cpu=0.1)], nodeSelector={"v": "1.10"}, tolerations=None), pod("b")]
    text = yaml.safe_dump_all(objects)
    kindless = [{key: value for key, value in each.items() if key != "kind"} for each in objects]
    for spelling in (
        "\ufeff# A title\n---\n" + text.replace("\n", "\r\n") + "---\n...\n",
        text.replace("'1.10'", "1.10"),
        yaml.safe_dump({"kind": "List", "items": objects}, default_flow_style=True),
        json.dumps(objects, indent="\t"),
        json.dumps({"kind": "PodList", "items": kindless}),
        "\n".join(map(json.dumps, objects)),
    ):
        assert read_manifests(spelling, "f").pods == read(*objects).pods


def test_anchors_and_merges_work():
    text = "- &a {kind: Pod, metadata: {name: a}, spec: {containers: [{}], priority: 3}}\n"
    text += "- {<<: *a, metadata: {name: b}}"
    assert [(each.name, each.priority) for each in read_manifests(text, "f").pods] == [("a", 3), ("b", 3)]


@pytest.mark.parametrize(
    ("manifest", "warning"),
    [
        (pod(resourceClaims=[{"name": "g"}]), "spec.resourceClaims"),
        (pod(nodeselector={"a": "b"}), "spec.nodeselector"),
        (pod(containers=[{"resource": {"cpu": 1}}]), "spec.containers[0].resource"),
        (pod(volumes=[{"name": "v", "iscsi": {"lun": 0}}]), "spec.volumes[0].iscsi"),
        (pod(priorityClassName="high"), "spec.priorityClassName"),
        (pod(runtimeClassName="kata"), "spec.runtimeClassName"),
        ({"kind": "ResourceQuota", "metadata": {"name": "p"}}, "this kind of object"),
    ],
)
def test_what_is_not_honoured_is_warned_of(manifest, warning):
    (found,) = read(manifest, {"kind": "Service"}).warnings
    assert found.startswith(f"in.yaml: {manifest['kind']} 'p': {warning} is not honoured")


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (
            pod(containers=[asking(cpu="lots")]),
            "Pod 'p': spec.containers[0].resources.requests.cpu: 'lots' is not",
        ),
        (
            pod(containers=[asking(cpus=1)]),
            "Pod 'p': spec.containers[0].resources.requests: unknown resource 'cpus'",
        ),
        (pod(hostNetwork="yes"), "Pod 'p': spec.hostNetwork: expected true or false"),
        (pod(containers=[]), "Pod 'p': spec.containers: a pod needs"),
        (pod(tolerations=[{"key": "k", "operator": "Is"}]), "Pod 'p': spec.tolerations[0].operator: invalid"),
        (
            pod(affinity={"nodeAfinity": {}}),
            "Pod 'p': spec.affinity: object contains unknown field `nodeAfinity`",
        ),
        (
            pod(
                topologySpreadConstraints=[
                    {
                        "maxSkew": 1,
                        "topologyKey": "k",
                        "labelSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]},
                    }
                ]
            ),
            "Pod 'p': spec.topologySpreadConstraints[0].labelSelector.matchExpressions[0]: the operator In",
        ),
        (workload("Deployment", replicas=-1), "Deployment 'team/w': spec.replicas: expected `int` >= 0"),
        ({"kind": "Node", "metadata": {"name": "n"}}, "Node 'n': status.allocatable: a node needs"),
        (pod() | {"kind": "pod"}, "pod 'p': kind: it is spelt Pod"),
        ({"kind": "Pod"}, "Pod in document 1: metadata.name is empty"),
        ({"name": "p"}, "document 1: kind: it is missing"),
        ([pod(), pod()], "Pod 'p': metadata.name: it is given twice"),
    ],
)
def test_an_error_names_the_file_the_object_and_the_field(manifest, message):
    with pytest.raises(Refusal) as refusal:
        read(manifest)
    assert str(refusal.value).startswith(f"in.yaml: {message}")


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}]\n" for i in range(1, 60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BOMB, "aliases expand"),
        ("a: &a [*a]", "has no anchor before it"),
        ("[" * 10**6, "nested deeper"),
        ("a: " + "[" * 10**6, "nested deeper|nesting depth"),
        ("- " * 70 + "a", "nested deeper"),
        ("kind: Pod\nkind: Pod", "given twice"),
        ("name: {{ .Values.name }}", "template"),
        ("a: b\n\tc: d", r"line 2: not valid YAML.*, in '\\tc: d'"),
        ('{"kind": "Pod",\n', "line 2: not valid JSON"),
        ("\x00", "not valid YAML"),
    ],
    ids=lambda text: text[:20],
)
def test_text_that_cannot_be_read_is_refused(text, message):
    with pytest.raises(Refusal, match=message):
        read_manifests(text, "f")


def test_fuzzed_manifests_raise_nothing_but_refusals():
    dice, outcomes = random.Random(1), set()
    texts = [path.read_text() for path in sorted(CLUSTERS.glob("*/*.yaml"))]
    documents = [
        document
        for text in texts
        for document in yaml.load_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    ]
    objects = [json.dumps(each) for document in documents for each in document.get("items", [document])]
    objects += [json.dumps(workload("StatefulSet", volumeClaimTemplates=[{"spec": asking(storage=1)}]))] * 40
    junk = [
        None,
        [],
        {},
        "",
        "x",
        -1,
        10**40,
        1e308,
        True,
        [None],
        [[]],
        {"a": None},
        "\ud800",
        "a/b",
        "9" * 5000,
    ]
    for _ in range(4000):
        part = tree = json.loads(dice.choice(objects))
        while True:
            key = dice.choice(list(part) if isinstance(part, dict) else range(len(part)))
            if not (isinstance(part[key], dict | list) and part[key]) or dice.random() < 0.15:
                break
            part = part[key]
        part[key] = dice.choice(junk)
        text = json.dumps(tree)
        if dice.random() < 0.3:
            cut = dice.randrange(len(text))
            text = (
                "---\n"
                + text[:cut]
                + dice.choice(["", *"&*!|>%@`\t\n:-?\x85"])
                + text[cut + dice.randrange(3) :]
            )
        try:
            outcomes.add(type(read_manifests(text, "f")).__name__)
        except Refusal as refusal:
            outcomes.add("refused")
            assert len(str(refusal).encode()) < 2000
    assert outcomes == {"Manifests", "refused"}
