"""The worker's options."""

from dataclasses import dataclass, field
from pathlib import Path

from apportion.proto.messages.agents import Taint
from apportion.proto.messages.offers import Attributes


@dataclass(frozen=True, kw_only=True)
class WorkerSettings:
    """`apportion worker --help` describes each. Sizes are in bytes."""

    name: str
    work_dir: Path
    resources: str
    address: str | None
    user: str | None
    cgroup: Path | None
    log_bytes: int
    keep_seconds: float
    keep_bytes: int | None
    allow_unauthenticated: bool
    may_leave_loopback: bool
    """It uses TLS, or has been told that it need not."""
    attributes: Attributes = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
