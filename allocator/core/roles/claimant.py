"""A leaf of the role tree: a framework in one role, or a role's queue of pods."""

from collections.abc import Hashable

from apportion.allocator.core.roles.demands import PODS_DEMANDS, Demands
from apportion.allocator.core.roles.tally import Tally
from apportion.allocator.core.roles.tree import Holder, count_shared_once
from apportion.proto.messages.agents import PODS
from apportion.proto.messages.offers import Offer
from apportion.proto.resources.amounts import Quantities, add_into
from apportion.proto.resources.resources import NOTHING, Resources


class OfferIndex:
    """A framework's outstanding offers, in all its roles.

    They are indexed when one is first looked for. Whoever does that is about to touch them all anyway.
    """

    __slots__ = ("_by_id", "_unindexed")

    def __init__(self) -> None:
        self._by_id: dict[int, Offer] = {}
        self._unindexed: tuple[Offer, ...] = ()

    def add(self, offers: list[Offer]) -> None:
        if len(self._unindexed) > len(offers):
            self.by_id()
        self._unindexed += tuple(offers)

    def by_id(self) -> dict[int, Offer]:
        """Oldest first within a role. It is up to date until the next cycle."""
        for offer in self._unindexed:
            self._by_id[offer.id] = offer
        self._unindexed = ()
        return self._by_id


class Claimant(Holder):
    """Its name is the framework's id, or `PODS`. Its tally is what it uses and what it is offered."""

    __slots__ = (
        "_last_task", "_offers", "_restricted", "agent_ids", "declined_size", "demands", "done_in_round",
        "is_queue", "last_offer", "nominated", "offer_count", "role", "set_aside", "subscribed", "unfiled",
        "wanting",
    )  # fmt: skip

    def __init__(self, framework_id: str, role: str, offers: OfferIndex) -> None:
        super().__init__(framework_id, 1.0)
        self.role = role
        self.is_queue = framework_id == PODS
        self.demands: Demands = PODS_DEMANDS
        self.subscribed = self.wanting = False
        self.set_aside = False
        """Out of the order for now, because quota lets it have nothing."""
        self.done_in_round = 0
        """The last round in which there was no point in asking it any more."""
        self.agent_ids: dict[str, None] = {}
        """Where it uses something."""
        self.offer_count = 0
        self.unfiled: list[Offer] | None = None
        """What the running cycle has made for it."""
        self.nominated = NOTHING
        """What its nominated pods are going to take, which counts in its share already."""
        self.last_offer: float | None = None
        self.declined_size = False
        """It has declined an offer of its size since it last launched or revived."""
        self._last_task: Resources | None = None
        self._offers = offers
        self._restricted: Tally | None = None

    def offers(self) -> list[Offer]:
        """Oldest first."""
        if not self.offer_count:
            return []
        return [offer for offer in self._offers.by_id().values() if offer.role == self.role]

    def offered(self) -> Quantities:
        offered = self.quantities()
        add_into(offered, self.used.quantities(), -1)
        add_into(offered, self.nominated.plain, -1)
        return offered

    def consumed(self) -> Quantities:
        """What it holds that is neither reserved nor revocable, and so counts against quota."""
        consumed = self.quantities()
        add_into(consumed, self.nominated.plain, -1)
        add_into(consumed, {} if self._restricted is None else self._restricted.quantities(), -1)
        return consumed

    def add_offer(self, offer: Offer) -> None:
        self.offer_count += 1
        if self.unfiled is None:
            self.unfiled = [offer]
        else:
            self.unfiled.append(offer)

    def file_offers(self) -> list[Offer]:
        """Enter the new offers in the framework's index, and return them."""
        offers, self.unfiled = self.unfiled or [], None
        self._offers.add(offers)
        return offers

    def remove_offer(self, offer: Offer) -> None:
        del self._offers.by_id()[offer.id]
        self.offer_count -= 1

    def count_restricted(self, agent: Hashable, resources: Resources, sign: int) -> None:
        """Note the reserved and revocable part of what it takes or gives back."""
        footprint = resources.footprint()
        if self._restricted is None:
            self._restricted = Tally()
        self._restricted.add(footprint, sign)
        self._restricted.add(footprint.plain_part or footprint, -sign)
        if footprint.shared:
            count_shared_once(self._restricted, agent, resources, sign)

    def set_nominated(self, resources: Resources) -> None:
        self.charge(None, self.nominated, -1, 0)
        self.charge(None, resources, 1, 0)
        self.nominated = resources

    def note_launch(self, task: Resources) -> None:
        self._last_task, self.declined_size = task, False

    def size(self) -> Resources | None:
        """How much it seems to need at a time: its own minimum, or else its last task, if it has had one."""
        return self._last_task if self.demands.size is None else self.demands.size

    def note_use(self, agent_id: str, still_there: bool) -> None:
        if still_there:
            self.agent_ids[agent_id] = None
        else:
            del self.agent_ids[agent_id]

    def is_active(self) -> bool:
        """Whether it wants or holds anything."""
        return bool(
            (self.subscribed if self.is_queue else self.wanting) or self.agent_ids or self.offer_count
        )

    def is_idle(self) -> bool:
        """Neither subscribed, nor holding anything, nor about to."""
        return not (self.subscribed or self.agent_ids or self.offer_count or self.nominated)
