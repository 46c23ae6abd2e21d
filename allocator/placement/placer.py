"""The one entrance: keep a picture of the cluster, answer questions about it, and bind pods to nodes."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import ref

from apportion.allocator.placement.bindings import Binding, Plan
from apportion.allocator.placement.events import ClusterEvents
from apportion.allocator.placement.hints import QueueingHints
from apportion.allocator.placement.plugins import Score
from apportion.allocator.placement.policies import POLICIES, Policy
from apportion.allocator.placement.questions import Questions
from apportion.allocator.placement.shapes import Shape, shape_key
from apportion.allocator.placement.state.cluster import State
from apportion.allocator.placement.view import MOST_CACHED, View
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pod_specs import ClusterObjects, Pod, Storage
from apportion.proto.resources import Resources

_FEW_SHAPES = 256


class Placer(Questions):
    """Its questions are in `Questions`. The methods here change the picture."""

    _events: ClusterEvents

    def __init__(self, policy: str = "default", policies: Iterable[Policy] = ()) -> None:
        """`policy` is for the pods that name none. `policies` are added to the built-in ones."""
        self.policies = {**POLICIES, **{each.name: each for each in policies}}
        self.policy = self._known(policy)
        self._shapes: dict[Hashable, Shape] = {}
        self._sweep_at = _FEW_SHAPES
        self._look_at(View(State.new(), self.policies))
        kinds = dict.fromkeys(kind for each in self.policies.values() for kind in each.scores)
        self._observers = [self._view.plugin(kind) for kind in kinds if kind.submitted is not Score.submitted]

    def overlay(self) -> "Placer":
        """A placer for "what if?", whose changes leave this one alone. It holds until this one changes."""
        return self._twin(self._view.overlay())

    def emptied(self) -> "Placer":
        """An overlay with nothing on any node."""
        return self._twin(self._view.emptied())

    def add_node(self, spec: AgentSpec, active: bool = True) -> None:
        """Also changes a known one."""
        self._view.specs_changed()
        self._events.roomier.add(self._nodes.put(spec, active).row)
        self._events.specs_changed = True

    def remove_node(self, name: str) -> None:
        """Its pods are released."""
        for binding in self.bindings_on(name):
            self.release(binding)
        self._view.specs_changed()
        self._nodes.remove(name)
        self._events.specs_changed = True

    def set_free(self, name: str, free: Resources) -> None:
        """For a caller whose nodes also serve others."""
        row = self._nodes.rows[name]
        if self._nodes.set_free(row, free):
            self._events.roomier.add(row)

    def add_free(self, name: str, amounts: Mapping[str, int]) -> None:
        """Units that others give back on a node or, if negative, take."""
        row = self._nodes.rows[name]
        self._nodes.add_free(row, amounts)
        self._events.roomier.add(row)

    @contextmanager
    def lending(self, room: Mapping[str, Mapping[str, int]]) -> Iterator[None]:
        """For questions only: these nodes have more free meanwhile. It spares an overlay of all nodes."""
        nodes = [self._nodes.edit(self._nodes.rows[name]) for name in room]
        before = [node.free for node in nodes]
        for node in nodes:
            self._nodes.add_free(node.row, room[node.name])
        try:
            yield
        finally:
            for node, free in zip(nodes, before, strict=True):
                node.free = free
                self._nodes.refresh(node)

    def add_storage(self, storage: Storage, bind: bool = True) -> None:
        """Without `bind` it is a snapshot, in which unbound claims stay unbound until a pod comes."""
        self.volumes.add(storage, bind)
        self._events.storage_changed = True

    def add_objects(self, objects: ClusterObjects) -> None:
        self.state.objects.add(objects)
        if objects.namespaces:
            self._namespaces_changed()

    def remove_objects(
        self, namespaces: Sequence[str] = (), services: Sequence[str] = (), budgets: Sequence[str] = ()
    ) -> None:
        """Services and budgets go by `namespace/name`."""
        self.state.objects.remove(namespaces, services, budgets)
        if namespaces:
            self._namespaces_changed()

    def shape(self, pod: Pod, policy: str = "") -> Shape:
        """What the other methods take in place of a pod. `policy` applies if the pod names none."""
        policy = pod.policy or policy or self.policy
        key = shape_key(pod, policy)
        shape = self._shapes.get(key)
        if shape is None:
            if len(self._shapes) >= self._sweep_at:
                self._sweep()
            shape = self._shapes[key] = Shape(pod, self._known(policy))
        return shape

    def submitted(self, shape: Shape, count: int = 1) -> None:
        """Tell the scores that learn the workload's mix."""
        for observer in self._observers:
            observer.submitted(shape, count)

    def place(self, shape: Shape, started: float = 0.0, owner: Any = None) -> Binding | None:
        """Bind a pod to its best node."""
        bindings = self.place_many(shape, 1, started)
        if not bindings:
            return None
        bindings[0].owner = owner
        return bindings[0]

    def place_many(self, shape: Shape, count: int, started: float = 0.0) -> list[Binding]:
        """Like `place`, again and again, until one does not fit."""
        bindings = self._view.place(shape, count, started)
        if bindings:
            self._events.arrived.add(shape.traits)
        return bindings

    def place_gang(self, shapes: Sequence[Shape]) -> list[Binding] | None:
        """Bind all or none, and return the bindings in the order of the shapes."""
        plan = self.plan(shapes)
        if plan is None:
            return None
        by_member = dict(zip((each.member for each in plan.assignments), self.commit(plan), strict=True))
        return [by_member[member] for member in range(len(shapes))]

    def commit(self, plan: Plan, started: float = 0.0) -> list[Binding]:
        """Bind a plan's pods, in its order. Releasing its victims first is up to the caller."""
        if plan.victims:
            self.count_evictions(plan.victims)
        return [self.bind(shape, node, gpus, False, started) for _, shape, node, gpus in plan.assignments]

    def count_evictions(self, victims: Iterable[Binding]) -> None:
        """Use up what their disruption budgets allow. `commit` does this for a plan's victims."""
        for victim in victims:
            self.state.objects.count_eviction(victim.shape.spec)

    def bind(
        self,
        shape: Shape,
        node: str,
        gpus: tuple[int, ...] | None = None,
        terminating: bool = False,
        started: float = 0.0,
        owner: Any = None,
    ) -> Binding:
        """Put a pod on a node without asking whether it fits."""
        binding = self._view.bind(shape, self._nodes.named(node), gpus, started, owner)
        self._events.arrived.add(shape.traits)
        if terminating:
            self.terminate(binding)
        return binding

    def terminate(self, binding: Binding) -> None:
        """The pod is being deleted. It holds what it held, but no longer counts in topology spread."""
        traits = self.state.vacate(binding)
        self.state.occupy(binding, traits._replace(terminating=True))
        self._events.left.add(traits)

    def release(self, binding: Binding, unbind: bool = False) -> None:
        """The pod has gone. The claims that were bound for it stay bound, but for `unbind`."""
        events = self._events
        events.left.add(self.state.vacate(binding))
        events.roomier.add(binding.row)
        if binding.shape.claims:
            events.storage_changed = True
            if unbind:
                self.volumes.unbind(binding.matches)

    def queueing_hints(self) -> QueueingHints | None:
        """For what has happened since this was last asked."""
        if not self._events:
            return None
        events, self._events = self._events, ClusterEvents()
        return QueueingHints(self._view, events)

    def _sweep(self) -> None:
        """Forget the shapes that no caller and no binding holds, or all of them if there are very many."""
        known = self._shapes if len(self._shapes) < MOST_CACHED else {}
        weak = [(key, ref(shape)) for key, shape in known.items()]
        self._shapes.clear()
        self._view.forget_searches()
        self._hosts = {}
        self._shapes.update([(key, shape) for key, each in weak if (shape := each()) is not None])
        self._sweep_at = min(max(_FEW_SHAPES, 2 * len(self._shapes)), MOST_CACHED)

    def _look_at(self, view: View) -> None:
        Questions.__init__(self, view)
        self.state, self.volumes = view.state, view.state.volumes
        self._events = ClusterEvents()

    def _twin(self, view: View) -> "Placer":
        twin = Placer.__new__(Placer)
        vars(twin).update(vars(self))
        twin._look_at(view)
        return twin

    def _namespaces_changed(self) -> None:
        self.state.pods.namespaces_changed()
        self._events.specs_changed = True

    def _known(self, policy: str) -> str:
        if policy not in self.policies:
            raise Refusal(
                f"there is no policy {quote(policy)}; there are {', '.join(self.policies)}", "unknown"
            )
        return policy
