"""Shortlists: the order over only those who could use a certain sort of agent.

Claimants that refuse most agents stay first in the order, because they get little. Asking each of them about
each agent would cost agents x claimants. So agents are sorted by what decides who can use them, and once a
sort has met with enough refusals to pay for it, it gets a sorter of its own for the rest of the pass.
"""

from collections.abc import Hashable

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.contenders import Contenders
from apportion.allocator.core.cycle.judge import judge_agent, usable_part
from apportion.allocator.core.roles.claimant import Claimant
from apportion.allocator.core.roles.constraints import attribute_of
from apportion.allocator.core.roles.demands import Demands
from apportion.allocator.core.roles.tree import RoleTree
from apportion.allocator.core.sorter.sorter import Sorter
from apportion.proto.resources.resources import Resources

_SEATS_PER_REFUSAL = 2
"""How many claimants may be sorted into a shortlist for each refusal that it could have saved."""


class Shortlist:
    """For bundles with the same names and reservations, on agents that the same classes admit."""

    __slots__ = ("admitting", "cost", "roles", "satisfied", "sorter")

    def __init__(
        self, admitting: tuple[Demands, ...], satisfied: tuple[Demands, ...], roles: tuple[str, ...]
    ):
        self.admitting = admitting
        self.satisfied = satisfied
        """The classes for which the unreserved part is enough."""
        self.roles = roles
        self.cost = 0
        """The seats that refusals have not paid for yet."""
        self.sorter: Sorter | None = None


class Shortlists:
    """They hold for one pass, in which nobody joins the order and no share falls."""

    def __init__(self, contenders: Contenders, tree: RoleTree) -> None:
        self._contenders = contenders
        self._tree = tree
        self._unkeyed: list[Demands] = []
        self._keyed: dict[str, dict[str, list[Demands]]] = {}
        """By attribute and value: the classes whose constraints ask for some such value."""
        attributes: set[str] = set()
        for demands in contenders.by_demands:
            keys = [] if demands.constraints is None else demands.constraints.keys
            attributes.update(() if demands.constraints is None else demands.constraints.attributes)
            for name, value in keys:
                self._keyed.setdefault(name, {}).setdefault(value, []).append(demands)
            if not keys:
                self._unkeyed.append(demands)
        self.patience = len(self._unkeyed)
        """The refusals that cost about as much as finding a shortlist."""
        self._attributes = list(attributes)
        self._admitting: dict[Hashable, tuple[Demands, ...]] = {}
        self._known: dict[Hashable, Shortlist] = {}

    def find(self, agent: Agent, free: Resources) -> Shortlist:
        admitting, footprint = self._classes_admitting(agent), free.footprint()
        satisfied = tuple([each for each in admitting if each.minimum.met_by(usable_part(each, "", free))])
        key = admitting, satisfied, footprint.roles, tuple(footprint.plain), footprint.revocable
        shortlist = self._known.get(key)
        if shortlist is None:
            shortlist = self._known[key] = Shortlist(admitting, satisfied, footprint.roles)
            for each in satisfied:
                shortlist.cost += len(self._contenders.by_demands.get(each, ()))
            for role in footprint.roles:
                shortlist.cost += self._contenders.sorter.size_under(self._tree.roles.get(role))
        return shortlist

    def pay_for(self, shortlist: Shortlist) -> Sorter | None:
        """Count a refusal. Returns the shortlist's sorter, once it is worth having."""
        shortlist.cost -= _SEATS_PER_REFUSAL
        if shortlist.sorter is None and shortlist.cost <= 0:
            shortlist.sorter = self._contenders.sorter.narrowed(self._members(shortlist))
        return shortlist.sorter

    def _members(self, shortlist: Shortlist) -> dict[Claimant, None]:
        members: dict[Claimant, None] = {}
        for demands in shortlist.satisfied:
            members.update(self._contenders.by_demands.get(demands, ()))
        for role in shortlist.roles:
            for claimant in self._contenders.sorter.claimants_under(self._tree.roles.get(role)):
                if isinstance(claimant, Claimant) and claimant.demands in shortlist.admitting:
                    members[claimant] = None
        return members

    def _classes_admitting(self, agent: Agent) -> tuple[Demands, ...]:
        traits = agent.has_gpus, *[attribute_of(agent.info, name) for name in self._attributes]
        admitting = self._admitting.get(traits)
        if admitting is None:
            classes = list(self._unkeyed)
            for name, by_value in self._keyed.items():
                value = attribute_of(agent.info, name)
                if isinstance(value, str):
                    classes += by_value.get(value, ())
                elif value is not None:  # A number passes every test for equality.
                    classes += [each for group in by_value.values() for each in group]
            admitting = tuple([each for each in dict.fromkeys(classes) if judge_agent(each, agent) is None])
            self._admitting[traits] = admitting
        return admitting
