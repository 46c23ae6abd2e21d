"""Binding pods to the nodes that the daemon chose, and giving the room back where that fails.

A pod keeps its room for as long as it might be bound. It goes back to its queue only if no request was sent,
or once the API server has said that it is not bound.
"""

from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple

import trio

from apportion.agents.kube import volumes
from apportion.agents.kube.api import kinds
from apportion.agents.kube.api.client import Api, back_off
from apportion.agents.kube.binding_queue import BindingQueue
from apportion.agents.kube.cluster import Cluster
from apportion.agents.kube.events import Events
from apportion.agents.kube.mirror import Mirror
from apportion.agents.kube.pods import KubePod
from apportion.proto.errors import Refusal
from apportion.proto.messages.external import Assignment

_WORKERS = 24
_RETRIES = 3
_RETRIES_IN_A_GANG = 8
_LONGEST_BACK_OFF = 60


class _Ticket(NamedTuple):
    pod: KubePod
    assignment: Assignment
    known_changes: int
    """How many the daemon had heard of when it decided."""


_Unit = list[_Ticket]
"""One pod, or the members of a gang that start together."""


class Binder:
    def __init__(
        self,
        api: Api,
        cluster: Cluster,
        mirror: Mirror,
        events: Events,
        ready: Callable[[], Awaitable[None]],
        nursery: trio.Nursery,
    ) -> None:
        """`ready` returns once it is safe to act on our copy of the cluster."""
        self._api, self._cluster, self._mirror, self._events = api, cluster, mirror, events
        self._ready, self._nursery = ready, nursery
        self._queue = BindingQueue[_Unit]()
        for _ in range(_WORKERS):
            nursery.start_soon(self._work)

    def is_busy(self) -> bool:
        return self._queue.idle_takers() < _WORKERS

    def add(self, assignments: Iterable[Assignment]) -> None:
        units: dict[object, _Unit] = {}
        incomplete: set[str] = set()
        for assignment in assignments:
            if pod := self._mirror.pod_of(assignment):
                self._cluster.assign(pod, assignment)
                units.setdefault(pod.unit, []).append(_Ticket(pod, assignment, self._mirror.known_changes))
            else:
                volumes.take_back(self._cluster, assignment)
                incomplete.add(assignment.id.partition("/")[0])
        for unit in units.values():
            first = unit[0].pod.spec
            if first.gang and first.namespace in incomplete:  # The pod that has gone may have been a member.
                self._withdraw(unit)
            elif any(volumes.unbound_claims(self._cluster, ticket.pod) for ticket in unit):
                self._nursery.start_soon(self._bind_claims_first, unit)
            else:
                self._enqueue(unit)

    def release(self, pod: KubePod) -> None:
        """Put a pod that is not bound back in its queue."""
        if pod.assignment:
            volumes.take_back(self._cluster, pod.assignment)
        pod.binding = False
        self._cluster.assign(pod, None)
        self._cluster.touch(pod, again=True)

    def _enqueue(self, unit: _Unit) -> None:
        self._queue.put(unit, unit[0].pod.role, unit[0].pod.spec.priority)

    async def _work(self) -> None:
        while True:
            unit = await self._queue.take()
            await self._ready()
            if len(unit) > 1 and self._all_hold(unit):
                # A rehearsal, so that a member that would be turned down leaves no gang half bound.
                await self._for_each(unit, self._rehearse)
            if not self._all_hold(unit):
                self._withdraw(unit)
            elif len(unit) == 1:
                await self._bind(unit[0])
            else:
                for ticket in unit:
                    ticket.pod.binding = True
                await self._for_each(unit, self._bind)

    async def _bind_claims_first(self, unit: _Unit) -> None:
        async def bind_claims(ticket: _Ticket) -> None:
            try:
                await volumes.bind_claims(
                    self._api, self._cluster, ticket.pod, ticket.assignment, lambda: self._all_hold(unit)
                )
            except Refusal as refusal:
                self._fail(ticket, refusal)

        await self._ready()
        if self._all_hold(unit):
            await self._for_each(unit, bind_claims)
        self._enqueue(unit)

    async def _for_each(self, unit: _Unit, step: Callable[[_Ticket], Awaitable[None]]) -> None:
        async with trio.open_nursery() as nursery:
            for ticket in unit:
                nursery.start_soon(step, ticket)

    async def _rehearse(self, ticket: _Ticket) -> None:
        if error := await self._post(ticket, dryRun="All"):
            self._fail(ticket, error)

    async def _bind(self, ticket: _Ticket) -> None:
        ticket.pod.binding = True
        if error := await self._post(ticket):
            self._nursery.start_soon(self._recover, ticket, error)
        else:
            self._succeed(ticket)

    async def _recover(self, ticket: _Ticket, error: Refusal) -> None:
        """Try again where that could help, and then ask the API server how the pod stands."""
        in_gang, delays = bool(ticket.pod.spec.gang), back_off()
        for _ in range(_RETRIES_IN_A_GANG if in_gang else _RETRIES):
            if not (in_gang or error.code == "unavailable"):
                break
            await trio.sleep(next(delays))
            await self._ready()
            if not self._holds(ticket):
                break
            if (again := await self._post(ticket)) is None:
                self._succeed(ticket)
                return
            error = again
        while self._is_live(ticket):
            if await self._is_unbound(ticket.pod):
                break
            await trio.sleep(next(delays))  # Either the watch brings the news, or we ask again.
        if self._holds(ticket):
            self._fail(ticket, error)
        else:
            self._withdraw([ticket])

    async def _post(self, ticket: _Ticket, **query: str) -> Refusal | None:
        pod = ticket.pod
        # The UID keeps it from landing on a newer pod of the same name.
        metadata = {"name": pod.spec.name, "uid": pod.uid}
        binding = {"metadata": metadata, "target": {"kind": "Node", "name": ticket.assignment.node}}
        try:
            await self._api.request("POST", f"{kinds.POD.path(pod.id)}/binding", binding, **query)
        except Refusal as refusal:
            return refusal
        return None

    async def _is_unbound(self, pod: KubePod) -> bool:
        path = kinds.POD.path(f"{pod.spec.namespace}/")
        selector = f"metadata.name={pod.spec.name},spec.nodeName="
        try:
            found = await self._api.request("GET", path, fieldSelector=selector)
        except Refusal:
            return False
        return any(each["metadata"]["uid"] == pod.uid for each in found["items"])

    def _is_live(self, ticket: _Ticket) -> bool:
        return self._cluster.is_current(ticket.pod) and ticket.pod.assignment is ticket.assignment

    def _holds(self, ticket: _Ticket) -> bool:
        """Whether the decision is still to be carried out."""
        pod, node = ticket.pod, self._cluster.nodes.items.get(ticket.assignment.node)
        if node is None or pod.terminating or not self._is_live(ticket):
            return False
        return self._cluster.occupancy.still_fits(pod, node, ticket.known_changes)

    def _all_hold(self, unit: _Unit) -> bool:
        return all(map(self._holds, unit))

    def _withdraw(self, unit: _Unit) -> None:
        for ticket in unit:
            if self._is_live(ticket):
                self.release(ticket.pod)
            else:
                volumes.take_back(self._cluster, ticket.assignment)

    def _succeed(self, ticket: _Ticket) -> None:
        self._events.add(ticket.pod, "Scheduled", f"Assigned {ticket.pod.id} to {ticket.assignment.node}")

    def _fail(self, ticket: _Ticket, error: Refusal) -> None:
        pod = ticket.pod
        if self._is_live(ticket):
            pod.failure = f"could not be bound to {ticket.assignment.node}: {error}"
            pod.failures += 1
            self._events.add(pod, "FailedBinding", pod.failure)
            self._nursery.start_soon(self._back_off, pod)
        self._withdraw([ticket])

    async def _back_off(self, pod: KubePod) -> None:
        await trio.sleep(min(2 ** (pod.failures - 1), _LONGEST_BACK_OFF))
        pod.failure = ""
        self._cluster.touch(pod)
