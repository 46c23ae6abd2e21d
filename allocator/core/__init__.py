"""Who is offered what: the role tree, the DRF order, quota, filters and the cycle.

`books` holds the state, `quota` the guarantees and limits, `cycle` the deciding, and `trace` record and
replay. `Allocator` is the one way in.
"""

from apportion.allocator.core.allocator import Allocator as Allocator
from apportion.allocator.core.rules import (
    Cycle as Cycle,
    Place as Place,
    Placement as Placement,
    Rules as Rules,
)
