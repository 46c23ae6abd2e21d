"""One agent: its total, and who uses or is offered which part of it."""

from hashlib import blake2b

from apportion.allocator.core.books.nodes import Claimant
from apportion.allocator.core.books.wholes import Whole, Wholes
from apportion.proto.messages.offers import AgentInfo, Offer
from apportion.proto.resources import NOTHING, Kind, Resources
from apportion.proto.resources.amounts import Quantities


class Agent:
    """What is free is worked out when it is asked for, and kept until something changes."""

    __slots__ = (
        "_free",
        "_idle",
        "_offers",
        "_unheld",
        "active",
        "copies",
        "counted",
        "eligible",
        "filters",
        "filters_from",
        "has_gpus",
        "info",
        "lot",
        "shared",
        "sole",
        "special",
        "total",
        "uses",
        "whole",
        "withheld",
    )

    def __init__(self, info: AgentInfo, total: Resources, active: bool) -> None:
        self.info = info
        self.active = active
        self.eligible = active
        """Active, and on the allow-list."""
        self.lot = int.from_bytes(blake2b(info.id.encode(), digest_size=6).digest()) / 2**48
        """A fixed number in [0, 1) that shuffles are derived from."""
        self.uses: dict[Claimant, Resources] = {}
        self.copies: dict[tuple[Claimant, Kind], int] = {}
        """How many tasks of a claimant use a shared volume."""
        self.withheld = NOTHING
        self.whole: Whole | None = None
        """Set while what is free is known to be ordinary."""
        self.sole: Offer | None = None
        """An offer of `whole` since which nothing has changed. Clearing this is all it takes to undo it."""
        self.filters: dict[Claimant, Resources | list[Resources]] = {}
        """What each claimant has declined here. A list stands for several filters."""
        self.filters_from = 0
        """Filters with a lower serial number no longer apply here."""
        self.counted: Quantities | None = None
        """What the quota ledger last counted as free here."""
        self._offers: dict[int, Offer] = {}
        self.set_total(total)

    def set_total(self, total: Resources) -> None:
        self.total = total
        self.has_gpus = "gpus" in total.plain
        self.special = False
        """Whether it has anything that not every role and framework may use."""
        shared = False
        for kind in total.others:
            if kind.reservations or kind.revocable:
                self.special = True
                self.has_gpus |= kind.name == "gpus"
                shared |= kind.shared
        self.shared = total.where(lambda kind: kind.shared) if shared else None
        self._idle: Resources | None = None
        self.forget()

    def forget(self) -> None:
        """Drop what was worked out from the state before a change."""
        if sole := self.sole:
            self._offers[sole.id] = sole
            self.sole = None
        self._unheld: Resources | None = None
        self._free: Resources | None = None
        self.whole = None

    def offers(self) -> list[Offer]:
        return [*self._offers.values(), self.sole] if self.sole else list(self._offers.values())

    @property
    def partly_offered(self) -> bool:
        """Whether it has offers other than `sole`."""
        return bool(self._offers)

    def used(self) -> Resources:
        return Resources.total(self.uses.values())

    def unheld(self) -> Resources:
        """Neither used nor offered. A shared volume always is."""
        unheld = self._unheld
        if unheld is None:
            if self._idle is None:
                self._idle = self.total - self.used() if self.uses else self.total
            unheld = self._idle
            for offer in self._offers.values():
                unheld -= offer.resources
            self._unheld = unheld = unheld if self.shared is None else unheld + self.shared
        if self.sole:
            return NOTHING if self.sole.resources is unheld else unheld - self.sole.resources
        return unheld

    def free(self) -> Resources:
        """What can be offered."""
        if self.sole:
            return NOTHING
        if self._free is None:
            unheld = self.unheld()
            self._free = (unheld if self.withheld is NOTHING else unheld - self.withheld).rounded_down()
        return self._free

    def appraise(self, wholes: Wholes) -> Whole | None:
        """Set `whole` if what is free is ordinary."""
        if not self.eligible:
            return None
        parts = self.total, *self.uses.values()
        untouched = not (self.sole or self._offers) and self.withheld is NOTHING
        if untouched and (whole := wholes.left_of(parts)):
            self.whole = whole
            self._idle = self._unheld = self._free = whole[0]
        elif whole := wholes.of(free := self.free(), self.has_gpus):
            self.whole, self._free = whole, whole[0]
            if free is self._idle:
                self._idle = self._unheld = whole[0]
                wholes.note_left(parts, whole)
        return self.whole

    def lend(self, offer: Offer, part: Resources) -> None:
        """Put `part` on offer: as a new offer, or as an addition that `offer` already includes."""
        unheld, free = self.unheld(), self._free
        self.forget()
        self._offers[offer.id] = offer
        if self.shared is None:
            self._unheld = NOTHING if part is unheld else unheld - part
            self._free = self._unheld if free is unheld else None

    def take_back(self, offer: Offer) -> None:
        self.forget()
        del self._offers[offer.id]

    def start_using(self, claimant: Claimant, resources: Resources) -> None:
        before = self.uses.get(claimant)
        self.uses[claimant] = resources if before is None else before + resources
        if self._idle is not None:
            self._idle -= resources
        if resources.others:
            self._count_copies(claimant, resources, 1)
        self.forget()

    def stop_using(self, claimant: Claimant, resources: Resources) -> None:
        if self.copies:
            self._count_copies(claimant, resources, -1)
            resources = resources.where(lambda kind: (claimant, kind) not in self.copies)
        if left := self.uses.pop(claimant) - resources:
            self.uses[claimant] = left
        self._idle = None
        self.forget()

    def _count_copies(self, claimant: Claimant, resources: Resources, step: int) -> None:
        for kind in resources.others:
            if kind.shared and (copies := self.copies.pop((claimant, kind), 0) + step):
                self.copies[claimant, kind] = copies
