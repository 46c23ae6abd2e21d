"""What `apportion place` prints."""

import sys
from collections.abc import Iterator

import msgspec

from apportion.allocator.cli.common.output import amount, counted, percent, print_json, print_table, say, warn
from apportion.allocator.cli.common.why_pod import print_explanation
from apportion.allocator.placement.offline.capacity import Capacity
from apportion.allocator.placement.offline.scheduler import Outcome
from apportion.allocator.placement.offline.snapshot import Use
from apportion.allocator.placement.offline.what_if import Answer, Question
from apportion.proto.errors import printable
from apportion.proto.resources.amounts import to_value

_MOST_NAMED = 8
_RESOURCES_SHOWN = ("cpus", "mem", "gpus")


def print_answer(question: Question, answer: Answer, as_json: bool, summary: bool) -> None:
    """With JSON, what its shape has no room for goes to standard error."""
    if answer.explanation:
        print_explanation(answer.explanation, as_json)
    elif as_json:
        if question.capacity:
            print_json({pod_id: _capacity_as_json(each) for pod_id, each in answer.capacities.items()})
        else:
            _print_outcomes_as_json(answer, question.options.preempt)
        warn(*(f"pod {pod_id} {concern}" for pod_id, concern in answer.concerns))
        for line in _changes(question, answer) if summary else ():
            say(line)
    else:
        sections = [
            (answer.outcomes or not (summary or question.capacity), _print_outcomes),
            (answer.capacities, _print_capacities),
            (summary, _print_summary),
        ]
        for index, section in enumerate(section for wanted, section in sections if wanted):
            print(end="\n" * bool(index))
            section(question, answer)


def _print_outcomes_as_json(answer: Answer, with_victims: bool) -> None:
    """A pod at a time, each on one line: the lists of feasible nodes may come to a gigabyte."""
    out, encode = sys.stdout.buffer, msgspec.json.Encoder().encode
    out.write(b"{")
    for index, (pod_id, outcome, feasible) in enumerate(answer.with_feasible()):
        fields: dict[str, object] = {"node": outcome.node, "feasible": feasible, "message": outcome.message}
        if outcome.gpus:
            fields["gpus"] = outcome.gpus
        if with_victims:
            fields["victims"] = outcome.victims
        text = msgspec.json.format(encode(fields), indent=0)
        out.write(b"%s\n  %s: %s" % (b"," * bool(index), encode(pod_id), text))
    out.write(b"\n}\n")
    out.flush()


def _capacity_as_json(found: Capacity) -> dict[str, object]:
    first = next(iter(found.limits), None)
    return {"capacity": found.copies, "runs_out": first, "limits": found.limits, "nodes": found.nodes}


def _print_outcomes(_: Question, answer: Answer) -> None:
    remarks = {pod.id: [f"from {pod.node}"] for pod in answer.drain.displaced}
    for pod_id, concern in answer.concerns:
        remarks[pod_id].append(concern)
    rows = (
        (pod_id, outcome.node or "-", "; ".join([*remarks.get(pod_id, ()), *_remarks(outcome, feasible)]))
        for pod_id, outcome, feasible in answer.with_feasible()
    )
    print_table(("pod", "node", "remark"), rows)


def _remarks(outcome: Outcome, feasible: list[str]) -> Iterator[str]:
    if outcome.message:
        yield outcome.message
        return
    if outcome.gpus:
        yield f"gpu {','.join(map(str, outcome.gpus))}"
    if outcome.victims:
        yield f"evicts {_some(list(outcome.victims))}"
    if feasible:
        yield f"fits {_some(feasible)}"


def _print_capacities(_: Question, answer: Answer) -> None:
    rows = (
        (
            pod_id,
            "no limit" if found.copies is None else f"{found.copies:,}",
            "; ".join(f"{reason} ({counted(nodes, 'node')})" for reason, nodes in found.limits.items()),
        )
        for pod_id, found in answer.capacities.items()
    )
    print_table(("pod", "more fit", "what runs out first"), rows, right=["more fit"])


def _print_summary(question: Question, answer: Answer) -> None:
    for line in _changes(question, answer):
        print(printable(f"{line[0].upper()}{line[1:]}."))
    before, after = answer.use()
    if not question.options.each:
        names = [name for name in _RESOURCES_SHOWN if name in before.capacity or name in after.capacity]
        print()
        rows = ([title, *_use(use, names)] for title, use in (("before", before), ("after", after)))
        print_table(("use", "nodes", "pods", *names), rows, right=["nodes", "pods"])


def _changes(question: Question, answer: Answer) -> Iterator[str]:
    outcomes, drain = answer.outcomes, answer.drain
    if drain.nodes:
        moved = sum(outcomes[pod.id].node is not None for pod in drain.displaced)
        gone = f"; {counted(drain.gone, 'DaemonSet or static pod')} went too" * bool(drain.gone)
        nodes, pods = counted(len(drain.nodes), "node"), counted(len(drain.displaced), "pod")
        yield f"without {nodes}, {moved:,} of {pods} moved{gone}"
    if concerned := list(dict.fromkeys(pod_id for pod_id, _ in answer.concerns)):
        yield f"look at {counted(len(concerned), 'pod')} first: {_some(concerned)}"
    if pool := answer.pool:
        names = [pool.node(index).id for index in range(answer.added)]
        yield f"added {counted(answer.added, 'node')} like {pool.template.id}" + f": {_some(names)}" * bool(
            names
        )
    if victims := list(dict.fromkeys(each for outcome in outcomes.values() for each in outcome.victims)):
        yield f"evicted {counted(len(victims), 'pod')}: {_some(victims)}"
    left = [pod_id for pod_id, outcome in outcomes.items() if outcome.node is None]
    if outcomes:
        placed = f"placed {len(outcomes) - len(left):,} of {counted(len(outcomes), 'pod')}"
        yield placed + (f"; left without a node: {_some(left)}" if left else "; none is left without a node")
    else:
        yield "no pod is pending" if question.pending else "no pod needs a node"


def _use(use: Use, names: list[str]) -> Iterator[str]:
    yield f"{use.nodes:,}"
    yield f"{use.pods:,}"
    for name in names:
        used, total = use.requested.get(name, 0), use.capacity.get(name, 0)
        shown = (amount(name, to_value(name, units)) for units in (used, total))
        yield f"{' of '.join(shown)} ({percent(used / total)})" if total else "-"


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
    return ", ".join(names[:_MOST_NAMED]) + more
