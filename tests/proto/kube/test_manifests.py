import json
import random
from fractions import Fraction
from pathlib import Path

import pytest
import yaml

from apportion.proto import Refusal, Resources, limits
from apportion.proto.kube import read_manifests
from apportion.proto.kube.new_pods import read_pod_spec
from apportion.proto.kube.pods import read_pod
from apportion.proto.kube.quantities import parse_quantity
from apportion.proto.kube.reader import read_together
from apportion.proto.messages.pods import HostPort, Requirement
from support.manifests import WORKLOADS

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
        ('{"kind": "Pod", "x": ' + "[" * 500 + "]" * 500 + "}", "nested deeper"),
        ("kind: Pod\nx: " + "{a: " * 500 + "}" * 500, "nested deeper"),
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
    objects += [json.dumps(each) for each, *_ in WORKLOADS.values()] * 40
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
    for _ in range(2000):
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


@pytest.mark.parametrize("start", ["", "---\n"], ids=["JSON", "YAML"])
def test_the_limit_of_nesting_is_exact(start):
    def nested(levels):
        inner = "[" * (levels - 1) + r'"]\\", "\"[[["' + "]" * (levels - 1)
        return read_manifests(f'{start}{{"kind": "ConfigMap", "x": {inner}}}', "f")

    assert nested(limits.NESTING).warnings == []
    with pytest.raises(Refusal, match="nested deeper") as refusal:
        nested(limits.NESTING + 1)
    assert refusal.value.code == "limit"


@pytest.mark.parametrize("size", [30, 700])
def test_text_in_chunks_reads_as_it_does_whole(size):
    def in_chunks(text):
        return read_together([((text[at : at + size] for at in range(0, len(text), size)), "f")]).pods

    pods = [pod(f"p{n}", containers=[asking(cpu=n / 10)], hostNetwork=False) for n in range(40)]
    listed = json.dumps({"items": pods, "kind": "List"}, indent=1)
    for text in (listed, json.dumps(pods), "\n".join(map(json.dumps, pods)), yaml.safe_dump_all(pods)):
        assert in_chunks(text) == read(*pods).pods
    for broken in (listed[:-1], listed[:4000], listed.replace('"p30"', "p30"), listed.replace("  },", "  }")):
        with pytest.raises(Refusal, match="not valid JSON") as refusal:
            in_chunks(broken)
        with pytest.raises(json.JSONDecodeError) as error:
            json.loads(broken)
        assert f"line {error.value.lineno}:" in str(refusal.value)


def test_yaml_and_nulls_are_read_as_kubectl_reads_them():
    text = """
kind: Deployment
metadata: {name: n, namespace: }
spec:
  replicas: 010
  template:
    spec:
      hostNetwork: Yes
      nodeSelector: {worker: , on: '', version: 1.10}
      containers:
      - ports: [{containerPort: 0x50, protocol: ''}]
        resources: {requests: {cpu: , memory: 1_048_576}, limits: {cpu: 1}}
"""
    (found,) = read_manifests(text, "f").pods
    assert (found.id, found.replicas, found.host_ports) == ("default/n", 8, (HostPort(80),))
    assert found.node_selector == {"worker": "", "true": "", "version": "1.10"}
    assert found.resources == Resources.parse("mem:1")


@pytest.mark.parametrize(("wanted", "reason", "held"), [(1, "", 3), (5, "Deferred", 5), (5, "Infeasible", 3)])
def test_a_pod_that_is_being_resized_holds_the_larger_amount(wanted, reason, held):
    container = {"name": "c", "allocatedResources": {"cpu": 2}} | asking(cpu=3)
    conditions = [{"type": "PodResizePending", "status": "True", "reason": reason}]
    status = {"phase": "Running", "containerStatuses": [container], "conditions": conditions}
    resized = pod(nodeName="n", containers=[{"name": "c"} | asking(cpu=wanted)]) | {"status": status}
    assert read(resized).pods[0].resources.amount("cpus") == held


@pytest.mark.parametrize(("restart", "held"), [("Always", 7), ("", 1)])
def test_of_init_containers_only_a_sidecar_is_resized(restart, held):
    initial = [{"name": "s", "restartPolicy": restart} | asking(cpu=1)]
    status = {"phase": "Running", "initContainerStatuses": [{"name": "s"} | asking(cpu=6)]}
    resized = pod(nodeName="n", containers=[asking(cpu=1)], initContainers=initial) | {"status": status}
    assert read(resized).pods[0].resources.amount("cpus") == held


def test_scores_count_a_little_for_each_container_without_requests():
    (found,) = read(pod(containers=[asking(cpu=1), {}, asking(cpu=0, memory="1Mi")])).pods
    assert found.scored_resources == Resources.parse("cpus:1.1;mem:401")


def test_classes_and_limit_ranges_fill_a_new_pod_in_but_not_one_that_runs():
    ranges = {"limits": [{"type": "Container", "max": {"cpu": 2}, "defaultRequest": {"memory": "1Mi"}}]}
    classes = [
        {"kind": "LimitRange", "metadata": {"name": "r"}, "spec": ranges},
        {"kind": "RuntimeClass", "metadata": {"name": "kata"}, "overhead": {"podFixed": {"cpu": 1}}},
        {"kind": "PriorityClass", "metadata": {"name": "a"}, "value": 3, "globalDefault": True},
        {"kind": "PriorityClass", "metadata": {"name": "b"}, "value": 9, "globalDefault": True},
    ]
    old = pod("old", nodeName="n") | {"status": {"phase": "Running"}}
    new, old, big = read(
        pod(runtimeClassName="kata"), old, pod("big", containers=[asking(cpu=3)]), *classes
    ).pods
    assert (new.resources, new.priority) == (Resources.parse("cpus:3;mem:1"), 3)
    assert (old.resources, old.priority) == (Resources.parse(""), 0)
    assert "LimitRange: its cpu request is above its limit" in big.defect


def test_the_first_container_is_the_program():
    env = [
        {"name": "A", "value": "1"},
        {"name": "B", "value": "$(A)$$(A)$(C)"},
        {"name": "C", "valueFrom": {"x": 1}},
    ]
    container = {"command": ["echo"], "args": ["$(B)"], "env": env, "workingDir": "/tmp"}
    (found,) = read(
        pod(containers=[container], activeDeadlineSeconds=60, terminationGracePeriodSeconds=0)
    ).pods
    assert (found.argv, found.env) == (("echo", "1$(A)$(C)"), {"A": "1", "B": "1$(A)$(C)"})
    assert (found.workdir, found.images, found.max_runtime, found.grace_period) == ("/tmp", (), 60, 0)
    doubling = [{"name": "A", "value": "x"}, *[{"name": "A", "value": "$(A)$(A)"}] * 60]
    with pytest.raises(Refusal, match="variables expand past the limit"):
        read(pod(containers=[{"env": doubling}]))


def test_a_newer_api_servers_fields_are_passed_over_and_a_device_claim_is_a_defect():
    live = pod(affinity={"later": {"a": 1}}, resourceClaims=[{"name": "gpu"}])
    assert "device claim" in read_pod(live).defect
