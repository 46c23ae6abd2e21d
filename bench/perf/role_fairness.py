"""Whether roles that all want more than there is get their weighted shares, and how long any waits."""

import math
import random
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from statistics import fmean
from typing import NamedTuple

import trio
from matplotlib.ticker import PercentFormatter
from msgspec.structs import replace

from apportion.agents.concurrency import background
from apportion.bench import charts
from apportion.bench.cases.meter import format_seconds
from apportion.bench.perf.daemon_lab import DaemonLab
from apportion.bench.perf.daemon_submitters import DaemonSubmitter
from apportion.bench.perf.output import Output
from apportion.bench.perf.schema import Role, RoleFairnessCase
from apportion.bench.perf.trials import named
from apportion.bench.tables import Table
from apportion.proto.errors import Refusal
from apportion.proto.messages.pods import Pod
from apportion.proto.messages.queries import RoleView
from apportion.proto.resources import Resources

_SAMPLE_SECONDS = 0.1
_MOST_SAMPLES = 2000
_MOST_BACKLOG = 50_000
_MOST_LENGTHS = 200
_MEANINGS = {
    "Weight": "Its weight against the roles that have the same parent.",
    "Parents' weights": "Those of the roles above it, which divide the cluster first.",
    "Share": "The largest part of any one resource that it had in use. Blank if it was not there then.",
    "Fair share": "What the weights entitle it to, among the roles that were there.",
    "Points off": "Share minus fair share, in percentage points.",
    "Longest wait": "The longest, in the whole case, that it wanted more and got nothing.",
}


class _Sample(NamedTuple):
    time: float
    share: float
    fair_share: float


@dataclass
class _Tenant:
    config: Role
    role: str
    scheduler: str
    submitter: DaemonSubmitter
    samples: list[_Sample] = field(default_factory=list)
    wanted_from: float = math.inf
    wanted_until: float = math.inf

    def longest_wait(self) -> float:
        """The longest that it went without an offer that it could use, or without a pod being placed."""
        bound = (record.bound for record in self.submitter.records.values())
        served = sorted({time for time in bound if time and time < self.wanted_until})
        if self.wanted_from == math.inf:
            return 0.0
        return max(last - first for first, last in pairwise([self.wanted_from, *served, self.wanted_until]))


async def run_case(lab: DaemonLab, out: Output, case: RoleFairnessCase) -> None:
    given = case.parent_weights | {role.name: role.weight for role in case.roles}
    weights = {f"{lab.name}/{name}": weight for name, weight in given.items() if weight != 1}
    tenants: list[_Tenant] = []
    try:
        async with AsyncExitStack() as stack:
            if weights:
                await lab.client.set_weights(weights)
                stack.push_async_callback(lab.client.set_weights, dict.fromkeys(weights, 1.0))
            for config in case.roles:
                role, scheduler = f"{lab.name}/{config.name}", lab.schedulers[config.scheduler_name]
                submitter = await stack.enter_async_context(lab.submitter(scheduler, role))
                tenants.append(_Tenant(config, role, scheduler.label, submitter))
            await _play(lab, out, case, tenants)
    finally:
        if tenants and all(tenant.samples for tenant in tenants):
            _describe(out, case, tenants)
    if lab.stopping:
        out.fail("interrupted.")


async def _play(lab: DaemonLab, out: Output, case: RoleFairnessCase, tenants: list[_Tenant]) -> None:
    total = Resources.total(node.total for node in await lab.ready_nodes())
    capacity, began = (await lab.client.summary()).total, trio.current_time()
    with (
        out.progress("Roles competing, seconds", math.ceil(case.duration_seconds)) as show,
        lab.at_most(case.duration_seconds),
    ):
        async with background() as nursery:
            for tenant in tenants:
                nursery.start_soon(_keep_wanting, lab, tenant, total, began)
            while True:
                views = {view.role: view for view in await lab.client.roles()}
                now = trio.current_time() - began
                for tenant in tenants:
                    tenant.samples.append(_sample(now, views.get(tenant.role), capacity))
                show(int(now))
                await trio.sleep(max(_SAMPLE_SECONDS, case.duration_seconds / _MOST_SAMPLES))


def _sample(now: float, view: RoleView | None, capacity: dict[str, float]) -> _Sample:
    if view is None:
        return _Sample(now, 0, 0)
    # The daemon's own figure counts offers, which come and go between samples.
    share = max((used / capacity[name] for name, used in view.used.items() if capacity.get(name)), default=0)
    return _Sample(now, share, view.fair_share)


