"""`python -m apportion.bench.soak`: a daemon's memory as tasks, pods, frameworks and agents come and go."""

import math
import os
from collections import Counter
from itertools import count
from pathlib import Path
from statistics import median

import cyclopts
import trio

from apportion.agents import BatchFramework, Client, SimulatedAgents, connect, identical_agents, simulate
from apportion.agents.concurrency import background
from apportion.bench.daemon_process import daemon_process
from apportion.proto.errors import Refusal
from apportion.proto.messages.pods import Pod, PodUpdates, SubmitPods, WatchPods
from apportion.proto.resources import Resources

_AGENT = "cpus:16;mem:65536;disk:100000;ports:[31000-32000]"
_TASK = Resources.parse("cpus:1;mem:1024")
_TASK_SECONDS = 2.0
_SAMPLES = 20
_COLUMNS = ("seconds", "memory MiB", "tasks", "pods", "frameworks", "agents")


def soak(
    *, seconds: float = 600, agents: int = 10_000, frameworks: int = 10, tasks: int = 200, pods: int = 200
) -> None:
    """Keep a daemon busy, and print its resident memory beside how much has come and gone. Needs Linux.

    Args:
        seconds: How long to run.
        agents: The size of the cluster. One in a thousand is replaced each second.
        frameworks: How many run at once. Each that finishes is replaced by another, in a new role.
        tasks: The tasks of each framework.
        pods: The pods in each batch. The next batch follows once they have finished.
    """
    if not (0 < seconds < math.inf and agents > 0 and tasks > 0 and min(frameworks, pods) >= 0):
        raise Refusal("seconds, agents and tasks must be above zero, and frameworks and pods not below it")
    memory = trio.run(_Soak(agents, frameworks, tasks, pods).run, seconds)
    # The first half is left out: histories of ended tasks and pods are still filling up to their limits.
    third, fourth = (
        median(memory[len(memory) * part // 4 : len(memory) * (part + 1) // 4]) for part in (2, 3)
    )
    print(f"Medians: third quarter {third:.1f} MiB, last {fourth:.1f} MiB: {fourth / third - 1:+.1%}")


class _Soak:
    def __init__(self, agents: int, frameworks: int, tasks: int, pods: int) -> None:
        self._agents, self._frameworks, self._tasks, self._pods = agents, frameworks, tasks, pods
        self._ended: Counter[str] = Counter()
        self._names = (f"soak-{number}" for number in count())

    async def run(self, seconds: float) -> list[float]:
        fleet = SimulatedAgents(identical_agents(self._agents, _AGENT), failure_rate=0.02)
        async with (
            daemon_process() as daemon,
            simulate(daemon.wire, fleet),
            connect(daemon.wire) as client,
            background() as nursery,
        ):
            nursery.start_soon(self._replace_agents, fleet)
            if self._pods:
                nursery.start_soon(self._submit_pods, client)
            for _ in range(self._frameworks):
                nursery.start_soon(self._run_frameworks, daemon.wire)
            return await self._watch(daemon.process.pid, seconds)

    async def _watch(self, pid: int, seconds: float) -> list[float]:
        print(*(f"{title:>11}" for title in _COLUMNS))
        started, memory = trio.current_time(), []
        for sample in range(1, _SAMPLES + 1):
            await trio.sleep_until(started + seconds * sample / _SAMPLES)
            pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
            memory.append(pages * os.sysconf("SC_PAGE_SIZE") / 2**20)
            ended = (f"{self._ended[column]:11,}" for column in _COLUMNS[2:])
            print(f"{trio.current_time() - started:11.0f} {memory[-1]:11.1f}", *ended, flush=True)
        return memory

    async def _run_frameworks(self, address: str) -> None:
        for name in self._names:
            batch = BatchFramework(
                name, f"jobs/{name}", tasks=self._tasks, resources=_TASK, seconds=_TASK_SECONDS
            )
            async with simulate(address, batch, wait=60) as simulation:
                await simulation.wait()
            self._ended.update(frameworks=1, tasks=batch.finished + batch.failed)

    async def _submit_pods(self, client: Client) -> None:
        def count_endings(event: PodUpdates) -> None:
            self._ended["pods"] += sum(each.state not in ("bound", "running") for each in event.updates)

        client.listen(PodUpdates, count_endings)
        await client.call(WatchPods())
        submitted = 0
        for name in self._names:
            pod = Pod(
                name, _TASK, labels={"app": name}, command=f"sleep {_TASK_SECONDS}", replicas=self._pods
            )
            submitted += await client.call(SubmitPods([pod], f"pods/{name}"))
            while self._ended["pods"] < submitted:
                await client.arrivals.next_ring().wait()

    async def _replace_agents(self, fleet: SimulatedAgents) -> None:
        each_time = math.ceil(self._agents / 1000)
        for first in count(self._agents, each_time):
            await trio.sleep(1000 * each_time / self._agents)
            await fleet.register(identical_agents(each_time, _AGENT, first=first))
            await fleet.unregister(list(fleet.agents)[:each_time])
            self._ended["agents"] += each_time


if __name__ == "__main__":
    try:
        cyclopts.run(soak)
    except Refusal as refusal:
        raise SystemExit(f"error: {refusal}") from None
