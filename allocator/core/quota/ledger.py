"""The quota ledger: each role's budgets, kept in step with what is held, reserved and free."""

from collections import Counter
from collections.abc import Callable

from apportion.allocator.core.quota.budget import Budget
from apportion.proto.names import is_within, lineage
from apportion.proto.resources.amounts import Quantities, add_into
from apportion.proto.resources.resources import Resources

_REMEMBERED_ROLES = 100_000


class Account:
    """A role that has quota, or an ancestor of one. It has a budget for each name in those quotas."""

    __slots__ = ("binding", "budgets", "children", "depth", "limited", "parent", "role")

    def __init__(self, role: str, parent: "Account | None") -> None:
        self.role = role
        self.parent = parent
        self.depth: int = 0 if parent is None else parent.depth + 1
        self.children: dict[str, Account] = {}
        self.budgets: dict[str, Budget] = {}
        self.binding: list[Budget] = []
        """For each name that could bound an offer here, the nearest budget. Mostly there are none."""
        self.limited = False
        """Whether it or an ancestor has a limit."""

    def left(self) -> Quantities:
        """What its own limits leave. It may be negative."""
        left = {}
        for budget in self.budgets.values():
            if budget.limit is not None:
                left[budget.name] = budget.left() or 0
        return left

    def has_left(self, amounts: Quantities) -> bool:
        """Whether its own limits leave this much."""
        for name, units in amounts.items():
            budget = self.budgets.get(name)
            if budget is not None and (left := budget.left()) is not None and left < units:
                return False
        return True

    def slack(self) -> Quantities:
        """What is held back for it, and not for any of its children."""
        return {
            name: slack for name, each in self.budgets.items() if (slack := each.held_back - each.beneath)
        }

    def allowance(self, with_owed: bool, depth: int) -> Quantities:
        """The most that may be offered here, by the accounts at `depth` and deeper. Absent is unbounded."""
        bounds = {}
        for budget in self.binding:
            if (most := budget.allowance(with_owed, depth)) is not None:
                bounds[budget.name] = most
        return bounds

    def is_owed(self, amounts: Quantities | None) -> bool:
        """Whether a claimant here is owed some of these, or with None, of anything."""
        for budget in self.binding:
            if (amounts is None or budget.name in amounts) and budget.owed():
                return True
        return False

    def lineage(self) -> list["Account"]:
        """Itself and its ancestors, without the root."""
        return [] if self.parent is None else [self, *self.parent.lineage()]

    def subtree(self) -> list["Account"]:
        accounts = [self]
        for account in accounts:
            accounts += account.children.values()
        return accounts


