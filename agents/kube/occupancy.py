"""Whether a pod may still go where it was assigned. Other schedulers go on while it waits to be bound."""

from collections import defaultdict

from apportion.agents.kube.pods import KubePod
from apportion.proto.messages.agents import AgentSpec


class Occupancy:
    """The pods on each node, and when that or the node last changed behind the daemon's back."""

    def __init__(self) -> None:
        self.changes = 0
        """Counts those changes, and serves as their clock."""
        self._pods: defaultdict[str, set[KubePod]] = defaultdict(set)
        self._altered_at: dict[str, int] = {}
        self._entered_at: dict[str, int] = {}

    def pods_on(self, node: str) -> set[KubePod]:
        return self._pods.get(node, set())

    def move(self, pod: KubePod, old: str, new: str) -> None:
        """An empty name is no node."""
        if old:
            self._pods[old].discard(pod)
            if not self._pods[old]:
                del self._pods[old]
        if new:
            self._pods[new].add(pod)

    def note_altered(self, node: str) -> None:
        self._altered_at[node] = self.changes = self.changes + 1

    def note_entered(self, node: str) -> None:
        """A pod has come or grown there without our having assigned it."""
        if node in self._altered_at:
            self._entered_at[node] = self.changes = self.changes + 1

    def forget(self, node: str) -> None:
        self._altered_at.pop(node, None)
        self._entered_at.pop(node, None)

    def still_fits(self, pod: KubePod, node: AgentSpec, known: int) -> bool:
        """`known` is how many changes the daemon had heard of. In doubt, it is to choose again."""
        if self._altered_at[node.id] > known:
            return False
        if self._entered_at.get(node.id, 0) <= known:
            return True
        specs = [each.spec for each in self._pods[node.id]]
        if pod.spec.host_ports or any(spec.anti_affinity for spec in specs):
            return False
        return (node.max_pods is None or len(specs) <= node.max_pods) and all(
            sum(spec.resources.plain.get(name, 0) for spec in specs) <= node.resources.plain.get(name, 0)
            for name in pod.spec.resources.plain
        )
