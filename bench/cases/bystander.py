"""The longest that one client can make another wait, by sending the largest things that it may.

Each scene has a daemon of its own, on the real clock and with the default store. The bystander is a framework
in a third process, so that the offender's own encoding does not delay it.
"""

import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from subprocess import PIPE
from typing import Any

import psutil
import trio

from apportion.agents import Client, connect
from apportion.agents.concurrency import background
from apportion.allocator.daemon.collector import collecting_rarely
from apportion.bench.cases.meter import Figures, Meter, format_seconds
from apportion.bench.daemon_process import DaemonProcess, daemon_process
from apportion.proto.errors import Refusal
from apportion.proto.messages.base import Command, Result

_PAUSE_SECONDS = 0.002


class Stage:
    def __init__(self, meter: Meter, daemon: DaemonProcess, bystander: trio.Process, stack: AsyncExitStack):
        self.daemon = daemon
        self.waits: dict[str, float] = {}
        self._meter = meter
        self._bystander = bystander
        self._stack = stack

    async def client(self) -> Client:
        return await self._stack.enter_async_context(connect(self.daemon.wire, heartbeat=False))

    @asynccontextmanager
    async def watching(self, what: str) -> AsyncIterator[None]:
        await self._take_longest_wait()
        with self._meter.timed(what) as lap:
            yield
        wait, busy = await self._take_longest_wait()
        self.waits[what] = wait
        times = f"{format_seconds(wait):>8}, {format_seconds(busy):>8} of it the daemon's work"
        self._meter.say(f"{what:<48} waited {times}; it took {lap}")

    async def call(self, client: Client, command: Command[Result], note: str = "") -> Result:
        async with self.watching(f"{command.__struct_config__.tag}{note and ', '}{note}"):
            return await client.call(command)

    async def refused(self, client: Client, command: Command[Any], note: str = "refused") -> None:
        """For what the cluster's state does not allow, which must be quick too."""
        async with self.watching(f"{command.__struct_config__.tag}, {note}"):
            with suppress(Refusal):
                await client.call(command)

    async def _take_longest_wait(self) -> tuple[float, float]:
        assert self._bystander.stdin and self._bystander.stdout
        await self._bystander.stdin.send_all(b"?")
        answer = await self._bystander.stdout.receive_some()
        if not answer:
            raise Refusal("the bystander lost its connection", "unavailable")
        wait, busy = map(float, answer.split())
        return wait, busy


Scene = Callable[[Stage, int], Awaitable[None]]
"""Takes the percentage of the full size."""


async def play(
    meter: Meter, scene: Scene, percent: int, agent_timeout: float, options: Sequence[str]
) -> Figures:
    if percent > 100:
        raise Refusal("100 percent is the most that the limits allow")
    async with AsyncExitStack() as stack:
        stack.enter_context(collecting_rarely())
        serve = "--port", "0", "--agent-timeout", str(agent_timeout), *options
        daemon = await stack.enter_async_context(daemon_process(*serve, profiles=meter.profiles))
        await stack.enter_async_context(daemon.profiling(meter.profiles is not None))
        command = [sys.executable, "-P", "-m", __name__, daemon.wire, str(daemon.process.pid)]
        nursery = await stack.enter_async_context(background())
        run = partial(trio.run_process, command, stdin=PIPE, stdout=PIPE, check=False)
        bystander = await nursery.start(run)
        assert isinstance(bystander, trio.Process)
        stage = Stage(meter, daemon, bystander, stack)
        await scene(stage, percent)
    worst = max(stage.waits, key=stage.waits.__getitem__)
    meter.say(f"The longest wait was {format_seconds(stage.waits[worst])}, under {worst}")
    return {"longest_wait_s": stage.waits[worst]}


def case(
    *options: str, agent_timeout: float = 3600
) -> Callable[[Scene], Callable[[Meter, int], Awaitable[Figures]]]:
    """Makes a benchmark case of a scene, whose daemon has these options."""
    return lambda scene: lambda meter, percent: play(meter, scene, percent, agent_timeout, options)


async def _stand_by(address: str, daemon: psutil.Process) -> None:
    """Keep sending a small command. Each byte of input asks for the longest wait since the last."""
    longest = 0.0, 0.0
    async with connect(address, heartbeat=False) as client, trio.lowlevel.FdStream(0) as questions:
        framework = await client.subscribe("bystander", "bystander", suppressed_roles=("bystander",))
        while True:
            with trio.move_on_after(_PAUSE_SECONDS) as pause:
                if not await questions.receive_some(1):
                    return
            started, worked = trio.current_time(), sum(daemon.cpu_times()[:2])
            await framework.suppress()
            wait, busy = trio.current_time() - started, sum(daemon.cpu_times()[:2]) - worked
            longest = max(longest[0], wait), max(longest[1], busy)
            if not pause.cancelled_caught:
                os.write(sys.stdout.fileno(), b"%f %f" % longest)
                longest = 0.0, 0.0


if __name__ == "__main__":
    trio.run(_stand_by, sys.argv[1], psutil.Process(int(sys.argv[2])))
