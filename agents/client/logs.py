"""Reading the output of tasks that run on workers."""

from collections.abc import Awaitable, Callable
from itertools import count

import trio

from apportion.agents.client.client import Client
from apportion.agents.concurrency import background
from apportion.proto.errors import Refusal
from apportion.proto.messages.logs import PIECES_AWAITED, LogPiece, LogPosition, Output, ReadLogs

_WAIT_SECONDS = 20.0
_CROWDED_WAIT_SECONDS = 0.5
_RETRY_SECONDS = 0.25

Write = Callable[[Output], Awaitable[None]]


class LogReader:
    """Reads any number of logs at once over one client, which may have only one reader."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._requests = count(1)
        self._reading = 0
        self._turns = trio.Semaphore(PIECES_AWAITED)
        self._awaited: dict[int, trio.MemorySendChannel[LogPiece]] = {}
        client.listen(LogPiece, self._hear)

    async def read(
        self,
        task_id: str,
        framework_id: str | None,
        write: Write,
        position: LogPosition | None = None,
        tail: int | None = None,
        *,
        follow: bool = False,
    ) -> None:
        """Hand `write` each piece of the task's latest run: those there are or, with `follow`, all.

        The next piece is asked for only when `write` returns.
        """
        request, position = next(self._requests), position or LogPosition()
        self._reading += 1
        try:
            while True:
                # With more logs than turns, a silent one must not keep its turn for long.
                wait = _WAIT_SECONDS if self._reading <= PIECES_AWAITED else _CROWDED_WAIT_SECONDS
                piece = await self._ask(
                    ReadLogs(request, task_id, framework_id, position, tail, wait * follow)
                )
                if piece.retry and follow:
                    await trio.sleep(_RETRY_SECONDS)
                    continue
                if piece.output.error:
                    raise Refusal(piece.output.error, "conflict")
                await write(piece.output)
                if piece.output.ended or not (follow or piece.output.more):
                    return
                position, tail = piece.output.next, None
        finally:
            self._reading -= 1

    async def _ask(self, query: ReadLogs) -> LogPiece:
        async with self._turns:
            self._awaited[query.request], answers = trio.open_memory_channel[LogPiece](1)
            try:
                await self._client.call(query)
                async with background() as nursery:
                    nursery.start_soon(raise_when_closed, self._client)
                    return await answers.receive()
            finally:
                del self._awaited[query.request]

    def _hear(self, piece: LogPiece) -> None:
        if piece.request in self._awaited:
            self._awaited[piece.request].send_nowait(piece)


async def raise_when_closed(client: Client) -> None:
    """For beside a task that waits for events, which would not notice."""
    await client.closed.wait()
    raise Refusal(client.why_closed, "unavailable")
