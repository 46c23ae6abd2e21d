"""`apportion place`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from apportion.allocator.cli.manifests import read_files
from apportion.allocator.cli.output import JsonFlag, print_json, print_table, warn
from apportion.allocator.cli.why_pod import print_explanation
from apportion.allocator.placement import Placer
from apportion.allocator.placement.offline import Outcome, explain_turn, load_cluster, place_pods
from apportion.allocator.plugins import load_policy
from apportion.proto.errors import Refusal
from apportion.proto.kube import Manifests

_MOST_NAMED = 8


def place(
    *pods: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    cluster: Annotated[list[Path], Parameter(negative="", allow_leading_hyphen=True)],
    each: Annotated[bool, Parameter(negative="", show_default=False)] = False,
    policy: str = "default",
    why: str | None = None,
    json: JsonFlag = False,
) -> None:
    """Place pods on a cluster described by Kubernetes manifests, and print where they went.

    Args:
        pods: YAML or JSON files of pods, Deployments, StatefulSets or Jobs. `-` is standard input.
        cluster: Nodes, running pods, storage classes, volumes and claims, as `kubectl get` prints them.
        each: Judge every pod alone, and not after those before it.
        policy: `default`, `fair`, `pack`, `best-fit`, `defrag`, `random`, or your own as `file.py:name`.
        why: Explain this pod instead: every node by reason, and the scores of the best.
    """
    if not pods:
        raise Refusal(
            "name at least one file of pods, as in `apportion place --cluster nodes.yaml pods.yaml`"
        )
    default = load_policy(policy)
    placer = Placer(default.name, [default])
    snapshot = read_files(cluster, snapshot=True)
    wanted = read_files(pods, snapshot.context)
    if not snapshot.nodes:
        warn(*snapshot.warnings[:3])
        raise Refusal(f"{cluster[0]}: there is no Node in it")
    snapshot.pods = [pod for pod in snapshot.pods if pod.node]
    wanted.keep_policies(placer.policies)
    warn(*snapshot.warnings, *load_cluster(placer, snapshot), *wanted.warnings, *_slips(snapshot, wanted))
    placer.add_storage(placer.volumes.unknown(wanted.storage))
    if why is not None:
        print_explanation(explain_turn(placer, wanted.pods, each, why), json)
        return
    outcomes = place_pods(placer, wanted.pods, each, feasible=json or each)
    if json:
        print_json({pod_id: _as_json(outcome) for pod_id, outcome in outcomes.items()})
    else:
        rows = ((pod_id, outcome.node or "-", _remark(outcome)) for pod_id, outcome in outcomes.items())
        print_table(("pod", "node", "remark"), rows)


def _slips(snapshot: Manifests, wanted: Manifests) -> Iterator[str]:
    if wanted.nodes:
        yield "nodes count only in the file given with --cluster"
    if not wanted.pods:
        yield "there is no pod to place"
    running = {pod.id for pod in snapshot.pods}
    if twice := [pod_id for pod in wanted.pods for pod_id in pod.ids() if pod_id in running]:
        more = f", like {len(twice) - 1:,} more" * (len(twice) > 1)
        yield f"pod {twice[0]} runs in the cluster already{more}; it is placed as a second copy"


def _as_json(outcome: Outcome) -> dict[str, object]:
    devices = {"gpus": outcome.gpus} if outcome.gpus else {}
    return {"node": outcome.node, "feasible": sorted(outcome.feasible), "message": outcome.message, **devices}


def _remark(outcome: Outcome) -> str:
    if outcome.message:
        return outcome.message
    remarks = [f"gpu {','.join(map(str, outcome.gpus))}"] if outcome.gpus else []
    if names := outcome.feasible:
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        remarks.append(f"fits {', '.join(names[:_MOST_NAMED])}{more}")
    return "; ".join(remarks)
