"""Mesos' v1 scheduler API. A framework's calls come on any connection, and join the session of its stream."""

import trio
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from apportion.allocator.daemon.http.bodies import read_call
from apportion.allocator.daemon.http.exchanges import Exchange, WithSession
from apportion.allocator.daemon.http.subscription import STREAM_HEADER, Subscription, reject
from apportion.proto.errors import Refusal, quote
from apportion.proto.mesos.errors import InvalidFramework
from apportion.proto.mesos.scheduler_calls import no_op, read_scheduler_call
from apportion.proto.mesos.scheduler_events import REMOVED
from apportion.proto.messages.frameworks import (
    Acknowledge,
    AcknowledgeOperation,
    MessageExecutor,
    Revive,
    Shutdown,
    Subscribe,
    Suppress,
    UpdateFramework,
)

# Mesos drops these with a 202 when they name something wrong, and any other status would stop pymesos.
_DROPPED_QUIETLY = (Acknowledge, AcknowledgeOperation, MessageExecutor, Revive, Shutdown, Suppress)
_PAUSE_WITHOUT_LEADER_SECONDS = 0.2


class SchedulerApi:
    def __init__(self) -> None:
        self._streams: dict[str, Subscription] = {}
        self._endpoint = WithSession(self._serve)
        self.routes = [Route("/api/v1/scheduler", self, methods=["POST"])]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._endpoint(scope, receive, send)
        except Refusal as refusal:
            if refusal.code == "not_leader" and not refusal.leader:
                await trio.sleep(_PAUSE_WITHOUT_LEADER_SECONDS)  # pymesos retries a 503 without any pause.
            raise

    async def wait_until_written(self) -> None:
        for subscription in list(self._streams.values()):
            await subscription.records.wait_until_written()

    async def _serve(self, exchange: Exchange) -> None:
        try:
            command, skipped = await read_call(exchange.request, "SchedulerCall", read_scheduler_call)
        except InvalidFramework as invalid:
            if STREAM_HEADER in exchange.request.headers:
                raise
            await reject(exchange, str(invalid))
            return
        if isinstance(command, Subscribe):
            await self._subscribe(exchange, command)
            return
        subscription = await self._stream_of(exchange, command.framework_id)
        try:
            await subscription.call(command, skipped)
        except Refusal as refusal:
            if not (
                isinstance(command, _DROPPED_QUIETLY) and refusal.code in ("invalid", "unknown", "conflict")
            ):
                raise _as_in_mesos(refusal) from None
        await exchange.answer(200 if isinstance(command, UpdateFramework) else 202)

    async def _subscribe(self, exchange: Exchange, command: Subscribe) -> None:
        subscription = Subscription(exchange, command)
        if STREAM_HEADER in exchange.request.headers:
            raise Refusal(f"SUBSCRIBE must not carry the header {STREAM_HEADER}")
        claimed, actual = command.framework.details.get("principal"), exchange.session.principal.name
        if claimed and actual and claimed != actual:
            raise Refusal(f"framework_info.principal is {quote(claimed)}, but the caller is {quote(actual)}")
        try:
            await subscription.subscribe()
        except Refusal as refusal:
            if refusal.code == "unavailable":
                raise
            await reject(exchange, REMOVED if refusal.code == "conflict" else str(refusal))
            return
        self._streams[subscription.stream_id] = subscription
        try:
            await subscription.stream()
        finally:
            del self._streams[subscription.stream_id]

    async def _stream_of(self, exchange: Exchange, framework_id: str) -> Subscription:
        stream_id = exchange.request.headers.get(STREAM_HEADER)
        subscription = self._streams.get(stream_id or "")
        if subscription is None or subscription.framework_id != framework_id:
            raise await self._diagnose(exchange, framework_id, stream_id)
        if subscription.session.principal.name != exchange.session.principal.name:
            raise Refusal(f"framework {quote(framework_id)} belongs to another principal", "forbidden")
        return subscription

    async def _diagnose(self, exchange: Exchange, framework_id: str, stream_id: str | None) -> Refusal:
        """Only the master can tell an unknown framework from a disconnected one, or from someone else's."""
        try:
            await exchange.session.call(no_op(framework_id))
        except Refusal as refusal:
            streaming = any(each.framework_id == framework_id for each in self._streams.values())
            if refusal.code != "disconnected":
                return _as_in_mesos(refusal)
            if not streaming:
                return Refusal(f"framework {quote(framework_id)} is not subscribed over HTTP", "disconnected")
        if stream_id is None:
            return Refusal(f"every call but SUBSCRIBE needs the header {STREAM_HEADER}")
        return Refusal(f"{STREAM_HEADER} {quote(stream_id)} is not that of framework {quote(framework_id)}")


def _as_in_mesos(refusal: Refusal) -> Refusal:
    return Refusal(str(refusal)) if refusal.code == "unknown" else refusal
