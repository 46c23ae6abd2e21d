"""Scalars are integers: thousandths, but for memory and disk 1/125 byte.

That is the coarsest unit which holds both a byte (Kubernetes) and 0.001 MiB (Mesos) exactly.
"""

import math
import re
from collections.abc import Mapping

from apportion.proto import limits
from apportion.proto.errors import Refusal, quote

Quantities = dict[str, int]
"""Units by resource name, with no zeros."""

UNITS_PER_BYTE = 125
DEVICE = 1000
"""One whole GPU."""
SIZED = frozenset(("mem", "disk"))
SIZE_GRAIN = UNITS_PER_BYTE * 2**20 // 1000
"""The units in a thousandth of a MiB."""
_LARGEST_EXTENDED = 4 * 10**15  # Its thousandths still fit in 62 bits.
_BYTES = re.compile(r"([0-9]{1,30})(?:\.([0-9]{1,3}))?B")
_NUMBER = re.compile(
    r"[-+]?(?:(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:e[-+]?[0-9]++)?|inf|infinity|nan)", re.I | re.A
)


def grain(name: str) -> int:
    """The units in one of Mesos' thousandths."""
    return SIZE_GRAIN if name in SIZED else 1


def largest_amount(name: str) -> int:
    """Kubernetes' extended resources, such as `example.com/memory`, may count bytes."""
    return _LARGEST_EXTENDED if "/" in name else limits.AMOUNT


def to_units(name: str, value: float) -> int:
    """Convert from Mesos' measure (CPUs, MiB), rounding to a thousandth as Mesos does."""
    if value > (most := largest_amount(name)):
        raise Refusal(f"amount {quote(value)} of {name} is above the limit of {most:.0e}", "limit")
    if not value >= 0:
        raise Refusal(f"amount {quote(value)} of {name} is {'negative' if value < 0 else 'not a number'}")
    thousandths = math.floor(value * 1000 + 0.5) if value % 1 else int(value) * 1000
    if value and not thousandths:
        raise Refusal(f"amount {value!r} of {name} rounds to zero; the smallest is 0.001")
    return thousandths * grain(name)


def to_value(name: str, units: int) -> float:
    """Convert to Mesos' measure, rounding down to a thousandth."""
    return units // grain(name) / 1000


def to_values(quantities: Quantities) -> dict[str, float]:
    return {name: to_value(name, units) for name, units in sorted(quantities.items())} if quantities else {}


def round_down(name: str, units: int) -> int:
    """Drop the odd bytes that Mesos' thousandths cannot express."""
    return units - units % SIZE_GRAIN if name in SIZED else units


def add_into(sums: Quantities, amounts: Mapping[str, int], times: int = 1) -> None:
    for name, units in amounts.items():
        if total := sums.get(name, 0) + times * units:
            sums[name] = total
        else:
            sums.pop(name, None)


def parse_amount(name: str, text: str) -> int:
    """Read a number in Mesos' measure or, for memory and disk, bytes as in `1000000B`."""
    if name in SIZED and (match := _BYTES.fullmatch(text)):
        units, odd = divmod(int(match[1] + (match[2] or "").ljust(3, "0")) * UNITS_PER_BYTE, 1000)
        if odd:
            raise Refusal(f"amount {quote(text)} of {name} is not a whole number of bytes")
        return units
    if not _NUMBER.fullmatch(text):
        raise Refusal(f"amount {quote(text)} of {name} is not a number{_hint(name, text)}")
    return to_units(name, float(text))


def _hint(name: str, text: str) -> str:
    if ":" in text:
        return ": put ';' between resources"
    return ": give MiB, with no unit" if name in SIZED else ""


def check_units(name: str, units: int) -> None:
    if units > (most := largest_amount(name)) * 1000 * grain(name):
        raise Refusal(f"the amount of {name} is above the limit of {most:.0e}", "limit")


def format_amount(name: str, units: int) -> str:
    thousandths, odd = divmod(units, grain(name))
    # Taking bytes from thousandths of a MiB can leave a fraction of a byte, which has three decimals.
    return _decimal(units * 1000 // UNITS_PER_BYTE) + "B" if odd else _decimal(thousandths)


def _decimal(thousandths: int) -> str:
    whole, fraction = divmod(thousandths, 1000)
    return f"{whole}.{fraction:03d}".rstrip("0") if fraction else str(whole)
