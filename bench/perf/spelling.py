"""Keys in any letter case. YuniKorn's own file mixes `schedulerNames` with `hostnetwork`."""

import difflib
from collections.abc import Collection, Iterable
from typing import Any

from msgspec import inspect

from apportion.proto.errors import Refusal, quote
from apportion.proto.kube.containers import Container
from apportion.proto.kube.pod_spec import KNOWN_IN_CONTAINERS, KNOWN_IN_PODS, PodSpec
from apportion.proto.kube.quantities import OUR_NAMES

# Kubernetes' keys that have no bearing here. A key that is neither among these nor a field is a mistake.
_KUBERNETES_KEYS: dict[type, Collection[str]] = {
    PodSpec: KNOWN_IN_PODS | {"resourceClaims", "schedulingGates"},
    Container: KNOWN_IN_CONTAINERS,
}
_RESOURCE_FIELDS = ("requests", "limits", "overhead", "resources", "requestResources", "limitResources")


def respell(plain: Any, expected: type, place: str, skipped: list[str] | None) -> Any:
    """Spell keys as `expected` does. Labels keep their case.

    Keys that only Kubernetes reads are moved to `skipped`, or without that are kept.
    """
    return _respell(plain, inspect.type_info(expected), place, skipped)


def resource_name(name: str) -> str:
    return name.strip().lower() if name.strip().lower() in OUR_NAMES else name


def closest(word: str, known: Iterable[str]) -> str:
    """The end of a message about a word that is not known."""
    by_folded = {fold(each): each for each in known}
    close = difflib.get_close_matches(fold(word[:80]), by_folded, 1)
    return f"did you mean {by_folded[close[0]]}?" if close else f"known: {', '.join(by_folded.values())}"


def fold(key: str) -> str:
    return key.strip().lower().replace("_", "").replace("-", "")


def _respell(plain: Any, kind: inspect.Type, place: str, skipped: list[str] | None) -> Any:
    if isinstance(kind, inspect.UnionType):
        return _respell(plain, kind.types[0], place, skipped)
    if isinstance(kind, inspect.LiteralType) and isinstance(plain, str):
        return next((value for value in kind.values if fold(str(value)) == fold(plain)), plain)
    if isinstance(kind, inspect.BoolType) and isinstance(plain, str):
        return {"yes": True, "on": True, "no": False, "off": False}.get(plain.lower(), plain)
    if isinstance(kind, inspect.CollectionType) and plain is not None:
        items = plain if isinstance(plain, list) else [plain]
        return [_respell(item, kind.item_type, f"{place}[{i}]", skipped) for i, item in enumerate(items)]
    if isinstance(kind, inspect.StructType) and isinstance(plain, dict):
        return _respell_fields(plain, kind, place, skipped)
    return plain


def _respell_fields(
    plain: dict[str, Any], kind: inspect.StructType, place: str, skipped: list[str] | None
) -> Any:
    fields = {fold(field.encode_name): field for field in kind.fields}
    others = _KUBERNETES_KEYS.get(kind.cls, ())
    spelt: dict[str, Any] = {}
    for key, value in plain.items():
        field = fields.get(fold(key))
        where = place or "the top level"
        if field is None and fold(key) not in map(fold, others):
            known = [each.encode_name for each in kind.fields] + sorted(others)
            raise Refusal(f"{where}: unknown key {quote(key)}; {closest(key, dict.fromkeys(known))}")
        if field is None or isinstance(field.type, inspect.AnyType) or field.name == "volumes":
            if skipped is None:
                spelt[next(each for each in others if fold(each) == fold(key))] = value
            else:
                skipped.append(f"{place}.{key}")
            continue
        name = field.encode_name
        if name in spelt:
            raise Refusal(f"{where}: the key {name} is given twice, once as {quote(key)}")
        if name in _RESOURCE_FIELDS and isinstance(field.type, inspect.DictType) and isinstance(value, dict):
            value = _respell_resources(value, f"{place}.{name}")
        spelt[name] = _respell(value, field.type, f"{place}.{name}".lstrip("."), skipped)
    return spelt


def _respell_resources(amounts: dict[str, Any], place: str) -> dict[str, Any]:
    spelt = {resource_name(name): amount for name, amount in amounts.items()}
    if len(spelt) < len(amounts):
        raise Refusal(f"{place}: a resource is given twice")
    return spelt
