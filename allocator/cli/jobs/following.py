"""Following pods to their ends: why they wait, what they write, and how they end."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import trio

from apportion.agents.client.client import Client
from apportion.agents.client.logs import LogReader, raise_when_closed
from apportion.agents.client.pods import list_pods, why_pod
from apportion.agents.concurrency import Bell, background
from apportion.allocator.cli.jobs.names import short_name
from apportion.allocator.cli.jobs.printing import Printer, TaskLog
from apportion.proto.errors import Refusal, lone_error
from apportion.proto.messages.agents import PODS
from apportion.proto.messages.pods import PodUpdate, PodUpdates, PodView, WatchPods

_UNDERWAY = ("pending", "bound", "running")
_FIRST_WHY_SECONDS, _LONGEST_WHY_SECONDS = 0.5, 30.0
_MISSING_SECONDS = 15.0
"""How long a pod may be unknown to a daemon that kept no state, before its worker brings it back."""


@dataclass
class FollowedPod:
    id: str
    log: TaskLog
    latest: PodUpdate | PodView | None = None
    done: bool = False
    """It has ended, and all of its output is printed."""
    changed: Bell = field(default_factory=Bell)

    @property
    def ended(self) -> bool:
        return self.latest is not None and self.latest.state not in _UNDERWAY


class Follower:
    """It carries on where it was if it is given a new connection."""

    def __init__(
        self,
        printer: Printer,
        ids: Sequence[str],
        on_end: Callable[[PodUpdate | PodView], object] = lambda _: None,
    ) -> None:
        self.pods = {each: FollowedPod(each, TaskLog(printer, each, PODS, len(ids) > 1)) for each in ids}
        self._printer = printer
        self._on_end = on_end
        self._last_said = ""
        self._unheard: set[str] = set()
        """The pods of which this connection has told nothing yet."""

    async def follow(self, client: Client) -> None:
        """Returns when every pod is done."""
        try:
            await self._follow_all(client)
        except Refusal as refusal:
            if client.why_closed:
                await self._printer.say(f"{refusal}; the job runs on, and this waits for the daemon")
            raise

    async def _follow_all(self, client: Client) -> None:
        reader = LogReader(client)
        self._unheard = {each for each, pod in self.pods.items() if not pod.ended}
        async with background() as beside:
            beside.start_soon(self._track, client)
            beside.start_soon(self._explain_waiting, client)
            with lone_error(trio.Cancelled):
                async with trio.open_nursery() as nursery:
                    for pod in self.pods.values():
                        if not pod.done:
                            nursery.start_soon(self._follow_pod, pod, reader)

    async def _track(self, client: Client) -> None:
        unheard = self._unheard

        def hear(updates: Sequence[PodUpdate | PodView]) -> None:
            for latest in updates:
                unheard.discard(latest.id)
                if (pod := self.pods.get(latest.id)) and not pod.ended:
                    pod.latest = latest
                    pod.changed.ring()
                    if pod.ended:
                        self._on_end(latest)

        client.listen(PodUpdates, lambda event: hear(event.updates))
        await client.call(WatchPods(ids=tuple(self.pods)))
        with trio.move_on_after(_MISSING_SECONDS):
            while unheard:
                # An update that came meanwhile is newer than the list.
                hear([view for view in await list_pods(client, ids=list(unheard)) if view.id in unheard])
                await trio.sleep(_FIRST_WHY_SECONDS if unheard else 0)
        hear([PodUpdate(each, "lost", 0, message="the daemon no longer knows it") for each in unheard])
        await raise_when_closed(client)

    async def _follow_pod(self, pod: FollowedPod, reader: LogReader) -> None:
        printed = ""
        while True:
            changed, latest = pod.changed.next_ring(), None if pod.id in self._unheard else pod.latest
            if latest and latest.state != "pending" and latest.run != printed and latest.run:
                printed = latest.run
                await self._print_run(pod, reader)
            elif pod.ended:
                break
            else:
                await changed.wait()
        assert latest
        if latest.state != "finished":
            await self._printer.say(
                f"{short_name(pod.id)} {latest.state}{': ' * bool(latest.message)}{latest.message}"
            )
        pod.done = True

    async def _print_run(self, pod: FollowedPod, reader: LogReader) -> None:
        try:
            await pod.log.print(reader, follow=True)
        except Refusal as refusal:
            if refusal.code in ("unavailable", "not_leader"):
                raise
            # The message of one that could not be started says enough.
            if not (
                pod.latest
                and pod.latest.state == "failed"
                and not (pod.latest.exit_code or pod.latest.signal)
            ):
                await self._say_once(f"no output of {short_name(pod.id)}: {refusal}")

    async def _explain_waiting(self, client: Client) -> None:
        seconds = _FIRST_WHY_SECONDS
        while True:
            await trio.sleep(seconds)
            waiting = [
                pod.latest for pod in self.pods.values() if pod.latest and pod.latest.state == "pending"
            ]
            if not waiting:
                seconds = _FIRST_WHY_SECONDS
                continue
            seconds = min(2 * seconds, _LONGEST_WHY_SECONDS)
            with suppress(Refusal):
                why = await why_pod(client, waiting[0].id)
                if why.state == "pending":
                    await self._say_once(f"{short_name(why.id)} is waiting: {why.message}")

    async def _say_once(self, text: str) -> None:
        if text != self._last_said:
            self._last_said = text
            await self._printer.say(text)
