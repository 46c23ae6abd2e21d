"""What a set of manifests holds."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from apportion.proto.errors import Refusal, quote
from apportion.proto.kube.admission import Admission
from apportion.proto.kube.gangs import PodGroup
from apportion.proto.kube.schema import Key
from apportion.proto.kube.workloads.daemon_sets import daemon_pods
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pod_specs import (
    Claim,
    ClusterObjects,
    Pod,
    Selector,
    Storage,
    StorageClass,
    Toleration,
    Volume,
)


@dataclass
class Context:
    """The objects that give a pod part of its meaning, and that later manifests may refer to."""

    admission: Admission = field(default_factory=Admission)
    pod_groups: dict[tuple[str, str], PodGroup] = field(default_factory=dict)
    """By namespace and name."""
    selectors: dict[Key, Selector] = field(default_factory=dict)
    """Those of the controllers whose pods are spread by default."""


@dataclass
class Manifests:
    nodes: list[AgentSpec] = field(default_factory=list)
    pods: list[Pod] = field(default_factory=list)
    """Without finished ones. A workload is one pod with `replicas`, unless its pods differ."""
    daemon_sets: list[Pod] = field(default_factory=list)
    """The template of each, for `daemon_pods`."""
    terminating: set[str] = field(default_factory=set)
    """The ids of the pods that are being deleted."""
    created: dict[str, str] = field(default_factory=dict)
    """When each pod that has no node was made, if that is given, by id."""
    classes: list[StorageClass] = field(default_factory=list)
    volumes: list[Volume] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    template_claims: list[Claim] = field(default_factory=list)
    """What pods' templates would make, where no claim of that name is given."""
    ephemeral_claims: set[str] = field(default_factory=set)
    """The ids of the claims that go when their pod does."""
    objects: ClusterObjects = field(default_factory=ClusterObjects)
    context: Context = field(default_factory=Context)
    warnings: list[str] = field(default_factory=list)

    @property
    def storage(self) -> Storage:
        claims = {claim.id: claim for claim in (*self.template_claims, *self.claims)}
        return Storage(tuple(self.classes), tuple(self.volumes), tuple(claims.values()))

    def prepare_submission(
        self, policies: Collection[str], gang: bool, nodes: Iterable[AgentSpec] = ()
    ) -> None:
        """With `gang`, all of the pods become one. DaemonSets get a pod on each of `nodes`."""
        self.pods = [*daemon_pods(self.daemon_sets, nodes), *map(past_taints, self.pods)]
        made = {(pod.namespace, pod.controller) for pod in self.pods}
        for each in self.daemon_sets:
            if (each.namespace, each.controller) not in made:
                self.warnings.append(f"DaemonSet {quote(each.id)} has no pods: no agent suits it")
        if not (self.pods or self.storage or self.objects):
            raise Refusal("; ".join(["there is no pod or storage in what was given", *self.warnings[:3]]))
        if self.nodes:
            self.warnings.append("nodes are passed over; `apportion agents --nodes` simulates them")
        self.pods = keep_policies(self.pods, policies, self.warnings)
        if gang and self.pods:
            name, topology = self.pods[0].name, max(pod.gang_topology for pod in self.pods)
            self.pods = [replace(pod, gang=name, gang_min=None, gang_topology=topology) for pod in self.pods]


def keep_policies(pods: list[Pod], known: Collection[str], warnings: list[str]) -> list[Pod]:
    """A `schedulerName` that is none of these policies is dropped, with a warning unless it names us."""
    for name in sorted({pod.policy for pod in pods}.difference(known, ["", "apportion"])):
        warnings.append(f"schedulerName {quote(name)} is not honoured: no policy has that name")
    return [replace(pod, policy="") if pod.policy and pod.policy not in known else pod for pod in pods]


def past_taints(pod: Pod) -> Pod:
    """A pod that names its node passes no scheduler, so only a `NoExecute` taint keeps it off."""
    return replace(pod, tolerations=(*pod.tolerations, Toleration(effect="NoSchedule"))) if pod.node else pod
