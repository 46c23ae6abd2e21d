"""Quota amounts as text, such as `cpus:10;gpus:0`."""

from apportion.proto.errors import Refusal, quote
from apportion.proto.resources.amounts import to_value
from apportion.proto.resources.text import read_text


def read_amounts(text: str) -> dict[str, float]:
    """Unlike `Resources.parse` this keeps a zero, because a limit of zero is a limit."""
    amounts = {}
    for kind, units in read_text(text):
        if not (kind.plain and isinstance(units, int)):
            raise Refusal(f"{quote(kind.name)} must be a number with no reservation")
        if kind.name in amounts:
            raise Refusal(f"{quote(kind.name)} is given twice")
        amounts[kind.name] = to_value(kind.name, units)
    return amounts
