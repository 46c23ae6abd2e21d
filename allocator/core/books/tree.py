"""The role tree: its shape, what each node holds, and the order among siblings."""

from bisect import bisect_left, insort
from collections.abc import Hashable, Iterator

from apportion.allocator.core.books.nodes import OWN, Claimant, Node, Rank, Role
from apportion.allocator.core.books.tally import COMMON, SIZE_GRAIN, Scale, add_into
from apportion.allocator.core.rules import Rules
from apportion.proto.resources import Kind, Resources
from apportion.proto.resources.amounts import Quantities


class Tree:
    """Changes only mark nodes as stale. `rerank` puts them back in order."""

    def __init__(self, rules: Rules) -> None:
        self.root = Role("", "")
        self.roles: dict[str, Role] = {}
        """Those under which something is subscribed or held."""
        self.weights: dict[str, float] = {}
        self.totals: Quantities = {}
        self._excluded = rules.fair_sharing_excluded
        self._by_share = rules.sorter == "drf"
        self._scale: Scale | None = None
        self._rescaled = False

    @property
    def scale(self) -> Scale:
        if self._scale is None:
            self._scale = Scale(self.totals, self._excluded)
        return self._scale

    def resize(self, amounts: Quantities, sign: int) -> None:
        add_into(self.totals, amounts, sign)
        self._scale, self._rescaled = None, True

    def set_weight(self, path: str, weight: float) -> None:
        self.weights[path] = weight
        if role := self.roles.get(path):
            role.weight = weight
            mark(role)

    def claimants_under(self, path: str) -> Iterator[Claimant]:
        """The empty path stands for the whole tree."""
        role = self.roles.get(path) if path else self.root
        return role.claimants() if role else iter(())

    def attach(self, claimant: Claimant) -> None:
        role = self._role(claimant.role)
        if role.subroles:
            role = role.subroles.get(OWN) or _adopt(role, Role(role.path, OWN))
        role.members[claimant.name] = claimant
        claimant.parent = role

    def detach(self, claimant: Claimant) -> None:
        """Take out a claimant that holds nothing, and the roles that this leaves empty."""
        role = claimant.parent
        assert role is not None
        del role.members[claimant.name]
        _unlink(claimant, role)
        claimant.count = 0
        while (parent := role.parent) and not (role.members or role.subroles):
            del parent.subroles[role.name]
            if role.name != OWN:
                del self.roles[role.path]
            _unlink(role, parent)
            role = parent
        if len(role.subroles) == 1 and OWN in role.subroles:
            _move_members(role.subroles.pop(OWN), role)
        mark(role)

    def _role(self, path: str) -> Role:
        role = self.roles.get(path)
        if role is None:
            above, _, name = path.rpartition("/")
            parent = self._role(above) if above else self.root
            if parent.members:
                _set_members_apart(parent)
            role = self.roles[path] = _adopt(parent, Role(path, name, self.weights.get(path, 1.0)))
        return role

    def rerank(self) -> None:
        if self._rescaled:
            self._rescaled = False
            if any(self.root.thousandths().values()):  # Nothing is no share of any total.
                _mark_contenders(self.root)
        if self.root.stale:
            self._rerank(self.root)

    def _rerank(self, parent: Node) -> None:
        stale, ranked = parent.stale, parent.ranked
        # Sorting all again beats moving each, once a good part of them has changed.
        afresh = len(stale) > 1 and len(stale) * 4 > len(ranked)
        if afresh:
            ranked[:] = [rank for rank in ranked if rank[3] not in stale]
        for node in stale:
            if node.stale:
                self._rerank(node)
            if node.rank and not afresh:
                del ranked[0 if ranked[0] is node.rank else bisect_left(ranked, node.rank)]
            node.rank = rank = self.rank_of(node) if node.contends() else None
            if rank and afresh:
                ranked.append(rank)
            elif rank:
                insort(ranked, rank)
        if afresh:
            ranked.sort()
        stale.clear()

    def rank_of(self, node: Node) -> Rank:
        if not self._by_share:
            return 0.0, 0, node.name, node
        return (self._scale or self.scale).share(node) / node.weight, node.count, node.name, node


def mark(node: Node) -> None:
    """Note that the node's place in the order may have changed, and so its ancestors'."""
    while (parent := node.parent) and node not in parent.stale:
        parent.stale[node] = None
        node = parent


def charge(claimant: Node, cpus: float, mem: float, disk: float, count: int) -> None:
    """Add thousandths of plain scalars to what a node and its ancestors hold."""
    node: Node | None = claimant
    while node:
        node.cpus += cpus
        node.mem += mem
        node.disk += disk
        node.count += count
        node = node.parent
    mark(claimant)


def charge_rest(node: Node | None, amounts: Quantities, sign: int) -> None:
    """The plain scalars that `charge` leaves out."""
    while node:
        add_into(node.rest, amounts, sign)
        node = node.parent


def charge_bundle(
    claimant: Claimant,
    agent: Hashable,
    resources: Resources,
    sign: int,
    *,
    count: int = 0,
    used: bool = False,
) -> None:
    """Like `charge`, for any resources. A sign of -1 gives them back."""
    plain = resources.plain
    cpus = sign * plain.get("cpus", 0)
    mem = sign * plain.get("mem", 0) / SIZE_GRAIN
    disk = sign * plain.get("disk", 0) / SIZE_GRAIN
    charge(claimant, cpus, mem, disk, count)
    node: Node | None = claimant if used else None
    while node:
        tally = node.used
        tally.cpus += cpus
        tally.mem += mem
        tally.disk += disk
        node = node.parent
    if not COMMON.issuperset(plain):
        for name in plain.keys() - COMMON:
            _charge_entry(claimant, agent, Kind(name), sign * plain[name], used)
    for kind, amount in resources.others.items():
        if kind.type == "SCALAR":
            _charge_entry(claimant, agent, kind, sign * amount, used)


def _charge_entry(node: Node | None, agent: Hashable, kind: Kind, units: int, used: bool) -> None:
    while node:
        node.add_entry(agent, kind, units)
        if used:
            node.used.add_entry(agent, kind, units)
        if kind.reservations or kind.revocable:
            node.special.add_entry(agent, kind, units)
        node = node.parent


def _mark_contenders(parent: Node) -> None:
    parent.stale.update({rank[3]: None for rank in parent.ranked})
    for child in parent.stale:
        if child.ranked or child.stale:
            _mark_contenders(child)


def _adopt(parent: Role, child: Role) -> Role:
    parent.subroles[child.name] = child
    child.parent = parent
    return child


def _unlink(node: Node, parent: Role) -> None:
    if node.rank:
        del parent.ranked[bisect_left(parent.ranked, node.rank)]
    parent.stale.pop(node, None)
    node.parent = node.rank = None


def _set_members_apart(role: Role) -> None:
    """Move a role's members into a new `.` child, which starts with the role's count, as in Mesos."""
    own = Role(role.path, OWN)
    own.count = role.count
    own.include(role)
    own.used.include(role.used)
    own.special.include(role.special)
    _move_members(role, own)
    mark(_adopt(role, own))


def _move_members(source: Role, target: Role) -> None:
    target.members, target.ranked, target.stale = source.members, source.ranked, source.stale
    source.members, source.ranked, source.stale = {}, [], {}
    for member in target.members.values():
        member.parent = target
