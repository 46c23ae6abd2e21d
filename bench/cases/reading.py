"""What it costs to look at the cluster."""

import resource
import time
from http.client import HTTPConnection

import trio

from apportion.agents import Client, SimulatedAgents, connect, simulate
from apportion.allocator.daemon.collector import not_collecting
from apportion.allocator.testing import paused_cluster
from apportion.bench.cases.meter import Figures, Meter, format_number, format_seconds, peak_mib
from apportion.bench.cases.rounds import INTERVAL, Rounds, in_role
from apportion.bench.daemon_process import daemon_process

_SNAPSHOTS, _READS = 9, 3
_PROBE_SECONDS = 0.002


async def metrics(meter: Meter, agents: int, frameworks: int) -> Figures:
    """Each framework has a role of its own, because it is roles that the metrics grow with."""
    meter.say(f"Using {agents} agents and {frameworks} frameworks")
    figures = {}
    async with paused_cluster(port=0) as cluster:
        rounds = Rounds(meter, cluster.client, cluster.register)
        await rounds.add_frameworks([in_role(f"role{number}") for number in range(frameworks)])
        await rounds.add_agents(agents)
        for phase, path in (("snapshot", "/metrics/snapshot"), ("prometheus", "/metrics")):
            for _ in range(_SNAPSHOTS):
                with meter.timed(phase):
                    size = await _get(cluster.daemon.http or "", path)
            figures[f"{phase}_s"] = meter.median(phase)
            meter.say(f"GET {path} took {format_seconds(meter.median(phase))} for {size} bytes")
    return figures


async def read_state(meter: Meter, agents: int, frameworks: int) -> Figures:
    """Cycles are asked for all through the reading, from another process. The slowest is the hold-up."""
    meter.say(f"Using {agents} agents and {frameworks} frameworks")
    fleet, waits = SimulatedAgents(), []
    async with (
        daemon_process("--manual-clock", "--port", "0", profiles=meter.profiles) as daemon,
        simulate(daemon.wire, fleet),
        connect(daemon.wire) as client,
    ):
        rounds = Rounds(meter, client, fleet.register)
        await rounds.add_frameworks([in_role("*")] * frameworks)
        await rounds.add_agents(agents)
        await client.advance(INTERVAL)
        for _ in range(_READS):
            async with daemon.profiling(meter.is_profiled("read")):
                # A collection in this process would be blamed on the daemon.
                with not_collecting(), meter.timed("read") as lap:
                    size, seconds = await _read_among_cycles(daemon.http, client)
            waits += seconds
            meter.say(
                f"GET /state took {lap} for {format_number(size / 2**20)} MiB, and the slowest of "
                f"{len(seconds)} cycles meanwhile took {format_seconds(max(seconds))}"
            )
    peak = peak_mib(resource.RUSAGE_CHILDREN)
    return {"read_s": meter.median("read"), "longest_hold_up_s": max(waits), "peak_mib": peak}


async def _read_among_cycles(address: str, client: Client) -> tuple[int, list[float]]:
    sizes, seconds = [], []

    async def read() -> None:
        sizes.append(await _get(address, "/state"))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(read)
        while not sizes:
            asked = time.perf_counter()
            await client.advance(INTERVAL)
            seconds.append(time.perf_counter() - asked)
            await trio.sleep(_PROBE_SECONDS)
    return sizes[0], seconds


async def _get(address: str, path: str) -> int:
    """Returns the length of the body, which is not kept."""

    def fetch() -> int:
        connection = HTTPConnection(address, timeout=600)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            if response.status != 200:
                raise RuntimeError(f"GET {path} was answered with {response.status}")
            return sum(map(len, iter(lambda: response.read(2**20), b"")))
        finally:
            connection.close()

    return await trio.to_thread.run_sync(fetch, abandon_on_cancel=True)
