"""The two ways to get pods running on a daemon: placement, and offers."""

from abc import abstractmethod
from collections import deque
from collections.abc import Collection, Sequence
from contextlib import suppress

import trio

from apportion.agents import Client, Framework
from apportion.bench.perf.submitters import POLL_SECONDS, PodRecord, Submitter
from apportion.bench.perf.suite import Deployment
from apportion.proto import Refusal, Resources, limits
from apportion.proto.messages.frameworks import FrameworkSpec, Offers, Update
from apportion.proto.messages.offers import Offer
from apportion.proto.messages.operations import Launch
from apportion.proto.messages.pods import DeletePods, GetPods, Pod, PodUpdates, SubmitPods, WatchPods, WhyPod
from apportion.proto.messages.tasks import UNDERWAY, TaskSpec
from apportion.proto.resources.amounts import grain


class DaemonSubmitter(Submitter):
    def __init__(self, client: Client, role: str) -> None:
        super().__init__()
        self.client = client
        self._role = role

    @abstractmethod
    async def open(self, nursery: trio.Nursery) -> None: ...

    async def deploy(self, deployments: Sequence[Deployment]) -> None:
        await self.submit([[deployment.pod] for deployment in deployments])

    @abstractmethod
    async def submit(self, waves: Sequence[Sequence[Pod]]) -> None:
        """Each wave is one request, of deployments with distinct names."""

    @abstractmethod
    async def clean_up(self) -> None:
        """Returns once the resources are free again."""

    async def until_all_ended(self) -> None:
        while self.ended < len(self.records) and not self.client.why_closed:
            await trio.sleep(POLL_SECONDS)

    def _track(self, deployments: Sequence[Pod]) -> list[PodRecord]:
        now = trio.current_time()
        new = [PodRecord(f"{pod.id}-{i}", pod, now) for pod in deployments for i in range(pod.replicas or 0)]
        self.records.update((record.id, record) for record in new)
        return new


class PodSubmitter(DaemonSubmitter):
    """The daemon picks the nodes."""

    def __init__(self, client: Client, role: str, policy: str) -> None:
        super().__init__(client, role)
        self._policy = policy
        self._waves: dict[str, list[PodRecord]] = {}

    async def open(self, nursery: trio.Nursery) -> None:
        self.client.listen(PodUpdates, self._hear)
        await self.client.call(WatchPods(self._role))

    async def submit(self, waves: Sequence[Sequence[Pod]]) -> None:
        for wave in waves:
            records = self._track(wave)
            self._waves[records[0].id] = records
            await self.client.call(SubmitPods(list(wave), self._role, self._policy))
            self._note_accepted(records)

    async def refine_times(self) -> None:
        """A reply leaves together with the placements, so ask the daemon when it took each request in."""
        offset, firsts = await self._clock_offset(), list(self._waves)
        for start in range(0, len(firsts), limits.PAGE_ITEMS):
            ids = tuple(firsts[start : start + limits.PAGE_ITEMS])
            for view in await self.client.call(GetPods(limit=len(ids), ids=ids)):
                for record in self._waves[view.id]:
                    taken_in = max(record.submitted, view.submitted_at + offset)
                    record.accepted = min(record.accepted or taken_in, taken_in)

    async def _clock_offset(self) -> float:
        """From the daemon's time to ours, judged by the quickest of a few round trips."""
        trips = []
        for _ in range(5):
            asked, clock, answered = trio.current_time(), await self.client.clock(), trio.current_time()
            trips.append((answered - asked, (asked + answered) / 2 - clock.now))
        return min(trips)[1]

    async def why_waiting(self, record: PodRecord) -> str:
        return (await self.client.call(WhyPod(record.id))).message

    async def clean_up(self) -> None:
        # Newest first, or those that wait would be placed where the others have just been.
        records = [record for record in reversed(self.records.values()) if not record.ending]
        for start in range(0, len(records), limits.PAGE_ITEMS):
            await self.client.call(
                DeletePods(tuple(r.id for r in records[start : start + limits.PAGE_ITEMS]))
            )
        for record in records:
            if record.bound is None:
                self._note_ended(record, "deleted", "")
        await self.until_all_ended()

    def _hear(self, event: PodUpdates) -> None:
        now = trio.current_time()
        for update in event.updates:
            if (record := self.records.get(update.id)) is None:
                continue
            if update.state in ("bound", "running"):
                self._note_bound(record, update.node or "", now)
                if update.state == "running":
                    self._note_running(record, now)
            elif update.state != "pending":
                self._note_ended(record, update.state, update.message)


