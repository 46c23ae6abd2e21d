"""The gang search: choose a domain and the members, then try ever more thorough ways to place them."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice

from apportion.allocator.placement.bindings import Assignment
from apportion.allocator.placement.effort import Effort
from apportion.allocator.placement.gangs.domains import inside, roomiest_first, tightest_first
from apportion.allocator.placement.gangs.in_bulk import first_fit, in_bulk
from apportion.allocator.placement.gangs.members import Gang, Kind, may_fit, size, sort_members
from apportion.allocator.placement.gangs.one_by_one import STEPS_PER_SEARCH, OneByOne
from apportion.allocator.placement.gangs.packing import MOST_KINDS, Packing
from apportion.allocator.placement.state.cluster import State
from apportion.allocator.placement.view import View

_STEPS = 60_000
_BACKTRACKING_STEPS = 8_000
_STEPS_PER_OVERLAY = 100
_STEPS_PER_KIND = 20
_MOST_BACKTRACKED = 16
_MOST_TIES = 16
_MOST_SEARCHED_FOR = 5000
"""A search for each of more members would keep other clients waiting."""

Found = list[Assignment] | None


def plan_gang(view: View, gang: Gang, effort: Effort | None = None, scored: bool = True) -> Found:
    """Nodes for `gang.minimum` members. Unless they are to be `scored`, any will do."""
    if len(gang.shapes) == 1 and not gang.topology:
        node = view.search(gang.shapes[0]).best(gang.bias_for(0, view.nodes))
        return None if node is None else [Assignment(0, gang.shapes[0], node.name)]
    kinds = sort_members(view, gang)
    if not may_fit(view.nodes, kinds, gang.minimum):
        return None
    planner = _Planner(view, gang, effort or Effort(_STEPS + 4 * STEPS_PER_SEARCH * len(gang.shapes)), scored)
    return planner.in_one_domain(kinds) if gang.topology else planner.minimum(kinds)


class _Planner:
    def __init__(self, view: View, gang: Gang, effort: Effort, scored: bool) -> None:
        self._view, self._nodes, self._gang, self._effort = view, view.nodes, gang, effort
        self._scored = scored and gang.bias is None

    def in_one_domain(self, kinds: list[Kind]) -> Found:
        """The rest of the gang must follow its minimum, so a domain that holds them all comes first."""
        nodes, topology, minimum = self._nodes, self._gang.topology, self._gang.minimum
        for domain in self._in_turn(tightest_first(nodes, kinds, topology), kinds):
            there = [inside(nodes, kind, topology, domain) for kind in kinds]
            if found := self._all(there):
                return found if len(found) == minimum else self.minimum(there) or found[:minimum]
        partly = roomiest_first(nodes, kinds, topology, minimum) if minimum < size(kinds) else []
        for domain in self._in_turn(partly, kinds):
            if found := self.minimum([inside(nodes, kind, topology, domain) for kind in kinds]):
                return found
        return None

    def minimum(self, kinds: list[Kind]) -> Found:
        """The first members if they fit, or else the smallest that do."""
        need = self._gang.minimum
        if need == size(kinds):
            return self._all(kinds)
        first = [kind._replace(members=[each for each in kind.members if each < need]) for kind in kinds]
        found = self._all([kind for kind in first if kind.members])
        if found or len(kinds) == 1:
            return found
        smallest, left = [], need
        for kind in reversed(kinds):
            if count := min(kind.most, left):
                smallest.append(kind._replace(members=kind.members[:count]))
                left -= count
        return self._one_by_one(kinds[::-1]).place(need) or (None if left else self._all(smallest[::-1]))

    def _all(self, kinds: list[Kind], untied: bool = False) -> Found:
        need, view = size(kinds), self._view
        if not may_fit(self._nodes, kinds, need):
            return None
        shapes = {self._gang.shapes[member] for kind in kinds for member in kind.members}
        by_sums = all(view.search(shape).by_sums_alone() for shape in shapes)
        if by_sums and len(kinds) == 1 and not self._scored:
            return first_fit(view, self._gang, kinds[0])
        large = by_sums and need > _MOST_SEARCHED_FOR and len(kinds) <= MOST_KINDS
        if large and (found := in_bulk(view, self._gang, kinds, self._scored)):
            return found
        if found := self._one_by_one(kinds).place(need):
            return found
        if not untied and (found := self._near_each_other(kinds)):
            return found
        if 1 < len(kinds) <= MOST_KINDS:
            parts = Packing(view.state, kinds, self._gang.bias, self._effort).solve()
            if parts is None or (found := self._one_by_one(parts).place(need)):
                return found
        # What is left is a puzzle of affinities, spread, volumes or devices.
        if self._effort.exhausted or (len(kinds) == 1 and need > _MOST_BACKTRACKED):
            return None
        effort = Effort(_BACKTRACKING_STEPS + STEPS_PER_SEARCH * need, self._effort)
        most_constrained_first = sorted(kinds, key=lambda kind: len(kind.rows))
        return OneByOne(view, self._gang, most_constrained_first, effort).place(need, backtrack=True)

    def _near_each_other(self, kinds: list[Kind]) -> Found:
        """Required affinity between members draws them all to where the first went, so try each domain."""
        nodes = self._nodes
        for topology, tied in _ties(self._view.state, kinds).items():
            domains = tightest_first(nodes, [kinds[index] for index in sorted(tied)], topology)
            for domain in self._in_turn(domains, kinds):
                there = [
                    inside(nodes, kind, topology, domain) if i in tied else kind
                    for i, kind in enumerate(kinds)
                ]
                if found := self._all(there, untied=True):
                    return found
        return None

    def _in_turn(self, domains: list[int], kinds: list[Kind]) -> Iterator[int]:
        """Once half of the effort has gone on domains that were too tight, any will do: try the loosest."""
        waiting, half = deque(domains), self._effort.left // 2
        while waiting and self._effort.spend(_STEPS_PER_KIND * (1 + len(kinds))):
            yield waiting.popleft() if self._effort.left > half else waiting.pop()

    def _one_by_one(self, kinds: Sequence[Kind]) -> OneByOne:
        self._effort.spend(_STEPS_PER_OVERLAY)
        return OneByOne(self._view, self._gang, kinds, self._effort)


def _ties(state: State, kinds: list[Kind]) -> dict[str, set[int]]:
    """By topology label: the kinds that required affinity ties to others of the gang, and those others."""
    ties: dict[str, set[int]] = {}
    terms = dict.fromkeys(term for kind in kinds for term in kind.shape.traits.terms if term.ties)
    for term in islice(terms, _MOST_TIES):
        if partners := {i for i, kind in enumerate(kinds) if state.covers(term.pods, kind.shape.traits)}:
            holders = {i for i, kind in enumerate(kinds) if term in kind.shape.traits.terms}
            ties.setdefault(term.topology_key, set()).update(partners, holders)
    return ties
