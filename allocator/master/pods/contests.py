"""Whether a queue of pods is owed something that a framework holds."""

from collections import Counter
from collections.abc import Mapping

from apportion.allocator.master.pods.pods import Pods
from apportion.proto.messages.queries import Amounts
from apportion.proto.names import is_within, lineage
from apportion.proto.resources.amounts import grain


def in_units(*parts: Amounts) -> Counter[str]:
    units: Counter[str] = Counter()
    for part in parts:
        units.update({name: round(value * 1000) * grain(name) for name, value in part.items()})
    return units


class Side:
    """A role's subtree, a framework or a queue, with what it holds."""

    def __init__(self, held: Counter[str], weight: float = 1.0) -> None:
        self.held, self.weight = held, weight


class Standings:
    """A snapshot of the books, kept up to date with what is moved while it is in use."""

    def __init__(self, pods: Pods) -> None:
        self._pods = pods
        self.total = in_units(pods.cluster.allocator.totals()[0])
        self.roles = {view.role: view for view in pods.cluster.allocator.roles()}
        self._sides: dict[tuple[str, str], Side] = {}

    def contest(self, role: str, framework_id: str, its_role: str) -> "Contest":
        """The two are compared where their paths through the role tree part."""
        ours, theirs = role.split("/"), its_role.split("/")
        depth = sum(is_within(its_role, each) for each in lineage(role)) + 1
        return Contest(
            self,
            self._side("role", "/".join(ours[:depth])) if len(ours) >= depth else self._side("queue", role),
            self._side("role", "/".join(theirs[:depth]))
            if len(theirs) >= depth
            else self._side("framework", framework_id),
            [each for each in lineage(role) if not is_within(its_role, each)],
        )

    def _side(self, kind: str, name: str) -> Side:
        if (kind, name) not in self._sides:
            allocator = self._pods.cluster.allocator
            if kind == "queue":
                side = Side(Counter(self._pods.used.get(name, ())))
            elif kind == "framework":
                side = Side(in_units(*allocator.framework_use(name)[1:3]))
            elif view := self.roles.get(name):
                side = Side(in_units(view.used, view.offered), view.weight)
            else:
                side = Side(Counter(), allocator.weights().get(name, 1.0))
            self._sides[kind, name] = side
        return self._sides[kind, name]


class Contest:
    def __init__(self, standings: Standings, ours: Side, theirs: Side, own_roles: list[str]) -> None:
        self._total, self._ours, self._theirs = standings.total, ours, theirs
        self._limited = [view for role in own_roles if (view := standings.roles.get(role)) and view.limits]
        self._moved: Counter[str] = Counter()

    def owes(self, requests: Mapping[str, int]) -> bool:
        """Our dominant share against the rival's share of what the pod needs most, each over its weight.

        The rival's dominant share would not do: it is offered whatever pods leave over, such as all disk.
        """
        for view in self._limited:
            consumed = in_units(view.consumed) + self._moved
            for name, limit in in_units(view.limits).items():
                if name in requests and consumed[name] + requests[name] > limit:
                    return False
        if not requests:
            return True
        needed = max(requests, key=lambda name: self._share(requests, name))
        ours = max((self._share(self._ours.held, name) for name in self._ours.held), default=0.0)
        return ours / self._ours.weight < self._share(self._theirs.held, needed) / self._theirs.weight - 1e-9

    def move(self, requests: Mapping[str, int]) -> None:
        self._moved.update(requests)
        self._ours.held.update(requests)
        self._theirs.held.subtract(requests)

    def _share(self, amounts: Mapping[str, int], name: str) -> float:
        return amounts.get(name, 0) / self._total[name] if self._total[name] else 0.0
