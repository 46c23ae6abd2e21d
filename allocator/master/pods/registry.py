"""Every known pod. All changes of state pass through here, to be counted, stored and told."""

from collections import OrderedDict
from collections.abc import Iterator
from itertools import count, islice
from typing import get_args

from sortedcontainers import SortedDict

from apportion.allocator.master.access import Peer, Principal
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.pods.records import PodRecord
from apportion.allocator.master.slices import CHUNK
from apportion.proto import limits
from apportion.proto.durations import to_seconds
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.pods import PodState, PodUpdate, PodUpdates
from apportion.proto.names import is_within

STATES: tuple[str, ...] = get_args(PodState)
_UPDATES_PER_EVENT = 1000


def check_user(principal: Principal) -> None:
    if "operator" not in principal.may:
        principal.check_part("framework")


def may_see(principal: Principal, owner: str, role: str, within: str = "") -> bool:
    """A principal has its own pods and, if it is an operator, everyone's in its roles."""
    if within and not is_within(role, within):
        return False
    if principal.roles is not None and not any(is_within(role, allowed) for allowed in principal.roles):
        return False
    return "operator" in principal.may or ("framework" in principal.may and principal.owns(owner))


class Registry:
    def __init__(self, cluster: Cluster) -> None:
        self.by_id: dict[str, PodRecord] = {}
        self.serials = count(1)
        self.counts: dict[tuple[str, str], dict[str, int]] = {}
        """By principal and role, then by state."""
        self.watchers: dict[Peer, tuple[str, frozenset[str]]] = {}
        """The role and the ids that each watches."""
        self.changed = False
        """Set at any change, for whoever cares to clear it."""
        self._by_serial: SortedDict[int, PodRecord] = SortedDict()
        self._ended: OrderedDict[PodRecord, None] = OrderedDict()
        self._cluster = cluster

    def find(self, principal: Principal, pod_id: str) -> PodRecord:
        pod = self.by_id.get(pod_id)
        if pod is None:
            raise Refusal(f"there is no pod {quote(pod_id)}", "unknown")
        if not may_see(principal, pod.template.stored.principal, pod.role):
            raise Refusal(f"pod {quote(pod_id)} belongs to another principal", "forbidden")
        return pod

    def chunks(self, after: int = 0) -> Iterator[list[PodRecord]]:
        """In order of serial. Pods may come and go between one chunk and the next."""
        while serials := list(islice(self._by_serial.irange(after, inclusive=(False, True)), CHUNK)):
            after = serials[-1]
            yield [self._by_serial[serial] for serial in serials]

    def pending(self) -> int:
        return sum(counts["pending"] for counts in self.counts.values())

    def add(self, pod: PodRecord) -> None:
        template = pod.template
        if not template.pods:
            key = template.stored.principal, template.role
            template.counts = self.counts.get(key) or self.counts.setdefault(key, dict.fromkeys(STATES, 0))
        self.by_id[pod.id] = self._by_serial[pod.serial] = pod
        template.pods += 1
        self.changed = True
        template.counts[pod.state] += 1
        if pod.ended_at is not None:
            self._ended[pod] = None

    def save(self, pod: PodRecord, with_template: bool = False) -> None:
        cluster, template = self._cluster, pod.template
        if cluster.durable and not template.mirror:
            cluster.store(f"pod/{pod.serial}", pod.stored())
            if with_template:
                cluster.store(f"pod-template/{template.serial}", template.stored)

    def change(self, pod: PodRecord, state: PodState) -> None:
        counts = pod.template.counts
        counts[pod.state] -= 1
        counts[state] += 1
        pod.state, self.changed = state, True
        self.save(pod)
        if self.watchers:
            self._tell(pod)

    def end(self, pod: PodRecord, state: PodState, message: str) -> None:
        pod.ended_at, pod.message, pod.answers = self._cluster.now, message, None
        self.change(pod, state)
        self._ended[pod] = None
        if pod.deleting:
            self.forget(pod)
        elif len(self._ended) > limits.ENDED_TASKS:
            self.forget(next(iter(self._ended)))

    def forget(self, pod: PodRecord) -> None:
        """Only one that neither waits in a queue nor holds anything."""
        template = pod.template
        del self.by_id[pod.id], self._by_serial[pod.serial]
        self._ended.pop(pod, None)
        self.changed = True
        template.counts[pod.state] -= 1
        template.pods -= 1
        if not template.mirror:
            self._cluster.store(f"pod/{pod.serial}", None)
            if not template.pods:
                self._cluster.store(f"pod-template/{template.serial}", None)
        if not any(template.counts.values()):
            del self.counts[template.stored.principal, template.role]

    def _tell(self, pod: PodRecord) -> None:
        cluster, template = self._cluster, pod.template
        where, ending = (pod.node, pod.gpus), (pod.exit_code, pod.signal)
        update = PodUpdate(pod.id, pod.state, to_seconds(cluster.now), *where, pod.message, pod.run, *ending)
        for peer, (role, ids) in self.watchers.items():
            if (ids and pod.id not in ids) or not may_see(
                peer.principal, template.stored.principal, template.role, role
            ):
                continue
            unsent = cluster.effects.events.get(peer)
            last = unsent[-1] if unsent else None
            if isinstance(last, PodUpdates) and len(last.updates) < _UPDATES_PER_EVENT and not pod.message:
                last.updates.append(update)
            else:
                cluster.send(peer, PodUpdates([update]))
