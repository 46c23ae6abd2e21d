"""Printing tasks' output, from a thread, so that a stalled reader stops neither heartbeats nor Ctrl-C."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import trio

from apportion.agents.client.logs import LogReader
from apportion.agents.concurrency import background
from apportion.allocator.cli.common.streams import STDERR, STDOUT, reader_has_gone, write_all
from apportion.allocator.cli.jobs.names import short_name
from apportion.proto.errors import printable
from apportion.proto.messages.logs import LogPosition, Output

_LONGEST_LINE = 2**16

_Writes = list[tuple[int, bytes]]


class Printer:
    def __init__(self, writes: trio.MemorySendChannel[_Writes], tail: int | None, prefix: bool) -> None:
        self.tail = tail
        self.prefix = prefix
        self.write = writes.send
        """All or, if it is cancelled, nothing."""

    async def say(self, text: str) -> None:
        await self.write([_remark(text)])


@asynccontextmanager
async def open_printer(
    on_reader_gone: Callable[[], object], tail: int | None, prefix: bool
) -> AsyncIterator[Printer]:
    """Leaving the block waits until all is written, unless it is cancelled."""
    sender, receiver = trio.open_memory_channel[_Writes](0)

    async def write_forever() -> None:
        async for writes in receiver:
            for stream, data in writes:
                if data:
                    await trio.to_thread.run_sync(write_all, stream, data, abandon_on_cancel=True)
            if reader_has_gone():
                on_reader_gone()

    async with background() as nursery:
        nursery.start_soon(write_forever)
        yield Printer(sender, tail, prefix)
        await sender.send([])


class TaskLog:
    """One task's output, and how far it has been printed. That lasts from one connection to the next."""

    def __init__(
        self, printer: Printer, task_id: str, framework_id: str | None, among_others: bool = False
    ) -> None:
        """`among_others`, it prints whole lines, so that those of several tasks do not run together."""
        self._printer = printer
        self._task_id = task_id
        self._framework_id = framework_id
        self._tail = printer.tail
        self._prefix = f"[{printable(short_name(task_id))}] ".encode() if printer.prefix else b""
        self._whole_lines = among_others or printer.prefix
        self._position = LogPosition()
        self._unfinished = {STDOUT: b"", STDERR: b""}

    async def print(self, reader: LogReader, follow: bool) -> None:
        async def write(output: Output) -> None:
            await self._write(output, last=output.ended or not (follow or output.more))

        where = self._position, self._tail
        await reader.read(self._task_id, self._framework_id, write, *where, follow=follow)

    async def _write(self, output: Output, last: bool) -> None:
        old, new = self._position if self._position.run == output.next.run else LogPosition(), output.next
        skipped = new.stdout + new.stderr - old.stdout - old.stderr - len(output.stdout) - len(output.stderr)
        writes, unfinished = [], {}
        if skipped > 0 and self._tail is None:
            writes.append(
                _remark(f"{short_name(self._task_id)}: {skipped:,} bytes of output are no longer kept")
            )
        for stream, data in ((STDOUT, output.stdout), (STDERR, output.stderr)):
            ready, unfinished[stream] = self._split(self._unfinished[stream] + data, last)
            writes.append((stream, ready))
        await self._printer.write(writes)
        self._position, self._unfinished, self._tail = new, unfinished, None

    def _split(self, data: bytes, last: bool) -> tuple[bytes, bytes]:
        """What can be printed now, and what waits for the end of its line."""
        if not self._whole_lines:
            return data, b""
        lines = data.splitlines(keepends=True)
        rest = lines.pop() if lines and not data.endswith((b"\n", b"\r")) else b""
        if rest and (last or len(rest) > _LONGEST_LINE):
            lines.append(rest + b"\n" * (last or bool(self._prefix)))
            rest = b""
        return b"".join(self._prefix + line for line in lines), rest


def _remark(text: str) -> tuple[int, bytes]:
    return STDERR, f"apportion: {printable(text)}\n".encode()
