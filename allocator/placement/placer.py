"""The one entrance: keep a picture of the cluster, choose nodes, and bind pods to them."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from apportion.allocator.placement import explaining, gangs
from apportion.allocator.placement.bindings import Binding, occupy, vacate
from apportion.allocator.placement.news import News
from apportion.allocator.placement.pieces import Score
from apportion.allocator.placement.policies import POLICIES, Policy
from apportion.allocator.placement.search import MOST_CACHED, Searches
from apportion.allocator.placement.shapes import Shape, shape_key
from apportion.allocator.placement.state import State
from apportion.allocator.placement.state.node import Node
from apportion.allocator.placement.waking import Prospects
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pods import Pod, PodExplanation, Storage
from apportion.proto.resources import Resources
from apportion.proto.resources.amounts import DEVICE


class Placer:
    def __init__(self, policy: str = "default", policies: Iterable[Policy] = ()) -> None:
        """`policy` is for the pods that name none. `policies` are added to the built-in ones."""
        self.policies = {**POLICIES, **{each.name: each for each in policies}}
        self.policy = self._policy(policy).name
        self.state = State()
        self.volumes = self.state.volumes
        self._nodes = self.state.nodes
        self._searches = Searches(self.state)
        self._shapes: dict[Hashable, Shape] = {}
        self._news = News()
        observing = (kind for each in self.policies.values() for kind in each.scores)
        self._observers = [
            self._searches.piece(kind)
            for kind in dict.fromkeys(observing)
            if kind.submitted is not Score.submitted
        ]

    def add_node(self, spec: AgentSpec, active: bool = True) -> None:
        """Also changes a known one."""
        node = self._nodes.put(spec, active)
        self._news.nodes_changed = True
        self._news.roomier[node] = None

    def remove_node(self, name: str) -> None:
        """Release its pods first."""
        node = self._nodes.by_name[name]
        self._nodes.remove(node)
        self._news.nodes_changed = True
        self._news.roomier.pop(node, None)

    def set_free(self, name: str, free: Resources, quietly: bool = False) -> None:
        """For a caller whose nodes also serve others. A change made `quietly` is no news."""
        node = self._nodes.by_name[name]
        ports_changed = node.offerable_ports.edges != () and node.note_ports(free)
        if not ports_changed and free.plain == node.free:
            return
        before, plain = node.free, free.plain
        node.free = {name: min(plain.get(name, 0), most) for name, most in node.capacity.items()}
        if ports_changed:
            self._nodes.note_ports(node)
        elif node.free == before:
            return
        if not quietly and (ports_changed or any(units > before[name] for name, units in node.free.items())):
            self._news.roomier[node] = None
        self._nodes.refresh(node)

    def add_storage(self, storage: Storage, bind: bool = True) -> None:
        """Without `bind` it is a snapshot, in which unbound claims stay unbound until a pod comes."""
        self.volumes.add(storage, bind)
        self._news.storage_changed = True

    def shape(self, pod: Pod, policy: str = "") -> Shape:
        """What the other methods take in place of a pod. `policy` applies if the pod names none."""
        policy = pod.policy or policy or self.policy
        key = shape_key(pod, policy)
        shape = self._shapes.get(key)
        if shape is None:
            if len(self._shapes) > MOST_CACHED:
                self._shapes = {}
            shape = Shape(pod, policy)
            shape.search = self._searches.make(shape, self._policy(policy))
            self._shapes[key] = shape
        return shape

    def submitted(self, shape: Shape, count: int = 1) -> None:
        """Tell the scores that learn the workload's mix."""
        for observer in self._observers:
            observer.submitted(shape, count)

    def best(self, shape: Shape) -> str | None:
        node = shape.search.best()
        return None if node is None else node.name

    def ranked(self, shape: Shape) -> list[str]:
        """Every node that fits, best first."""
        return [node.name for node in shape.search.ranked()]

    def fits(self, shape: Shape, node: str) -> bool:
        return shape.search.allows(self._nodes.by_name[node])

    def place(self, shape: Shape) -> Binding | None:
        node = shape.search.best()
        return None if node is None else self._bind(shape, node)

    def place_gang(
        self, shapes: Sequence[Shape], choose: Callable[[int], str | None] | None = None
    ) -> list[Binding] | None:
        """All or none. `choose` names the node for a member, by its index, in place of `best`."""
        bindings: dict[int, Binding] = {}

        def bind(index: int) -> bool:
            name = choose(index) if choose else self.best(shapes[index])
            if name is not None:
                bindings[index] = self.bind(shapes[index], name)
            return name is not None

        earlier, self._news.arrived = self._news.arrived, set()
        try:
            placed = gangs.may_fit(self._nodes, shapes) and gangs.bind_all(shapes, bind)
            return [bindings[index] for index in range(len(shapes))] if placed else None
        finally:
            if len(bindings) < len(shapes):
                self.undo(bindings.values())
            else:
                earlier |= self._news.arrived
            self._news.arrived = earlier

    def bind(
        self, shape: Shape, node: str, gpus: tuple[int, ...] | None = None, terminating: bool = False
    ) -> Binding:
        """Put a pod on a node without asking whether it fits."""
        return self._bind(shape, self._nodes.by_name[node], gpus, terminating)

    def terminate(self, binding: Binding) -> None:
        """The pod is being deleted. It holds what it held, but no longer counts in topology spread."""
        self._news.left.add(binding.group)
        vacate(self.state, binding)
        binding.terminating = True
        occupy(self.state, binding)

    def release(self, binding: Binding) -> None:
        """The pod has gone. Its claims stay bound."""
        vacate(self.state, binding)
        news = self._news
        news.roomier[binding.host] = None
        news.left.add(binding.group)
        if binding.shape.claims:
            news.storage_changed = True

    def undo(self, bindings: Iterable[Binding]) -> None:
        """Take back the latest bindings, given in the order made, as if they had never been."""
        for binding in reversed(list(bindings)):
            vacate(self.state, binding)
            if binding.plan:
                self.volumes.unbind(binding.plan)

    def withheld(self, node: str) -> Resources:
        return self._nodes.by_name[node].withheld()

    def prospects(self) -> Prospects | None:
        """What has happened since this was last asked."""
        if not self._news:
            return None
        news, self._news = self._news, News()
        return Prospects(self._nodes, news)

    def depends_on_others(self, shape: Shape) -> bool:
        """Whether it may fit after a change that frees nothing, going by its searches so far."""
        return bool(shape.search.obstacles)

    def explain(
        self, shape: Shape, binding: Binding | None = None, vetoes: Mapping[str, str] | None = None
    ) -> PodExplanation:
        """A pod that has a `binding` is lifted off its node while it is judged."""
        filters, scores = self._searches.pieces(self.policies[shape.policy])
        if binding:
            vacate(self.state, binding)
        try:
            refused = explaining.rejections(self._nodes, shape, filters, vetoes or {})
            best = explaining.best_scores(shape, scores, binding.host if binding else None, vetoes or {})
        finally:
            if binding:
                occupy(self.state, binding)
        nodes = len(self._nodes.by_name)
        return PodExplanation(
            shape.spec.id,
            "bound" if binding else "pending",
            shape.policy,
            binding.node if binding else None,
            nodes,
            nodes - sum(each.nodes for each in refused),
            refused,
            best,
            explaining.summary(nodes, refused),
        )

    def _bind(
        self, shape: Shape, node: Node, gpus: tuple[int, ...] | None = None, terminating: bool = False
    ) -> Binding:
        if gpus is None:
            gpus = self._choose_devices(shape, node) if shape.gpus else ()
        binding = Binding(shape, node, gpus, terminating)
        if shape.claims and (plan := self.volumes.plan(shape.claims, node)):
            self.volumes.bind(plan, node)
            binding.plan = plan
        occupy(self.state, binding)
        self._news.arrived.add(binding.group)
        return binding

    def _choose_devices(self, shape: Shape, node: Node) -> tuple[int, ...]:
        for kind in self.policies[shape.policy].scores if shape.gpus < DEVICE else ():
            device = self._searches.piece(kind).device(shape, node)
            if device is not None and device >= 0 and node.devices()[device] >= shape.gpus:
                return (device,)
        return node.choose_devices(shape.gpus)

    def _policy(self, name: str) -> Policy:
        if name not in self.policies:
            raise Refusal(
                f"there is no policy {quote(name)}; there are {', '.join(self.policies)}", "unknown"
            )
        return self.policies[name]
