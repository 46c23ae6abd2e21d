"""What is on each node and what is kept there. It passes the result on to the placer and to the offers."""

from collections.abc import Iterable
from itertools import islice
from math import ceil

from apportion.allocator.core import Allocator
from apportion.allocator.core.sharing.amounts import Amounts, common, less
from apportion.allocator.core.sharing.backoff import Effort
from apportion.allocator.core.sharing.nominations import Nomination, Nominations, Place
from apportion.allocator.core.sharing.protocols import Claimant, Host, Placer, Work
from apportion.allocator.core.sharing.queues import EquivalenceClass
from apportion.proto.resources import NOTHING, Resources
from apportion.proto.resources.amounts import DEVICE, Quantities, add_into

_LEAST_NOMINATIONS = 16
_VISITS_PER_UPDATE = 4
_ROWS_PER_VISIT = 32


class Nodes:
    """The placer sees only open room: what is free, less what is kept."""

    def __init__(
        self, allocator: Allocator, placer: Placer, host: Host, nominations: Nominations, effort: Effort
    ) -> None:
        self.names: dict[str, None] = {}
        self.kept: dict[str, Quantities] = {}
        """What is free but not open, on the nodes that have any."""
        self.all_kept: Quantities = {}
        self.outside: dict[str, Quantities] = {}
        """What other schedulers' pods hold, which is not in the books."""
        self.version = 0
        """Goes up whenever `sync` finds a change."""
        self.more_kept = False
        """Whether kept room has changed since backfill was last tried."""
        self._allocator, self._placer, self._host = allocator, placer, host
        self._nominations, self._effort = nominations, effort
        self._work: dict[str, list[Work]] = {}
        self._withheld: dict[str, Resources] = {}
        self._touched = nominations.changed
        self._behind: dict[str, None] = {}
        """Nodes of which only what is free has changed, and the placer has yet to hear of it."""
        self._specs = 0

    def add(self, node: str) -> None:
        self.names[node] = self._touched[node] = None
        self._specs += 1

    def remove(self, node: str) -> None:
        add_into(self.all_kept, self.kept.pop(node, {}), -1)
        for table in self.names, self.outside, self._work, self._withheld, self._touched, self._behind:
            table.pop(node, None)

    def touch(self, node: str) -> None:
        """Note a change that the books do not show, as of ports, devices or expected ends."""
        self._touched[node] = None

    def sync(self, books: bool = True, placed: bool = False) -> None:
        """Pass on what has changed. Without `books`, only what offers need.

        With `placed`, the books have changed only by pods that the placer bound itself.
        """
        if books:
            self._take_changes(placed)
        self._pass_on(len(self._behind), len(self._touched))

    def catch_up(self) -> None:
        """`sync` as far as the step's effort goes, since one cycle may change every node."""
        self._take_changes(False)
        effort = self._effort
        behind = min(len(self._behind), effort.left)
        effort.visits += behind
        touched = min(len(self._touched), ceil(effort.left / _VISITS_PER_UPDATE))
        effort.visits += touched * _VISITS_PER_UPDATE
        self._pass_on(behind, touched)

    def overlay(self) -> Placer:
        self._effort.visits += self.visits_to_all()
        return self._placer.overlay()

    def visits_to_all(self) -> int:
        """The effort of copying or scoring the placer's columns."""
        return len(self.names) // _ROWS_PER_VISIT

    def most_nominations(self) -> int:
        """For one claimant. More would cost time, and keep no more nodes."""
        return max(_LEAST_NOMINATIONS, len(self.names))

    def could_hold(self, group: EquivalenceClass) -> bool:
        """Whether its members would fit on some node if that were empty."""
        if group.hosts_as_of != self._specs:
            enough = all if group.wants is group.needs else any
            group.has_hosts = enough([self._placer.could_fit((shape,)) for shape in group.shapes])
            group.hosts_as_of = self._specs
        return group.has_hosts

    def free(self, node: str) -> Resources:
        free = self._allocator.free_on(node)
        return free - Resources(self.outside[node], {}) if node in self.outside else free

    def work(self, node: str) -> list[Work]:
        work = self._work.get(node)
        if work is None:
            work = self._work[node] = self._host.work_on(node)
            for offer in self._allocator.offers_on(node):
                claimant = Claimant(offer.role, offer.framework_id)
                work.append(Work(("offer", offer.id), claimant, offer.resources, offer=offer))
        return work

    def room_for(self, node: str, end: int | None, place: Place | None = None) -> Quantities:
        """What is free for work that ends at `end` and, if it is nominated, has that place."""
        ahead = [each for each in self._nominations.on.get(node, ()) if place is None or each.place < place]
        return less(self.free(node).plain, self._needed(node, ahead, end))

    def _take_changes(self, placed: bool) -> None:
        for node in self._allocator.take_changed():
            if node in self._nominations.on or node in self.outside:
                self._touched[node] = None
            elif node in self.names and node not in self._touched:
                self._work.pop(node, None)
                if placed:
                    self.version += 1
                else:
                    self._behind[node] = None

    def _pass_on(self, behind: int, touched: int) -> None:
        """So many of each."""
        self.version += bool(behind or touched)
        for node in _take_first(self._behind, behind):
            self._placer.set_free(node, self._allocator.free_on(node))
        for node in _take_first(self._touched, touched):
            self._update(node)

    def _needed(self, node: str, queue: Iterable[Nomination], end: int | None) -> Amounts:
        """What must stay free now: for each nomination, its size and that of those ahead that will still be
        there at its start, less what will have come free by then."""
        most: Quantities = {}
        ahead: list[Nomination] = []
        for nomination in queue:
            ahead.append(nomination)
            if not nomination.outlasts(end):
                continue
            needed = dict(nomination.room[node])
            for each in ahead[:-1]:
                if nomination.outlasts(each.ends_at):
                    add_into(needed, each.room[node])
            for work in self.work(node) if nomination.start is not None else ():
                if not nomination.outlasts(work.ends_at):
                    add_into(needed, work.resources.plain, -1)
            for name, units in needed.items():
                if units > most.get(name, 0):
                    most[name] = units
        return most

    def _update(self, node: str) -> None:
        self._work.pop(node, None)
        free, queue = self.free(node), self._nominations.on.get(node, ())
        kept = common(free.plain, self._needed(node, queue, None)) if queue else {}
        for nomination in queue:
            nomination.touched, nomination.clear = True, None
        add_into(self.all_kept, self.kept.pop(node, {}), -1)
        if kept:
            add_into(self.all_kept, kept)
            self.kept[node], self.more_kept = kept, True
        self._placer.set_free(node, free - Resources(kept, {}) if kept else free)
        withheld = self._placer.withheld(node)
        if kept:
            withheld += Resources(self._kept_from_offers(node, free.plain), {})
        if withheld != self._withheld.get(node, NOTHING):
            self._withheld[node] = withheld
            self._allocator.withhold(node, withheld)

    def _kept_from_offers(self, node: str, free: Amounts) -> Quantities:
        """Room that is kept for a framework is there to be offered."""
        queue = self._nominations.on[node]
        for nomination in queue:
            if nomination.unit:
                break
            free = less(free, nomination.room[node])
        kept = common(free, self._needed(node, [each for each in queue if each.unit], None))
        if "gpus" in kept:  # Only whole ones are offered.
            kept["gpus"] += -kept["gpus"] % DEVICE
        return kept


def _take_first(nodes: dict[str, None], count: int) -> list[str]:
    if count == len(nodes):
        taken = list(nodes)
        nodes.clear()  # Deleted entries would slow each later look at it.
        return taken
    taken = list(islice(nodes, count))
    for node in taken:
        del nodes[node]
    return taken
