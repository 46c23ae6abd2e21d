"""What every kind of object shares: metadata, selectors, and errors that name the field."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from apportion.proto.errors import Refusal
from apportion.proto.kube.checks import check_requirement
from apportion.proto.messages.pods import NodeTerm, Requirement, Selector

_T = TypeVar("_T")


class Loose(Struct, frozen=True, rename="camel"):
    """Most of its fields do not bear on scheduling, and are passed over."""


class Strict(Loose, frozen=True, forbid_unknown_fields=True):
    """All of its fields bear on scheduling, so a misspelt one is refused."""


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put the place in front of a refusal's message."""
    try:
        yield
    except Refusal as refusal:
        raise Refusal(f"{place}: {refusal}", refusal.code) from None


def convert(plain: Any, expected: type[_T], field: str) -> _T:
    try:
        return msgspec.convert(plain, expected, strict=False)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        problem = problem.replace("`bool`, got `str`", "true or false")
        place = (field + path.removesuffix("`")).lstrip(".") or "the top level"
        raise Refusal(f"{place[:300]}: {problem[:1].lower()}{problem[1:200]}") from None
    except UnicodeError:
        raise Refusal(f"{field or 'the top level'}: holds text that is not valid Unicode") from None


class _Owner(Loose, frozen=True):
    kind: str = ""
    name: str = ""


class Metadata(Loose, frozen=True):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    deletion_timestamp: str = ""
    owner_references: tuple[_Owner, ...] = ()

    def key(self, kind: str) -> tuple[str, str, str]:
        return kind, self.namespace or "default", self.name


class Expression(Strict, frozen=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_requirement(Requirement(self.key, self.operator, self.values))


def _requirements(expressions: tuple[Expression, ...]) -> Selector:
    return tuple(Requirement(each.key, each.operator, each.values) for each in expressions)


class LabelSelector(Strict, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Expression, ...] = ()

    def read(self) -> Selector:
        equal = (Requirement(key, "In", (value,)) for key, value in sorted(self.match_labels.items()))
        return (*equal, *_requirements(self.match_expressions))


class NodeSelectorTerm(Strict, frozen=True):
    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()

    def read(self, weight: int = 0) -> NodeTerm:
        return NodeTerm(_requirements(self.match_expressions), _requirements(self.match_fields), weight)


class NodeSelector(Strict, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()

    def read(self) -> tuple[NodeTerm, ...]:
        return tuple(term.read() for term in self.node_selector_terms) or (NodeTerm(),)
