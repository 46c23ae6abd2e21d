"""Choosing, with the placer, the pods to evict for a unit or a framework."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from apportion.allocator.core.sharing.amounts import Amounts, total
from apportion.allocator.core.sharing.handle import Handle
from apportion.allocator.core.sharing.protocols import Binding, Claimant, Placer, Plan
from apportion.allocator.core.sharing.shortfalls import Shortfall, relieves
from apportion.allocator.core.sharing.soonest import Found, room_in, sample
from apportion.allocator.core.sharing.victims import VictimRules, guarantor
from apportion.proto.messages.agents import PODS
from apportion.proto.resources import Resources

_NODES_FOR_FIRST, _NODES_FOR_LATER = 128, 32
"""How many nodes of a large cluster are searched for victims before all of them are."""


class Taker(NamedTuple):
    """Who wants room, and how to ask the placer about it."""

    claimant: Claimant
    size: Amounts
    priority: int | None
    """None if it takes nothing from its own role."""
    nodes: Sequence[str]
    members: int
    seed: int
    preempt: Callable[..., Plan | None]


class Preemptor:
    def __init__(self, handle: Handle) -> None:
        self._allocator, self._host = handle.allocator, handle.host
        self._nodes, self._nominations = handle.nodes, handle.nominations
        self._shares, self._effort = handle.shares, handle.effort

    def rules_for(self, claimant: Claimant, size: Amounts, priority: int | None) -> list[VictimRules]:
        """In the order in which to try them: other roles' pods, its own role's, then both."""
        allocator, shares, role = self._allocator, self._shares, claimant.role
        own = priority is not None and min(self._host.priorities.get(role, ()), default=priority) < priority
        others, owed = False, ""
        if shares.lends and any(each != role for each in self._host.priorities):
            shares.deserved(claimant, exact=True)
            evicting = (each.size for each in self._nominations.of.get(claimant, ()) if each.evicted)
            more = total((size, *evicting))
            owed = guarantor(allocator, shares, role, more)
            within = (
                claimant.name == PODS and shares.excess(claimant, total((shares.held(claimant), more))) <= 0
            )
            others = bool(owed or within) and any(
                each != role and shares.is_above(Claimant(each)) for each in self._host.priorities
            )
        choices = [(None, True)] * others + [(priority, False)] * own + [(priority, True)] * (own and others)
        return [VictimRules(allocator, shares, role, below, between, owed) for below, between in choices]

    def find_victims(self, taker: Taker, all_rules: list[VictimRules]) -> Found | None:
        """A plan with the fewest evictions that serve. None if there is no such plan, or it needs none."""
        many = len(taker.nodes) > _NODES_FOR_FIRST and taker.claimant in self._nominations.of
        some = sample(
            taker.nodes, (_NODES_FOR_LATER if many else _NODES_FOR_FIRST) + 4 * taker.members, taker.seed
        )
        for nodes in (some,) if some is taker.nodes else (some, taker.nodes):
            view = self._without_leavers(nodes)
            for rules in all_rules:
                plan = self._plan(taker, view, nodes, rules)
                if plan and not plan.victims:
                    # Room that is coming free anyway will do, unless it is kept for another.
                    kept = (self._nominations.on.get(each.node, ()) for each in plan.assignments)
                    if all(each.claimant == taker.claimant for queue in kept for each in queue):
                        return None
                    open_nodes = [node for node in nodes if node not in self._nominations.on]
                    plan = self._plan(taker, view, open_nodes, rules)
                if plan:
                    return Found(room_in(plan), None, plan, view) if plan.victims else None
        return None

    def _without_leavers(self, nodes: Sequence[str]) -> Placer:
        """Pods that are stopping count as gone, and only nominations that have evicted keep their room."""
        view, on = self._nodes.overlay(), self._nominations.on
        stopping = self._host.stopping_on
        for node in filter(lambda node: node in on or node in stopping, nodes):
            free = self._nodes.free(node)
            for work in self._nodes.work(node):
                if work.binding and work.binding.owner.leaving:
                    view.release(work.binding)
                    free += work.resources
            promised = total(each.room[node] for each in on.get(node, ()) if each.evicted)
            view.set_free(node, free - Resources(promised, {}))
        self._effort.visits += 8 * len(nodes)
        return view

    def _plan(self, taker: Taker, view: Placer, nodes: Sequence[str], rules: VictimRules) -> Plan | None:
        def ask(view: Placer, may_evict: Callable[[Binding], bool]) -> Plan | None:
            gang_of = self._host.gang_of
            return taker.preempt(
                view,
                nodes=nodes,
                may_evict=may_evict,
                acceptable=rules.acceptable if rules.others else None,
                gang_of=gang_of,
            )

        plan = ask(view, rules.may_evict) if nodes else None
        if plan is None or not self._lacking(taker, plan.victims):
            return plan
        groups = self._for_quota(taker, plan.victims, rules)
        if groups is None:
            return None
        # Those chosen for quota may leave room that spares the first ones, or the other way round.
        for group in groups[::-1]:
            victims = [victim for each in groups if each is not group for victim in each]
            if not self._lacking(taker, victims):
                without = view.overlay()
                for victim in victims:
                    without.release(victim)
                if spared := ask(without, lambda binding: False):
                    plan = spared
                    groups.remove(group)
        return plan._replace(victims=[victim for each in groups for victim in each])

    def _lacking(self, taker: Taker, victims: Sequence[Binding]) -> list[Shortfall]:
        """What quota would still lack once these, and the pods that are stopping, had gone."""
        place = self._nominations.next_place(evicted=True)
        lacking = self._shares.shortfalls(taker.claimant, taker.size, place=place)
        gone = [*self._host.leaving.items(), *((each.owner.role, each.shape.requests) for each in victims)]
        return [
            each
            for each in lacking
            if each.units
            > sum(amounts.get(each.name, 0) for role, amounts in gone if relieves([each], role, amounts))
        ]

    def _for_quota(
        self, taker: Taker, victims: list[Binding], rules: VictimRules
    ) -> list[list[Binding]] | None:
        """The victims in groups that go together, with as many more as make room under a limit."""
        running = (
            work.binding for node in self._nodes.names for work in self._nodes.work(node) if work.binding
        )
        candidates = sorted(
            filter(rules.may_evict, running), key=lambda each: (each.owner.priority, -each.started)
        )
        groups: list[list[Binding]] = []
        chosen: dict[Binding, None] = {}
        lacking = self._lacking(taker, victims)
        for binding in (*victims, *candidates):
            if binding in chosen or not (
                binding in victims or relieves(lacking, binding.owner.role, binding.shape.requests)
            ):
                continue
            group = list(self._going_with(binding, chosen))
            if all(map(rules.may_evict, group)) and rules.acceptable([*chosen, *group]):
                groups.append(group)
                chosen.update(dict.fromkeys(group))
                lacking = self._lacking(taker, list({**chosen, **dict.fromkeys(victims)}))
        return None if lacking or not all(victim in chosen for victim in victims) else groups

    def _going_with(self, binding: Binding, gone: dict[Binding, None]) -> Iterator[Binding]:
        """A gang goes down to its minimum, and then whole."""
        members, minimum = self._host.gang_of(binding) or ((binding,), 0)
        left = [each for each in members if each not in gone]
        yield from (binding,) if len(left) > minimum else left
