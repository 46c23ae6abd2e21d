"""Telling the daemon what has changed in the cluster. It places nothing until it has heard a whole round."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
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
from apportion.proto.messages.base import Command, Result
from apportion.proto.messages.external import (
    Assignment,
    CompareChoice,
    ExternalPod,
    MirrorObjects,
    MirrorPods,
    ShadowDifference,
)
from apportion.proto.messages.pod_specs import ClusterObjects, Storage
from apportion.proto.resources import NOTHING

_T = TypeVar("_T")
_BATCH = 250
_GATHER_SECONDS = 0.02
log = structlog.get_logger()


class Mirror:
    def __init__(self, cluster: Cluster, client: Client, on_waiting: Callable[[KubePod], None]) -> None:
        self.known_changes = 0
        """How many of those that the cluster's `occupancy` counts the daemon has heard of."""
        self._cluster, self._client, self._on_waiting = cluster, client, on_waiting
        self._registered: set[str] = set()
        self._revisions = count(1)
        self._in_round = False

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
        changes, nodes = cluster.occupancy.changes, cluster.nodes.take_changed()
        pods, cluster.changed_pods = cluster.changed_pods, {}
        choices, cluster.choices = cluster.choices, []
        moved = await self._mirror_nodes([*nodes, *cluster.volume_limits.take_changed()])
        await self._mirror_objects()
        pods |= {pod.id: pod for pod in self._affected(moved)}
        for choice in choices:
            pods.pop(choice.pod.id, None)

        await self._mirror_pods(sorted(pods.values(), key=lambda pod: pod.created))
        for choice in choices:
            await self._compare(choice)
        self.known_changes = changes
        if self._in_round:
            self._in_round = False
            await self._client.send(MirrorPods())

    async def _mirror_nodes(self, names: Sequence[str]) -> set[str]:
        """Returns those that came or went."""
        agents = {name: spec for name in names if (spec := self._cluster.agent(name))}
        before = self._registered.intersection(names)
        new = [Registration(spec) for name, spec in agents.items() if name not in before]
        refused = {each.agent.id: why for each, why in await self._send(new, RegisterAgents)}
        for name in before & agents.keys():
            refused |= dict(await self._send([name], lambda some: UpdateAgent(agents[some[0]])))
        for name, why in refused.items():
            log.warning("left out", kind="Node", name=name, cause=why)
        after = agents.keys() - refused.keys()
        await self._send(sorted(before - after), UnregisterAgents)
        self._registered ^= before ^ after
        return before ^ after

    async def _mirror_objects(self) -> None:
        cluster = self._cluster
        await self._mirror_kind("classes", cluster.classes)
        await self._mirror_kind("volumes", cluster.volumes)
        await self._mirror_kind("claims", cluster.claims)
        await self._mirror_kind("namespaces", cluster.namespaces)
        await self._mirror_kind("services", cluster.services)
        await self._mirror_kind("budgets", cluster.budgets)

    async def _mirror_kind(self, field: str, store: Store[Any]) -> None:
        def command(keys: list[str]) -> MirrorObjects:
            present: Any = {field: tuple(store.items[key] for key in keys if key in store.items)}
            gone = {field: [key for key in keys if key not in store.items]}
            if field in Storage.__struct_fields__:
                return MirrorObjects(storage=Storage(**present), gone=gone)
            return MirrorObjects(objects=ClusterObjects(**present), gone=gone)

        for key, why in await self._send(store.take_changed(), command):
            log.warning("left out", kind=store.kind.name, name=key, cause=why)

    def _affected(self, nodes: set[str]) -> Iterator[KubePod]:
        """The pods on these nodes, and those whose controller or PodGroup has changed."""
        cluster = self._cluster
        owners = {
            (kind, *key.split("/"))
            for kind, store in cluster.controllers.items()
            for key in store.take_changed()
        }
        groups = {tuple(key.split("/")) for store in cluster.groups for key in store.take_changed()}
        for pod in (pod for node in nodes for pod in cluster.occupancy.pods_on(node)):
            pod.doubt_mirror()
            yield pod
        if owners or groups:
            yield from (
                pod for pod in cluster.pods.values() if pod.controller in owners or pod.unit in groups
            )

    async def _mirror_pods(self, pods: list[KubePod]) -> None:
        cluster = self._cluster
        for some in _batches(pods) or [[]]:
            # Taken afresh for each batch, so that a name is forgotten before it is used again.
            gone, cluster.removed_pods = cluster.removed_pods, []
            changed = {pod.id: pod for pod in some if cluster.is_current(pod) and self._revise(pod)}
            gone += [pod.id for pod in changed.values() if not pod.mirrored]
            given = [pod.mirrored for pod in changed.values() if pod.mirrored]
            await self._send(gone, lambda ids: MirrorPods(gone=ids, more=True))
            problems: dict[str, str] = {}
            refused = await self._send(given, partial(MirrorPods, more=True), problems.update)
            for pod_id, why in (*problems.items(), *((each.pod.id, why) for each, why in refused)):
                pod = changed[pod_id]
                if pod.give_up(why, pod.spec.resources if pod.host else NOTHING):
                    cluster.touch(pod)
            for pod in changed.values():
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
            question = CompareChoice(self._cluster.completed(pod), pod.role, node)
            await self._send([pod], lambda _: question, _log_difference)
        if node:
            await self._mirror_pods([pod])

    async def _send(
        self,
        items: list[_T],
        command: Callable[[list[_T]], Command[Result]],
        on_result: Callable[[Result], object] = lambda result: None,
    ) -> list[tuple[_T, str]]:
        """In batches. Returns those that the daemon refuses, each with why. They hold up no others."""
        batches, refused = _batches(items), []
        if batches and not self._in_round:
            self._in_round = True
            await self._client.send(MirrorPods(more=True))
        for some in batches:
            try:
                on_result(await self._client.call(command(some)))
            except Refusal as refusal:
                if self._client.closed.is_set():
                    raise
                if len(some) > 1:
                    batches += [[item] for item in some]
                else:
                    refused.append((some[0], str(refusal)))
        return refused


def _batches(items: list[_T]) -> list[list[_T]]:
    return [items[start : start + _BATCH] for start in range(0, len(items), _BATCH)]


def _log_difference(found: ShadowDifference | None) -> None:
    if found:
        log.info(
            "would differ",
            pod=found.id,
            theirs=found.theirs or None,
            ours=found.ours or None,
            reason=found.reason,
        )
