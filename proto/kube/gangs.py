"""The labels, annotations and PodGroups that make pods a gang."""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from msgspec import Meta
from msgspec.structs import replace

from apportion.proto.errors import Refusal, quote
from apportion.proto.kube.schema import Loose, Object, convert
from apportion.proto.messages.pod_specs import Pod

_NAME_KEYS = (
    "scheduling.x-k8s.io/pod-group",
    "pod-group.scheduling.sigs.k8s.io/name",
    "scheduling.k8s.io/group-name",
    "scheduling.volcano.sh/group-name",
    "kueue.x-k8s.io/pod-group-name",
)
_MINIMUM_KEYS = ("pod-group.scheduling.sigs.k8s.io/min-available", "kueue.x-k8s.io/pod-group-total-count")
_TOPOLOGY_KEY = "kueue.x-k8s.io/podset-required-topology"
_KEYS = frozenset((*_NAME_KEYS, *_MINIMUM_KEYS, _TOPOLOGY_KEY))


class Gang(NamedTuple):
    name: str = ""
    minimum: int | None = None
    topology: str = ""


NO_GANG = Gang()


def read_gang(labels: Mapping[str, str], annotations: Mapping[str, str]) -> Gang:
    """What one pod says of its gang."""
    if _KEYS.isdisjoint(labels) and _KEYS.isdisjoint(annotations):
        return NO_GANG
    marks, minimum = {**labels, **annotations}, None
    if key := next((key for key in _MINIMUM_KEYS if key in marks), None):
        if not (marks[key].isascii() and marks[key].isdigit() and len(marks[key]) < 10):
            raise Refusal(f"metadata: {key} is {quote(marks[key])}, which is not a number of pods")
        minimum = max(1, int(marks[key]))
    name = next((marks[key] for key in _NAME_KEYS if marks.get(key)), "")
    return Gang(name, minimum, marks.get(_TOPOLOGY_KEY, ""))


class PodGroup(NamedTuple):
    namespace: str
    name: str
    min_member: int
    topology: str


class _GroupSpec(Loose, frozen=True):
    min_member: Annotated[int, Meta(ge=0, lt=2**31)] = 1


class _Group(Object, frozen=True):
    spec: _GroupSpec = _GroupSpec()


def read_pod_group(plain: dict[str, Any]) -> PodGroup:
    """Volcano's, or that of scheduler-plugins."""
    read = convert(plain, _Group, "")
    _, namespace, name = read.metadata.key("PodGroup")
    topology = read.metadata.annotations.get(_TOPOLOGY_KEY, "")
    return PodGroup(namespace, name, max(1, read.spec.min_member), topology)


def reconcile_gangs(pods: list[Pod], groups: Mapping[tuple[str, str], PodGroup]) -> None:
    """Give all members of a gang one minimum and topology: its PodGroup's, or else what any member says."""
    members: dict[tuple[str, str], list[int]] = {}
    for index, pod in enumerate(pods):
        if pod.gang:
            members.setdefault((pod.namespace, pod.gang), []).append(index)
    for (namespace, name), indices in members.items():
        minimum = max((pods[index].gang_min or 0) for index in indices) or None
        topology = max(pods[index].gang_topology for index in indices)
        if group := groups.get((namespace, name)):
            minimum, topology = group.min_member, group.topology or topology
        for index in indices:
            pods[index] = replace(pods[index], gang_min=minimum, gang_topology=topology)
