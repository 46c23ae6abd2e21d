"""The TOML configuration file: options at the top, and a table for each role."""

import difflib
import os
import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

import msgspec

from apportion.allocator.core import Allocator, Rules
from apportion.allocator.daemon.logs import Level
from apportion.allocator.daemon.settings import Settings
from apportion.proto import limits
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.operators import Quota
from apportion.proto.names import check_role
from apportion.proto.resources.text import read_quota_amounts

_FROM_ROLES = ("weights", "quotas", "namespaces")
_QUOTA_KEYS = ("guarantees", "limits")
_ROLE_KEYS = ("weight", *_QUOTA_KEYS, "namespaces")


def read_config(path: Path) -> dict[str, Any]:
    """Keyword arguments for `Settings`, and perhaps `log_level`. Paths are relative to the file."""
    path = Path(os.path.expanduser(path))
    try:
        if path.stat().st_size > limits.BODY_BYTES:
            raise Refusal(f"it is larger than the limit of {limits.BODY_BYTES} bytes", "limit")
        options = _read(tomllib.loads(path.read_text(encoding="utf-8-sig")), path.parent)
        _check(Settings(**{name: value for name, value in options.items() if name != "log_level"}))
    except OSError as error:
        raise Refusal(f"{path}: {error.strerror}") from None
    except RecursionError:
        raise Refusal(f"{path}: it is nested too deeply", "limit") from None
    except ValueError as error:
        raise Refusal(f"{path}: {error}") from None
    return options


def _read(document: dict[str, Any], folder: Path) -> dict[str, Any]:
    types = get_type_hints(Settings) | {"policy": str, "predicates": list[str], "log_level": Level}
    names = [name for name in types if name not in _FROM_ROLES]
    options: dict[str, Any] = {}
    for name, value in _known(document, [*names, "roles"], "at the top"):
        if name == "roles":
            options |= _read_roles(value)
        elif get_origin(types[name]) is Literal:
            options[name] = _choice(value, get_args(types[name]), name.replace("_", "-"))
        else:
            options[name] = _converted(value, types[name], name.replace("_", "-"), folder)
    if (state := options.get("state")) and state != "memory" and "://" not in state:
        options["state"] = str(_path(state, folder))
    if "policy" in options:
        options["policy"] = _plugin(options["policy"], folder)
    if "predicates" in options:
        options["predicates"] = [_plugin(reference, folder) for reference in options["predicates"]]
    return options


def _choice(value: object, choices: tuple[str, ...], key: str) -> str:
    if (word := str(value).lower()) not in choices:
        raise Refusal(f"{key} must be one of {', '.join(choices)}, not {quote(value)}")
    return word


def _path(text: str, folder: Path) -> Path:
    return folder / os.path.expanduser(text)


def _plugin(reference: str, folder: Path) -> str:
    return str(_path(reference, folder)) if ".py:" in reference else reference


def _read_roles(roles: object) -> dict[str, Any]:
    weights, quotas, namespaces = {}, [], {}
    for role, table in _converted(roles, dict[str, Any], "roles").items():
        check_role(role)
        place = f"role {quote(role)}"
        for key, value in _converted(table, dict[str, Any], place).items():
            if isinstance(value, dict) and value.keys() & _ROLE_KEYS:
                raise Refusal(f'unknown key {quote(key)} in {place}; a sub-role\'s table is [roles."a/b"]')
        given = dict(_known(table, _ROLE_KEYS, f"in {place}"))
        if "weight" in given:
            weights[role] = _converted(given["weight"], float, f"the weight of {place}")
        if "namespaces" in given:
            patterns = _converted(given["namespaces"], list[str] | str, f"the namespaces of {place}")
            namespaces[role] = [patterns] if isinstance(patterns, str) else patterns
        guarantees, bounds = (_amounts(given.get(key, {}), f"the {key} of {place}") for key in _QUOTA_KEYS)
        if guarantees or bounds:
            quotas.append(Quota(role, guarantees, bounds))
    return {"weights": weights, "quotas": quotas, "namespaces": namespaces}


def _amounts(value: object, place: str) -> dict[str, float]:
    if not isinstance(value, str):
        return dict(_converted(value, dict[str, float], place))
    try:
        return read_quota_amounts(value)
    except Refusal as refusal:
        raise Refusal(f"{place}: {refusal}") from None


def _known(table: dict[str, Any], names: Collection[str], place: str) -> Iterator[tuple[str, Any]]:
    seen = set()
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name not in names:
            close = difflib.get_close_matches(name[:100], names, n=1)
            hint = f"; did you mean {close[0].replace('_', '-')!r}?" if close else ""
            raise Refusal(f"unknown key {quote(key)} {place}{hint}")
        if name in seen:
            raise Refusal(f"key {quote(key)} is given twice {place}")
        seen.add(name)
        yield name, value


def _converted(value: object, expected: Any, place: str, folder: Path = Path()) -> Any:
    try:
        return msgspec.convert(value, expected, strict=False, dec_hook=lambda _, text: _path(text, folder))
    except msgspec.ValidationError as error:
        raise Refusal(f"{place}: {error}") from None


def _check(settings: Settings) -> None:
    """Try the roles on empty books, so that a mistake is reported against the file."""
    settings.rules()
    allocator = Allocator(Rules())
    allocator.set_quotas(settings.quotas)
    for role, weight in settings.weights.items():
        allocator.check_weight(role, weight)
