"""A hint to the processor. Plain Python has no use for it; the compiled build's is in `prefetch.pxd`.

A pass visits agents in a shuffled order, so each would otherwise wait for memory several times over.
"""

from apportion.allocator.core.books.agent import Agent


def agents_after(agents: list[Agent], index: int, amounts: bool) -> None:
    """Start loading the agents that come shortly after `index`, and if asked, their amounts by name."""
