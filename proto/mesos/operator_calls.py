"""The v1 operator API's calls that change something, as our commands."""

from collections.abc import Callable
from functools import partial

from apportion.proto.durations import SECOND
from apportion.proto.errors import Refusal, quote
from apportion.proto.mesos.errors import NotServed
from apportion.proto.mesos.fields import Fields
from apportion.proto.mesos.operations import read_conversion
from apportion.proto.mesos.resources import read_resources
from apportion.proto.mesos.values import read_amounts, read_window
from apportion.proto.messages.operators import (
    DeactivateAgent,
    DrainAgent,
    Maintenance,
    Operate,
    OperatorCommand,
    Quota,
    ReactivateAgent,
    RemoveAgent,
    RemoveFramework,
    SetMaintenance,
    SetQuotas,
    SetWeights,
    StartMaintenance,
    StopMaintenance,
)

_NOT_SERVED = frozenset((
    "GET_FLAGS", "GET_LOGGING_LEVEL", "SET_LOGGING_LEVEL", "LIST_FILES", "READ_FILE", "GET_OPERATIONS",
    "GROW_VOLUME", "SHRINK_VOLUME",
))  # fmt: skip


def read_operator_command(call: Fields) -> OperatorCommand:
    kind = call.text("type")
    if kind in _NOT_SERVED:
        raise NotServed(f"the operator call {kind}")
    if kind not in _READERS:
        raise Refusal(f"unknown operator call {quote(kind)}")
    return _READERS[kind](call.message(kind.lower()))


def read_weights(body: Fields) -> SetWeights:
    return SetWeights({each.text("role"): each.number("weight") for each in body.messages("weight_infos")})


def _read_quotas(body: Fields) -> SetQuotas:
    quotas = [
        Quota(config.text("role"), read_amounts(config, "guarantees"), read_amounts(config, "limits"))
        for config in body.messages("quota_configs")
    ]
    return SetQuotas(quotas, body.flag("force"))


def read_quota_request(request: Fields) -> SetQuotas:
    """The older call's guarantee is its limit too, and a zero in it counts."""
    guarantee = read_resources(request, "guarantee")
    names = [resource.text("name") for resource in request.messages("guarantee")]
    if guarantee.others or len(set(names)) < len(names):
        raise Refusal(f"{request.place_of('guarantee')} must hold unreserved scalars, each name once")
    amounts = {name: guarantee.amount(name) for name in names}
    return SetQuotas([Quota(request.text("role"), amounts, amounts)], request.flag("force"))


def _read_operation(kind: str, body: Fields) -> Operate:
    return Operate(body.id("agent_id"), read_conversion(kind, body))


def _read_drain(body: Fields) -> DrainAgent:
    grace = None
    if "max_grace_period" in body:
        period = body.message("max_grace_period")
        grace = period.number("seconds", 0) + period.number("nanos", 0) / SECOND
    return DrainAgent(body.id("agent_id"), body.flag("mark_gone"), grace)


def _read_schedule(body: Fields) -> SetMaintenance:
    schedule = [
        Maintenance(_machines(window, "machine_ids"), read_window(window.message("unavailability")))
        for window in body.message("schedule").messages("windows")
    ]
    return SetMaintenance(schedule)


def _machines(owner: Fields, name: str = "machines") -> list[str]:
    """A machine is known by its hostname, so an `ip` counts only where it stands alone."""
    return [machine.text("hostname", "") or machine.text("ip", "") for machine in owner.messages(name)]


_READERS: dict[str, Callable[[Fields], OperatorCommand]] = {
    "UPDATE_WEIGHTS": read_weights,
    "UPDATE_QUOTA": _read_quotas,
    "SET_QUOTA": lambda body: read_quota_request(body.message("quota_request")),
    "REMOVE_QUOTA": lambda body: SetQuotas([Quota(body.text("role"))]),
    "RESERVE_RESOURCES": partial(_read_operation, "RESERVE"),
    "UNRESERVE_RESOURCES": partial(_read_operation, "UNRESERVE"),
    "CREATE_VOLUMES": partial(_read_operation, "CREATE"),
    "DESTROY_VOLUMES": partial(_read_operation, "DESTROY"),
    "UPDATE_MAINTENANCE_SCHEDULE": _read_schedule,
    "START_MAINTENANCE": lambda body: StartMaintenance(_machines(body)),
    "STOP_MAINTENANCE": lambda body: StopMaintenance(_machines(body)),
    "DRAIN_AGENT": _read_drain,
    "DEACTIVATE_AGENT": lambda body: DeactivateAgent(body.id("agent_id")),
    "REACTIVATE_AGENT": lambda body: ReactivateAgent(body.id("agent_id")),
    "MARK_AGENT_GONE": lambda body: RemoveAgent(body.id("agent_id"), forever=True),
    "TEARDOWN": lambda body: RemoveFramework(body.id("framework_id")),
}
