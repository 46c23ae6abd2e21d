"""The weighted random sorter: at each level, siblings are drawn in proportion to their weights."""

from bisect import bisect_right
from hashlib import blake2b
from itertools import accumulate

from apportion.allocator.core.roles.tree import Holder, RoleTree
from apportion.allocator.core.sorter.sorter import Occasion, Seat, Sorter

_TRIES = 3


class Lottery(Sorter):
    """The draws depend only on the salt and the occasion, and not on earlier walks."""

    def __init__(self, tree: RoleTree) -> None:
        super().__init__(tree)
        self._salt = self._state = 0
        self._drawn: dict[Seat, None] = {}

    def start(self, salt: str) -> None:
        self.refresh()
        self._salt = int.from_bytes(blake2b(salt.encode(), digest_size=4).digest())

    def first(self, occasion: Occasion | None, turn: int) -> Holder | None:
        lot = 0.0 if occasion is None else occasion.lot
        bits = int(lot * 4294967296.0)
        self._state = (self._salt ^ bits) + turn & 0xFFFFFFFF
        self._drawn.clear()
        return Sorter.first(self, occasion, turn)

    def _choose(self, parent: Seat, passed: int) -> Seat:
        if parent.odds is None:
            parent.odds = list(accumulate([child.holder.weight for child in parent.children]))
        for _ in range(_TRIES):
            seat = parent.children[self._draw(parent.odds)]
            if seat not in self._drawn:
                break
        else:
            others = [child for child in parent.children if child not in self._drawn]
            seat = others[self._draw(list(accumulate([child.holder.weight for child in others])))]
        self._drawn[seat] = None
        return seat

    def _draw(self, odds: list[float]) -> int:
        """A counter, with its bits mixed. Seeding `random.Random` for each agent would cost many offers."""
        self._state = bits = self._state + 0x9E3779B9 & 0xFFFFFFFF
        bits = (bits ^ bits >> 16) * 0x45D9F3B & 0xFFFFFFFF
        bits = (bits ^ bits >> 16) * 0x45D9F3B & 0xFFFFFFFF
        return bisect_right(odds, (bits ^ bits >> 16) / 4294967296.0 * odds[-1], 0, len(odds) - 1)

    def _empty_copy(self) -> Sorter:
        copy = Lottery(self._tree)
        copy._salt = self._salt
        return copy
