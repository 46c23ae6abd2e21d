"""A suite's file: the layout of YuniKorn's perf-tools, with `cluster` and `role_fairness` added."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from apportion.proto import limits
from apportion.proto.kube.schema import Strict
from apportion.proto.messages.agents import Taint

MOST_NODES = 500_000
MOST_PODS = limits.PENDING_PODS
_DAY = 86_400

Quantities = dict[str, str]
_Pods = Annotated[int, Meta(ge=1, le=MOST_PODS)]
_Shown = Annotated[int, Meta(ge=0, le=MOST_PODS)]
_Seconds = Annotated[float, Meta(gt=0, le=_DAY)]
_Milliseconds = Annotated[float, Meta(ge=0, le=1000 * _DAY)]
_Weight = Annotated[float, Meta(ge=1e-6, le=1e6)]


class ObjectMeta(Strict, frozen=True):
    labels: dict[str, str] = {}
    annotations: Any = None
    name: Any = None
    namespace: Any = None


class PodTemplateSpec(Strict, frozen=True):
    object_meta: ObjectMeta = ObjectMeta()
    metadata: ObjectMeta = ObjectMeta()
    spec: Any = None


class Common(Strict, frozen=True):
    kube_config_file: Any = None
    scheduler_name: str = "default-scheduler"
    max_wait_seconds: _Seconds = 600
    queue: str = "root.default"
    namespace: str = "default"
    output_root_path: str = "perf-results"
    output_path: Any = None
    node_selector: str = ""
    pod_spec: dict[str, Any] = {}
    pod_template_spec: PodTemplateSpec = PodTemplateSpec()


class NodeGroup(Strict, frozen=True):
    count: Annotated[int, Meta(ge=1, le=MOST_NODES)] = 50
    resources: Quantities = field(default_factory=lambda: {"cpu": "16", "memory": "64Gi"})
    max_pods: _Pods | None = None
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()


class Cluster(Strict, frozen=True):
    nodes: tuple[NodeGroup, ...] = ()
    start_delay_ms: _Milliseconds = 0
    allocation_interval_ms: Annotated[float, Meta(ge=1, le=1000 * _DAY)] = 1000
    state: Literal["sqlite", "memory"] = "sqlite"
    seed: Annotated[int, Meta(ge=0, le=2**62)] = 0


class RequestConfig(Strict, frozen=True):
    num_pods: _Pods
    repeat: _Pods = 1
    priority_class: str = ""
    request_resources: Quantities = {}
    limit_resources: Quantities = {}


class ThroughputCase(Strict, frozen=True):
    request_configs: Annotated[tuple[RequestConfig, ...], Meta(min_length=1)]
    description: str = ""


class E2ECase(ThroughputCase, frozen=True):
    scheduler_name: str = ""


class NodeFairnessCase(Strict, frozen=True):
    num_pods_per_node: _Pods
    allocate_percentage: Annotated[float, Meta(gt=0, le=1000)]
    resource_name: str = "cpu"
    description: str = ""


class Role(Strict, frozen=True):
    name: str
    weight: _Weight = 1
    scheduler_name: str = "offers"
    request_resources: Quantities = field(default_factory=lambda: {"cpu": "1", "memory": "1Gi"})
    task_seconds: _Seconds = 3
    start_seconds: Annotated[float, Meta(ge=0, le=_DAY)] = 0
    stop_seconds: _Seconds | None = None


class RoleFairnessCase(Strict, frozen=True):
    roles: Annotated[tuple[Role, ...], Meta(min_length=1, max_length=100)]
    parent_weights: dict[str, _Weight] = {}
    duration_seconds: _Seconds = 15
    description: str = ""


class Scenario(Strict, frozen=True):
    show_num_of_last_tasks: _Shown = 0
    clean_up_delay_ms: _Milliseconds = 0


class Throughput(Scenario, frozen=True):
    scheduler_names: tuple[str, ...] = ()
    cases: tuple[ThroughputCase, ...] = ()


class E2E(Scenario, frozen=True):
    cases: tuple[E2ECase, ...] = ()


class NodeFairness(Scenario, frozen=True):
    scheduler_names: tuple[str, ...] = ()
    cases: tuple[NodeFairnessCase, ...] = ()


class RoleFairness(Strict, frozen=True):
    cases: tuple[RoleFairnessCase, ...] = ()


class Scenarios(Strict, frozen=True, rename=None):
    throughput: Throughput = Throughput()
    e2e_perf: E2E = E2E()
    node_fairness: NodeFairness = NodeFairness()
    role_fairness: RoleFairness = RoleFairness()


class SuiteFile(Strict, frozen=True):
    common: Common = Common()
    cluster: Cluster = Cluster()
    scenarios: Scenarios = Scenarios()
