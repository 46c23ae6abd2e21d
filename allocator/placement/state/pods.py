"""Counts of the placed pods by node, for affinity, spread and disruption budgets."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from apportion.allocator.placement.state.columns import Floats
from apportion.allocator.placement.state.index import Index
from apportion.allocator.placement.state.nodes import Nodes
from apportion.allocator.placement.state.objects import Objects
from apportion.allocator.placement.terms import Namespaces, PodSet, Term, Traits
from apportion.proto.messages.pod_specs import Pod

_MOST_CELLS = 4_000_000


class _Group:
    """The placed pods that have the same traits."""

    __slots__ = ("rows", "tallies", "traits")

    def __init__(self, traits: Traits) -> None:
        self.traits = traits
        self.rows: dict[int, int] = {}
        self.tallies: tuple[Floats, ...] = ()
        """The columns in which its pods count."""


class _Question(NamedTuple):
    """Which pods to count: those in all of some sets."""

    sets: tuple[PodSet, ...]
    with_terminating: bool

    def covers(self, traits: Traits, namespaces: Namespaces) -> bool:
        if traits.terminating and not self.with_terminating:
            return False
        labels = dict(traits.labels)
        return all(each.covers(traits.namespace, labels, namespaces) for each in self.sets)


class PodCounts:
    """A count is worked out when first asked for, and then kept up to date. It is a column of floats.

    In an overlay, the groups hold only the differences from the counts `below`, which may be negative.
    """

    def __init__(self, nodes: Nodes, objects: Objects, below: "PodCounts | None" = None) -> None:
        self.version: int = below.version if below else 0
        """Goes up when the set of the pods' terms changes."""
        self._nodes, self._objects, self._below = nodes, objects, below
        self._groups: dict[Traits, _Group] = {}
        self._groups_by_label: Index[_Group] = Index()
        self._groups_by_term: Index[_Group] = Index()
        self._terms_by_anchor: Index[Term] = Index()
        self._questions_by_anchor: Index[_Question] = Index()
        self._tallies: dict[_Question | Term, Floats] = {}
        self._size = 0

    def add(self, traits: Traits, row: int, count: int) -> None:
        """A negative count takes pods away."""
        if row >= self._size:
            self._forget_tallies()
        group = self._groups.get(traits) or self._add_group(traits)
        for tally in group.tallies:
            tally[row] += count
        rows = group.rows
        if total := rows.get(row, 0) + count:
            rows[row] = total
        else:
            del rows[row]
            if not rows:
                self._remove_group(group)

    def count(self, sets: tuple[PodSet, ...], with_terminating: bool = True) -> Floats:
        """How many pods on each node are in all of the sets."""
        question = _Question(sets, with_terminating)
        tally = self._known(question)
        if tally is None:
            anchors, namespaces = sets[0].anchors(), self._objects.namespaces
            groups = [g for g in self._groups_by_label.find(anchors) if question.covers(g.traits, namespaces)]
            below = self._below.count(sets, with_terminating) if self._below else None
            tally = self._tally(question, groups, below)
            self._questions_by_anchor.add(question, anchors)
        return tally

    def totals(self, pods: PodSet) -> tuple[int, int]:
        """How many pods of a set there are: without those that are terminating, and with them."""
        staying, everyone = self._below.totals(pods) if self._below else (0, 0)
        for group in self._groups_by_label.find(pods.anchors()):
            traits = group.traits
            if pods.covers(traits.namespace, dict(traits.labels), self._objects.namespaces):
                size = sum(group.rows.values())
                staying, everyone = staying + size * (not traits.terminating), everyone + size
        return staying, everyone

    def count_with(self, term: Term) -> Floats:
        """How many pods on each node have the term."""
        tally = self._known(term)
        if tally is None:
            groups = self._groups_by_term.find([term])
            tally = self._tally(term, groups, self._below.count_with(term) if self._below else None)
        return tally

    def terms_about(self, pod: Pod) -> list[Term]:
        """The placed pods' terms that cover this pod."""
        below = self._below.terms_about(pod) if self._below else []
        if not self._terms_by_anchor.buckets:
            return below
        terms, namespaces = self._terms_by_anchor.find([None, *pod.labels.items()]), self._objects.namespaces
        terms = [term for term in terms if term.pods.covers(pod.namespace, pod.labels, namespaces)]
        return list(dict.fromkeys(below + terms)) if below else terms

    def namespaces_changed(self) -> None:
        self._forget_tallies()
        while below := self._below:  # Its counts go by the old labels, so take over its pods.
            self._below = below._below
            for group in below._groups.values():
                for row, count in group.rows.items():
                    self.add(group.traits, row, count)

    def _known(self, key: _Question | Term) -> Floats | None:
        if self._size != len(self._nodes.by_row):
            self._forget_tallies()
        return self._tallies.get(key)

    def _tally(self, key: _Question | Term, groups: Iterable[_Group], below: Floats | None) -> Floats:
        if len(self._tallies) * max(self._size, 1000) > _MOST_CELLS:
            self._forget_tallies()
        tally = self._tallies[key] = np.zeros(self._size)
        if below is not None:
            tally[: len(below)] = below
        for group in groups:
            for row, count in group.rows.items():
                tally[row] += count
            group.tallies += (tally,)
        return tally

    def _forget_tallies(self) -> None:
        self._size = len(self._nodes.by_row)
        if self._tallies:
            self._tallies, self._questions_by_anchor = {}, Index()
            for group in self._groups.values():
                group.tallies = ()

    def _add_group(self, traits: Traits) -> _Group:
        group = self._groups[traits] = _Group(traits)
        labels, namespaces = (None, *traits.labels), self._objects.namespaces
        self._groups_by_label.add(group, labels)
        if self._tallies:
            asked = [
                each for each in self._questions_by_anchor.find(labels) if each.covers(traits, namespaces)
            ]
            group.tallies = tuple(
                self._tallies[key] for key in (*asked, *traits.terms) if key in self._tallies
            )
        for term in traits.terms:
            if term not in self._groups_by_term.buckets:
                self._terms_by_anchor.add(term, term.pods.anchors())
                self.version += 1
        self._groups_by_term.add(group, traits.terms)
        return group

    def _remove_group(self, group: _Group) -> None:
        traits = group.traits
        del self._groups[traits]
        self._groups_by_label.remove(group, (None, *traits.labels))
        self._groups_by_term.remove(group, traits.terms)
        for term in traits.terms:
            if term not in self._groups_by_term.buckets:
                self._terms_by_anchor.remove(term, term.pods.anchors())
                self.version += 1
