"""Finding one's way in an object of any kind."""

from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple, TypeVar

from msgspec import Meta

from apportion.proto import limits
from apportion.proto.errors import Refusal
from apportion.proto.kube.schema import convert

_T = TypeVar("_T")
_Count = Annotated[int, Meta(ge=0, le=limits.PENDING_PODS)]


class Field(NamedTuple):
    """A value, with its place in the object."""

    plain: Any
    path: str = ""
    key: str = ""
    holder: "Field | None" = None

    @property
    def parent(self) -> "Field":
        return self.holder or self

    def at(self, path: str) -> "Field":
        """Its `plain` is None if there is no such field."""
        found = self
        for key in path.split("."):
            if not isinstance(found.plain, dict | None):
                raise Refusal(f"{found.path}: expected `object`")
            found = Field((found.plain or {}).get(key), f"{found.path}.{key[:80]}".lstrip("."), key, found)
        return found

    def get(self, path: str, default: _T, expected: Any = None) -> _T:
        """Of the type of `default`, unless another is `expected`."""
        found = self.at(path)
        value: _T = (
            default if found.plain is None else convert(found.plain, expected or type(default), found.path)
        )
        return value

    def count(self, path: str, default: int = 1) -> int:
        return self.get(path, default, _Count)

    def children(self) -> list["Field"]:
        if isinstance(self.plain, list):
            return [Field(item, f"{self.path}[{n}]", str(n), self) for n, item in enumerate(self.plain)]
        if isinstance(self.plain, dict):
            return [
                Field(item, f"{self.path}.{key[:80]}".lstrip("."), key, self)
                for key, item in self.plain.items()
            ]
        return []

    def find(self, pattern: str) -> Iterator["Field"]:
        """A `*` in the pattern stands for each item of a list or a map. Every match must be there."""
        before, star, after = pattern.partition(".*.")
        found = self.at(before)
        if not star:
            if found.plain is None:
                raise Refusal(f"{found.path}: it is missing")
            yield found
        elif not isinstance(found.plain, list | dict | None):
            raise Refusal(f"{found.path}: expected `array` or `object`")
        else:
            for child in found.children():
                yield from child.find(after)


def find_pod_spec(field: Field) -> str | None:
    """The path of the first thing in it that looks like a pod's spec."""
    for child in field.children():
        if child.key == "containers" and isinstance(child.plain, list) and child.plain:
            return field.path or "the top level"
        if child.path not in ("metadata", "status") and (path := find_pod_spec(child)):
            return path
    return None
