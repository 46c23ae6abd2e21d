"""Offer constraints: the tests of an agent's attributes that a framework sets for a role."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import re2

from apportion.proto import limits
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.frameworks import Constraint
from apportion.proto.messages.offers import AgentInfo
from apportion.proto.names import check_id, check_length

HOSTNAME = "@hostname"
_PATTERN_BYTES = 2**18

Groups = Sequence[Sequence[Constraint]]


def check_groups(role: str, groups: Groups) -> None:
    if not groups or not all(groups):
        raise Refusal(f"the constraints of role {quote(role)} are empty or have an empty group")
    for group in groups:
        for constraint in group:
            check_id(constraint.attribute, "a constraint's attribute")
            check_length(constraint.value, "a constraint's value")
            if constraint.test.endswith("matches"):
                _compiled(constraint.value)


def first_failed(groups: Groups, agent: AgentInfo) -> Constraint | None:
    """None if the agent passes some group whole. Otherwise the first test that it fails."""
    first = None
    for group in groups:
        for constraint in group:
            if not _passes(constraint, agent):
                first = first or constraint
                break
        else:
            return None
    return first


def keys_of(groups: Groups) -> list[tuple[str, str]]:
    """(attribute, text) pairs, of which an agent must have one to pass. Empty if there is no such list."""
    keys = [next(((c.attribute, c.value) for c in group if c.test == "equals"), None) for group in groups]
    return [] if None in keys else list(filter(None, keys))


def attribute_of(agent: AgentInfo, name: str) -> str | float | None:
    return agent.hostname if name == HOSTNAME else agent.attributes.get(name)


def describe(constraint: Constraint) -> str:
    words = f"{constraint.attribute} {constraint.test}"
    return words if constraint.test.endswith("exists") else f"{words} {constraint.value}"


def _passes(constraint: Constraint, agent: AgentInfo) -> bool:
    value, test = attribute_of(agent, constraint.attribute), constraint.test
    negated = test.startswith("not_")
    if value is None:
        return negated
    if test.endswith("exists"):
        return not negated
    if not isinstance(value, str):
        return True  # As in Mesos, comparing a number is left to the framework.
    hit = value == constraint.value if test.endswith("equals") else _matches(constraint.value, value)
    return hit != negated


@lru_cache(maxsize=2**16)
def _matches(pattern: str, text: str) -> bool:
    return _compiled(pattern)(text.encode(errors="replace")) is not None


@lru_cache(maxsize=limits.CONSTRAINTS_PER_FRAMEWORK)
def _compiled(pattern: str) -> Callable[[bytes], object]:
    options = re2.Options()
    options.max_mem, options.log_errors, options.never_capture = _PATTERN_BYTES, False, True
    try:
        compiled = re2.compile(pattern.encode(errors="replace"), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise Refusal(f"invalid pattern {quote(pattern)}: {reason}") from None
    # RE2 matches in time proportional to the text and to the program.
    if compiled.programsize > limits.PATTERN_PROGRAM_SIZE:
        raise Refusal(
            f"pattern {quote(pattern)} is too complex: it compiles to {compiled.programsize} instructions, "
            f"and the limit is {limits.PATTERN_PROGRAM_SIZE}",
            "limit",
        )
    fullmatch: Callable[[bytes], object] = compiled.fullmatch
    return fullmatch
