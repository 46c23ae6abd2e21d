"""Our views, as Mesos' older GET endpoints spell them. There an agent is a `slave`."""

from collections.abc import Mapping

from apportion.proto.mesos.addresses import AGENT_PORT, write_container_status
from apportion.proto.mesos.frameworks import labels_of, write_common_fields
from apportion.proto.mesos.operator_views import held_by, offered_on, write_agent_state
from apportion.proto.mesos.resources import (
    ALWAYS_SUMMED,
    write_by_role,
    write_resources,
    write_sums,
    write_total_sums,
)
from apportion.proto.mesos.tasks import kept_fields
from apportion.proto.mesos.values import Json, write_labels, write_state
from apportion.proto.messages.offers import Offer
from apportion.proto.messages.queries import AgentView, FrameworkView, RoleView, TaskView
from apportion.proto.messages.tasks import UNDERWAY, TaskState

_COUNTED_STATES: tuple[TaskState, ...] = (
    "staging", "starting", "running", "killing", "finished", "killed", "failed", "lost", "error",
    "unreachable",
)  # fmt: skip


def write_agent(agent: AgentView) -> Json:
    spec = agent.spec
    return {
        "id": spec.id,
        "hostname": spec.hostname or spec.id,
        "port": AGENT_PORT,
        "attributes": spec.attributes,
        "registered_time": agent.registered_at,
        **write_total_sums(agent.total),
        "used_resources": write_sums(agent.used),
        "offered_resources": write_sums(offered_on(agent)),
        **write_agent_state(agent),
    }


def write_agent_in_full(agent: AgentView) -> Json:
    return write_agent(agent) | {
        "reserved_resources_full": write_by_role(agent.total, write_resources),
        "unreserved_resources_full": write_resources(agent.total.where(lambda kind: not kind.reservations)),
        "used_resources_full": write_resources(agent.used),
        "offered_resources_full": write_resources(offered_on(agent)),
    }


def write_framework(framework: FrameworkView) -> Json:
    return write_common_fields(framework) | {
        "id": framework.id,
        "capabilities": framework.spec.capabilities,
        "labels": labels_of(framework.spec),
        "active": framework.connected,
        "connected": framework.connected,
        "recovered": False,
        "registered_time": framework.subscribed_at,
        "unregistered_time": 0,
        "used_resources": ALWAYS_SUMMED | framework.used,
        "offered_resources": ALWAYS_SUMMED | framework.offered,
    }


def write_offer(offer: Offer) -> Json:
    return {
        "id": str(offer.id),
        "framework_id": offer.framework_id,
        "allocation_info": {"role": offer.role},
        "slave_id": offer.agent.id,
        "resources": write_sums(offer.resources),
    }


def write_task(task: TaskView) -> Json:
    spec = task.spec
    return {
        "id": spec.task_id,
        "name": spec.name,
        "framework_id": task.framework_id,
        "executor_id": spec.executor.id if spec.executor else "",
        "slave_id": task.agent_id,
        "state": write_state(task.state),
        "resources": write_sums(spec.resources),
        "role": task.role,
        "statuses": [] if task.state == "staging" else [_write_status(task)],
        "labels": write_labels(spec.labels or {}),
        **kept_fields(spec),
    }


def _write_status(task: TaskView) -> Json:
    status: Json = {"state": write_state(task.state), "timestamp": task.changed_at}
    if task.state in UNDERWAY:
        status["container_status"] = write_container_status(task.agent_id, task.address)
    return status


def write_executor(task: TaskView) -> Json:
    """The executor that runs this task."""
    executor = task.spec.executor
    assert executor is not None
    return {
        "executor_id": executor.id,
        "name": "",
        "framework_id": task.framework_id,
        "slave_id": task.agent_id,
        "resources": write_sums(executor.resources),
        "role": task.role,
        **kept_fields(executor),
    }


def write_role(role: RoleView) -> Json:
    return {
        "name": role.role,
        "weight": role.weight,
        "quota": {
            "role": role.role,
            "guarantee": role.guarantees,
            "limit": role.limits,
            "consumed": role.consumed,
        },
        "resources": held_by(role),
        "allocated": role.used,
        "offered": role.offered,
        "reserved": role.reserved,
        "frameworks": role.frameworks,
    }


def write_task_counts(states: Mapping[str, int]) -> Json:
    return {write_state(state): states.get(state, 0) for state in _COUNTED_STATES}
