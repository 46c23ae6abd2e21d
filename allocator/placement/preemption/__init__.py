"""Choosing victims as kube-scheduler does. `planner.plan_preemption` is the way in."""
