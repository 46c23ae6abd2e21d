"""The rules of allocation, followed literally and slowly. Nothing is cached, and agents go in id order."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from apportion.proto.durations import SECOND, to_nanos
from apportion.proto.names import is_within, lineage
from apportion.proto.resources import NOTHING, Resources
from apportion.proto.resources.amounts import to_units, to_value

DEFAULT_MINIMUM = [Resources.parse("cpus:0.01"), Resources.parse("mem:32")]


class Holding(NamedTuple):
    framework: str
    role: str
    agent: str
    resources: Resources


@dataclass
class Model:
    excluded: frozenset = frozenset()
    now: int = 0
    specs: dict = field(default_factory=dict)
    inactive: set = field(default_factory=set)
    suppressed: dict = field(default_factory=dict)
    totals: dict = field(default_factory=dict)
    racks: dict = field(default_factory=dict)
    deactivated: set = field(default_factory=set)
    allowed: list | None = None
    weights: dict = field(default_factory=dict)
    quotas: dict = field(default_factory=dict)
    offers: list = field(default_factory=list)
    tasks: list = field(default_factory=list)
    filters: list = field(default_factory=list)
    counts: dict = field(default_factory=dict)

    # The tree. A node is a tuple of role parts, then perhaps ".", then perhaps (framework,).

    def claimants(self):
        subscribed = {(name, role) for name, spec in self.specs.items() for role in spec.roles}
        return subscribed | {holding[:2] for holding in self.offers + self.tasks}

    def paths(self):
        claimants = self.claimants()
        parents = {above for _, role in claimants for above in list(lineage(role))[1:]}
        return {
            (name, role): (*role.split("/"), *"."[: role in parents], (name,)) for name, role in claimants
        }

    def prune(self):
        """Counts last as long as their nodes. A role that gains its first sub-role hands its count to `.`."""
        before, self.counts = self.counts, {}
        for claimant, path in self.paths().items():
            self.counts[claimant, "leaf"] = before.get((claimant, "leaf"), 0)
            for node in (path[:end] for end in range(1, len(path))):
                was_leaf = node[-1] == "." and not any(key[:-1] == node[:-1] for key in before)
                self.counts[node] = before.get(node[:-1] if was_leaf else node, 0)

    def count(self, name, role):
        self.prune()
        path = self.paths()[name, role]
        self.counts[(name, role), "leaf"] += 1
        for end in range(1, len(path)):
            self.counts[path[:end]] += 1

    def share(self, holdings):
        held, cluster = Counter(), Counter()
        for agent, total in self.totals.items():
            cluster.update(total.quantities())
            held.update(Resources.total(h.resources for h in holdings if h.agent == agent).quantities())
        names = cluster.keys() - self.excluded
        return max((to_value(name, held[name]) / to_value(name, cluster[name]) for name in names), default=0)

    def order(self):
        paths, keys = self.paths(), {}

        def key(claimant, node):
            if node not in keys:
                share = self.share([h for h in self.offers + self.tasks if paths[h[:2]][: len(node)] == node])
                if node == paths[claimant]:
                    keys[node] = share, self.counts[claimant, "leaf"], claimant[0]
                else:
                    keys[node] = share / self.weights.get("/".join(node), 1), self.counts[node], node[-1]
            return keys[node]

        wanting = [
            (name, role)
            for name, spec in self.specs.items()
            for role in spec.roles
            if name not in self.inactive and role not in self.suppressed[name]
        ]
        return sorted(wanting, key=lambda c: [key(c, paths[c][: end + 1]) for end in range(len(paths[c]))])

    # Quota

    def bound(self, role, which):
        amounts = getattr(self.quotas[role], which) if role in self.quotas else {}
        return {name: to_units(name, value) for name, value in amounts.items()}

    def consumption(self, role):
        consumed = Counter()
        for holding in self.offers + self.tasks:
            if is_within(holding.role, role):
                consumed.update(holding.resources.plain)
        for total in self.totals.values():
            consumed.update(
                total.where(lambda kind: bool(kind.role) and is_within(kind.role, role)).quantities()
            )
        return consumed

    def children(self, role):
        known = {each for quota in self.quotas for each in lineage(quota)}
        return [each for each in known if each.rpartition("/")[0] == role]

    def held_for_children(self, role):
        return sum(map(self.held_back, self.children(role)), Counter())

    def held_back(self, role):
        return (Counter(self.bound(role, "guarantees")) - self.consumption(role)) | self.held_for_children(
            role
        )

    def owed(self, role):
        return sum((self.held_back(each) - self.held_for_children(each) for each in lineage(role)), Counter())

    def free_plain(self):
        return sum((Counter(self.free(agent).plain) for agent in self.totals), Counter())

    def within_limits(self, role, amounts):
        chain = list(lineage(role))
        for depth, ancestor in enumerate(chain):
            others = [
                child for each in chain[: depth + 1] for child in self.children(each) if child not in chain
            ]
            taken = sum(map(self.held_back, others), self.consumption(ancestor))
            limits = self.bound(ancestor, "limits")
            room = {name: limits[name] - taken[name] if name in limits else amounts[name] for name in amounts}
            amounts = amounts & Counter(room)
        return amounts

    # A cycle

    def free(self, agent):
        held = Resources.total(h.resources for h in self.offers + self.tasks if h.agent == agent)
        return self.totals[agent] - held.where(lambda kind: not kind.shared)

    def usable(self, name, role, agent, free):
        spec = self.specs[name]
        if self.totals[agent].amount("gpus") and "GPU_RESOURCES" not in spec.capabilities:
            return NOTHING
        if role in spec.constraints and self.racks[agent] not in [g[0].value for g in spec.constraints[role]]:
            return NOTHING
        return free.where(
            lambda kind: (
                (not kind.role or is_within(role, kind.role))
                and (not kind.revocable or "REVOCABLE_RESOURCES" in spec.capabilities)
                and (not kind.shared or "SHARED_RESOURCES" in spec.capabilities)
            )
        )

    def offer(self, name, role, agent, free, first_pass):
        usable = self.usable(name, role, agent, free)
        if not usable or (first_pass and not self.owed(role)):
            return None
        plain, rest = Counter(usable.plain), Resources({}, usable.others)
        if self.quotas:
            allowed, spare = self.within_limits(role, plain), self.free_plain() - self.held_for_children("")
            owed = allowed & self.owed(role) if first_pass else Counter()
            if first_pass and not owed:
                return None
            plain = owed + ((allowed - owed) & spare)
        if first_pass:
            rest = rest.where(lambda kind: kind.type != "SCALAR" or kind.revocable or kind.role == role)
        offer = Resources(dict(plain), rest.others)
        minimum = self.specs[name].min_allocatable.get(role, DEFAULT_MINIMUM)
        enough = not minimum or any(Counter(offer.quantities()) >= Counter(each.plain) for each in minimum)
        filtered = any(h[:3] == (name, role, agent) and offer in h.resources for h, _ in self.filters)
        return offer if offer and enough and not filtered else None

    def cycle(self, agents):
        """Returns the offers, as holdings."""
        eligible = [
            agent
            for agent in sorted(agents)
            if agent not in self.deactivated and (self.allowed is None or agent in self.allowed)
        ]
        made, shared_out = {}, dict.fromkeys(eligible, NOTHING)
        for first_pass in (True, False) if self.quotas else (False,):
            for agent in eligible:
                for name, role in self.order() if self.free(agent) else ():
                    if offer := self.offer(
                        name, role, agent, self.free(agent) - shared_out[agent], first_pass
                    ):
                        shared_out[agent] += offer.where(lambda kind: kind.shared)
                        if earlier := made.get((name, role, agent)):
                            self.offers.remove(earlier)
                            offer += earlier.resources
                        made[name, role, agent] = Holding(name, role, agent, offer)
                        self.offers.append(made[name, role, agent])
                        self.count(name, role)
        return list(made.values())

    def advance(self, seconds):
        end, made = self.now + to_nanos(seconds), []
        for tick in range(self.now // SECOND * SECOND + SECOND, end + 1, SECOND):
            self.drop_filters(lambda _, deadline: deadline < tick)  # noqa: B023
            made += self.cycle(self.totals)
        self.now = end
        self.drop_filters(lambda _, deadline: deadline <= end)
        return made

    def refuse(self, holding, seconds):
        if seconds and holding.resources:
            seconds = 5 if seconds < 0 else min(max(seconds, 1), 365 * 86_400)
            self.filters.append((holding, self.now + to_nanos(seconds)))

    def drop_filters(self, ended):
        self.filters = [each for each in self.filters if not ended(*each)]
