"""`apportion logs`."""

from typing import Annotated

import trio
from cyclopts import Parameter

from apportion.agents.client.client import Client
from apportion.agents.client.logs import LogReader
from apportion.agents.client.reconnecting import stay_connected
from apportion.allocator.cli.connection import Connection, run_interruptibly
from apportion.allocator.cli.jobs.following import Follower
from apportion.allocator.cli.jobs.names import nothing_named, pods_named
from apportion.allocator.cli.jobs.printing import Printer, TaskLog, open_printer
from apportion.allocator.cli.options import Flag
from apportion.proto.errors import Refusal
from apportion.proto.messages.agents import PODS


def logs(
    name: str,
    /,
    *,
    follow: Annotated[Flag, Parameter(alias="-f")] = False,
    tail_bytes: int | None = None,
    prefix: Flag = False,
    framework: str | None = None,
    connection: Connection = Connection(),
) -> None:
    """Show what a job, a pod or a task has written: its standard output on yours, and its error on yours.

    The output is kept by the worker that ran it, also after it has ended.

    Args:
        name: A job's name, a pod as NAME or NAMESPACE/NAME, or the id of a framework's task.
        follow: Go on until it ends.
        tail_bytes: Start this far before the end.
        prefix: Start each line with its pod's name.
        framework: The id of the task's framework, if several have such a task.
    """

    async def show() -> None:
        with trio.CancelScope() as printing:
            async with open_printer(printing.cancel) as printer:
                reading = _Reading(printer, name, framework, follow, tail_bytes, prefix)
                await stay_connected(connection.dial(), reading.print, reading.find)

    run_interruptibly(show)


class _Reading:
    def __init__(
        self, printer: Printer, name: str, framework: str | None, follow: bool, tail: int | None, prefix: bool
    ) -> None:
        self._printer, self._name, self._framework = printer, name, framework
        self._follow, self._tail, self._prefix = follow, tail, prefix
        self._follower: Follower | None = None
        self._logs: list[TaskLog] = []

    async def find(self, client: Client) -> None:
        if self._follower or self._logs:
            return
        pods = [] if self._framework else await pods_named(client, self._name)
        if not pods:
            self._logs = [
                TaskLog(self._printer, self._name, self._framework, tail=self._tail, prefix=self._prefix)
            ]
        elif self._follow:
            self._follower = Follower(
                self._printer, [pod.id for pod in pods], tail=self._tail, prefix=self._prefix
            )
        else:
            started = [pod for pod in pods if pod.run] or pods
            self._logs = [
                TaskLog(
                    self._printer,
                    pod.id,
                    PODS,
                    tail=self._tail,
                    prefix=self._prefix,
                    whole_lines=len(pods) > 1,
                )
                for pod in started
            ]

    async def print(self, client: Client) -> None:
        if self._follower:
            await self._follower.follow(client)
            return
        reader = LogReader(client)
        try:
            for log in self._logs:
                await log.print(reader, self._follow)
        except Refusal as refusal:
            raise (nothing_named(self._name) if refusal.code == "unknown" else refusal) from None
