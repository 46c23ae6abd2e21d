"""Frameworks' nominations, which keep pods off the room that a framework is owed until it can be offered."""

from bisect import bisect_left
from functools import partial
from typing import Any

from apportion.allocator.core import FrameworkDemand
from apportion.allocator.core.sharing import lapsing
from apportion.allocator.core.sharing.amounts import Amounts, common, copies, fits, multiplied, total
from apportion.allocator.core.sharing.backoff import SECOND, Backoff, Effort, Patience
from apportion.allocator.core.sharing.forecast import Forecast
from apportion.allocator.core.sharing.handle import Handle
from apportion.allocator.core.sharing.nominations import Nomination, Place
from apportion.allocator.core.sharing.preempting import Preemptor, Taker
from apportion.allocator.core.sharing.protocols import Claimant, Placer, Plan, Shape
from apportion.allocator.core.sharing.soonest import sample
from apportion.proto.messages.pod_specs import Pod, Toleration
from apportion.proto.resources import Resources

_NODES_SEARCHED = 256
_SEARCHES_PER_PASS = 4
_LOOKS_PER_PASS = 5000
"""At free nodes, beyond one at each. Only frameworks that would not be offered most of them need so many."""
_MOST_COPIES = 10**6
_VISITS_PER_LOOK = 2


class _History:
    """What is remembered about one framework in one role."""

    def __init__(self, size: Amounts | None) -> None:
        self.size = size
        self.patience, self.draining, self.preempting = Patience(), Backoff(), Backoff()
        self.evicted_with: Amounts | None = None
        """What it used when pods were last evicted for it. It must use more before that is done again."""


