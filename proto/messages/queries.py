"""What operators read. Long lists come in pages, so that reading never holds up a cycle for long."""

from typing import Literal

from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.base import Command, Result, View
from apportion.proto.messages.frameworks import FrameworkSpec
from apportion.proto.messages.offers import Offer, Window
from apportion.proto.messages.operators import Maintenance, Quota
from apportion.proto.messages.tasks import TaskSpec, TaskState
from apportion.proto.resources import Resources

Amounts = dict[str, float]


class Query(Command[Result], frozen=True):
    pass


class Summary(View, frozen=True):
    now: float
    total: Amounts
    used: Amounts
    offered: Amounts
    gauges: dict[str, int]
    """agents, agents_connected, agents_active, frameworks, frameworks_connected, offers, filters."""
    counters: dict[str, int]
    """Since the start: cycles, offers, accepted, declined, rescinded, agents_removed."""
    tasks: dict[str, int]
    """By state: how many are in it now or, for an ended state, have reached it since the start."""
    holding_back: bool
    """After a restart, until most known agents are back."""


class GetSummary(Query[Summary], frozen=True):
    pass


class RoleView(View, frozen=True):
    """Amounts and shares cover the role's whole subtree."""

    role: str
    weight: float
    share: float
    """The dominant share, before weighting."""
    fair_share: float
    """What the weights alone would give it, among the roles that want or hold anything."""
    used: Amounts
    offered: Amounts
    reserved: Amounts
    consumed: Amounts
    """What counts against quota."""
    guarantees: Amounts
    limits: Amounts
    frameworks: list[str]
    """Those in this very role."""
    filters: int


class GetRoles(Query[list[RoleView]], frozen=True):
    """Every role in use or with a weight, quota or reservation. Parents come before their children."""


class GetWeights(Query[dict[str, float]], frozen=True):
    pass


class GetQuotas(Query[list[Quota]], frozen=True):
    pass


class FrameworkView(View, frozen=True):
    id: str
    spec: FrameworkSpec
    principal: str
    connected: bool
    subscribed_at: float
    share: float
    used: Amounts
    offered: Amounts
    tasks: int
    offers: int
    last_offer: float | None


class GetFrameworks(Query[list[FrameworkView]], frozen=True):
    """In id order. A page shorter than `limit` is the last."""

    after: str = ""
    limit: int = 500


class AgentView(View, frozen=True):
    spec: AgentSpec
    """As registered."""
    total: Resources
    """With dynamic reservations and volumes."""
    used: Resources
    offers: list[Offer]
    connected: bool
    deactivated: bool
    drain: Literal["", "draining", "drained"]
    registered_at: float
    tasks: int
    unavailability: Window | None


class GetAgents(Query[list[AgentView]], frozen=True):
    """In id order. A page shorter than `limit` is the last."""

    after: str = ""
    limit: int = 500


class AgentLoads(View, frozen=True):
    ids: list[str]
    used: list[int]
    """The percentage in use of each agent's fullest resource, or -1 where it is not active."""


class GetAgentLoads(Query[AgentLoads], frozen=True):
    """A light form of `GetAgents`, for heat maps. A page shorter than `limit` is the last."""

    after: str = ""
    limit: int = 5000


class TaskView(View, frozen=True):
    serial: int
    framework_id: str
    role: str
    agent_id: str
    spec: TaskSpec
    state: TaskState
    launched_at: float
    changed_at: float


class GetTasks(Query[list[TaskView]], frozen=True):
    """In order of `serial`. A page shorter than `limit` is the last."""

    after: int = 0
    limit: int = 1000
    ended: bool = False
    """List the most recently ended tasks, not those underway."""


class InverseAnswer(View, frozen=True):
    hostname: str
    framework_id: str
    answer: Literal["unknown", "accept", "decline"]
    time: float


class MaintenanceView(View, frozen=True):
    schedule: list[Maintenance]
    down: list[str]
    answers: list[InverseAnswer]


class GetMaintenance(Query[MaintenanceView], frozen=True):
    pass
