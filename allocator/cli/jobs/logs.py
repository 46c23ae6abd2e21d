"""`apportion logs`."""

from typing import Annotated

import trio
from cyclopts import Parameter

from apportion.agents.client.logs import LogReader
from apportion.agents.client.reconnecting import Dial, stay_connected
from apportion.allocator.cli.common.connection import Connection, run_interruptibly
from apportion.allocator.cli.common.options import Flag
from apportion.allocator.cli.jobs.following import Follower
from apportion.allocator.cli.jobs.names import nothing_named, pods_named
from apportion.allocator.cli.jobs.printing import TaskLog, open_printer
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
        dial = connection.dial()
        with trio.CancelScope() as printing:
            async with open_printer(printing.cancel, tail_bytes, prefix) as printer, dial() as client:
                pods = await pods_named(client, name) if framework is None else []
                if not pods:
                    await _print_task(dial, TaskLog(printer, name, framework), name, follow)
                elif follow:
                    await stay_connected(dial, Follower(printer, [pod.id for pod in pods]).follow)
                else:
                    reader = LogReader(client)
                    for pod in [pod for pod in pods if pod.run] or pods:
                        await TaskLog(printer, pod.id, PODS, among_others=len(pods) > 1).print(reader, False)

    run_interruptibly(show)


async def _print_task(dial: Dial, log: TaskLog, name: str, follow: bool) -> None:
    try:
        await stay_connected(dial, lambda client: log.print(LogReader(client), follow))
    except Refusal as refusal:
        raise (nothing_named(name) if refusal.code == "unknown" else refusal) from None
