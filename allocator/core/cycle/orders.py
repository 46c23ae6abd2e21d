"""The order of agents in a pass, and of claimants at an agent.

Chance depends only on the seed, the time and ids. So skipping an idle cycle, or an agent that nobody
would take, changes nothing for the others.
"""

from collections.abc import Iterable, Iterator
from hashlib import blake2b
from itertools import accumulate
from random import Random

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.nodes import Claimant, Node, Rank
from apportion.allocator.core.rules import Rules


def order_agents(agents: Iterable[Agent], rules: Rules, salt: str) -> list[Agent]:
    if rules.order == "id":
        return sorted(agents, key=lambda agent: agent.info.id)
    # Winding the agents' random lots round a circle thousands of times gives an unrelated order each time.
    turns = 1024 + int.from_bytes(blake2b(salt.encode(), digest_size=6).digest()) / 2**36
    return sorted(agents, key=lambda agent: agent.lot * turns % 1.0)


def by_rank(node: Node) -> Iterator[Claimant]:
    """Depth first, as of the last reranking."""
    for rank in node.ranked:
        if rank[3].ranked:
            yield from by_rank(rank[3])
        else:
            yield rank[3]


def place_of(node: Node) -> list[Rank | None]:
    """Sorts contenders as `by_rank` gives them."""
    ranks: list[Rank | None] = []
    while node.parent:
        ranks.append(node.rank)
        node = node.parent
    return ranks[::-1]


class Lottery:
    """The weighted random sorter: at each level, siblings are drawn in proportion to their weights."""

    def __init__(self, salt: str) -> None:
        self._salt = salt
        self._odds: dict[Node, list[float]] = {}

    def draw(self, root: Node, occasion: str) -> Iterator[Claimant]:
        return self._walk(root, Random(f"{self._salt}/{occasion}"))

    def _walk(self, node: Node, random: Random) -> Iterator[Claimant]:
        for rank in self._shuffled(node, random):
            if rank[3].ranked:
                yield from self._walk(rank[3], random)
            else:
                yield rank[3]

    def _shuffled(self, node: Node, random: Random) -> Iterator[Rank]:
        ranked = node.ranked
        if not ranked:
            return
        # Within a pass contenders only leave, so the odds hold for as long as their number does.
        if len(self._odds.get(node, ())) != len(ranked):
            self._odds[node] = list(accumulate(rank[3].weight for rank in ranked))
        # The first usually takes the agent, so the others are drawn only when needed.
        first = random.choices(ranked, cum_weights=self._odds[node])[0]
        yield first
        others = (rank for rank in ranked if rank is not first)
        yield from sorted(others, key=lambda rank: random.expovariate(rank[3].weight))
