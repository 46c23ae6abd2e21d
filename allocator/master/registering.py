"""Agents arriving and returning, and what the master learns from the tasks that they bring."""

from apportion.allocator.master import agents, checks, frameworks, tasks, updates
from apportion.allocator.master.access import Peer
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.records import Agent
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.agents import (
    PODS,
    AgentRemoved,
    AgentSpec,
    AgentTask,
    ForgetTask,
    RegisterAgents,
    Registration,
    UpdateAgent,
)
from apportion.proto.messages.frameworks import FrameworkSpec
from apportion.proto.messages.tasks import UNDERWAY
from apportion.proto.names import check_id, check_role
from apportion.proto.resources import Disk, Kind, Resources

_Use = tuple[str, str, Resources]


def register(cluster: Cluster, peer: Peer, command: RegisterAgents) -> None:
    seen: set[str] = set()
    for registration in command.registrations:
        _check(cluster, peer, registration)
        if registration.agent.id in seen:
            raise Refusal(f"duplicate agent id {quote(registration.agent.id)} in one message", "conflict")
        seen.add(registration.agent.id)
    for registration in command.registrations:
        spec = registration.agent
        if spec.id in cluster.agents:
            _return(cluster, peer, cluster.agents[spec.id], registration)
        elif cluster.down and _is_down(cluster, spec):
            cluster.send(peer, AgentRemoved(spec.id, f"agent {spec.id} is down for maintenance"))
        else:
            _arrive(cluster, peer, registration)
    cluster.note("agents registered", count=len(seen), peer=peer.name, total=len(cluster.agents))


def update(cluster: Cluster, peer: Peer, command: UpdateAgent) -> None:
    agent = agents.registered_on(cluster, peer, command.agent.id)
    checks.check_agent(command.agent)
    if _is_down(cluster, command.agent):
        raise Refusal(f"machine {quote(command.agent.hostname)} is down for maintenance", "conflict")
    agents.change(cluster, agent, command.agent)


def _is_down(cluster: Cluster, spec: AgentSpec) -> bool:
    return (spec.hostname or spec.id).lower() in cluster.down


def _check(cluster: Cluster, peer: Peer, registration: Registration) -> None:
    spec = registration.agent
    checks.check_agent(spec)
    if (known := cluster.agents.get(spec.id)) is not None:
        peer.principal.check_owns(known.principal, f"agent {quote(spec.id)}")
        if known.peer is not None and not registration.returning:
            raise Refusal(f"duplicate agent id {quote(spec.id)}: that agent is connected", "conflict")
        agents.total_of(agents.record_of(cluster, known), spec.resources)
    elif (departed := cluster.departed.get(spec.id)) is not None:
        peer.principal.check_owns(departed.principal, f"agent {quote(spec.id)}")
        agents.total_of(departed, spec.resources)
    for brought in registration.tasks:
        if brought.framework_id != PODS:
            check_id(brought.framework_id, "framework id")
            checks.check_task(brought.task)
        check_role(brought.role)
    if len(registration.tasks) > 1:
        keys = {(brought.framework_id, brought.task.task_id) for brought in registration.tasks}
        if len(keys) < len(registration.tasks):
            raise Refusal(f"duplicate task id on agent {quote(spec.id)}", "conflict")


def _arrive(cluster: Cluster, peer: Peer, registration: Registration) -> None:
    spec = registration.agent
    agent = Agent(spec, agents.describe(cluster, spec), peer.principal.name, cluster.now, peer)
    cluster.agents[spec.id] = agent
    peer.agent_ids.add(spec.id)
    uses = [use for brought in registration.tasks for use in _adopt(cluster, agent, brought, registration)]
    if spec.id in cluster.departed:
        total = agents.recall(cluster, agent, agents.forget_departed(cluster, spec.id))
    else:
        total = _total_implied(spec.resources, uses)
    cluster.allocator.add_agent(agent.info, total, uses, agent.active)
    agents.save(cluster, agent)
    cluster.pods.agent_changed(agent)
    if registration.tasks:
        _adopt_pods(cluster, agent, registration)
    if agent.drain:
        agents.continue_drain(cluster, agent)


