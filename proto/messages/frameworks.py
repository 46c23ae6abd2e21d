"""What frameworks say, and what they hear."""

from typing import Literal

from apportion.proto.messages.base import Command, Event, Spec
from apportion.proto.messages.offers import InverseOffer, Offer
from apportion.proto.messages.operations import Operation
from apportion.proto.messages.tasks import TaskState
from apportion.proto.resources import Resources

DEFAULT_REFUSE_SECONDS = 5.0


class Constraint(Spec, frozen=True):
    """A test of an agent's attribute, or of its hostname if the attribute is `@hostname`."""

    attribute: str
    test: Literal["exists", "not_exists", "equals", "not_equals", "matches", "not_matches"]
    value: str = ""


class FrameworkSpec(Spec, frozen=True):
    name: str = ""
    roles: tuple[str, ...] = ("*",)
    suppressed_roles: tuple[str, ...] = ()
    capabilities: tuple[str, ...] = ()
    """Mesos' names, such as GPU_RESOURCES."""
    failover_timeout: float = 0.0
    min_allocatable: dict[str, list[Resources]] = {}
    """By role: alternatives, of which an offer must meet one. An empty list accepts anything."""
    constraints: dict[str, list[list[Constraint]]] = {}
    """By role: groups, of which an agent must pass one whole."""
    details: dict[str, str] = {}
    """Kept and shown, never interpreted: user, hostname, web address and the like."""


class Subscribe(Command[str], frozen=True):
    """Answered with the framework's id. Giving the id of a known framework takes over from its old stream."""

    framework: FrameworkSpec
    framework_id: str | None = None


class FrameworkCommand(Command[None], frozen=True):
    """Must come on the connection that subscribed."""

    framework_id: str


class UpdateFramework(FrameworkCommand, frozen=True):
    framework: FrameworkSpec


class Accept(FrameworkCommand, frozen=True):
    """What the operations leave over is declined for `refuse_seconds`."""

    offer_ids: list[int]
    operations: list[Operation]
    refuse_seconds: float = DEFAULT_REFUSE_SECONDS


class Decline(FrameworkCommand, frozen=True):
    offer_ids: list[int]
    refuse_seconds: float = DEFAULT_REFUSE_SECONDS


class AnswerInverseOffers(FrameworkCommand, frozen=True):
    inverse_offer_ids: list[int]
    accept: bool
    refuse_seconds: float = DEFAULT_REFUSE_SECONDS


class Suppress(FrameworkCommand, frozen=True):
    roles: tuple[str, ...] = ()
    """Empty means all of its roles."""


class Revive(FrameworkCommand, frozen=True):
    roles: tuple[str, ...] = ()
    """Empty means all of its roles."""


class Kill(FrameworkCommand, frozen=True):
    task_id: str
    grace_seconds: float | None = None
    """In place of the task's own."""


class Shutdown(FrameworkCommand, frozen=True):
    """Kill every task of one executor."""

    agent_id: str
    executor_id: str


class Acknowledge(FrameworkCommand, frozen=True):
    task_id: str
    uuid: bytes


class AcknowledgeUpdates(FrameworkCommand, frozen=True):
    """Many acknowledgements in one message."""

    updates: list[tuple[str, bytes]]
    """Each is a task's id and a `uuid`."""


class Reconcile(FrameworkCommand, frozen=True):
    task_ids: tuple[str, ...] = ()
    """Empty means every known task."""


class AcknowledgeOperation(FrameworkCommand, frozen=True):
    operation_id: str
    uuid: bytes


class ReconcileOperations(FrameworkCommand, frozen=True):
    """Answered by an `OperationUpdate` without a `uuid` for each."""

    operation_ids: tuple[str, ...] = ()
    """Empty means every operation that is not yet acknowledged."""


class MessageExecutor(FrameworkCommand, frozen=True):
    agent_id: str
    executor_id: str
    data: bytes


class Teardown(FrameworkCommand, frozen=True):
    pass


class FrameworkEvent(Event, frozen=True):
    framework_id: str


class Subscribed(FrameworkEvent, frozen=True):
    """Precedes every other event of a subscription."""


class Offers(FrameworkEvent, frozen=True):
    offers: list[Offer]


class Rescinded(FrameworkEvent, frozen=True):
    offer_ids: list[int]


class InverseOffers(FrameworkEvent, frozen=True):
    inverse_offers: list[InverseOffer]


class InverseRescinded(FrameworkEvent, frozen=True):
    inverse_offer_ids: list[int]


class Update(FrameworkEvent, frozen=True, omit_defaults=True):
    task_id: str
    state: TaskState
    time: float
    agent_id: str | None = None
    uuid: bytes | None = None
    """Set on an agent's update, which is sent again until acknowledged. The master's own have none."""
    reason: str = ""
    """Mesos' name for it, in lower case and without `REASON_`: `invalid_offers`, `reconciliation`."""
    message: str = ""
    executor_id: str | None = None
    exit_code: int | None = None
    signal: int | None = None
    address: str = ""
    """Its agent's, if that has one."""
    unreachable_at: float | None = None


class OperationUpdate(FrameworkEvent, frozen=True, omit_defaults=True):
    """What became of an operation that has an `id`. It comes in place of `OperationFailed`."""

    operation_id: str
    state: Literal["finished", "error", "unknown"]
    agent_id: str | None = None
    uuid: bytes | None = None
    """Set on `finished`, which is sent again until acknowledged."""
    message: str = ""
    converted: Resources | None = None


class OperationFailed(FrameworkEvent, frozen=True):
    """An operation on reservations or volumes was skipped. The rest of its `Accept` went ahead."""

    index: int
    message: str


class AgentLost(FrameworkEvent, frozen=True):
    """An agent was removed, or became unreachable.

    Every connected framework hears. If over 100 agents leave in one message, or over 100 frameworks share a
    connection, only those with tasks or offers there do.
    """

    agent_id: str


class Unsubscribed(FrameworkEvent, frozen=True):
    """The last event of a subscription."""

    reason: Literal["failed_over", "torn_down", "removed", "dropped"]
    message: str
