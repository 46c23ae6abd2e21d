"""Before and after."""

import math
from statistics import median
from typing import Literal, NamedTuple

from apportion.bench.cases.meter import format_seconds
from apportion.bench.runs import fields
from apportion.bench.runs.noise import ALPHA, Evidence, summary, unsteady, weigh
from apportion.bench.runs.saved import Saved
from apportion.bench.tables import Table, markdown_text
from apportion.proto.errors import Refusal


class Change(NamedTuple):
    case: str
    field: str
    old: list[float]
    new: list[float]
    evidence: Evidence

    @property
    def percent(self) -> float:
        old, new = median(self.old), median(self.new)
        return 100 * (new / old - 1) if old else math.inf if new else 0.0

    @property
    def judged(self) -> bool:
        return min(len(self.old), len(self.new)) > 1

    @property
    def verdict(self) -> Literal["better", "WORSE", "noise", "one run", "other work"]:
        unit = fields.unit_of(self.field)
        if unit == "count":
            return "other work"
        if not (self.evidence.stands_out and self.percent):
            return "noise" if self.judged else "one run"
        return "better" if (self.percent > 0) == (unit == "rate") else "WORSE"


def changes(old: Saved, new: Saved, *, scaled: bool) -> list[Change]:
    """Every figure that both have, but for counts that agree."""
    found = []
    yardstick_s = old.yardstick_s if scaled else None
    for case in filter(new.cases.__contains__, old.cases):
        before, after = (fields.samples(each.cases[case], yardstick_s=yardstick_s) for each in (old, new))
        for field in filter(after.__contains__, before):
            change = Change(case, field, before[field], after[field], weigh(before[field], after[field]))
            if fields.unit_of(field) != "count" or change.percent:
                found.append(change)
    if not found:
        raise Refusal("the two files have no case in common")
    return found


def regressions(found: list[Change], threshold_percent: float) -> list[Change]:
    if not all(change.judged for change in found):
        raise Refusal("one run cannot tell a regression from noise: save both with --count 3 or more")
    return [each for each in found if each.verdict == "WORSE" and abs(each.percent) > threshold_percent]


def describe(old: Saved, new: Saved, found: list[Change], *, scaled: bool) -> str:
    """As Markdown that also reads well in a terminal."""
    rows, last_case = [], ""
    for change in found:
        p = change.evidence.p
        verdict = change.verdict if p is None else f"{change.verdict} (p={p:.3f})"
        before, after = summary(change.field, change.old), summary(change.field, change.new)
        case = change.case if change.case != last_case else ""
        rows.append([case, change.field, before, after, f"{change.percent:+.1f}%", verdict])
        last_case = change.case
    table = Table(["Case", "Figure", old.label, new.label, "Change", "Verdict"], rows)
    return "\n".join([table.markdown(), "", *map(markdown_text, _notes(old, new, found, scaled))])


def _notes(old: Saved, new: Saved, found: list[Change], scaled: bool) -> list[str]:
    counts = [min(len(change.old) for change in found), min(len(change.new) for change in found)]
    notes = [f"Medians of {counts[0]} and {counts[1]} runs, ± half their range."]
    if all(change.evidence.p is not None for change in found):
        notes.append(f"A change stands out from the noise where the Mann-Whitney test gives p below {ALPHA}.")
    else:
        notes.append("These are too few for a test of significance: save with --count 5 or more.")
    if old.yardstick_s and new.yardstick_s:
        times = f"{format_seconds(old.yardstick_s)} and {format_seconds(new.yardstick_s)}"
        notes.append(f"The yardstick took {times}{', and the times are scaled by it' * scaled}.")
    for one, other in ((old, new), (new, old)):
        if unsteady([run.yardstick_s for runs in one.cases.values() for run in runs if run.yardstick_s]):
            notes.append(f"The yardstick was unsteady in {one.label}: the machine was probably busy.")
        if alone := [case for case in one.cases if case not in other.cases]:
            notes.append(f"Only in {one.label}: {', '.join(alone)}.")
    return notes
