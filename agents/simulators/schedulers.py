"""Simulated frameworks: a batch job, a service, and one that hoards offers."""

from collections.abc import Sequence
from typing import Any

from apportion.agents.client.client import Client
from apportion.agents.client.framework import Framework
from apportion.agents.simulators.simulation import later
from apportion.proto import limits
from apportion.proto.durations import check_seconds
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.frameworks import DEFAULT_REFUSE_SECONDS, FrameworkSpec, Unsubscribed, Update
from apportion.proto.messages.offers import Offer
from apportion.proto.messages.operations import Launch
from apportion.proto.messages.tasks import UNDERWAY, TaskSpec
from apportion.proto.resources import Kind, Resources

_FAILOVER_SECONDS = 300.0
_FAILURES_PER_TASK = 20


class _SimulatedFramework:
    """Stays subscribed under one id. Keywords beyond `framework_id` are fields of `FrameworkSpec`."""

    def __init__(
        self, name: str, roles: str | Sequence[str], framework_id: str | None = None, **spec: Any
    ) -> None:
        listed = (roles,) if isinstance(roles, str) else tuple(roles)
        usual = FrameworkSpec(name, listed, (), ("GPU_RESOURCES",), _FAILOVER_SECONDS)
        self.spec = Framework.revised(usual, spec)
        self.id = framework_id
        self.done = False
        self.failure = ""
        """Why it stopped early, if it did."""
        self._client: Client | None = None
        self._framework: Framework

    async def join(self, client: Client) -> None:
        if self.done:
            return
        try:
            await self._subscribe(client)
        except Refusal as refusal:
            if self._client is None or refusal.code != "conflict":
                raise
            self.id = None  # It was away for longer than its failover timeout, so it starts afresh.
            await self._subscribe(client)

    async def react(self, now: float) -> float | None:
        if self.done:
            return None
        for event in self._framework.take_events():
            if isinstance(event, Update):
                self._note(event)
                await self._framework.acknowledge(event)
            elif isinstance(event, Unsubscribed) and event.reason != "dropped":
                self.done, self.failure = True, event.message
        return None if self._framework.ended else await self._decide(now)

    async def leave(self) -> None:
        if not self.done:
            await self._framework.teardown()
            self.done = True

    async def _subscribe(self, client: Client) -> None:
        self._framework = await client.subscribe(
            self.spec, framework_id=self.id, acknowledge=False, confirm=False, backlog=None
        )
        self.id, self._client = self._framework.id, client

    def _note(self, update: Update) -> None:
        pass

    async def _decide(self, now: float) -> float | None:
        raise NotImplementedError


class HoardingFramework(_SimulatedFramework):
    """Launches nothing, and sits on each offer for `hold_seconds`, or for ever."""

    def __init__(
        self,
        name: str = "hoarder",
        roles: str | Sequence[str] = "*",
        *,
        hold_seconds: float | None = None,
        **spec: Any,
    ) -> None:
        super().__init__(name, roles, **spec)
        check_seconds(hold_seconds or 0, "the time to hold an offer")
        self._hold_seconds = hold_seconds

    async def _decide(self, now: float) -> float | None:
        hold = self._hold_seconds
        if hold is None:
            return None
        stale = [offer for offer in self._framework.offers if later(offer.made_at, hold) <= now]
        await self._framework.decline(stale, 0)
        return min((later(offer.made_at, hold) for offer in self._framework.offers), default=None)


