"""Choosing a node for one shape: its cached ranking, then the pieces that read the whole cluster."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import compress
from typing import TypeVar

import numpy as np

from apportion.allocator.placement.filters import FILTERS
from apportion.allocator.placement.pieces import Filter, Piece, Score
from apportion.allocator.placement.policies import Policy
from apportion.allocator.placement.ranking import (
    UNFIT,
    Budget,
    Pieces,
    Pool,
    Ranking,
    Weighted,
    add_scores,
    passing,
)
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state import State
from apportion.allocator.placement.state.columns import Floats, RowArray
from apportion.allocator.placement.state.node import Node

_P = TypeVar("_P", bound=Piece)
MOST_CACHED = 20_000


class Stage:
    """The pieces of a policy that read the same things."""

    def __init__(self, reads: str, filters: list[Filter], scores: Weighted) -> None:
        self._filters = [each for each in filters if each.reads == reads]
        self._scores = [each for each in scores if each[0].reads == reads]
        self._pieces = [*self._filters, *(score for score, _ in self._scores)]
        self._subsets: dict[tuple[bool, ...], Pieces] = {}

    def keys(self, pod: Shape) -> tuple[Hashable, ...]:
        return tuple([piece.key(pod) for piece in self._pieces])

    def applying(self, keys: tuple[Hashable, ...]) -> Pieces:
        applies = tuple([key is not None for key in keys])
        if applies not in self._subsets:
            filters = list(compress(self._filters, applies))
            scores = list(compress(self._scores, applies[len(self._filters) :]))
            elementwise = all(piece.elementwise for piece in compress(self._pieces, applies))
            self._subsets[applies] = Pieces(filters, scores, elementwise)
        return self._subsets[applies]


class Searches:
    """Makes searches, sharing pieces, pools and rankings between them."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._pieces: dict[type[Piece], Piece] = {}
        self._stages: dict[str, list[Stage]] = {}
        self._pools: dict[Hashable, Pool] = {}
        self._rankings: dict[Hashable, Ranking] = {}
        self._pool_budget, self._ranking_budget = Budget(), Budget()

    def piece(self, kind: type[_P]) -> _P:
        piece = self._pieces.get(kind)
        if not isinstance(piece, kind):
            piece = self._pieces[kind] = kind(self._state)
        return piece

    def pieces(self, policy: Policy) -> tuple[list[Filter], list[tuple[Score, float]]]:
        filters = [self.piece(kind) for kind in (*FILTERS, *policy.filters)]
        return filters, [(self.piece(kind), weight) for kind, weight in policy.scores.items()]

    def make(self, pod: Shape, policy: Policy) -> "Search":
        if policy.name not in self._stages:
            self._stages[policy.name] = [
                Stage(reads, *self.pieces(policy)) for reads in ("spec", "load", "cluster")
            ]
        by_spec, by_load, by_cluster = self._stages[policy.name]
        if len(self._rankings) > MOST_CACHED:  # Shapes in use hold on to theirs.
            self._pools, self._rankings = {}, {}
        nodes, keys = self._state.nodes, by_spec.keys(pod)
        pool = self._pools.get((policy.name, keys))
        if pool is None:
            pool = self._pools[policy.name, keys] = Pool(
                nodes, self._pool_budget, pod, by_spec.applying(keys)
            )
        keys = by_load.keys(pod)
        ranking = self._rankings.get((pool, keys))
        if ranking is None:
            ranking = Ranking(nodes, self._ranking_budget, pod, pool, by_load.applying(keys))
            self._rankings[pool, keys] = ranking
        return Search(self._state, pod, ranking, by_cluster)


class Search:
    __slots__ = (
        "_elementwise",
        "_pod",
        "_scores",
        "_stage",
        "_state",
        "_version",
        "filters",
        "obstacles",
        "ranking",
    )

    def __init__(self, state: State, pod: Shape, ranking: Ranking, stage: Stage) -> None:
        self._state, self._pod, self._stage = state, pod, stage
        self.ranking = ranking
        self.filters: Sequence[Filter] = ()
        """Those that read the whole cluster and applied at the last search."""
        self.obstacles: list[Filter] = []
        """Those that applied at any search, and so may be what some pod is waiting on."""
        self._scores: Weighted = ()
        self._elementwise = False
        self._version = -1

    def best(self) -> Node | None:
        if self._version != self._state.residents.version:
            self._choose_pieces()
        rows, totals = self.candidates() if self._scores else self._filtered()
        if not len(rows) or totals[place := totals.argmax()] == UNFIT:
            return None
        node = self._state.nodes[rows[place]]
        return node if not self.filters or self._unopposed(node) else next(self.ranked(), None)

    def ranked(self) -> Iterator[Node]:
        """Every node that fits, best first. Nothing may change while this is read."""
        rows, totals = self.candidates()
        nodes = map(self._state.nodes.__getitem__, rows[np.argsort(-totals, kind="stable")].tolist())
        return filter(self._unopposed, nodes) if self.filters else nodes

    def allows(self, node: Node) -> bool:
        return node.row in self.candidates()[0] and self._unopposed(node)

    def candidates(self) -> tuple[RowArray, Floats]:
        """The rows that pass every check, and their scores. A filter may still object to some."""
        if self._version != self._state.residents.version:
            self._choose_pieces()
        rows, totals = self._filtered()
        fits = np.flatnonzero(totals != UNFIT)
        rows = rows[fits]
        return rows, add_scores(totals[fits], self._scores if len(rows) else (), self._pod, rows)

    def _filtered(self) -> tuple[RowArray, Floats]:
        """The pool's rows and their cached scores, with `UNFIT` wherever a check refuses."""
        totals, pool = self.ranking.totals(), self.ranking.pool
        if totals is None:
            return pool.rows[:0], np.zeros(0)
        if self.filters:
            rows = pool.span if self._elementwise else pool.rows
            totals = np.where(passing(self.filters, self._pod, rows, len(totals)), totals, UNFIT)
        return pool.rows, totals

    def _unopposed(self, node: Node) -> bool:
        return not any(each.objection(self._pod, node) for each in self.filters)

    def _choose_pieces(self) -> None:
        # Whether affinity applies to a pod also depends on the wishes of those already placed.
        self.filters, self._scores, self._elementwise = self._stage.applying(self._stage.keys(self._pod))
        self._version = self._state.residents.version
        if self.filters:
            self.obstacles += [each for each in self.filters if each not in self.obstacles]
