"""Finding items by any of their keys, in the order in which they came."""

from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

_T = TypeVar("_T", bound=Hashable)


class Index(Generic[_T]):
    __slots__ = ("buckets",)

    def __init__(self) -> None:
        self.buckets: dict[Hashable, dict[_T, None]] = {}

    def add(self, item: _T, keys: Iterable[Hashable]) -> None:
        for key in keys:
            self.buckets.setdefault(key, {})[item] = None

    def remove(self, item: _T, keys: Iterable[Hashable]) -> None:
        for key in keys:
            del self.buckets[key][item]
            if not self.buckets[key]:
                del self.buckets[key]

    def find(self, keys: Iterable[Hashable]) -> list[_T]:
        return [item for key in keys for item in self.buckets.get(key, ())]

    def copy(self) -> "Index[_T]":
        twin: Index[_T] = Index()
        twin.buckets = {key: dict(items) for key, items in self.buckets.items()}
        return twin
