"""Why a framework or a role is getting nothing."""

from apportion.proto.messages.base import View
from apportion.proto.messages.queries import BindingLimit as BindingLimit, Query


class Obstacle(View, frozen=True):
    cause: str
    """A fixed word, such as `suppressed`, `filter` or `limit`. `docs/why.md` lists them."""
    agents: int
    text: str
    """The cause in words, without the count."""
    subject: str = ""
    """The role, framework or constraint concerned."""
    since: float | None = None
    until: float | None = None


class KeptRoom(View, frozen=True):
    """Room that a nomination keeps from others."""

    nominee: str
    """The id of a pod or a framework, or the name of a gang."""
    role: str
    agents: int
    text: str
    expected_start: float | None = None


class RoleExplanation(View, frozen=True):
    """Each agent is counted once: under `available`, or under the first obstacle that rules it out."""

    role: str
    place: int | None
    """From 1, among all who want offers. None if it is not among them."""
    contenders: int
    last_offer: float | None
    available: int
    """Agents that it would be offered, if nobody ahead of it took them."""
    obstacles: list[Obstacle]
    limits: list[BindingLimit] = []
    """Named whatever else is in the way."""
    nominations: list[KeptRoom] = []


class Explanation(View, frozen=True):
    framework_id: str
    now: float
    agents: int
    roles: list[RoleExplanation]


class Why(Query[Explanation], frozen=True):
    framework: str
    """Its id, or its name if no other framework has that name."""


class RoleStanding(View, frozen=True):
    """How a role stands, and why those in its subtree wait."""

    role: str
    share: float
    deserved_share: float
    limits: list[BindingLimit]
    frameworks: list[str]
    """The ids of the first few that want offers, each of which `why` explains."""
    wanting: int
    """How many frameworks want offers."""
    suppressed: int


class WhyRole(Query[RoleStanding], frozen=True):
    role: str
