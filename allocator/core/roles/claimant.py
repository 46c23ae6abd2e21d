"""A leaf of the role tree: a framework in one role, or a role's queue of pods."""

from apportion.allocator.core.roles.demands import PODS_DEMANDS, Demands
from apportion.allocator.core.roles.tally import Tally
from apportion.allocator.core.roles.tree import Holder
from apportion.proto.messages.agents import PODS
from apportion.proto.messages.offers import Offer
from apportion.proto.resources.resources import NOTHING, Resources


class Claimant(Holder):
    """Its name is the framework's id, or `PODS`. Its tally is what it uses and what it is offered."""

    __slots__ = (
        "_batch", "_last_task", "_offers", "agent_ids", "declined_size", "demands", "is_queue",
        "last_offer", "nominated", "offer_count", "plain", "role", "set_aside", "subscribed", "wanting",
    )  # fmt: skip

    def __init__(self, framework_id: str, role: str, offers: dict[int, Offer]) -> None:
        """`offers` is the framework's index of its outstanding offers, which all its claimants keep up."""
        super().__init__(framework_id, 1.0)
        self.role = role
        self.is_queue = framework_id == PODS
        self.demands: Demands = PODS_DEMANDS
        self.subscribed = self.wanting = False
        self.set_aside = False
        """Out of the order for now, because quota lets it have nothing."""
        self.plain = Tally()
        """What it holds that counts against quota."""
        self.agent_ids: dict[str, None] = {}
        """Where it uses something."""
        self.offer_count = 0
        self.nominated = NOTHING
        """What its nominated pods are going to take, which counts in its share already."""
        self.last_offer: float | None = None
        self.declined_size = False
        """It has declined an offer of its size since it last launched or revived."""
        self._last_task: Resources | None = None
        self._offers = offers
        self._batch: list[Offer] | None = None

    def offers(self) -> list[Offer]:
        """Oldest first."""
        if not self.offer_count:
            return []
        return [offer for offer in self._offers.values() if offer.role == self.role]

    def add_offer(self, offer_id: int, offer: Offer) -> None:
        self._offers[offer_id] = offer
        self.offer_count += 1

    def remove_offer(self, offer: Offer) -> None:
        del self._offers[offer.id]
        self.offer_count -= 1

    def add_to_batch(self, offer: Offer) -> bool:
        """Gather what the running cycle makes for it. Says whether this is the first."""
        if self._batch is None:
            self._batch = [offer]
            return True
        self._batch.append(offer)
        return False

    def take_batch(self) -> list[Offer]:
        batch, self._batch = self._batch or [], None
        self.last_offer = batch[-1].made_at
        return batch

    def set_nominated(self, resources: Resources) -> None:
        self.charge("", self.nominated, -1, 0)
        self.charge("", resources, 1, 0)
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

    def is_idle(self) -> bool:
        """Neither subscribed, nor holding anything, nor about to."""
        return not (self.subscribed or self.agent_ids or self.offer_count or self.nominated)
