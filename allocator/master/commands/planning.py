"""What the operations of one `accept` would do. Each is tried against what the earlier ones left."""

from msgspec import Struct
from msgspec.structs import replace

from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.commands import checks, conversions
from apportion.allocator.master.records import Agent, Framework
from apportion.allocator.master.slices import Slices
from apportion.proto import limits
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.operations import (
    Conversion,
    DestroyVolumes,
    Launch,
    LaunchGroup,
    Operation,
    Reserve,
)
from apportion.proto.messages.tasks import Executor, TaskSpec
from apportion.proto.names import check_id
from apportion.proto.resources import NOTHING, Resources


class Group(Struct):
    specs: list[TaskSpec]


class Rejection(Struct):
    specs: list[TaskSpec]
    reason: str
    message: str


class Converted(Struct):
    operation_id: str
    resources: Resources


class Skipped(Struct):
    """A conversion that cannot be made."""

    index: int
    operation_id: str
    message: str


Outcome = TaskSpec | Group | Rejection | Converted | Skipped


class Plan:
    """Making it changes nothing. It holds for as long as the agent and the framework stay locked."""

    def __init__(self, cluster: Cluster, framework: Framework, agent: Agent, role: str, offered: Resources):
        self.outcomes: list[Outcome] = []
        self.charges: list[Resources] = []
        self.left = offered
        self.total: Resources | None = None
        """The agent's, once a conversion has changed it."""
        self.destroyed = NOTHING
        self._cluster = cluster
        self._framework = framework
        self._agent = agent
        self._role = role
        self._task_ids: set[str] = set()
        self._operation_ids: set[str] = set()
        self._executors: dict[str, Executor] = {}

    def add(self, operations: list[Operation]) -> Slices[None]:
        for index, operation in enumerate(operations):
            if isinstance(operation, Launch):
                for spec in operation.tasks:
                    self._add_task(spec)
                    yield
            elif isinstance(operation, LaunchGroup):
                yield from self._add_group(operation)
            else:
                self._add_conversion(index, operation)
                yield

    def _add_task(self, spec: TaskSpec) -> None:
        try:
            self._check(spec)
            if (spec.command is None and not spec.argv) == (spec.executor is None):
                raise Refusal("a task needs exactly one of a command and an executor")
            charges, left = self._charges_of(spec), self.left
            for charge in charges:
                left = _take(left, charge)
        except Refusal as refusal:
            self.outcomes.append(Rejection([spec], "task_invalid", str(refusal)))
        else:
            self._task_ids.add(spec.task_id)
            self._admit(spec, spec.executor, charges, left)

    def _add_group(self, group: LaunchGroup) -> Slices[None]:
        members: dict[str, TaskSpec] = {}
        charges: list[Resources] = []
        left = self.left
        try:
            for given in group.tasks:
                self._check(spec := replace(given, executor=group.executor))
                if spec.task_id in members:
                    raise Refusal("two tasks of the group have the same id")
                for charge in [spec.resources] if members else self._charges_of(spec):
                    left = _take(left, charge)
                    charges.append(charge)
                members[spec.task_id] = spec
                yield
        except Refusal as refusal:
            self.outcomes.append(Rejection(group.tasks, "task_group_invalid", str(refusal)))
            return
        if members:
            self._task_ids.update(members)
            self._admit(Group(list(members.values())), group.executor, charges, left)

    def _add_conversion(self, index: int, operation: Conversion) -> None:
        assert self._framework.peer is not None
        total = self._cluster.allocator.total_of(self._agent.id) if self.total is None else self.total
        try:
            if operation.id:
                self._check_operation_id(operation.id)
            consumed, converted = conversions.plan(operation, total, self._framework.peer.principal)
            if isinstance(operation, Reserve) and any(kind.role != self._role for kind in converted.others):
                raise Refusal(f"an offer to role {quote(self._role)} can only be reserved for that role")
            if consumed not in self.left:
                raise Refusal(f"{quote(str(consumed))} is not in what is left of the offer")
            if isinstance(operation, DestroyVolumes):
                self._check_destruction(consumed)
                self.destroyed += consumed
        except Refusal as refusal:
            self.outcomes.append(Skipped(index, operation.id, str(refusal)))
            return
        self.left = self.left - consumed + converted
        self.total = total - consumed + converted
        if operation.id:
            self._operation_ids.add(operation.id)
            self.outcomes.append(Converted(operation.id, converted))

    def _admit(
        self, outcome: Outcome, executor: Executor | None, charges: list[Resources], left: Resources
    ) -> None:
        self.outcomes.append(outcome)
        self.charges += charges
        self.left = left
        if executor:
            self._executors[executor.id] = executor

    def _charges_of(self, spec: TaskSpec) -> list[Resources]:
        if spec.executor is None or spec.executor.id in self._executors:
            return [spec.resources]
        return self._cluster.tasks.charges(self._framework.id, self._agent, spec)

    def _check(self, spec: TaskSpec) -> None:
        framework, agent_id = self._framework, self._agent.id
        if spec.defect:
            raise Refusal(spec.defect)
        checks.check_task(spec)
        if spec.gpus or spec.ports or spec.gang:
            raise Refusal("only pods have gpus, ports and gang: a task asks for these in its resources")
        if spec.task_id in framework.tasks or spec.task_id in self._task_ids:
            raise Refusal(f"duplicate task id {quote(spec.task_id)}")
        if len(framework.tasks) - framework.underway >= limits.UNACKNOWLEDGED_ENDINGS:
            raise Refusal(f"the limit of {limits.UNACKNOWLEDGED_ENDINGS} unacknowledged endings is reached")
        if spec.agent_id is not None and spec.agent_id != agent_id:
            raise Refusal(f"the task is for agent {quote(spec.agent_id)}, the offer {quote(agent_id)}")
        if not spec.resources:
            raise Refusal("the task uses no resources")
        if spec.executor:
            self._check_executor(spec.executor)

    def _check_executor(self, executor: Executor) -> None:
        running = self._cluster.tasks.executors.get((self._agent.id, self._framework.id, executor.id))
        other = running and (running.spec, running.role) != (executor, self._role)
        if other or self._executors.get(executor.id, executor) != executor:
            raise Refusal(f"executor {quote(executor.id)} already runs there, with another role or spec")

    def _check_operation_id(self, operation_id: str) -> None:
        check_id(operation_id, "operation id")
        if operation_id in self._framework.operations or operation_id in self._operation_ids:
            raise Refusal(f"duplicate operation id {quote(operation_id)}")
        if len(self._framework.operations) >= limits.LIST_ITEMS:
            raise Refusal(f"the limit of {limits.LIST_ITEMS} unacknowledged operations is reached")

    def _check_destruction(self, volumes: Resources) -> None:
        """A shared volume may be in use, or in other offers, while it is in this one."""
        conversions.check_unused(self._cluster, self._agent, volumes)
        if any(volumes - charge != volumes for charge in self.charges if charge.others):
            raise Refusal("a volume is in use by a task that this call launches")


def _take(left: Resources, charge: Resources) -> Resources:
    checks.check_launchable(charge)
    if charge not in left:
        raise Refusal(f"the task uses {quote(str(charge))}, but only {quote(str(left))} is on offer")
    # Any number of tasks may use a shared volume.
    return left - (charge.where(lambda kind: not kind.shared) if charge.others else charge)
