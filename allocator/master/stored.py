"""The stored format. A key is `TABLE/NAME` or a single word; its value is one record in msgpack.

A field may be added if it has a default. Any other change needs a new version and a migration.
"""

from collections.abc import Iterator, Mapping
from typing import TypeVar

import msgpack
from msgspec import Struct

from apportion.allocator.master.records import Agent, Drain
from apportion.proto.codec import from_plain, to_msgpack
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.frameworks import FrameworkSpec
from apportion.proto.messages.operators import Maintenance, Quota
from apportion.proto.resources import NOTHING, Resources

FORMAT_VERSION = 2

_Record = TypeVar("_Record", bound=Struct)


class Record(Struct, frozen=True, omit_defaults=True):
    pass


class StoredEpoch(Record, frozen=True):
    """Under `epoch`. It goes up at each start, and is part of every id that the master makes."""

    epoch: int


class StoredClock(Record, frozen=True):
    """Under `clock`: where the manual clock stands, in nanoseconds."""

    now: int


class StoredWeight(Record, frozen=True):
    """Under `weight/ROLE`. A role's quota is a `Quota` under `quota/ROLE`."""

    weight: float


class StoredWeightChange(Record, frozen=True):
    """Under `weight-change/ID`, until each of these has been stored under its role."""

    weights: dict[str, float]


class StoredQuotaChange(Record, frozen=True):
    """Under `quota-change/ID`, until each of these has been stored under its role."""

    quotas: list[Quota]


class RoleConfig(Record, frozen=True):
    """Under `configured`: what the configuration file said at the last start."""

    weights: dict[str, float] = {}
    quotas: list[Quota] = []


class StoredFramework(Record, frozen=True):
    """Under `framework/ID`."""

    spec: FrameworkSpec
    principal: str = ""
    unproven: bool = False


class StoredRemoval(Record, frozen=True):
    """Under `removed-framework/ID` and `gone-agent/ID`."""

    order: tuple[int, int]


class StoredAgent(Record, frozen=True):
    """Under `agent/ID`, or `departed-agent/ID` once it has been removed."""

    spec: AgentSpec
    principal: str = ""
    # Dynamic reservations and volumes: its total is what it registered, less the one, plus the other.
    consumed: Resources = NOTHING
    converted: Resources = NOTHING
    deactivated: bool = False
    drain: Drain = ""
    max_grace_seconds: float | None = None

    def apply_to(self, agent: Agent) -> None:
        """Give an agent that is not registered yet what operators had decided about it."""
        agent.deactivated, agent.drain = self.deactivated, self.drain
        agent.max_grace_seconds = self.max_grace_seconds

    def total_with(self, resources: Resources) -> Resources:
        """The agent's total if it had these resources, keeping its dynamic reservations and volumes."""
        if self.consumed not in resources:
            raise Refusal(
                f"agent {quote(self.spec.id)} no longer has {quote(str(self.consumed))}, which backs its "
                "reservations and volumes: undo those or remove the agent first",
                "conflict",
            )
        return resources - self.consumed + self.converted if self.consumed else resources


class StoredTask(Record, frozen=True, array_like=True):
    framework_id: str
    role: str
    task_id: str
    name: str
    resources: Resources


class StoredUnreachable(Record, frozen=True):
    """Under `unreachable-agent/ID`. An empty record under `partition/ID` says that a test cut it off."""

    spec: AgentSpec
    since: int
    tasks: list[StoredTask] = []


class StoredMaintenance(Record, frozen=True):
    """Under `maintenance`."""

    schedule: list[Maintenance] = []
    down: list[str] = []


class StoredAllowList(Record, frozen=True):
    """Under `allow-list`."""

    hostnames: list[str]


def encode_record(record: Struct | None) -> bytes | None:
    return None if record is None else to_msgpack(record)


def encode(writes: Mapping[str, Struct | None]) -> dict[str, bytes | None]:
    return {key: encode_record(record) for key, record in writes.items()}


class Stored:
    """Everything that a store holds, decoded on demand."""

    def __init__(self, values: Mapping[str, bytes]) -> None:
        self._values = values

    def get(self, key: str, expected: type[_Record]) -> _Record | None:
        return self._decode(key, expected) if key in self._values else None

    def table(self, table: str, expected: type[_Record]) -> Iterator[tuple[str, _Record]]:
        """Names with their records, in order of name."""
        prefix = table + "/"
        for key in sorted(key for key in self._values if key.startswith(prefix)):
            yield key.removeprefix(prefix), self._decode(key, expected)

    def _decode(self, key: str, expected: type[_Record]) -> _Record:
        try:
            return from_plain(msgpack.unpackb(self._values[key]), expected)
        except ValueError as error:
            raise Refusal(f"the stored state is damaged at {quote(key)}: {error}", "unavailable") from None
