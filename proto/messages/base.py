"""The four sorts of thing that travel: commands, the specs inside them, events, and views.

All are frozen trees, never in a cycle, so the garbage collector is spared them.
"""

import re
from typing import Generic, TypeVar

from msgspec import Struct

Result = TypeVar("Result", covariant=True)


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


class Command(
    Struct,
    Generic[Result],
    frozen=True,
    gc=False,
    tag=snake_case,
    omit_defaults=True,
    forbid_unknown_fields=True,
):
    """From a client to the daemon. The type argument is what the reply carries."""


class Spec(Struct, frozen=True, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    """A part of a command. Unknown fields are refused, so that a misspelt one is noticed."""


class Event(Struct, frozen=True, gc=False, tag=snake_case):
    """From the daemon to a client. Unknown fields are ignored, so that later releases can add some."""


class View(Struct, frozen=True, gc=False):
    """A snapshot for reading. Amounts in a plain mapping are in CPUs, MiB and so on."""
