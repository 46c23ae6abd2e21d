"""One agent: its total, who uses or is offered which part of it, and who has declined what."""

from hashlib import blake2b

from apportion.allocator.core.roles.claimant import Claimant
from apportion.proto.messages.offers import AgentInfo, Offer
from apportion.proto.resources import Kind
from apportion.proto.resources.resources import NOTHING, Resources

_FEW_KINDS = 16
_REMEMBERED = 4096
_remainders: dict[tuple[int, int], tuple[Resources, Resources, Resources]] = {}


class Agent:
    """What is free is brought up to date at each change."""

    __slots__ = (
        "_copies", "_earlier", "_idle", "_latest", "_odd", "_withheld", "active",
        "eligible", "filters", "filters_from", "free", "has_gpus", "id", "info", "lot", "overcommitted",
        "shared", "total", "unheld", "uses",
    )  # fmt: skip

    def __init__(self, info: AgentInfo, active: bool) -> None:
        self.id = info.id
        self.info = info
        self.active = self.eligible = active
        """Eligible is active, and on the allow-list."""
        self.lot = int.from_bytes(blake2b(info.id.encode(), digest_size=6).digest()) / 2**48
        """A fixed number in [0, 1) that shuffles are derived from."""
        self.total = self._idle = self._withheld = NOTHING
        self.unheld = NOTHING
        """Neither used nor offered. A shared volume always is."""
        self.free = NOTHING
        """What can be offered: that, without what is withheld and without odd bytes."""
        self.has_gpus = False
        self.overcommitted = False
        """What is used and offered here is more than the total, or was since the last recount."""
        self._odd = False
        """Whether any amount here has had odd bytes."""
        self.shared: Resources | None = None
        self.uses: dict[Claimant, Resources] = {}
        self.filters: dict[Claimant, Resources | list[Resources]] | None = None
        """What each claimant has declined here. A list stands for several filters."""
        self.filters_from = 0
        """Filters with a lower serial number no longer apply here."""
        self._copies: dict[tuple[Claimant, Kind], int] | None = None
        """How many tasks of a claimant use a shared volume."""
        # Most agents have one offer at most, which then needs no container.
        self._latest: Offer | None = None
        self._earlier: tuple[Offer, ...] = ()

    def set_total(self, total: Resources) -> None:
        footprint = total.footprint()
        self.total = total
        self.has_gpus = footprint.rest is not None and "gpus" in footprint.rest
        self.shared = total.where(_is_shared) if footprint.shared else None
        self._odd |= not footprint.whole_thousandths
        self._recount()

    def convert(self, consumed: Resources, converted: Resources) -> None:
        """Reserve, unreserve, create or destroy, out of what is idle."""
        total = self.total - consumed + converted
        if self.overcommitted or consumed.footprint().shared or converted.footprint().shared:
            self.set_total(total)
        else:
            self.total, self._idle = total, self._idle - consumed + converted
            self._odd |= not converted.footprint().whole_thousandths
            self._subtract_offers()

    def withhold(self, resources: Resources) -> None:
        self._odd |= not resources.footprint().whole_thousandths
        self._withheld = resources if resources else NOTHING
        self._set_unheld(self.unheld)

    # Offers

    def offers(self) -> tuple[Offer, ...]:
        """Oldest first."""
        return self._earlier if self._latest is None else (*self._earlier, self._latest)

    def offer_since(self, first_id: int, claimant: Claimant) -> Offer | None:
        """The claimant's offer here, if it has one with this id or a later one."""
        if self._latest is not None or self._earlier:
            for offer in reversed(self.offers()):
                if offer.id < first_id:
                    break
                if offer.framework_id == claimant.name and offer.role == claimant.role:
                    return offer
        return None

    def add_offer(self, offer: Offer) -> None:
        if self._latest is not None:
            self._earlier += (self._latest,)
        self._latest = offer

    def lend(self, part: Resources) -> None:
        """Take from what is free what has been put in one of its offers."""
        if part is self.unheld and self.shared is None:
            self.unheld = self.free = NOTHING
        else:
            self._set_unheld(self.unheld - part)

    def take_back(self, offer: Offer) -> None:
        if offer is self._latest:
            self._latest = None
        else:
            self._earlier = tuple([each for each in self._earlier if each is not offer])
        self._give_back(offer.resources)

    # Tasks

    def used(self) -> Resources:
        return Resources.total(self.uses.values())

    def start_using(self, claimant: Claimant, resources: Resources) -> None:
        before = self.uses.get(claimant)
        self.uses[claimant] = resources if before is None else before + resources
        if resources.footprint().shared:
            self._count_copies(claimant, resources, 1)
        self._odd |= not resources.footprint().whole_thousandths
        self.overcommitted |= resources not in self.unheld
        alike = self._idle is self.total or not self._idle.others
        self._idle = _remainder(self._idle, resources) if alike else self._idle - resources
        self._set_unheld(self.unheld - resources if self._has_offers() else self._idle)

    def stop_using(self, claimant: Claimant, resources: Resources) -> None:
        if shared := resources.footprint().shared:
            resources -= self._count_copies(claimant, resources, -1)
        used = self.uses.pop(claimant)
        if used is not resources and (left := used - resources):
            self.uses[claimant] = left
        if self.uses and not (self.overcommitted or shared) and resources in used:
            self._idle += resources
            self._give_back(resources)
        else:
            self._recount()

    def uses_volume(self, volume: Resources) -> bool:
        kinds = [kind for kind in volume.others if kind.volume_id]
        return any(kind in used.others for used in self.uses.values() for kind in kinds)

    # Offer filters

    def add_filter(self, claimant: Claimant, declined: Resources) -> None:
        if self.filters is None:
            self.filters = {}
        earlier = self.filters.get(claimant)
        self.filters[claimant] = declined if earlier is None else [*_listed(earlier), declined]

    def remove_filter(self, claimant: Claimant, declined: Resources) -> None:
        assert self.filters is not None
        others = _listed(self.filters.pop(claimant))
        others.remove(declined)
        if others:
            self.filters[claimant] = others
        elif not self.filters:
            self.filters = None

    def drop_filters(self, serial: int) -> dict[Claimant, int]:
        """Returns how many each claimant had."""
        filters, self.filters, self.filters_from = self.filters or {}, None, serial
        return {claimant: len(_listed(declined)) for claimant, declined in filters.items()}

    def is_filtered(self, claimant: Claimant, offer: Resources) -> bool:
        declined = None if self.filters is None else self.filters.get(claimant)
        if declined is None or declined is offer:
            return declined is offer
        for each in _listed(declined):
            if offer in each:
                return True
        return False

    def mark_filtering(self, free: Resources, round_number: int) -> None:
        """Mark all who have declined all of this. One sweep is much quicker than looking each of them up."""
        covering: object = free
        filters = self.filters or {}
        for claimant, declined in filters.items():
            if declined is covering or (isinstance(declined, Resources) and free in declined):
                claimant.done_in_round, covering = round_number, declined

    def _recount(self) -> None:
        """From the total. An overcommitted agent, for one, gets back less than a task used."""
        self._idle, self.overcommitted = self.total, False
        for used in self.uses.values():
            self.overcommitted |= used not in self._idle
            self._idle -= used
        self._subtract_offers()

    def _has_offers(self) -> bool:
        return self._latest is not None or len(self._earlier) > 0

    def _give_back(self, resources: Resources) -> None:
        if not self._has_offers():
            self._set_unheld(self._idle)
        elif self.overcommitted or self.shared is not None:
            self._subtract_offers()
        else:
            self._set_unheld(self.unheld + resources)

    def _subtract_offers(self) -> None:
        unheld = self._idle
        for offer in self.offers():
            self.overcommitted |= offer.resources not in unheld
            unheld -= offer.resources
        self._set_unheld(unheld)

    def _set_unheld(self, unheld: Resources) -> None:
        self.unheld = unheld = unheld if self.shared is None else unheld + self.shared
        free = unheld if self._withheld is NOTHING else unheld - self._withheld
        self.free = free = free.rounded_down() if self._odd else free
        if len(free.others) <= _FEW_KINDS:
            free.footprint()  # Cheapest now, while it is at hand. A large one waits until it is needed.

    def _count_copies(self, claimant: Claimant, resources: Resources, step: int) -> Resources:
        """Returns those of the shared volumes that it still uses."""
        self._copies = copies = self._copies or {}
        still_used = {}
        for kind, units in resources.others.items():
            if kind.shared and (count := copies.pop((claimant, kind), 0) + step) > 0:
                copies[claimant, kind], still_used[kind] = count, units
        return Resources({}, still_used)


def _remainder(whole: Resources, part: Resources) -> Resources:
    """The same two bundles leave the same object, which saves memory where agents are alike."""
    key = id(whole), id(part)
    known = _remainders.get(key)
    if known is None:
        if len(_remainders) == _REMEMBERED:
            _remainders.clear()
        known = _remainders[key] = whole - part, whole, part  # Keeping them keeps their ids from reuse.
    return known[0]


def _listed(declined: Resources | list[Resources]) -> list[Resources]:
    return declined if isinstance(declined, list) else [declined]


def _is_shared(kind: Kind) -> bool:
    return kind.shared
