"""Offers, and what they say about their agent."""

from msgspec import Struct

from apportion.proto.messages.base import Spec, View
from apportion.proto.resources import Resources

Attributes = dict[str, str | float]


class Window(Spec, frozen=True):
    """When an agent is unavailable, in seconds of allocator time. No duration means indefinitely."""

    start: float
    duration: float | None = None


class AgentInfo(Struct, frozen=True, gc=False, omit_defaults=True):
    id: str
    hostname: str
    attributes: Attributes = {}
    unavailability: Window | None = None
    address: str = ""
    """Its IP address, if it gave one."""


class Offer(Struct, gc=False):
    """One object serves the core, the master and a subscriber in the same process. Never change it."""

    id: int
    framework_id: str
    role: str
    agent: AgentInfo
    resources: Resources
    made_at: float


class InverseOffer(View, frozen=True):
    """Asks a framework to vacate an agent before its maintenance."""

    id: int
    framework_id: str
    agent_id: str
    unavailability: Window
