"""The lines of a trace, as in `docs/reference/traces.md`. Traces are kept, so fields are only ever added."""

import sys
from collections.abc import Collection, Sequence
from typing import Annotated, Literal, NamedTuple, Self

from msgspec import UNSET, Meta, Struct, UnsetType

from apportion.allocator.core.rules import Cycle
from apportion.proto.messages.base import Spec, snake_case
from apportion.proto.messages.frameworks import Constraint, FrameworkSpec
from apportion.proto.messages.offers import AgentInfo, Attributes, InverseOffer, Offer, Window
from apportion.proto.messages.operators import Quota
from apportion.proto.messages.pods import PodExplanation
from apportion.proto.resources import Resources

VERSION = 3
"""In version 1 each op settles by itself. From 2 on, cycles are lines. See also `replay/legacy.py`."""


class Offered(Spec, frozen=True):
    framework: str
    role: str
    agent: str
    resources: Resources

    @classmethod
    def of(cls, offer: Offer) -> Self:
        return cls(offer.framework_id, offer.role, offer.agent.id, offer.resources)


class Placement(NamedTuple):
    agent_id: str
    resources: Resources
    withheld: Resources


class Asked(Spec, frozen=True):
    """An inverse offer."""

    framework: str
    agent: str


class Op(
    Struct, tag=snake_case, tag_field="op", kw_only=True, omit_defaults=True, forbid_unknown_fields=True
):
    at: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None
    """The clock in nanoseconds, where it has moved since the line before."""
    offers: list[Offered] | None = None
    """What came of it. Only checking looks at this."""
    inverse_offers: list[Asked] | None = None


class Configure(Op):
    version: int = 1
    allocation_interval: float = 1.0
    seed: int = 0
    order: Literal["shuffle", "id"] = "id"
    sorter: Literal["drf", "random"] = "drf"
    fair_sharing_excluded: Sequence[str] = ()
    min_allocatable: Sequence[Resources] | None = None
    first_offer_id: int = 1


class Advance(Op):
    seconds: float


class Allocate(Op):
    periodic: bool = False
    placements: list[Sequence[Placement] | None] | None = None
    """In version 2, the placer's answers in the order that it was asked."""
    reach: list[Annotated[int, Meta(ge=0, le=2**31)]] | None = None
    """If it was cut short, how many agents each pass got through."""


class Trigger(Op):
    pass


class Pause(Op):
    pass


class Resume(Op):
    pass


class OnFramework(Op):
    framework: str


class DescribesFramework(OnFramework):
    roles: tuple[str, ...]
    suppressed_roles: tuple[str, ...] = ()
    capabilities: tuple[str, ...] = ()
    min_allocatable: dict[str, list[Resources]] = {}
    constraints: dict[str, list[list[Constraint]]] = {}
    name: str = ""

    @classmethod
    def of(cls, framework_id: str, spec: FrameworkSpec, *more: bool) -> Self:
        wants = spec.roles, spec.suppressed_roles, spec.capabilities, spec.min_allocatable, spec.constraints
        return cls(framework_id, *wants, spec.name, *more)

    def spec(self) -> FrameworkSpec:
        return FrameworkSpec(
            self.name,
            self.roles,
            self.suppressed_roles,
            self.capabilities,
            min_allocatable=self.min_allocatable,
            constraints=self.constraints,
        )


class AddFramework(DescribesFramework):
    active: bool = True


class UpdateFramework(DescribesFramework):
    pass


class RemoveFramework(OnFramework):
    pass


class ActivateFramework(OnFramework):
    pass


class DeactivateFramework(OnFramework):
    pass


class Suppress(OnFramework):
    roles: Sequence[str] = ()


class Revive(OnFramework):
    roles: Sequence[str] = ()


class OnAgent(Op):
    agent: str


class Used(Spec, frozen=True):
    framework: str
    role: str
    resources: Resources


