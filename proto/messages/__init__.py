"""Every message of the protocol, by who says it. `docs/reference/messages.md` is the reference."""

from apportion.proto.messages import (
    agents,
    changes,
    clock,
    external,
    faults,
    frameworks,
    logs,
    offers,
    operations,
    operators,
    pods,
    queries,
    session,
    tasks,
    why,
)

__all__ = [
    "agents",
    "changes",
    "clock",
    "external",
    "faults",
    "frameworks",
    "logs",
    "offers",
    "operations",
    "operators",
    "pods",
    "queries",
    "session",
    "tasks",
    "why",
]
