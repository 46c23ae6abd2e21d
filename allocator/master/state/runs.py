"""The labels by which a task's run and owner travel to its agent and back."""

from msgspec.structs import replace

from apportion.allocator.master.records import Task
from apportion.proto.messages.agents import AgentTask
from apportion.proto.messages.tasks import OWNER_LABEL, RUN_LABEL, TaskSpec, run_of


def needs_labels(task: Task) -> bool:
    """Otherwise an agent that has not asked for them gets a framework's task just as it was launched."""
    return task.framework is None or bool(task.principal) or RUN_LABEL in (task.spec.labels or ())


def labelled(task: Task) -> TaskSpec:
    labels = {**task.spec.labels, RUN_LABEL: task.run} if task.spec.labels else {RUN_LABEL: task.run}
    if task.principal:
        labels[OWNER_LABEL] = task.principal
    else:
        labels.pop(OWNER_LABEL, None)
    return replace(task.spec, labels=labels)


def unlabelled(spec: TaskSpec) -> tuple[TaskSpec, str, str]:
    """The task as it was launched, its run and its owner. One from before these labels has neither."""
    if not spec.labels or RUN_LABEL not in spec.labels:
        return spec, "", ""
    labels = dict(spec.labels)
    run, owner = labels.pop(RUN_LABEL), labels.pop(OWNER_LABEL, "")
    return replace(spec, labels=labels or None), run, owner


def same_run(one: str, other: str) -> bool:
    return one == other or not one or not other


def is_another_run(brought: AgentTask, task: Task) -> bool:
    """Whether what an agent brings back under a task's id is left from an earlier use of that id."""
    if run := run_of(brought.task):
        return not same_run(run, task.run)
    return task.labelled and not needs_labels(task) and task.state == "staging"


def is_later(run: str, other: str) -> bool:
    """A run is `EPOCH-SERIAL`. The numbers are compared as text, since an agent could send anything."""
    order = [[(len(number), number) for number in each.split("-")] for each in (run, other)]
    return bool(other) and order[0] > order[1]
