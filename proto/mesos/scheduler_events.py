"""Our events, as the v1 scheduler API's."""

from collections.abc import Iterator
from typing import NamedTuple, Self

from apportion.proto.mesos.resources import Format, write_resources
from apportion.proto.mesos.values import Json, write_attributes, write_id, write_state, write_window
from apportion.proto.messages.base import Event
from apportion.proto.messages.frameworks import (
    AgentLost,
    FrameworkSpec,
    InverseOffers,
    InverseRescinded,
    Offers,
    Rescinded,
    Unsubscribed,
    Update,
)
from apportion.proto.messages.offers import InverseOffer, Offer

HEARTBEAT: Json = {"type": "HEARTBEAT"}
OFFERS_PER_EVENT = 500

# Frameworks compare an ERROR's message with these very words.
REMOVED = "Framework has been removed"
FAILED_OVER = "Framework failed over"


class Dialect(NamedTuple):
    """How offers are spelt for one reader."""

    format: Format = "both"
    multi_role: bool = True

    @classmethod
    def of(cls, framework: FrameworkSpec) -> Self:
        refined = "RESERVATION_REFINEMENT" in framework.capabilities
        return cls("refined" if refined else "old", "MULTI_ROLE" in framework.capabilities)


def write_events(event: Event, dialect: Dialect) -> Iterator[Json]:
    """Lazily, so that a cycle's offers can be written a part at a time. Some events have no counterpart."""
    match event:
        case Offers(offers=offers):
            for start in range(0, len(offers), OFFERS_PER_EVENT):
                part = offers[start : start + OFFERS_PER_EVENT]
                yield _event("OFFERS", offers=[write_offer(offer, dialect) for offer in part])
        case Update():
            yield _event("UPDATE", status=_write_status(event))
        case Rescinded(offer_ids=ids):
            yield from (_event("RESCIND", offer_id=write_id(each)) for each in ids)
        case InverseOffers(inverse_offers=inverse_offers):
            for start in range(0, len(inverse_offers), OFFERS_PER_EVENT):
                inverse_part = inverse_offers[start : start + OFFERS_PER_EVENT]
                yield _event("INVERSE_OFFERS", inverse_offers=list(map(_write_inverse_offer, inverse_part)))
        case InverseRescinded(inverse_offer_ids=ids):
            yield from (_event("RESCIND_INVERSE_OFFER", inverse_offer_id=write_id(each)) for each in ids)
        case AgentLost(agent_id=agent_id):
            yield _event("FAILURE", agent_id=write_id(agent_id))
        case Unsubscribed(reason="failed_over" | "removed" as reason):
            yield write_error(REMOVED if reason == "removed" else FAILED_OVER)


def write_subscribed(framework_id: str, heartbeat_seconds: float, master_info: Json) -> Json:
    return _event(
        "SUBSCRIBED",
        framework_id=write_id(framework_id),
        heartbeat_interval_seconds=heartbeat_seconds,
        master_info=master_info,
    )


def write_error(message: str) -> Json:
    return _event("ERROR", message=message)


def write_offer(offer: Offer, dialect: Dialect) -> Json:
    agent = offer.agent
    written = {
        "id": write_id(offer.id),
        "framework_id": write_id(offer.framework_id),
        "agent_id": write_id(agent.id),
        "hostname": agent.hostname,
        "resources": write_resources(
            offer.resources, dialect.format, offer.role if dialect.multi_role else None
        ),
        "attributes": write_attributes(agent.attributes),
    }
    if dialect.multi_role:
        written["allocation_info"] = {"role": offer.role}
    if agent.unavailability:
        written["unavailability"] = write_window(agent.unavailability)
    return written


def _event(kind: str, **body: object) -> Json:
    return {"type": kind, kind.lower(): body}


def _write_inverse_offer(offer: InverseOffer) -> Json:
    return {
        "id": write_id(offer.id),
        "framework_id": write_id(offer.framework_id),
        "agent_id": write_id(offer.agent_id),
        "unavailability": write_window(offer.unavailability),
    }


def _write_status(update: Update) -> Json:
    optional = {
        "agent_id": update.agent_id and write_id(update.agent_id),
        "executor_id": update.executor_id and write_id(update.executor_id),
        "uuid": update.uuid,
        "reason": update.reason and f"REASON_{update.reason.upper()}",
        "message": update.message,
    }
    return {
        "task_id": write_id(update.task_id),
        "state": write_state(update.state),
        "source": "SOURCE_EXECUTOR" if update.uuid else "SOURCE_MASTER",
        "timestamp": update.time,
        **{name: value for name, value in optional.items() if value},
    }
