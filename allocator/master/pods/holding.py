"""Keeping room for a large pod that is owed it, where a framework's small tasks would take each scrap."""

from functools import partial
from itertools import islice, takewhile

from apportion.allocator.master.pods.contests import Standings
from apportion.allocator.master.pods.pods import Pods
from apportion.allocator.master.pods.queues import Line, Queue
from apportion.allocator.master.timers import Timer
from apportion.proto.messages.agents import PODS
from apportion.proto.messages.queries import TaskView
from apportion.proto.resources import Resources

# Bounds on the work of one step.
_MOST_ENDINGS = 256
_MOST_QUEUES = 16
_MOST_LINES = 64


class Holder:
    """Room is kept only where tasks are ending, and let go when they stop, so nothing stays blocked."""

    def __init__(self, pods: Pods) -> None:
        self._pods = pods
        self._last_seen: TaskView | None = None
        self._expiries: dict[str, Timer] = {}

    def review(self) -> None:
        pods, ended = self._pods, self._pods.cluster.ended_tasks
        for agent_id in [agent_id for agent_id, (role, _) in pods.holds.items() if role not in pods.queues]:
            self._let_go(agent_id)
        if not ended or ended[-1] is self._last_seen:
            return
        last_seen, self._last_seen = self._last_seen, ended[-1]
        if pods.queues and pods.cluster.frameworks:
            recent = takewhile(lambda task: task is not last_seen, reversed(ended))
            endings = (task for task in recent if task.framework_id != PODS)
            self._consider({task.agent_id: task for task in islice(endings, _MOST_ENDINGS)})

    def _consider(self, endings: dict[str, TaskView]) -> None:
        pods, cluster, standings = self._pods, self._pods.cluster, None
        starved = list(islice((each for each in pods.queues.values() if each.parked["room"]), _MOST_QUEUES))
        counted: set[str] = set()
        for agent_id, task in endings.items():
            if agent_id in pods.holds:
                self._extend(task)
            elif agent_id in cluster.agents and task.framework_id in cluster.frameworks:
                for queue in starved:
                    if (line := self._too_large(queue, task)) is None:
                        continue
                    standings = standings or Standings(pods)
                    contest = standings.contest(queue.role, task.framework_id, task.role)
                    if queue.role not in counted:
                        counted.add(queue.role)
                        for role, kept in pods.holds.values():
                            contest.move(kept.plain if role == queue.role else {})
                    if contest.owes(line.requests) and self._has_more(queue, line):
                        contest.move(line.requests)
                        self._hold(queue, line, task)
                        break

    def _too_large(self, queue: Queue, task: TaskView) -> Line | None:
        """A line that does not fit the task's agent now, and would once the framework had left it."""
        pods, allocator, agent = (
            self._pods,
            self._pods.cluster.allocator,
            self._pods.cluster.agents[task.agent_id],
        )
        free = allocator.free_on(agent.id)
        theirs = [
            each for each in agent.tasks.values() if each.framework_id == task.framework_id and each.underway
        ]
        offered = [offer.resources for offer in allocator.offers_on(agent.id)]
        vacated = free + Resources.total([*offered, *(each.spec.resources for each in theirs)])
        allowance = allocator.allowance(queue.role)
        lines = [
            line
            for line in islice(reversed(queue.parked["room"]), _MOST_LINES)
            if not (line.suspect or line.note) and line.within(allowance)
            if (wanted := line.first()[0].template.spec.resources) in vacated and wanted not in free
        ]
        if not lines:
            return None
        lines.sort(key=lambda line: (-line.priority, line.first()[0].serial))
        pods.placer.set_free(agent.id, vacated, quietly=True)
        found = next((line for line in lines[:4] if pods.placer.fits(line.shapes[0], agent.id)), None)
        pods.placer.set_free(agent.id, free, quietly=True)
        return found

    def _has_more(self, queue: Queue, line: Line) -> bool:
        """Whether some pod of the line has no room kept for it yet."""
        hold = queue.role, line.first()[0].template.spec.resources
        return sum(each == hold for each in self._pods.holds.values()) < len(line.units)

    def _hold(self, queue: Queue, line: Line, task: TaskView) -> None:
        pods = self._pods
        pods.holds[task.agent_id] = queue.role, line.first()[0].template.spec.resources
        pods.cluster.allocator.withhold(task.agent_id, pods.withheld(task.agent_id))
        self._extend(task)

    def _extend(self, task: TaskView) -> None:
        pods = self._pods
        patience = pods.patience(task)
        pods.cluster.timers.cancel(self._expiries.get(task.agent_id))
        self._expiries[task.agent_id] = pods.cluster.after(patience, partial(self._let_go, task.agent_id))

    def _let_go(self, agent_id: str) -> None:
        pods = self._pods
        pods.cluster.timers.cancel(self._expiries.pop(agent_id, None))
        if pods.holds.pop(agent_id, None):
            pods.cluster.allocator.withhold(agent_id, pods.withheld(agent_id))
