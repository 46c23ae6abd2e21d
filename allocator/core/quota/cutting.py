"""Cutting an offer down to what quota allows."""

from apportion.allocator.core.quota.ledger import is_plain
from apportion.proto.resources import Resources
from apportion.proto.resources.amounts import SIZED, Quantities, grain

_SIZE_GRAIN = grain("mem")


def cut(usable: Resources, owed: Quantities, most: Quantities, spare: Quantities) -> tuple[Resources, bool]:
    """Cut the plain resources down to `most`, and to `owed` + `spare`. Absent bounds do not bind.

    Also says whether any of what is left is owed. Returns the same object if nothing is cut.
    """
    plain: Quantities = {}
    is_owed = False
    for name, units in usable.plain.items():
        if name in most and most[name] < units:
            units = most[name]
        if name in spare and (bound := spare[name] + owed.get(name, 0)) < units:
            units = bound
        if name in SIZED:
            units -= units % _SIZE_GRAIN
        if units:
            plain[name] = units
            is_owed = is_owed or name in owed
    offer = usable if plain == usable.plain else Resources(plain, usable.others)
    if usable.others and ("disk" in most or "disk" in spare):
        offer, disk_owed = _cut_separate_disks(
            offer, owed.get("disk", 0), most.get("disk"), spare.get("disk")
        )
        is_owed |= disk_owed
    return offer, is_owed


def _cut_separate_disks(
    offer: Resources, owed: int, most: int | None, spare: int | None
) -> tuple[Resources, bool]:
    """They get what the root disk has left of the bounds. A mount disk goes whole or not at all."""
    disks = sorted((kind.disk, kind) for kind in offer.others if kind.disk and is_plain(kind))
    if not disks:
        return offer, False
    others, taken, is_owed = dict(offer.others), offer.plain.get("disk", 0), False
    bound = min(each for each in (most, None if spare is None else spare + owed) if each is not None)
    for _, kind in disks:
        size = others.pop(kind)
        units = min(size, (bound - taken) // _SIZE_GRAIN * _SIZE_GRAIN)
        if units == size or (units > 0 and not kind.indivisible):
            others[kind] = units
            is_owed |= taken < owed
            taken += units
    return Resources(offer.plain, others), is_owed
