"""Finding nodes for pods that start together or not at all. `planner.plan_gang` is the way in."""
