"""Two containers that the registries of agents and of frameworks share."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping, ValuesView
from typing import TypeVar

from sortedcontainers import SortedDict

from apportion.allocator.master.state.arrivals import Arrivals
from apportion.allocator.master.state.context import Context
from apportion.allocator.master.stored import Stored, StoredRemoval
from apportion.proto import limits

_Record = TypeVar("_Record")


class Registry(Mapping[str, _Record]):
    """Records in id order, which anyone may read."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.by_id: SortedDict[str, _Record] = SortedDict()
        self.arrivals = Arrivals()

    def __getitem__(self, key: str) -> _Record:
        return self.by_id[key]

    def __contains__(self, key: object) -> bool:
        return key in self.by_id

    def __iter__(self) -> Iterator[str]:
        return iter(self.by_id)

    def __len__(self) -> int:
        return len(self.by_id)

    def values(self) -> ValuesView[_Record]:
        return self.by_id.values()


class RetiredIds:
    """The most recent ids that may not be used again, stored under `TABLE/ID`."""

    def __init__(self, context: Context, table: str) -> None:
        self._context = context
        self._table = table
        self._ids: OrderedDict[str, StoredRemoval] = OrderedDict()

    def __contains__(self, key: str) -> bool:
        return key in self._ids

    def add(self, key: str) -> None:
        context = self._context
        self._ids[key] = StoredRemoval((context.epoch, next(context.serials)))
        context.store(f"{self._table}/{key}", self._ids[key])
        if len(self._ids) > limits.REMOVED_FRAMEWORKS:
            context.store(f"{self._table}/{self._ids.popitem(last=False)[0]}", None)

    def restore(self, stored: Stored) -> None:
        self._ids.update(sorted(stored.table(self._table, StoredRemoval), key=lambda item: item[1].order))

    def save_all(self) -> None:
        for key, record in self._ids.items():
            self._context.store(f"{self._table}/{key}", record)
