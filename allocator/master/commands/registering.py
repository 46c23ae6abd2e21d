"""Agents arriving and returning."""

from apportion.allocator.master import offers
from apportion.allocator.master.access import Peer
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.commands import adopting, agents, checks
from apportion.allocator.master.records import Agent, Task, TaskKey
from apportion.allocator.master.slices import Locked, Slices
from apportion.allocator.master.state.runs import is_another_run, unlabelled
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.agents import (
    PODS,
    AgentRemoved,
    AgentTask,
    RegisterAgents,
    Registration,
)
from apportion.proto.messages.tasks import UNDERWAY
from apportion.proto.names import check_id, check_role

_MOST_TASKS_AT_ONCE = 500


def register(cluster: Cluster, peer: Peer, command: RegisterAgents) -> Slices[None]:
    with cluster.agents.arrivals.arriving() as number:
        yield from _check_all(cluster, peer, command)
        for registration in command.registrations:
            yield from _admit(cluster, peer, registration, number)
            yield
    count = len(command.registrations)
    cluster.note("agents registered", count=count, peer=peer.name, total=len(cluster.agents))


def _check_all(cluster: Cluster, peer: Peer, command: RegisterAgents) -> Slices[None]:
    seen: set[str] = set()
    for registration in command.registrations:
        checks.check_agent(registration.agent)
        if registration.tasks:
            yield from _check_tasks(registration)
        _check_claim(cluster, peer, registration)
        if registration.agent.id in seen:
            raise Refusal(f"duplicate agent id {quote(registration.agent.id)} in one message", "conflict")
        seen.add(registration.agent.id)
        yield


def _check_tasks(registration: Registration) -> Slices[None]:
    keys: set[TaskKey] = set()
    for brought in registration.tasks:
        spec, run, owner = unlabelled(brought.task)
        if run or owner:
            check_id(run + owner, "the run and owner of a task")
        if brought.framework_id != PODS:
            check_id(brought.framework_id, "framework id")
            checks.check_task(spec)
        check_role(brought.role)
        if brought.state == "unreachable":
            raise Refusal(f"agent {quote(registration.agent.id)} cannot call its own task unreachable")
        if (key := _key(brought)) in keys:
            raise Refusal(f"duplicate task id on agent {quote(registration.agent.id)}", "conflict")
        keys.add(key)
        yield


def _check_claim(cluster: Cluster, peer: Peer, registration: Registration) -> None:
    """Whether this peer may register this id, with these resources."""
    spec = registration.agent
    if (known := cluster.agents.by_id.get(spec.id)) is not None:
        peer.principal.check_owns(known.principal, f"agent {quote(spec.id)}")
        if known.peer is not None and not registration.returning:
            raise Refusal(f"duplicate agent id {quote(spec.id)}: that agent is connected", "conflict")
        checks.check_same_sort(known.spec, spec)
        cluster.agents.record_of(known).total_with(spec.resources)
    elif (departed := cluster.absentees.departed.get(spec.id)) is not None:
        peer.principal.check_owns(departed.principal, f"agent {quote(spec.id)}")
        departed.total_with(spec.resources)


def _admit(cluster: Cluster, peer: Peer, registration: Registration, number: int) -> Slices[None]:
    spec, absentees = registration.agent, cluster.absentees
    peer.simulates |= registration.simulated
    if registration.tasks:
        yield from adopting.evict_impostors(cluster, registration.tasks)
    few = registration.tasks[:_MOST_TASKS_AT_ONCE]
    while ((known := cluster.agents.by_id.get(spec.id)) and known.locked) or (
        few and adopting.must_wait(cluster, few)
    ):
        yield
    try:
        _check_claim(cluster, peer, registration)
    except Refusal as refusal:  # Another peer took the id between two slices.
        cluster.send(peer, AgentRemoved(spec.id, str(refusal)))
        return
    if not cluster.agents.arrivals.take(spec.id, number):
        cluster.send(peer, _displaced(spec.id))
    elif spec.id in absentees.gone:
        cluster.send(peer, AgentRemoved(spec.id, f"agent {spec.id} was marked gone, and needs a new id"))
    elif registration.simulated and spec.id in absentees.partitioned:
        absentees.partition(spec.id, peer)
    elif cluster.machines.is_down(spec) and known is None:
        cluster.send(peer, AgentRemoved(spec.id, f"agent {spec.id} is down for maintenance"))
    else:
        absentees.heal(spec.id)
        if known is not None:
            yield from _return(cluster, peer, known, registration)
        elif registration.tasks or spec.id in absentees.unreachable or spec.id in absentees.departed:
            yield from _arrive_with_past(cluster, peer, registration)
        else:
            cluster.agents.add(_newcomer(cluster, peer, registration, active=True), spec.resources)


