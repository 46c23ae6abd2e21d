import copy
import random

import pytest

from apportion.allocator.placement import Placer
from apportion.allocator.placement.search import budget
from apportion.allocator.placement.state import pods as pod_counts
from apportion.proto import Resources
from apportion.proto.messages.agents import AgentSpec, Taint
from apportion.proto.messages.pod_specs import (
    Claim,
    ClusterObjects,
    HostPort,
    Namespace,
    NodeTerm,
    Pod,
    PodTerm,
    Requirement,
    Spread,
    Storage,
    StorageClass,
    Toleration,
    Volume,
)
from support.plain_search import PlainSearch

EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
TOPOLOGIES = ("host", "zone", "rank")
TEAM = Requirement("team", "In", ("a",))


class Dice(random.Random):
    def some(self, chance, make, most=2):
        return tuple(make() for _ in range(self.randint(1, most))) if self.random() < chance else ()

    def node(self, name):
        labels = {"host": name, "zone": self.choice("abc"), "rank": self.choice(["1", "5", "x"])}
        machine = self.choice(["cpus:4;mem:4096", "cpus:8;mem:4096", "cpus:2;mem:8000000001B"])
        return AgentSpec(
            name,
            Resources.parse(machine + ";gpus:2" * (int(name[1:]) % 2)),
            labels={key: value for key, value in labels.items() if self.random() < 0.9},
            taints=self.some(0.3, lambda: Taint(self.choice("st"), self.choice(EFFECTS), self.choice("uv"))),
            cordoned=self.random() < 0.1,
            max_pods=self.choice([None, None, 3]),
            volume_limits=self.choice([{}, {"csi": 0}, {"csi": 1}]),
        )

    def node_term(self, weights=(0, 0, 10, 35)):
        rules = [
            Requirement("zone", self.choice(["In", "NotIn"]), tuple(self.sample("abc", 2))),
            Requirement("rank", self.choice(["Gt", "Lt"]), (self.choice(["3", "x"]),)),
            Requirement("rank", self.choice(["Exists", "DoesNotExist"])),
        ]
        names = self.some(0.1, lambda: Requirement("metadata.name", "NotIn", ("n1",)))
        return NodeTerm(tuple(self.sample(rules, self.choice([0, 1, 1, 1, 2]))), names, self.choice(weights))

    def selector(self):
        rule = Requirement(
            "app", self.choice(["In", "In", "NotIn"]), tuple(self.sample("pqr", self.randint(1, 2)))
        )
        return self.choice([None, (), *[(rule,)] * 6])

    def pod_term(self):
        namespaces, others = self.choice([((), None), (("default", "other"), None), ((), ()), ((), (TEAM,))])
        return PodTerm(self.choice(TOPOLOGIES), self.selector(), namespaces, others, self.choice([0, 0, 20]))

    def spread(self):
        flags = [self.random() < 0.6 for _ in range(3)]
        topology, skew = self.choice(TOPOLOGIES), self.randint(1, 2)
        return Spread(topology, self.selector(), skew, flags[0], self.choice([1, 1, 4]), *flags[1:])

    def pod(self):
        asks = [
            "",
            "cpus:0.5",
            "cpus:1;mem:512",
            "cpus:2;mem:4000000001B",
            "gpus:0.4",
            "gpus:0.7;cpus:1",
            "gpus:1",
        ]
        claims = self.some(0.15, lambda: f"c{self.randrange(12)}", 3)
        return Pod(
            "pod",
            Resources.parse(self.choice(asks)),
            self.choice(["default", "default", "other"]) if not claims else "default",
            {"app": self.choice("pqr")},
            policy=self.choice(["default", "default", "pack", "fair"]),
            node_selector=self.choice([{}] * 5 + [{"zone": "a"}]),
            node_affinity=self.some(0.3, self.node_term),
            tolerations=self.some(
                0.5,
                lambda: Toleration(
                    self.choice(["", "s"]), self.choice([None, "u"]), self.choice(["", *EFFECTS])
                ),
            ),
            affinity=self.some(0.2, self.pod_term),
            anti_affinity=self.some(0.2, self.pod_term),
            spread=self.some(0.25, self.spread),
            host_ports=self.some(
                0.15,
                lambda: HostPort(
                    80, self.choice(["TCP", "UDP"]), self.choice(["0.0.0.0", "::", "192.0.2.1"])
                ),
            ),
            claims=tuple(dict.fromkeys(claims)),
        )

    def storage(self):
        def reach():
            place = self.choice([("host", f"n{self.randrange(8)}"), ("zone", self.choice("abc"))])
            return self.some(0.9, lambda: NodeTerm((Requirement(place[0], "In", place[1:]),)), 1)

        kinds = ["local", "local", "made"]
        return Storage(
            (StorageClass("local"), StorageClass("made", provisions=True, driver="csi")),
            tuple(
                Volume(
                    f"v{i}", self.randint(1, 4), kind, node_affinity=reach(), driver="csi" * (kind == "made")
                )
                for i, kind in enumerate(self.choices(kinds, k=14))
            ),
            tuple(Claim(f"c{i}", self.randint(1, 3), storage_class=self.choice(kinds)) for i in range(12)),
        )


