"""The master's one entrance. The same calls always give the same effects."""

from collections.abc import Callable, Iterable, Mapping
from types import GeneratorType
from typing import Any

from apportion.allocator.core import Allocator, Pace, Rules
from apportion.allocator.master import offers, restoring
from apportion.allocator.master.access import Peer, Principal
from apportion.allocator.master.cluster import Cluster, Timeouts
from apportion.allocator.master.commands import agents, frameworks, tasks
from apportion.allocator.master.effects import Effects
from apportion.allocator.master.logs import LogRelay, TaskRun
from apportion.allocator.master.pod_service import PodOptions, PodService
from apportion.allocator.master.routes import ROUTES, note_change
from apportion.allocator.master.slices import Slices, finish
from apportion.allocator.master.stored import RoleConfig, Stored, StoredClock, StoredEpoch, encode
from apportion.proto.errors import Refusal
from apportion.proto.messages.agents import PODS, RegisterAgain
from apportion.proto.messages.base import Command, Event
from apportion.proto.messages.faults import RestartMaster
from apportion.proto.messages.frameworks import Unsubscribed

_OFFER_ID_BITS = 40
_EPOCHS_IN_OFFER_IDS = 2**22


class Master:
    def __init__(
        self,
        rules: Rules,
        timeouts: Timeouts,
        pods: PodOptions,
        *,
        now: int | None = 0,
        stored: Mapping[str, bytes] | None = None,
        durable: bool = True,
        config: RoleConfig | None = None,
        least_epoch: int = 0,
        record: Callable[[bytes], None] | None = None,
        pace: Pace | None = None,
    ) -> None:
        """With `now` as None the clock is manual, and goes on from where the stored one stood.

        The effects hold writes only if there is something `stored`, be it empty, and that is `durable`.
        """
        self._options, self._recording = (rules, timeouts, pods), record is not None
        records = Stored(stored or {})
        last = records.get("epoch", StoredEpoch)
        epoch = max(last.epoch + 1 if last else 0, least_epoch)
        start = (records.get("clock", StoredClock) or StoredClock(0)).now if now is None else now
        self._saved_time = start
        first_offer_id = (epoch % _EPOCHS_IN_OFFER_IDS << _OFFER_ID_BITS) + 1
        allocator = Allocator(rules, now=start, first_offer_id=first_offer_id, record=record, pace=pace)
        self._cluster = cluster = Cluster(
            allocator, timeouts, epoch, durable and stored is not None, now is None
        )
        self._pods = cluster.pods = PodService(cluster, pods)
        cluster.tasks.on_drained = lambda agent: cluster.defer(agents.remove_if_drained(cluster, agent))
        self._logs = LogRelay(cluster.send, self._latest_run, lambda agent_id: cluster.agent(agent_id).peer)
        self._routes = ROUTES | self._pods.routes | dict.fromkeys(self._logs.routes, self._relay_logs)
        cluster.store("epoch", StoredEpoch(epoch))
        restoring.restore(cluster, records)
        self._pods.restore(records)
        if config is not None:
            for change in restoring.changes_in(config, records):
                self.apply(Peer("configuration"), change)
            cluster.store("configured", config)

    @property
    def now(self) -> int:
        return self._cluster.now

    def begin(self, peer: Peer, command: Command[Any]) -> object:
        """Returns the command's result, or `Slices` that end in it. A `Refusal` has changed nothing."""
        handler = self._routes.get(type(command))
        if handler is None:
            raise Refusal(f"{command.__struct_config__.tag} cannot be sent here")
        return handler(self._cluster, peer, command)

    def apply(self, peer: Peer, command: Command[Any]) -> object:
        """As `begin`, but to the end. No command that has been begun may be unfinished."""
        outcome = self.begin(peer, command)
        return finish(outcome) if isinstance(outcome, GeneratorType) else outcome

    def disconnect(self, peer: Peer, *, silent: bool = False) -> Slices[None]:
        """The agents of a peer that fell `silent` have used up their timeout already."""
        cluster = self._cluster
        cluster.watch(peer, False)
        self._logs.peer_closed(peer)
        for framework in [cluster.frameworks[framework_id] for framework_id in sorted(peer.framework_ids)]:
            yield from frameworks.disconnect(cluster, framework, peer)
            yield
        if peer.agent_ids:
            cluster.note("agents disconnected", count=len(peer.agent_ids), peer=peer.name)
        for agent_id in sorted(peer.agent_ids):
            yield from agents.disconnect(cluster, agent_id, peer, silent)
            yield
        yield from self._pods.peer_closed(peer)

    def answer(self, job: object, result: object) -> None:
        self._pods.answer(job, result)

    def tell(self, peer: Peer, event: Event) -> None:
        """An event of the caller's own, which goes out in order with the master's."""
        self._cluster.effects.events[peer].append(event)

    def set_time(self, now: int) -> None:
        """What falls due waits for `work` and `allocate`."""
        if now > self._cluster.now:
            self._cluster.set_time(now)

    def save_time(self) -> None:
        """Store where the manual clock stands. Any other write does so too."""
        cluster = self._cluster
        if cluster.manual_clock and cluster.now > self._saved_time:
            self._saved_time = cluster.now
            cluster.store("clock", StoredClock(cluster.now))

    def work(self) -> bool:
        """Do one slice of what no client waits for, such as timeouts. Returns whether there was any."""
        cluster = self._cluster
        if cluster.has_deferred:
            cluster.continue_deferred()
            return True
        return cluster.timers.fire_next(cluster.now)

    def allocate(self) -> bool:
        """Run the cycle that is due or triggered. Returns whether there was one."""
        cycle = self._pods.allocate()
        if cycle is not None:
            offers.deliver(self._cluster, cycle)
        return cycle is not None

    @property
    def allocating(self) -> bool:
        """Whether a cycle, or a pass over the waiting pods, is wanted now."""
        return self._pods.due or self._cluster.allocator.triggered

    @property
    def has_jobs(self) -> bool:
        """Whether this step's effects ask for slow work."""
        return bool(self._cluster.effects.jobs)

    def next_deadline(self) -> int | None:
        """When `work` or `allocate` next has something to do."""
        cluster = self._cluster
        if cluster.has_deferred or self.allocating:
            return cluster.now
        deadlines = cluster.timers.next_deadline(), cluster.allocator.next_cycle()
        return min((deadline for deadline in deadlines if deadline is not None), default=None)

    def take_effects(self, keep_for: Iterable[Peer] = ()) -> Effects:
        """The events for some peers can be kept, to go with a later step's."""
        if self._cluster.effects.writes:
            self.save_time()
        return self._cluster.take_effects(keep_for)

    def restarted(self, asker: Peer, peers: Iterable[Peer]) -> "Master":
        """A master on the manual clock that knows only what a store would hold. This one is finished.

        The connections of `peers` are closed, but for those that the test needs in order to go on.
        """
        if self._recording:
            raise Refusal("a daemon that records a trace cannot be restarted from within", "conflict")
        old = self._cluster
        stored = {
            key: value for key, value in encode(old.capture(self._save_all)).items() if value is not None
        }
        successor = Master(*self._options, now=None, stored=stored, durable=old.durable)
        new = successor._cluster
        self.save_time()
        new.resume_effects(old.take_effects())
        note_change(new, asker, RestartMaster())
        why = "the master restarted"
        for peer in peers:
            if peer is asker or peer.lasting or peer.simulates:
                new.watch(peer, peer in old.watchers)
                for framework_id in sorted(peer.framework_ids):
                    new.send(peer, Unsubscribed(framework_id, "dropped", why))
                for agent_id in sorted(peer.agent_ids) if peer.simulates else ():
                    new.send(peer, RegisterAgain(agent_id))
            else:
                new.hang_up(peer, why)
            peer.framework_ids.clear()
            peer.agent_ids.clear()
        for agent_id, its_peer in old.absentees.partitioned.items():
            new.absentees.partition(agent_id, its_peer)
        return successor

    def _relay_logs(self, cluster: Cluster, peer: Peer, command: Command[Any]) -> None:
        self._logs.routes[type(command)](peer, command)

    def _latest_run(self, principal: Principal, framework_id: str | None, task_id: str) -> TaskRun:
        if framework_id != PODS:
            return tasks.latest_run(self._cluster, principal, framework_id, task_id)
        pod = self._pods.find(principal, task_id)
        return TaskRun(PODS, pod.node, pod.run)

    def _save_all(self) -> None:
        cluster = self._cluster
        cluster.store("epoch", StoredEpoch(cluster.epoch))
        cluster.store("clock", StoredClock(cluster.now))
        restoring.save_all(cluster)
        self._pods.save_all()
