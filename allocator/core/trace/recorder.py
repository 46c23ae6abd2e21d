"""Writing a trace of a live allocator."""

from collections.abc import Callable, Mapping, Sequence

from apportion.allocator.core.cycle.schedule import Schedule
from apportion.allocator.core.rules import Cycle, Place, Placement, Rules
from apportion.allocator.core.trace import ops
from apportion.proto.codec import to_json


class Recorder:
    def __init__(
        self, record: Callable[[bytes], object], rules: Rules, now: int, first_offer_id: int
    ) -> None:
        self._record = record
        self._time = 0
        header = ops.Configure(
            ops.VERSION,
            rules.allocation_interval,
            rules.seed,
            rules.order,
            rules.sorter,
            sorted(rules.fair_sharing_excluded),
            rules.min_allocatable,
            first_offer_id,
        )
        self.write(header, now)

    def write(self, op: ops.Op, now: int) -> None:
        if now != self._time:
            op.at = self._time = now
        op.offers = op.offers or []
        self._record(to_json(op) + b"\n")

    def run_cycle(self, schedule: Schedule, place: Place | None) -> Cycle:
        """Keeps the placer's answers, so that replaying needs no placer."""
        answers: list[Sequence[Placement] | None] = []

        def place_and_keep(role: str, allowance: Mapping[str, int] | None) -> Sequence[Placement] | None:
            assert place is not None
            answer = place(role, allowance)
            answers.append(list(answer) if answer else None)
            return answer

        op = ops.Allocate(schedule.tick_due, answers if place else None)
        cycle = schedule.run(place_and_keep if place else None)
        op.offers = [ops.Offered.of(offer) for offers in cycle.offers.values() for offer in offers]
        self.write(op, schedule.now)
        return cycle
