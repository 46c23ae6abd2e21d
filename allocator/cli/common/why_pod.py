"""The part of `apportion why` that concerns pods."""

from apportion.agents import Client
from apportion.agents.client.pods import why_pod
from apportion.allocator.cli.common.output import print_json, print_table, span
from apportion.proto.errors import printable
from apportion.proto.messages.pods import NodeScores, PodExplanation


async def explain_pod(client: Client, name: str, as_json: bool) -> None:
    print_explanation(await why_pod(client, name), as_json, (await client.clock()).now)


def print_explanation(found: PodExplanation, as_json: bool, now: float | None = None) -> None:
    if as_json:
        print_json(found)
        return
    where = f" on {found.node}" if found.node else ""
    print(printable(f"Pod {found.id}: {found.state}{where}, under the policy {found.policy}"))
    if found.state == "pending" or not found.nodes:
        print(printable(found.message))
    if own := found.nomination:
        start = own.expected_start
        soon = (
            "" if start is None or now is None else f"; it should start within {span(max(0.0, start - now))}"
        )
        print(printable(own.text + soon))
    if found.nodes:
        print()
        _print_nodes(found)
    if found.scores:
        print("\nScores as things stand now" + (", judged without the pod itself:" if found.node else ":"))
        _print_scores(found.scores)


def _print_nodes(found: PodExplanation) -> None:
    rows = [(found.feasible, "fit", "")] if found.feasible else []
    for each in found.rejections:
        rows.append(
            (each.nodes, each.text, ", ".join(each.examples) + ", ..." * (each.nodes > len(each.examples)))
        )
    print_table(("nodes", "reason", "such as"), rows, right=["nodes"])


def _print_scores(scores: list[NodeScores]) -> None:
    names = ["total", *scores[0].scores]
    rows = (
        [each.node, *(f"{points:.1f}" for points in (each.total, *each.scores.values()))] for each in scores
    )
    print_table(["node", *names], rows, right=names)
