"""Taking stale offers back from frameworks that are above their deserved share."""

from apportion.allocator.core.sharing.amounts import Amounts, less
from apportion.allocator.core.sharing.handle import Handle
from apportion.allocator.core.sharing.nominations import Nomination
from apportion.allocator.core.sharing.protocols import Claimant
from apportion.allocator.core.sharing.shortfalls import relieves
from apportion.proto.durations import to_nanos
from apportion.proto.messages.offers import Offer


def stale_at(made_at: int, interval: int) -> int:
    """When an offer will be older than one interval. The margin covers rounding in its time."""
    return made_at + interval + 1000


class Rescinder:
    def __init__(self, handle: Handle) -> None:
        self.rescinded = 0
        self._allocator, self._host = handle.allocator, handle.host
        self._nodes, self._shares = handle.nodes, handle.shares
        self._interval = to_nanos(handle.allocator.rules.allocation_interval)

    def rescind_for(self, nomination: Nomination) -> int | None:
        """Take back the offers in its way that may be. Returns when to look at the others again."""
        again = []
        for node, room in nomination.room.items():
            for offer in list(self._allocator.offers_on(node)):
                lacking = less(room, self._nodes.room_for(node, None, nomination.place))
                if not lacking.keys().isdisjoint(offer.resources.plain):
                    again.append(self._rescind(offer))
        return min(filter(None, again), default=None)

    def rescind_under(self, taker: Claimant, size: Amounts) -> int | None:
        """The same for offers that use up a limit, or what guarantees leave."""
        again, lacking = [], self._shares.shortfalls(taker, size)
        for claimant, framework in list(self._shares.frameworks.items()):
            if not relieves(lacking, claimant.role, framework.offered):
                continue
            for offer in list(self._allocator.offers_of(claimant.name).values()):
                if offer.role == claimant.role and relieves(lacking, offer.role, offer.resources.plain):
                    again.append(self._rescind(offer))
                    if again[-1] or not (lacking := self._shares.shortfalls(taker, size)):
                        break
        return min(filter(None, again), default=None)

    def _rescind(self, offer: Offer) -> int | None:
        now, stale = self._allocator.now, stale_at(to_nanos(offer.made_at), self._interval)
        if now < stale:
            return stale
        if not self._shares.is_above(Claimant(offer.role, offer.framework_id)):
            return now + self._interval
        self._host.rescind([offer])
        self.rescinded += 1
        self._shares.forget(demands=False)
        self._nodes.sync()
        return None
