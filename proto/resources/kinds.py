"""What keeps two resources from merging: name, type, reservations, revocability and disk."""

import re
from itertools import chain, pairwise
from typing import Literal, NamedTuple

from apportion.proto.errors import Refusal, quote
from apportion.proto.names import DEFAULT_ROLE, check_id, check_role, is_within

_RESOURCE_NAME = re.compile(r"[^\s:;()\[\]{},]+")
_MOST_LABELS = 64


class Reservation(NamedTuple):
    role: str
    dynamic: bool = False
    principal: str = ""
    labels: tuple[tuple[str, str], ...] = ()


class Disk(NamedTuple):
    """A separate disk (`source`), a persistent volume (`volume_id`), or a volume on a separate disk."""

    source: Literal["", "PATH", "MOUNT"] = ""
    root: str = ""
    volume_id: str = ""
    principal: str = ""
    container_path: str = ""
    mode: str = ""


class Kind(NamedTuple):
    name: str
    type: Literal["SCALAR", "RANGES", "SET"] = "SCALAR"
    reservations: tuple[Reservation, ...] = ()
    revocable: bool = False
    disk: Disk | None = None
    shared: bool = False

    @property
    def role(self) -> str | None:
        """The role that this is reserved for."""
        return self.reservations[-1].role if self.reservations else None

    @property
    def volume_id(self) -> str:
        return self.disk.volume_id if self.disk else ""

    @property
    def indivisible(self) -> bool:
        return self.disk is not None and (bool(self.disk.volume_id) or self.disk.source == "MOUNT")

    @property
    def plain(self) -> bool:
        """A scalar with nothing but a name."""
        return self[1:] == ("SCALAR", (), False, None, False)

    def check(self) -> None:
        check_id(self.name, "resource name")
        if not _RESOURCE_NAME.fullmatch(self.name):
            raise Refusal(f"invalid resource name {quote(self.name)}")
        if self.name in ("cpus", "mem", "disk", "gpus") and self.type != "SCALAR":
            raise Refusal(f"{self.name} must be a number")
        self._check_reservations()
        if self.disk is not None and self.name != "disk":
            raise Refusal(f"{self.name} cannot have disk information")
        for text in self.disk or ():
            _check_text(text, "disk information")
        if self.volume_id and (not self.reservations or self.revocable):
            raise Refusal(f"volume {quote(self.volume_id)} needs disk that is reserved and not revocable")
        if self.shared and not self.volume_id:
            raise Refusal("only persistent volumes can be shared")

    def _check_reservations(self) -> None:
        for reservation in self.reservations:
            check_role(reservation.role)
            _check_text(reservation.principal, "principal")
            if len(reservation.labels) > _MOST_LABELS:
                raise Refusal(f"a reservation of {self.name} has more than {_MOST_LABELS} labels", "limit")
            for text in chain.from_iterable(reservation.labels):
                _check_text(text, "a reservation's label")
            if reservation.role == DEFAULT_ROLE:
                raise Refusal(f"{self.name} cannot be reserved for the role '*'")
            if reservation.dynamic and self.revocable:
                raise Refusal(f"revocable {self.name} cannot be reserved dynamically")
        for outer, inner in pairwise(self.reservations):
            if not inner.dynamic or inner.role == outer.role or not is_within(inner.role, outer.role):
                raise Refusal(
                    f"a reservation of {self.name} for {quote(outer.role)} can only be refined "
                    f"dynamically and for one of its sub-roles, not for {quote(inner.role)}"
                )


def _check_text(text: str, what: str) -> None:
    if text:
        check_id(text, what)
