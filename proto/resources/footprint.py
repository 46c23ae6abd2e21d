"""What a bundle of resources amounts to, worked out once so that a cycle need not look inside it."""

from sys import intern
from typing import Any

from apportion.proto.resources.amounts import SIZE_GRAIN, Quantities
from apportion.proto.resources.kinds import Kind

COMMON = frozenset(("cpus", "mem", "disk"))
_NONE: dict[Kind, Any] = {}


class Footprint:
    """Scalars whatever their reservation, and what restricts their use.

    The three names that nearly every bundle has are floats, in thousandths. Those hold whole thousandths
    exactly, and also the odd bytes of pods, which are binary fractions of one.
    """

    __slots__ = (
        "cpus", "disk", "mem", "plain", "plain_part", "rest", "revocable", "roles", "shared",
        "unreserved", "whole_thousandths",
    )  # fmt: skip

    def __init__(self, plain: Quantities, others: dict[Kind, Any]) -> None:
        self.plain = plain
        """What quota counts: scalars that are neither reserved nor revocable, separate disks included."""
        self.plain_part: Footprint | None = None
        """The footprint of just that, if there is more."""
        self.roles: tuple[str, ...] = ()
        """Those for which something is reserved."""
        self.unreserved = others
        """Those of the others that are reserved for nobody."""
        self.revocable = self.shared = False
        self.whole_thousandths = not (plain.get("mem", 0) % SIZE_GRAIN or plain.get("disk", 0) % SIZE_GRAIN)
        scalars = plain
        for kind in others:
            if kind.type == "SCALAR" or kind.reservations or kind.revocable:
                scalars = self._include(others)
                break
        self.cpus = scalars.get("cpus", 0) / 1
        self.mem = scalars.get("mem", 0) / SIZE_GRAIN
        self.disk = scalars.get("disk", 0) / SIZE_GRAIN
        self.rest: Quantities | None = None
        """The units of other names."""
        if len(scalars) > (self.cpus > 0) + (self.mem > 0) + (self.disk > 0):
            self.rest = {name: units for name, units in scalars.items() if name not in COMMON}

    def covers(self, other: "Footprint") -> bool:
        """Whether it has as much CPU, memory and disk."""
        return self.cpus >= other.cpus and self.mem >= other.mem and self.disk >= other.disk

    def _include(self, others: dict[Kind, Any]) -> Quantities:
        """Note what is not plain. Returns all the scalars by name."""
        scalars, separate_disks, roles, unreserved = dict(self.plain), 0, {}, {}
        for kind, amount in others.items():
            if kind.reservations:
                roles[intern(kind.reservations[-1].role)] = True
            else:
                unreserved[kind] = amount
            self.revocable |= kind.revocable
            self.shared |= kind.shared
            if kind.type == "SCALAR":
                scalars[kind.name] = scalars.get(kind.name, 0) + amount
                if kind.name != "cpus" and kind.name in COMMON and amount % SIZE_GRAIN:
                    self.whole_thousandths = False
                if kind.disk and not (kind.reservations or kind.revocable):
                    separate_disks += amount
        self.roles = tuple(roles)
        self.unreserved = unreserved or _NONE
        if separate_disks:
            self.plain = self.plain | {"disk": self.plain.get("disk", 0) + separate_disks}
        if roles or self.revocable:
            self.plain_part = Footprint(self.plain, {})
        return scalars
