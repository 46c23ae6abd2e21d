"""A task's status."""

from apportion.proto.mesos.addresses import write_container_status
from apportion.proto.mesos.schema import ENUMS
from apportion.proto.mesos.values import Json, write_id, write_state, write_time
from apportion.proto.messages.frameworks import Update
from apportion.proto.messages.queries import TaskView
from apportion.proto.messages.tasks import UNDERWAY

_REASONS = {name.removeprefix("REASON_").lower(): name for name in ENUMS["StatusReason"]}
_LATE_REASONS = ("agent_reregistered", "max_completion_time_reached", "agent_draining")
"""Added to Mesos after 1.4, with no capability by which a framework could ask for them."""
_EARLY_REASONS = {word: name for word, name in _REASONS.items() if word not in _LATE_REASONS}
_EARLY_REASONS["agent_removed_by_operator"] = "REASON_AGENT_REMOVED"


def write_status(update: Update, knows_late_reasons: bool) -> Json:
    """A reason that the reader has no name for goes into the message."""
    status = {
        "task_id": write_id(update.task_id),
        "state": write_state(update.state),
        "source": "SOURCE_EXECUTOR" if update.uuid else "SOURCE_MASTER",
        "timestamp": update.time,
    }
    if update.message:
        status["message"] = update.message
    if reason := (_REASONS if knows_late_reasons else _EARLY_REASONS).get(update.reason):
        status["reason"] = reason
    elif update.reason:
        status["message"] = f"{update.message} ({update.reason})" if update.message else update.reason
    if update.uuid:
        status["uuid"] = update.uuid
    if update.uuid or update.executor_id:
        # As in Mesos, a task with a command has an executor of its own, named after it.
        status["executor_id"] = write_id(update.executor_id or update.task_id)
    if update.agent_id:
        status["agent_id"] = write_id(update.agent_id)
        if update.uuid or update.state in UNDERWAY:
            status["container_status"] = write_container_status(update.agent_id, update.address)
    if update.unreachable_at is not None:
        status["unreachable_time"] = write_time(update.unreachable_at)
    return status


def write_last_status(task: TaskView) -> Json:
    """For operators, whose tools cannot say which reasons they know."""
    update = Update(
        task.framework_id,
        task.spec.task_id,
        task.state,
        task.changed_at,
        task.agent_id,
        reason=task.reason,
        message=task.message,
        address=task.address,
    )
    status = write_status(update, knows_late_reasons=False)
    del status["source"]
    return status
