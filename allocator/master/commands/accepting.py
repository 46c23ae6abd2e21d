"""Accepting offers: the operations are planned, then charged in the books, then carried out."""

from apportion.allocator.master import offers
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.commands import conversions
from apportion.allocator.master.commands.planning import Converted, Group, Outcome, Plan, Rejection, Skipped
from apportion.allocator.master.records import Agent, Framework, Task
from apportion.allocator.master.slices import Locked, Slices, chunks
from apportion.proto.messages.frameworks import Accept, OperationFailed, OperationUpdate
from apportion.proto.messages.offers import Offer
from apportion.proto.messages.operations import Launch, LaunchGroup, Operation
from apportion.proto.messages.tasks import TaskSpec
from apportion.proto.resources import Resources

_MOST_CHARGES_AT_ONCE = 100


def accept(cluster: Cluster, framework: Framework, command: Accept) -> Slices[None]:
    seconds = offers.checked_refusal(command.refuse_seconds)
    while True:
        accepted = offers.live(cluster, framework.id, command.offer_ids)
        if problem := _problem_with(accepted, command.offer_ids):
            yield from _drop_all(cluster, framework, accepted, command.operations, problem)
            return
        agent, role = cluster.agents.by_id[accepted[0].agent.id], accepted[0].role
        if agent.locked or framework.locked:
            yield
            continue
        with Locked(agent, framework):
            plan = Plan(cluster, framework, agent, role, _total_of(accepted))
            yield from plan.add(command.operations)
            outstanding = cluster.allocator.offers_of(framework.id)
            if not all(map(outstanding.__contains__, command.offer_ids)):  # Rescinded between two slices.
                continue
            _charge(cluster, agent, accepted, plan, seconds)
            if len(plan.charges) > _MOST_CHARGES_AT_ONCE:
                yield from _charge_shared_volumes(cluster, accepted[0], plan.charges)
            for outcome in plan.outcomes:
                if type(outcome) is TaskSpec:
                    _start(cluster, framework, agent, role, outcome)
                else:
                    yield from _carry_out(cluster, framework, agent, role, outcome)
                yield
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


def _total_of(accepted: list[Offer]) -> Resources:
    return (
        accepted[0].resources if len(accepted) == 1 else Resources.total(each.resources for each in accepted)
    )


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
            _tell_skipped(cluster, framework, Skipped(index, operation.id, problem))
            yield


def _charge(cluster: Cluster, agent: Agent, accepted: list[Offer], plan: Plan, seconds: float) -> None:
    """Very many tasks are charged as their sum."""
    if plan.destroyed:
        ours, volumes = {offer.id for offer in accepted}, plan.destroyed
        others = [offer for offer in cluster.allocator.offers_on(agent.id) if offer.id not in ours]
        offers.rescind(cluster, [offer for offer in others if volumes - offer.resources != volumes])
    net = (
        None if plan.total is None else conversions.between(cluster.allocator.total_of(agent.id), plan.total)
    )
    charges = plan.charges
    if len(plan.charges) > _MOST_CHARGES_AT_ONCE:
        lump = (_total_of(accepted) - net[0] + net[1] if net else _total_of(accepted)) - plan.left
        charges = [lump] if lump else []
    cluster.allocator.accept(accepted, [net] if net else (), charges, seconds)
    cluster.counters["accepted"] += len(accepted)
    if net:
        cluster.agents.save(agent)


def _charge_shared_volumes(cluster: Cluster, offer: Offer, charges: list[Resources]) -> Slices[None]:
    """The books count each task that uses one, which a sum cannot tell them."""
    for charge in charges:
        if charge.footprint().shared:
            cluster.allocator.use(
                offer.framework_id, offer.role, offer.agent.id, charge.where(lambda kind: kind.shared)
            )
        yield


def _carry_out(
    cluster: Cluster, framework: Framework, agent: Agent, role: str, outcome: Outcome
) -> Slices[None]:
    match outcome:
        case Group(specs):
            members: list[Task] = []
            for spec in specs:
                cluster.tasks.join_group(_start(cluster, framework, agent, role, spec), members)
                yield
        case Rejection(specs, reason, message):
            for spec in specs:
                cluster.tasks.reject(framework, spec, "error", reason, message)
                yield
        case Converted(operation_id, resources):
            update = OperationUpdate(
                framework.id, operation_id, "finished", agent.id, cluster.new_uuid(), "", resources
            )
            cluster.updates.send_operation(framework, update)
        case Skipped():
            _tell_skipped(cluster, framework, outcome)


def _start(cluster: Cluster, framework: Framework, agent: Agent, role: str, spec: TaskSpec) -> Task:
    task = cluster.tasks.track(framework.id, role, agent, spec, "staging", framework.principal)
    cluster.tasks.send(task)
    return task


def _tell_skipped(cluster: Cluster, framework: Framework, skipped: Skipped) -> None:
    if skipped.operation_id:
        update = OperationUpdate(framework.id, skipped.operation_id, "error", message=skipped.message)
        cluster.updates.send_operation(framework, update)
    else:
        cluster.send(framework.peer, OperationFailed(framework.id, skipped.index, skipped.message))
