"""A state together with the plugins and searches that read it. An overlay is a view of its own."""

from collections.abc import Hashable, Mapping
from typing import Any, TypeVar

from apportion.allocator.placement.bindings import Binding
from apportion.allocator.placement.filters import FILTERS
from apportion.allocator.placement.plugins import Filter, Plugin, Score
from apportion.allocator.placement.policies import Policy
from apportion.allocator.placement.search.budget import CacheBudget
from apportion.allocator.placement.search.eligible import EligibleNodes
from apportion.allocator.placement.search.ranking import Ranking
from apportion.allocator.placement.search.search import Search
from apportion.allocator.placement.search.stages import Stage
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.cluster import State
from apportion.allocator.placement.state.node import Node
from apportion.proto.resources.amounts import DEVICE

_P = TypeVar("_P", bound=Plugin)
MOST_CACHED = 20_000


class View:
    def __init__(self, state: State, policies: Mapping[str, Policy], below: "View | None" = None) -> None:
        self.state, self.nodes, self._policies = state, state.nodes, policies
        self._below = below
        self._shares_specs = below is not None
        self._plugins: dict[type[Plugin], Any] = {}
        self._stages: dict[tuple[str, str], Stage] = {}
        self._eligible: dict[Hashable, EligibleNodes] = {}
        self._rankings: dict[Hashable, Ranking] = {}
        self._searches: dict[Shape, Search] = {}
        self._eligible_budget, self._ranking_budget = CacheBudget(), CacheBudget()

    def overlay(self) -> "View":
        return View(self.state.overlay(), self._policies, self)

    def emptied(self) -> "View":
        return View(self.state.emptied(), self._policies, self)

    def specs_changed(self) -> None:
        """A node has come, gone or changed, so an overlay can no longer use the eligible nodes below it."""
        if self._shares_specs:
            self._shares_specs, self._rankings, self._searches = False, {}, {}

    def forget_searches(self) -> None:
        self._eligible, self._rankings, self._searches = {}, {}, {}
        self._eligible_budget.shrink(0)
        self._ranking_budget.shrink(0)

    def search(self, pod: Shape) -> Search:
        search = self._searches.get(pod)
        if search is None:
            if len(self._searches) > MOST_CACHED:
                self.forget_searches()
            ranking, stage = self._ranking(pod), self._stage(pod.policy, "cluster")
            search = self._searches[pod] = Search(self.state, self._ranking_budget, pod, ranking, stage)
        return search

    def eligible(self, pod: Shape) -> EligibleNodes:
        search = self._searches.get(pod)
        eligible = self._eligible_nodes(pod) if search is None else search.ranking.eligible
        eligible.refresh()
        return eligible

    def plugin(self, kind: type[_P]) -> _P:
        plugin: _P | None = self._plugins.get(kind)
        if plugin is None:
            plugin = self._below.plugin(kind).for_overlay(self.state) if self._below else kind(self.state)
            self._plugins[kind] = plugin
        return plugin

    def filters(self, policy: str, reads: str = "") -> list[Filter]:
        kinds = (*FILTERS, *self._policies[policy].filters)
        return [self.plugin(kind) for kind in kinds if reads in ("", kind.reads)]

    def scores(self, policy: str, reads: str = "") -> list[tuple[Score, float]]:
        weights = self._policies[policy].scores
        return [(self.plugin(kind), weight) for kind, weight in weights.items() if reads in ("", kind.reads)]

    def bind(
        self,
        pod: Shape,
        node: Node,
        gpus: tuple[int, ...] | None = None,
        started: float = 0.0,
        owner: Any = None,
    ) -> Binding:
        if gpus is None:
            gpus = self._choose_devices(pod, node) if pod.gpus else ()
        binding = Binding(pod, node.name, node.row, gpus, started, owner)
        if pod.claims:
            binding.matches = self.state.volumes.bind(pod.claims, node)
        self.state.occupy(binding, pod.traits)
        return binding

    def place(self, pod: Shape, count: int, started: float) -> list[Binding]:
        """Bind copies of a pod, each to its best node, while they fit."""
        search = self.search(pod)
        bindings: list[Binding] = []
        try:
            while len(bindings) < count:
                node = search.best()
                if node is None:
                    break
                bindings.append(self.bind(pod, node, None, started))
        except Exception:  # A user's plugin. Those that are bound must be told of, and it will raise again.
            if not bindings:
                raise
        return bindings

    def unbind(self, binding: Binding) -> None:
        """Take a binding back as if it had never been, with its claims."""
        self.state.vacate(binding)
        if binding.matches:
            self.state.volumes.unbind(binding.matches)

    def _choose_devices(self, pod: Shape, node: Node) -> tuple[int, ...]:
        one_part = pod.gpus < DEVICE and pod.spec.gpu_parts == 1
        for kind in self._policies[pod.policy].scores if one_part else ():
            device = self.plugin(kind).device(pod, node)
            if device is not None and device >= 0 and node.devices()[device] >= pod.gpus:
                return (device,)
        return node.choose_devices(pod)

    def _stage(self, policy: str, reads: str) -> Stage:
        stage = self._stages.get((policy, reads))
        if stage is None:
            stage = self._stages[policy, reads] = Stage(
                self.filters(policy, reads), self.scores(policy, reads)
            )
        return stage

    def _ranking(self, pod: Shape) -> Ranking:
        eligible, stage = self._eligible_nodes(pod), self._stage(pod.policy, "load")
        keys = stage.keys(pod)
        ranking = self._rankings.get((eligible, keys))
        if ranking is None:
            ranking = self._rankings[eligible, keys] = Ranking(
                self.nodes, pod, eligible, stage.applying(keys)
            )
            ranking.reused = self._below is not None
        return ranking

    def _eligible_nodes(self, pod: Shape) -> EligibleNodes:
        if self._below and self._shares_specs:
            return self._below.search(pod).ranking.eligible
        stage = self._stage(pod.policy, "spec")
        keys = stage.keys(pod)
        eligible = self._eligible.get((pod.policy, keys))
        if eligible is None:
            eligible = EligibleNodes(self.nodes, self._eligible_budget, pod, stage.applying(keys))
            self._eligible[pod.policy, keys] = eligible
        return eligible
