"""The pods on the nodes, grouped by what affinity and spread can tell apart, and counted by node."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from apportion.allocator.placement.state.nodes import Nodes
from apportion.allocator.placement.state.selectors import matches
from apportion.proto.messages.pods import NAMESPACE_LABEL, Pod, PodTerm, Selector

_T = TypeVar("_T", bound=Hashable)
Counts = NDArray[np.float64]
"""Floats, because that is what `bincount` sums."""
_MOST_CELLS = 4_000_000


class Match(NamedTuple):
    """A set of pods."""

    selector: Selector | None
    namespaces: tuple[str, ...]
    namespace_selector: Selector | None = None

    @staticmethod
    def of(term: PodTerm, namespace: str) -> "Match":
        own = not term.namespaces and term.namespace_selector is None
        return Match(term.selector, (namespace,) if own else term.namespaces, term.namespace_selector)

    def covers(self, namespace: str, labels: Mapping[str, str]) -> bool:
        if self.selector is None or not matches(self.selector, labels):
            return False
        others = self.namespace_selector
        return namespace in self.namespaces or (
            others is not None and matches(others, {NAMESPACE_LABEL: namespace})
        )

    def anchors(self) -> list[Hashable]:
        """Labels of which each of its pods has one. None stands for a label that every pod has."""
        for requirement in self.selector or ():
            if requirement.operator == "In":
                return [(requirement.key, value) for value in dict.fromkeys(requirement.values)]
        return [None]


class Wish(NamedTuple):
    """A pod's wish to be near some pods, or far from them."""

    match: Match
    topology_key: str
    near: bool
    weight: int
    """0 if it is required."""


class Likeness(NamedTuple):
    namespace: str
    labels: tuple[tuple[str, str], ...]
    wishes: tuple[Wish, ...]
    terminating: bool = False

    @staticmethod
    def of(pod: Pod) -> "Likeness":
        if not (pod.affinity or pod.anti_affinity):
            return Likeness(pod.namespace, tuple(pod.labels.items()), ())
        wishes = [
            Wish(Match.of(term, pod.namespace), term.topology_key, near, term.weight)
            for near, terms in ((True, pod.affinity), (False, pod.anti_affinity))
            for term in terms
        ]
        return Likeness(pod.namespace, tuple(pod.labels.items()), tuple(dict.fromkeys(wishes)))


class _Question(NamedTuple):
    """Which pods to count: those in all of some sets."""

    matches: tuple[Match, ...]
    with_terminating: bool

    def covers(self, group: "Group") -> bool:
        if group.likeness.terminating and not self.with_terminating:
            return False
        return all(match.covers(group.likeness.namespace, group.labels) for match in self.matches)


class Group:
    __slots__ = ("labels", "likeness", "rows", "tallies")

    def __init__(self, likeness: Likeness) -> None:
        self.likeness = likeness
        self.labels = dict(likeness.labels)
        self.rows: Counter[int] = Counter()
        self.tallies: list[Counts] = []
        """The columns in which its pods count."""


class _Index(Generic[_T]):
    def __init__(self) -> None:
        self.buckets: dict[Hashable, dict[_T, None]] = {}

    def add(self, item: _T, keys: Iterable[Hashable]) -> None:
        for key in keys:
            self.buckets.setdefault(key, {})[item] = None

    def remove(self, item: _T, keys: Iterable[Hashable]) -> None:
        for key in keys:
            del self.buckets[key][item]
            if not self.buckets[key]:
                del self.buckets[key]

    def find(self, keys: Iterable[Hashable]) -> list[_T]:
        return [item for key in keys for item in self.buckets.get(key, ())]


class Residents:
    """A count is worked out when first asked for, and then kept up to date."""

    def __init__(self, nodes: Nodes) -> None:
        self.version = 0
        """Goes up when the set of wishes changes."""
        self._nodes = nodes
        self._groups: dict[Likeness, Group] = {}
        self._groups_by_label: _Index[Group] = _Index()
        self._groups_by_wish: _Index[Group] = _Index()
        self._wishes_by_anchor: _Index[Wish] = _Index()
        self._questions_by_anchor: _Index[_Question] = _Index()
        self._tallies: dict[_Question | Wish, Counts] = {}
        self._size = 0

    def add(self, likeness: Likeness, row: int) -> Group:
        if row >= self._size:
            self._forget_tallies()
        group = self._groups.get(likeness) or self._add_group(likeness)
        group.rows[row] += 1
        for tally in group.tallies:
            tally[row] += 1
        return group

    def remove(self, group: Group, row: int) -> None:
        for tally in group.tallies:
            tally[row] -= 1
        group.rows[row] -= 1
        if not group.rows[row]:
            del group.rows[row]
            if not group.rows:
                self._remove_group(group)

    def count(self, sets: tuple[Match, ...], with_terminating: bool = True) -> Counts:
        """How many pods on each node are in all of the sets."""
        question = _Question(sets, with_terminating)
        tally = self._known(question)
        if tally is None:
            anchors = sets[0].anchors()
            tally = self._tally(question, filter(question.covers, self._groups_by_label.find(anchors)))
            self._questions_by_anchor.add(question, anchors)
        return tally

    def count_wishing(self, wish: Wish) -> Counts:
        tally = self._known(wish)
        return self._tally(wish, self._groups_by_wish.find([wish])) if tally is None else tally

    def wishes_about(self, pod: Pod) -> list[Wish]:
        """The residents' wishes that concern this pod."""
        if not self._wishes_by_anchor.buckets:
            return []
        wishes = self._wishes_by_anchor.find([None, *pod.labels.items()])
        return [wish for wish in wishes if wish.match.covers(pod.namespace, pod.labels)]

    def _known(self, key: _Question | Wish) -> Counts | None:
        if self._size != len(self._nodes.by_row):
            self._forget_tallies()
        return self._tallies.get(key)

    def _tally(self, key: _Question | Wish, groups: Iterable[Group]) -> Counts:
        if len(self._tallies) * max(self._size, 1000) > _MOST_CELLS:
            self._forget_tallies()
        tally = self._tallies[key] = np.zeros(self._size)
        for group in groups:
            tally[list(group.rows)] += list(group.rows.values())
            group.tallies.append(tally)
        return tally

    def _forget_tallies(self) -> None:
        self._size = len(self._nodes.by_row)
        if self._tallies:
            self._tallies, self._questions_by_anchor = {}, _Index()
            for group in self._groups.values():
                group.tallies = []

    def _add_group(self, likeness: Likeness) -> Group:
        group = self._groups[likeness] = Group(likeness)
        labels = (None, *likeness.labels)
        self._groups_by_label.add(group, labels)
        questions = [each for each in self._questions_by_anchor.find(labels) if each.covers(group)]
        group.tallies = [self._tallies[key] for key in (*questions, *likeness.wishes) if key in self._tallies]
        for wish in likeness.wishes:
            if wish not in self._groups_by_wish.buckets:
                self._wishes_by_anchor.add(wish, wish.match.anchors())
                self.version += 1
        self._groups_by_wish.add(group, likeness.wishes)
        return group

    def _remove_group(self, group: Group) -> None:
        likeness = group.likeness
        del self._groups[likeness]
        self._groups_by_label.remove(group, (None, *likeness.labels))
        self._groups_by_wish.remove(group, likeness.wishes)
        for wish in likeness.wishes:
            if wish not in self._groups_by_wish.buckets:
                self._wishes_by_anchor.remove(wish, wish.match.anchors())
                self.version += 1
