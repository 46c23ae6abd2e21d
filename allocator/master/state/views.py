"""Records as operators see them."""

from typing import Literal

from msgspec.structs import replace

from apportion.allocator.core import Allocator
from apportion.allocator.master.records import Agent, Framework, Task
from apportion.proto.durations import SECOND, to_seconds
from apportion.proto.messages.queries import AgentView, FrameworkView, TaskView


def task_view(task: Task) -> TaskView:
    return TaskView(
        task.serial, task.framework_id, task.role, task.agent.id, task.spec, task.state,
        task.launched_at / SECOND, task.changed_at / SECOND,
        task.message, task.reason, task.exit_code, task.signal,
        task.principal, task.run, task.agent.spec.address,
    )  # fmt: skip


def framework_view(allocator: Allocator, framework: Framework) -> FrameworkView:
    share, used, offered, last_offer = allocator.framework_use(framework.id)
    return FrameworkView(
        id=framework.id,
        spec=replace(framework.spec, suppressed_roles=allocator.suppressed_roles(framework.id)),
        principal=framework.principal,
        connected=framework.peer is not None,
        subscribed_at=to_seconds(framework.subscribed_at),
        share=share,
        used=used,
        offered=offered,
        tasks=framework.underway,
        offers=len(allocator.offers_of(framework.id)),
        last_offer=last_offer,
        from_before=framework.from_before,
    )


def agent_view(allocator: Allocator, agent: Agent) -> AgentView:
    drain: Literal["", "draining", "drained"] = ""
    if agent.drain:
        drain = "draining" if agent.underway or agent.awaited else "drained"
    return AgentView(
        spec=agent.spec,
        total=allocator.total_of(agent.id),
        used=allocator.used_on(agent.id),
        offers=list(allocator.offers_on(agent.id)),
        connected=agent.peer is not None,
        deactivated=agent.deactivated,
        drain=drain,
        registered_at=to_seconds(agent.registered_at),
        tasks=agent.underway,
        unavailability=agent.info.unavailability,
    )


def agent_load(allocator: Allocator, agent: Agent) -> int:
    """The percentage in use of its fullest resource, or -1 if it is not active."""
    if not agent.active:
        return -1
    if not (agent.underway or agent.spec.external):
        return 0
    total, used = allocator.total_of(agent.id).quantities(), allocator.used_on(agent.id).quantities()
    return min(100, max((100 * used.get(name, 0) // units for name, units in total.items()), default=0))
