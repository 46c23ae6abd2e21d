"""Our copy of the cluster, which the watches keep current, with a note of what the daemon has yet to hear."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import structlog
from msgspec.structs import replace

from apportion.agents.concurrency import Bell
from apportion.agents.kube.api import kinds
from apportion.agents.kube.api.kinds import Kind, Object
from apportion.agents.kube.api.watch import OnChange
from apportion.agents.kube.occupancy import Occupancy
from apportion.agents.kube.pods import KubePod
from apportion.agents.kube.roles import Grants
from apportion.proto.errors import Refusal
from apportion.proto.kube.cluster_objects import read_budget, read_namespace, read_selector, read_service
from apportion.proto.kube.gangs import read_pod_group
from apportion.proto.kube.nodes import read_node, read_volume_limits
from apportion.proto.kube.storage import read_claim, read_class, read_volume
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.external import Assignment
from apportion.proto.messages.pod_specs import Pod

_T = TypeVar("_T")
log = structlog.get_logger()


@dataclass(frozen=True, kw_only=True)
class Options:
    scheduler_name: str
    grants: Grants
    shadow: bool


class Identity(NamedTuple):
    uid: str
    version: str


class Store(Generic[_T]):
    """The objects of one kind by key, as `read` makes them. One that cannot be read counts as absent."""

    def __init__(self, kind: Kind, read: Callable[[Object], _T], bell: Bell) -> None:
        self.kind = kind
        self.items: dict[str, _T] = {}
        self.identities: dict[str, Identity] = {}
        self._changed: dict[str, None] = {}
        self._read, self._bell = read, bell

    def hear(self, key: str, plain: Object | None) -> None:
        old = self.items.pop(key, None)
        self.identities.pop(key, None)
        if plain is not None:
            try:
                self.items[key] = self._read(plain)
                self.identities[key] = Identity(
                    plain["metadata"]["uid"], plain["metadata"]["resourceVersion"]
                )
            except Refusal as refusal:
                log.warning("cannot be read", kind=self.kind.name, name=key, cause=str(refusal))
        if self.items.get(key) != old:
            self.touch(key)

    def touch(self, key: str) -> None:
        self._changed[key] = None
        self._bell.ring()

    def take_changed(self) -> list[str]:
        changed, self._changed = self._changed, {}
        return list(changed)


class Choice(NamedTuple):
    """Another scheduler's, which the shadow mode is to judge. An empty node means that it found none."""

    pod: KubePod
    node: str


