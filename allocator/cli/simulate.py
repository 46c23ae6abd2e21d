"""`apportion simulate`."""

import math
import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from apportion.allocator.cli.output import JsonFlag, print_json
from apportion.proto.errors import Refusal, printable

_MOST_SEEDS = 100
_DEFAULT_OUTPUT = Path("simulation")


def simulate(
    *,
    nodes: Path,
    pods: Path,
    policy: Annotated[tuple[str, ...], Parameter(negative=(), show_default=False)] = ("default",),
    fill: float | None = None,
    seed: int = 0,
    seeds: int = 1,
    output: Path | None = None,
    format: Literal["png", "svg"] = "png",
    json: JsonFlag = False,
) -> None:
    """Play a cluster trace through placement policies.

    Parameters
    ----------
    nodes
        A CSV file with the columns sn, cpu_milli, memory_mib, gpu and model.
    pods
        A CSV file with the columns name, cpu_milli, memory_mib, num_gpu, gpu_milli, creation_time,
        deletion_time and, optionally, gpu_spec.
    policy
        default, fair, pack, best-fit, defrag, random, or your own as file.py:name. Repeat it to compare.
    fill
        Ignore the times. Shuffle the pods, add copies until they ask for this many times the cluster's GPUs,
        such as 1.3, and place them one by one.
    seed
        For the shuffle and the copies of --fill.
    seeds
        Run --fill with this many seeds, counting up from --seed, and give the mean.
    output
        The folder for the report and its charts. If not given it is ./simulation, or with --json none.
    format
        The charts' format.
    """
    from apportion.bench.simulate.runs import fill_runs, find_policies, timed_runs
    from apportion.bench.simulate.summary import as_json, as_table
    from apportion.bench.simulate.trace import read_nodes, read_pods

    _check(fill, seed, seeds)
    policies = find_policies(policy)
    trace = read_nodes(nodes), read_pods(pods, timed=fill is None)
    subject = f"{pods.name} on {nodes.name}"
    if fill is None:
        playing = timed_runs(*trace, policies)
    else:
        playing = fill_runs(*trace, policies, fill, range(seed, seed + seeds))
        subject += f", filled to {fill:g} times its GPUs, "
        subject += f"seed {seed}" if seeds == 1 else f"seeds {seed} to {seed + seeds - 1}"
    if folder := output or (None if json else _DEFAULT_OUTPUT):
        folder.mkdir(parents=True, exist_ok=True)

    runs = []
    for run in playing:
        runs.append(run)
        if (total := len(policies) * seeds) > 1:
            print(f"run {len(runs)} of {total} is done: {printable(run.policy)}", file=sys.stderr)

    if json:
        print_json(as_json(runs))
    else:
        print(printable(subject), as_table(runs).text(), sep="\n\n", flush=True)
    if folder:
        from apportion.bench.simulate.report import write_report  # Loads matplotlib.

        page = write_report(folder, runs, subject, format)
        print(f"\nReport and charts: {printable(page)}", file=sys.stderr if json else sys.stdout)


def _check(fill: float | None, seed: int, seeds: int) -> None:
    if fill is not None and not 0 < fill < math.inf:
        raise Refusal(f"--fill must be a number above 0, such as 1.3, not {fill:g}")
    if not 0 <= seed < 2**63:
        raise Refusal(f"--seed must be from 0 to 2^63 - 1, not {seed}")
    if not 1 <= seeds <= _MOST_SEEDS:
        raise Refusal(f"--seeds must be from 1 to {_MOST_SEEDS}, not {seeds}")
    if fill is None and seeds > 1:
        raise Refusal("--seeds needs --fill: a trace played by its times is the same in every run")