def _return(cluster: Cluster, peer: Peer, agent: Agent, registration: Registration) -> None:
    if agent.peer not in (None, peer):
        cluster.send(agent.peer, AgentRemoved(agent.id, f"agent {agent.id} registered again elsewhere"))
    if peer.principal.name and not agent.principal:
        agent.principal = peer.principal.name
        agents.save(cluster, agent)
    agents.change(cluster, agent, registration.agent)
    agents.connect(cluster, agent, peer)

    brought_by_key = {(brought.framework_id, brought.task.task_id): brought for brought in registration.tasks}
    unsent = []
    for key, task in list(agent.tasks.items()):
        if key not in agent.tasks:  # It went with an earlier member of its gang.
            continue
        if key in brought_by_key:
            tasks.progress(cluster, task, brought_by_key.pop(key).state)
            if task.kill_reason is not None:
                tasks.stop(cluster, task, task.kill_reason)
        elif task.state == "staging" and registration.returning and task.kill_reason is None:
            unsent.append(task)
        else:
            tasks.lose(cluster, task, "gone", "agent_restarted", "the agent came back without the task")
    for brought in brought_by_key.values():
        for framework_id, role, resources in _adopt(cluster, agent, brought, registration):
            cluster.allocator.use(framework_id, role, agent.id, resources)
    _adopt_pods(cluster, agent, Registration(agent.spec, tuple(brought_by_key.values())))
    # These orders were lost with the connection. They go last, after those that make room for them.
    for task in unsent:
        if task.underway:
            tasks.run(cluster, task)
    agents.stop_awaiting(cluster, agent)
    if agent.drain:
        agents.continue_drain(cluster, agent)


def _adopt(cluster: Cluster, agent: Agent, brought: AgentTask, registration: Registration) -> list[_Use]:
    """Learn of a framework's task. Returns what to charge for it."""
    framework_id, spec = brought.framework_id, brought.task
    if framework_id == PODS:
        return []
    framework = cluster.frameworks.get(framework_id)
    if framework is None and framework_id not in cluster.removed_frameworks:
        framework = frameworks.add(cluster, framework_id, FrameworkSpec(roles=()), "", active=False)
    if framework is None or spec.task_id in framework.tasks:
        cluster.send(agent.peer, ForgetTask(agent.id, framework_id, spec.task_id))
        return []
    underway = brought.state in UNDERWAY
    charges = tasks.charges(cluster, framework_id, agent, spec) if underway else []
    task = tasks.track(cluster, framework_id, brought.role, agent, spec, brought.state)
    if not underway or (registration.returning and brought.state != "staging"):
        updates.enqueue(cluster, framework, task, "agent_reregistered")
    return [(framework_id, brought.role, charge) for charge in charges]


def _adopt_pods(cluster: Cluster, agent: Agent, registration: Registration) -> None:
    for brought in registration.tasks:
        if brought.framework_id == PODS:
            cluster.pods.adopt(agent, brought)


def _total_implied(total: Resources, uses: list[_Use]) -> Resources:
    """Tasks may hold reservations and volumes that no store remembers. Left out, they would count as free."""
    for _, _, resources in uses:
        for kind, amount in resources.others.items():
            if not kind.reservations or (kind.shared and kind in total.others):
                continue
            held, origin = Resources.of([(kind, amount)]), Resources.of([(_as_registered(kind), amount)])
            if origin != held and origin in total:
                total = total - origin + held
    return total


def _as_registered(kind: Kind) -> Kind:
    static = tuple(level for level in kind.reservations if not level.dynamic)
    disk = Disk(*kind.disk[:2]) if kind.disk and kind.disk.source else None
    return kind._replace(reservations=static, disk=disk, shared=False)
