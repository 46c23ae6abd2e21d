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
    """agents, agents_connected, agents_active, agents_unreachable, frameworks, frameworks_connected, offers,
    filters, nominations."""
    counters: dict[str, int]
    """Since the start: cycles, offers, accepted, declined, rescinded, agents_removed, nominations, backfills,
    evictions."""
    tasks: dict[str, int]
    """By state: how many are in it now (underway or unreachable), or have ended in it since the start."""
    holding_back: bool
    """After a restart, until most known agents are back."""
    started_at: float = 0.0


class GetSummary(Query[Summary], frozen=True):
    pass


class BindingLimit(View, frozen=True):
    """A limit, of a role or of an ancestor, that leaves too little for what is wanted."""

    role: str
    resource: str
    consumed: float
    limit: float
    text: str
    """As in `eng is at its limit: cpus 2 of 2`."""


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
    deserved_share: float = 0.0
    """What it would hold if all that is wanted were divided by weight, within quota."""
    binding: list[BindingLimit] = []


class GetRoles(Query[list[RoleView]], frozen=True):
    """Every role in use or with a weight, quota or reservation. Parents come before their children."""

    after: str = ""
    limit: int | None = None
    """A page shorter than this is the last. None asks for all of them at once."""
    shares: bool = True
    """False leaves `fair_share` and `deserved_share` at 0, and so spares a look at every other role."""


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
    from_before: bool = False
    """It may be older than this start of the master, so `last_offer` tells only of the time since."""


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
    ids: tuple[str, ...] = ()
    """Only these, as far as they exist."""


class UnreachableAgent(View, frozen=True):
    spec: AgentSpec
    since: float


class GetUnreachableAgents(Query[list[UnreachableAgent]], frozen=True):
    """Those that timed out and may yet return, in id order. A page shorter than `limit` is the last."""

    after: str = ""
    limit: int = 500


class GetOffers(Query[list[Offer]], frozen=True):
    """The outstanding offers, in order of framework id and then of id. A short page is the last."""

    after: tuple[str, int] = ("", 0)
    """The `framework_id` and the `id` of the last offer of the page before."""
    limit: int = 1000
    framework_id: str | None = None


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
    # What came with its last change of state.
    message: str = ""
    reason: str = ""
    exit_code: int | None = None
    signal: int | None = None
    principal: str = ""
    run: str = ""
    address: str = ""
    """Its agent's."""


class GetTasks(Query[list[TaskView]], frozen=True):
    """In order of `serial`. A page shorter than `limit` is the last."""

    after: int = 0
    limit: int = 1000
    ended: bool = False
    """List the most recently ended tasks, not those underway."""
    unreachable: bool = False
    """List the tasks of unreachable agents, not those underway."""
    agent_id: str | None = None
    framework_id: str | None = None
    task_id: str | None = None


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


class Audit(Query[None], frozen=True):
    """Recount the books, and refuse if they do not add up. It is slow, and only for the manual clock."""
