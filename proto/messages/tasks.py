"""Tasks, as frameworks, agents and operators all see them."""

from typing import Literal

from apportion.proto.messages.base import Spec
from apportion.proto.resources import NOTHING, Resources

TaskState = Literal[
    "staging", "starting", "running", "killing", "finished", "failed", "killed", "error", "lost",
    "dropped", "gone", "unreachable", "unknown",
]  # fmt: skip
UNDERWAY = frozenset(("staging", "starting", "running", "killing"))


class Executor(Spec, frozen=True):
    """Holds its resources once per framework and agent, for as long as it has a task."""

    id: str
    resources: Resources = NOTHING
    command: str = ""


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
