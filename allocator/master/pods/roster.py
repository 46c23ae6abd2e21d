"""Every known pod. All changes of state pass through here, to be counted, stored and told."""

from itertools import count
from typing import get_args

from sortedcontainers import SortedDict

from apportion.allocator.master.access import Peer, Principal
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.pods.placer import Shape
from apportion.allocator.master.pods.records import ENDED, PodRecord, StoredTemplate, Template
from apportion.proto import limits
from apportion.proto.durations import to_seconds
from apportion.proto.messages.pods import PodState, PodUpdate, PodUpdates
from apportion.proto.names import is_within

STATES: tuple[str, ...] = get_args(PodState)
_UPDATES_PER_EVENT = 1000


def may_see(principal: Principal, owner: str, role: str, within: str = "") -> bool:
    """A principal has its own pods and, if it is an operator, everyone's in its roles."""
    if within and not is_within(role, within):
        return False
    if principal.roles is not None and not any(is_within(role, allowed) for allowed in principal.roles):
        return False
    return "operator" in principal.may or ("framework" in principal.may and principal.owns(owner))


class Roster:
    def __init__(self, cluster: Cluster) -> None:
        self.by_id: dict[str, PodRecord] = {}
        self.by_serial: SortedDict[int, PodRecord] = SortedDict()
        self.serials = count(1)
        self.counts: dict[tuple[str, str], dict[str, int]] = {}
        """By principal and role, then by state."""
        self.watchers: dict[Peer, str] = {}
        """The role that each watches."""
        self.ended: SortedDict[tuple[int, int], PodRecord] = SortedDict()
        self._cluster = cluster

    def pending(self) -> int:
        return sum(counts["pending"] for counts in self.counts.values())

    def template(self, serial: int, stored: StoredTemplate, shape: Shape) -> Template:
        spec, role, principal = stored.spec, stored.role, stored.principal
        counts = self.counts.get((principal, role))
        if counts is None:
            counts = self.counts[principal, role] = dict.fromkeys(STATES, 0)
        when = stored.submitted_at, stored.submission
        return Template(serial, spec, role, principal, stored.policy, *when, shape, counts)

    def add(self, pod: PodRecord) -> None:
        self.by_id[pod.id] = self.by_serial[pod.serial] = pod
        pod.template.pods += 1
        pod.template.counts[pod.state] += 1
        if pod.ended_at is not None:
            self.ended[pod.ended_at, pod.serial] = pod

    def save(self, pod: PodRecord) -> None:
        if self._cluster.durable:
            self._cluster.store(f"pod/{pod.serial}", pod.stored())

    def change(self, pod: PodRecord, state: PodState) -> None:
        counts = pod.template.counts
        counts[pod.state] -= 1
        counts[state] += 1
        pod.state = state
        self.save(pod)
        if self.watchers:
            self._tell(pod)

    def end(self, pod: PodRecord, state: PodState, message: str) -> None:
        assert state in ENDED
        pod.ended_at, pod.message, pod.verdicts = self._cluster.now, message, None
        self.change(pod, state)
        self.ended[pod.ended_at, pod.serial] = pod
        if pod.deleting:
            self.forget(pod)
        elif len(self.ended) > limits.ENDED_TASKS:
            self.forget(self.ended.peekitem(0)[1])

    def forget(self, pod: PodRecord) -> None:
        """Only once it has ended."""
        template = pod.template
        del self.by_id[pod.id], self.by_serial[pod.serial], self.ended[pod.ended_at or 0, pod.serial]
        self._cluster.store(f"pod/{pod.serial}", None)
        template.counts[pod.state] -= 1
        template.pods -= 1
        if not template.pods:
            self._cluster.store(f"pod-template/{template.serial}", None)
            if not any(template.counts.values()):
                del self.counts[template.principal, template.role]

    def _tell(self, pod: PodRecord) -> None:
        cluster, template = self._cluster, pod.template
        update = PodUpdate(pod.id, pod.state, to_seconds(cluster.now), pod.node, pod.gpus, pod.message)
        for peer, role in self.watchers.items():
            if not may_see(peer.principal, template.principal, template.role, role):
                continue
            unsent = cluster.effects.events.get(peer)
            last = unsent[-1] if unsent else None
            if isinstance(last, PodUpdates) and len(last.updates) < _UPDATES_PER_EVENT and not pod.message:
                last.updates.append(update)
            else:
                cluster.send(peer, PodUpdates([update]))
