"""How pods and frameworks share a cluster: deserved share, nomination, backfill and reclaiming.

`Scheduler` runs the passes that place pods. `shares` says who is owed what, `nominations` and `nodes` what
is kept for whom, `soonest` where to nominate, and `reclaiming` what to take back. `protocols` is what
they need of the master and of placement.
"""
