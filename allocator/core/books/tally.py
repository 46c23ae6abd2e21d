"""Running sums of scalars, in the form that shares are computed from."""

from collections.abc import Hashable

from apportion.proto.resources import Kind
from apportion.proto.resources.amounts import Quantities, grain

COMMON = frozenset(("cpus", "mem", "disk"))
SIZE_GRAIN = grain("mem")


class Tally:
    """Thousandths by name. The three names that nearly every offer has are attributes, for speed.

    Floats hold whole thousandths exactly, and also the odd bytes of pods, which are binary fractions of one.
    """

    __slots__ = ("copies", "cpus", "disk", "mem", "rest")

    def __init__(self) -> None:
        self.cpus = self.mem = self.disk = 0.0
        self.rest: dict[str, int] = {}
        self.copies: dict[Hashable, int] = {}
        """How many times each shared volume is held."""

    def add(self, name: str, units: int) -> None:
        if name in COMMON:
            setattr(self, name, getattr(self, name) + units / grain(name))
        elif left := self.rest.get(name, 0) + units:
            self.rest[name] = left
        else:
            del self.rest[name]

    def add_entry(self, agent: Hashable, kind: Kind, units: int) -> None:
        """Like `add`, but a shared volume counts once however often it is held."""
        if kind.shared:
            before = self.copies.pop((agent, kind), 0)
            if after := before + (1 if units > 0 else -1):
                self.copies[agent, kind] = after
            if before and after:
                return
        self.add(kind.name, units)

    def include(self, other: "Tally") -> None:
        self.cpus += other.cpus
        self.mem += other.mem
        self.disk += other.disk
        add_into(self.rest, other.rest)
        self.copies.update(other.copies)

    def thousandths(self) -> dict[str, float]:
        return {"cpus": self.cpus, "mem": self.mem, "disk": self.disk, **self.rest}


class Scale:
    """The cluster's totals, which turn a tally into a dominant share."""

    __slots__ = ("cpus", "disk", "mem", "rest")

    def __init__(self, totals: Quantities, excluded: frozenset[str]) -> None:
        self.rest = {
            name: units / grain(name) / 1000
            for name, units in totals.items()
            if units and name not in excluded
        }
        # Nothing is any share of an infinite total.
        self.cpus, self.mem, self.disk = (
            self.rest.pop(name, float("inf")) for name in ("cpus", "mem", "disk")
        )

    def share(self, held: Tally) -> float:
        # Dividing in Mesos' measure rounds as Mesos does, so that ties fall the same way.
        share = held.cpus / 1000.0 / self.cpus
        if (other := held.mem / 1000.0 / self.mem) > share:
            share = other
        if (other := held.disk / 1000.0 / self.disk) > share:
            share = other
        if held.rest:
            for name, amount in held.rest.items():
                if name in self.rest and (other := amount / 1000 / self.rest[name]) > share:
                    share = other
        return share


def add_into(sums: Quantities, amounts: Quantities, sign: int = 1) -> None:
    for name, units in amounts.items():
        if total := sums.get(name, 0) + sign * units:
            sums[name] = total
        else:
            sums.pop(name, None)
