"""Telling the daemon what has changed in the cluster: nodes and objects first, and waiting pods last."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any, TypeVar

import structlog
import trio
from msgspec.structs import replace

from apportion.agents.client.client import Client
from apportion.agents.kube.cluster import Choice, Cluster, Store
from apportion.agents.kube.pods import KubePod
from apportion.proto.errors import Refusal
from apportion.proto.messages.agents import RegisterAgents, Registration, UnregisterAgents, UpdateAgent
from apportion.proto.messages.external import (
    Assignment,
    CompareChoice,
    ExternalPod,
    MirrorObjects,
    MirrorPods,
)
from apportion.proto.messages.pod_specs import ClusterObjects, Storage
from apportion.proto.resources import NOTHING

_T = TypeVar("_T")
_BATCH = 250
_GATHER_SECONDS = 0.02
log = structlog.get_logger()


class Mirror:
    def __init__(self, cluster: Cluster, client: Client, on_waiting: Callable[[KubePod], None]) -> None:
        self.disturbances = 0
        """How many of the cluster's the daemon knows of."""
        self._cluster, self._client, self._on_waiting = cluster, client, on_waiting
        self._registered: set[str] = set()
        self._revisions = count(1)

    async def run(self) -> None:
        while True:
            changed = self._cluster.changes.next_ring()
            await self.flush()
            await trio.sleep(_GATHER_SECONDS)
            await changed.wait()

    def pod_of(self, assignment: Assignment) -> KubePod | None:
        """None if the decision is out of date: the pod has been mirrored since, or soon will be."""
        pod = self._cluster.pods.get(assignment.id)
        return pod if pod and pod.mirrored and pod.mirrored.revision == assignment.revision else None

    async def flush(self) -> None:
        cluster = self._cluster
        disturbances, nodes = cluster.disturbances, cluster.nodes.take_changed()
        pods, cluster.changed_pods = cluster.changed_pods, {}
        choices, cluster.choices = cluster.choices, []
        moved = await self._mirror_nodes([*nodes, *cluster.volume_limits.take_changed()])
        await self._mirror_objects()
        pods |= {pod.id: pod for pod in self._affected(moved)}
        for choice in choices:
            pods.pop(choice.pod.id, None)

        await self._mirror_pods([pod for pod in pods.values() if pod.host])
        self.disturbances = disturbances
        waiting = [pod for pod in pods.values() if not pod.host]
        await self._mirror_pods(sorted(waiting, key=lambda pod: pod.created))
        for choice in choices:
            await self._compare(choice)

    async def _mirror_nodes(self, names: Iterable[str]) -> set[str]:
        """Returns those that came or went."""
        agents = {name: self._cluster.agent(name) for name in names}
        before = agents.keys() & self._registered

        async def register(some: Sequence[str]) -> None:
            await self._client.call(
                RegisterAgents([Registration(spec) for name in some if (spec := agents[name])])
            )
            self._registered.update(some)

        async def update(some: Sequence[str]) -> None:
            for spec in filter(None, map(agents.get, some)):
                await self._client.call(UpdateAgent(spec))

        await _in_batches("node", [name for name in agents if agents[name] and name not in before], register)
        refused = await _in_batches("node", [name for name in before if agents[name]], update)
        for some in _batches([*refused, *(name for name in before if not agents[name])]):
            self._registered.difference_update(some)
            await self._client.call(UnregisterAgents(list(some)))
        return before ^ (agents.keys() & self._registered)

    async def _mirror_objects(self) -> None:
        cluster = self._cluster
        await self._mirror_kind("classes", cluster.classes)
        await self._mirror_kind("volumes", cluster.volumes)
        await self._mirror_kind("claims", cluster.claims)
        await self._mirror_kind("namespaces", cluster.namespaces)
        await self._mirror_kind("services", cluster.services)
        await self._mirror_kind("budgets", cluster.budgets)

    async def _mirror_kind(self, field: str, store: Store[Any]) -> None:
        async def send(keys: Sequence[str]) -> None:
            present: Any = {field: tuple(store.items[key] for key in keys if key in store.items)}
            gone = {field: [key for key in keys if key not in store.items]}
            if field in Storage.__struct_fields__:
                await self._client.call(MirrorObjects(storage=Storage(**present), gone=gone))
            else:
                await self._client.call(MirrorObjects(objects=ClusterObjects(**present), gone=gone))

        await _in_batches(store.kind.name, store.take_changed(), send)

    def _affected(self, nodes: set[str]) -> Iterator[KubePod]:
        """The pods on these nodes, and those whose controller or PodGroup has changed."""
        cluster = self._cluster
        owners = {
            (kind, *key.split("/"))
            for kind, store in cluster.controllers.items()
            for key in store.take_changed()
        }
        groups = {tuple(key.split("/")) for store in cluster.groups for key in store.take_changed()}
        for pod in cluster.pods.values() if nodes or owners or groups else ():
            if pod.host in nodes:
                pod.doubt_mirror()
                yield pod
            elif pod.controller in owners or pod.unit in groups:
                yield pod

    async def _mirror_pods(self, pods: Sequence[KubePod]) -> None:
        cluster = self._cluster
        for some in _with_gangs_whole(pods):
            # Taken afresh for each batch, so that a name is forgotten before it is used again.
            gone, cluster.removed_pods = cluster.removed_pods, []
            changed = [pod for pod in some if cluster.is_current(pod) and self._revise(pod)]
            gone += [pod.id for pod in changed if not pod.mirrored]
            if not (changed or gone):
                continue
            while len(gone) > _BATCH:
                await self._client.call(MirrorPods([], gone[:_BATCH]))
                del gone[:_BATCH]
            problems = await self._client.call(
                MirrorPods([pod.mirrored for pod in changed if pod.mirrored], gone)
            )
            for pod in changed:
                if pod.id in problems and pod.give_up(
                    problems[pod.id], pod.spec.resources if pod.host else NOTHING
                ):
                    cluster.touch(pod)
                if pod.waits:
                    self._on_waiting(pod)

    def _revise(self, pod: KubePod) -> bool:
        """Note what the daemon is to have of it. Returns whether that is news."""
        cluster, old = self._cluster, pod.mirrored
        if not (pod.host in self._registered if pod.host else pod.waits and not cluster.options.shadow):
            pod.mirrored = None
            return old is not None
        revision = old.revision if old else 0
        new = ExternalPod(
            cluster.completed(pod), pod.role, pod.host, pod.terminating or pod.evicting, revision
        )
        if revision and new == old:
            return False
        pod.mirrored = replace(new, revision=next(self._revisions))
        return True

    async def _compare(self, choice: Choice) -> None:
        """Each is judged against the cluster as it was just before."""
        pod, node = choice
        if not pod.mirrored and (not node or node in self._registered):
            difference = await self._client.call(CompareChoice(self._cluster.completed(pod), pod.role, node))
            if difference:
                theirs, ours = difference.theirs or None, difference.ours or None
                log.info("would differ", pod=pod.id, theirs=theirs, ours=ours, reason=difference.reason)
        if node:
            await self._mirror_pods([pod])


def _batches(items: Sequence[_T]) -> list[Sequence[_T]]:
    return [items[start : start + _BATCH] for start in range(0, len(items), _BATCH)]


def _with_gangs_whole(pods: Iterable[KubePod]) -> list[list[KubePod]]:
    """At least one batch. Were a withdrawn gang split, the daemon would count its second part as started."""
    units: dict[object, list[KubePod]] = {}
    for pod in pods:
        units.setdefault(pod.unit, []).append(pod)
    batches: list[list[KubePod]] = [[]]
    for unit in units.values():
        if len(batches[-1]) >= _BATCH:
            batches.append([])
        batches[-1] += unit
    return batches


async def _in_batches(
    kind: str, keys: Sequence[str], send: Callable[[Sequence[str]], Awaitable[None]]
) -> list[str]:
    """Returns the keys that the daemon refuses, which hold up no others."""
    batches, refused = _batches(keys), list[str]()
    for some in batches:
        try:
            await send(some)
        except Refusal as refusal:
            if refusal.code == "unavailable":
                raise
            if len(some) > 1:
                batches += [[key] for key in some]
            else:
                log.warning("left out", kind=kind, name=some[0], cause=str(refusal))
                refused += some
    return refused
