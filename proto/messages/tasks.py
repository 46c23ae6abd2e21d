"""Tasks, as frameworks, agents and operators all see them."""

from typing import Literal

from apportion.proto.messages.base import Spec
from apportion.proto.resources import NOTHING, Resources

TaskState = Literal[
    "staging", "starting", "running", "killing", "finished", "failed", "killed", "error", "lost",
    "dropped", "gone", "unreachable", "unknown", "gone_by_operator",
]  # fmt: skip
UNDERWAY = frozenset(("staging", "starting", "running", "killing"))

# The master adds these labels to the task that it sends to an agent. Every agent, however old, brings back
# a task's labels, where it would refuse or drop a field that it does not know.
RUN_LABEL = "apportion/run"
"""Tells one run from another under the same task id. It is made of digits and a hyphen."""
OWNER_LABEL = "apportion/owner"
"""The principal that started the task, if there is one."""


class Executor(Spec, frozen=True):
    """Holds its resources once per framework and agent, for as long as it has a task."""

    id: str
    resources: Resources = NOTHING
    command: str = ""
    mesos: str = ""
    """As in `TaskSpec`."""


class GangMember(Spec, frozen=True):
    """A task's place in its gang."""

    id: str
    """The same for all members, and new each time that the gang starts."""
    rank: int
    size: int
    first_address: str
    """The address of the agent that runs rank 0."""


class TaskSpec(Spec, frozen=True):
    task_id: str
    resources: Resources
    command: str | None = None
    executor: Executor | None = None
    name: str = ""
    agent_id: str | None = None
    """If given, it must be the offer's agent."""
    labels: dict[str, str] | None = None
    defect: str = ""
    """Set by a gateway that could not translate the task: it gets an `error` update with this message."""
    argv: tuple[str, ...] = ()
    """Run without a shell, in place of `command`."""
    program: str = ""
    """What to execute, if it is not `argv[0]`."""
    env: dict[str, str] | None = None
    workdir: str = ""
    needs: tuple[str, ...] = ()
    """What it asks for that a plain process cannot give, in words: `the image nginx`, `URIs`."""
    grace_seconds: float | None = None
    """How long a kill waits between SIGTERM and SIGKILL. None leaves it to the agent."""
    max_runtime: float | None = None
    """Seconds after which the agent ends it, with the reason `max_completion_time_reached`."""
    gpus: tuple[int, ...] = ()
    """The indices of a pod's devices. For a framework's task the agent picks them."""
    ports: tuple[int, ...] = ()
    """A pod's host ports. A framework's task has them among its resources."""
    gang: GangMember | None = None
    mesos: str = ""
    """Kept and shown, never interpreted: a Mesos task's container, URIs, checks and kill policy, as JSON."""


def run_of(task: TaskSpec) -> str:
    """The identity of the run that an agent was sent, or "" if it has none."""
    return task.labels.get(RUN_LABEL, "") if task.labels else ""
