"""Accepting offers: each operation is tried against what the earlier ones left."""

from msgspec.structs import replace

from apportion.allocator.master import agents, checks, conversions, offers, tasks, updates
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.records import Framework, Task
from apportion.proto import limits
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.frameworks import Accept, OperationFailed
from apportion.proto.messages.offers import Offer
from apportion.proto.messages.operations import Conversion, DestroyVolumes, Launch, LaunchGroup, Reserve
from apportion.proto.messages.tasks import Executor, TaskSpec, TaskState
from apportion.proto.resources import Resources


def accept(cluster: Cluster, framework: Framework, command: Accept) -> None:
    seconds = offers.checked_refusal(command.refuse_seconds)
    accepted = offers.live(cluster, framework.id, command.offer_ids)
    if problem := _problem_with(accepted, command.offer_ids):
        if accepted:
            cluster.allocator.decline(accepted)
        for index, operation in enumerate(command.operations):
            if isinstance(operation, Launch | LaunchGroup):
                _reject(cluster, framework, operation.tasks, "dropped", "invalid_offers", problem)
            else:
                cluster.send(framework.peer, OperationFailed(framework.id, index, problem))
        return

    acceptance = _Acceptance(cluster, framework, accepted)
    for index, operation in enumerate(command.operations):
        if isinstance(operation, Launch):
            for spec in operation.tasks:
                acceptance.launch(spec)
        elif isinstance(operation, LaunchGroup):
            acceptance.launch_group(operation)
        else:
            acceptance.convert(index, operation)
    cluster.allocator.accept(accepted, acceptance.converted, acceptance.launched, seconds)
    cluster.counters["accepted"] += len(accepted)
    if acceptance.converted:
        agents.save(cluster, acceptance.agent)


def _problem_with(accepted: list[Offer], offer_ids: list[int]) -> str | None:
    if not offer_ids:
        return "no offers were named"
    if len(accepted) < len(offer_ids):
        stale = set(offer_ids).difference(offer.id for offer in accepted)
        return f"offer {min(stale)} is no longer valid" if stale else "an offer was named twice"
    if len({(offer.role, offer.agent.id) for offer in accepted}) > 1:
        return "offers that are accepted together must share a role and an agent"
    return None


def _reject(
    cluster: Cluster, framework: Framework, specs: list[TaskSpec], state: TaskState, reason: str, message: str
) -> None:
    for spec in specs:
        cluster.task_states[state] += 1
        updates.tell(cluster, framework, spec.task_id, state, reason, message, spec.agent_id)


class _Acceptance:
    def __init__(self, cluster: Cluster, framework: Framework, accepted: list[Offer]) -> None:
        self._cluster = cluster
        self._framework = framework
        self._accepted = accepted
        self._role = accepted[0].role
        self._left = Resources.total(offer.resources for offer in accepted)
        self.agent = cluster.agents[accepted[0].agent.id]
        self._total = cluster.allocator.total_of(self.agent.id)
        self.converted: list[tuple[Resources, Resources]] = []
        self.launched: list[Resources] = []

    def launch(self, spec: TaskSpec) -> None:
        try:
            self._check(spec)
            if (spec.command is None) == (spec.executor is None):
                raise Refusal("a task needs exactly one of a command and an executor")
            charges = tasks.charges(self._cluster, self._framework.id, self.agent, spec)
            self._take(charges)
        except Refusal as refusal:
            _reject(self._cluster, self._framework, [spec], "error", "task_invalid", str(refusal))
        else:
            self._start(spec)

    def launch_group(self, group: LaunchGroup) -> None:
        specs = [replace(spec, executor=group.executor) for spec in group.tasks]
        if not specs:
            return
        try:
            for spec in specs:
                self._check(spec)
            if len({spec.task_id for spec in specs}) < len(specs):
                raise Refusal("two tasks of the group have the same id")
            charges = tasks.charges(self._cluster, self._framework.id, self.agent, specs[0])
            self._take(charges + [spec.resources for spec in specs[1:]])
        except Refusal as refusal:
            _reject(self._cluster, self._framework, specs, "error", "task_group_invalid", str(refusal))
        else:
            members = [self._start(spec) for spec in specs]
            for task in members:
                task.group = members

    def convert(self, index: int, operation: Conversion) -> None:
        peer = self._framework.peer
        assert peer is not None
        try:
            consumed, converted = conversions.plan(operation, self._total, peer.principal)
            if isinstance(operation, Reserve) and any(kind.role != self._role for kind in converted.others):
                raise Refusal(f"an offer to role {quote(self._role)} can only be reserved for that role")
            if consumed not in self._left:
                raise Refusal(f"{quote(str(consumed))} is not in what is left of the offer")
            if isinstance(operation, DestroyVolumes):
                self._clear_for_destruction(consumed)
        except Refusal as refusal:
            self._cluster.send(peer, OperationFailed(self._framework.id, index, str(refusal)))
        else:
            self._left = self._left - consumed + converted
            self._total = self._total - consumed + converted
            self.converted.append((consumed, converted))

    def _clear_for_destruction(self, volumes: Resources) -> None:
        """A shared volume may be in use, or in other offers, while it is in this one."""
        conversions.check_unused(self._cluster, self.agent, volumes)
        if any(volumes - charge != volumes for charge in self.launched):
            raise Refusal("a volume is in use by a task that this call launches")
        ours = {offer.id for offer in self._accepted}
        others = (offer for offer in self._cluster.allocator.offers_on(self.agent.id) if offer.id not in ours)
        offers.rescind(self._cluster, (offer for offer in others if volumes - offer.resources != volumes))

    def _check(self, spec: TaskSpec) -> None:
        if spec.defect:
            raise Refusal(spec.defect)
        checks.check_task(spec)
        if spec.task_id in self._framework.tasks:
            raise Refusal(f"duplicate task id {quote(spec.task_id)}")
        if len(self._framework.tasks) - self._framework.underway >= limits.UNACKNOWLEDGED_ENDINGS:
            raise Refusal(f"the limit of {limits.UNACKNOWLEDGED_ENDINGS} unacknowledged endings is reached")
        if spec.agent_id not in (None, self.agent.id):
            raise Refusal(f"the task is for agent {quote(spec.agent_id)}, the offer {quote(self.agent.id)}")
        if not spec.resources:
            raise Refusal("the task uses no resources")
        if spec.executor:
            self._check_executor(spec.executor)

    def _check_executor(self, executor: Executor) -> None:
        running = self._cluster.executors.get((self.agent.id, self._framework.id, executor.id))
        if running and (running.spec, running.role) != (executor, self._role):
            raise Refusal(f"executor {quote(executor.id)} already runs there, with another role or spec")

    def _take(self, charges: list[Resources]) -> None:
        left = self._left
        for charge in charges:
            checks.check_launchable(charge)
            if charge not in left:
                raise Refusal(f"the task uses {quote(str(charge))}, but only {quote(str(left))} is on offer")
            # Any number of tasks may use a shared volume.
            left -= charge.where(lambda kind: not kind.shared) if charge.others else charge
        self._left = left
        self.launched += charges

    def _start(self, spec: TaskSpec) -> Task:
        task = tasks.track(self._cluster, self._framework.id, self._role, self.agent, spec)
        tasks.run(self._cluster, task)
        return task
