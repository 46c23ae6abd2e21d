"""One framework's stream of events, and the way for its calls into the same session."""

from collections.abc import Sequence
from contextlib import suppress
from uuid import uuid4

import trio

from apportion.allocator.daemon.http.exchanges import Exchange
from apportion.allocator.daemon.http.lockstep import Lockstep
from apportion.allocator.daemon.http.records import HEARTBEAT_SECONDS, RecordStream
from apportion.allocator.daemon.logs import log
from apportion.proto.errors import Refusal
from apportion.proto.mesos.frameworks import check_update
from apportion.proto.mesos.scheduler_events import Dialect, write_error, write_events, write_subscribed
from apportion.proto.messages.base import Event
from apportion.proto.messages.clock import FollowClock, Step
from apportion.proto.messages.frameworks import (
    FrameworkCommand,
    FrameworkSpec,
    OperationFailed,
    Subscribe,
    Subscribed,
    Unsubscribed,
    UpdateFramework,
)
from apportion.proto.messages.session import Error

STREAM_HEADER = "Mesos-Stream-Id"


async def reject(exchange: Exchange, message: str) -> None:
    """A stream of one ERROR."""
    records = RecordStream(exchange, "SchedulerEvent")
    await records.run(lambda: records.write(write_error(message)), {STREAM_HEADER: str(uuid4())})


class Subscription:
    def __init__(self, exchange: Exchange, command: Subscribe) -> None:
        self.stream_id = str(uuid4())
        self.session = exchange.session
        self.records = RecordStream(exchange, "SchedulerEvent")
        self.framework_id = ""
        self._exchange = exchange
        self._command = command
        self._updating = trio.Lock()
        self._adopt(command.framework)
        settings = exchange.entrance.settings
        in_step = settings.manual_clock and settings.framework_patience
        self._lockstep = Lockstep(self.session, settings.framework_patience) if in_step else None

    async def subscribe(self) -> None:
        if self._lockstep:
            await self.session.send(FollowClock())  # In the same batch, so that no instant slips between.
        self.framework_id = await self.session.call(self._command)

    async def call(self, command: FrameworkCommand, skipped: Sequence[Event] = ()) -> None:
        send = self._lockstep.send if self._lockstep else self.session.call
        if isinstance(command, UpdateFramework):
            async with self._updating:
                check_update(self._spec, command.framework, self.session.principal.name)
                await send(command)
                self._adopt(command.framework)
        else:
            await send(command)
        if skipped:
            self.session.deliver(list(skipped))

    async def stream(self) -> None:
        """Until the framework is unsubscribed or evicted, or hangs up."""
        async with trio.open_nursery() as nursery:
            if self._lockstep:
                nursery.start_soon(_answer_steps, self._lockstep)
            await self.records.run(self._relay, {STREAM_HEADER: self.stream_id})
            nursery.cancel_scope.cancel()

    def _adopt(self, spec: FrameworkSpec) -> None:
        self._spec, self._dialect = spec, Dialect.of(spec, knows_late_reasons=not self.records.strict_reader)

    async def _relay(self) -> None:
        while True:
            events = await self.records.next_burst()
            for event in events:
                await self._write(event)
                if isinstance(event, Unsubscribed):
                    return
                if isinstance(event, Subscribed) and event is not events[-1]:
                    await self.records.end_burst()  # As in Mesos, the first heartbeat precedes any offer.
            await self.records.end_burst()
            if self._lockstep:
                for step in (event for event in events if isinstance(event, Step)):
                    self._lockstep.begin(step)

    async def _write(self, event: Event) -> None:
        if self._updating.locked() and not self._lockstep:
            async with self._updating:  # This may be an offer that the update led to, and due in its dialect.
                pass
        if isinstance(event, Subscribed):
            master = self._exchange.master_info
            await self.records.write(write_subscribed(self.framework_id, HEARTBEAT_SECONDS, master))
        elif isinstance(event, OperationFailed | Error):
            # Mesos has no event for these either, so the log is the only place to learn why.
            what = "operation" if isinstance(event, OperationFailed) else "call"
            log("warning", f"{what} skipped", framework=self.framework_id, cause=event.message)
        receipt = self._lockstep and self._lockstep.note(event)
        for spelling in write_events(event, self._dialect):
            if receipt:
                spelling["update"]["status"]["uuid"] = receipt
            await self.records.write(spelling)


async def _answer_steps(lockstep: Lockstep) -> None:
    with suppress(Refusal):  # The session has closed, which ends the stream too.
        await lockstep.answer_steps()
