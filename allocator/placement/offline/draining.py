"""Taking nodes out of a snapshot: which pods must move, and which of them need a person's eye."""

import difflib
from collections.abc import Iterator, Sequence
from functools import cache

from msgspec.structs import replace

from apportion.allocator.placement.offline.snapshot import Snapshot
from apportion.allocator.placement.placer import Placer
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pod_specs import NodeTerm, Pod, Storage, Toleration


def select_nodes(nodes: Sequence[AgentSpec], patterns: Sequence[str]) -> list[AgentSpec]:
    """Each pattern is a node's name or `KEY=VALUE`, and must match."""
    chosen: dict[str, AgentSpec] = {}
    for pattern in patterns:
        key, by_label, value = (part.strip() for part in pattern.partition("="))
        found = [node for node in nodes if (node.labels.get(key) == value if by_label else node.id == key)]
        if not found:
            hint = _label_hint(nodes, key) if by_label else _closest(key, [node.id for node in nodes])
            raise Refusal(f"--without {quote(pattern)} matches no node{hint}", "unknown")
        chosen |= {node.id: node for node in found}
    return list(chosen.values())


def _label_hint(nodes: Sequence[AgentSpec], key: str) -> str:
    if values := sorted({node.labels[key] for node in nodes if key in node.labels}):
        return f"; that label's values are {', '.join(map(quote, values[:8]))}{', ...' * (len(values) > 8)}"
    keys = sorted({each for node in nodes for each in node.labels})
    return "; none has that label" + _closest(key, keys)


def _closest(word: str, known: list[str]) -> str:
    close = [each for each in known if each.endswith(f"/{word}")] or difflib.get_close_matches(
        word[:80], known
    )
    return f"; did you mean {quote(close[0])}?" if close else ""


def goes_with_its_node(pod: Pod) -> bool:
    """Whether it is a DaemonSet's pod or a static one."""
    return pod.controller.startswith(("DaemonSet/", "Node/"))


class Drain:
    """Removes the nodes from a placer, which is an overlay on the snapshot's."""

    def __init__(self, snapshot: Snapshot, placer: Placer, nodes: Sequence[AgentSpec]) -> None:
        self._cluster, self._placer = snapshot.cluster, placer
        self.nodes = {node.id for node in nodes}
        pods: list[Pod] = [each.owner for node in nodes for each in placer.bindings_on(node.id)]
        staying = [pod for pod in pods if pod.id not in self._cluster.terminating]
        self.displaced = sorted(
            (pod for pod in staying if not goes_with_its_node(pod)), key=lambda pod: pod.id
        )
        """As they ran, each naming its node. Replicas stand together, and so share the placer's caches."""
        self.gone = len(staying) - len(self.displaced)
        """How many pods went with their node."""
        for node in nodes:
            placer.remove_node(node.id)
        self._renew_ephemeral_claims()

    def takes_along(self, pending: Pod) -> bool:
        """Whether it is a DaemonSet's pod that was meant for one of the nodes."""
        meant_for = (name for term in pending.node_affinity for each in term.fields for name in each.values)
        return goes_with_its_node(pending) and not self.nodes.isdisjoint(meant_for)

    def concerns(self) -> Iterator[tuple[str, str]]:
        """Pods' ids, each with what moving it would not settle."""
        placer = self._placer

        @cache
        def reachable(terms: tuple[NodeTerm, ...]) -> bool:
            return bool(
                placer.hosts(placer.shape(Pod("probe", node_affinity=terms, tolerations=(Toleration(),))))
            )

        for pod in self.displaced:
            if not pod.controller:
                yield pod.id, "has no controller, so nothing would start it again"
            for name in pod.claims:
                claim = placer.volumes.claims.get(f"{pod.namespace}/{name}")
                volume = claim and placer.volumes.volumes.get(claim.volume)
                if volume and volume.node_affinity and not reachable(volume.node_affinity):
                    yield (
                        pod.id,
                        f"is tied to the local volume {volume.name}, which no node that stays can reach",
                    )
            for budget in placer.state.objects.budgets_over(pod):
                if budget.allowed == 0:
                    yield pod.id, f"is under the budget {budget.name}, which allows no eviction now"

    def _renew_ephemeral_claims(self) -> None:
        ids = {f"{pod.namespace}/{name}" for pod in self.displaced for name in pod.claims}
        ids &= self._cluster.ephemeral_claims
        if old := [claim for claim in self._cluster.claims if claim.id in ids]:
            self._placer.volumes.drop((), [claim.volume for claim in old], ids)
            self._placer.add_storage(
                Storage(claims=tuple(replace(claim, volume="", node="") for claim in old))
            )
