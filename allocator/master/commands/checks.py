"""The checks on a spec that need no state."""

import math
from collections.abc import Mapping

from apportion.proto import limits
from apportion.proto.durations import check_seconds
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.frameworks import FrameworkSpec
from apportion.proto.messages.tasks import TaskSpec
from apportion.proto.names import check_id, check_length
from apportion.proto.resources import Resources
from apportion.proto.resources.amounts import DEVICE

_DESCRIPTION_LENGTH = 2**20


def check_framework(spec: FrameworkSpec) -> None:
    check_length(spec.name, "framework name")
    # Frameworks say "for ever" with an enormous timeout, so only its sign is checked.
    check_seconds(min(spec.failover_timeout, limits.SECONDS), "failover_timeout")
    if spec.details:
        _check_mapping(spec.details, "details")
    for capability in spec.capabilities:
        check_id(capability, "capability")


def check_agent(spec: AgentSpec) -> None:
    check_id(spec.id, "agent id")
    if spec.hostname:
        check_id(spec.hostname, "hostname")
    if spec.attributes:
        _check_mapping(spec.attributes, f"the attributes of agent {quote(spec.id)}")
    if spec.labels:
        _check_mapping(spec.labels, f"the labels of agent {quote(spec.id)}")
    if spec.address:
        check_id(spec.address, "address")
    for name, number in (*spec.images.items(), *spec.volume_limits.items()):
        check_length(name, "the name of an image or a driver")
        if not 0 <= number < 2**63:
            raise Refusal(f"{quote(name)} of agent {quote(spec.id)} cannot be {number}")
    for taint in spec.taints:
        check_id(taint.key, "taint key")
        check_length(taint.value, "taint value")
    if spec.max_pods is not None and not 0 <= spec.max_pods <= limits.AMOUNT:
        raise Refusal(f"max_pods of agent {quote(spec.id)} must be from 0 to {limits.AMOUNT}")


def check_task(spec: TaskSpec) -> None:
    check_id(spec.task_id, "task id")
    if spec.name:
        check_length(spec.name, "task name")
    if spec.command:
        check_length(spec.command, "command", limits.TEXT_LENGTH)
    if spec.labels:
        _check_mapping(spec.labels, "labels")
    if spec.executor:
        check_id(spec.executor.id, "executor id")
        check_length(spec.executor.command, "command", limits.TEXT_LENGTH)
        check_length(spec.executor.mesos, "the executor's description", _DESCRIPTION_LENGTH)
    if spec.argv or spec.needs:
        check_length(" ".join((*spec.argv, *spec.needs)), "command", limits.TEXT_LENGTH)
    if spec.env:
        _check_mapping(spec.env, "the environment's variables")
    if spec.program or spec.workdir or spec.mesos:
        check_length(spec.program + spec.workdir, "path", limits.TEXT_LENGTH)
        check_length(spec.mesos, "the task's description", _DESCRIPTION_LENGTH)
    if spec.grace_seconds is not None:
        check_seconds(spec.grace_seconds, "grace_seconds")
    if spec.max_runtime is not None:
        check_seconds(spec.max_runtime, "max_runtime")


def check_page(limit: int) -> None:
    if not 0 < limit <= limits.PAGE_ITEMS:
        raise Refusal(f"a page holds from 1 to {limits.PAGE_ITEMS} items, not {limit}", "limit")


def check_launchable(resources: Resources) -> None:
    footprint = resources.footprint()
    if footprint.rest and footprint.rest.get("gpus", 0) % DEVICE:
        raise Refusal("a task takes whole GPUs; only pods can share one")
    if not footprint.whole_thousandths:
        raise Refusal("a task takes memory and disk in thousandths of a MiB")


def _check_mapping(mapping: Mapping[str, str | float], what: str) -> None:
    if sum(len(key) + len(str(value)) for key, value in mapping.items()) > limits.TEXT_LENGTH:
        raise Refusal(f"{what} are longer than the limit of {limits.TEXT_LENGTH} characters", "limit")
    for key, value in mapping.items():
        if not isinstance(value, str) and not math.isfinite(value):
            raise Refusal(f"{quote(key)} in {what} is {value}, not a finite number")


def check_same_sort(known: AgentSpec, spec: AgentSpec) -> None:
    if known.external != spec.external:
        sort = "a node of an external cluster" if known.external else "not a node of an external cluster"
        raise Refusal(f"agent {quote(spec.id)} is {sort}, and cannot change that", "conflict")