class Ledger:
    def __init__(self) -> None:
        self.root = Account("", None)
        self.accounts: dict[str, Account] = {}
        """Empty while no quota is set."""
        self.quotas: dict[str, tuple[Quantities, Quantities]] = {}
        """Guarantees and limits, as they were set."""
        self.reserved: dict[str, Quantities] = {}
        """Scalars by the very role that they are reserved for."""
        self.revocable = 0
        """How many revocable scalars the agents have."""
        self.nominated: dict[str, Quantities] = {}
        self._guarantors: Counter[str] = Counter()
        """By name, how many roles have a guarantee of it."""
        self._guaranteed: list[Budget] = []
        """The root's budgets of those names."""
        self._nearest: dict[str, Account] = {}

    def account_of(self, role: str) -> Account:
        """The role's own, or else its nearest ancestor's."""
        account = self._nearest.get(role)
        if account is None:
            if len(self._nearest) == _REMEMBERED_ROLES:
                self._nearest.clear()
            above = self.account_of(role.rpartition("/")[0]) if role else None
            account = self.accounts.get(role, above or self.root)
            self._bind(account, above)
            self._nearest[role] = account
        return account

    def promised_beneath(self, role: str) -> Quantities:
        """What its sub-roles are guaranteed in all. The empty role stands for the whole tree."""
        account = self.accounts.get(role) if role else self.root
        budgets = account.budgets.values() if account else ()
        return {budget.name: budget.promised_beneath for budget in budgets if budget.promised_beneath}

    def holds_back(self, amounts: Quantities | None) -> bool:
        """Whether some of these, or with None some of anything, is held back for a guarantee."""
        for budget in self._guaranteed:
            if budget.beneath and (amounts is None or budget.name in amounts):
                return True
        return False

    def consume(self, role: str, amounts: Quantities, sign: int) -> None:
        for budget in self.account_of(role).binding:
            if budget.parent is not None and (units := amounts.get(budget.name)):
                budget.consume(units if sign > 0 else -units)

    def count_free(self, before: Resources, after: Resources) -> None:
        """What is free on some agent has changed."""
        for budget in self._guaranteed:
            budget.free += after.footprint().plain.get(budget.name, 0)
            budget.free -= before.footprint().plain.get(budget.name, 0)

    def count_total(self, total: Resources, sign: int) -> bool:
        """Count an agent's reservations as consumed. Says whether some role, or all, had nothing like it."""
        before = len(self.reserved), self.revocable > 0
        by_role: dict[str, Quantities] = {role: {} for role in total.footprint().roles}
        for kind, units in total.others.items():
            if kind.type == "SCALAR":
                self.revocable += sign * kind.revocable
                if kind.reservations:
                    amounts = by_role[kind.reservations[-1].role]
                    amounts[kind.name] = amounts.get(kind.name, 0) + units
        for role, amounts in by_role.items():
            self.consume(role, amounts, sign)
            add_into(self.reserved.setdefault(role, {}), amounts, sign)
            if not self.reserved[role]:
                del self.reserved[role]
        return (len(self.reserved), self.revocable > 0) > before

    def has_reservation_for(self, role: str) -> bool:
        return bool(self.reserved) and not self.reserved.keys().isdisjoint(lineage(role))

    def set_nominated(self, role: str, amounts: Quantities) -> None:
        before = self.nominated.pop(role, {})
        if amounts:
            self.nominated[role] = amounts
        for name in self.root.budgets.keys() & {*before, *amounts}:
            for account in (*self.account_of(role).lineage(), self.root):
                if name in account.budgets:
                    account.budgets[name].nominated += amounts.get(name, 0) - before.get(name, 0)

    def set_quota(
        self,
        role: str,
        guarantees: Quantities,
        limits: Quantities,
        consumption: Callable[[str], Quantities],
        free: Callable[[], Quantities],
    ) -> None:
        """The functions work out afresh what a subtree consumes and what is free, for new budgets."""
        if guarantees or limits:
            self.quotas[role] = guarantees, limits
        elif self.quotas.pop(role, None) is None:
            return
        account = self._open(role)
        for name in sorted({*account.budgets, *guarantees, *limits}):
            budget = self._budget(account, name, consumption)
            if name in guarantees and not self._guarantors[name]:
                self.root.budgets[name].free = free().get(name, 0)
            self._guarantors[name] += (name in guarantees) - bool(budget.guarantee)
            budget.set_quota(guarantees.get(name, 0), limits.get(name))
        self._guarantors = +self._guarantors
        self._guaranteed = [self.root.budgets[name] for name in self._guarantors]
        self._prune(account, list(account.budgets))
        self._nearest.clear()

    def _open(self, role: str) -> Account:
        if role and role not in self.accounts:
            parent = self._open(role.rpartition("/")[0])
            self.accounts[role] = parent.children[role] = Account(role, parent)
        return self.accounts.get(role, self.root)

    def _budget(self, account: Account, name: str, consumption: Callable[[str], Quantities]) -> Budget:
        if name not in account.budgets:
            role = account.role
            parent = None if account.parent is None else self._budget(account.parent, name, consumption)
            inside = [each for path, each in self.nominated.items() if not role or is_within(path, role)]
            nominated = sum([amounts.get(name, 0) for amounts in inside])
            consumed = consumption(role).get(name, 0) if role else 0
            account.budgets[name] = Budget(role, name, parent, consumed, nominated)
        return account.budgets[name]

    def _prune(self, account: Account | None, names: list[str]) -> None:
        """Close the budgets of these names that serve nothing any more, and the accounts left with none."""
        while account is not None and (names := [name for name in names if _is_unused(account, name)]):
            for name in names:
                del account.budgets[name]
            if account.parent is not None and not account.budgets:
                del account.parent.children[account.role], self.accounts[account.role]
            account = account.parent

    def _bind(self, account: Account, above: Account | None) -> None:
        if above is None:
            account.binding = self._guaranteed
        elif account is not above:
            account.binding = list(({each.name: each for each in above.binding} | account.budgets).values())
            account.limited = above.limited or bool(account.left())


def _is_unused(account: Account, name: str) -> bool:
    budget = account.budgets[name]
    if budget.guarantee or budget.limit is not None:
        return False
    return not any(name in child.budgets for child in account.children.values())
