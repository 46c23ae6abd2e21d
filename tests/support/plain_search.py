"""The rules of placement as a loop over nodes and pods, with no cache and no numpy."""

import math
from dataclasses import dataclass, field

from apportion.proto.messages.agents import Taint

ASSUMED = {"cpus": 100, "mem": 200 * 125 * 2**20}


@dataclass(eq=False)
class PlainNode:
    spec: object
    row: int
    active: bool = True
    pods: list = field(default_factory=list)
    """Each is (pod, devices, terminating)."""

    def used(self, name):
        return sum(pod.resources.plain.get(name, 0) for pod, _, _ in self.pods)

    def label(self, key):
        return self.spec.labels.get(key)


def holds(rule, labels):
    value = labels.get(rule.key)
    if rule.operator in ("Gt", "Lt"):
        if not (value or "").isdigit() or not rule.values[0].isdigit():
            return False
        return int(value) > int(rule.values[0]) if rule.operator == "Gt" else int(value) < int(rule.values[0])
    found = value in rule.values if rule.values else value is not None
    return found == (rule.operator in ("In", "Exists"))


def selects(selector, labels):
    return selector is not None and all(holds(rule, labels) for rule in selector)


def in_term(term, node):
    named = selects(term.fields, {"metadata.name": node.spec.id})
    return bool(term.labels or term.fields) and named and selects(term.labels, node.spec.labels)


def tolerated(pod, taint):
    return any(
        each.key in ("", taint.key)
        and each.effect in ("", taint.effect)
        and each.value in (None, taint.value)
        for each in pod.tolerations
    )


def tolerates(pod, node):
    return all(tolerated(pod, taint) for taint in node.spec.taints if taint.effect != "PreferNoSchedule")


def is_selected(pod, node):
    required = [term for term in pod.node_affinity if not term.weight]
    labelled = pod.node_selector.items() <= node.spec.labels.items()
    return labelled and (not required or any(in_term(term, node) for term in required))


