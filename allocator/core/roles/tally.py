"""Running sums of scalars, and the dominant share that they come to."""

from collections.abc import Hashable, Mapping

from apportion.proto.resources.amounts import SIZE_GRAIN, Quantities, add_into, grain
from apportion.proto.resources.footprint import Footprint


class Tally:
    """A sum of footprints, in the same form."""

    __slots__ = ("_copies", "cpus", "disk", "mem", "rest")

    def __init__(self) -> None:
        self.cpus = self.mem = self.disk = 0.0
        self.rest: Quantities | None = None
        self._copies: dict[Hashable, int] | None = None

    def add(self, footprint: Footprint, sign: int) -> None:
        if sign > 0:
            self.cpus += footprint.cpus
            self.mem += footprint.mem
            self.disk += footprint.disk
        else:
            self.cpus -= footprint.cpus
            self.mem -= footprint.mem
            self.disk -= footprint.disk
        if footprint.rest is not None:
            if self.rest is None:
                self.rest = {}
            add_into(self.rest, footprint.rest, sign)

    def count_once(self, volume: Hashable, units: int, sign: int) -> None:
        """Correct for a shared volume that `add` has just counted: it counts once, however many hold it."""
        if self._copies is None:
            self._copies = {}
        before = self._copies.pop(volume, 0)
        if before + sign:
            self._copies[volume] = before + sign
            if before:
                self.disk -= sign * units / SIZE_GRAIN

    def quantities(self) -> Quantities:
        common = {"cpus": self.cpus, "mem": self.mem, "disk": self.disk}
        # Less than a byte is what rounding leaves behind, in a cluster with very much memory.
        units = {name: round(amount * grain(name)) for name, amount in common.items() if amount > 0.0005}
        return units | self.rest if self.rest else units


class Scale:
    """The cluster's totals, which turn a tally into a dominant share."""

    __slots__ = ("_cpus", "_disk", "_mem", "_rest")

    def __init__(self, totals: Quantities, excluded: frozenset[str]) -> None:
        rest = {name: units / grain(name) / 1000 for name, units in totals.items() if name not in excluded}
        # Nothing is any share of an infinite total.
        self._cpus = rest.pop("cpus", float("inf"))
        self._mem = rest.pop("mem", float("inf"))
        self._disk = rest.pop("disk", float("inf"))
        self._rest = rest

    def share(self, held: Tally) -> float:
        # Dividing in Mesos' measure rounds as Mesos does, so that ties fall the same way.
        share = held.cpus / 1000.0 / self._cpus
        if (other := held.mem / 1000.0 / self._mem) > share:
            share = other
        if (other := held.disk / 1000.0 / self._disk) > share:
            share = other
        if held.rest:
            for name, units in held.rest.items():
                if name in self._rest and (other := units / 1000 / self._rest[name]) > share:
                    share = other
        return share

    def share_of(self, amounts: Mapping[str, float]) -> float:
        held = Tally()
        held.add(Footprint({name: round(units) for name, units in amounts.items()}, {}), 1)
        return self.share(held)
