"""Who may connect, from a credentials file.

A secret can be typed into any part of the file by mistake, so errors repeat nothing from it but a
principal's name. That is why the parsers' own messages are not passed on.
"""

import hashlib
import hmac
import json
import re
import secrets
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from apportion.allocator.master.access import Principal
from apportion.proto.errors import Refusal, quote
from apportion.proto.names import check_id, check_role

FILE_BYTES = 4 * 2**20
_KINDS: frozenset[Literal["framework", "agent", "operator"]] = frozenset({"framework", "agent", "operator"})
_EXAMPLE = 'a table [principals.NAME] with secret = "..." and may = ["framework"]'


class _Account(NamedTuple):
    digest: bytes
    principal: Principal


class Credentials:
    """It keeps only salted digests, which have one length and so compare in constant time."""

    def __init__(self, principals: Mapping[Principal, str]) -> None:
        self._salt = secrets.token_bytes(32)
        self._accounts = {who.name: _Account(self._digest(secret), who) for who, secret in principals.items()}

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls(_read_principals(_read_text(path), path.suffix))
        except Refusal as refusal:
            raise Refusal(f"credentials file {path}: {refusal}", refusal.code) from None

    def authenticate(self, name: str, secret: str) -> Principal:
        if not name and not secret:
            raise Refusal("this daemon needs a principal and its secret", "unauthenticated")
        account = self._accounts.get(name)
        # An unknown name costs the same and reads the same, so that names cannot be probed for.
        matches = hmac.compare_digest(self._digest(secret), account.digest if account else self._salt)
        if account is None or not matches:
            raise Refusal("wrong principal or secret", "unauthenticated")
        return account.principal

    def _digest(self, secret: str) -> bytes:
        return hmac.digest(self._salt, secret.encode(errors="surrogatepass"), hashlib.sha256)


def _read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(FILE_BYTES + 1)
    except OSError as error:
        raise Refusal(f"cannot read it: {error.strerror}") from None
    except UnicodeError:
        raise Refusal("it is not UTF-8 text") from None
    if len(text) > FILE_BYTES:
        raise Refusal(f"it is larger than the limit of {FILE_BYTES // 2**20} MiB", "limit")
    return text


def _read_principals(text: str, suffix: str) -> dict[Principal, str]:
    is_json = suffix.lower() == ".json" or text.lstrip().startswith("{")
    try:
        document = json.loads(text) if is_json else tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        places = re.findall(r"line (\d+),? column (\d+)", str(error))
        place = (
            "at line {}, column {}".format(*places[-1]) if places else "at its end, or is nested too deeply"
        )
        raise Refusal(f"it is not valid {'JSON' if is_json else 'TOML'} {place}") from None
    found: dict[str, tuple[Principal, str]] = {}
    for name, settings in _mesos_entries(document) if is_json else _toml_entries(document):
        _check_name(name, len(found) + 1)
        if name in found:
            raise Refusal(f"principal {quote(name)} is listed twice")
        try:
            found[name] = _read_principal(name, settings)
        except Refusal as refusal:
            raise Refusal(f"principal {quote(name)}: {refusal}") from None
    if not found:
        raise Refusal("it lists no principal, so nobody could connect")
    return dict(found.values())


def _toml_entries(document: dict[str, Any]) -> Iterator[tuple[Any, dict[str, Any]]]:
    tables = document.pop("principals", {})
    if document or not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
        raise Refusal(f"it must hold, for each principal, {_EXAMPLE}, and nothing else")
    yield from tables.items()


def _mesos_entries(document: object) -> Iterator[tuple[Any, dict[str, Any]]]:
    entries = document.pop("credentials", None) if isinstance(document, dict) else None
    if document or not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise Refusal('as JSON it must be {"credentials": [{"principal": "...", "secret": "..."}]}')
    for entry in entries:
        # Mesos' file says only who may connect. Without ACLs, they may do anything.
        yield entry.pop("principal", None), {"may": list(_KINDS)} | entry


def _check_name(name: object, number: int) -> None:
    try:
        if not isinstance(name, str) or ":" in name:  # HTTP Basic ends the name at the first colon.
            raise Refusal("not a name")
        check_id(name, "name")
    except Refusal:
        raise Refusal(f"principal number {number} needs a short, printable name without ':'") from None


def _read_principal(name: str, written: dict[str, Any]) -> tuple[Principal, str]:
    settings = {key.lower(): value for key, value in written.items()}
    if len(settings) < len(written) or settings.keys() - {"secret", "may", "roles"}:
        raise Refusal('its settings are secret, may and roles, each once (put a name with a dot in "quotes")')
    secret = settings.get("secret")
    if not isinstance(secret, str) or not secret:
        raise Refusal("it needs a secret, as text in quotes")
    may = {kind.strip().lower() for kind in _texts(settings.get("may", []), "may")}
    if not may or may - _KINDS:
        raise Refusal('may must list one or more of "framework", "agent" and "operator"')
    roles = _read_roles(settings["roles"]) if "roles" in settings else None
    return Principal(name, frozenset(kind for kind in _KINDS if kind in may), roles), secret


def _read_roles(written: object) -> tuple[str, ...]:
    roles = tuple(role.strip() for role in _texts(written, "roles"))
    for number, role in enumerate(roles, 1):
        try:
            check_role(role)
        except Refusal:
            raise Refusal(
                f"item {number} of roles is not a role name (each covers those beneath it)"
            ) from None
    return roles


def _texts(written: object, setting: str) -> list[str]:
    items = [written] if isinstance(written, str) else written
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise Refusal(f'{setting} must be a list of texts in quotes, as in ["one", "two"]')
    return items