class Twins:
    """The placer and the plain loop, taking the same steps."""

    def __init__(self, seed):
        self.dice, self.placer, self.plain = Dice(seed), Placer(), PlainSearch()
        self.templates = [self.dice.pod() for _ in range(12)]
        self.placed, self.waiting = [], set()
        storage = self.dice.storage()
        self.placer.add_storage(storage)
        for part in ("classes", "volumes", "claims"):
            setattr(self.plain, part, {each.name: each for each in getattr(storage, part)})

    def put_node(self):
        spec, active = self.dice.node(f"n{self.dice.randrange(24)}"), self.dice.random() < 0.9
        self.placer.add_node(spec, active)
        self.plain.put(spec, active)

    def remove_node(self):
        name = self.dice.choice(list(self.plain.nodes))
        for entry in [entry for entry in self.placed if entry[0].node == name]:
            self.release(entry)
        self.placer.remove_node(name)
        del self.plain.nodes[name]

    def release(self, entry=None):
        if self.placed:
            binding, resident = entry = entry or self.dice.choice(self.placed)
            self.placed.remove(entry)
            self.placer.release(binding)
            pods = self.plain.nodes[binding.node].pods
            pods[:] = [each for each in pods if each is not resident]

    def terminate(self):
        if self.placed:
            binding, resident = self.dice.choice(self.placed)
            self.placer.terminate(binding)
            resident[2] = True

    def label_namespace(self):
        name, labels = self.dice.choice(["default", "other"]), {"team": self.dice.choice("ab")}
        self.placer.add_objects(ClusterObjects((Namespace(name, labels),)))
        self.plain.namespaces[name] = labels

    def what_if(self, emptied=False):
        """The steps in an overlay must agree too, and leave no trace in the steps that follow them."""
        twins = copy.copy(self)
        unchanging = [*self.templates, *(binding for binding, _ in self.placed)]
        twins.plain, twins.placed = copy.deepcopy(
            (self.plain, self.placed), {id(each): each for each in unchanging}
        )
        twins.placer, twins.waiting = self.placer.emptied() if emptied else self.placer.overlay(), set()
        for pods in [twins.placed, *(node.pods for node in twins.plain.nodes.values())] if emptied else ():
            pods.clear()
        twins.walk(8)

    def what_if_empty(self):
        self.what_if(emptied=True)

    def walk(self, steps):
        odds = {
            self.place: 60,
            self.release: 20,
            self.terminate: 3,
            self.try_gang: 3,
            self.put_node: 8,
            self.remove_node: 1,
            self.label_namespace: 3,
            self.what_if: 4,
            self.what_if_empty: 1,
        }
        for step in self.dice.choices(list(odds), list(odds.values()), k=steps):
            step()
            self.check_waking()

    def try_gang(self):
        shapes = [self.placer.shape(pod) for pod in self.dice.choices(self.templates, k=3)]
        self.placer.plan(shapes)
        self.placer.preempt(shapes, may_evict=lambda binding: True)

    def place(self):
        index = self.dice.randrange(len(self.templates))
        pod = self.templates[index]
        shape, expected = self.placer.shape(pod), self.plain.ranked(pod, pod.policy)
        if self.dice.random() < 0.3:
            assert self.placer.ranked(shape) == expected
            assert len(self.placer.feasible(shape)) == len(expected)
            assert self.placer.explain(shape).feasible == len(expected)
        binding = self.placer.place(shape)
        assert (binding and binding.node) == next(iter(expected), None)
        if binding is None:
            self.waiting.add(index)
            return
        node = self.plain.nodes[binding.node]
        self.plain.bound |= self.plain.plan(pod, node)
        node.pods.append([pod, binding.gpus, False])
        assert min(self.plain.devices(node), default=0) >= 0
        self.placed.append((binding, node.pods[-1]))

    def check_waking(self):
        """A pod that the events are said not to help must still fit nowhere."""
        hints = self.placer.queueing_hints()
        for index in list(self.waiting):
            pod = self.templates[index]
            if hints and hints.could_help(self.placer.shape(pod)):
                self.waiting.remove(index)
            else:
                assert self.plain.ranked(pod, "fair") == []


@pytest.mark.parametrize("seed", range(12))
def test_the_search_picks_what_a_plain_loop_picks(seed, monkeypatch):
    if seed % 3 == 0:  # So small that entries are evicted all the time.
        monkeypatch.setattr(budget, "_MOST_CELLS", 1500)
        monkeypatch.setattr(pod_counts, "_MOST_CELLS", 2000)
    twins = Twins(seed)
    for _ in range(8):
        twins.put_node()
    twins.walk(150)
    assert twins.placed


@pytest.mark.parametrize("policy", ["default", "pack", "fair"])
def test_runs_of_alike_nodes_are_ranked_as_if_each_were_judged(policy):
    dice, placer, plain = Dice(policy), Placer(policy), PlainSearch()
    for index in range(1600):
        spec = AgentSpec(
            f"n{index}", Resources.parse(f"cpus:{4 + index // 700};mem:4096"), cordoned=index == 9
        )
        placer.add_node(spec)
        plain.put(spec, True)
    for index in dice.choices(range(1600), k=200):
        pod = Pod(
            "old", Resources.parse(dice.choice(["", "cpus:0.1", "mem:200", "cpus:3", "cpus:1;mem:3000"]))
        )
        placer.bind(placer.shape(pod), f"n{index}")
        plain.nodes[f"n{index}"].pods.append([pod, (), False])
    pod = Pod("new", Resources.parse("cpus:2;mem:1500"))
    fitting = [node for node in plain.nodes.values() if not node.spec.cordoned and plain.has_room(pod, node)]
    fitting.sort(key=lambda node: -plain.by_load(pod, node, policy))
    assert placer.best(placer.shape(pod)) == fitting[0].spec.id
    assert placer.ranked(placer.shape(pod)) == [node.spec.id for node in fitting]
    assert placer.best(placer.shape(Pod("huge", Resources.parse("cpus:7")))) is None
