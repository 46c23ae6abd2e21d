"""What one claimant would be offered of one agent, or why nothing. Cycles and `why` both ask here."""

from enum import Enum, auto

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.quota.ledger import Account
from apportion.allocator.core.roles.claimant import Claimant
from apportion.allocator.core.roles.demands import Demands
from apportion.proto.names import is_within
from apportion.proto.resources import Kind
from apportion.proto.resources.amounts import Quantities, round_down
from apportion.proto.resources.resources import Resources, bundle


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


GPUS, CONSTRAINT, TOO_LITTLE, FILTER, NOT_OWED, NOT_OWED_THIS, CUT_TOO_LITTLE, CUT_FILTER = No


def judge_agent(demands: Demands, agent: Agent) -> No | None:
    """What rules out the whole agent, whatever is free on it."""
    if agent.has_gpus and not demands.takes_gpus:
        return GPUS
    if demands.constraints is not None and demands.constraints.first_failed(agent.info) is not None:
        return CONSTRAINT
    return None


def judge(claimant: Claimant, agent: Agent, free: Resources) -> Resources | No:
    """The offer before quota. A part of one that is refused here would be refused too."""
    demands = claimant.demands
    if (refusal := judge_agent(demands, agent)) is not None:
        return refusal
    offer = usable_part(demands, claimant.role, free)
    if not demands.minimum.met_by(offer):
        return TOO_LITTLE
    return FILTER if agent.is_filtered(claimant, offer) else offer


def judge_quota(
    claimant: Claimant, agent: Agent, usable: Resources, account: Account, first_pass: bool
) -> Resources | No:
    """What quota leaves of an offer that `judge` has passed."""
    if first_pass and not account.is_owed(None):
        return NOT_OWED
    offer = cut(usable, account.allowance(first_pass, 0)) if account.binding else usable
    if first_pass:
        if not account.is_owed(offer.footprint().plain):
            return NOT_OWED_THIS
        if offer.footprint().roles:
            offer = _without_inherited(offer, claimant.role)
    if offer is usable:
        return offer
    if not claimant.demands.minimum.met_by(offer):
        return CUT_TOO_LITTLE
    return CUT_FILTER if agent.is_filtered(claimant, offer) else offer


def usable_part(demands: Demands, role: str, resources: Resources) -> Resources:
    """The empty role stands for one that has no reservations."""
    footprint = resources.footprint()
    if footprint.plain_part is None:
        return resources
    if len(footprint.roles) == 1 and not (footprint.revocable or footprint.shared):
        ours = is_within(role, footprint.roles[0])  # The footprint decides, with no look at each kind.
        return resources if ours else bundle(resources.plain, footprint.unreserved)
    others = {
        kind: amount for kind, amount in resources.others.items() if barrier(demands, role, kind) is None
    }
    return resources if len(others) == len(resources.others) else bundle(resources.plain, others)


def barrier(demands: Demands, role: str, kind: Kind) -> str | None:
    """What keeps a claimant from using resources of this kind."""
    if kind.reservations and not is_within(role, kind.reservations[-1].role):
        return "reserved"
    if not demands.takes_revocable and kind.revocable:
        return "revocable"
    if not demands.takes_shared and kind.shared:
        return "shared"
    return None


def cut(usable: Resources, bounds: Quantities) -> Resources:
    """Cut the plain resources down to `bounds`. Returns the same object if they are within them."""
    plain, others = usable.plain, usable.others
    for name, most in bounds.items():
        if usable.footprint().plain.get(name, 0) <= most:
            continue
        most = most and round_down(name, most)
        if plain.get(name, 0) > most:
            plain = {**plain, name: most}
            if not most:
                del plain[name]
        if name == "disk":
            others = _cut_separate_disks(others, most - plain.get(name, 0))
    return usable if plain is usable.plain and others is usable.others else bundle(plain, others)


def _cut_separate_disks(others: dict[Kind, int], most: int) -> dict[Kind, int]:
    """They get what the root disk has left of the bound. A mount disk goes whole or not at all."""
    disks = [kind for kind in others if kind.disk and not (kind.reservations or kind.revocable)]
    others = dict(others) if disks else others
    for kind in sorted(disks):
        size = others.pop(kind)
        if size <= most or (most and not kind.indivisible):
            others[kind] = min(size, most)
            most -= others[kind]
    return others


def _without_inherited(offer: Resources, role: str) -> Resources:
    """Scalars that are reserved for an ancestor wait for the second pass."""
    others = {
        kind: amount
        for kind, amount in offer.others.items()
        if kind.type != "SCALAR" or kind.revocable or kind.role in (None, role)
    }
    return offer if len(others) == len(offer.others) else bundle(offer.plain, others)
