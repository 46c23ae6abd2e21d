"""Joins the master to the placement code and the slow predicates, which load only when they are needed."""

import inspect
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

import trio

from apportion.allocator.daemon.predicates.trying import NodeTrier, Predicate
from apportion.allocator.daemon.settings import Settings
from apportion.allocator.master.placer import Placer
from apportion.allocator.master.pod_service import PodOptions
from apportion.allocator.master.predicates import Finding, Job
from apportion.allocator.master.slices import Slices, finish
from apportion.allocator.plugins import load, load_policy
from apportion.proto.errors import Refusal, quote

if TYPE_CHECKING:
    from apportion.allocator.daemon.predicates.extender import Extender

_JOBS_AT_ONCE = 8


class Placing:
    def __init__(self, settings: Settings) -> None:
        """Refuses bad settings, before the daemon listens."""
        make_placer = partial(_make_placer, settings.policy)
        if settings.policy != "default":
            finish(make_placer())
        predicates = [_predicate(each) for each in settings.predicates]
        self._extender: Extender | None = None
        if settings.extender is not None:
            from apportion.allocator.daemon.predicates import extender

            self._extender = extender.Extender(settings.extender, settings.extender_ca)
            predicates.append(self._extender)
        self._trier = NodeTrier(predicates, settings.try_nodes_concurrency, settings.predicate_timeout)
        self._limiter = trio.CapacityLimiter(_JOBS_AT_ONCE)
        self.options = PodOptions(make_placer, bool(predicates), settings.preemption)

    async def work(self, job: Job) -> list[Finding]:
        async with self._limiter:
            return [await self._trier.find(pod, nodes) for pod, nodes in job.questions]

    async def aclose(self) -> None:
        if self._extender:
            await self._extender.aclose()


def _make_placer(policy: Any) -> Slices[Placer]:
    """Each of the two imports takes about a tenth of a second."""
    import_module("numpy")
    yield
    from apportion.allocator import placement

    default = load_policy(policy)
    return placement.Placer(default.name, [default])


def _predicate(given: Any) -> Predicate:
    predicate: Predicate = load(given) if isinstance(given, str) else given
    if not any(map(inspect.iscoroutinefunction, (predicate, type(predicate).__call__))):
        raise Refusal(f"the predicate {quote(given)} is not an async function")
    return predicate
