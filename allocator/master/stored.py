"""The stored format. A key is `TABLE/NAME` or a single word; its value is one record in msgpack.

A field may be added if it has a default. Any other change needs a new version and a migration.
"""

from collections.abc import Iterator, Mapping
from typing import Literal, TypeVar

import msgpack
from msgspec import Struct

from apportion.proto.codec import from_plain, to_plain
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.frameworks import FrameworkSpec
from apportion.proto.messages.operators import Maintenance, Quota
from apportion.proto.resources import NOTHING, Resources

FORMAT_VERSION = 1

_Record = TypeVar("_Record", bound=Struct)


class Record(Struct, frozen=True, omit_defaults=True):
    pass


class StoredEpoch(Record, frozen=True):
    """Under `epoch`. It goes up at each start."""

    epoch: int


class StoredWeight(Record, frozen=True):
    """Under `weight/ROLE`. A role's quota is a `Quota` under `quota/ROLE`."""

    weight: float


class RoleConfig(Record, frozen=True):
    """Under `configured`: what the configuration file said at the last start."""

    weights: dict[str, float] = {}
    quotas: list[Quota] = []


class StoredFramework(Record, frozen=True):
    """Under `framework/ID`."""

    spec: FrameworkSpec
    principal: str = ""


class StoredRemoval(Record, frozen=True):
    """Under `removed-framework/ID`."""

    order: tuple[int, int]


class StoredAgent(Record, frozen=True):
    """Under `agent/ID`, or `departed-agent/ID` once it has been removed."""

    spec: AgentSpec
    principal: str = ""
    # Dynamic reservations and volumes: its total is what it registered, less the one, plus the other.
    consumed: Resources = NOTHING
    converted: Resources = NOTHING
    deactivated: bool = False
    drain: Literal["", "keep", "remove"] = ""


class StoredMaintenance(Record, frozen=True):
    """Under `maintenance`."""

    schedule: list[Maintenance] = []
    down: list[str] = []


class StoredAllowList(Record, frozen=True):
    """Under `allow-list`."""

    hostnames: list[str]


def encode(writes: Mapping[str, Struct | None]) -> dict[str, bytes | None]:
    return {
        key: None if record is None else msgpack.packb(to_plain(record)) for key, record in writes.items()
    }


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
