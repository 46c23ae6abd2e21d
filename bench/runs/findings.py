"""What saved runs show, in words: wins and losses against Mesos, changes, and doubts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from statistics import median
from typing import NamedTuple

from apportion.bench.cases.catalog import Case
from apportion.bench.cases.meter import format_number, format_seconds
from apportion.bench.runs import compare, fields, mesos
from apportion.bench.runs.jobs import Run
from apportion.bench.runs.noise import summary, unsteady
from apportion.bench.runs.saved import Saved
from apportion.proto.errors import Refusal

Latest = Mapping[str, Sequence[Run]]

_MEANINGS = {
    "allocate_s": "One allocation cycle, until every offer has reached its framework.",
    "recover_s": "Declining every outstanding offer.",
    "idle_s": "A cycle that has nothing to offer.",
    "add_agents_s": "Adding all the agents, with their first offers.",
    "add_frameworks_s": "Adding all the frameworks.",
    "peak_mib": "The most memory that the process held.",
}


class Ratio(NamedTuple):
    """Mesos' figure over ours, in each run. Above 1 is a win."""

    case: Case
    field: str
    samples: list[float]

    @property
    def value(self) -> float:
        return median(self.samples)

    @property
    def verdict(self) -> str:
        return verdict(self.field, self.value)


def verdict(field: str, ratio: float) -> str:
    """As in "12 times slower"."""
    better, worse = ("smaller", "larger") if fields.unit_of(field) == "memory" else ("faster", "slower")
    return f"{format_number(max(ratio, 1 / ratio))} times {better if ratio >= 1 else worse}"


def span(ratios: Sequence[Ratio]) -> str:
    """The worst and the best of them."""
    worst, best = (choose(ratios, key=lambda ratio: ratio.value).verdict for choose in (min, max))
    return best if best == worst else f"from {worst} to {best}"


def against_mesos(cases: Iterable[Case], latest: Latest) -> list[Ratio]:
    """Worst first."""
    ratios = []
    for case in (case for case in cases if case.name in mesos.RECORDED):
        runs = [mesos.advantages(case.name, [run]) for run in latest[case.name]]
        for field in dict.fromkeys(field for run in runs for field in run):
            ratios.append(Ratio(case, field, [run[field] for run in runs if field in run]))
    return sorted(ratios, key=lambda ratio: ratio.value)


def meaning(field: str) -> str:
    what = field.removesuffix("_s").removesuffix("_per").removesuffix("_mib").replace("_", " ")
    by_unit = {
        "rate": f"How many {what} a second. More is better.",
        "seconds": f"The time for “{what}”. Less is better.",
        "nanoseconds": f"The time {what.removeprefix('ns ')}. Less is better.",
        "memory": f"The memory for “{what}”. Less is better.",
        "count": f"A count or share: {what}.",
    }
    return _MEANINGS.get(field) or by_unit[fields.unit_of(field)]


def headlines(history: Sequence[Saved], latest: Latest, ratios: list[Ratio]) -> list[str]:
    found = list(_on_mesos(ratios))
    if len(history) > 1:
        with suppress(Refusal):  # They have no case in common.
            found.append(_on_changes(*history[-2:]))
    return found or [_on_largest(latest)]


def doubts(latest: Latest) -> Iterator[str]:
    yardsticks = [run.yardstick_s for runs in latest.values() for run in runs if run.yardstick_s]
    if unsteady(yardsticks):
        times = f"{format_seconds(min(yardsticks))} to {format_seconds(max(yardsticks))}"
        yield (
            f"The yardstick is unsteady: the same fixed work took from {times}. The machine was probably"
            " busy, so the times and the ratios to Mesos may be far off. Measure again when it is idle."
        )
    if once := sum(len(runs) == 1 for runs in latest.values()):
        yield f"{once} of {len(latest)} cases ran only once, so their spread is unknown: save with --count 3."


def _on_mesos(ratios: list[Ratio]) -> Iterator[str]:
    if cycles := [ratio for ratio in ratios if ratio.field == "allocate_s"]:
        worst, losses = ratios[0], sum(ratio.value < 1 for ratio in ratios)
        yield (
            f"Against Mesos, one allocation cycle is {span(cycles)}. Apportion loses on {losses or 'none'} of"
            f" {len(ratios)} figures, and its weakest is {worst.field} of {worst.case.name}: {worst.verdict}."
        )


def _on_changes(old: Saved, new: Saved) -> str:
    changes = compare.changes(old, new, scaled=False)
    counts = Counter(change.verdict for change in changes)
    text = (
        f"From {old.label} to {new.label}, of {len(changes)} figures {counts['better']} got better and"
        f" {counts['WORSE']} worse by more than the noise."
    )
    if counts["one run"]:
        text += f" {counts['one run']} cannot be judged from one run."
    if worse := [change for change in changes if change.verdict == "WORSE"]:
        worst = max(worse, key=lambda change: abs(change.percent))
        text += f" The worst is {worst.field} of {worst.case}: {worst.percent:+.0f}%."
    return text


def _on_largest(latest: Latest) -> str:
    name, runs = list(latest.items())[-1]
    samples = fields.samples(runs)
    figures = (
        f"{field} {summary(field, samples[field])}" for field in samples if fields.unit_of(field) != "count"
    )
    others = f" The other {len(latest) - 1} cases are below." * (len(latest) > 1)
    return f"{name} gave {', '.join(figures) or 'only counts'}.{others}"
