"""Nodes' labels and taints as columns of small integers, so that a test runs once for each distinct value."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from apportion.allocator.placement.state.columns import Floats, Mask, RowArray
from apportion.allocator.placement.state.node import Node
from apportion.proto.messages.agents import Taint
from apportion.proto.messages.pod_specs import NodeTerm, Requirement
from apportion.proto.selectors import holds, matches

_MOST_COLUMNS = 256


class Codes:
    """One property of every node. The code 0 stands for None: no such label, or no node in that row."""

    def __init__(self, nodes: Sequence[Node | None], read: Callable[[Node], Hashable]) -> None:
        self._read = read
        self.values: dict[Any, int] = {None: 0}
        """Each value's code, in order of code."""
        self.column: RowArray = np.array([self._code(node) for node in nodes], np.intp)

    def update(self, row: int, node: Node | None) -> None:
        code = self._code(node)
        if self.column[row] != code:
            self.column[row] = code
            vars(self).pop("_rows", None)
            vars(self).pop("singletons", None)

    def rows_with(self, values: Iterable[Hashable]) -> Sequence[int]:
        rows, starts = self._rows
        found: list[int] = []
        for code in set(map(self.values.get, values)):
            if code is not None:
                found += rows[starts[code] : starts[code + 1]]
        return tuple(found)

    @cached_property
    def _rows(self) -> tuple[list[int], list[int]]:
        """In order of code, with where each code's begin."""
        rows = np.argsort(self.column, kind="stable")
        starts = np.searchsorted(self.column[rows], np.arange(len(self.values) + 1))
        return rows.tolist(), starts.tolist()

    @cached_property
    def singletons(self) -> Floats | None:
        """If no two nodes share a value, as with hostnames: 1 where a row has one, or else 0."""
        shared = np.bincount(self.column)[1:].max(initial=0) > 1
        return None if shared else (self.column != 0).astype(np.float64)

    def totals(self, counts: Any) -> Floats:
        """The sums of a column by code, with nothing under 0."""
        sums: Floats = np.bincount(self.column, counts, len(self.values)).astype(np.float64, copy=False)
        sums[0] = 0
        return sums

    def numbers(self, missing: float) -> Floats:
        """The values themselves by row, for a property that is a number."""
        return np.array([missing if value is None else value for value in self.values], np.float64)[
            self.column
        ]

    def where(self, requirement: Requirement) -> Mask:
        if requirement.operator in ("Gt", "Lt"):
            return np.array([holds(requirement, value) for value in self.values])[self.column]
        if not requirement.values:
            exists: Mask = self.column != 0
            return exists if requirement.operator == "Exists" else ~exists
        listed = np.zeros(len(self.values), np.bool_)
        listed[[self.values[value] for value in requirement.values if value in self.values]] = True
        return (listed if requirement.operator == "In" else ~listed)[self.column]

    def _code(self, node: Node | None) -> int:
        return self.values.setdefault(node and self._read(node), len(self.values))


class Images:
    """Which nodes have each container image."""

    def __init__(self, nodes: Sequence[Node | None]) -> None:
        self.sizes: defaultdict[str, dict[int, int]] = defaultdict(dict)
        """By name, then by row."""
        self._by_row: dict[int, dict[str, int]] = {}
        for row, node in enumerate(nodes):
            self.update(row, node)

    def update(self, row: int, node: Node | None) -> None:
        for name in self._by_row.get(row, ()):
            del self.sizes[name][row]
            if not self.sizes[name]:
                del self.sizes[name]
        self._by_row[row] = node.spec.images if node else {}
        for name, size in self._by_row[row].items():
            self.sizes[name][row] = size


class Labels:
    """Columns are built when first asked for, and then kept up to date."""

    def __init__(self, nodes: Sequence[Node | None]) -> None:
        self._nodes = nodes
        self._columns: dict[Hashable, Codes] = {}
        self._images: Images | None = None

    def update(self, row: int) -> None:
        if self._images:
            self._images.update(row, self._nodes[row])
        for key, codes in list(self._columns.items()):
            # Values that no node has any more pile up as nodes come and go.
            if len(codes.column) != len(self._nodes) or len(codes.values) > 2 * len(self._nodes):
                del self._columns[key]
            else:
                codes.update(row, self._nodes[row])

    def codes(self, key: str) -> Codes:
        return self._columns.get(key) or self.codes_by(key, lambda node: node.spec.labels.get(key))

    def codes_by(self, key: Hashable, read: Callable[[Node], Hashable]) -> Codes:
        """Any property of nodes' specs, kept under a key that is no string."""
        codes = self._columns.get(key)
        if codes is None:
            if len(self._columns) >= _MOST_COLUMNS:
                del self._columns[next(iter(self._columns))]
            codes = self._columns[key] = Codes(self._nodes, read)
        return codes

    def taints(self) -> tuple[RowArray, list[tuple[Taint, ...]]]:
        """Each node's code, and the taints that each code stands for."""
        codes = self.codes_by(Taint, lambda node: node.spec.taints)
        return codes.column, [taints or () for taints in codes.values]

    def with_image(self, name: str) -> Mapping[int, int]:
        """Its size on each row that has it."""
        self._images = self._images or Images(self._nodes)
        return self._images.sizes.get(name, {})

    def matching(self, terms: Iterable[NodeTerm]) -> Mask:
        """The nodes that match any of the terms."""
        found = np.zeros(len(self._nodes), np.bool_)
        for term in terms:
            tests = [self.codes(each.key).where(each) for each in term.labels]
            tests += [self._names().where(each) for each in term.fields]
            if tests:
                found |= np.logical_and.reduce(tests)
        return found

    def rows_matching(self, terms: tuple[NodeTerm, ...]) -> Sequence[int]:
        """Like `matching`, but for a term that names a few nodes it looks at those alone."""
        selector = terms[0].labels
        if len(terms) > 1 or terms[0].fields or not selector or selector[0].operator != "In":
            return [row for row in np.flatnonzero(self.matching(terms)).tolist() if self._nodes[row]]
        rows = self.codes(selector[0].key).rows_with(selector[0].values)
        if rest := selector[1:]:
            return [row for row in rows if (node := self._nodes[row]) and matches(rest, node.spec.labels)]
        return rows

    def _names(self) -> Codes:
        return self.codes_by(Node, lambda node: node.name)
