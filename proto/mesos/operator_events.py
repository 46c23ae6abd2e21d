"""The cluster's changes, as the v1 operator API's events."""

from collections.abc import Callable

from apportion.proto.mesos.frameworks import write_framework_info
from apportion.proto.mesos.operator_views import write_agent, write_framework
from apportion.proto.mesos.statuses import write_last_status
from apportion.proto.mesos.values import Json, tagged, write_id
from apportion.proto.messages.base import Event
from apportion.proto.messages.changes import (
    AgentAdded,
    AgentDropped,
    FrameworkAdded,
    FrameworkDropped,
    FrameworkUpdated,
    TaskAdded,
    TaskUpdated,
)
from apportion.proto.messages.queries import TaskView


def write_change(event: Event, write_task: Callable[[TaskView], Json]) -> Json | None:
    match event:
        case TaskAdded(task=task):
            return tagged("TASK_ADDED", task=write_task(task))
        case TaskUpdated(task=task):
            status, framework_id = write_last_status(task), write_id(task.framework_id)
            return tagged("TASK_UPDATED", framework_id=framework_id, status=status, state=status["state"])
        case AgentAdded(agent=agent):
            return tagged("AGENT_ADDED", agent=write_agent(agent))
        case AgentDropped(agent_id=agent_id):
            return tagged("AGENT_REMOVED", agent_id=write_id(agent_id))
        case FrameworkAdded(framework=framework):
            return tagged("FRAMEWORK_ADDED", framework=write_framework(framework))
        case FrameworkUpdated(framework=framework):
            return tagged("FRAMEWORK_UPDATED", framework=write_framework(framework))
        case FrameworkDropped(framework=framework):
            return tagged("FRAMEWORK_REMOVED", framework_info=write_framework_info(framework))
    return None
