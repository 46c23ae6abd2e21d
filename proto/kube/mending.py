"""Reading plain data as kubectl and the API server do, where it does not fit its type as it stands."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from msgspec import inspect


@dataclass(frozen=True)
class Spelt:
    """A YAML scalar such as `yes`, `0x10` or `1_000`. The type of its field decides what it is."""

    text: str
    value: bool | int | float

    def __str__(self) -> str:
        return self.text


def mend(plain: Any, expected: Any, drop_unknown: bool) -> Any:
    """A null field is left out, and any other null is the zero of its type, as in Go."""
    return _mend(plain, _type_info(expected), drop_unknown)


_type_info = cache(inspect.type_info)


def _mend(plain: Any, kind: inspect.Type, drop_unknown: bool) -> Any:
    if isinstance(kind, inspect.UnionType):
        if any(isinstance(each, inspect.FloatType) for each in kind.types):  # A quantity.
            return 0 if plain is None else _scalar(plain)
        return None if plain is None else _mend(plain, kind.types[0], drop_unknown)
    if isinstance(kind, inspect.StructType) and isinstance(plain, dict | None):
        return _mend_fields(plain or {}, kind, drop_unknown)
    if isinstance(kind, inspect.DictType) and isinstance(plain, dict | None):
        return {key: _mend(value, kind.value_type, drop_unknown) for key, value in (plain or {}).items()}
    if isinstance(kind, inspect.CollectionType) and isinstance(plain, list):
        return [_mend(item, kind.item_type, drop_unknown) for item in plain]
    if isinstance(kind, inspect.StrType | inspect.LiteralType) and not isinstance(plain, dict | list):
        return "" if plain is None else str(plain).lower() if isinstance(plain, bool) else str(plain)
    return plain if isinstance(kind, inspect.AnyType) else _scalar(plain)


def _scalar(plain: Any) -> Any:
    return plain.value if isinstance(plain, Spelt) else plain


def _mend_fields(plain: dict[str, Any], kind: inspect.StructType, drop_unknown: bool) -> dict[str, Any]:
    types = {field.encode_name: field.type for field in kind.fields}
    mended = {}
    for key, value in plain.items():
        if value is None:
            continue
        if key not in types:
            if not drop_unknown:
                mended[key] = value
        elif value != "" or not isinstance(
            types[key], inspect.LiteralType
        ):  # An empty choice is the default.
            mended[key] = _mend(value, types[key], drop_unknown)
    return mended
