"""How pods and frameworks share a cluster: deserved share, nomination, backfill and reclaiming.

`scheduler` runs a pass, in which `turns` goes through the `queues`. A unit that fits is left to `starting`,
and one that does not to `nominating`, which asks `soonest` where, and `stale_offers` and `preempting` at
whose cost. `reviewing` looks after its nomination from then on, and `frameworks` does both for frameworks.

Each of those stages is given the `handle`. There `shares` says who is owed what, and `nominations` and
`nodes` what is kept for whom. `protocols` is what all this needs of the master and of placement.
"""
