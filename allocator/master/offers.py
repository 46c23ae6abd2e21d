"""Offers going out, and coming back unused."""

import math
from collections import defaultdict
from collections.abc import Iterable

from apportion.allocator.core import Cycle
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.records import Agent, Framework
from apportion.allocator.master.slices import CHUNK, Slices, chunks
from apportion.proto import limits
from apportion.proto.errors import Refusal
from apportion.proto.messages.frameworks import (
    AnswerInverseOffers,
    Decline,
    InverseOffers,
    InverseRescinded,
    Offers,
    Rescinded,
)
from apportion.proto.messages.offers import InverseOffer, Offer

_MOST_AT_ONCE = 5_000


def deliver(cluster: Cluster, cycle: Cycle) -> None:
    frameworks = cluster.frameworks
    for framework_id, offers in cycle.offers.items():
        cluster.send(frameworks[framework_id].peer, Offers(framework_id, offers))
    for framework_id, inverse_offers in cycle.inverse_offers.items():
        cluster.send(frameworks[framework_id].peer, InverseOffers(framework_id, inverse_offers))
    cluster.counters["cycles"] += 1
    cluster.counters["offers"] += sum(map(len, cycle.offers.values()))
    if cluster.timeouts.offer is not None and (cycle.offers or cycle.inverse_offers):
        # Ids only: the timer should not keep answered offers alive.
        made = {framework_id: [offer.id for offer in offers] for framework_id, offers in cycle.offers.items()}
        inverse = [offer for offers in cycle.inverse_offers.values() for offer in offers]
        cluster.after(cluster.timeouts.offer, lambda: cluster.defer(_time_out(cluster, made, inverse)))


def _time_out(cluster: Cluster, made: dict[str, list[int]], inverse: list[InverseOffer]) -> Slices[None]:
    for framework_id, offer_ids in made.items():
        for chunk in chunks(offer_ids):
            if framework_id in cluster.frameworks:
                rescind(cluster, live(cluster, framework_id, chunk))
            yield
    for offer in inverse:
        known = offer.framework_id in cluster.frameworks
        if known and offer.id in cluster.allocator.inverse_offers_of(offer.framework_id):
            _rescind_inverse(cluster, offer)
        yield


def live(cluster: Cluster, framework_id: str, offer_ids: Iterable[int]) -> list[Offer]:
    """The framework's outstanding offers among these, once each."""
    outstanding = cluster.allocator.offers_of(framework_id)
    return [outstanding[offer_id] for offer_id in dict.fromkeys(offer_ids) if offer_id in outstanding]


def checked_refusal(seconds: float) -> float:
    if math.isnan(seconds):
        raise Refusal("refuse_seconds is not a number")
    return max(-1.0, min(seconds, limits.SECONDS))


def decline(cluster: Cluster, framework: Framework, command: Decline) -> Slices[None] | None:
    seconds = checked_refusal(command.refuse_seconds)
    if len(command.offer_ids) > _MOST_AT_ONCE:
        return _decline_in_slices(cluster, framework, command.offer_ids, seconds)
    if offers := live(cluster, framework.id, command.offer_ids):
        cluster.allocator.decline(offers, seconds)
        cluster.counters["declined"] += len(offers)
    return None


def _decline_in_slices(
    cluster: Cluster, framework: Framework, ids: list[int], seconds: float
) -> Slices[None]:
    for chunk in chunks(ids, _MOST_AT_ONCE):
        if not framework.removed:
            decline(cluster, framework, Decline(framework.id, list(chunk), seconds))
        yield


def answer_inverse(cluster: Cluster, framework: Framework, command: AnswerInverseOffers) -> Slices[None]:
    seconds = checked_refusal(command.refuse_seconds)
    for number, offer_id in enumerate(command.inverse_offer_ids, 1):
        if not framework.removed and (
            offer := cluster.allocator.inverse_offers_of(framework.id).get(offer_id)
        ):
            cluster.allocator.answer_inverse(offer, command.accept, seconds)
        if number % CHUNK == 0:
            yield


def rescind(cluster: Cluster, offers: Iterable[Offer]) -> None:
    by_framework: defaultdict[str, list[Offer]] = defaultdict(list)
    for offer in offers:
        by_framework[offer.framework_id].append(offer)
    for framework_id, taken in by_framework.items():
        cluster.allocator.rescind(taken)
        cluster.counters["rescinded"] += len(taken)
        rescinded = Rescinded(framework_id, [offer.id for offer in taken])
        cluster.send(cluster.frameworks[framework_id].peer, rescinded)


def rescind_on(cluster: Cluster, agent: Agent) -> None:
    rescind(cluster, cluster.allocator.offers_on(agent.id))
    for offer in list(cluster.allocator.inverse_offers_on(agent.id)):
        _rescind_inverse(cluster, offer)


def discard_all(cluster: Cluster, framework: Framework) -> None:
    """Take everything back in silence, from a framework whose stream has ended."""
    allocator = cluster.allocator
    if outstanding := list(allocator.offers_of(framework.id).values()):
        allocator.rescind(outstanding)
    for offer in list(allocator.inverse_offers_of(framework.id).values()):
        allocator.answer_inverse(offer, None, 0)


def _rescind_inverse(cluster: Cluster, offer: InverseOffer) -> None:
    cluster.allocator.answer_inverse(offer, None, 0)
    peer = cluster.frameworks[offer.framework_id].peer
    cluster.send(peer, InverseRescinded(offer.framework_id, [offer.id]))