def _newcomer(cluster: Cluster, peer: Peer, registration: Registration, active: bool) -> Agent:
    spec = registration.agent
    info = cluster.machines.describe(spec)
    manner = registration.simulated, active, registration.wants_runs
    return Agent(spec.id, spec, info, peer.principal.name, cluster.now, peer, *manner)


def _arrive_with_past(cluster: Cluster, peer: Peer, registration: Registration) -> Slices[None]:
    """An agent that is not in the cluster, but has tasks or has been here before."""
    spec, at_once = registration.agent, len(registration.tasks) <= _MOST_TASKS_AT_ONCE
    record, former = cluster.absentees.take_departed(spec.id), cluster.absentees.take_unreachable(spec.id)
    agent = _newcomer(cluster, peer, registration, active=at_once and not (record and record.deactivated))
    if record is not None:
        record.apply_to(agent)
    total = record.total_with(spec.resources) if record else spec.resources
    adopted = registration.tasks if at_once else ()
    uses = [use for each in adopted for use in adopting.adopt(cluster, agent, each, registration.returning)]
    cluster.agents.add(agent, total, uses)
    with Locked(agent):
        if not at_once:
            yield from adopting.adopt_all(cluster, agent, registration.tasks, registration.returning)
        yield from adopting.adopt_pods(cluster, agent, registration.tasks, in_slices=not at_once)
        adopting.infer_conversions(cluster, agent)
        agents.review_activity(cluster, agent)
        for task in list(former.tasks.values()) if former else ():
            _lose_missing(cluster, task)
            yield
        if agent.drain:
            yield from agents.continue_drain(cluster, agent)


def _return(cluster: Cluster, peer: Peer, agent: Agent, registration: Registration) -> Slices[None]:
    if agent.peer not in (None, peer):
        cluster.send(agent.peer, _displaced(agent.id))
    agents.change(cluster, agent, registration.agent)
    cluster.agents.connect(agent, peer, registration)
    with Locked(agent):
        unknown = {_key(brought): brought for brought in registration.tasks}
        unsent = yield from _compare_tasks(cluster, agent, unknown, registration.returning)
        yield from adopting.adopt_all(cluster, agent, unknown.values(), registration.returning)
        yield from adopting.adopt_pods(cluster, agent, unknown.values(), in_slices=True)
        if unknown and unsent and cluster.allocator.overused_on(agent.id):  # As after a backup is restored.
            while unsent:
                _lose_missing(cluster, unsent.pop())
                yield
        if unknown:
            offers.rescind_on(cluster, agent)  # They stand if its old connection was never seen to end.
            adopting.infer_conversions(cluster, agent)
        # These orders were lost with the connection. They go last, after those that make room for them.
        for task in unsent:
            if task.underway and task.kill_reason is None:
                cluster.tasks.send(task)
            else:
                _lose_missing(cluster, task)
            yield
        agents.review_activity(cluster, agent)
        cluster.agents.stop_awaiting(agent)
        if agent.drain:
            yield from agents.continue_drain(cluster, agent)


def _compare_tasks(
    cluster: Cluster, agent: Agent, brought_by_key: dict[TaskKey, AgentTask], returning: bool
) -> Slices[list[Task]]:
    """Take the tasks that the master knows out of `brought_by_key`. Returns those that never arrived."""
    unsent = []
    for key, task in list(agent.tasks.items()):
        brought = brought_by_key.pop(key, None)
        if agent.tasks.get(key) is not task:  # It was forgotten meanwhile, perhaps with its gang.
            continue
        if brought and (is_another_run(brought, task) or (brought.state in UNDERWAY and not task.underway)):
            cluster.tasks.dismiss(agent, *key)
            brought = None
        if brought is not None:
            cluster.tasks.progress(task, brought)
            if task.kill_reason is not None:
                cluster.tasks.stop(task, task.kill_reason, task.grace_seconds)
        elif task.state == "staging" and returning:
            unsent.append(task)
        else:
            _lose_missing(cluster, task)
        yield
    return unsent


def _displaced(agent_id: str) -> AgentRemoved:
    return AgentRemoved(agent_id, f"agent {agent_id} registered again elsewhere")


def _lose_missing(cluster: Cluster, task: Task) -> None:
    cluster.tasks.lose(task, "gone", "agent_restarted", "the agent came back without the task")


def _key(brought: AgentTask) -> TaskKey:
    return brought.framework_id, brought.task.task_id
