"""The v1 scheduler API's calls, as our commands."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from apportion.proto import limits
from apportion.proto.errors import Refusal, quote
from apportion.proto.mesos.fields import Fields
from apportion.proto.mesos.frameworks import read_framework
from apportion.proto.mesos.operations import Skipped, read_operations
from apportion.proto.mesos.values import read_seconds
from apportion.proto.messages.frameworks import (
    DEFAULT_REFUSE_SECONDS,
    Accept,
    Acknowledge,
    AcknowledgeOperation,
    AnswerInverseOffers,
    Decline,
    FrameworkCommand,
    Kill,
    MessageExecutor,
    Reconcile,
    ReconcileOperations,
    Revive,
    Shutdown,
    Subscribe,
    Suppress,
    Teardown,
    UpdateFramework,
)

_OFFER_ID = re.compile(r"[1-9][0-9]{0,18}")
_NO_SUCH_OFFER = 0
_LONGEST_REFUSAL_SECONDS = 365 * 86_400
_UUID_BYTES = 16
_WITHOUT_BODY = frozenset(("TEARDOWN", "REVIVE", "SUPPRESS", "REQUEST"))


class SchedulerCall(NamedTuple):
    command: Subscribe | FrameworkCommand
    skipped: Sequence[Skipped] = ()
    """The operations of an ACCEPT that could not be read."""


def read_scheduler_call(document: object) -> SchedulerCall:
    call = Fields(document)
    kind = call.text("type")
    if kind == "SUBSCRIBE":
        return SchedulerCall(_read_subscribe(call))
    if kind != "ACCEPT" and kind not in _READERS:
        raise Refusal(f"unknown scheduler call {quote(kind)}")
    framework_id = call.id("framework_id")
    body = call.optional(kind.lower()) if kind in _WITHOUT_BODY else call.message(kind.lower())
    if kind == "ACCEPT":
        operations, skipped = read_operations(framework_id, body)
        return SchedulerCall(Accept(framework_id, _offer_ids(body), operations, _refusal(body)), skipped)
    return SchedulerCall(_READERS[kind](framework_id, body))


def no_op(framework_id: str) -> FrameworkCommand:
    """Changes nothing, but is refused wherever another of this framework's commands would be."""
    return Decline(framework_id, [])


def _read_subscribe(call: Fields) -> Subscribe:
    body = call.message("subscribe")
    framework_id = _agreed_id(call.optional("framework_id").text("value", ""), body)
    return Subscribe(read_framework(body), framework_id or None)


def _read_update(framework_id: str, body: Fields) -> UpdateFramework:
    return UpdateFramework(_agreed_id(framework_id, body), read_framework(body))


def _agreed_id(outer: str, body: Fields) -> str:
    inner = body.message("framework_info").optional("id").text("value", "")
    if outer and inner and outer != inner:
        raise Refusal(f"framework_id is {quote(outer)}, but {body.place}.framework_info.id is {quote(inner)}")
    return outer or inner


def _read_kill(framework_id: str, body: Fields) -> Kill:
    grace = read_seconds(body.optional("kill_policy"), "grace_period")
    return Kill(framework_id, body.id("task_id"), grace and min(max(grace, 0), limits.SECONDS))


def _uuid(body: Fields) -> bytes:
    uuid = body.data("uuid")
    if len(uuid) != _UUID_BYTES:
        raise Refusal(f"{body.place}.uuid must hold {_UUID_BYTES} bytes, not {len(uuid)}")
    return uuid


def _read_reconcile_operations(framework_id: str, body: Fields) -> ReconcileOperations:
    ids = tuple(operation.id("operation_id") for operation in body.messages("operations"))
    return ReconcileOperations(framework_id, ids)


def _read_reconcile(framework_id: str, body: Fields) -> Reconcile:
    return Reconcile(framework_id, tuple(task.id("task_id") for task in body.messages("tasks")))


def _read_message(framework_id: str, body: Fields) -> MessageExecutor:
    return MessageExecutor(framework_id, body.id("agent_id"), body.id("executor_id"), body.data("data"))


def _read_answer(framework_id: str, body: Fields, accept: bool) -> AnswerInverseOffers:
    return AnswerInverseOffers(framework_id, _offer_ids(body, "inverse_offer_ids"), accept, _refusal(body))


def _offer_ids(body: Fields, name: str = "offer_ids") -> list[int]:
    return [int(text) if _OFFER_ID.fullmatch(text) else _NO_SUCH_OFFER for text in body.ids(name)]


def _refusal(body: Fields) -> float:
    seconds = body.optional("filters").number("refuse_seconds", DEFAULT_REFUSE_SECONDS)
    return DEFAULT_REFUSE_SECONDS if seconds < 0 else min(seconds, _LONGEST_REFUSAL_SECONDS)


_READERS: dict[str, Callable[[str, Fields], FrameworkCommand]] = {
    "TEARDOWN": lambda sender, body: Teardown(sender),
    "DECLINE": lambda sender, body: Decline(sender, _offer_ids(body), _refusal(body)),
    "ACCEPT_INVERSE_OFFERS": lambda sender, body: _read_answer(sender, body, accept=True),
    "DECLINE_INVERSE_OFFERS": lambda sender, body: _read_answer(sender, body, accept=False),
    "REVIVE": lambda sender, body: Revive(sender, body.texts("roles")),
    "SUPPRESS": lambda sender, body: Suppress(sender, body.texts("roles")),
    "KILL": _read_kill,
    "SHUTDOWN": lambda sender, body: Shutdown(sender, body.id("agent_id"), body.id("executor_id")),
    "ACKNOWLEDGE": lambda sender, body: Acknowledge(sender, body.id("task_id"), _uuid(body)),
    "ACKNOWLEDGE_OPERATION_STATUS": lambda sender, body: AcknowledgeOperation(
        sender, body.id("operation_id"), _uuid(body)
    ),
    "RECONCILE_OPERATIONS": _read_reconcile_operations,
    "RECONCILE": _read_reconcile,
    "MESSAGE": _read_message,
    "REQUEST": lambda sender, body: no_op(sender),  # Mesos' own allocator ignores requests too.
    "UPDATE_FRAMEWORK": _read_update,
}
