"""Free bundles that are ordinary, and so can be offered whole without a look inside."""

from collections.abc import Hashable

from apportion.allocator.core.books.minimum import Minimum, meets
from apportion.allocator.core.books.tally import COMMON, SIZE_GRAIN
from apportion.proto.resources import Resources
from apportion.proto.resources.amounts import Quantities

Whole = tuple[Resources, float, float, float, Quantities | None]
"""A bundle, its thousandths of cpus, mem and disk, and its other scalars.

The last is None if there are none and the agent has no GPUs.
"""

_REMEMBERED = 4096


class Wholes:
    """Agents come in few shapes. Sharing one object for each saves memory, comparing and encoding."""

    def __init__(self, minimum: Minimum) -> None:
        self._minimum = minimum
        self._known: dict[Hashable, Whole] = {}
        self._left: dict[tuple[int, ...], tuple[Whole, object]] = {}

    def left_of(self, parts: tuple[Resources, ...]) -> Whole | None:
        """What a total leaves after its uses, if an agent with these very bundles has been seen."""
        known = self._left.get(tuple(map(id, parts)))
        return known[0] if known else None

    def note_left(self, parts: tuple[Resources, ...], whole: Whole) -> None:
        if len(self._left) == _REMEMBERED:
            self._left.clear()
        self._left[tuple(map(id, parts))] = whole, parts  # Keeping the parts keeps their ids from reuse.

    def of(self, free: Resources, has_gpus: bool) -> Whole | None:
        """None unless it meets the default minimum and has nothing reserved, revocable or indivisible."""
        plain = free.plain
        shape = has_gpus, *plain.items(), *free.others.items()
        if known := self._known.get(shape):
            return known
        if not meets(free, self._minimum):
            return None
        for kind in free.others:
            if kind.type == "SCALAR" or kind.reservations or kind.revocable:
                return None
        rest = None
        if has_gpus or not COMMON.issuperset(plain):
            rest = {name: units for name, units in plain.items() if name not in COMMON}
        if len(self._known) == _REMEMBERED:
            self._known.clear()
        cpus, mem, disk = plain.get("cpus", 0), plain.get("mem", 0), plain.get("disk", 0)
        whole = self._known[shape] = free, float(cpus), mem / SIZE_GRAIN, disk / SIZE_GRAIN, rest
        return whole
