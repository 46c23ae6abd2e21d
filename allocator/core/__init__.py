"""Who is offered what: the role tree, the fair order, quota, filters and the cycle.

`roles` has the tree and its claimants, `sorter` their order, `quota` the ledger, `books` the rest of the
state, `cycle` the deciding, and `trace` and `replay` the recordings. `Allocator` is the one way in, and
`sharing` builds on it to divide the cluster between pods and frameworks.
"""

from apportion.proto import build as build  # First, because it decides how the other modules are loaded.

# isort: split
from apportion.allocator.core.allocator import Allocator as Allocator
from apportion.allocator.core.rules import (
    Cycle as Cycle,
    FrameworkDemand as FrameworkDemand,
    Headroom as Headroom,
    Pace as Pace,
    Rules as Rules,
)
