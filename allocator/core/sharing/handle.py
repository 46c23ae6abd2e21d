"""What the stages of a pass have in common, as kube-scheduler's plugins have their handle."""

from apportion.allocator.core import Allocator
from apportion.allocator.core.sharing.backoff import Effort, Retries
from apportion.allocator.core.sharing.nodes import Nodes
from apportion.allocator.core.sharing.nominations import Nominations
from apportion.allocator.core.sharing.planning import Planner
from apportion.allocator.core.sharing.protocols import Host, Placer, Predicates
from apportion.allocator.core.sharing.queues import Queue
from apportion.allocator.core.sharing.shares import Shares


class Handle:
    """Holds the owners of the state, and has none of its own."""

    def __init__(
        self,
        allocator: Allocator,
        placer: Placer,
        host: Host,
        predicates: Predicates | None,
        preemption: bool,
    ) -> None:
        self.allocator, self.placer, self.host = allocator, placer, host
        self.effort, self.retries = Effort(), Retries()
        self.queues: dict[str, Queue] = {}
        self.nominations = Nominations(allocator, self.retries)
        self.nodes = Nodes(allocator, placer, host, self.nominations, self.effort)
        self.shares = Shares(allocator, host, self.queues, self.nominations, self.nodes, preemption)
        self.planner = Planner(placer, host, self.queues, predicates)
