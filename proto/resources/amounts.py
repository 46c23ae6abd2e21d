"""Scalars are integers: thousandths, but for memory and disk 1/125 byte.

That is the coarsest unit which holds both a byte (Kubernetes) and 0.001 MiB (Mesos) exactly.
"""

import math

from apportion.proto import limits
from apportion.proto.errors import Refusal, quote

Quantities = dict[str, int]
"""Units by resource name, with no zeros."""

UNITS_PER_BYTE = 125
SIZED = frozenset(("mem", "disk"))
_UNITS_PER_MILLI_MIB = UNITS_PER_BYTE * 2**20 // 1000


def grain(name: str) -> int:
    """The units in one of Mesos' thousandths."""
    return _UNITS_PER_MILLI_MIB if name in SIZED else 1


def to_units(name: str, value: float) -> int:
    """Convert from Mesos' measure (CPUs, MiB), rounding to a thousandth as Mesos does."""
    if value > limits.AMOUNT:
        raise Refusal(f"amount {quote(value)} of {name} is above the limit of {limits.AMOUNT:.0e}", "limit")
    if not value >= 0:
        raise Refusal(f"amount {quote(value)} of {name} is {'negative' if value < 0 else 'not a number'}")
    thousandths = math.floor(value * 1000 + 0.5)
    if value and not thousandths:
        raise Refusal(f"amount {value!r} of {name} rounds to zero; the smallest is 0.001")
    return thousandths * grain(name)


def to_value(name: str, units: int) -> float:
    """Convert to Mesos' measure, rounding down to a thousandth."""
    return units // grain(name) / 1000


def to_values(quantities: Quantities) -> dict[str, float]:
    return {name: to_value(name, units) for name, units in sorted(quantities.items())}


def parse_amount(name: str, text: str) -> int:
    """Read a number in Mesos' measure or, for memory and disk, whole bytes as in `1000000B`."""
    in_bytes = name in SIZED and text.endswith("B")
    try:
        value = int(text[:-1]) if in_bytes else float(text)
    except ValueError:
        raise Refusal(f"amount {quote(text)} of {name} is not a number") from None
    if not in_bytes:
        return to_units(name, value)
    if not 0 <= value <= limits.AMOUNT * 2**20:
        raise Refusal(f"amount {quote(text)} of {name} is negative or too large")
    return int(value) * UNITS_PER_BYTE


def format_amount(name: str, units: int) -> str:
    thousandths, odd = divmod(units, grain(name))
    if odd:
        return f"{units // UNITS_PER_BYTE}B"
    whole, fraction = divmod(thousandths, 1000)
    return f"{whole}.{fraction:03d}".rstrip("0") if fraction else str(whole)
