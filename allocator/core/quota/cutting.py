"""Cutting an offer down to what quota allows."""

from apportion.allocator.core.quota.ledger import Ledger, is_plain
from apportion.proto.resources import Resources
from apportion.proto.resources.amounts import SIZED, Quantities, grain

_SIZE_GRAIN = grain("mem")


def cut(
    usable: Resources, owed: Quantities, most: Quantities, ledger: Ledger | None
) -> tuple[Resources, bool]:
    """Cut the plain resources down to `most` and, given a ledger, to `owed` plus what is spare.

    Also says whether any of what is left is owed. Returns the same object if nothing is cut.
    """
    plain: Quantities = {}
    is_owed = False
    for name, units in usable.plain.items():
        if name in most and most[name] < units:
            units = most[name]
        due = owed.get(name, 0)
        if units > due and ledger and (spare := ledger.spare(name)) is not None:
            units = min(units, due + spare)
        if name in SIZED and (odd := units % _SIZE_GRAIN):
            units -= odd
        if units:
            plain[name] = units
            is_owed = is_owed or due > 0
    offer = usable if plain == usable.plain else Resources(plain, usable.others)
    if usable.others:
        spare = ledger.spare("disk") if ledger else None
        if spare is not None or "disk" in most:
            offer, disk_owed = _cut_separate_disks(offer, owed.get("disk", 0), most.get("disk"), spare)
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
