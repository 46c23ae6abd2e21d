"""Which agents a cycle needs to look at."""

from apportion.allocator.core.books.agent import Agent


class Pool:
    """An agent that is not `open` would be offered to nobody. One that is may turn out to be, too."""

    def __init__(self) -> None:
        self.open: dict[Agent, None] = {}
        self.parked: dict[Agent, None] = {}
        """Refused by every contender, for reasons that last until the agent or the contenders change."""
        self.scraps: dict[Agent, None] = {}
        """With less free than any framework's minimum."""

    def reopen_parked(self) -> None:
        self.open.update(self.parked)
        self.parked.clear()

    def reopen_scraps(self) -> None:
        self.open.update(self.scraps)
        self.scraps.clear()

    def remove(self, agent: Agent) -> None:
        for group in (self.open, self.parked, self.scraps):
            group.pop(agent, None)