class _Launcher(_SimulatedFramework):
    """Launches tasks of one shape while it wants more, and suppresses offers while it does not."""

    def __init__(
        self,
        name: str,
        roles: str | Sequence[str],
        tasks: int,
        resources: Resources | str,
        command: str,
        per_offer: int | None,
        spec: dict[str, Any],
    ) -> None:
        self._shape = shape = Resources.parse(resources)
        if shape.others or not shape:
            raise Refusal(f"a simulated task takes plain amounts, as in cpus:1, not {quote(str(shape))}")
        if tasks < 0:
            raise Refusal(f"the number of tasks cannot be negative, as {tasks} is")
        if per_offer is not None and per_offer < 1:
            raise Refusal(f"the number of tasks for each offer must be at least 1, not {per_offer}")
        listed = (roles,) if isinstance(roles, str) else roles
        super().__init__(name, listed, **{"min_allocatable": {role: [shape] for role in listed}, **spec})
        self.tasks = tasks
        self.finished = 0
        self.failed = 0
        """Tasks that ended in any other way, and were launched again."""
        self.underway: dict[str, bool] = {}
        """By id, oldest first: whether the task has been seen running."""
        self._command = command
        self._per_offer = per_offer or limits.PAGE_ITEMS
        self._next_number = 0
        self._presumed_lost: set[str] = set()
        self._suppressed = False

    async def _subscribe(self, client: Client) -> None:
        returning = self.id is not None
        await super()._subscribe(client)
        self._suppressed = False
        self._presumed_lost.clear()
        if returning:
            await self._framework.reconcile()
        if self.underway:
            await self._framework.reconcile(*self.underway)
        if returning or self.underway:
            await client.flush()

    def _note(self, update: Update) -> None:
        task_id = update.task_id
        if task_id not in self.underway:
            # From an earlier run of this framework, or one that was given up for lost.
            number = task_id.rpartition("-")[2]
            if number.isdecimal() and len(number) < 19:
                self._next_number = max(self._next_number, int(number) + 1)
        if update.state in UNDERWAY:
            # A daemon that has just started calls a task lost until its agent is back.
            if (
                task_id in self.underway
                or task_id in self._presumed_lost
                or update.reason == "reconciliation"
            ):
                self._presumed_lost.discard(task_id)
                self.underway[task_id] = update.state == "running"
        elif self.underway.pop(task_id, None) is not None:
            if update.state == "finished":
                self.finished += 1
            elif update.state == "error":
                self.failure = f"task {quote(task_id)} is invalid: {update.message}"
            elif update.reason == "reconciliation" and update.state == "lost":
                self._presumed_lost.add(task_id)
            elif update.reason != "invalid_offers":
                self.failed += 1

    async def _use_offers(self, wanted: int) -> None:
        framework = self._framework
        for offer in framework.offers:
            if wanted <= 0:
                break
            if tasks := self._tasks_for(offer, min(wanted, self._per_offer)):
                wanted -= len(tasks)
                await framework.accept(offer, [Launch(tasks)], 0)
        if self._suppressed != (wanted <= 0):
            self._suppressed = wanted <= 0
            await (framework.suppress() if self._suppressed else framework.revive())
            await framework.decline(None, 0)
        else:
            await framework.decline(None, 0 if self._suppressed else DEFAULT_REFUSE_SECONDS)

    def _tasks_for(self, offer: Offer, most: int) -> list[TaskSpec]:
        tasks = []
        for piece in _pieces(offer.resources, self._shape, most):
            task_id = f"{self.spec.name[:100] or 'task'}-{self._next_number}"
            self._next_number += 1
            self.underway[task_id] = False
            tasks.append(TaskSpec(task_id, piece, self._command))
        return tasks


class BatchFramework(_Launcher):
    """Runs `tasks` tasks of `seconds` each, launches again those that fail, then tears itself down."""

    def __init__(
        self,
        name: str = "batch",
        roles: str | Sequence[str] = "*",
        *,
        tasks: int = 100,
        resources: Resources | str = "cpus:1;mem:128",
        seconds: float = 1.0,
        per_offer: int | None = None,
        **spec: Any,
    ) -> None:
        check_seconds(seconds, "the length of a task")
        super().__init__(name, roles, tasks, resources, f"sleep {seconds}", per_offer, spec)

    async def _decide(self, now: float) -> None:
        if self.failed > _FAILURES_PER_TASK * (self.tasks + 1):
            self.failure = f"gave up after {self.failed} failed tasks"
        if self.failure or self.finished >= self.tasks:
            await self.leave()
        else:
            await self._use_offers(self.tasks - self.finished - len(self.underway))


class ServiceFramework(_Launcher):
    """Keeps `tasks` tasks running."""

    def __init__(
        self,
        name: str = "service",
        roles: str | Sequence[str] = "*",
        *,
        tasks: int = 10,
        resources: Resources | str = "cpus:1;mem:128",
        per_offer: int | None = None,
        **spec: Any,
    ) -> None:
        super().__init__(name, roles, tasks, resources, "sleep infinity", per_offer, spec)

    async def scale(self, tasks: int) -> None:
        """Launch more, or kill the newest."""
        self.tasks = max(0, tasks)
        if self._client and not self._client.why_closed:
            await self._client.ask_to_react()

    async def _decide(self, now: float) -> None:
        if self.failure:
            return await self.leave()
        while len(self.underway) > self.tasks:
            await self._framework.kill(self.underway.popitem()[0])
        return await self._use_offers(self.tasks - len(self.underway))


def _pieces(offered: Resources, shape: Resources, most: int) -> list[Resources]:
    """Up to `most` tasks' worth of an offer, with what is reserved used first."""
    reserved = [kind for kind in offered.others if kind.name in shape.plain and _is_ordinary(kind)]
    if not reserved:
        return [shape] * min(most, offered.fits(shape))
    left = {kind: offered.others[kind] for kind in reserved}
    left.update((Kind(name), offered.plain.get(name, 0)) for name in shape.plain)
    pieces: list[Resources] = []
    while len(pieces) < most:
        needed = dict(shape.plain)
        taken = []
        for kind in left:
            units = min(left[kind], needed[kind.name])
            left[kind] -= units
            needed[kind.name] -= units
            taken.append((kind, units))
        if any(needed.values()):
            break
        pieces.append(Resources.of(taken))
    return pieces


def _is_ordinary(kind: Kind) -> bool:
    return kind.type == "SCALAR" and not kind.revocable and kind.disk is None