class AddAgent(OnAgent):
    resources: Resources
    used: list[Used] = []
    hostname: str = ""
    attributes: Attributes = {}
    unavailability: Window | None = None
    active: bool = True

    @classmethod
    def of(
        cls, info: AgentInfo, total: Resources, used: Sequence[tuple[str, str, Resources]], active: bool
    ) -> Self:
        uses = [Used(*use) for use in used]
        return cls(info.id, total, uses, info.hostname, info.attributes, info.unavailability, active)


class UpdateAgent(OnAgent):
    """What is absent stays as it is."""

    resources: Resources | None = None
    hostname: str | UnsetType = UNSET
    attributes: Attributes | UnsetType = UNSET
    unavailability: Window | UnsetType | None = UNSET

    @classmethod
    def of(cls, info: AgentInfo, total: Resources) -> Self:
        return cls(info.id, total, info.hostname, info.attributes, info.unavailability)


class RemoveAgent(OnAgent):
    pass


class ActivateAgent(OnAgent):
    pass


class DeactivateAgent(OnAgent):
    pass


class Withhold(OnAgent):
    resources: Resources


class ConvertFree(OnAgent):
    consumed: Resources
    converted: Resources


class SetAllowList(Op):
    hostnames: list[str] | None

    @classmethod
    def of(cls, hostnames: Collection[str] | None) -> Self:
        return cls(None if hostnames is None else sorted(hostnames))


class SetWeight(Op):
    role: str
    weight: float


class SetQuota(Op):
    role: str
    guarantees: str = ""
    limits: str = ""


class SetQuotas(Op):
    quotas: Sequence[Quota]


class SetQueue(Op):
    """Only in version 2."""

    role: str
    waiting: bool


class SetWaiting(Op):
    role: str
    waiting: bool


class SetNominated(Op):
    role: str
    resources: Resources


class NotePods(Op):
    """How some pods stood. Placement is not replayed, so this only serves `why`."""

    pods: Sequence[str]
    explanation: PodExplanation | None


class OnHolding(OnFramework):
    role: str
    agent: str


class Launch(OnHolding):
    resources: Resources


class Decline(OnHolding):
    resources: Resources
    refuse_seconds: float = 0


class Use(OnHolding):
    resources: Resources


class Finish(OnHolding):
    resources: Resources


class Convert(OnHolding):
    consumed: Resources
    converted: Resources


class DeclineOffers(OnFramework):
    ids: list[int]
    refuse_seconds: float = 0

    @classmethod
    def of(cls, offers: Sequence[Offer], refuse_seconds: float) -> Self:
        return cls(offers[0].framework_id, [offer.id for offer in offers], _finite(refuse_seconds))


class AcceptOffers(OnFramework):
    ids: list[int]
    conversions: Sequence[tuple[Resources, Resources]] = ()
    launched: Sequence[Resources] = ()
    refuse_seconds: float = 0

    @classmethod
    def of(
        cls,
        offers: Sequence[Offer],
        conversions: Sequence[tuple[Resources, Resources]],
        launched: Sequence[Resources],
        refuse_seconds: float,
    ) -> Self:
        ids = [offer.id for offer in offers]
        return cls(offers[0].framework_id, ids, conversions, launched, _finite(refuse_seconds))


class AnswerInverse(OnFramework):
    id: int
    accept: bool | None
    refuse_seconds: float = 0

    @classmethod
    def of(cls, inverse_offer: InverseOffer, accept: bool | None, refuse_seconds: float) -> Self:
        return cls(inverse_offer.framework_id, inverse_offer.id, accept, _finite(refuse_seconds))


def outcome(cycles: Sequence[Cycle]) -> tuple[list[Offered], list[Asked]]:
    offers = (offer for cycle in cycles for batch in cycle.offers.values() for offer in batch)
    inverse = (offer for cycle in cycles for batch in cycle.inverse_offers.values() for offer in batch)
    return list(map(Offered.of, offers)), [Asked(offer.framework_id, offer.agent_id) for offer in inverse]


def _finite(seconds: float) -> float:
    """JSON has no infinity."""
    return max(-sys.float_info.max, min(seconds, sys.float_info.max))
