"""Nominating a pod or a gang that cannot start now."""

from functools import partial

from apportion.allocator.core.sharing import lapsing
from apportion.allocator.core.sharing.amounts import Amounts, within
from apportion.allocator.core.sharing.backoff import SECOND, Effort
from apportion.allocator.core.sharing.forecast import Forecast
from apportion.allocator.core.sharing.handle import Handle
from apportion.allocator.core.sharing.nominations import BY_PLACE, Nomination, Place
from apportion.allocator.core.sharing.preempting import Preemptor, Taker
from apportion.allocator.core.sharing.protocols import Claimant
from apportion.allocator.core.sharing.queues import EquivalenceClass, Queue, Unit
from apportion.allocator.core.sharing.soonest import Found, Soonest, sample
from apportion.allocator.core.sharing.stale_offers import Rescinder, stale_at
from apportion.proto.resources.amounts import Quantities

NODES_FOR_FIRST = 256
_NODES_FOR_LATER = 32


class Nominator:
    """Decides which units are nominated, and where."""

    def __init__(self, handle: Handle) -> None:
        self.rescinder = Rescinder(handle)
        self._allocator, self._placer, self._host = handle.allocator, handle.placer, handle.host
        self._nodes, self._nominations, self._shares = handle.nodes, handle.nominations, handle.shares
        self._planner, self._effort, self._retries = handle.planner, handle.effort, handle.retries
        self._forecast, self._soonest, self._preemptor = Forecast(handle), Soonest(handle), Preemptor(handle)

    def has_candidates(self, queue: Queue) -> bool:
        """Whether the first of a role's parked classes might be nominated, or any evict."""
        for group in queue.parked:
            if self._nodes.could_hold(group):
                return not self._shares.is_above(queue.claimant) or self._could_displace(queue)
        return False

    def candidates(self, queue: Queue, first: bool) -> list[EquivalenceClass]:
        """Those of a role's parked classes that a quick test leaves to be nominated, or to evict."""
        if not self.has_candidates(queue):
            return []
        bounds: Amounts | None = {}
        if not (first or self._could_displace(queue)):
            bounds = self._shares.largest_later(queue.claimant) if self._has_few(queue.claimant) else None
        if bounds is None:
            return []
        return [
            group for group in queue.parked if self._nodes.could_hold(group) and within(group.needs, bounds)
        ]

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
            rescinded = self.rescinder.rescinded
            self._retries.wake_by(self.rescinder.rescind_under(group.claimant, group.needs))
            if rescinded != self.rescinder.rescinded:
                return None
        if owed and self._retries.may_search(group.nominating, self._retries.changes, now):
            found = self.search(unit, place, NODES_FOR_FIRST if first else _NODES_FOR_LATER)
            # Others may use quota that it cannot, until it has seen some come free in vain.
            if found and found.start == now and group.shortfalls and not (group.passed_over or yielding):
                found = None
            if found is None:
                group.nominating.fail(self._retries.changes, now)
        imminent = found and found.start is not None and found.start <= stale_at(now, SECOND)
        if (group.shortfalls or not imminent) and (evicting := self.preempt(unit)):
            return evicting
        if found is None or not self._planner.approve(unit, found.plan, found.view):
            return None
        if yielding:
            self._nominations.withdraw(yielding)
        group.nominating.succeed()
        return self.add(
            unit, place, found.room, None if found.start == now and group.shortfalls else found.start
        )

    def preempt(self, unit: Unit) -> Nomination | None:
        """Evict for a unit, if that is allowed and serves. It replaces any nomination that it had."""
        group, request, now = unit.group, unit.group.request, self._allocator.now
        if not request.preempts or not self._retries.may_search(group.preempting, self._retries.events, now):
            return None
        rules = self._preemptor.rules_for(group.claimant, group.needs, request.priority)
        if not rules:
            group.preempting.changes = self._retries.events
            return None
        ask, nodes = partial(self._planner.preempt, unit), self._planner.hosts(unit)
        taker = Taker(group.claimant, group.needs, request.priority, nodes, request.minimum, unit.serial, ask)
        found = self._preemptor.find_victims(taker, rules)
        if found is None:
            group.preempting.fail(self._retries.events, now)
        if found is None or not self._planner.approve(unit, found.plan, found.view):
            return None
        group.preempting.succeed()
        gone_at = self._host.evict(found.plan, unit, group.claimant)
        return self.add(unit, self._nominations.next_place(evicted=True), found.room, gone_at)

    def search(self, unit: Unit, place: Place, breadth: int, also: tuple[str, ...] = ()) -> Found | None:
        """Where it could start soonest, among about `breadth` nodes and those it `also` has in mind."""
        group, request = unit.group, unit.group.request
        self._nodes.sync()
        ask = None if self._planner.goes_by_size(unit) else partial(self._planner.plan, unit)
        hosts, breadth = self._planner.hosts(unit), breadth + 2 * request.minimum
        self._effort.visits += self._nodes.visits_to_all()
        costly = request.minimum > 1 and not also and (ask or len(hosts) > breadth)
        if costly and not any(map(self._placer.depends_on_others, group.shapes)):
            self._effort.visits += 10 * request.minimum
            if not self._placer.could_fit(request.shapes, request.minimum, request.topology):
                return None
        while True:
            nodes = dict.fromkeys((*also, *sample(hosts, breadth, unit.serial)))
            openings = self._forecast.openings(nodes, group.smallest, request.minimum, place, group.patience)
            if request.minimum == 1 and not (also or group.shortfalls):  # Open room has just been tried.
                openings = [each for each in openings if each.gone or each.node in self._nominations.on]
            found = self._soonest.find(openings, request.minimum, ask, group.smallest)
            # If a single pod could use none of many openings, more of them are unlikely to help.
            if found or breadth >= len(hosts) or (request.minimum == 1 and len(openings) > _NODES_FOR_LATER):
                return found
            breadth *= 8

    def add(self, unit: Unit, place: Place, room: dict[str, Quantities], start: int | None) -> Nomination:
        now, group = self._allocator.now, unit.group
        nomination = Nomination(group.claimant, unit, place, group.patience, room, start)
        nomination.early_ends, unit.queued = self._retries.early_ends, False
        if earlier := self._nominations.for_unit.get(unit):
            self._nominations.remove(earlier)
        else:
            self._host.count("nominations")
        self._nominations.add(nomination)
        self._effort.visits += Effort.PER_TRY * len(room)
        lapsing.begin_waiting(self._nodes, nomination, now)
        self.look_ahead(nomination)
        self._nodes.sync()
        return nomination

    def look_ahead(self, nomination: Nomination) -> None:
        """Rescind the offers in its way, and set the time of its next review."""
        now, start = self._allocator.now, nomination.start
        due = nomination.lapses_at if start is None else max(start, now) + SECOND
        nomination.review_at = min(due, self.rescinder.rescind_for(nomination) or due)

    def _could_displace(self, queue: Queue) -> bool:
        """Whether any of its parked classes might take the place of a nomination or of a running pod."""
        claimant, highest, preempts = queue.claimant, None, False
        for group in queue.parked:
            if self._nodes.could_hold(group):
                highest = group.priority if highest is None else max(highest, group.priority)
                preempts = preempts or group.preempts
        if highest is None:
            return False
        lowest = self._nominations.lowest_priority(claimant)
        if lowest is not None and lowest < highest:
            return True
        if preempts and self._shares.lends and self._shares.is_below(claimant):
            return True
        return preempts and min(self._host.priorities.get(claimant.role, ()), default=highest) < highest

    def _has_few(self, claimant: Claimant) -> bool:
        return len(self._nominations.of.get(claimant, ())) < self._nodes.most_nominations()

    def _is_owed(self, group: EquivalenceClass, first: bool) -> bool:
        claimant, shares = group.claimant, self._shares
        if first:
            owed = shares.may_nominate_first(claimant, group.needs)
        else:
            owed = self._has_few(claimant) and shares.may_nominate_more(claimant, group.needs)
        if not (owed and group.shortfalls):
            return owed
        # It must fit under the quota once all that is there has gone.
        for holder, name, units in shares.shortfalls(claimant, group.needs, None, (False, -1)):
            if units > shares.held_under(holder).get(name, 0):
                return False
        return True

    def _lower_in_role(self, group: EquivalenceClass) -> Nomination | None:
        """The nomination whose place a unit of this class takes."""
        lowest = self._nominations.lowest_priority(group.claimant)
        if lowest is None or lowest >= group.priority:
            return None
        lower = [
            each
            for each in self._nominations.of[group.claimant]
            if each.unit and each.unit.group.priority < group.priority and not each.evicted
        ]
        return min(lower, key=BY_PLACE, default=None)
