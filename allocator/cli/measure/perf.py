"""`apportion perf`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import trio
from cyclopts import Parameter

from apportion.allocator.cli.common.connection import Connection
from apportion.allocator.cli.common.options import Text
from apportion.proto.errors import Refusal

_Scenario = Literal["throughput", "e2e_perf", "node_fairness", "role_fairness"]


@dataclass(frozen=True, kw_only=True)
class _Target(Connection):
    # Not read from the environment: nobody should load their real cluster by accident.
    master: Text = ""
    """Use this daemon, at HOST:PORT, and start none."""


def perf(
    conf: Path,
    /,
    *,
    scenario: Annotated[tuple[_Scenario, ...], Parameter(negative=(), show_default=False)] = (),
    format: Literal["png", "svg"] = "png",
    kubeconfig: Path | None = None,
    context: str | None = None,
    simulate_nodes: Annotated[bool, Parameter(negative=(), show_default=False)] = False,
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
    kubeconfig
        Run on this Kubernetes cluster, in a new namespace. Scheduler names then mean real schedulers.
    context
        The kubeconfig's context, if not its current one.
    simulate_nodes
        Add the file's nodes to that cluster for the run, without kubelets, and use only them.
    """
    from apportion.bench.perf.suite import Suite

    if kubeconfig and (target.master or "role_fairness" in scenario):
        raise Refusal("--kubeconfig cannot go with --master, or with role_fairness")
    if not kubeconfig and (context or simulate_nodes):
        raise Refusal("--context and --simulate-nodes need --kubeconfig")
    suite = Suite(conf, live=kubeconfig is not None)
    for name in scenario:
        if not getattr(suite.scenarios, name).cases:
            raise Refusal(f"{conf} has no case of {name}")

    from apportion.agents.kube.api.kubeconfig import read_kubeconfig
    from apportion.bench.perf.daemon_lab import open_daemon_lab
    from apportion.bench.perf.kube_lab import open_kube_lab
    from apportion.bench.perf.run import SCENARIOS, run_suite  # Loads matplotlib.

    chosen = [
        name for name in SCENARIOS if name in (scenario or SCENARIOS) and getattr(suite.scenarios, name).cases
    ]
    if kubeconfig:
        lab = open_kube_lab(suite, read_kubeconfig(kubeconfig.expanduser(), context), simulate_nodes)
        if not (chosen := [name for name in chosen if name != "role_fairness"]):
            raise Refusal(f"{conf} has only role_fairness, which cannot run on Kubernetes")
    else:
        lab = open_daemon_lab(suite, target.master or None, target.credentials())
    if failed := trio.run(run_suite, lab, chosen, format):
        raise Refusal(f"failed: {', '.join(failed)}")
