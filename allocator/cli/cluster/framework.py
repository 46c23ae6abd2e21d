"""`apportion framework`."""

import time
from typing import Any, Literal

import trio

from apportion.agents import BatchFramework, HoardingFramework, ServiceFramework, simulate
from apportion.agents.simulators.simulation import Simulation
from apportion.allocator.cli.common.connection import (
    WAIT_SECONDS,
    Connection,
    run_interruptibly,
    until_interrupted,
)
from apportion.allocator.cli.common.options import Repeatable
from apportion.allocator.cli.common.output import JsonFlag, print_json
from apportion.allocator.daemon.logs import configure_logging, log
from apportion.proto.errors import Refusal, printable

_PROGRESS_SECONDS = 5.0
_Simulated = BatchFramework | ServiceFramework | HoardingFramework


def framework(
    kind: Literal["batch", "service", "hoarder"] = "batch",
    /,
    *,
    name: str | None = None,
    role: Repeatable = ("*",),
    tasks: int = 100,
    resources: str = "cpus:1;mem:128",
    seconds: float | None = None,
    per_offer: int | None = None,
    id: str | None = None,
    failover_timeout: float = 300.0,
    wait: float = WAIT_SECONDS,
    json: JsonFlag = False,
    connection: Connection = Connection(),
) -> None:
    """Connect a simulated framework to a daemon.

    It reconnects and reconciles by itself, and tears itself down when it is done or stopped.

    Args:
        kind: A batch runs its tasks to completion and exits. A service keeps its tasks running.
            A hoarder sits on offers.
        name: Its name, which is the kind unless told.
        role: Its role: `*` unless told. Repeatable.
        tasks: How many tasks to finish, or to keep running.
        resources: What each task takes.
        seconds: How long a batch's tasks take (1 unless told), or a hoarder holds an offer (for ever).
        per_offer: The most tasks to launch on one offer.
        id: Subscribe under this id, taking over its tasks if it is known.
        failover_timeout: Seconds for which its tasks outlive a lost connection.
        wait: Seconds to wait for a daemon that is not up yet.
    """
    configure_logging()
    common: dict[str, Any] = {"roles": role, "framework_id": id, "failover_timeout": failover_timeout}
    launching: dict[str, Any] = {"tasks": tasks, "resources": resources, "per_offer": per_offer, **common}
    simulated: _Simulated
    if kind == "batch":
        simulated = BatchFramework(name or kind, seconds=1.0 if seconds is None else seconds, **launching)
    elif kind == "hoarder":
        simulated = HoardingFramework(name or kind, hold_seconds=seconds, **common)
    elif seconds is None:
        simulated = ServiceFramework(name or kind, **launching)
    else:
        raise Refusal("a service's tasks run until they are killed: drop --seconds")
    elapsed = run_interruptibly(lambda: _run(simulated, connection, wait))
    _report(simulated, elapsed, json)
    if simulated.failure:
        raise Refusal(f"the framework stopped: {printable(simulated.failure)}")


async def _run(simulated: _Simulated, connection: Connection, wait: float) -> float:
    async with simulate(connection.master, simulated, wait=wait, **connection.credentials()) as simulation:
        started = time.monotonic()
        await until_interrupted(lambda: _log_until_done(simulated, simulation))
    return time.monotonic() - started


async def _log_until_done(simulated: _Simulated, simulation: Simulation) -> None:
    log("info", "subscribed", framework=simulated.id, name=simulated.spec.name)
    logged = None
    while True:
        with trio.move_on_after(_PROGRESS_SECONDS):
            return await simulation.wait()
        if (counts := _counts(simulated)) and counts != logged:
            log("info", "progress", **counts)
            if not any(counts.values()):
                log("info", "nothing launched yet", ask=f"apportion why {simulated.id}")
            logged = counts


def _counts(simulated: _Simulated) -> dict[str, int]:
    if isinstance(simulated, HoardingFramework):
        return {}
    return {"underway": len(simulated.underway), "finished": simulated.finished, "failed": simulated.failed}


def _report(simulated: _Simulated, elapsed: float, json: bool) -> None:
    if json:
        print_json({"id": simulated.id, **_counts(simulated), "seconds": round(elapsed, 3)})
    elif isinstance(simulated, BatchFramework):
        retried = f"; {simulated.failed} failed on the way" if simulated.failed else ""
        print(f"Finished {simulated.finished} of {simulated.tasks} tasks in {elapsed:.1f} s{retried}.")
