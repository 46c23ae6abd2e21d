"""`apportion tasks`."""

from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

from apportion.agents import Client
from apportion.allocator.cli.common.connection import Connection, run
from apportion.allocator.cli.common.options import Flag
from apportion.allocator.cli.common.output import JsonFlag, amounts, print_json, print_table, span
from apportion.proto.messages.queries import TaskView
from apportion.proto.names import is_within
from apportion.proto.resources.amounts import to_values


def tasks(
    *,
    framework: str | None = None,
    node: str | None = None,
    role: str | None = None,
    all: Annotated[Flag, Parameter(alias="-a")] = False,
    json: JsonFlag = False,
    connection: Connection = Connection(),
) -> None:
    """List the tasks: those of frameworks, and the pods that are placed.

    Args:
        framework: Only this framework's, by id or name.
        node: Only those on this node.
        role: Only those in this role and beneath it.
        all: Also those that have ended lately.
    """

    async def read(client: Client) -> tuple[list[TaskView], float]:
        framework_id = framework and await client.framework_id(framework)
        found: dict[int, TaskView] = {}
        for unreachable, ended in [(False, False), (True, False)] + [(False, True)] * all:
            some = await client.tasks(
                ended=ended, unreachable=unreachable, agent_id=node, framework_id=framework_id
            )
            found |= {task.serial: task for task in some if is_within(task.role, role or task.role)}
        return [found[serial] for serial in sorted(found)], (await client.clock()).now

    found, now = run(connection, read)
    if json:
        print_json(found)
    else:
        print_tasks(found, now)


def print_tasks(tasks: Sequence[TaskView], now: float) -> None:
    if not tasks:
        return print("No task is running.")
    headers = "task", "framework", "owner", "role", "node", "state", "age", "resources", "message"
    return print_table(headers, (_row(task, now) for task in tasks))


def _row(task: TaskView, now: float) -> list[object]:
    whose = task.framework_id or "(pod)", task.principal or "-", task.role
    held = amounts(to_values(task.spec.resources.quantities()))
    return [
        task.spec.task_id,
        *whose,
        task.agent_id,
        task.state,
        span(now - task.launched_at),
        held,
        task.message,
    ]
