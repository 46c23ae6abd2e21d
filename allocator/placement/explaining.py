"""Accounting for every node, by asking the very plugins that decide."""

from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np

from apportion.allocator.placement.bindings import Binding
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import RowArray
from apportion.allocator.placement.view import View
from apportion.proto.messages.pods import NodeScores, PodExplanation, Rejection

_EXAMPLES = 3
_MOST_REASONS = 20


def explain(
    view: View, pod: Shape, own: Binding | None, vetoes: Mapping[str, str], listed: int
) -> PodExplanation:
    if own:
        view = view.overlay()
        view.state.vacate(own)
    nodes, refused = len(view.nodes.rows), _rejections(view, pod, np.flatnonzero(view.nodes.present), vetoes)
    feasible = nodes - sum(each.nodes for each in refused)
    return PodExplanation(
        pod.spec.id,
        "bound" if own else "pending",
        pod.policy,
        own.node if own else None,
        nodes,
        feasible,
        refused,
        _best_scores(view, pod, own, vetoes, listed),
        _summary(nodes, feasible, refused),
    )


def why_not(view: View, pod: Shape, row: int) -> str:
    if refused := _rejections(view, pod, np.array([row]), {}):
        return refused[0].text
    winner = view.search(pod).best()
    if winner is None or winner.row == row:
        return ""
    own, best = _scores(view, pod, [row, winner.row])
    if own.total >= best.total:
        return ""
    widest = max(own.scores, key=lambda name: best.scores[name] - own.scores[name])
    gap = f"{widest} {own.scores[widest]:g} against {best.scores[widest]:g}"
    return f"scores {own.total:g} against {best.total:g}: {gap}"


def _rejections(view: View, pod: Shape, rows: RowArray, vetoes: Mapping[str, str]) -> list[Rejection]:
    """`vetoes` are the reasons of slow predicates, by node. The most common reason comes first."""
    nodes = view.nodes
    filters = [each for each in view.filters(pod.policy) if each.key(pod) is not None]
    refused: dict[tuple[str, str], list[int]] = {}
    for each in filters:
        left = np.ones(len(rows), np.bool_)
        for reason, clear in each.check(pod, rows) if len(rows) else ():
            out = left & ~np.asarray(clear, np.bool_)
            if out.any():
                refused.setdefault((each.name, reason), []).extend(rows[out].tolist())
                left &= ~out
        rows = rows[left]
    last = [each for each in filters if each.reads == "cluster" and each.may_object(pod)]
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


def _summary(nodes: int, feasible: int, refused: Sequence[Rejection]) -> str:
    if not nodes:
        return "there are no nodes"
    reasons = [f"{each.text} ({each.nodes})" for each in refused[:_MOST_REASONS]]
    reasons += ["..."] * (len(refused) > _MOST_REASONS)
    return f"{feasible} of {nodes} nodes fit" + (": " + "; ".join(reasons) if reasons else "")


def _best_scores(
    view: View, pod: Shape, own: Binding | None, vetoes: Mapping[str, str], listed: int
) -> list[NodeScores]:
    search, shown = view.search(pod), [own.row] if own else []
    others = (node.row for node in search.ranked() if node.row not in shown and node.name not in vetoes)
    shown = shown + list(islice(others, max(listed - len(shown), 0)))
    return _scores(view, pod, shown) if shown else []


def _scores(view: View, pod: Shape, shown: list[int]) -> list[NodeScores]:
    # Some scores are scaled over all the nodes that fit. A bound pod's own may no longer be one of them.
    rows = view.search(pod).candidates()[0]
    if shown[0] not in rows:
        rows = np.union1d(rows, shown[:1])
    places, points = np.searchsorted(rows, shown), {}
    for score, weight in view.scores(pod.policy):
        column = score.neutral(pod) if score.key(pod) is None else score.score(pod, rows)
        if column is not None:
            points[score.name] = np.broadcast_to(np.asarray(column) * weight, rows.shape)[places].tolist()
    parts = [{name: float(column[index]) for name, column in points.items()} for index in range(len(shown))]
    return [
        NodeScores(view.nodes[row].name, sum(part.values()), part)
        for row, part in zip(shown, parts, strict=True)
    ]
