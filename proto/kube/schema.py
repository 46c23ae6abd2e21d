"""What every kind of object shares: metadata, selectors, and errors that name the field."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from apportion.proto.errors import Refusal, quote
from apportion.proto.kube.checks import check_requirement
from apportion.proto.kube.mending import mend
from apportion.proto.messages.pods import NodeTerm, Requirement, Selector

_T = TypeVar("_T")

Key = tuple[str, str, str]
"""An object's kind, namespace and name."""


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


def convert(plain: Any, expected: type[_T], field: str, drop_unknown: bool = False) -> _T:
    """`drop_unknown` is for what an API server wrote, which may be newer than we are but never misspells."""
    try:
        try:
            return msgspec.convert(plain, expected, strict=False)
        except msgspec.ValidationError:
            return msgspec.convert(mend(plain, expected, drop_unknown), expected, strict=False)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        problem = problem.replace("`bool`, got `str`", "true or false")
        place = (field + path.removesuffix("`")).lstrip(".") or "the top level"
        raise Refusal(f"{place[:300]}: {problem[:1].lower()}{problem[1:200]}") from None
    except UnicodeError:
        raise Refusal(f"{field or 'the top level'}: holds text that is not valid Unicode") from None


def read_time(text: str, field: str) -> float | None:
    """In seconds since 1970."""
    try:
        time = datetime.fromisoformat(text) if text else None
    except ValueError:
        raise Refusal(f"{field}: {quote(text)} is not a time such as 2030-01-31T12:00:00Z") from None
    return None if time is None else time.replace(tzinfo=time.tzinfo or UTC).timestamp()


class Condition(Loose, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""

    @property
    def holds(self) -> bool:
        return self.status.lower() == "true"


class _Owner(Loose, frozen=True):
    kind: str = ""
    name: str = ""
    controller: bool = False


class Metadata(Loose, frozen=True):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    creation_timestamp: str | None = None
    deletion_timestamp: str = ""
    owner_references: tuple[_Owner, ...] = ()

    def key(self, kind: str) -> Key:
        return kind, self.namespace or "default", self.name

    def controller(self) -> Key | None:
        """The owner that is marked as such, or else the first."""
        owner = max(self.owner_references, key=lambda each: each.controller, default=None)
        return None if owner is None else (owner.kind, self.namespace or "default", owner.name)


class Object(Loose, frozen=True):
    metadata: Metadata = Metadata()


def read_metadata(plain: dict[str, Any]) -> Metadata:
    return convert(plain, Object, "").metadata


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
