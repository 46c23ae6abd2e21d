"""What a trace is made of, whatever its format, and how it is spelt as agents and pods."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Self

from msgspec.structs import replace

from apportion.agents.simulators.inventory import MODEL
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pods import NodeTerm, Pod, Requirement
from apportion.proto.names import DEFAULT_ROLE
from apportion.proto.resources import Kind, Resources
from apportion.proto.resources.amounts import DEVICE, UNITS_PER_BYTE

MOST_GPUS = 1024
TIME_DIGITS = 6
"""Times are rounded, so that a job which starts at 0.1 and runs for 0.2 has ended at 0.3."""


class Node(NamedTuple):
    name: str
    cpu_milli: int
    memory_bytes: int
    gpus: int
    model: str
    spec: AgentSpec

    @classmethod
    def of(cls, spec: AgentSpec) -> Self:
        """Its model is put in upper case, as jobs' models are."""
        units, model = spec.resources.plain, spec.labels.get(MODEL, "").upper()
        if (gpus := units.get("gpus", 0) // DEVICE) > MOST_GPUS:
            raise Refusal(f"node {quote(spec.id)} has more than the limit of {MOST_GPUS} GPUs", "limit")
        if model:
            spec = replace(spec, labels=spec.labels | {MODEL: model})
        return cls(spec.id, units.get("cpus", 0), units.get("mem", 0) // UNITS_PER_BYTE, gpus, model, spec)


class Request(NamedTuple):
    """What one pod needs of one node."""

    cpu_milli: int
    memory_bytes: int = 0
    devices: int = 0
    gpu_milli: int = 0
    """Of each device."""
    models: tuple[str, ...] = ()
    """Empty means any."""

    @property
    def total_gpu_milli(self) -> int:
        return self.devices * self.gpu_milli


class Job(NamedTuple):
    name: str
    request: Request
    arrival: float = 0.0
    duration: float | None = None
    """How long it would run, which the scheduler is never told. None means for ever."""
    limit: float | None = None
    """The time that it asked for."""
    role: str = DEFAULT_ROLE
    priority: int = 0
    gang: str = ""
    """Jobs that share one start together."""
    replicas: int = 1
    """How many pods it has, each with `request`. They start together."""

    @property
    def runtime(self) -> float | None:
        duration, limit = self.duration, self.limit
        return limit if duration is None else duration if limit is None else min(duration, limit)

    def amount(self, resource: str) -> int:
        """Of `gpu` or `cpu` in thousandths, or of `memory` in bytes, over all its pods."""
        cpu, memory, devices, gpu_milli, _ = self.request
        return self.replicas * {"gpu": devices * gpu_milli, "cpu": cpu, "memory": memory}[resource]


class JobList(NamedTuple):
    jobs: list[Job]
    warnings: list[str]


class Placed(NamedTuple):
    """One pod of a job, on its node."""

    job: Job
    node: str
    gpus: tuple[int, ...]
    start: float

    @property
    def end(self) -> float | None:
        runtime = self.job.runtime
        return None if runtime is None else round(self.start + runtime, TIME_DIGITS)


class Outcome(NamedTuple):
    placed: list[Placed]
    reasons: dict[str, str]
    """By name, why each of the other jobs was never placed."""


def capacity(nodes: Sequence[Node]) -> dict[str, int]:
    """In the measures of `Job.amount`."""
    return {
        "gpu": sum(node.gpus for node in nodes) * DEVICE,
        "cpu": sum(node.cpu_milli for node in nodes),
        "memory": sum(node.memory_bytes for node in nodes),
    }


@lru_cache(maxsize=4096)
def pod_for(request: Request) -> Pod:
    amounts = {
        "cpus": request.cpu_milli,
        "mem": request.memory_bytes * UNITS_PER_BYTE,
        "gpus": request.total_gpu_milli,
    }
    resources = Resources.of((Kind(name), units) for name, units in amounts.items())
    terms = (NodeTerm((Requirement(MODEL, "In", request.models),)),) if request.models else ()
    parts = request.devices if 0 < request.gpu_milli < DEVICE else 1
    return Pod("pod", resources, node_affinity=terms, gpu_parts=parts)
