"""A suite, read and checked before anything is started."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from msgspec.structs import replace

from apportion.agents import identical_agents
from apportion.bench.files import read_file
from apportion.bench.perf import schema
from apportion.bench.perf.spelling import fold, resource_name, respell
from apportion.proto.errors import Refusal, quote
from apportion.proto.kube.documents import read_documents
from apportion.proto.kube.new_pods import read_pod_spec
from apportion.proto.kube.pod_spec import PodSpec
from apportion.proto.kube.quantities import read_resources
from apportion.proto.kube.schema import convert, located
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pods import HOSTNAME_LABEL, Pod
from apportion.proto.names import DEFAULT_ROLE, check_role, is_within

MOST_BYTES = 2**20
_PODS_PER_NODE = 110
_IDLE = {"image": "busybox", "command": ["sleep", "86400"]}


class Deployment(NamedTuple):
    pod: Pod
    """With `replicas`."""
    config: schema.RequestConfig


class Suite:
    def __init__(self, path: Path, *, live: bool = False) -> None:
        """A `live` one is for a real API server."""
        self.path, self._live = path, live
        self.notes: list[str] = []
        """What the file asks for that makes no difference here."""
        skipped: list[str] = []
        text = read_file(path, MOST_BYTES)
        with located(str(path)):
            file = convert(respell(_document(text), schema.SuiteFile, "", skipped), schema.SuiteFile, "")
            self.common, self.cluster, self.scenarios = file.common, file.cluster, file.scenarios
            self._pod_spec = respell(self.common.pod_spec, PodSpec, "common.podSpec", skipped)
            with located("common.queue"):
                self.role = _role_of(self.common.queue)
            with located("common.nodeSelector"):
                self.node_selector = _read_selector(self.common.node_selector)
            with located("common.podSpec"):
                self.template = self.pod({})
            self._check_cluster()
            self._check_cases()
            self._common_as_typed = _member(_typed(text), "common") if live else {}
        if skipped and not live:
            self.notes.insert(0, f"Skipped, as they only make sense on Kubernetes: {', '.join(skipped)}.")

    @property
    def output_root(self) -> Path:
        return Path(os.path.expanduser(os.path.expandvars(self.common.output_root_path)))

    def pod(self, requests: dict[str, str], limits: dict[str, str] | None = None, priority: str = "") -> Pod:
        """The file's pod, with these amounts in its first container."""
        spec = _sized(self._pod_spec, requests, limits or {}, priority)
        pod, warnings = read_pod_spec(spec, "perf", self.common.namespace, self._labels())
        if not self._live:
            self.notes += [f"{warning}." for warning in warnings if f"{warning}." not in self.notes]
        return replace(pod, policy="", node_selector=pod.node_selector | self.node_selector)

    def manifest(self, config: schema.RequestConfig) -> dict[str, Any]:
        """The same pod for a real API server, with all that the file says of it."""
        spec = respell(_member(self._common_as_typed, "podSpec"), PodSpec, "common.podSpec", None)
        spec = _sized(spec, config.request_resources, config.limit_resources, config.priority_class)
        first = spec["containers"][0]
        spec["containers"][0] = {"name": "main", **({} if "image" in first else _IDLE), **first}
        typed = _member(self._common_as_typed, "podTemplateSpec")
        annotations = _member(_member(typed, "objectMeta") or _member(typed, "metadata"), "annotations")
        labels = {"queue": self.common.queue} | self._labels()
        return {"metadata": {"labels": labels, "annotations": annotations}, "spec": spec}

    def deployments(self, configs: Sequence[schema.RequestConfig]) -> list[Deployment]:
        deployments = []
        for config in configs:
            pod = self.pod(config.request_resources, config.limit_resources, config.priority_class)
            deployments += [Deployment(replace(pod, replicas=config.num_pods), config)] * config.repeat
        return deployments

    def nodes(self, prefix: str) -> list[AgentSpec]:
        """Where the file describes none, they have the labels that its pods select, and room for them."""
        fullest = max((case.num_pods_per_node for case in self.scenarios.node_fairness.cases), default=0)
        agents: list[AgentSpec] = []
        for group in self.cluster.nodes or [schema.NodeGroup(labels=self.template.node_selector)]:
            agents += identical_agents(
                group.count,
                read_resources(group.resources),
                prefix=prefix,
                first=len(agents),
                labels=group.labels,
                taints=group.taints,
                max_pods=group.max_pods or max(_PODS_PER_NODE, fullest),
            )
        return [replace(agent, labels={HOSTNAME_LABEL: agent.id} | agent.labels) for agent in agents]

    def schedulers(self, names: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(filter(None, names))) or [self.common.scheduler_name]

    def all_schedulers(self) -> Iterator[str]:
        for scenario in (self.scenarios.throughput, self.scenarios.node_fairness):
            yield from self.schedulers(scenario.scheduler_names) if scenario.cases else ()
        for case in self.scenarios.e2e_perf.cases:
            yield from self.schedulers([case.scheduler_name])
        yield from (role.scheduler_name for case in self.scenarios.role_fairness.cases for role in case.roles)

    def _labels(self) -> dict[str, str]:
        template = self.common.pod_template_spec
        return template.object_meta.labels | template.metadata.labels

    def _check_cluster(self) -> None:
        if sum(group.count for group in self.cluster.nodes) > schema.MOST_NODES:
            raise Refusal(f"cluster.nodes: more nodes than the limit of {schema.MOST_NODES:,}", "limit")
        for index, group in enumerate(self.cluster.nodes):
            read_resources(group.resources, f"cluster.nodes[{index}].resources")
        if not self.common.output_root_path.isprintable():
            raise Refusal("common.outputRootPath contains a control character")

    def _check_cases(self) -> None:
        scenarios = self.scenarios
        if next(self.all_schedulers(), None) is None:
            raise Refusal("there is no case under `scenarios`")
        for name, scenario in (("throughput", scenarios.throughput), ("e2e_perf", scenarios.e2e_perf)):
            for index, case in enumerate(scenario.cases):
                self._check_requests(case.request_configs, f"scenarios.{name}.cases[{index}].requestConfigs")
        for index, node_case in enumerate(scenarios.node_fairness.cases):
            place = f"scenarios.node_fairness.cases[{index}].resourceName"
            read_resources({resource_name(node_case.resource_name): 1}, place)
        for index, role_case in enumerate(scenarios.role_fairness.cases):
            _check_roles(role_case, f"scenarios.role_fairness.cases[{index}]")

    def _check_requests(self, configs: Sequence[schema.RequestConfig], place: str) -> None:
        if sum(config.num_pods * config.repeat for config in configs) > schema.MOST_PODS:
            raise Refusal(f"{place}: more pods than the limit of {schema.MOST_PODS:,}", "limit")
        for index, config in enumerate(configs):
            read_resources(config.request_resources, f"{place}[{index}].requestResources")
            read_resources(config.limit_resources, f"{place}[{index}].limitResources")
        with located(place):
            self.deployments(configs)


