"""One question about a snapshot: nodes go, pods are placed, nodes come, and what is left is measured."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from apportion.allocator.placement.offline.capacity import Capacity, distinct_pods, measure_capacity
from apportion.allocator.placement.offline.draining import Drain, select_nodes
from apportion.allocator.placement.offline.node_pool import NodePool
from apportion.allocator.placement.offline.scaling import scale_up
from apportion.allocator.placement.offline.scheduler import Options, Outcome, Scheduler
from apportion.allocator.placement.offline.snapshot import Snapshot, Track, Use, untracked
from apportion.proto.errors import Refusal, quote
from apportion.proto.kube.manifests import Manifests, keep_policies
from apportion.proto.kube.workloads.daemon_sets import daemon_pods
from apportion.proto.messages.pod_specs import Pod


@dataclass(frozen=True)
class Question:
    wanted: Manifests = field(default_factory=Manifests)
    """New pods, and the storage and other objects that come with them."""
    without: Sequence[str] = ()
    """Names of nodes, or `KEY=VALUE`."""
    pending: bool = False
    add_nodes: Manifests | None = None
    capacity: bool = False
    """The new pods are counted, and not placed."""
    options: Options = field(default_factory=Options)
    """Here `why` may also be a name without its namespace."""


class Answer:
    """Worked out in an overlay, so one snapshot serves any number of questions."""

    def __init__(self, snapshot: Snapshot, question: Question, track: Track = untracked) -> None:
        self._snapshot, self._question, self._track = snapshot, question, track
        self.warnings: list[str] = []
        self._placer = placer = snapshot.placer.overlay()
        self.drain = Drain(snapshot, placer, select_nodes(snapshot.cluster.nodes, question.without))
        placer.add_objects(question.wanted.objects)
        placer.add_storage(placer.volumes.unknown(question.wanted.storage))
        self.concerns = list(self.drain.concerns())
        self.pool = question.add_nodes and NodePool(
            question.add_nodes, snapshot.cluster, question.wanted.daemon_sets
        )
        self.added = 0
        """The number of copies from the pool."""
        pods = self._pods_to_place()
        scheduler = self._place(pods)
        self._placer, self.explanation = scheduler.placer, scheduler.explanation
        self.outcomes = {pod.id: scheduler.outcomes[pod.id] for pod in pods}
        """In the order given, which is that of the pods that move, the pending ones, and the new ones."""
        self.capacities = self._capacities() if question.capacity else {}

    def use(self) -> tuple[Use, Use]:
        """Before and after."""
        return Use.of(self._snapshot.placer), Use.of(self._placer)

    def with_feasible(self) -> Iterator[tuple[str, Outcome, list[str]]]:
        """Each outcome with the sorted names of the nodes that the pod fitted, if those were asked for."""
        by_name = self._placer.state.nodes.rows
        names = np.array(sorted(by_name), object)
        rows = np.array([by_name[name] for name in names], np.intp)
        width = rows.max(initial=0) // 8 + 1
        for pod_id, outcome in self.outcomes.items():
            bits = np.unpackbits(np.frombuffer(outcome.feasible.ljust(width, b"\0"), np.uint8))
            yield pod_id, outcome, names[bits.view(np.bool_)[rows]].tolist()

    def _pods_to_place(self) -> list[Pod]:
        question = self._question
        new = {} if question.capacity and not question.options.why else self._new_pods()
        old = [replace(pod, node="") for pod in self.drain.displaced]
        if question.pending or (
            question.options.why and not _named(question.options.why, [*old, *new.values()])
        ):
            old += (pod for pod in self._snapshot.pending() if not self.drain.takes_along(pod))
        moved = {pod.id for pod in old}
        if twice := [pod_id for pod_id in new if pod_id in self._snapshot.running and pod_id not in moved]:
            more = f", like {len(twice) - 1:,} more" * (len(twice) > 1)
            self.warnings.append(
                f"pod {twice[0]} runs in the cluster already{more}; it is placed as a second copy"
            )
        pods = [*(pod for pod in old if pod.id not in new), *new.values()]
        return keep_policies(pods, self._placer.policies, self.warnings)

    def _new_pods(self) -> dict[str, Pod]:
        wanted, pods = self._question.wanted, dict[str, Pod]()
        nodes = (node for node in self._snapshot.cluster.nodes if node.id not in self.drain.nodes)
        for template in (*daemon_pods(wanted.daemon_sets, nodes), *wanted.pods):
            for pod in template.copies():
                if pods.setdefault(pod.id, pod) is not pod:
                    raise Refusal(f"pod {quote(pod.id)} is given twice")
        return pods

    def _place(self, pods: list[Pod]) -> Scheduler:
        options = self._question.options
        if options.why:
            options = options._replace(why=self._id_of(options.why, pods))
        running = (each for each in self._snapshot.running.values() if each.node not in self.drain.nodes)
        scheduler = Scheduler(self._placer, running, options)
        for pod in pods:
            self._placer.submitted(self._placer.shape(pod))
        if self.pool:
            scheduler, self.added = scale_up(scheduler, self.pool, pods, self._track)
        else:
            scheduler.place(pods, self._track)
        self.warnings += scheduler.warnings
        return scheduler

    def _id_of(self, name: str, pods: list[Pod]) -> str:
        named = _named(name, pods)
        if len(named) == 1:
            return named[0]
        if named:
            problem = f"say which, as in {quote(named[0])}"
        elif running := _named(name, [each.owner for each in self._snapshot.running.values()]):
            problem = f"it runs on {self._snapshot.running[running[0]].node}; --without would place it again"
        else:
            problem = "there is no such pod to place"
        raise Refusal(f"--why {quote(name)}: {problem}", "unknown")

    def _capacities(self) -> dict[str, Capacity]:
        wanted = self._question.wanted
        pods = distinct_pods([*wanted.pods, *wanted.daemon_sets])
        pods = keep_policies(pods, self._placer.policies, self.warnings)
        claims = {claim.id: claim for claim in wanted.template_claims}
        return {pod.id: measure_capacity(self._placer, pod, claims, self._track) for pod in pods}


def _named(name: str, pods: list[Pod]) -> list[str]:
    return [pod.id for pod in pods if name in (pod.id, pod.name)]
