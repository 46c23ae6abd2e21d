"""Answers to frameworks that ask what became of a task."""

from collections import defaultdict

from apportion.allocator.master.records import Framework
from apportion.allocator.master.slices import Slices
from apportion.allocator.master.state.updates import Updates
from apportion.proto import limits


class Reconciliation:
    """After a restart an unknown task may yet turn up, so its answer waits until no agent is awaited."""

    def __init__(self, updates: Updates) -> None:
        self._updates = updates
        self._postponed: defaultdict[Framework, dict[str, None]] = defaultdict(dict)

    def answer(self, framework: Framework, task_id: str, agents_awaited: bool) -> None:
        task = framework.tasks.get(task_id) or framework.unreachable.get(task_id)
        if task is not None:
            state = self._updates.reported_state(task)
            self._updates.tell(framework, task_id, state, "reconciliation", agent=task.agent)
        elif not agents_awaited or len(task_id) > limits.NAME_LENGTH:
            self._tell_unknown(framework, task_id)
        elif len(self._postponed[framework]) < limits.LIST_ITEMS:
            self._postponed[framework][task_id] = None

    def task_appeared(self, framework: Framework, task_id: str) -> None:
        """Its own updates are the answer."""
        if framework in self._postponed:
            self._postponed[framework].pop(task_id, None)

    def answer_postponed(self) -> Slices[None]:
        for framework, task_ids in self._postponed.items():
            for task_id in list(task_ids):
                if task_id in task_ids:
                    self._tell_unknown(framework, task_id)
                yield
        self._postponed.clear()

    def _tell_unknown(self, framework: Framework, task_id: str) -> None:
        self._updates.tell(framework, task_id, "unknown", "reconciliation", "the task is unknown")
