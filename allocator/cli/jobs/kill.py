"""`apportion kill`."""

from apportion.agents.client.client import Client
from apportion.allocator.cli.common.connection import Connection, run
from apportion.allocator.cli.common.output import JsonFlag, print_json
from apportion.allocator.cli.jobs.names import nothing_named, pods_named
from apportion.proto.errors import Refusal, printable
from apportion.proto.messages.pods import KillPods
from apportion.proto.messages.queries import TaskView


def kill(
    *names: str, framework: str | None = None, json: JsonFlag = False, connection: Connection = Connection()
) -> None:
    """Kill jobs, pods or tasks: SIGTERM, and SIGKILL after their grace period. Their logs stay.

    Args:
        names: Jobs' names, pods as NAME or NAMESPACE/NAME, or, for an operator, ids of frameworks' tasks.
        framework: The id or name of the tasks' framework, if several have such a task.
    """
    if not names:
        raise Refusal("name what to kill, as in: apportion kill train")

    async def work(client: Client) -> tuple[list[str], list[str], list[TaskView]]:
        pods, tasks = [], []
        framework_id = framework and await client.framework_id(framework)
        for name in dict.fromkeys(names):
            named = [] if framework else await pods_named(client, name)
            pods += named
            tasks += [] if named else [await _task_named(client, name, framework_id)]
        underway = [pod.id for pod in pods if pod.ended_at is None]
        if underway:
            await client.call(KillPods(tuple(underway)))
        for task in tasks:
            await client.stop_task(task.spec.task_id, task.framework_id)
        return underway, [pod.id for pod in pods if pod.ended_at is not None], tasks

    pods, ended, tasks = run(connection, work)
    task_ids = [task.spec.task_id for task in tasks]
    if json:
        return print_json({"killed": pods + task_ids, "already_ended": ended})
    lines = [f"pod/{each} killed" for each in pods] + [f"task/{each} killed" for each in task_ids]
    return print("\n".join(map(printable, lines + [f"pod/{each} had already ended" for each in ended])))


async def _task_named(client: Client, name: str, framework_id: str | None) -> TaskView:
    try:
        tasks = await client.tasks(task_id=name, framework_id=framework_id)
    except Refusal as refusal:
        if refusal.code != "forbidden":
            raise
        tasks = []
    if len(tasks) > 1:
        raise Refusal(f"{len(tasks)} frameworks have a task {printable(name)}: say which with --framework")
    if not tasks:
        raise nothing_named(name)
    return tasks[0]
