"""Our events, as the v1 scheduler API's."""

from collections.abc import Iterator
from typing import NamedTuple, Self

from apportion.proto.mesos.addresses import write_url
from apportion.proto.mesos.resources import Format, write_resources
from apportion.proto.mesos.statuses import write_status
from apportion.proto.mesos.values import Json, tagged, without_empty, write_attributes, write_id, write_window
from apportion.proto.messages.base import Event
from apportion.proto.messages.frameworks import (
    AgentLost,
    FrameworkSpec,
    InverseOffers,
    InverseRescinded,
    Offers,
    OperationUpdate,
    Rescinded,
    Unsubscribed,
    Update,
)
from apportion.proto.messages.offers import InverseOffer, Offer
from apportion.proto.resources.resources import count_items

OFFERS_PER_EVENT = 500
_ITEMS_PER_EVENT = 20_000

# Frameworks compare an ERROR's message with these very words.
REMOVED = "Framework has been removed"
FAILED_OVER = "Framework failed over"


class Dialect(NamedTuple):
    """How events are spelt for one reader."""

    format: Format = "both"
    multi_role: bool = True
    knows_killing: bool = True
    knows_late_reasons: bool = True

    @classmethod
    def of(cls, framework: FrameworkSpec, knows_late_reasons: bool = True) -> Self:
        can = framework.capabilities
        format: Format = "refined" if "RESERVATION_REFINEMENT" in can else "old"
        return cls(format, "MULTI_ROLE" in can, "TASK_KILLING_STATE" in can, knows_late_reasons)


def write_events(event: Event, dialect: Dialect) -> Iterator[Json]:
    """Lazily, so that a cycle's offers can be written a part at a time. Some events have no counterpart."""
    match event:
        case Offers(offers=offers):
            for part in _parts(offers):
                yield tagged("OFFERS", offers=[write_offer(offer, dialect) for offer in part])
        case Update():
            status = write_status(event, dialect.knows_late_reasons)
            if event.state == "killing" and not dialect.knows_killing:
                status["state"] = "TASK_RUNNING"
            yield tagged("UPDATE", status=status)
        case OperationUpdate():
            yield tagged("UPDATE_OPERATION_STATUS", status=_write_operation_status(event, dialect.format))
        case Rescinded(offer_ids=ids):
            yield from (tagged("RESCIND", offer_id=write_id(each)) for each in ids)
        case InverseOffers(inverse_offers=inverse_offers):
            for start in range(0, len(inverse_offers), OFFERS_PER_EVENT):
                inverse_part = inverse_offers[start : start + OFFERS_PER_EVENT]
                yield tagged("INVERSE_OFFERS", inverse_offers=list(map(_write_inverse_offer, inverse_part)))
        case InverseRescinded(inverse_offer_ids=ids):
            yield from (tagged("RESCIND_INVERSE_OFFER", inverse_offer_id=write_id(each)) for each in ids)
        case AgentLost(agent_id=agent_id):
            yield tagged("FAILURE", agent_id=write_id(agent_id))
        case Unsubscribed(reason="failed_over" | "removed" as reason):
            yield write_error(REMOVED if reason == "removed" else FAILED_OVER)


def write_subscribed(framework_id: str, heartbeat_seconds: float, master_info: Json) -> Json:
    return tagged(
        "SUBSCRIBED",
        framework_id=write_id(framework_id),
        heartbeat_interval_seconds=heartbeat_seconds,
        master_info=master_info,
    )


def write_error(message: str) -> Json:
    return tagged("ERROR", message=message)


def write_offer(offer: Offer, dialect: Dialect) -> Json:
    agent = offer.agent
    written = {
        "id": write_id(offer.id),
        "framework_id": write_id(offer.framework_id),
        "agent_id": write_id(agent.id),
        "hostname": agent.hostname,
        "url": write_url(agent.id, agent.hostname, agent.address),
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


def _parts(offers: list[Offer]) -> Iterator[list[Offer]]:
    """An event is written in one turn, so it takes fewer offers if they are large."""
    part, items = [], 0
    for offer in offers:
        part.append(offer)
        items += count_items(offer.resources) + len(offer.agent.attributes)
        if len(part) == OFFERS_PER_EVENT or items > _ITEMS_PER_EVENT:
            yield part
            part, items = [], 0
    if part:
        yield part


def _write_inverse_offer(offer: InverseOffer) -> Json:
    return {
        "id": write_id(offer.id),
        "framework_id": write_id(offer.framework_id),
        "agent_id": write_id(offer.agent_id),
        "unavailability": write_window(offer.unavailability),
    }


def _write_operation_status(update: OperationUpdate, format: Format) -> Json:
    return without_empty(
        operation_id=write_id(update.operation_id),
        state=f"OPERATION_{update.state.upper()}",
        message=update.message,
        converted_resources=update.converted and write_resources(update.converted, format),
        uuid=update.uuid and {"value": update.uuid},
        agent_id=update.agent_id and write_id(update.agent_id),
    )
