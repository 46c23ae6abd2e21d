"""Reading a suite's file."""

import random
import re
from contextlib import suppress
from pathlib import Path

import pytest

from apportion.bench.perf.schedulers import find_scheduler
from apportion.bench.perf.suite import Suite
from apportion.proto import Refusal, Resources
from apportion.proto.messages.pods import Toleration

EXAMPLES = Path(__file__).parents[3] / "examples"
SUITE = """
common:
  kubeConfigFile: $HOME/.kube/config
  maxWaitSeconds: 30
  queue: root.eng.web
  nodeSelector: 'pool=Perf'
  podTemplateSpec:
    objectMeta:
      annotations: {note: x}
  podSpec:
    hostNetwork: true
    containers:
      - name: idle
        imagePullPolicy: Never
        command: [sh, -c, sleep 60]
    tolerations:
      - {key: pool, operator: Exists, effect: NoSchedule}
scenarios:
  throughput:
    schedulerNames: [yunikorn, offers]
    cases:
      - requestConfigs:
          - numPods: 7
            repeat: 3
            requestResources: {cpu: 0.25}
            limitResources: {cpu: 1, memory: 1Gi}
  node_fairness:
    cases:
      - {numPodsPerNode: 200, allocatePercentage: 50, resourceName: memory}
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "conf.yaml").write_text(text, encoding="utf-8", newline="")
        return Suite(tmp_path / "conf.yaml")

    return read


def respelt(change):
    return re.sub(r"\b\w+(?=:\s)", lambda key: change(key[0]), SUITE)


@pytest.mark.parametrize(
    "text",
    [
        SUITE,
        respelt(str.lower),
        respelt(str.upper),
        respelt(lambda key: re.sub("[A-Z]", r"_\g<0>", key).lower()),
        "\ufeff---" + SUITE.replace("\n", "\r\n"),
        SUITE.replace("true", "yes").replace("NoSchedule", "noschedule"),
    ],
    ids=["as written", "lower", "upper", "snake", "windows", "values"],
)
def test_any_spelling_means_the_same(read, text):
    suite = read(text)
    assert (suite.role, suite.common.max_wait_seconds) == ("eng/web", 30)
    assert list(suite.all_schedulers()) == ["yunikorn", "offers", "default-scheduler"]
    pod, *others = (
        each.pod for each in suite.deployments(suite.scenarios.throughput.cases[0].request_configs)
    )
    assert (pod.replicas, others) == (7, [pod, pod])
    assert pod.resources == Resources.parse("cpus:0.25;mem:1024")
    assert (pod.command, pod.node_selector) == ("sleep 60", {"pool": "Perf"})
    assert pod.tolerations == (Toleration("pool", None, "NoSchedule"),)
    (note,) = suite.notes
    skipped = note.lower().replace("_", "")
    assert all(key in skipped for key in ("kubeconfigfile", "annotations", "imagepullpolicy"))


def test_the_default_nodes_suit_the_file(read):
    nodes = read(SUITE).nodes("n")
    assert len(nodes) == 50
    assert (nodes[0].labels["pool"], nodes[0].max_pods) == ("Perf", 200)


def test_node_groups_are_numbered_through(read):
    tainted = "{count: 2, resources: {CPU: 2}, taints: [{key: a, effect: NoExecute}]}"
    groups = f"cluster: {{nodes: [{{count: 1}}, {tainted}]}}"
    first, second, third = read(SUITE + groups).nodes("n")
    assert [first.id, second.id, third.id] == ["n-00000", "n-00001", "n-00002"]
    assert (str(third.resources), third.taints[0].key, first.taints) == ("cpus:2", "a", ())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "numPods: 7",
            "numPod: 7",
            r"cases\[0\].requestConfigs\[0\]: unknown key 'numPod'; did you mean numPods",
        ),
        ("throughput:", "thruput:", "scenarios: unknown key 'thruput'; did you mean throughput"),
        ("common:", "colour:", "the top level: unknown key 'colour'"),
        ("hostNetwork", "hostNetwrk", "common.podSpec: unknown key 'hostNetwrk'"),
        ("operator:", "operater:", r"tolerations\[0\]: unknown key 'operater'"),
        ("repeat: 3", "repeat: 3\n            REPEAT: 4", "repeat is given twice"),
        ("numPods: 7", "numPods: -7", r"numPods: expected `int` >= 1"),
        ("numPods: 7", "numPods: many", r"numPods: expected `int`"),
        ("numPods: 7", "numPods: 400000", "more pods than the limit"),
        ("maxWaitSeconds: 30", "maxWaitSeconds: nan", "common.maxWaitSeconds"),
        ("cpu: 0.25", "cpu: 2 cores", r"requestResources.cpu: '2 cores' is not a quantity"),
        ("resourceName: memory", "resourceName: ram", "unknown resource 'ram'"),
        ("root.eng.web", "root.eng web", "common.queue: invalid role name"),
        ("pool=Perf", "pool!=Perf", "common.nodeSelector: .* KEY=VALUE"),
        ("  queue:", "\tqueue:", "line 5: not valid YAML"),
        (SUITE, "", "one YAML document, not 0"),
        (SUITE, "scenarios: {}", "there is no case"),
        (SUITE, "#" * 2**21, "larger than the limit"),
        (SUITE, "scenarios: {role_fairness: {cases: [{roles: [{name: a}, {name: a/b}]}]}}", "beneath it"),
    ],
    ids=range(19),
)
def test_a_mistake_names_the_file_and_the_place(read, old, new, message):
    with pytest.raises(Refusal, match=f"conf.yaml:? .*{message}"):
        read(SUITE.replace(old, new))


def test_a_damaged_file_is_read_or_refused(read):
    chance, accepted = random.Random(0), 0
    texts = [SUITE, (EXAMPLES / "perf-small.yaml").read_text()]
    values = [
        "",
        "~",
        "[]",
        "{}",
        "[[1]]",
        "{a: b}",
        "[{a: b}]",
        "-1",
        "1e400",
        ".nan",
        "x",
        '"\\0"',
        "*a",
        "é",
    ]
    for _ in range(400):
        text = chance.choice(texts)
        value = chance.choice(
            list(re.finditer(r"(?<=: )[^,{}\n]+|(?<=: ){[^{}]*}|(?<=:)\n(?: {6}.*\n)+", text))
        )
        with suppress(Refusal):
            suite = read(f"{text[: value.start()]} {chance.choice(values)}\n{text[value.end() :]}")
            accepted += bool(suite.nodes("n"))
    assert 0 < accepted < 400


def test_the_large_example_has_its_sizes():
    suite = Suite(EXAMPLES / "perf-large.yaml")
    deployments = suite.deployments(suite.scenarios.throughput.cases[0].request_configs)
    assert (len(suite.nodes("n")), sum(each.pod.replicas for each in deployments)) == (5000, 50_000)


def test_the_manuals_suites_are_valid(read):
    blocks = re.findall(
        r"```yaml\n(.*?)```", (EXAMPLES.parent / "docs/reference/perf-suite.md").read_text("utf-8"), re.DOTALL
    )
    assert [len(list(read(block).all_schedulers())) for block in blocks] == [3]


def test_other_products_names_are_labelled_as_our_policies():
    policies = ["default", "fair", "pack"]
    assert find_scheduler("YuniKorn", policies).label == "Apportion fair (for yunikorn)"
    assert find_scheduler("default-scheduler", policies).label == "Apportion default (for default-scheduler)"
    with pytest.raises(Refusal, match="unknown scheduler name 'pak'; did you mean pack"):
        find_scheduler("pak", policies)
