"""What one claimant would be offered of one agent, or why nothing. Cycles and `why` both ask here."""

from enum import Enum, auto

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.constraints import first_failed
from apportion.allocator.core.books.filters import is_filtered
from apportion.allocator.core.books.minimum import meets
from apportion.allocator.core.books.nodes import Claimant
from apportion.allocator.core.quota.cutting import cut
from apportion.allocator.core.quota.ledger import Ledger
from apportion.proto.names import is_within
from apportion.proto.resources import Kind, Resources


class No(Enum):
    # These last until the agent or the claimant changes.
    GPUS = auto()
    CONSTRAINT = auto()
    TOO_LITTLE = auto()
    FILTER = auto()
    # These depend on what everyone else holds.
    NOT_OWED = auto()
    """The first pass only serves roles that are owed something."""
    NOT_OWED_THIS = auto()
    CUT_TOO_LITTLE = auto()
    CUT_FILTER = auto()


def judge(claimant: Claimant, agent: Agent, free: Resources) -> Resources | No:
    """The offer before quota. A part of one that is refused here would be refused too."""
    if agent.has_gpus and not claimant.takes_gpus:
        return No.GPUS
    if claimant.constraints and first_failed(claimant.constraints, agent.info):
        return No.CONSTRAINT
    offer = usable_part(claimant, free) if agent.special else free
    if not meets(offer, claimant.minimum):
        return No.TOO_LITTLE
    if agent.filters and is_filtered(claimant, agent, offer):
        return No.FILTER
    return offer


def judge_quota(
    claimant: Claimant, agent: Agent, usable: Resources, ledger: Ledger, first_pass: bool
) -> Resources | No:
    """What quota leaves of an offer that `judge` has passed."""
    owed, most = ledger.account_of(claimant.role).room()
    if first_pass and not owed:
        return No.NOT_OWED
    offer, is_owed = cut(usable, owed if first_pass else {}, most, ledger)
    if first_pass:
        if not is_owed:
            return No.NOT_OWED_THIS
        if agent.special:
            offer = offer.where(lambda kind: not _is_inherited(kind, claimant.role))
    if offer is not usable:
        if not meets(offer, claimant.minimum):
            return No.CUT_TOO_LITTLE
        if agent.filters and is_filtered(claimant, agent, offer):
            return No.CUT_FILTER
    return offer


def usable_part(claimant: Claimant, resources: Resources) -> Resources:
    others = {kind: amount for kind, amount in resources.others.items() if barrier(claimant, kind) is None}
    return resources if len(others) == len(resources.others) else Resources(resources.plain, others)


def barrier(claimant: Claimant, kind: Kind) -> str | None:
    """What keeps the claimant from using resources of this kind."""
    if kind.reservations and not is_within(claimant.role, kind.reservations[-1].role):
        return "reserved"
    if kind.revocable and not claimant.takes_revocable:
        return "revocable"
    if kind.shared and not claimant.takes_shared:
        return "shared"
    return None


def _is_inherited(kind: Kind, role: str) -> bool:
    """Scalars that are reserved for an ancestor wait for the second pass."""
    return kind.type == "SCALAR" and not kind.revocable and kind.role not in (None, role)
