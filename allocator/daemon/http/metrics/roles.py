"""The Prometheus series of each role.

They are spelt here, a page of roles at a time. prometheus-client takes several times as long, and all in
one turn: see the benchmark Metrics.
"""

from collections.abc import Callable, Iterator
from operator import attrgetter

import trio

from apportion.allocator.daemon.http.documents import PAGE_ITEMS
from apportion.allocator.daemon.session import Session
from apportion.allocator.master.slices import chunks
from apportion.proto.messages.queries import Amounts, GetRoles, RoleView

_Reader = Callable[[RoleView], float | Amounts]


def _consumed(role: RoleView) -> Amounts:
    """With a zero for each unused part of the quota, so that dividing by the quota gives a series."""
    return dict.fromkeys(role.guarantees | role.limits, 0.0) | role.consumed


_FAMILIES: tuple[tuple[str, str, _Reader], ...] = (
    ("share", "The role's dominant share, before weighting.", attrgetter("share")),
    ("fair_share", "The share that the weights alone would give the role.", attrgetter("fair_share")),
    ("deserved_share", "The share that the role is owed, given all demand.", attrgetter("deserved_share")),
    ("weight", "The role's weight.", attrgetter("weight")),
    ("filters", "The filters of the role's frameworks.", attrgetter("filters")),
    ("used", "What the role's tasks run on.", attrgetter("used")),
    ("offered", "What is on offer to the role.", attrgetter("offered")),
    ("reserved", "What is reserved for the role.", attrgetter("reserved")),
    ("quota_consumed", "What counts against the role's quota.", _consumed),
    ("quota_guarantee", "What the role is guaranteed.", attrgetter("guarantees")),
    ("quota_limit", "The most that the role may consume.", attrgetter("limits")),
)


async def role_series(session: Session) -> bytes:
    lines = {
        name: [f"# HELP apportion_role_{name} {meaning}\n# TYPE apportion_role_{name} gauge\n"]
        for name, meaning, _ in _FAMILIES
    }
    for page in chunks(await session.call(GetRoles()), PAGE_ITEMS):
        await trio.lowlevel.checkpoint()
        labelled = [(f'role="{_escaped(role.role)}"', role) for role in page]
        for name, _, read in _FAMILIES:
            lines[name].append("".join(_spell(f"apportion_role_{name}", read, labelled)))
    return "".join(map("".join, lines.values())).encode()


def _spell(name: str, read: _Reader, labelled: list[tuple[str, RoleView]]) -> Iterator[str]:
    for label, role in labelled:
        value = read(role)
        if isinstance(value, dict):
            for resource, amount in value.items():
                yield f'{name}{{resource="{_escaped(resource)}",{label}}} {float(amount)}\n'
        else:
            yield f"{name}{{{label}}} {float(value)}\n"


def _escaped(text: str) -> str:
    return text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
