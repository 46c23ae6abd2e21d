"""Of two overlapping registrations or subscriptions for one id, the later to begin wins.

Otherwise a slow one on a connection that has died could displace the connection that replaced it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count


class Arrivals:
    def __init__(self) -> None:
        self._numbers = count()
        self._underway = 0
        self._latest: dict[str, int] = {}
        """By id, the last that took it while another was underway."""

    @contextmanager
    def arriving(self) -> Iterator[int]:
        """Yields its number."""
        self._underway += 1
        try:
            yield next(self._numbers)
        finally:
            self._underway -= 1
            if not self._underway:
                self._latest.clear()

    def take(self, key: str, number: int) -> bool:
        """False if a later arrival has taken the id."""
        if self._latest.get(key, number) > number:
            return False
        if self._underway > 1:
            self._latest[key] = number
        return True