class OfferSubmitter(DaemonSubmitter):
    """A framework that runs each pod as a task, and fills each offer in turn."""

    def __init__(self, client: Client, role: str, name: str, nodes: Collection[str]) -> None:
        super().__init__(client, role)
        self._name = name
        self._nodes = nodes
        self._waiting: dict[Resources, deque[PodRecord]] = {}
        self._by_task: dict[str, PodRecord] = {}
        self._suppressed = True
        self._framework: Framework

    async def open(self, nursery: trio.Nursery) -> None:
        self.client.listen(Update, self._hear)
        spec = FrameworkSpec(self._name, (self._role,), (self._role,), ("GPU_RESOURCES",))
        self._framework = await self.client.subscribe(spec, confirm=False, backlog=0)
        nursery.start_soon(self._answer_offers)

    async def submit(self, waves: Sequence[Sequence[Pod]]) -> None:
        records, shapes = [], len(self._waiting)
        for deployment in (deployment for wave in waves for deployment in wave):
            new = self._track([deployment])
            self._waiting.setdefault(_task_shape(deployment), deque()).extend(new)
            records += new
        if len(self._waiting) > shapes:
            await self._ask_only_for_what_fits()
        await self._follow_demand()
        await self.client.flush()
        self._note_accepted(records)

    async def why_waiting(self, record: PodRecord) -> str:
        (role,) = (await self.client.why(self._framework.id)).roles
        causes = "".join(f"; {each.agents} ruled out: {each.text}" for each in role.obstacles)
        return f"no offer had room for {record.deployment.resources}{causes}"

    async def clean_up(self) -> None:
        # A teardown alone sends no updates, so there would be no telling when the tasks have stopped.
        for record in (record for waiting in self._waiting.values() for record in waiting):
            self._note_ended(record, "deleted", "")
        self._waiting.clear()
        for task_id, record in list(self._by_task.items()):
            if not record.ending:
                await self._framework.kill(task_id)
        await self.until_all_ended()
        if not self._framework.ended:
            await self._framework.teardown()
            await self.client.flush()

    async def _answer_offers(self) -> None:
        with suppress(Refusal):  # Whoever waits for the pods reports a lost connection.
            async for event in self._framework:
                unused = []
                for offer in event.offers if isinstance(event, Offers) else ():
                    if tasks := self._fill(offer):
                        await self._framework.accept(offer, [Launch(tasks)], 0)
                    else:
                        unused.append(offer)
                await self._follow_demand()
                await self._framework.decline(unused, 0)

    async def _ask_only_for_what_fits(self) -> None:
        """Offers that are too small to use would count towards its share."""
        await self._framework.update(
            min_allocatable={self._role: list(filter(None, self._waiting))},
            suppressed_roles=[self._role] * self._suppressed,
        )

    async def _follow_demand(self) -> None:
        if self._suppressed == any(self._waiting.values()):
            self._suppressed = not self._suppressed
            await (self._framework.suppress() if self._suppressed else self._framework.revive())

    def _fill(self, offer: Offer) -> list[TaskSpec]:
        tasks: list[TaskSpec] = []
        left, now = offer.resources, trio.current_time()
        for shape, waiting in self._waiting.items() if offer.agent.id in self._nodes else ():
            while waiting and shape in left and len(tasks) < limits.PAGE_ITEMS:
                record, left = waiting.popleft(), left - shape
                self._note_bound(record, offer.agent.id, now)
                tasks.append(
                    TaskSpec(record.id.partition("/")[2], shape, record.deployment.command or "idle")
                )
                self._by_task[tasks[-1].task_id] = record
        return tasks

    def _hear(self, update: Update) -> None:
        if (record := self._by_task.get(update.task_id)) is None:
            return
        if update.state == "running":
            self._note_running(record, trio.current_time())
        elif update.reason == "invalid_offers" and self._waiting:  # Rescinded as it was being accepted.
            del self._by_task[update.task_id]
            record.bound = None
            self.bound -= 1
            self._waiting[_task_shape(record.deployment)].appendleft(record)
        elif update.state not in UNDERWAY:
            self._note_ended(record, update.state, update.message)


def _task_shape(pod: Pod) -> Resources:
    """A pod may ask for odd bytes, as in `100M`, but a task takes thousandths of a MiB."""
    return Resources({name: units + -units % grain(name) for name, units in pod.resources.plain.items()}, {})
