"""Kubernetes' quantities, such as `100m`, `1Gi` and `129e6`, and its names for resources."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

from apportion.proto.errors import Refusal, quote
from apportion.proto.kube.schema import located
from apportion.proto.resources import Kind, Resources
from apportion.proto.resources.amounts import SIZED, UNITS_PER_BYTE, grain, largest_amount

Quantity = str | int | float
Thousandths = dict[str, int]
"""By Kubernetes' name for the resource."""

OUR_NAMES = {"cpu": "cpus", "memory": "mem", "ephemeral-storage": "disk", "nvidia.com/gpu": "gpus"}
_HUGE_PAGES = "hugepages-"
_QUANTITY = re.compile(
    r"\+?([0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE]([+-]?[0-9]{1,2})|([a-zA-Z]*))"
)
_SUFFIXES = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate([*"num", "", *"kMGTPE"], -3)},
    **{prefix + "i": Fraction(1024) ** power for power, prefix in enumerate("KMGTPE", 1)},
}


def parse_quantity(quantity: Quantity) -> Fraction:
    """Its exact value, in CPUs, bytes or pieces."""
    text = str(quantity).strip()
    match = _QUANTITY.fullmatch(text)
    if match is None or (match[3] or "") not in _SUFFIXES:
        problem = "is negative" if text.startswith("-") else "is not a quantity such as 2, 100m, 1G or 512Mi"
        raise Refusal(f"{quote(quantity)} {problem}")
    return Fraction(match[1]) * (Fraction(10) ** int(match[2]) if match[2] else _SUFFIXES[match[3]])


@lru_cache(maxsize=4096, typed=True)
def _thousandths(quantity: Quantity) -> int:
    return math.ceil(parse_quantity(quantity) * 1000)


def read_whole(quantity: Quantity, field: str) -> int:
    return -(-read_thousandths({"": quantity}, field)[""] // 1000)


def read_thousandths(quantities: Mapping[str, Quantity], field: str) -> Thousandths:
    """Each is rounded up to a thousandth, as the API server does before anything is added up."""
    amounts = {}
    for name, quantity in quantities.items():
        try:
            amounts[name] = _thousandths(quantity)
        except Refusal as refusal:
            raise Refusal(f"{field}{'.' * bool(name)}{name[:80]}: {refusal}") from None
    return amounts


def is_resource(name: str) -> bool:
    return name in OUR_NAMES or "/" in name or name.startswith(_HUGE_PAGES)


def to_resources(amounts: Thousandths, field: str) -> Resources:
    with located(field):
        return _shared_resources(tuple(amounts.items()))


@lru_cache(maxsize=4096)
def _shared_resources(amounts: tuple[tuple[str, int], ...]) -> Resources:
    return Resources.checked(_entry(name, amount) for name, amount in sorted(amounts))


def read_resources(quantities: Mapping[str, Quantity], field: str = "resources") -> Resources:
    """From a mapping such as `{"cpu": "100m", "memory": "1Gi"}`."""
    return to_resources(read_thousandths(quantities, field), field)


def _entry(name: str, thousandths: int) -> tuple[Kind, int]:
    if not is_resource(name):
        known = ", ".join(OUR_NAMES)
        raise Refusal(f"unknown resource {quote(name)}: use {known}, or a name like example.com/thing")
    ours, whole = OUR_NAMES.get(name, name), -(-thousandths // 1000)
    if ours in SIZED:
        units = whole * UNITS_PER_BYTE
    elif name.startswith(_HUGE_PAGES):  # Counted in pages, because bytes could pass the limit on amounts.
        units = -(-whole * 1000 // max(1, read_whole(name.removeprefix(_HUGE_PAGES), name)))
    elif name in OUR_NAMES:
        units = thousandths
    else:  # Nodes give 2**63 - 1 of an extended resource to mean plenty.
        units = min(whole, largest_amount(name)) * 1000
    if units > largest_amount(ours) * 1000 * grain(ours):
        raise Refusal(f"the amount of {quote(name)} is too large", "limit")
    return Kind(ours), units
