"""The experiment of Weng et al.: ask for more GPU than there is, and see how much is given out."""

from collections import Counter
from collections.abc import Sequence
from random import Random

from apportion.allocator.placement import Policy
from apportion.bench.simulate.cluster import Cluster, Placed
from apportion.bench.simulate.trace import TraceNode, TracePod
from apportion.proto.errors import Refusal
from apportion.proto.resources.amounts import DEVICE

MOST_PODS = 2_000_000


def draw_pods(
    nodes: Sequence[TraceNode], pods: Sequence[TracePod], fill: float, seed: int
) -> tuple[list[TracePod], dict[str, str]]:
    """The pods shuffled, then random copies, until they ask for `fill` times the GPUs.

    A pod's arrival is the share of the GPUs asked for so far. The dictionary has each copy's original.
    """
    capacity = sum(node.gpus for node in nodes) * DEVICE
    once = sum(pod.request.total_gpu_milli for pod in pods)
    if not (capacity and once):
        raise Refusal(f"--fill counts GPUs, and no {'pod asks for' if capacity else 'node has'} any")
    if fill * capacity / once * len(pods) > MOST_PODS:
        raise Refusal(f"--fill {fill:g} would take more than the limit of {MOST_PODS:,} pods", "limit")
    random, wanted = Random(seed), max(1, round(fill * capacity))
    originals = random.sample(pods, len(pods))
    names, copies = {pod.name for pod in pods}, Counter[str]()
    drawn: list[TracePod] = []
    copied: dict[str, str] = {}
    asked = 0
    while asked < wanted or (originals and once <= wanted):
        if originals:
            name = (pod := originals.pop()).name
        else:
            name = (pod := random.choice(pods)).name
            while name in names:
                copies[pod.name] += 1
                name = f"{pod.name}-copy-{copies[pod.name]}"
            copied[name] = pod.name
        asked += pod.request.total_gpu_milli
        drawn.append(TracePod(name, pod.request, asked / capacity))
    return drawn, copied


def play_fill(nodes: Sequence[TraceNode], pods: Sequence[TracePod], policy: Policy) -> list[Placed]:
    """Nothing leaves, and a pod that does not fit is dropped. The policy is told the mix beforehand."""
    cluster = Cluster(nodes, policy)
    for pod in pods:
        cluster.announce(pod)
    for pod in pods:
        cluster.place(pod, pod.arrival)
    return cluster.placed
