"""An immutable bundle of resources, and its arithmetic."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

import msgspec

from apportion.proto import limits
from apportion.proto.errors import Refusal, quote
from apportion.proto.names import check_id
from apportion.proto.resources.amounts import SIZED, Quantities, check_units, round_down, to_value
from apportion.proto.resources.entries import Amount, Entry
from apportion.proto.resources.footprint import Footprint
from apportion.proto.resources.kinds import Kind
from apportion.proto.resources.objects import read_objects, write_object
from apportion.proto.resources.ranges import Ranges
from apportion.proto.resources.text import fits_text, read_text, write_text

_CACHED_TEXT_LENGTH = 1024


class Resources:
    """Make one with `Resources.parse`. Bundles share their dictionaries, so never change one in place."""

    __slots__ = ("_footprint", "_hash", "_spelling", "others", "plain")

    def __init__(self, plain: Quantities, others: dict[Kind, Any]) -> None:
        self.plain = plain
        """Units of the scalars that have nothing but a name."""
        self.others = others
        """Everything else. A kind's type says whether its amount is units, `Ranges` or a frozenset."""
        self._spelling: str | None = None
        self._footprint: Footprint | None = None
        self._hash = 0

    @staticmethod
    def parse(spelling: "Resources | str | list[Any]") -> "Resources":
        """Read Mesos' text form, or a list of Mesos `Resource` objects, decoded or as JSON text."""
        if isinstance(spelling, str):
            short = len(spelling) <= _CACHED_TEXT_LENGTH
            return _parse_repeated_text(spelling) if short else _parse_text(spelling)
        return spelling if isinstance(spelling, Resources) else Resources.checked(read_objects(spelling))

    @staticmethod
    def checked(entries: Iterable[Entry]) -> "Resources":
        """Like `of`, for entries from outside."""
        resources = Resources.of(_checked(entries))
        for name, units in resources.quantities().items():
            check_units(name, units)
        return resources

    @staticmethod
    def of(entries: Iterable[Entry]) -> "Resources":
        plain: Quantities = {}
        others: dict[Kind, Any] = {}
        for kind, amount in entries:
            if not amount:
                continue
            if isinstance(amount, int) and kind.plain:
                plain[kind.name] = plain.get(kind.name, 0) + amount
            else:
                others[kind] = _merged(kind, others[kind], amount) if kind in others else amount
        return Resources(plain, others)

    @staticmethod
    def total(bundles: Iterable["Resources"]) -> "Resources":
        return sum(bundles, NOTHING)

    def entries(self) -> Iterator[Entry]:
        for name, units in self.plain.items():
            yield Kind(name), units
        yield from self.others.items()

    def where(self, wanted: Callable[[Kind], bool]) -> "Resources":
        return Resources.of(entry for entry in self.entries() if wanted(entry[0]))

    def quantities(self) -> Quantities:
        """Units of every scalar by name, whatever its reservation."""
        sums = dict(self.plain)
        for kind, amount in self.others.items():
            if kind.type == "SCALAR":
                sums[kind.name] = sums.get(kind.name, 0) + amount
        return sums

    def footprint(self) -> Footprint:
        if self._footprint is None:
            self._footprint = Footprint(self.plain, self.others)
        return self._footprint

    def amount(self, name: str) -> float:
        """How much of a scalar there is, in CPUs, MiB and so on."""
        return to_value(name, self.quantities().get(name, 0))

    def ranges(self, name: str = "ports") -> list[tuple[int, int]]:
        """The inclusive (first, last) ranges of one name, whatever their reservation."""
        parts = [value for kind, value in self.others.items() if kind[:2] == (name, "RANGES")]
        return Ranges.of(pair for part in parts for pair in part.pairs()).pairs()

    def rounded_down(self) -> "Resources":
        """Without the odd bytes that Mesos' thousandths cannot express."""
        if self.footprint().whole_thousandths:
            return self
        plain = {name: whole for name, units in self.plain.items() if (whole := round_down(name, units))}
        others = dict([_rounded_down(kind, amount) for kind, amount in self.others.items()])
        return bundle(plain, {kind: amount for kind, amount in others.items() if amount})

    def fits(self, piece: "Resources") -> int:
        """How many copies of another bundle's plain scalars there is room for."""
        return min((self.plain.get(name, 0) // units for name, units in piece.plain.items()), default=0)

    def to_objects(self, *, exact: bool = False) -> list[dict[str, Any]]:
        """Mesos' `Resource` objects. Only `exact` ones keep odd bytes, in a field that Mesos lacks."""
        entries = sorted(self.entries(), key=lambda entry: (entry[0].name, entry[0].reservations))
        return [write_object(kind, amount, exact) for kind, amount in entries]

    def spelling(self) -> str | list[dict[str, Any]]:
        """What `parse` reads back: text where that keeps everything, otherwise objects."""
        if self._spelling is None:
            if not all(fits_text(kind, amount) for kind, amount in self.others.items()):
                return self.to_objects(exact=True)
            text = write_text(self.entries())
            if len(text) > limits.RESOURCE_TEXT_LENGTH:
                return self.to_objects(exact=True)
            self._spelling = text
        return self._spelling

    def __add__(self, other: "Resources") -> "Resources":
        if not (self.plain or self.others):
            return other
        plain = self.plain.copy()
        for name, units in other.plain.items():
            plain[name] = plain.get(name, 0) + units
        if not (self.others and other.others):
            return Resources(plain, self.others or other.others)
        others = self.others.copy()
        for kind, amount in other.others.items():
            others[kind] = _merged(kind, others[kind], amount) if kind in others else amount
        return Resources(plain, others)

    def __sub__(self, other: "Resources") -> "Resources":
        """What is left without `other`. Nothing goes below zero."""
        taken = other.plain
        plain = {name: left for name, units in self.plain.items() if (left := units - taken.get(name, 0)) > 0}
        others = self.others
        if others and other.others:
            others = others.copy()
            for kind in min(self.others, other.others, key=len):
                if kind not in others or kind not in other.others:
                    continue
                amount = other.others[kind]
                left = others[kind] = others[kind] - amount
                if not left or (kind.type == "SCALAR" and left < 0):
                    del others[kind]
        return bundle(plain, others)

    def __contains__(self, part: "Resources") -> bool:
        """Whether `part` can be taken out. A volume or a mount disk can only be taken whole."""
        if part is self:
            return True
        plain, others = self.plain, self.others
        for name, units in part.plain.items():
            if plain.get(name, 0) < units:
                return False
        for kind, amount in part.others.items():
            here = others.get(kind)
            if here is None or not (here == amount if kind.indivisible else here >= amount):
                return False
        return True

    def __bool__(self) -> bool:
        return bool(self.plain or self.others)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Resources) and self.plain == other.plain and self.others == other.others

    def __hash__(self) -> int:
        if not self._hash:
            self._hash = hash((frozenset(self.plain.items()), frozenset(self.others.items())))
        return self._hash

    def __reduce__(self) -> tuple[object, ...]:
        return Resources, (self.plain, self.others)

    def __str__(self) -> str:
        return self._spelling or write_text(self.entries())

    def __repr__(self) -> str:
        return f"Resources({str(self)!r})"


NOTHING = Resources({}, {})


def decode_resources(expected: type, spelling: Any) -> Resources:
    """As msgspec's `dec_hook`."""
    return Resources.parse(spelling)


def bundle(plain: Quantities, others: dict[Kind, Any]) -> Resources:
    """`NOTHING` itself if both are empty."""
    return Resources(plain, others) if plain or others else NOTHING


def _merged(kind: Kind, first: Any, second: Any) -> Any:
    if kind.shared:  # However many hold it, there is one.
        return first
    return first + second if kind.type == "SCALAR" else first | second


def _rounded_down(kind: Kind, amount: Any) -> Entry:
    return kind, round_down(kind.name, amount) if kind.name in SIZED else amount


def count_items(resources: Resources) -> int:
    """Scalars, ranges and members of sets: what the work of writing it grows with."""
    return len(resources.plain) + sum([_items_in(amount) for amount in resources.others.values()])


def _items_in(amount: Amount) -> int:
    return 1 if isinstance(amount, int) else amount.count() if isinstance(amount, Ranges) else len(amount)


def _checked(entries: Iterable[Entry]) -> Iterator[Entry]:
    types: dict[str, str] = {}
    whole: set[Kind] = set()
    items = 0
    for count, (kind, amount) in enumerate(entries):
        if count == limits.KINDS_OF_RESOURCE:
            raise Refusal(f"more resources in one list than the limit of {count}", "limit")
        kind.check()
        if types.setdefault(kind.name, kind.type) != kind.type:
            raise Refusal(f"{kind.name} is given both as a {types[kind.name]} and as a {kind.type}")
        if kind in whole:
            raise Refusal(f"{quote(write_text([(kind, amount)]))} is given twice")
        if kind.indivisible:
            whole.add(kind)
            if _rounded_down(kind, amount) != (kind, amount):
                raise Refusal("the size of a volume or a mount disk must be in thousandths of a MiB")
        for item in amount if isinstance(amount, frozenset) else ():
            check_id(item, f"an item of {kind.name}")
        if not isinstance(amount, int):
            items += _items_in(amount)
            if items > limits.ITEMS_PER_RESOURCE:
                most = limits.ITEMS_PER_RESOURCE
                raise Refusal(f"{kind.name} passes the limit of {most} ranges and set items", "limit")
        yield kind, amount


def _parse_text(text: str) -> Resources:
    if len(text) > limits.RESOURCE_TEXT_LENGTH:
        raise Refusal(f"resource text is longer than the limit of {limits.RESOURCE_TEXT_LENGTH}", "limit")
    if not text.lstrip().startswith("["):
        return Resources.checked(read_text(text))
    try:
        objects = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise Refusal(f"resources are not valid JSON: {error}") from None
    return Resources.checked(read_objects(objects))


# Clusters have many agents and tasks of few shapes.
_parse_repeated_text = lru_cache(maxsize=4096)(_parse_text)
