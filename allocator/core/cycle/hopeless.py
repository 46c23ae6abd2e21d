"""Whom quota leaves nothing, so that thousands of roles at their limits need not be asked again and again.

Within a pass, what quota allows only shrinks.
"""

from apportion.allocator.core.books.contenders import Contenders
from apportion.allocator.core.cycle.judge import CUT_TOO_LITTLE, NOT_OWED, NOT_OWED_THIS, No
from apportion.allocator.core.quota.ledger import Account, Ledger
from apportion.allocator.core.roles.claimant import Claimant
from apportion.proto.names import is_within
from apportion.proto.resources.amounts import Quantities
from apportion.proto.resources.footprint import COMMON
from apportion.proto.resources.resources import Resources


def limit_reached(claimant: Claimant, account: Account, ledger: Ledger) -> Account | None:
    """The account whose limit leaves the claimant nothing on any agent, until its consumption falls."""
    alternatives = claimant.demands.minimum.alternatives
    while account.limited and account.parent is not None and alternatives:
        for amounts in alternatives:
            if account.has_left(amounts):
                break
        else:
            return account if _has_only_plain(claimant, ledger) else None
        account = account.parent
    return None


def is_hopeless(claimant: Claimant, account: Account, ledger: Ledger, verdict: Resources | No) -> bool:
    """Whether it can get nothing more in this pass, on any agent."""
    if verdict is not CUT_TOO_LITTLE:
        return verdict is NOT_OWED
    within_reach = claimant.demands.minimum.within_reach(account.allowance(True, 0))
    return not within_reach and _has_only_plain(claimant, ledger)


def is_hopeless_for(
    claimant: Claimant, account: Account, free: Resources, refusal: No, first_pass: bool
) -> bool:
    """Whether it can get nothing more in this pass of a bundle with the shortlist of `free`."""
    if refusal is not CUT_TOO_LITTLE and refusal is not NOT_OWED_THIS:
        return False
    footprint, bounds = free.footprint(), account.allowance(first_pass, 0)
    if refusal is NOT_OWED_THIS:
        return not account.is_owed({name: 1 for name in footprint.plain if bounds.get(name, 1)})
    if footprint.revocable and claimant.demands.takes_revocable:
        return False
    for role in footprint.roles:
        if is_within(claimant.role, role):
            return False
    return not claimant.demands.minimum.within_reach(_without_absent(bounds, free))


def subtree_at_limit(account: Account, free: Resources, contenders: Contenders) -> Account | None:
    """An account, this or an ancestor, whose limits leave nobody beneath it enough of `free`."""
    footprint = free.footprint()
    while account.limited and account.parent is not None and not footprint.revocable:
        for role in footprint.roles:
            if is_within(role, account.role) or is_within(account.role, role):
                return None
        if not contenders.any_minimum_within(_without_absent(account.left(), free)):
            return account
        account = account.parent
    return None


def _without_absent(bounds: Quantities, free: Resources) -> Quantities:
    for name in COMMON:
        if name not in free.footprint().plain:
            bounds[name] = 0
    return bounds


def _has_only_plain(claimant: Claimant, ledger: Ledger) -> bool:
    """Whether no agent has scalars for it that quota leaves uncut."""
    if claimant.demands.takes_revocable and ledger.revocable:
        return False
    return not ledger.has_reservation_for(claimant.role)
