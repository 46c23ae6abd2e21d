"""What each role with quota consumes, and what is held back for it. For each name:

unmet     = max(0, guarantee - consumption)
held back = max(unmet, held back for the children)
slack     = held back - held back for the children
spare     = max(0, free in the cluster - held back for the top-level roles)
"""

from collections.abc import Callable, Iterator

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.nodes import Claimant
from apportion.proto.resources import Kind, Resources
from apportion.proto.resources.amounts import Quantities


def is_plain(kind: Kind) -> bool:
    """Scalar, unreserved and not revocable. Unlike `Kind.plain`, this includes separate disks."""
    return kind.type == "SCALAR" and not (kind.reservations or kind.revocable)


def plain_amounts(resources: Resources) -> Quantities:
    amounts = resources.plain
    for kind, units in resources.others.items():
        if kind.disk and is_plain(kind):
            amounts = amounts | {kind.name: amounts.get(kind.name, 0) + units}
    return amounts


class Account:
    """A role that has quota, or an ancestor of one. Its dictionaries may hold zeros."""

    __slots__ = (
        "benched",
        "beneath",
        "children",
        "consumed",
        "guarantees",
        "held_back",
        "limits",
        "parent",
        "role",
    )

    def __init__(self, role: str, parent: "Account | None", consumed: Quantities) -> None:
        self.role = role
        self.parent = parent
        self.children: dict[str, Account] = {}
        self.guarantees: Quantities = {}
        self.limits: Quantities = {}
        self.consumed = consumed
        self.held_back: Quantities = {}
        """Has every name that is guaranteed here or beneath."""
        self.beneath: Quantities = {}
        """The sum held back for its children."""
        self.benched: dict[Claimant, None] = {}
        """Those who can get nothing until its consumption falls."""

    def lineage(self) -> Iterator["Account"]:
        """Itself and its ancestors, without the root."""
        account = self
        while account.parent:
            yield account
            account = account.parent

    def slack(self) -> Quantities:
        beneath = self.beneath
        return {name: left for name, held in self.held_back.items() if (left := held - beneath.get(name, 0))}

    def room(self, top: "Account | None" = None) -> tuple[Quantities, Quantities]:
        """What a claimant here is owed, and the most that the limits up to `top` let it take."""
        owed: Quantities = {}
        most: Quantities = {}
        account = self
        while account.parent:
            held_back, beneath, consumed = account.held_back, account.beneath, account.consumed
            for name, held in held_back.items():
                if slack := held - beneath.get(name, 0):
                    owed[name] = owed.get(name, 0) + slack
            for name, limit in account.limits.items():
                # What is held back under this limit, and not owed to the claimant, is for others.
                left = limit - consumed.get(name, 0) - held_back.get(name, 0) + owed.get(name, 0)
                if name not in most or left < most[name]:
                    most[name] = left if left > 0 else 0
            if account is top:
                break
            account = account.parent
        return owed, most


class Ledger:
    def __init__(self) -> None:
        self.root = Account("", None, {})
        self.accounts: dict[str, Account] = {}
        self.free: Quantities = {}
        """Plain resources, in the whole cluster."""

    def account_of(self, role: str) -> Account:
        """The role's own, or else its nearest ancestor's."""
        while role and role not in self.accounts:
            role = role.rpartition("/")[0]
        return self.accounts[role] if role else self.root

    def spare(self, name: str) -> int | None:
        """None if nothing of this name is held back, so that only what is free bounds an offer."""
        held = self.root.beneath.get(name)
        return max(0, self.free.get(name, 0) - held) if held else None

    def allowance(self, role: str) -> Quantities:
        """The most that the role can take now, by name. An absent name is unbounded."""
        owed, most = self.account_of(role).room()
        for name in self.root.beneath:
            if (spare := self.spare(name)) is not None:
                bound = spare + owed.get(name, 0)
                most[name] = min(bound, most.get(name, bound))
        return most

    def recount(self, agent: Agent, free: Quantities) -> None:
        sums = self.free
        if agent.counted:
            for name, units in agent.counted.items():
                sums[name] -= units
        for name, units in free.items():
            sums[name] = sums.get(name, 0) + units
        agent.counted = free

    def consume(self, role: str, amounts: Quantities, sign: int) -> None:
        account = self.account_of(role)
        while parent := account.parent:
            consumed = account.consumed
            for name, units in amounts.items():
                consumed[name] = consumed.get(name, 0) + sign * units
            if account.held_back:
                _hold_back(account, parent)
            account = parent

    def set_quota(
        self, role: str, guarantees: Quantities, limits: Quantities, consumption: Callable[[str], Quantities]
    ) -> None:
        account = self._open(role, consumption)
        names = account.guarantees.keys() | guarantees.keys()
        account.guarantees, account.limits = guarantees, limits
        while parent := account.parent:
            for name in sorted(names):
                account.held_back.setdefault(name, 0)
                parent.beneath.setdefault(name, 0)
            _hold_back(account, parent)
            if not (account.guarantees or account.limits or account.children):
                del parent.children[account.role], self.accounts[account.role]
            account = parent

    def _open(self, role: str, consumption: Callable[[str], Quantities]) -> Account:
        if role and role not in self.accounts:
            parent = self._open(role.rpartition("/")[0], consumption)
            self.accounts[role] = parent.children[role] = Account(role, parent, consumption(role))
        return self.account_of(role)

    def take_benched(self, role: str) -> list[Claimant]:
        """Those who were benched by a limit of this role or of an ancestor."""
        benched: list[Claimant] = []
        for account in self.account_of(role).lineage():
            benched += account.benched
            account.benched.clear()
        return benched

    def take_all_benched(self) -> list[Claimant]:
        limiting = [role for role, account in self.accounts.items() if account.benched]
        return [claimant for role in limiting for claimant in self.take_benched(role)]

    def suppose_returned(self, role: str, amounts: Quantities, sign: int = 1) -> None:
        """For trying out what rescinding an offer would do. A sign of -1 undoes it."""
        self.consume(role, amounts, -sign)
        for name, units in amounts.items():
            self.free[name] = self.free.get(name, 0) + sign * units


def _hold_back(account: Account, parent: Account) -> None:
    held_back, guarantees, beneath = account.held_back, account.guarantees, account.beneath
    for name, before in held_back.items():
        held = guarantees[name] - account.consumed.get(name, 0) if name in guarantees else 0
        least = beneath.get(name, 0)
        if held < least:
            held = least
        if held != before:
            held_back[name] = held
            parent.beneath[name] += held - before
