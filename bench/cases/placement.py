"""Placing pods through the daemon's actor, timed from the first submission until the last binding arrives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from apportion.agents import Client
from apportion.allocator.daemon import Settings, run_daemon
from apportion.bench.cases.meter import Figures, Meter, format_number, format_seconds
from apportion.proto.errors import Refusal
from apportion.proto.kube.quantities import read_resources
from apportion.proto.messages.agents import AgentSpec, RegisterAgents, Registration, Taint
from apportion.proto.messages.pods import (
    HOSTNAME_LABEL,
    Claim,
    NodeTerm,
    Pod,
    PodTerm,
    PodUpdates,
    Requirement,
    Spread,
    Storage,
    StorageClass,
    SubmitPods,
    Volume,
    WatchPods,
)

_ZONE_LABEL, _ZONES = "topology.kubernetes.io/zone", 10
_NODE = read_resources({"cpu": 4, "memory": "32Gi"})
_POD = read_resources({"cpu": "100m", "memory": "500Mi"})
_NEW_LABELS = {"app": "new"}
_NEW_PODS = (Requirement("app", "In", ("new",)),)
_TAINTED_PERCENT = 44
_UNSCHEDULABLE = 1000
_GIB = 2**30


def make_nodes(count: int) -> list[AgentSpec]:
    return [
        AgentSpec(name, _NODE, labels={HOSTNAME_LABEL: name, _ZONE_LABEL: f"zone-{i % _ZONES}"}, max_pods=110)
        for i, name in enumerate(f"node-{i}" for i in range(count))
    ]


@dataclass
class _Case:
    nodes: list[AgentSpec]
    running: int
    new: list[Pod]
    waiting: Sequence[Pod] = ()
    storage: Storage = field(default_factory=Storage)

    @staticmethod
    def plain(nodes: int, pods: int, pending: int | None) -> "_Case":
        count = (1000 if nodes >= 5000 else 100) if pending is None else pending
        if not (nodes and count):
            raise Refusal("a placement case needs at least one node and one pod to place")
        # Each pod is spelt out, as if they came from different owners. Replicas would be cheaper.
        return _Case(
            make_nodes(nodes), pods, [Pod(f"new-{i}", _POD, labels=_NEW_LABELS) for i in range(count)]
        )

    def vary(self, change: Callable[[int, Pod], Pod]) -> "_Case":
        self.new = [change(index, pod) for index, pod in enumerate(self.new)]
        return self


async def scheduling(meter: Meter, nodes: int, pods: int, pending: int | None = None) -> Figures:
    return await _measure(meter, _Case.plain(nodes, pods, pending))


async def mixed(meter: Meter, nodes: int, pods: int, pending: int | None = None) -> Figures:
    def unique(index: int, pod: Pod) -> Pod:
        amounts = {"cpu": f"{50 + index % 101}m", "memory": f"{400 * 1024 + index * 13}Ki"}
        return replace(pod, resources=read_resources(amounts))

    return await _measure(meter, _Case.plain(nodes, pods, pending).vary(unique))


async def anti_affinity(meter: Meter, nodes: int, pods: int, pending: int | None = None) -> Figures:
    case, apart = _Case.plain(nodes, pods, pending), (PodTerm(HOSTNAME_LABEL, _NEW_PODS),)
    return await _measure(meter, case.vary(lambda _, pod: replace(pod, anti_affinity=apart)))


async def spread(meter: Meter, nodes: int, pods: int, pending: int | None = None) -> Figures:
    case, evenly = _Case.plain(nodes, pods, pending), (Spread(_ZONE_LABEL, _NEW_PODS),)
    return await _measure(meter, case.vary(lambda _, pod: replace(pod, spread=evenly)))


async def volumes(meter: Meter, nodes: int, pods: int, pending: int | None = None) -> Figures:
    case = _Case.plain(nodes, pods, pending).vary(lambda _, pod: replace(pod, claims=(pod.name,)))
    local = [
        Volume(f"{node.id}-{disk}", 10 * _GIB, "local", node_affinity=(NodeTerm((here,)),))
        for node in case.nodes
        for here in [Requirement(HOSTNAME_LABEL, "In", (node.id,))]
        for disk in range(-(-len(case.new) // nodes))
    ]
    claims = tuple(Claim(pod.name, _GIB, storage_class="local") for pod in case.new)
    case.storage = Storage((StorageClass("local"),), tuple(local), claims)
    return await _measure(meter, case)


async def tainted_pools(meter: Meter, nodes: int, pods: int, pending: int | None = None) -> Figures:
    case, taints = _Case.plain(nodes, pods, pending), (Taint("pool", "NoSchedule", "other"),)
    # They are scattered among the others, and stay idle because no pod tolerates them.
    case.nodes = [
        replace(node, taints=taints) if index * _TAINTED_PERCENT % 100 >= 100 - _TAINTED_PERCENT else node
        for index, node in enumerate(case.nodes)
    ]
    return await _measure(meter, case)


async def unschedulable(meter: Meter, nodes: int, pods: int, pending: int | None = None) -> Figures:
    case = _Case.plain(nodes, pods, pending)
    # No two are alike, and they are older than the new ones, so each would be first in the queue.
    case.waiting = [Pod(f"huge-{i}", read_resources({"cpu": f"{9000 + i}m"})) for i in range(_UNSCHEDULABLE)]
    return await _measure(meter, case)


async def _measure(meter: Meter, case: _Case) -> Figures:
    async with (
        run_daemon(Settings(manual_clock=True)) as daemon,
        Client.over(daemon.entrance.open_trusted("benchmark")) as client,
    ):
        await client.call(RegisterAgents([Registration(node) for node in case.nodes]))
        running = Pod("old", _POD, labels={"app": "old"}, replicas=case.running)
        await client.call(SubmitPods([running, *case.waiting], storage=case.storage))
        await client.settle()
        heard: list[PodUpdates] = []
        client.listen(PodUpdates, heard.append)
        await client.call(WatchPods())
        with meter.timed("place") as lap:
            await client.call(SubmitPods(case.new))
            await client.settle()
    placed = sum(update.state == "bound" for event in heard for update in event.updates)
    if not placed:
        raise Refusal("no pod was placed: the pods that were running fill the nodes")
    rate, each = placed / lap.seconds, lap.seconds / placed
    meter.say(
        f"Placed {placed} of {len(case.new)} pods on {len(case.nodes)} nodes in {lap}: "
        f"{format_number(rate)} a second, {format_seconds(each)} each"
    )
    return {"placed": placed, "pods_per_s": rate, "ns_per_pod": each * 1e9}
