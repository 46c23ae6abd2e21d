"""Accounting for every node, by asking the very pieces that decide."""

from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np

from apportion.allocator.placement.pieces import Filter
from apportion.allocator.placement.ranking import Weighted
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.node import Node
from apportion.allocator.placement.state.nodes import Nodes
from apportion.proto.messages.pods import NodeScores, Rejection

_EXAMPLES = 3
_BEST = 5


def rejections(
    nodes: Nodes, pod: Shape, filters: Sequence[Filter], vetoes: Mapping[str, str]
) -> list[Rejection]:
    """`vetoes` are the reasons of slow predicates, by node. The most common reason comes first."""
    rows = np.flatnonzero(nodes.present)
    filters = [each for each in filters if each.key(pod) is not None]
    refused: dict[tuple[str, str], list[int]] = {}
    for each in filters:
        left = np.ones(len(rows), np.bool_)
        for reason, clear in each.check(pod, rows) if len(rows) else ():
            if out := rows[left & ~np.asarray(clear, np.bool_)].tolist():
                refused.setdefault((each.name, reason), []).extend(out)
                left[np.isin(rows, out)] = False
        rows = rows[left]
    last = [each for each in filters if each.reads == "cluster"]
    for row in rows.tolist() if last or vetoes else ():
        objections = [(each.name, each.objection(pod, nodes[row])) for each in last]
        for cause, text in (*objections, ("predicate", vetoes.get(nodes[row].name))):
            if text:
                refused.setdefault((cause, text), []).append(row)
                break
    return [
        Rejection(cause, text, len(out), [nodes[row].name for row in out[:_EXAMPLES]])
        for (cause, text), out in sorted(refused.items(), key=lambda item: -len(item[1]))
    ]


def summary(nodes: int, refused: Sequence[Rejection]) -> str:
    if not nodes:
        return "there are no nodes"
    reasons = [f"{each.text} ({each.nodes})" for each in refused[:20]] + ["..."] * (len(refused) > 20)
    fit = nodes - sum(each.nodes for each in refused)
    return f"{fit} of {nodes} nodes fit" + (": " + "; ".join(reasons) if reasons else "")


def best_scores(
    pod: Shape, scores: Weighted, own: Node | None, vetoes: Mapping[str, str]
) -> list[NodeScores]:
    others = (node for node in pod.search.ranked() if node is not own and node.name not in vetoes)
    shown = [*([own] if own else []), *islice(others, _BEST - bool(own))]
    if not shown:
        return []
    # Some scores are scaled over all the nodes that fit. The pod's own may no longer be one of them.
    rows = np.union1d(pod.search.candidates()[0], [shown[0].row])
    places = np.searchsorted(rows, [node.row for node in shown])
    points = {
        score.name: np.broadcast_to(np.asarray(score.score(pod, rows)) * weight, rows.shape)[places].tolist()
        for score, weight in scores
        if score.key(pod) is not None
    }
    parts = [{name: float(column[index]) for name, column in points.items()} for index in range(len(shown))]
    return [NodeScores(node.name, sum(part.values()), part) for node, part in zip(shown, parts, strict=True)]
