"""The domains, such as racks, in which a gang might fit. A domain is a code of the topology label."""

from collections.abc import Sequence

import numpy as np

from apportion.allocator.placement.gangs.members import Kind, demand, rows_of
from apportion.allocator.placement.state.columns import Floats, RowArray
from apportion.allocator.placement.state.nodes import Nodes


def tightest_first(nodes: Nodes, kinds: Sequence[Kind], topology: str) -> list[int]:
    """Those that may hold all members: by the gangs that they have room for, then by what is free."""
    codes, rows = nodes.labels.codes(topology), rows_of(nodes, kinds)
    gangs = np.min([_room(nodes, kind, topology) / len(kind.members) for kind in kinds], 0)
    spare = np.full(len(gangs), np.inf)
    for name, units in demand(kinds).items():
        np.minimum(spare, _sums(codes.column[rows], nodes.free(name)[rows], len(gangs)) / units, out=spare)
    order = np.lexsort((spare, gangs))
    domains: list[int] = order[((gangs >= 1) & (spare >= 1))[order]].tolist()
    return domains


def roomiest_first(nodes: Nodes, kinds: Sequence[Kind], topology: str, need: int) -> list[int]:
    """Those that may hold `need` members, by how many they may hold."""
    most = np.sum([np.minimum(_room(nodes, kind, topology), len(kind.members)) for kind in kinds], 0)
    order = np.argsort(-most, kind="stable")
    domains: list[int] = order[most[order] >= need].tolist()
    return domains


def inside(nodes: Nodes, kind: Kind, topology: str, domain: int) -> Kind:
    return kind.where(nodes.labels.codes(topology).column[kind.rows] == domain)


def _room(nodes: Nodes, kind: Kind, topology: str) -> Floats:
    codes = nodes.labels.codes(topology)
    return _sums(codes.column[kind.rows], kind.room, len(codes.values))


def _sums(domains: RowArray, amounts: np.ndarray, count: int) -> Floats:
    sums: Floats = np.bincount(domains, amounts, count).astype(np.float64)
    sums[0] = 0  # The nodes that lack the label.
    return sums
