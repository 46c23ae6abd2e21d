"""Who is speaking, and what they may do."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from apportion.proto.errors import Refusal, quote
from apportion.proto.names import is_within

Part = Literal["framework", "agent", "operator"]


@dataclass(frozen=True)
class Principal:
    name: str
    may: frozenset[Part]
    roles: tuple[str, ...] | None = None
    """The subtrees that it may use. None means all."""

    def check_part(self, part: Part) -> None:
        if part not in self.may:
            raise Refusal(f"principal {quote(self.name)} may not act as {part}", "forbidden")

    def check_roles(self, roles: Iterable[str]) -> None:
        if self.roles is None:
            return
        for role in roles:
            if not any(is_within(role, allowed) for allowed in self.roles):
                raise Refusal(f"principal {quote(self.name)} may not use role {quote(role)}", "forbidden")

    def check_whole_cluster(self) -> None:
        self.check_part("operator")
        if self.roles is not None:
            raise Refusal(
                f"principal {quote(self.name)} is limited to some roles, and this affects all", "forbidden"
            )

    def owns(self, owner: str) -> bool:
        # What was made without credentials has no owner, and a daemon without them has no strangers.
        return owner == self.name or not owner or not self.name

    def check_owns(self, owner: str, what: str) -> None:
        if not self.owns(owner):
            raise Refusal(f"{what} belongs to another principal", "forbidden")


ANYONE = Principal("", frozenset(("framework", "agent", "operator")))


class Peer:
    """One connection. It may carry any number of frameworks and agents."""

    __slots__ = ("agent_ids", "events_sent", "framework_ids", "lasting", "name", "principal", "simulates")

    def __init__(self, name: str, principal: Principal = ANYONE) -> None:
        self.name = name
        self.principal = principal
        self.framework_ids: set[str] = set()
        self.agent_ids: set[str] = set()
        self.events_sent = 0
        self.simulates = False
        """Whether it has registered simulated agents."""
        self.lasting = False
        """Whether it is a test's own, which no scripted fault closes."""