def _document(text: str) -> Any:
    documents = [each for each in read_documents(text) if each is not None]
    if len(documents) != 1:
        raise Refusal(f"it must hold one YAML document, not {len(documents)}")
    return documents[0]


def _typed(text: str) -> Any:
    """`_document` leaves numbers and booleans as text, which an API server would refuse."""
    try:
        return next(filter(None, yaml.safe_load_all(text)))
    except yaml.YAMLError as error:
        raise Refusal(" ".join(str(error).split())) from None


def _member(plain: dict[str, Any], key: str) -> dict[str, Any]:
    found = next((value for name, value in plain.items() if fold(str(name)) == fold(key)), None)
    return found if isinstance(found, dict) else {}


def _sized(
    spec: dict[str, Any], requests: dict[str, str], limits: dict[str, str], priority: str
) -> dict[str, Any]:
    first, *others = spec.get("containers") or [{}]
    if isinstance(first, dict):
        own = convert(first.get("resources") or {}, dict[str, dict[str, Any]], "containers[0].resources")
        amounts = {"requests": requests, "limits": limits}
        first = first | {"resources": {part: own.get(part, {}) | amounts[part] for part in amounts}}
    return spec | {"containers": [first, *others]} | ({"priorityClassName": priority} if priority else {})


def _check_roles(case: schema.RoleFairnessCase, place: str) -> None:
    names = [role.name for role in case.roles]
    for index, role in enumerate(case.roles):
        with located(f"{place}.roles[{index}]"):
            check_role(f"perf/{role.name}")
            if sum(is_within(name, role.name) for name in names) > 1:
                raise Refusal(f"role {quote(role.name)} is given twice, or has another beneath it")
            if not read_resources(role.request_resources, "requestResources"):
                raise Refusal("requestResources asks for nothing")
            if role.start_seconds >= min(role.stop_seconds or case.duration_seconds, case.duration_seconds):
                raise Refusal("startSeconds must come before stopSeconds and durationSeconds")
    for parent in case.parent_weights:
        if not any(name.startswith(f"{parent}/") for name in names):
            raise Refusal(f"{place}.parentWeights: no role lies beneath {quote(parent)}")


def _role_of(queue: str) -> str:
    """YuniKorn's `root.eng.web` is the role `eng/web`."""
    first, *rest = queue.strip().split(".")
    role = "/".join(rest if first.lower() in ("root", "") else [first, *rest]) or DEFAULT_ROLE
    check_role(role)
    return role


def _read_selector(text: str) -> dict[str, str]:
    pairs = [part.replace("==", "=").split("=") for part in text.split(",") if part.strip()]
    if any(len(pair) != 2 or pair[0].endswith("!") for pair in pairs):
        raise Refusal(f"{quote(text)} is not of the form KEY=VALUE,KEY=VALUE")
    return {key.strip(): value.strip() for key, value in pairs}
