"""Learning of tasks, and of their frameworks and owners, from the agents that bring them."""

from collections.abc import Iterable

from msgspec.structs import replace

from apportion.allocator.master import offers
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.commands import frameworks
from apportion.allocator.master.records import Agent, Framework
from apportion.allocator.master.slices import Slices
from apportion.allocator.master.state.agents import Use
from apportion.allocator.master.state.runs import is_later, unlabelled
from apportion.proto.messages.agents import PODS, AgentTask
from apportion.proto.messages.frameworks import FrameworkSpec
from apportion.proto.messages.tasks import OWNER_LABEL, UNDERWAY
from apportion.proto.resources import NOTHING, Disk, Kind, Resources


def evict_impostors(cluster: Cluster, tasks: Iterable[AgentTask]) -> Slices[None]:
    """Anyone can subscribe with an id that the master has forgotten. Its tasks say whose it really is."""
    for brought in tasks:
        owner = (brought.task.labels or {}).get(OWNER_LABEL, "")
        framework = cluster.frameworks.by_id.get(brought.framework_id)
        if framework is not None and framework.unproven and _is_anothers(framework, owner):
            while framework.locked:
                yield
            if framework.unproven and not framework.removed:
                why = "its id belongs to another principal, whose tasks have come back"
                yield from frameworks.remove(cluster, framework, "removed", why, retire_id=False)
        yield


def must_wait(cluster: Cluster, tasks: Iterable[AgentTask]) -> bool:
    known = (cluster.frameworks.by_id.get(brought.framework_id) for brought in tasks)
    return any(framework and framework.locked and not framework.removed for framework in known)


def adopt(cluster: Cluster, agent: Agent, brought: AgentTask, returning: bool) -> list[Use]:
    """Learn of a framework's task, or have the agent drop it. Returns what to charge for it."""
    if brought.framework_id == PODS:
        return []
    spec, run, owner = unlabelled(brought.task)
    framework = _framework_of(cluster, brought.framework_id, owner)
    known = framework.tasks.get(spec.task_id) if framework else None
    if framework is None or (known is not None and not is_later(run, known.run)):
        cluster.tasks.dismiss(agent, brought.framework_id, spec.task_id)
        return []
    if known is not None:
        cluster.tasks.abandon(known)
    was_unreachable, underway = spec.task_id in framework.unreachable, brought.state in UNDERWAY
    charges = cluster.tasks.charges(framework.id, agent, spec) if underway else []
    task = cluster.tasks.track(framework.id, brought.role, agent, spec, brought.state, owner, run or None)
    if not underway or was_unreachable or (returning and brought.state != "staging"):
        cluster.tasks.announce(task, brought)
    return [(framework.id, brought.role, charge) for charge in charges]


def adopt_all(cluster: Cluster, agent: Agent, tasks: Iterable[AgentTask], returning: bool) -> Slices[None]:
    """For an agent that is in the books already."""
    for brought in tasks:
        while must_wait(cluster, [brought]):
            yield
        for framework_id, role, resources in adopt(cluster, agent, brought, returning):
            cluster.allocator.use(framework_id, role, agent.id, resources)
        yield


def adopt_pods(cluster: Cluster, agent: Agent, tasks: Iterable[AgentTask], in_slices: bool) -> Slices[None]:
    for brought in tasks:
        if brought.framework_id == PODS:
            spec, run, owner = unlabelled(brought.task)
            cluster.pods.adopt(agent, replace(brought, task=spec), run, owner)
            if in_slices:
                yield


def infer_conversions(cluster: Cluster, agent: Agent) -> None:
    """Tasks may hold reservations and volumes that no store remembers. Left out, they would count as free.

    After a backup is restored, the store may also remember some that were undone since.
    """
    if not (overused := cluster.allocator.overused_on(agent.id)):
        return
    before, used = cluster.allocator.total_of(agent.id), cluster.allocator.used_on(agent.id)
    total = before
    for kind, amount in overused.entries():
        origin, undone = _as_registered(kind), total
        held, source = Resources.of([(kind, amount)]), Resources.of([(origin, amount)])
        needed = used.where(origin.__eq__) + (NOTHING if kind == origin else source)
        for other, free in sorted((total - used).others.items(), key=lambda entry: entry[0].indivisible):
            if needed not in undone and other != origin == _as_registered(other):
                undone = undone - Resources.of([(other, free)]) + Resources.of([(origin, free)])
        if needed in undone:
            total = undone - source + held
    if total != before:
        offers.rescind_on(cluster, agent)
        cluster.agents.change(agent, agent.spec, agent.info, total)


def _framework_of(cluster: Cluster, framework_id: str, owner: str) -> Framework | None:
    """None if the task cannot be its own. One that has not subscribed since the start is listed as away."""
    framework = cluster.frameworks.by_id.get(framework_id)
    if framework is None:
        if framework_id in cluster.frameworks.removed:
            return None
        return cluster.frameworks.add(framework_id, FrameworkSpec(roles=()), owner)
    if framework.removed or _is_anothers(framework, owner):
        return None
    if owner:
        cluster.frameworks.prove(framework, owner)
    return framework


def _is_anothers(framework: Framework, owner: str) -> bool:
    return bool(owner and framework.principal) and owner != framework.principal


def _as_registered(kind: Kind) -> Kind:
    static = tuple(level for level in kind.reservations if not level.dynamic)
    disk = Disk(*kind.disk[:2]) if kind.disk and kind.disk.source else None
    return kind._replace(reservations=static, disk=disk, shared=False)
