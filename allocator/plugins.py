"""Users' own policies and predicates, named by whoever starts the program and never by a client."""

import importlib
import re
import runpy
from typing import TYPE_CHECKING, Any

from apportion.proto.errors import Refusal, quote

if TYPE_CHECKING:
    from apportion.allocator.placement import Policy


def load(reference: str) -> Any:
    """What `package.module:name` or `path/to/file.py:name` stands for."""
    source, _, name = reference.rpartition(":")
    if not source:
        raise Refusal(f"{quote(reference)} is not `module:name` or `file.py:name`")
    try:
        names = runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))
    except Exception as error:
        hint = f"; for a file, write {source}.py:{name}" if isinstance(error, ModuleNotFoundError) else ""
        raise Refusal(f"cannot load {quote(source)}: {type(error).__name__}: {error}{hint}") from None
    if name not in names:
        raise Refusal(f"there is no {quote(name)} in {quote(source)}")
    return names[name]


def load_policy(policy: "str | Policy") -> "Policy":
    """A built-in one, with any capitals and hyphens, or a user's own."""
    from apportion.allocator.placement import POLICIES, Policy

    if isinstance(policy, str) and ":" not in policy:
        for name, built_in in POLICIES.items():
            if _letters(name) == _letters(policy):
                return built_in
        known = f"{', '.join(POLICIES)}, and your own as file.py:name"
        raise Refusal(f"there is no policy {quote(policy)}; there are {known}", "unknown")
    own = load(policy) if isinstance(policy, str) else policy
    if not isinstance(own, Policy):
        raise Refusal(f"{quote(policy)} is not a Policy")
    return own


def _letters(name: str) -> str:
    return re.sub(r"[-_ ]", "", name).casefold()
