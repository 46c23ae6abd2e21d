"""One workload under one scheduler: submit it, wait until it runs, note what is left, and clean up."""

from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from heapq import nlargest
from itertools import count
from typing import Literal

import trio
from msgspec.structs import replace

from apportion.agents.concurrency import background
from apportion.bench.cases.meter import format_seconds
from apportion.bench.perf.lab import Lab
from apportion.bench.perf.output import Output
from apportion.bench.perf.schedulers import Scheduler
from apportion.bench.perf.schema import Scenario
from apportion.bench.perf.submitters import POLL_SECONDS, PodRecord, Submitter
from apportion.bench.perf.suite import Deployment
from apportion.bench.tables import Table
from apportion.proto.errors import Refusal
from apportion.proto.messages.pods import Pod

Moment = Literal["submitted", "accepted", "bound", "running"]
MOMENTS: tuple[Moment, ...] = ("submitted", "accepted", "bound", "running")
MEANINGS: dict[Moment, str] = {
    "submitted": "it was sent",
    "accepted": "the cluster took it in",
    "bound": "it had a node",
    "running": "its node had started it",
}
_MOST_EXPLAINED = 10
_deployment_numbers = count()


@dataclass
class Trial:
    scheduler: Scheduler
    pods: int
    began: float
    seconds: float = 0.0
    """Until the last pod ran, or until the wait was given up."""
    records: list[PodRecord] = field(default_factory=list)

    def times(self, moment: Moment) -> list[float]:
        """When each pod got that far, in order, in seconds from the start."""
        return sorted(time - self.began for record in self.records if (time := getattr(record, moment)))


def named(lab: Lab, deployment: Pod) -> Pod:
    return replace(deployment, name=f"{lab.name}-{next(_deployment_numbers)}")


async def run_trials(
    lab: Lab, out: Output, scenario: Scenario, names: Sequence[str], deployments: Sequence[Deployment]
) -> list[Trial]:
    """Under each scheduler in turn. A failure is reported, and what happened until then is kept."""
    trials = []
    for scheduler in dict.fromkeys(lab.schedulers[name] for name in lab.suite.schedulers(names)):
        trial = Trial(scheduler, sum(each.pod.replicas or 0 for each in deployments), trio.current_time())
        trials.append(trial)
        try:
            async with lab.submitter(scheduler, lab.suite.role) as submitter:
                await _play(
                    lab,
                    out,
                    trial,
                    submitter,
                    [each._replace(pod=named(lab, each.pod)) for each in deployments],
                )
                with lab.at_most(scenario.clean_up_delay_ms / 1000):
                    await trio.sleep_forever()
        except Refusal as refusal:
            # Ctrl-C reaches a daemon that the suite has started, too.
            out.fail(f"{scheduler.label}: {'interrupted.' if lab.stopping else refusal}")
            if refusal.code == "unavailable":
                lab.stop()
        if scenario.show_num_of_last_tasks:
            out.table(
                f"The last pods to run: {scheduler.label}", _last(trial, scenario.show_num_of_last_tasks)
            )
        if lab.stopping:
            break
    _write_csv(out, trials)
    return trials


async def _play(
    lab: Lab, out: Output, trial: Trial, submitter: Submitter, deployments: list[Deployment]
) -> None:
    label, patience = trial.scheduler.label, lab.suite.common.max_wait_seconds
    trial.began = trio.current_time()
    try:
        with out.progress(f"{label}, pods running", trial.pods) as show, lab.at_most(patience):
            async with background() as nursery:
                nursery.start_soon(submitter.deploy, deployments)
                while submitter.running + submitter.stillborn < trial.pods and not lab.why_lost():
                    show(submitter.running)
                    await trio.sleep(POLL_SECONDS)
        await submitter.refine_times()
    finally:
        # Copied, because cleaning up makes room in which pods that were waiting would start.
        trial.records = [copy(record) for record in submitter.records.values()]
        complete = submitter.running == trial.pods
        trial.seconds = trial.times("running")[-1] if complete else trio.current_time() - trial.began
    if complete:
        out.say(f"{label}: {trial.pods:,} pods were running after {format_seconds(trial.seconds)}.")
        return
    why = "interrupted" if lab.stopping else "pods ended"
    if not lab.stopping and trial.seconds >= patience:
        why = f"maxwaitseconds ({patience:g}) passed"
    out.fail(f"{label}: {why} with {submitter.running:,} of {trial.pods:,} pods running.")
    out.table(f"Still pending: {label}", await _pending(trial, submitter))


async def _pending(trial: Trial, submitter: Submitter) -> Table:
    """Pods that are alike and in the same state wait for the same reason, so one is asked about."""
    counts: Counter[tuple[str, str]] = Counter()
    examples: dict[tuple[str, str], PodRecord] = {}
    for record in trial.records:
        if record.running is None:
            state = record.ending or ("bound, but its node has not started it" if record.bound else "")
            state = state or ("" if record.accepted else "not yet accepted")
            key = str(record.deployment.resources) or "nothing", state
            counts[key] += 1
            examples[key] = record
    rows = []
    for key, pods in counts.most_common(_MOST_EXPLAINED):
        example = examples[key]
        rows.append([f"{pods:,}", key[0], example.id, key[1] or await submitter.why_waiting(example)])
    if others := sum(pods for _, pods in counts.most_common()[_MOST_EXPLAINED:]):
        rows.append([f"{others:,}", "other shapes", "", ""])
    if unsent := trial.pods - len(trial.records):
        rows.append([f"{unsent:,}", "", "", "not yet submitted"])
    return Table(
        ["Pods", "Asking for", "Example", "Why"],
        rows,
        {"Why": "What holds back the example, and so the pods that are like it."},
    )


def _last(trial: Trial, count: int) -> Table:
    started = [(record.running, place) for place, record in enumerate(trial.records) if record.running]
    rows = []
    for _, place in reversed(nlargest(count, started)):
        record = trial.records[place]
        times = (format_seconds(getattr(record, moment) - trial.began) for moment in MOMENTS)
        rows.append([record.id, record.node, *times])
    return Table(
        ["Pod", "Node", *map(str.title, MOMENTS)],
        rows,
        {moment.title(): f"When {MEANINGS[moment]}, from the start." for moment in MOMENTS},
    )


def _write_csv(out: Output, trials: list[Trial]) -> None:
    def row(trial: Trial, record: PodRecord) -> list[object]:
        moments = (getattr(record, moment) for moment in MOMENTS)
        times = (time and round(time - trial.began, 6) for time in moments)
        return [trial.scheduler.label, record.id, record.node, *times]

    headers = ["scheduler", "pod", "node", *(f"{moment}_s" for moment in MOMENTS)]
    out.csv(headers, (row(trial, record) for trial in trials for record in trial.records), "-pods")
