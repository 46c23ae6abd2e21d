"""`apportion perf`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import trio
from cyclopts import Parameter

from apportion.allocator.cli.connection import Connection
from apportion.proto.errors import Refusal

_Scenario = Literal["throughput", "e2e_perf", "node_fairness", "role_fairness"]


@dataclass(frozen=True, kw_only=True)
class _Target(Connection):
    # Not read from the environment: nobody should load their real cluster by accident.
    master: Annotated[str, Parameter(show_default=False)] = ""
    """Use this daemon, at HOST:PORT, and start none."""


def perf(
    conf: Path,
    /,
    *,
    scenario: Annotated[tuple[_Scenario, ...], Parameter(negative=(), show_default=False)] = (),
    format: Literal["png", "svg"] = "png",
    target: _Target = _Target(),
) -> None:
    """Run a perf suite over real sockets, and chart it.

    Parameters
    ----------
    conf
        A YAML file in the layout of YuniKorn's perf-tools.
    scenario
        Run only this one of the file's scenarios. Repeatable.
    format
        The charts' format.
    """
    from apportion.bench.perf.suite import Suite

    suite = Suite(conf)
    for name in scenario:
        if not getattr(suite.scenarios, name).cases:
            raise Refusal(f"{conf} has no case of {name}")

    from apportion.bench.perf.run import SCENARIOS, run_suite  # Loads matplotlib.

    chosen = [name for name in SCENARIOS if name in (scenario or SCENARIOS)]
    if failed := trio.run(run_suite, suite, chosen, target.master or None, target.credentials(), format):
        raise Refusal(f"failed: {', '.join(failed)}")
