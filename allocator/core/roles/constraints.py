"""Offer constraints: the tests of an agent's attributes that a framework sets for a role."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from apportion.proto import limits
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.frameworks import Constraint
from apportion.proto.messages.offers import AgentInfo
from apportion.proto.names import check_id, check_length

HOSTNAME = "@hostname"
_PATTERN_BYTES = 2**18

Groups = Sequence[Sequence[Constraint]]


class AttributeTest:
    def __init__(self, constraint: Constraint) -> None:
        self.attribute, self.value = constraint.attribute, constraint.value
        self.test = constraint.test
        self._negated = constraint.test.startswith("not_")
        self._presence = constraint.test.endswith("exists")
        self._pattern = constraint.test.endswith("matches")

    def passes(self, agent: AgentInfo) -> bool:
        value = attribute_of(agent, self.attribute)
        if value is None or self._presence:
            return (value is None) == self._negated
        if not isinstance(value, str):
            return True  # As in Mesos, comparing a number is left to the framework.
        return (_matches(self.value, value) if self._pattern else value == self.value) != self._negated

    def __str__(self) -> str:
        return f"{self.attribute} {self.test}" + ("" if self._presence else f" {self.value}")


class Constraints:
    """Groups of tests. An agent must pass every test of some group."""

    def __init__(self, groups: Groups) -> None:
        self._groups = [[AttributeTest(constraint) for constraint in group] for group in groups]
        self.attributes = {constraint.attribute for group in groups for constraint in group}
        equal = [
            [(each.attribute, each.value) for each in group if each.test == "equals"] for group in groups
        ]
        self.keys = [pairs[0] for pairs in equal] if all(equal) else []
        """(attribute, text) pairs, of which an agent must have one to pass. Or none, if it need not."""

    def first_failed(self, agent: AgentInfo) -> AttributeTest | None:
        """None if the agent passes."""
        first = None
        for group in self._groups:
            for test in group:
                if not test.passes(agent):
                    first = first or test
                    break
            else:
                return None
        return first


def attribute_of(agent: AgentInfo, name: str) -> str | float | None:
    return agent.hostname if name == HOSTNAME else agent.attributes.get(name)


def check_groups(role: str, groups: Groups) -> None:
    if not groups or not all(groups):
        raise Refusal(f"the constraints of role {quote(role)} are empty or have an empty group")
    for group in groups:
        for constraint in group:
            check_id(constraint.attribute, "a constraint's attribute")
            check_length(constraint.value, "a constraint's value")
            if constraint.test.endswith("matches"):
                _compiled(constraint.value)


@lru_cache(maxsize=2**16)
def _matches(pattern: str, text: str) -> bool:
    return _compiled(pattern)(text.encode(errors="replace")) is not None


@lru_cache(maxsize=limits.CONSTRAINTS_PER_FRAMEWORK)
def _compiled(pattern: str) -> Callable[[bytes], object]:
    import re2  # Megabytes that a cluster without patterns saves.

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
