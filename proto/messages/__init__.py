"""Every message of the protocol, by who says it. `docs/reference/protocol.md` is the reference."""

from apportion.proto.messages import (
    agents,
    clock,
    frameworks,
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
    "clock",
    "frameworks",
    "offers",
    "operations",
    "operators",
    "pods",
    "queries",
    "session",
    "tasks",
    "why",
]
