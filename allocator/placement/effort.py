"""A bound on the work of one question, so that a hard one cannot hold the actor."""


class Effort:
    """Counts steps and not time, so that answers repeat. A step is about a microsecond's work."""

    def __init__(self, steps: int, part_of: "Effort | None" = None) -> None:
        self.left, self._whole = steps, part_of

    def spend(self, steps: int) -> bool:
        """Returns whether there were enough. The whole is charged too, but does not stop its part."""
        if self._whole:
            self._whole.spend(steps)
        self.left -= steps
        return self.left >= 0

    @property
    def exhausted(self) -> bool:
        return self.left < 0