class PlainSearch:
    def __init__(self):
        self.nodes = {}
        self.classes, self.volumes, self.claims = {}, {}, {}
        self.namespaces = {}
        self.bound = {}
        """Volume names by claim id. None stands for a volume that was made, and is usable anywhere."""

    def put(self, spec, active):
        if spec.id not in self.nodes:
            rows = {node.row for node in self.nodes.values()}
            self.nodes[spec.id] = PlainNode(spec, min(set(range(len(rows) + 1)) - rows))
        self.nodes[spec.id].spec, self.nodes[spec.id].active = spec, active

    def ranked(self, pod, policy):
        fitting = [
            node for node in sorted(self.nodes.values(), key=lambda node: node.row) if self.fits(pod, node)
        ]
        return [
            node.spec.id for node in sorted(fitting, key=lambda node: -self.score(pod, node, policy, fitting))
        ]

    def covers(self, term, owner, pod):
        if term.namespace_selector is None:
            inside = pod.namespace in (term.namespaces or [owner.namespace])
        else:
            inside = selects(term.namespace_selector, self.namespaces.get(pod.namespace, {}))
        return inside and selects(term.selector, pod.labels)

    def residents(self, near=None, key=None):
        for node in self.nodes.values():
            if near is None or (near.label(key) is not None and node.label(key) == near.label(key)):
                yield from ((pod, node, terminating) for pod, _, terminating in node.pods)

    def fits(self, pod, node):
        return (
            node.active
            and pod.node in ("", node.spec.id)
            and (
                not node.spec.cordoned
                or tolerated(pod, Taint("node.kubernetes.io/unschedulable", "NoSchedule"))
            )
            and tolerates(pod, node)
            and is_selected(pod, node)
            and self.has_room(pod, node)
            and self.has_ports(pod, node)
            and self.can_attach(pod, node)
            and self.has_company(pod, node)
            and all(self.is_even(pod, node, spread) for spread in pod.spread if spread.required)
            and self.plan(pod, node) is not None
        )

    def devices(self, node):
        free = [1000] * (node.spec.resources.plain.get("gpus", 0) // 1000)
        for pod, devices, _ in node.pods:
            for device in devices:
                free[device] -= min(1000, pod.resources.plain["gpus"])
        return free

    def has_room(self, pod, node):
        if node.spec.max_pods is not None and len(node.pods) >= node.spec.max_pods:
            return False
        capacity, gpus = node.spec.resources.plain, pod.resources.plain.get("gpus", 0)
        if gpus and sum(free >= min(gpus, 1000) for free in self.devices(node)) < max(1, gpus // 1000):
            return False
        return all(
            node.used(name) + units <= capacity.get(name, 0) for name, units in pod.resources.plain.items()
        )

    def has_ports(self, pod, node):
        return not any(
            (ours.port, ours.protocol) == (theirs.port, theirs.protocol)
            and (ours.ip == theirs.ip or "0.0.0.0" in (ours.ip, theirs.ip))
            for ours in pod.host_ports
            for other, _, _ in node.pods
            for theirs in other.host_ports
        )

    def can_attach(self, pod, node):
        def disks(claims):
            return {name for name in claims if self.claims[name].storage_class == "made"}

        attached, limit = (
            disks(name for other, _, _ in node.pods for name in other.claims),
            node.spec.volume_limits,
        )
        wanted = disks(pod.claims)
        return not limit or wanted <= attached or len(attached | wanted) <= limit["csi"]

    def has_company(self, pod, node):
        for term in pod.anti_affinity:
            near = self.residents(node, term.topology_key)
            if not term.weight and any(self.covers(term, pod, other) for other, _, _ in near):
                return False
        for other, host, _ in self.residents():
            for term in other.anti_affinity:
                together = node.label(term.topology_key) == host.label(term.topology_key) is not None
                if not term.weight and together and self.covers(term, other, pod):
                    return False
        terms = [term for term in pod.affinity if not term.weight]
        if any(node.label(term.topology_key) is None for term in terms):
            return False
        hosts = [
            host
            for other, host, _ in self.residents()
            if all(self.covers(term, pod, other) for term in terms)
        ]
        domains = {(term.topology_key, host.label(term.topology_key)) for term in terms for host in hosts}
        if all(value is None for _, value in domains) and all(self.covers(term, pod, pod) for term in terms):
            return True
        return all((term.topology_key, node.label(term.topology_key)) in domains for term in terms)

    def census(self, pod, spread):
        counts = {}
        for node in self.nodes.values():
            keys = [each.topology_key for each in pod.spread if each.required == spread.required]
            if any(node.label(key) is None for key in keys):
                continue
            if (spread.honor_affinity and not is_selected(pod, node)) or (
                spread.honor_taints and not tolerates(pod, node)
            ):
                continue
            here = [
                other for other, _, leaving in node.pods if not leaving and other.namespace == pod.namespace
            ]
            domain = node.label(spread.topology_key)
            counts[domain] = counts.get(domain, 0) + sum(
                selects(spread.selector or None, each.labels) for each in here
            )
        return counts

    def is_even(self, pod, node, spread):
        counts, domain = self.census(pod, spread), node.label(spread.topology_key)
        fewest = min(counts.values()) if len(counts) >= spread.min_domains else 0
        skew = counts.get(domain, 0) + selects(spread.selector, pod.labels) - fewest
        return domain is not None and skew <= spread.max_skew

    def plan(self, pod, node):
        def reaches(volume):
            return not volume.node_affinity or any(in_term(term, node) for term in volume.node_affinity)

        plan = {}
        for claim in sorted((self.claims[name] for name in pod.claims), key=lambda claim: claim.size):
            if claim.name in self.bound:
                if self.bound[claim.name] and not reaches(self.volumes[self.bound[claim.name]]):
                    return None
                continue
            found = [
                (volume.size, volume.name)
                for volume in self.volumes.values()
                if volume.storage_class == claim.storage_class
                and volume.size >= claim.size
                and reaches(volume)
                if volume.name not in (*self.bound.values(), *plan.values())
            ]
            if not (found or self.classes[claim.storage_class].provisions):
                return None
            plan[claim.name] = min(found)[1] if found else None
        return plan

    def by_load(self, pod, node, policy):
        (cpus, more_cpus), (mem, more_mem) = (self.load(pod, node, *each) for each in ASSUMED.items())
        if policy == "fair":
            return (cpus + mem) * -50.0 + 100.0
        return ((cpus + more_cpus) + (mem + more_mem)) * 50.0 if policy == "pack" else self.fit(pod, node)

    def score(self, pod, node, policy, fitting):
        total = self.by_load(pod, node, policy)
        if policy == "fair":
            return total

        def scaled(measure):
            return measure(node) * 100 // max(1, *map(measure, fitting))

        def soft_taints(each):
            return sum(t.effect == "PreferNoSchedule" and not tolerated(pod, t) for t in each.spec.taints)

        total += 3 * (100 - scaled(soft_taints))
        total += 2 * scaled(
            lambda each: sum(term.weight for term in pod.node_affinity if in_term(term, each))
        )
        total += 2 * self.spread_score(pod, node, fitting)
        pulls = [self.pull(pod, each) for each in fitting]
        return total + 2 * int(100 * ((self.pull(pod, node) - min(pulls)) / max(1, max(pulls) - min(pulls))))

    def load(self, pod, node, name, assumed):
        capacity = node.spec.resources.plain[name]
        used = sum(other.resources.plain.get(name, assumed) for other, _, _ in node.pods)
        return used / capacity, pod.resources.plain.get(name, assumed) / capacity

    def fit(self, pod, node):
        left, shares = 0, []
        for name, assumed in ASSUMED.items():
            capacity, pods = node.spec.resources.plain[name], [pod, *(each[0] for each in node.pods)]
            left += (
                max(0, capacity - sum(each.resources.plain.get(name, assumed) for each in pods))
                * 100
                // capacity
            )
            shares.append(min(1, sum(each.resources.plain.get(name, 0) for each in pods) / capacity))
        balanced = int((1 - abs((shares[0] - shares[1]) / 2)) * 100)
        return left // 2 + (balanced if ASSUMED.keys() & pod.resources.plain.keys() else 0)

    def spread_score(self, pod, node, fitting):
        soft = [(spread, self.census(pod, spread)) for spread in pod.spread if not spread.required]
        labelled = [each for each in fitting if all(each.label(one.topology_key) for one, _ in soft)]
        if not soft or node not in labelled:
            return 0

        def crowding(each, spread, counts):
            domains = {other.label(spread.topology_key) for other in labelled}
            return (
                counts.get(each.label(spread.topology_key), 0) * math.log(len(domains) + 2)
                + spread.max_skew
                - 1
            )

        sums = {each: int(sum(crowding(each, *one) for one in soft) + 0.5) for each in labelled}
        least, most = min(sums.values()), max(sums.values())
        return 100 * (most + least - sums[node]) // most if most else 100

    def pull(self, pod, node):
        total = 0
        for other, host, _ in self.residents():
            for owner, target in ((pod, other), (other, pod)):
                for sign, terms in ((1, owner.affinity), (-1, owner.anti_affinity)):
                    for term in terms:
                        together = node.label(term.topology_key) == host.label(term.topology_key) is not None
                        weight = term.weight or (owner is other and sign == 1)
                        total += sign * weight * (together and self.covers(term, owner, target))
        return total