async def _keep_wanting(lab: DaemonLab, tenant: _Tenant, total: Resources, began: float) -> None:
    """Keep enough waiting to fill the whole cluster."""
    config, submitter = tenant.config, tenant.submitter
    pod = lab.suite.pod(config.request_resources)
    backlog = min(total.fits(pod.resources), _MOST_BACKLOG)
    if not backlog:
        raise Refusal(f"role {config.name} asks for {pod.resources}, which is more than the cluster has")
    lengths = random.Random(f"{lab.suite.cluster.seed} {config.name}")
    await trio.sleep_until(began + config.start_seconds)
    tenant.wanted_from = trio.current_time()
    try:
        with trio.move_on_at(began + (config.stop_seconds or math.inf)):
            while True:
                if (short := backlog - len(submitter.records) + submitter.bound) > 0:
                    await submitter.submit([_of_varied_length(lab, pod, short, config.task_seconds, lengths)])
                await trio.sleep(_SAMPLE_SECONDS)
    finally:
        tenant.wanted_until = trio.current_time()
    await submitter.clean_up()


def _of_varied_length(
    lab: DaemonLab, pod: Pod, count: int, seconds: float, lengths: random.Random
) -> list[Pod]:
    """Tasks that all ended together would free the cluster in waves."""
    size = math.ceil(count / _MOST_LENGTHS)
    return [
        named(lab, replace(pod, replicas=size, command=f"sleep {seconds * lengths.uniform(0.5, 1.5):.3f}"))
        for _ in range(math.ceil(count / size))
    ]


def _fullest_stretch(case: RoleFairnessCase, until: float) -> tuple[float, float]:
    """The second half of the longest stretch with the most roles, by when their shares have settled."""
    moments = {0.0, until} | {
        time
        for role in case.roles
        for time in (role.start_seconds, role.stop_seconds)
        if time and time < until
    }

    def fullness(stretch: tuple[float, float]) -> tuple[int, float]:
        return sum(_is_there(role, stretch[0]) for role in case.roles), stretch[1] - stretch[0]

    first, last = max(pairwise(sorted(moments)), key=fullness, default=(0, 0))
    return (first + last) / 2, last


def _is_there(role: Role, time: float) -> bool:
    return role.start_seconds <= time < (role.stop_seconds or math.inf)


def _tabulate(out: Output, case: RoleFairnessCase, tenants: list[_Tenant], title: str) -> None:
    first, last = _fullest_stretch(case, tenants[0].samples[-1].time)
    rows, misses = [], []
    for tenant in tenants:
        config, figures = tenant.config, ["", "", ""]
        if _is_there(config, first):
            samples = [s for s in tenant.samples if first <= s.time < last] or tenant.samples[-1:]
            share, fair = fmean(s.share for s in samples), fmean(s.fair_share for s in samples)
            figures = [f"{share:.1%}", f"{fair:.1%}", f"{100 * (share - fair):+.1f}"]
            misses.append((abs(share - fair), f"{config.name} had {figures[0]} where {figures[1]} is fair"))
        parents = list(accumulate(config.name.split("/"), "{}/{}".format))[:-1]
        above = ", ".join(f"{parent} {case.parent_weights.get(parent, 1):g}" for parent in parents)
        wait = format_seconds(tenant.longest_wait())
        rows.append([config.name, tenant.scheduler, f"{config.weight:g}", above, *figures, wait])
    headers = [
        "Role",
        "Scheduler",
        "Weight",
        "Parents' weights",
        "Share",
        "Fair share",
        "Points off",
        "Longest wait",
    ]
    out.table(f"Mean shares from {first:.3g} s to {last:.3g} s", Table(headers, rows, _MEANINGS))
    if misses:
        miss, example = max(misses)
        out.finding(f"{title}. No role was more than {100 * miss:.1f} points off: {example}.")


def _describe(out: Output, case: RoleFairnessCase, tenants: list[_Tenant]) -> None:
    title = f"Role fairness: {case.description or f'{len(tenants)} roles'}"
    _tabulate(out, case, tenants, title)
    out.csv(
        ["role", "time_s", "share", "fair_share"],
        ([t.config.name, *(round(value, 6) for value in sample)] for t in tenants for sample in t.samples),
        "-shares",
    )
    note = f"Solid lines are shares, and dashed ones fair shares. {DaemonLab.caveat}"
    with (
        out.chart() as path,
        charts.chart(path, title, x="seconds", y="dominant share in use", note=note) as axes,
    ):
        for index, tenant in enumerate(tenants):
            times, shares, fair_shares = zip(*tenant.samples, strict=True)
            wait = format_seconds(tenant.longest_wait())
            label = f"{tenant.config.name} ({tenant.scheduler}): longest wait {wait}"
            axes.plot(times, shares, color=charts.colour(index), linewidth=1.4, label=label)
            axes.step(
                times, fair_shares, color=charts.colour(index), linewidth=1.1, linestyle="--", where="post"
            )
        axes.set(xlim=(0, case.duration_seconds), ylim=(0, None))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        charts.legend(axes, loc="lower left", bbox_to_anchor=(0, 1), ncols=1 + (len(tenants) > 4))
