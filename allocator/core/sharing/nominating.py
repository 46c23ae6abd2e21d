"""A pod's or a gang's nomination: making it, planning it again, and letting it lapse."""

from functools import partial, reduce

from apportion.allocator.core import Allocator
from apportion.allocator.core.sharing.amounts import common, fits
from apportion.allocator.core.sharing.backoff import SECOND, Backoff
from apportion.allocator.core.sharing.nodes import Nodes
from apportion.allocator.core.sharing.nominations import Nomination, Nominations, Place
from apportion.allocator.core.sharing.planning import Planner
from apportion.allocator.core.sharing.protocols import Host, Placer
from apportion.allocator.core.sharing.queues import EquivalenceClass, Queue, Unit
from apportion.allocator.core.sharing.reclaiming import Reclaimer, Taker
from apportion.allocator.core.sharing.shares import Shares
from apportion.allocator.core.sharing.soonest import Forecast, Found, sample
from apportion.proto.resources.amounts import Quantities

_NODES_FOR_FIRST = 256
_NODES_FOR_LATER = 32
_VISITS_PER_EARLY_END = 400
"""What planning again may cost. On a small cluster it is done at every early end."""
_MOST_VISITS_SAVED = 20_000


class Nominator:
    """Decides which units are nominated, where, and for how long."""

    def __init__(
        self,
        allocator: Allocator,
        placer: Placer,
        host: Host,
        nodes: Nodes,
        nominations: Nominations,
        shares: Shares,
        forecast: Forecast,
        reclaimer: Reclaimer,
        planner: Planner,
    ) -> None:
        self.changes = 0
        """Goes up with whatever could give a search another result."""
        self.events = 0
        """The same, but not for lapses. So while no work arrives or ends, no more victims are looked for."""
        self.wake_at: int | None = None
        """When a search that was put off may be made."""
        self._allocator, self._placer, self._host, self._nodes = allocator, placer, host, nodes
        self._nominations, self._shares, self._forecast = nominations, shares, forecast
        self._reclaimer, self._planner = reclaimer, planner
        self._early_ends = self._visits_saved = 0

    def note_changes(self, news: bool) -> None:
        self.changes += news
        self.events += news

    def note_early_end(self) -> None:
        self._early_ends += 1
        self._visits_saved = min(_MOST_VISITS_SAVED, self._visits_saved + _VISITS_PER_EARLY_END)

    def wake_by(self, time: int | None) -> None:
        if time is not None and (self.wake_at is None or time < self.wake_at):
            self.wake_at = time

    def may_search(self, backoff: Backoff, changes: int) -> bool:
        if backoff.changes == changes:
            return False
        if self._allocator.now < backoff.until:
            self.wake_by(backoff.until)
        return self._allocator.now >= backoff.until

    def could_act(self, queue: Queue, first: bool) -> bool:
        """A quick test of whether anything could be done for a role's parked classes."""
        claimant, shares = queue.claimant, self._shares
        parked = list(filter(self._nodes.could_hold, queue.parked))
        if not parked:
            return False
        if first and not shares.is_above(claimant):
            return True
        if shares.may_nominate_more(claimant, {}):
            least = reduce(common, (group.needs for group in parked))
            if shares.may_nominate_more(claimant, least):
                return True
        requests = [group.request for group in parked]
        lower = [self._nominations.lowest_priority(claimant)]
        if any(request.preempts for request in requests):
            if shares.lends and shares.excess(claimant, shares.held(claimant)) < 0:
                return True
            lower += self._host.priorities.get(claimant.role, ())
        highest = max(request.priority for request in requests)
        return any(priority is not None and priority < highest for priority in lower)

    def nominate(self, unit: Unit, first: bool) -> Nomination | None:
        """For a unit that cannot start now, if its role is owed that or it can evict."""
        group, now = unit.group, self._allocator.now
        if group.problem or not self._nodes.could_hold(group):
            return None
        found = None
        yielding = self._lower_in_role(group)
        place = yielding.place if yielding else self._nominations.next_place()
        owed = bool(group.needs) and (yielding or self._is_owed(group, first))
        if owed and group.shortfalls:
            rescinded, shortfalls = (
                self._reclaimer.rescinded,
                partial(self._shares.shortfalls, group.claimant, group.needs),
            )
            self.wake_by(self._reclaimer.rescind_under(shortfalls))
            if rescinded != self._reclaimer.rescinded:
                return None
        if owed and self.may_search(group.nominating, self.changes):
            found = self._search(unit, place, _NODES_FOR_FIRST if first else _NODES_FOR_LATER)
            # Others may use quota that it cannot, until it has seen some come free in vain.
            if found and found.start == now and group.shortfalls and not (group.passed_over or yielding):
                found = None
            if found is None:
                group.nominating.fail(self.changes, now)
        imminent = found and found.start is not None and found.start <= now + SECOND + 1000
        if (group.shortfalls or not imminent) and (evicting := self.preempt(unit)):
            return evicting
        if found is None or not self._planner.approve(unit, found.plan, found.view):
            return None
        if yielding:
            self.withdraw(yielding)
        group.nominating.succeed()
        return self._add(
            unit, place, found.room, None if found.start == now and group.shortfalls else found.start
        )

    def preempt(self, unit: Unit) -> Nomination | None:
        """Evict for a unit, if that is allowed and serves. It replaces any nomination that it had."""
        group, request = unit.group, unit.group.request
        if not request.preempts or not self.may_search(group.preempting, self.events):
            return None
        rules = self._reclaimer.rules_for(group.claimant, group.needs, request.priority)
        if not rules:
            group.preempting.changes = self.events
            return None
        ask, nodes = partial(self._planner.preempt, unit), self._planner.hosts(unit)
        taker = Taker(group.claimant, group.needs, request.priority, nodes, request.minimum, unit.serial, ask)
        found = self._reclaimer.find_victims(taker, rules)
        if found is None:
            group.preempting.fail(self.events, self._allocator.now)
        if found is None or not self._planner.approve(unit, found.plan, found.view):
            return None
        group.preempting.succeed()
        gone_at = self._host.evict(found.plan, unit, group.claimant)
        return self._add(unit, self._nominations.next_place(evicted=True), found.room, gone_at)

    def withdraw(self, nomination: Nomination) -> None:
        """Its unit waits in its old place again."""
        self._nominations.remove(nomination)
        if nomination.unit:
            nomination.unit.group.put(nomination.unit)
        self.changes += 1

    def review(self, nomination: Nomination) -> bool:
        """For one whose unit cannot start yet. Returns whether offers were rescinded for it."""
        rescinded = self._reclaimer.rescinded
        self._review(nomination)
        return rescinded != self._reclaimer.rescinded

    def _review(self, nomination: Nomination) -> None:
        unit, now = nomination.unit, self._allocator.now
        assert unit is not None
        touched, nomination.touched = nomination.touched, False
        if touched:
            self._nodes.note_progress(nomination, now)
        if not nomination.evicted and self.preempt(unit):
            return
        if touched and self._is_thwarted(nomination):
            whole = {node: self._allocator.total_of(node).plain for node in nomination.room}
            self._add(unit, nomination.place, whole, None)
            return
        if nomination.start is None:
            if now >= nomination.lapses_at:
                self._lapse(nomination, unit.group)
                return
        elif (now >= nomination.review_at and now > nomination.start) or self._worth_planning(nomination):
            self._plan_again(nomination, unit)
            return
        if touched or now >= nomination.review_at:
            self._look_ahead(nomination)

    def _is_thwarted(self, nomination: Nomination) -> bool:
        """Whether all that it waited for has ended and left enough, but newcomers are in its way by other
        means than their size: by a port, an anti-affinity or a part of a GPU. Then whole nodes are kept."""
        if not nomination.waited or any(nomination.in_way.values()) or nomination.shortfalls:
            return False
        return not self._busy_nodes(nomination) and any(map(self._nodes.work, nomination.room))

    def _busy_nodes(self, nomination: Nomination) -> list[str]:
        room_for, place = self._nodes.room_for, nomination.place
        return [node for node, room in nomination.room.items() if not fits(room, room_for(node, None, place))]

    def _is_owed(self, group: EquivalenceClass, first: bool) -> bool:
        claimant, shares = group.claimant, self._shares
        if first:
            owed = shares.may_nominate_first(claimant, group.needs)
        else:
            few = len(self._nominations.of.get(claimant, ())) < max(16, len(self._nodes.names))
            owed = few and shares.may_nominate_more(claimant, group.needs)
        if not (owed and group.shortfalls):
            return owed
        # It must fit under the quota once all that is there has gone.
        return all(
            each.units <= shares.held_under(each.holder).get(each.name, 0)
            for each in shares.shortfalls(claimant, group.needs, place=(False, -1))
        )

    def _lower_in_role(self, group: EquivalenceClass) -> Nomination | None:
        """The nomination whose place a unit of this class takes."""
        lowest = self._nominations.lowest_priority(group.claimant)
        if lowest is None or lowest >= group.request.priority:
            return None
        lower = (
            each
            for each in self._nominations.of[group.claimant]
            if each.unit and each.unit.group.request.priority < group.request.priority and not each.evicted
        )
        return min(lower, key=lambda each: each.place, default=None)

    def _search(self, unit: Unit, place: Place, breadth: int, also: tuple[str, ...] = ()) -> Found | None:
        group, request = unit.group, unit.group.request
        self._nodes.sync()
        ask = None if self._planner.goes_by_size(unit) else partial(self._planner.plan, unit)
        hosts, breadth = self._planner.hosts(unit), breadth + 2 * request.minimum
        costly = request.minimum > 1 and not also and (ask or len(hosts) > breadth)
        if costly and not any(map(self._placer.depends_on_others, group.shapes)):
            self._forecast.effort.visits += 10 * request.minimum
            if not self._placer.could_fit(request.shapes, request.minimum, request.topology):
                return None
        while True:
            nodes = dict.fromkeys((*also, *sample(hosts, breadth, unit.serial)))
            openings = self._forecast.openings(
                nodes, lambda node: group.smallest, request.minimum, place, group.patience
            )
            if request.minimum == 1 and not (also or group.shortfalls):  # Open room has just been tried.
                openings = [each for each in openings if each.gone or each.node in self._nominations.on]
            found = self._forecast.soonest(openings, request.minimum, ask, group.smallest)
            # If a single pod could use none of many openings, more of them are unlikely to help.
            if found or breadth >= len(hosts) or (request.minimum == 1 and len(openings) > _NODES_FOR_LATER):
                return found
            breadth *= 8

    def _add(self, unit: Unit, place: Place, room: dict[str, Quantities], start: int | None) -> Nomination:
        now, group = self._allocator.now, unit.group
        nomination = Nomination(group.claimant, unit, place, group.patience, room, start)
        nomination.early_ends, unit.queued = self._early_ends, False
        if earlier := self._nominations.for_unit.get(unit):
            self._nominations.remove(earlier)
        else:
            self._host.count("nominations")
        self._nominations.add(nomination)
        self._nodes.begin_waiting(nomination, now)
        self._look_ahead(nomination)
        self._nodes.sync()
        return nomination

    def _look_ahead(self, nomination: Nomination) -> None:
        now, start = self._allocator.now, nomination.start
        due = nomination.lapses_at if start is None else max(start, now) + SECOND
        nomination.review_at = min(due, self._reclaimer.rescind_for(nomination) or due)

    def _worth_planning(self, nomination: Nomination) -> bool:
        return nomination.early_ends != self._early_ends and self._visits_saved > 0 and not nomination.evicted

    def _plan_again(self, nomination: Nomination, unit: Unit) -> None:
        visits = self._forecast.effort.visits
        breadth = 0 if nomination.evicted else _NODES_FOR_FIRST
        found = self._search(unit, nomination.place, breadth, also=tuple(nomination.room))
        self._visits_saved = max(
            -_MOST_VISITS_SAVED, self._visits_saved - self._forecast.effort.visits + visits
        )
        nomination.early_ends = self._early_ends
        if found is None:
            self.withdraw(nomination)
        elif (found.start, found.room) != (nomination.start, nomination.room) and self._planner.approve(
            unit, found.plan, found.view
        ):
            lacks_quota = found.start == self._allocator.now and nomination.shortfalls
            self._add(unit, nomination.place, found.room, None if lacks_quota else found.start)
        else:
            self._look_ahead(nomination)

    def _lapse(self, nomination: Nomination, group: EquivalenceClass) -> None:
        busy = self._busy_nodes(nomination)
        self._nodes.give_up(nomination, busy if busy or nomination.shortfalls else nomination.room)
        group.passed_over = False
        self.withdraw(nomination)
