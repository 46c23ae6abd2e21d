"""`apportion simulate`."""

import math
import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from apportion.allocator.cli.common.options import Repeatable
from apportion.allocator.cli.common.output import JsonFlag, counted, print_json, say, warn
from apportion.proto.errors import Refusal, printable

_MANY_JOBS = 10_000
_MOST_SEEDS = 100
_DEFAULT_OUTPUT = Path("simulation")
_Input = Annotated[Path | None, Parameter(allow_leading_hyphen=True)]


def simulate(
    *,
    nodes: _Input = None,
    pods: _Input = None,
    sacct: _Input = None,
    swf: _Input = None,
    processors: int | None = None,
    column: Repeatable = (),
    node_column: Repeatable = (),
    role_by: str | None = None,
    config: Path | None = None,
    policy: Repeatable = ("default",),
    fill: float | None = None,
    seed: int = 0,
    seeds: int = 1,
    output: Path | None = None,
    format: Literal["png", "svg"] = "png",
    json: JsonFlag = False,
) -> None:
    """Play a trace of jobs through the scheduler, and report waits and use.

    Give --nodes with --pods or --sacct, or else --swf. Any of the files may be gzipped.

    Parameters
    ----------
    nodes
        A CSV file with the columns name, cpus, memory and, optionally, gpus and model; or Kubernetes nodes
        (.yaml, .json).
    pods
        A CSV file with the columns name, cpus, memory, submit, and end or duration; optionally gpus, models,
        start, time_limit, role, priority, gang and replicas. Alibaba's GPU trace is read as it is.
    sacct
        The output of `sacct --parsable2 --format=JobID,Account,Submit,Start,Elapsed,Timelimit,AllocTRES`.
    swf
        A job log in the Standard Workload Format.
    processors
        With --swf, the size of the machine, in place of the header's.
    column
        FIELD=HEADER or FIELD=HEADER:UNIT, such as memory=mem_gb:Gi: which of your columns holds a field of
        the jobs. FIELD= says that none does. Repeatable.
    node_column
        The same for --nodes.
    role_by
        The column that gives each job's role. With --swf: user, group, queue or partition.
    config
        A daemon's configuration file, for its roles' weights and quota.
    policy
        default, fair, pack, best-fit, defrag, random, or your own as file.py:name. Repeat it to compare.
    fill
        Ignore the times. Shuffle the pods, add copies until they ask for this many times the cluster's GPUs
        (or its CPUs, if none asks for a GPU), such as 1.3, and place them one by one.
    seed
        For the shuffle and the copies of --fill.
    seeds
        Run --fill with this many seeds, counting up from --seed, and give the mean.
    output
        The folder for the report and its charts. If not given it is ./simulation, or with --json none.
    format
        The charts' format.
    """
    from apportion.bench.simulate import finding, report, summary
    from apportion.bench.simulate.inputs import Inputs
    from apportion.bench.simulate.runs import choose_nodes, fill_runs, find_policies, timed_runs

    _check(fill, seed, seeds, config)
    inputs = Inputs(nodes, pods, sacct, swf, processors, column, node_column, role_by, config)
    policies = find_policies(policy)
    if folder := output or (None if json else _DEFAULT_OUTPUT):
        report.check_folder(folder, inputs.files())
    trace = inputs.read(timed=fill is None)
    warn(*trace.warnings)
    chosen, left_out = choose_nodes(trace.nodes, trace.jobs, fill is not None)
    subject = trace.title
    if fill is None:
        playing = timed_runs(chosen, trace.jobs, policies, trace.settings)
    else:
        playing = fill_runs(chosen, trace.jobs, policies, fill, range(seed, seed + seeds))
        subject += f", filled {fill:g} times over, "
        subject += f"seed {seed}" if seeds == 1 else f"seeds {seed} to {seed + seeds - 1}"
    if folder:
        folder.mkdir(parents=True, exist_ok=True)

    if len(trace.jobs) >= _MANY_JOBS:
        say(f"playing {counted(len(trace.jobs), 'job')}, which may take minutes")
    runs = []
    for run in playing:
        runs.append(run)
        if (total := len(policies) * seeds) > 1:
            print(f"run {len(runs)} of {total} is done: {printable(run.policy)}", file=sys.stderr)

    if json:
        print_json(summary.as_json(runs, left_out))
    else:
        sentences = (subject, finding.finding(runs), *finding.caveats(runs, left_out))
        tables = (summary.policy_table(runs), *summary.breakdowns(runs).values())
        print(
            "\n".join(map(printable, sentences)), *(table.text() for table in tables), sep="\n\n", flush=True
        )
    if folder:
        page = report.write_report(folder, runs, subject, left_out, format)
        print(f"\nReport and charts: {printable(page)}", file=sys.stderr if json else sys.stdout)


def _check(fill: float | None, seed: int, seeds: int, config: Path | None) -> None:
    if fill is not None and not 0 < fill < math.inf:
        raise Refusal(f"--fill must be a number above 0, such as 1.3, not {fill:g}")
    if not 0 <= seed < 2**63:
        raise Refusal(f"--seed must be from 0 to 2^63 - 1, not {seed}")
    if not 1 <= seeds <= _MOST_SEEDS:
        raise Refusal(f"--seeds must be from 1 to {_MOST_SEEDS}, not {seeds}")
    if fill is None and seeds > 1:
        raise Refusal("--seeds needs --fill: a trace played by its times is the same in every run")
    if fill is not None and config:
        raise Refusal("--config cannot be used with --fill, which has no queues and so no roles")
