"""The rules for role names and ids."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from apportion.proto import limits
from apportion.proto.errors import Refusal, quote

DEFAULT_ROLE = "*"
_NOT_IN_ROLES = re.compile(r"[\s\\\x00-\x1f\x7f]")


def check_id(text: str, what: str) -> None:
    if 0 < len(text) <= limits.NAME_LENGTH and text.isprintable():
        return
    check_length(text, what)
    raise Refusal(f"{what} {quote(text)} contains a control character" if text else f"{what} is empty")


def check_length(text: str, what: str, most: int = limits.NAME_LENGTH) -> None:
    if len(text) > most:
        raise Refusal(f"{what} {quote(text)} is longer than the limit of {most} characters", "limit")


@lru_cache(4096)  # Every task names its role.
def check_role(role: str) -> None:
    if role == DEFAULT_ROLE:
        return
    check_id(role, "role name")
    parts = role.split("/")
    if len(parts) > limits.ROLE_DEPTH:
        raise Refusal(f"role {quote(role)} is deeper than the limit of {limits.ROLE_DEPTH} levels", "limit")
    if _NOT_IN_ROLES.search(role):
        raise Refusal(f"invalid role name {quote(role)}: it contains white space or a backslash")
    for part in parts:
        if not part:
            raise Refusal(f"invalid role name {quote(role)}: it has a leading, trailing or doubled '/'")
        if part in (".", "..", "*"):
            raise Refusal(f"invalid role name {quote(role)}: {part!r} cannot be a part of one")
        if part.startswith("-"):
            raise Refusal(f"invalid role name {quote(role)}: a part cannot start with '-'")


def is_within(role: str, ancestor: str) -> bool:
    """Whether `role` is `ancestor` or lies beneath it."""
    return role == ancestor or role.startswith(ancestor + "/")


def lineage(role: str) -> Iterator[str]:
    """The role, then each of its ancestors up to the top level."""
    while role:
        yield role
        role = role.rpartition("/")[0]


def framework_id_of(id_or_name: str, names: Mapping[str, str]) -> str:
    """Given every framework's name by its id. What is no framework's name is taken for an id."""
    named = [] if id_or_name in names else [each for each, name in names.items() if name == id_or_name]
    if len(named) > 1:
        ids = ", ".join(named[:5])
        raise Refusal(f"{len(named)} frameworks are named {quote(id_or_name)}; give an id, such as {ids}")
    return named[0] if named else id_or_name
