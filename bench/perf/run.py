"""A whole suite, case by case."""

import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

import trio

from apportion.agents.concurrency import background
from apportion.allocator.daemon.collector import collecting_rarely
from apportion.bench.perf import e2e, node_fairness, role_fairness, throughput
from apportion.bench.perf.lab import Lab
from apportion.bench.perf.output import Output
from apportion.proto.errors import Refusal
from apportion.proto.resources import Resources

SCENARIOS: dict[str, Callable[[Any, Output, Any], Awaitable[None]]] = {
    "throughput": throughput.run_case,
    "e2e_perf": e2e.run_case,
    "node_fairness": node_fairness.run_case,
    "role_fairness": role_fairness.run_case,
}


async def run_suite(
    opening: AbstractAsyncContextManager[Lab], scenarios: Sequence[str], chart_format: str
) -> list[str]:
    """Returns the cases that failed."""
    labs: list[Lab] = []
    with collecting_rarely(), trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with background() as nursery:
            nursery.start_soon(_stop_on_signal, signals, labs)
            async with opening as lab:
                labs.append(lab)
                out = Output(
                    lab.suite.output_root, f"Apportion perf: {lab.suite.path.name}", chart_format, lab.caveat
                )
                try:
                    await _introduce(lab, out)
                    await _run_cases(lab, out, scenarios)
                finally:
                    print(f"\nReport: {out.finish()}")
    return list(dict.fromkeys(out.failures))


async def _stop_on_signal(signals: AsyncIterator[int], labs: list[Lab]) -> None:
    """The first signal ends the case under way, keeps its results and cleans up. The second does not wait."""
    number = await anext(signals)
    for lab in labs:
        lab.stop()
        number = await anext(signals)
    raise SystemExit(128 + number)


async def _introduce(lab: Lab, out: Output) -> None:
    nodes = await lab.ready_nodes()
    total = Resources.total(Resources(node.total.plain, {}) for node in nodes)
    out.say(f"{lab.place} has {len(nodes):,} ready nodes, with {total or 'nothing'} in all.")
    for note in lab.suite.notes:
        out.say(note)


async def _run_cases(lab: Lab, out: Output, scenarios: Sequence[str]) -> None:
    for name in scenarios:
        for index, case in enumerate(getattr(lab.suite.scenarios, name).cases):
            out.start_case(f"{name}-case{index}", case.description)
            try:
                await SCENARIOS[name](lab, out, case)
            except Refusal as refusal:
                out.fail(str(refusal))
            if lab.stopping or lab.why_lost():
                if not out.failures:
                    out.fail(lab.why_lost() or "interrupted.")
                return