class FrameworkNominator:
    """Makes and drops the nominations of frameworks."""

    def __init__(self, handle: Handle) -> None:
        self._allocator, self._placer, self._host = handle.allocator, handle.placer, handle.host
        self._nodes, self._nominations, self._shares = handle.nodes, handle.nominations, handle.shares
        self._effort, self._retries = handle.effort, handle.retries
        self._forecast, self._preemptor = Forecast(handle), Preemptor(handle)
        self._looks = 0
        self._histories: dict[Claimant, _History] = {}
        self._after_cycle: list[Nomination] = []
        """Those that were there at the last cycle, and have not been looked at since."""

    def review(self, contested: bool) -> None:
        """Drop the nominations of those who no longer want them, and those that have lapsed."""
        now = self._allocator.now
        while self._after_cycle and not self._effort.spent:
            self._drop_if_offered(self._after_cycle.pop())
        for claimant, history in list(self._histories.items()):
            framework = self._shares.frameworks.get(claimant) if contested else None
            unwanted = not (framework and framework.wanting and framework.size == history.size)
            for nomination in list(self._nominations.of.get(claimant, ())):
                if nomination.touched:
                    nomination.touched = False
                    lapsing.note_progress(self._nodes, nomination, now)
                if nomination.start is not None and nomination.start < now:
                    nomination.start = None
                lapsed = nomination.start is None and now >= nomination.lapses_at
                if lapsed:
                    lapsing.give_up(self._nodes, nomination, nomination.room)
                if lapsed or unwanted:
                    self._nominations.withdraw(nomination)
                nomination.review_at = max(nomination.lapses_at, (nomination.start or 0) + 1)
            if contested and (framework is None or framework.size != history.size):
                del self._histories[claimant]

    def after_cycle(self) -> None:
        """The next review drops the nominations that the cycle has served."""
        of = self._nominations.of
        self._after_cycle = [each for claimant in self._histories for each in of.get(claimant, ())][::-1]

    def nominate(self, pods_to_try: bool) -> None:
        """For each framework below its deserved share: to free room if pods could take that, or else to room
        that must drain."""
        shares, effort = self._shares, self._effort
        free: dict[Shape, dict[str, Amounts]] = {}
        searches, self._looks = _SEARCHES_PER_PASS, _LOOKS_PER_PASS + len(self._nodes.names)
        for claimant, framework in list(shares.frameworks.items()):
            if effort.spent:
                return
            if not framework.wanting or not shares.is_below(claimant):
                continue
            history = self._histories[claimant] = self._histories.get(claimant) or _History(framework.size)
            if (shape := self._shape(history.size or {})) not in free:
                free[shape] = self._free_nodes(shape, history.size)
            if not self._to_free_room(claimant, history, free[shape], pods_to_try):
                self._by_evicting(claimant, history, framework)
                if searches:
                    searches -= self._to_draining_room(claimant, history)
                else:
                    self._retries.wake_by(self._allocator.now + SECOND)

    def _drop_if_offered(self, nomination: Nomination) -> None:
        """Room that was free has now been offered, or is not wanted, unless a limit has yet to allow it."""
        claimant, ((node, room),) = nomination.claimant, nomination.room.items()
        if nomination not in self._nominations.of.get(claimant, ()) or not self._is_clear(nomination):
            return
        self._effort.visits += _VISITS_PER_LOOK
        size = self._histories[claimant].size or room
        offered = any(fits(size, offer.resources.plain) for offer in self._allocator.offers_on(node))
        lacking = () if offered else self._shares.shortfalls(claimant, size, place=nomination.place)
        if not any(each.holder for each in lacking):
            self._nominations.remove(nomination)

    def _free_nodes(self, shape: Shape, size: Amounts | None) -> dict[str, Amounts]:
        """Those with open room for a task, each with the task's size there."""
        if size:
            return dict.fromkeys(self._placer.room(shape), size)
        totals = (
            (node, self._allocator.total_of(node).plain)
            for node in self._nodes.names
            if node not in self._nodes.kept
        )
        return {
            node: whole for node, whole in totals if whole and self._allocator.free_on(node).plain == whole
        }

    def _to_free_room(
        self, claimant: Claimant, history: _History, free: dict[str, Amounts], keep: bool
    ) -> bool:
        """Returns whether there is enough of it. Without `keep`, any is taken to be enough."""
        mine = self._nominations.of.get(claimant, ()) if free and keep else ()
        waiting = [each for each in mine if not (each.evicted or self._is_clear(each))]
        if not waiting and self._has_enough(claimant, history.size or {}):
            return False
        for node, size in list(free.items()):
            self._looks -= 1
            if self._looks < 0:
                return True
            room = self._nodes.room_for(node, None)
            most = copies(size, room, _MOST_COPIES)
            if not most:
                del free[node]
            if not (most and self._would_offer(claimant, node, room)):
                continue
            if not keep or self._effort.spent:
                return True
            for _ in range(min(most, len(waiting))):  # It has come sooner here.
                self._nominations.remove(waiting.pop())
            count = bisect_left(range(most), True, key=partial(self._has_enough, claimant, size))
            if not count:
                return True
            self._add(claimant, history, node, multiplied(size, count), None)
            if count == most:
                del free[node]
            if self._allocator.next_cycle() is None:
                self._allocator.trigger()
        return False

    def _to_draining_room(self, claimant: Claimant, history: _History) -> bool:
        """Returns whether it searched. A size that is only a guess is worth one node at a time."""
        size, mine, now = history.size, self._nominations.of.get(claimant, ()), self._allocator.now
        most = self._nodes.most_nominations() if size else 1
        if len(mine) >= most or self._has_enough(claimant, size or {}):
            return False
        if not self._retries.may_search(history.draining, self._retries.changes, now):
            return False
        hosts = sample(self._placer.hosts(self._shape(size or {})), _NODES_SEARCHED, self._retries.changes)
        nodes = [node for node in hosts if self._would_offer(claimant, node, None)]
        taken, place = set(), self._nominations.next_place()
        for opening in self._forecast.openings(nodes, size or None, 1, place, history.patience):
            node = opening.node
            room = size or self._allocator.total_of(node).plain
            # Against frameworks the order of offers decides, so some pod must be in the way.
            if node in taken or not any(work.binding for work in opening.gone):
                continue
            if len(self._nominations.of.get(claimant, ())) >= most or self._has_enough(claimant, room):
                break
            taken.add(node)
            self._add(claimant, history, node, room, opening.start)
        if taken:
            history.draining.succeed()
        else:
            history.draining.fail(self._retries.changes, now)
        return True

    def _by_evicting(self, claimant: Claimant, history: _History, framework: FrameworkDemand) -> None:
        """Take back a guarantee that was lent to pods."""
        quotas, now = self._allocator.guarantees_and_limits(), self._allocator.now
        if not (self._shares.lends and quotas) or history.evicted_with == framework.used:
            return
        hosts = self._placer.hosts(self._shape(history.size or {}))
        if not hosts or not self._retries.may_search(history.preempting, self._retries.events, now):
            return
        size = history.size or self._guess(claimant, hosts[0])
        while size and (rules := self._preemptor.rules_for(claimant, size, None)):
            nodes = [node for node in hosts if self._would_offer(claimant, node, None)]
            ask = partial(_preempt, self._shape(size))
            found = self._preemptor.find_victims(Taker(claimant, size, None, nodes, 1, 0, ask), rules)
            if found is None:
                history.preempting.fail(self._retries.events, now)
                return
            history.evicted_with = dict(framework.used)
            for each in [each for each in self._nominations.of.get(claimant, ()) if not each.evicted][-1:]:
                self._nominations.remove(each)
            gone_at = self._host.evict(found.plan, None, claimant)
            place = self._nominations.next_place(evicted=True)
            self._add(claimant, history, found.plan.assignments[0].node, size, gone_at, place)
            size = history.size or {}

    def _guess(self, claimant: Claimant, node: str) -> Amounts:
        """As much of an agent as it is owed."""
        owed = {name: int(units) for name, units in self._shares.deserved(claimant).items()}
        guarantees = total(
            each[0] for role, each in self._allocator.guarantees_and_limits().items() if role == claimant.role
        )
        return common(self._allocator.total_of(node).plain, guarantees or owed)

    def _has_enough(self, claimant: Claimant, size: Amounts, chosen: int = 0) -> bool:
        """Whether it may have no more of its size, after `chosen` that are not nominated yet."""
        shares, first = self._shares, not (chosen or claimant in self._nominations.of)
        if not (first or shares.may_nominate_more(claimant, size, multiplied(size, chosen))):
            return True
        # Only the first may wait for others under the same limit to end.
        return any(
            not first or units > shares.held_under(holder).get(name, 0) - shares.held(claimant).get(name, 0)
            for holder, name, units in shares.shortfalls(claimant, multiplied(size, chosen + 1))
            if holder
        )

    def _add(
        self,
        claimant: Claimant,
        history: _History,
        node: str,
        room: Amounts,
        start: int | None,
        place: Place | None = None,
    ) -> None:
        place = place or self._nominations.next_place()
        nomination = Nomination(claimant, None, place, history.patience, {node: dict(room)}, start)
        self._nominations.add(nomination)
        lapsing.begin_waiting(self._nodes, nomination, self._allocator.now)
        nomination.review_at = nomination.lapses_at
        self._nodes.sync()
        self._host.count("nominations")
        self._effort.visits += Effort.PER_TRY

    def _is_clear(self, nomination: Nomination) -> bool:
        if nomination.clear is None:
            self._effort.visits += _VISITS_PER_LOOK
            ((node, room),) = nomination.room.items()
            offered = (offer.resources.plain for offer in self._allocator.offers_on(node))
            nomination.clear = fits(
                room, total((self._nodes.room_for(node, None, nomination.place), *offered))
            )
        return nomination.clear

    def _would_offer(self, claimant: Claimant, node: str, room: Amounts | None) -> bool:
        return self._allocator.would_offer(
            claimant.name, claimant.role, node, None if room is None else dict(room)
        )

    def _shape(self, size: Amounts) -> Shape:
        """A pod that stands for a task, to ask the placer where there is room."""
        return self._placer.shape(Pod("task", Resources(dict(size), {}), tolerations=(Toleration(),)))


def _preempt(shape: Shape, view: Placer, **rules: Any) -> Plan | None:
    return view.preempt([shape], **rules)
