"""The master's one entrance. The same calls always give the same effects."""

from collections.abc import Callable, Mapping
from typing import Any

from apportion.allocator.core import Allocator, Rules
from apportion.allocator.master import agents, frameworks, offers, restoring
from apportion.allocator.master.access import Peer
from apportion.allocator.master.cluster import Cluster, Timeouts
from apportion.allocator.master.effects import Effects
from apportion.allocator.master.pods.desk import PodDesk, PodOptions
from apportion.allocator.master.routes import ROUTES
from apportion.allocator.master.stored import RoleConfig, Stored, StoredEpoch
from apportion.proto.errors import Refusal
from apportion.proto.messages.base import Command

_OFFER_ID_BITS = 40


class Master:
    def __init__(
        self,
        rules: Rules,
        timeouts: Timeouts,
        pods: PodOptions,
        *,
        now: int = 0,
        stored: Mapping[str, bytes] | None = None,
        config: RoleConfig | None = None,
        least_epoch: int = 0,
        record: Callable[[bytes], None] | None = None,
    ) -> None:
        """With `stored` as None, nothing is read and the effects hold no writes."""
        records = Stored(stored or {})
        last = records.get("epoch", StoredEpoch)
        epoch = max(last.epoch + 1 if last else 0, least_epoch)
        allocator = Allocator(rules, now=now, first_offer_id=(epoch << _OFFER_ID_BITS) + 1, record=record)
        self.cluster = cluster = Cluster(allocator, timeouts, epoch, durable=stored is not None)
        cluster.pods = PodDesk(cluster, pods)
        self._routes = ROUTES | cluster.pods.routes
        cluster.store("epoch", StoredEpoch(epoch))
        restoring.restore(cluster, records)
        if config is not None:
            restoring.configure(cluster, records, config)

    def apply(self, peer: Peer, command: Command[Any]) -> object:
        """Returns the command's result, or raises a `Refusal` having changed nothing."""
        handler = self._routes.get(type(command))
        if handler is None:
            raise Refusal(f"{command.__struct_config__.tag} cannot be sent here")
        result = handler(self.cluster, peer, command)
        agents.remove_drained(self.cluster)
        return result

    def disconnect(self, peer: Peer, *, silent: bool = False) -> None:
        """The agents of a peer that fell `silent` have used up their timeout already."""
        cluster = self.cluster
        for framework_id in sorted(peer.framework_ids):
            frameworks.disconnect(cluster, cluster.frameworks[framework_id])
        if peer.agent_ids:
            cluster.note("agents disconnected", count=len(peer.agent_ids), peer=peer.name)
        for agent_id in sorted(peer.agent_ids):
            if silent:
                agents.remove(cluster, cluster.agents[agent_id], "unreachable", "it fell silent")
            else:
                agents.connect(cluster, cluster.agents[agent_id], None)
        cluster.pods.peer_closed(peer)
        self.set_time(cluster.now)  # A failover timeout of zero is due at once.

    def answer(self, job: object, result: object) -> None:
        self.cluster.pods.answer(job, result)

    def set_time(self, now: int) -> None:
        """Fires the timers that are due. Cycles wait for `allocate`."""
        if now > self.cluster.now:
            self.cluster.allocator.set_time(now)
        self.cluster.timers.fire(now)
        agents.remove_drained(self.cluster)

    def allocate(self) -> bool:
        """Run the cycle that is due or triggered. Returns whether there was one."""
        cycle = self.cluster.pods.allocate()
        if cycle is not None:
            offers.deliver(self.cluster, cycle)
        return cycle is not None

    def next_deadline(self) -> int | None:
        """When `set_time` or `allocate` next has something to do."""
        cluster = self.cluster
        if cluster.allocator.triggered and cluster.hold_back_above is None:
            return cluster.now
        deadlines = cluster.timers.next_deadline(), cluster.allocator.next_cycle()
        return min((deadline for deadline in deadlines if deadline is not None), default=None)

    def take_effects(self) -> Effects:
        effects, self.cluster.effects = self.cluster.effects, Effects()
        return effects
