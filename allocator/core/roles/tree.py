"""The role tree: its shape and weights, and what is held beneath each role."""

from collections.abc import Hashable, Iterator

from apportion.allocator.core.roles.tally import Scale, Tally
from apportion.proto.resources.amounts import Quantities, add_into
from apportion.proto.resources.resources import Resources

OWN = "."
"""The child of a role that has its own claimants, and competes for them with its sub-roles."""


class Holder(Tally):
    """A role or a claimant. Its tally is everything that is held beneath it."""

    __slots__ = ("count", "name", "parent", "used", "weight")

    def __init__(self, name: str, weight: float) -> None:
        super().__init__()
        self.name = name
        self.weight = weight
        self.count = 0
        """The offers and tasks that it has been given, which break ties."""
        self.parent: Holder | None = None
        self.used = Tally()
        """The part that tasks use."""

    def charge(self, agent: Hashable, resources: Resources, sign: int, count: int) -> None:
        """Count resources towards its share and its ancestors' or, with a sign of -1, no longer."""
        footprint = resources.footprint()
        holder: Holder | None = self
        while holder is not None:
            holder.add(footprint, sign)
            holder.count += count
            if footprint.shared:
                count_shared_once(holder, agent, resources, sign)
            holder = holder.parent

    def charge_use(self, agent: Hashable, resources: Resources, sign: int) -> None:
        footprint = resources.footprint()
        holder: Holder | None = self
        while holder is not None:
            holder.used.add(footprint, sign)
            if footprint.shared:
                count_shared_once(holder.used, agent, resources, sign)
            holder = holder.parent


class Role(Holder):
    """Its children are its sub-roles and `.`, whose children are claimants."""

    __slots__ = ("children", "path")

    def __init__(self, path: str, name: str, weight: float) -> None:
        super().__init__(name, weight)
        self.path = path
        self.children: dict[str, Holder] = {}

    def adopt(self, child: Holder) -> None:
        self.children[child.name] = child
        child.parent = self

    def leaves(self) -> Iterator[Holder]:
        for child in self.children.values():
            yield from child.leaves() if isinstance(child, Role) else (child,)


class RoleTree:
    """Has the roles under which something is subscribed or held."""

    def __init__(self, excluded: frozenset[str]) -> None:
        self.root = Role("", "", 1.0)
        self.roles: dict[str, Role] = {}
        self.weights: dict[str, float] = {}
        self.totals: Quantities = {}
        self._excluded = excluded
        self._scale: Scale | None = None

    def scale(self) -> Scale:
        """A new object whenever the totals have changed."""
        if self._scale is None:
            self._scale = Scale(self.totals, self._excluded)
        return self._scale

    def resize(self, amounts: Quantities, sign: int) -> None:
        add_into(self.totals, amounts, sign)
        self._scale = None

    def set_weight(self, path: str, weight: float) -> None:
        self.weights[path] = weight
        if path in self.roles:
            self.roles[path].weight = weight

    def attach(self, claimant: Holder, path: str) -> None:
        role = self._role(path)
        if OWN not in role.children:
            role.adopt(Role(path, OWN, 1.0))
        own = role.children[OWN]
        assert isinstance(own, Role)
        own.adopt(claimant)

    def detach(self, claimant: Holder) -> None:
        """Take out a claimant that holds nothing, and the roles that this leaves empty."""
        leaving = claimant
        while isinstance(parent := leaving.parent, Role):
            del parent.children[leaving.name]
            leaving.parent, leaving.count = None, 0
            if isinstance(leaving, Role) and leaving.name != OWN:
                del self.roles[leaving.path]
            if parent.children:
                return
            leaving = parent

    def _role(self, path: str) -> Role:
        if path not in self.roles:
            above, _, name = path.rpartition("/")
            parent = self._role(above) if above else self.root
            if len(parent.children) == 1 and OWN in parent.children:
                # In Mesos `.` appears with the first sub-role, and starts with the role's count.
                parent.children[OWN].count = parent.count
            self.roles[path] = Role(path, name, self.weights.get(path, 1.0))
            parent.adopt(self.roles[path])
        return self.roles[path]


def count_shared_once(tally: Tally, agent: Hashable, resources: Resources, sign: int) -> None:
    for kind, units in resources.others.items():
        if kind.shared:
            tally.count_once((agent, kind), units, sign)
