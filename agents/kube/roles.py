"""Which role a Kubernetes pod counts under."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from apportion.proto.errors import Refusal, quote
from apportion.proto.names import check_role, is_within

ROLE_LABEL = "apportion/role"
_YUNIKORN_KEY = "yunikorn.apache.org/queue"
_KUEUE_LABEL = "kueue.x-k8s.io/queue-name"

Grants = Mapping[str, Sequence[str]]
"""For a role, patterns of the namespaces that may use it and the roles beneath it."""


def role_of(namespace: str, marks: Mapping[str, str], grants: Grants) -> str:
    """`marks` are its labels and annotations. A label cannot hold `/`, so `eng.web` stands for `eng/web`."""
    role = marks.get(ROLE_LABEL, "").replace(".", "/") or _yunikorn_role(marks)
    if not role and (queue := marks.get(_KUEUE_LABEL)):
        # Kueue's queues are local to a namespace, and many namespaces have one of the same name.
        role = queue if _may_use(namespace, queue, grants) else f"{namespace}/{queue}"
    role = role or namespace
    check_role(role)
    if not _may_use(namespace, role, grants):
        raise Refusal(
            f"namespace {quote(namespace)} may not use role {quote(role)}:"
            " add it to that role's `namespaces` in Apportion's configuration",
            "forbidden",
        )
    return role


def _yunikorn_role(marks: Mapping[str, str]) -> str:
    older = marks.get("queue", "")  # Other programs have labels of this name too.
    queue = marks.get(_YUNIKORN_KEY) or (older if older.startswith("root.") else "")
    queue = queue.removeprefix("root.")
    return "" if queue in ("default", "root") else queue.replace(".", "/")


def _may_use(namespace: str, role: str, grants: Grants) -> bool:
    return is_within(role, namespace) or any(
        is_within(role, granted) and any(fnmatchcase(namespace, pattern) for pattern in patterns)
        for granted, patterns in grants.items()
    )
