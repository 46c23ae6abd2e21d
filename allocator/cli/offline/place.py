"""`apportion place`."""

import gc
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from rich.console import Console
from rich.progress import Progress

from apportion.allocator.cli.common.manifests import list_files, read_files
from apportion.allocator.cli.common.options import Flag, Repeatable
from apportion.allocator.cli.common.output import JsonFlag, warn
from apportion.allocator.cli.offline.place_report import print_answer
from apportion.allocator.placement import POLICIES, Placer, Policy
from apportion.allocator.placement.offline.scheduler import Options
from apportion.allocator.placement.offline.snapshot import Snapshot, Track
from apportion.allocator.placement.offline.what_if import Answer, Question
from apportion.allocator.plugins import load_policy
from apportion.proto.errors import Refusal, printable
from apportion.proto.kube import Manifests

_MOST_WARNINGS = 50


def place(
    *pods: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    cluster: Annotated[list[Path], Parameter(negative="", allow_leading_hyphen=True)],
    without: Repeatable = (),
    add_nodes: Annotated[Path | None, Parameter(allow_leading_hyphen=True)] = None,
    capacity: Flag = False,
    pending: Flag = False,
    preempt: Flag = False,
    check: Flag = False,
    each: Flag = False,
    policy: str = "default",
    why: str | None = None,
    json: JsonFlag = False,
) -> None:
    """Place pods on a dump of a Kubernetes cluster, and ask "what if?". The options combine.

    Args:
        pods: YAML or JSON files of pods and workloads, or folders of them. `-` is standard input.
        cluster: Nodes, running pods, storage and the like, as `kubectl get` prints them. Repeatable.
        without: Lose this node, or those with `KEY=VALUE`, and place their pods again. Repeatable.
        add_nodes: Add the fewest copies of the node in this file that hold the pods which find no place.
        capacity: Count how many more of each pod fit, and say what runs out first.
        pending: Also place the dump's own pending pods.
        preempt: Let pods evict running pods of lower priority.
        check: Exit with 1 if any pod has no node.
        each: Judge every pod alone, and not after those before it.
        policy: `default`, `fair`, `pack`, `best-fit`, `defrag`, `random`, or your own as `file.py:name`.
        why: Explain this pod instead: every node by reason, and each plugin's score of the best.
    """
    if capacity and not pods:
        raise Refusal(
            "--capacity needs the pod to count, as in `apportion place --cluster dump.json pod.yaml`"
        )
    default = load_policy(policy)
    with _progress_bar() as bar, _blaming(default):
        with _without_collections():
            wanted, dump, new_node = _read(pods, cluster, add_nodes, bar)
            snapshot = Snapshot(Placer(default.name, [default]), dump, _tracker(bar))
        options = Options(each, preempt, feasible=json or each, why=why or "")
        question = Question(wanted, without, pending, new_node, capacity, options)
        answer = Answer(snapshot, question, _tracker(bar))
    _warn_of(
        [*dump.warnings, *snapshot.warnings, *wanted.warnings, *answer.warnings, *_slips(question, answer)]
    )
    print_answer(question, answer, json, summary=bool(without or new_node or pending or preempt or not pods))
    if check:
        _check(answer)


def _read(
    pods: Sequence[Path], cluster: Sequence[Path], add_nodes: Path | None, bar: Progress
) -> tuple[Manifests, Manifests, Manifests | None]:
    # Asking for every size also finds a misspelt name before the long wait.
    files = list_files([*cluster, *pods, *filter(None, [add_nodes])])
    task = bar.add_task(
        "Reading", total=sum(file.stat().st_size for file in files if str(file) != "-") or None
    )
    dump = read_files(cluster, snapshot=True, progress=lambda size: bar.advance(task, size))
    if not (dump.nodes or add_nodes):
        warn(*dump.warnings[:3])
        raise Refusal(f"{cluster[0]}: there is no Node in it")
    wanted = read_files(pods, dump.context, progress=lambda size: bar.advance(task, size))
    new_node = read_files([add_nodes], dump.context, snapshot=True) if add_nodes else None
    dump.warnings += new_node.warnings if new_node else ()
    bar.remove_task(task)
    return wanted, dump, new_node


@contextmanager
def _without_collections() -> Iterator[None]:
    """A dump is millions of objects that stay in use, which the collector would visit again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _progress_bar() -> Progress:
    return Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())


def _tracker(bar: Progress) -> Track:
    def track(items: Sequence[object], title: str) -> Iterator[object]:
        task = bar.add_task(title, total=len(items))
        try:
            for index, item in enumerate(items):
                if index % 64 == 0:
                    bar.update(task, completed=index)
                yield item
        finally:
            bar.remove_task(task)

    return track


@contextmanager
def _blaming(policy: Policy) -> Iterator[None]:
    """Turn an error under a user's own policy into a message that says where it was raised."""
    try:
        yield
    except Exception as error:
        if isinstance(error, Refusal | OSError) or policy in POLICIES.values():
            raise
        frames = traceback.extract_tb(error.__traceback__)
        own = [each for each in frames if each.name in ("check", "score", "key", "device", "objection")]
        where = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
        raise Refusal(
            printable(f"the policy {policy.name} failed: {type(error).__name__}: {error}{where}")
        ) from None


def _slips(question: Question, answer: Answer) -> Iterator[str]:
    if question.wanted.nodes:
        yield "nodes count only in the file given with --cluster or --add-nodes"
    if not (answer.outcomes or answer.capacities or question.without or question.pending):
        yield "there is no pod to place: name a file of pods, or use --pending or --without"


def _warn_of(warnings: list[str]) -> None:
    warn(*warnings[:_MOST_WARNINGS])
    if len(warnings) > _MOST_WARNINGS:
        warn(f"and {len(warnings) - _MOST_WARNINGS:,} more")


def _check(answer: Answer) -> None:
    left = [pod_id for pod_id, outcome in answer.outcomes.items() if outcome.node is None]
    left += [pod_id for pod_id, found in answer.capacities.items() if found.copies == 0]
    if left:
        others = f" and {len(left) - 1:,} more have" if len(left) > 1 else " has"
        raise Refusal(printable(f"--check: {left[0]}{others} no node"))
