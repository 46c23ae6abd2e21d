"""Sums of resources, done apart from the product's own arithmetic."""

from collections import Counter

from apportion.proto.resources import Kind


def atoms(resources, *, physical=False):
    """Countable pieces: each port is one, and each kind of scalar has its units."""
    counted = Counter()
    for kind, amount in resources.entries():
        if physical:
            kind = Kind(kind.name, kind.type)
        if kind.type == "RANGES":
            counted.update((kind, port) for first, last in amount.pairs() for port in range(first, last + 1))
        else:
            counted[kind] += amount
    return counted


def held(bundles, *, physical=False):
    """What these hold together. A shared volume counts once, however many have it."""
    counted, shared = Counter(), set()
    for resources in bundles:
        if resources.others and (volumes := resources.where(lambda kind: kind in shared)):
            resources -= volumes
        shared.update(kind for kind in resources.others if kind.shared)
        counted.update(atoms(resources, physical=physical))
    return counted


def charges(tasks):
    """From (framework id, spec) pairs on one agent: each task's resources, and each executor's once."""
    executors = {(owner, spec.executor.id): spec.executor.resources for owner, spec in tasks if spec.executor}
    return [spec.resources for _, spec in tasks] + list(executors.values())
