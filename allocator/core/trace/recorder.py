"""Writing a trace of a live allocator."""

from collections.abc import Callable

from apportion.allocator.core.rules import Rules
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
