"""A slow predicate that refuses the best-ranked nodes, under each setting of `try-nodes-concurrency`."""

from contextlib import AsyncExitStack
from itertools import cycle, permutations

import trio

from apportion.agents import Client
from apportion.allocator.daemon import Settings, run_daemon
from apportion.bench.cases.meter import Figures, Meter, format_seconds
from apportion.bench.cases.placement import make_nodes
from apportion.proto.errors import Refusal
from apportion.proto.messages.agents import AgentSpec, RegisterAgents, Registration
from apportion.proto.messages.pods import GetPods, Pod, SubmitPods

_MODES: dict[str, int | str] = {"serial": 1, "batches": 32, "adaptive": "adaptive"}
_PREDICATE_SECONDS = 0.001
_CALLS_PER_MODE = 1500
_FEWEST_ROUNDS, _MOST_ROUNDS = 6, 300


async def try_nodes(meter: Meter, nodes: int, failing: int) -> Figures:
    """Each time is the median, over some rounds, from submitting one pod until it is bound."""
    if failing >= nodes:
        raise Refusal("at least one node must pass the predicate")
    specs = make_nodes(nodes)
    # Among equals the first node wins, and idle ones beat the rest, so these always rank first.
    refused = {spec.id for spec in specs[:failing]}

    async def slow(pod: Pod, node: AgentSpec) -> bool:
        await trio.sleep(_PREDICATE_SECONDS)
        return node.id not in refused

    async with AsyncExitStack() as stack:
        clients = {}
        for mode, concurrency in _MODES.items():
            settings = Settings(manual_clock=True, predicates=[slow], try_nodes_concurrency=concurrency)
            daemon = await stack.enter_async_context(run_daemon(settings))
            clients[mode] = await stack.enter_async_context(Client.over(daemon.entrance.open_trusted(mode)))
            await clients[mode].call(RegisterAgents([Registration(spec) for spec in specs]))
        # The modes take turns in every order, so that a busy spell falls on them alike.
        orders = cycle(permutations(_MODES))
        for index in range(max(_FEWEST_ROUNDS, min(_MOST_ROUNDS, _CALLS_PER_MODE // (failing + 1)))):
            for mode in next(orders):
                with meter.timed(mode):
                    await clients[mode].call(SubmitPods([Pod(f"pod-{index}")]))
                    await clients[mode].settle()
        chosen = {tuple(pod.node for pod in await client.call(GetPods())) for client in clients.values()}
    if len(chosen) > 1 or not refused.isdisjoint(*chosen):
        raise Refusal("the modes did not all choose the same, accepted nodes")
    serial = meter.median("serial")
    for mode in _MODES:
        seconds = meter.median(mode)
        meter.say(f"{mode}: {format_seconds(seconds)} a pod, {serial / seconds:.2f} times as fast as serial")
    return {f"{mode}_s": meter.median(mode) for mode in _MODES}