class Cluster:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.changes = bell = Bell()
        self.nodes = Store(kinds.NODE, read_node, bell)
        self.volume_limits = Store(kinds.CSI_NODE, read_volume_limits, bell)
        self.classes = Store(kinds.STORAGE_CLASS, read_class, bell)
        self.volumes = Store(kinds.VOLUME, read_volume, bell)
        self.claims = Store(kinds.CLAIM, read_claim, bell)
        self.namespaces = Store(kinds.NAMESPACE, read_namespace, bell)
        self.services = Store(kinds.SERVICE, read_service, bell)
        self.budgets = Store(kinds.BUDGET, read_budget, bell)
        self.priorities = Store(kinds.PRIORITY_CLASS, lambda plain: int(plain["value"]), bell)
        self.controllers = {kind.name: Store(kind, read_selector, bell) for kind in kinds.CONTROLLERS}
        self.groups = [Store(kind, read_pod_group, bell) for kind in kinds.POD_GROUPS]
        self._group_kinds: set[Kind] = set()
        self.pods: dict[str, KubePod] = {}
        """All that are bound, and those that wait for us."""
        self.changed_pods: dict[str, KubePod] = {}
        self.removed_pods: list[str] = []
        self.choices: list[Choice] = []
        self.occupancy = Occupancy()

    def listeners(self) -> Iterator[tuple[Kind, OnChange]]:
        """For each kind to watch. Pods come last."""
        stores: list[Store[Any]] = [self.classes, self.volumes, self.claims, self.namespaces, self.services]
        stores += [self.budgets, self.priorities, *self.controllers.values(), *self.groups]
        yield from ((store.kind, store.hear) for store in stores)
        yield from ((each.kind, partial(self._hear_node, each)) for each in (self.volume_limits, self.nodes))
        yield kinds.POD, self._hear_pod

    def hear_served(self, kind: Kind, served: bool) -> None:
        """Where there are PodGroups, a gang that states no minimum waits for its own."""
        self._group_kinds = self._group_kinds | {kind} if served else self._group_kinds - {kind}
        for pod in self.pods.values():
            if pod.spec.gang:
                self.touch(pod)

    def is_current(self, pod: KubePod) -> bool:
        """False once it is gone, even if another has taken its name."""
        return self.pods.get(pod.id) is pod

    def touch(self, pod: KubePod, again: bool = False) -> None:
        """`again` has it mirrored even if it has not changed, which takes back any decision about it."""
        if self.is_current(pod):
            if again:
                pod.doubt_mirror()
            self.changed_pods[pod.id] = pod
            self.changes.ring()

    def assign(self, pod: KubePod, assignment: Assignment | None) -> None:
        before, pod.assignment = pod.host, assignment
        self.occupancy.move(pod, before, pod.host)

    def agent(self, name: str) -> AgentSpec | None:
        node = self.nodes.items.get(name)
        return node and replace(node, volume_limits=self.volume_limits.items.get(name, {}), external=True)

    def completed(self, pod: KubePod) -> Pod:
        """Its spec, with what its controller and its PodGroup add."""
        spec = pod.spec
        if pod.controller and (store := self.controllers.get(pod.controller[0])):
            spec = replace(spec, controller_selector=store.items.get("/".join(pod.controller[1:]), ()))
        if spec.gang:
            key = f"{spec.namespace}/{spec.gang}"
            if group := next((store.items[key] for store in self.groups if key in store.items), None):
                spec = replace(
                    spec, gang_min=group.min_member, gang_topology=group.topology or spec.gang_topology
                )
            elif spec.gang_min is None and self._group_kinds:
                spec = replace(spec, defect=spec.defect or f"waits for its PodGroup, {spec.gang}")
        return replace(spec, defect=pod.failure) if pod.failure else spec

    def _hear_node(self, store: Store[Any], name: str, plain: Object | None) -> None:
        before = self.agent(name)
        store.hear(name, plain)
        if (after := self.agent(name)) is None:
            self.occupancy.forget(name)
        elif not before or replace(before, images=after.images) != after:
            self.occupancy.note_altered(name)

    def _hear_pod(self, pod_id: str, plain: Object | None) -> None:
        pod = self.pods.get(pod_id)
        if pod and (plain is None or plain["metadata"]["uid"] != pod.uid):
            self._remove(pod)
            pod = None
        if plain is None:
            return
        options, spec = self.options, plain["spec"]
        ours = options.shadow or spec.get("schedulerName") == options.scheduler_name
        if not (ours or spec.get("nodeName")):
            return
        known = pod is not None
        pod = self.pods[pod_id] = pod or KubePod.named(pod_id, plain)
        host, size, refused = pod.host, pod.spec.resources, pod.unschedulable is not None
        pod.update(plain, ours, options.grants, self.priorities.items)
        self.occupancy.move(pod, host, pod.host)
        if pod.node and (pod.node, pod.spec.resources) != (host, size):
            self.occupancy.note_entered(pod.node)
        just_bound, just_refused = known and pod.node, pod.unschedulable is not None and not refused
        if options.shadow and not host and (just_bound or just_refused):
            self.choices.append(Choice(pod, pod.node))
        self.touch(pod)

    def _remove(self, pod: KubePod) -> None:
        del self.pods[pod.id]
        self.occupancy.move(pod, pod.host, "")
        self.changed_pods.pop(pod.id, None)
        if pod.mirrored:
            self.removed_pods.append(pod.id)
        self.changes.ring()
