"""Our views, as the v1 operator API spells them."""

import ipaddress
from collections import Counter

from apportion.proto.mesos.addresses import AGENT_PORT, write_pid
from apportion.proto.mesos.frameworks import write_framework_info
from apportion.proto.mesos.resources import write_resources, write_scalars
from apportion.proto.mesos.statuses import write_last_status
from apportion.proto.mesos.tasks import kept_fields
from apportion.proto.mesos.values import (
    MESOS_VERSION,
    Json,
    without_empty,
    write_amounts,
    write_attributes,
    write_id,
    write_labels,
    write_state,
    write_time,
)
from apportion.proto.messages.operators import Quota
from apportion.proto.messages.queries import (
    AgentView,
    Amounts,
    FrameworkView,
    InverseAnswer,
    RoleView,
    TaskView,
)
from apportion.proto.resources import Resources

_SHOWN_IN_A_TASK = ("container", "discovery", "health_check", "kill_policy", "limits")


def write_master_info(address: str, port: int, started_at: float) -> Json:
    ip = ipaddress.ip_address(address)
    return {
        "id": f"apportion-{started_at:.0f}",
        "ip": int.from_bytes(ip.packed, "little") if ip.version == 4 else 0,
        "port": port,
        "pid": f"master@{address}:{port}",
        "hostname": address,
        "version": MESOS_VERSION,
        "address": {"hostname": address, "ip": address, "port": port},
        # Draining and QUOTA_V2 are served too, but mesos-go refuses a message that names them.
        "capabilities": [{"type": "AGENT_UPDATE"}],
    }


def write_agent(agent: AgentView) -> Json:
    spec = agent.spec
    return {
        "agent_info": {
            "id": write_id(spec.id),
            "hostname": spec.hostname or spec.id,
            "port": AGENT_PORT,
            "resources": write_resources(spec.resources),
            "attributes": write_attributes(spec.attributes),
        },
        "registered_time": write_time(agent.registered_at),
        "total_resources": write_resources(agent.total),
        "allocated_resources": write_resources(agent.used),
        "offered_resources": write_resources(offered_on(agent)),
        **write_agent_state(agent),
    }


def write_agent_state(agent: AgentView) -> Json:
    """What this API and the GET endpoints spell alike."""
    active = agent.connected and not agent.deactivated
    state: Json = {"active": active, "deactivated": agent.deactivated, "version": MESOS_VERSION}
    state["pid"] = write_pid(agent.spec.id, agent.spec.address)
    if agent.drain:
        state["drain_info"] = {"state": agent.drain.upper(), "config": {}}
    return state


def offered_on(agent: AgentView) -> Resources:
    return Resources.total(offer.resources for offer in agent.offers)


def write_framework(framework: FrameworkView) -> Json:
    return {
        "framework_info": write_framework_info(framework),
        "active": framework.connected,
        "connected": framework.connected,
        "recovered": False,
        "registered_time": write_time(framework.subscribed_at),
        "allocated_resources": write_scalars(framework.used),
        "offered_resources": write_scalars(framework.offered),
    }


def write_task(task: TaskView) -> Json:
    spec = task.spec
    kept = kept_fields(spec)
    return {
        "name": spec.name,
        "task_id": write_id(spec.task_id),
        "framework_id": write_id(task.framework_id),
        "agent_id": write_id(task.agent_id),
        "state": write_state(task.state),
        "resources": write_resources(spec.resources, "both", task.role),
        "statuses": [] if task.state == "staging" else [write_last_status(task)],
        **{name: kept[name] for name in _SHOWN_IN_A_TASK if name in kept},
        **without_empty(
            executor_id=spec.executor and write_id(spec.executor.id),
            labels=spec.labels and {"labels": write_labels(spec.labels)},
            user=kept.get("command", {}).get("user"),
        ),
    }


def write_task_in_full(task: TaskView) -> Json:
    """With what Mesos' message has no field for, such as the command and its URIs. Only JSON can carry it."""
    return write_task(task) | kept_fields(task.spec)


def write_executor(task: TaskView) -> Json:
    """The executor that runs this task."""
    executor = task.spec.executor
    assert executor is not None
    info = {
        "executor_id": write_id(executor.id),
        "framework_id": write_id(task.framework_id),
        "resources": write_resources(executor.resources, "both", task.role),
        **kept_fields(executor),
    }
    return {"executor_info": info, "agent_id": write_id(task.agent_id)}


def held_by(role: RoleView) -> Amounts:
    return {name: round(value, 3) for name, value in (Counter(role.used) + Counter(role.offered)).items()}


def write_role(role: RoleView) -> Json:
    return {
        "name": role.role,
        "weight": role.weight,
        "frameworks": list(map(write_id, role.frameworks)),
        "resources": write_scalars(held_by(role)),
    }


def write_quota_info(quota: Quota) -> Json:
    return {"role": quota.role, "guarantee": write_scalars(quota.guarantees)}


def write_quota_config(quota: Quota) -> Json:
    return {
        "role": quota.role,
        "guarantees": write_amounts(quota.guarantees),
        "limits": write_amounts(quota.limits),
    }


def write_machine(hostname: str) -> Json:
    return {"hostname": hostname}


def write_inverse_answer(answer: InverseAnswer) -> Json:
    return {
        "status": answer.answer.upper(),
        "framework_id": write_id(answer.framework_id),
        "timestamp": write_time(answer.time),
    }
