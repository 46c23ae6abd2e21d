"""The former spellings of what `Tasks` does, until `pods` has moved."""

from typing import Any


def track(cluster: Any, *args: Any) -> Any:
    return cluster.tasks.track(*args, run=None)


def run(cluster: Any, task: Any) -> None:
    cluster.tasks.send(task)


def stop(cluster: Any, task: Any) -> None:
    cluster.tasks.stop(task)
