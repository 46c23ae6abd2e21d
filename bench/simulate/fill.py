"""The experiment of Weng et al.: ask for more than there is, and see how much is given out."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from random import Random

from apportion.allocator.placement import Placer, Policy
from apportion.bench.simulate.trace import Job, Node, Outcome, Placed, capacity, pod_for
from apportion.proto.errors import Refusal

MOST_PODS = 2_000_000


def filled_resource(jobs: Sequence[Job]) -> str:
    return "gpu" if any(job.request.devices for job in jobs) else "cpu"


def draw_pods(
    nodes: Sequence[Node], jobs: Sequence[Job], fill: float, seed: int
) -> tuple[list[Job], dict[str, str]]:
    """The jobs' pods shuffled, then random copies, until they ask for `fill` times the GPUs, or else CPUs.

    A pod's arrival is the share asked for so far. The dictionary has each copy's original.
    """
    resource = filled_resource(jobs)
    total, once = capacity(nodes)[resource], sum(job.amount(resource) for job in jobs)
    if not (total and once):
        raise Refusal(
            f"--fill counts {resource.upper()}s, and no {'pod asks for' if total else 'node has'} any"
        )
    if max(fill * total / once, 1) * sum(job.replicas for job in jobs) > MOST_PODS:
        raise Refusal(f"--fill {fill:g} would take more than the limit of {MOST_PODS:,} pods", "limit")
    pods = [
        Job(job.name if job.replicas == 1 else f"{job.name}/{index}", job.request)
        for job in jobs
        for index in range(job.replicas)
    ]
    random, wanted = Random(seed), max(1, round(fill * total))
    originals = random.sample(pods, len(pods))
    names, copies = {pod.name for pod in pods}, Counter[str]()
    drawn: list[Job] = []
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
        asked += pod.amount(resource)
        drawn.append(Job(name, pod.request, asked / total))
    return drawn, copied


def play_fill(nodes: Sequence[Node], pods: Sequence[Job], policy: Policy) -> Outcome:
    """Nothing leaves, and a pod that does not fit is dropped. The policy is told the mix beforehand."""
    placer = Placer(policy.name, [policy])
    for node in nodes:
        placer.add_node(node.spec)
    shape = cache(lambda request: placer.shape(pod_for(request)))
    reason = cache(lambda request: placer.explain(shape(request)).message)
    for pod in pods:
        placer.submitted(shape(pod.request))
    outcome = Outcome([], {})
    for pod in pods:
        if binding := placer.place(shape(pod.request)):
            outcome.placed.append(Placed(pod, binding.node, binding.gpus, pod.arrival))
        else:
            outcome.reasons[pod.name] = reason(pod.request)
    return outcome
