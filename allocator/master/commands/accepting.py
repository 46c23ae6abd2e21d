"""Accepting offers: each operation is tried against what the earlier ones left, and then all are applied."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from apportion.allocator.master import offers
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.commands import checks, conversions
from apportion.allocator.master.records import Agent, Framework, Task
from apportion.allocator.master.slices import Locked, Slices, chunks
from apportion.proto import limits
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.frameworks import Accept, OperationFailed, OperationUpdate
from apportion.proto.messages.offers import Offer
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
from apportion.proto.resources import Resources

_MOST_CHARGES_AT_ONCE = 100


def accept(cluster: Cluster, framework: Framework, command: Accept) -> Slices[None]:
    seconds = offers.checked_refusal(command.refuse_seconds)
    while True:
        accepted = offers.live(cluster, framework.id, command.offer_ids)
        problem = _problem_with(accepted, command.offer_ids)
        if problem:
            yield from _drop_all(cluster, framework, accepted, command.operations, problem)
            return
        agent = cluster.agents.by_id[accepted[0].agent.id]
        if agent.locked or framework.locked:
            yield
            continue
        with Locked(agent, framework):
            acceptance = _Acceptance(cluster, framework, agent, accepted)
            yield from acceptance.plan(command.operations)
            outstanding = cluster.allocator.offers_of(framework.id)
            if all(offer.id in outstanding for offer in accepted):  # One may be rescinded between slices.
                yield from acceptance.apply(seconds)
                return


def _problem_with(accepted: list[Offer], offer_ids: list[int]) -> str | None:
    if not offer_ids:
        return "no offers were named"
    if len(accepted) < len(offer_ids):
        stale = set(offer_ids).difference(offer.id for offer in accepted)
        return f"offer {min(stale)} is no longer valid" if stale else "an offer was named twice"
    if len(accepted) > 1 and len({(offer.role, offer.agent.id) for offer in accepted}) > 1:
        return "offers that are accepted together must share a role and an agent"
    return None


def _drop_all(
    cluster: Cluster, framework: Framework, valid: list[Offer], operations: list[Operation], problem: str
) -> Slices[None]:
    for chunk in chunks([offer.id for offer in valid]):
        if not framework.removed:
            cluster.allocator.decline(offers.live(cluster, framework.id, chunk))
        yield
    for index, operation in enumerate(operations):
        if isinstance(operation, Launch | LaunchGroup):
            for spec in operation.tasks:
                cluster.tasks.reject(framework, spec, "dropped", "invalid_offers", problem)
                yield
        else:
            _fail_conversion(cluster, framework, index, operation, problem)
            yield


def _fail_conversion(
    cluster: Cluster, framework: Framework, index: int, operation: Conversion, why: str
) -> None:
    if operation.id:
        cluster.updates.send_operation(
            framework, OperationUpdate(framework.id, operation.id, "error", message=why)
        )
    else:
        cluster.send(framework.peer, OperationFailed(framework.id, index, why))


class _Acceptance:
    """Planning changes nothing. The agent and the framework stay locked until the plan has been applied."""

    def __init__(self, cluster: Cluster, framework: Framework, agent: Agent, accepted: list[Offer]) -> None:
        self._cluster = cluster
        self._framework = framework
        self._agent = agent
        self._accepted = accepted
        self._role = accepted[0].role
        self._left = Resources.total([offer.resources for offer in accepted])
        self._total: Resources | None = None
        """The agent's, once a conversion has changed it."""
        self._launched: list[Resources] = []
        self._destroyed: list[Resources] = []
        self._task_ids: set[str] = set()
        self._operation_ids: set[str] = set()
        self._executors: dict[str, Executor] = {}
        self._steps: list[Callable[[], object]] = []

    def plan(self, operations: list[Operation]) -> Slices[None]:
        for index, operation in enumerate(operations):
            if isinstance(operation, Launch):
                for spec in operation.tasks:
                    self._plan_task(spec)
                    yield
            elif isinstance(operation, LaunchGroup):
                yield from self._plan_group(operation)
            else:
                self._plan_conversion(index, operation)
                yield

    def apply(self, refuse_seconds: float) -> Slices[None]:
        cluster = self._cluster
        if self._destroyed:
            self._rescind_sharers(Resources.total(self._destroyed))
        net = (
            None
            if self._total is None
            else conversions.between(cluster.allocator.total_of(self._agent.id), self._total)
        )
        at_once = len(self._launched) <= _MOST_CHARGES_AT_ONCE
        launched = self._launched if at_once else [self._all_taken(net)]
        cluster.allocator.accept(self._accepted, [net] if net else (), launched, refuse_seconds)
        cluster.counters["accepted"] += len(self._accepted)
        if net:
            cluster.agents.save(self._agent)
        if not at_once:
            yield from self._itemize(launched[0])
        for step in self._steps:
            step()
            yield

    def _all_taken(self, net: tuple[Resources, Resources] | None) -> Resources:
        offered = Resources.total([offer.resources for offer in self._accepted])
        return (offered - net[0] + net[1] if net else offered) - self._left

    def _itemize(self, lump: Resources) -> Slices[None]:
        """Very many tasks are charged as one lump, which is then exchanged for theirs a few at a time."""
        allocator, holder = self._cluster.allocator, (self._framework.id, self._role, self._agent.id)
        for charges in chunks(self._launched, _MOST_CHARGES_AT_ONCE):
            if lump:
                allocator.finish(*holder, lump)
            for charge in charges:
                allocator.use(*holder, charge)
            if lump := lump - Resources.total(charges):
                allocator.use(*holder, lump)
            yield

    def _plan_task(self, spec: TaskSpec) -> None:
        try:
            self._check(spec)
            if (spec.command is None and not spec.argv) == (spec.executor is None):
                raise Refusal("a task needs exactly one of a command and an executor")
            charges = self._charges(spec)
            left = self._left
            for charge in charges:
                left = _take(left, charge)
        except Refusal as refusal:
            self._reject([spec], "task_invalid", refusal)
        else:
            self._admit([spec], charges, left)
            self._steps.append(partial(self._start, spec))

    def _plan_group(self, group: LaunchGroup) -> Slices[None]:
        specs = [replace(spec, executor=group.executor) for spec in group.tasks]
        if not specs:
            return
        charges, left = self._charges(specs[0]) + [spec.resources for spec in specs[1:]], self._left
        try:
            for spec in specs:
                self._check(spec)
                yield
            if len({spec.task_id for spec in specs}) < len(specs):
                raise Refusal("two tasks of the group have the same id")
            for charge in charges:
                left = _take(left, charge)
                yield
        except Refusal as refusal:
            self._reject(specs, "task_group_invalid", refusal)
        else:
            self._admit(specs, charges, left)
            members: list[Task] = []
            self._steps += (partial(self._start, spec, members) for spec in specs)

    def _plan_conversion(self, index: int, operation: Conversion) -> None:
        cluster, framework = self._cluster, self._framework
        assert framework.peer is not None
        total = cluster.allocator.total_of(self._agent.id) if self._total is None else self._total
        try:
            if operation.id:
                self._check_operation_id(operation.id)
            consumed, converted = conversions.plan(operation, total, framework.peer.principal)
            if isinstance(operation, Reserve) and any(kind.role != self._role for kind in converted.others):
                raise Refusal(f"an offer to role {quote(self._role)} can only be reserved for that role")
            if consumed not in self._left:
                raise Refusal(f"{quote(str(consumed))} is not in what is left of the offer")
            if isinstance(operation, DestroyVolumes):
                self._check_destruction(consumed)
        except Refusal as refusal:
            self._steps.append(partial(_fail_conversion, cluster, framework, index, operation, str(refusal)))
            return
        self._left = self._left - consumed + converted
        self._total = total - consumed + converted
        if operation.id:
            self._operation_ids.add(operation.id)
            uuid = cluster.new_uuid()
            update = OperationUpdate(
                framework.id, operation.id, "finished", self._agent.id, uuid, "", converted
            )
            self._steps.append(partial(cluster.updates.send_operation, framework, update))

    def _check_operation_id(self, operation_id: str) -> None:
        check_id(operation_id, "operation id")
        if operation_id in self._framework.operations or operation_id in self._operation_ids:
            raise Refusal(f"duplicate operation id {quote(operation_id)}")
        if len(self._framework.operations) >= limits.LIST_ITEMS:
            raise Refusal(f"the limit of {limits.LIST_ITEMS} unacknowledged operations is reached")

    def _check_destruction(self, volumes: Resources) -> None:
        """A shared volume may be in use, or in other offers, while it is in this one."""
        conversions.check_unused(self._cluster, self._agent, volumes)
        if any(volumes - charge != volumes for charge in self._launched if charge.others):
            raise Refusal("a volume is in use by a task that this call launches")
        self._destroyed.append(volumes)

    def _rescind_sharers(self, volumes: Resources) -> None:
        ours = {offer.id for offer in self._accepted}
        others = [
            offer for offer in self._cluster.allocator.offers_on(self._agent.id) if offer.id not in ours
        ]
        offers.rescind(self._cluster, [offer for offer in others if volumes - offer.resources != volumes])

    def _check(self, spec: TaskSpec) -> None:
        framework, agent_id = self._framework, self._agent.id
        if spec.defect:
            raise Refusal(spec.defect)
        checks.check_task(spec)
        if spec.gpus or spec.ports or spec.gang:
            raise Refusal(
                "gpus, ports and gang are set by the master, for pods: a task asks in its resources"
            )
        if spec.task_id in framework.tasks or spec.task_id in self._task_ids:
            raise Refusal(f"duplicate task id {quote(spec.task_id)}")
        if len(framework.tasks) - framework.underway >= limits.UNACKNOWLEDGED_ENDINGS:
            raise Refusal(f"the limit of {limits.UNACKNOWLEDGED_ENDINGS} unacknowledged endings is reached")
        if spec.agent_id not in (None, agent_id):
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

    def _charges(self, spec: TaskSpec) -> list[Resources]:
        if spec.executor is None or spec.executor.id in self._executors:
            return [spec.resources]
        return self._cluster.tasks.charges(self._framework.id, self._agent, spec)

    def _admit(self, specs: Sequence[TaskSpec], charges: list[Resources], left: Resources) -> None:
        self._left = left
        self._launched += charges
        for spec in specs:
            self._task_ids.add(spec.task_id)
        if executor := specs[0].executor:
            self._executors[executor.id] = executor

    def _reject(self, specs: Sequence[TaskSpec], reason: str, refusal: Refusal) -> None:
        reject = partial(
            self._cluster.tasks.reject, self._framework, state="error", reason=reason, message=str(refusal)
        )
        self._steps += (partial(reject, spec) for spec in specs)

    def _start(self, spec: TaskSpec, group: list[Task] | None = None) -> None:
        tasks, framework = self._cluster.tasks, self._framework
        task = tasks.track(framework.id, self._role, self._agent, spec, "staging", framework.principal)
        if group is not None:
            tasks.join_group(task, group)
        tasks.send(task)


def _take(left: Resources, charge: Resources) -> Resources:
    checks.check_launchable(charge)
    if charge not in left:
        raise Refusal(f"the task uses {quote(str(charge))}, but only {quote(str(left))} is on offer")
    # Any number of tasks may use a shared volume.
    return left - (charge.where(lambda kind: not kind.shared) if charge.others else charge)
