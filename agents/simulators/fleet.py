"""Simulated agents: any number of them on one connection."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from msgspec.structs import replace

from apportion.agents.client.client import Client
from apportion.agents.client.reconnecting import warn
from apportion.agents.simulators.workload import Workload
from apportion.proto.errors import Refusal
from apportion.proto.messages.agents import (
    AgentEvent,
    AgentRemoved,
    AgentSpec,
    EndTask,
    RegisterAgain,
    RegisterAgents,
    Registration,
    Taint,
    UnregisterAgents,
    UpdateAgent,
)
from apportion.proto.resources import Resources

HOSTNAME_LABEL = "kubernetes.io/hostname"
_BATCH = 1000
_MOST_COPIES = 1000


def identical_agents(
    count: int,
    resources: Resources | str,
    *,
    prefix: str = "agent",
    first: int = 0,
    attributes: Mapping[str, str | float] | None = None,
    labels: Mapping[str, str] | None = None,
    taints: Iterable[Taint] = (),
    max_pods: int | None = None,
    hostname: str = "",
    address: str = "",
) -> list[AgentSpec]:
    """Agents named `agent-00000`, `agent-00001` and so on. Without a `hostname`, each one's is its name."""
    fields = dict(attributes or {}), dict(labels or {}), tuple(taints), False, max_pods
    model = AgentSpec("", Resources.parse(resources), hostname, *fields, address=address)
    return [replace(model, id=f"{prefix}-{number:05d}") for number in range(first, first + count)]


class SimulatedAgents:
    """A task whose command is `sleep N` or `exit N` ends as it says. Any other runs until it is killed.

    A share of the tasks, `failure_rate`, fails on the way, and each takes up to `start_delay` seconds to
    start. With `rename`, agents whose ids are taken register as ID-2, ID-3 and so on.
    """

    done = False

    def __init__(
        self,
        agents: Iterable[AgentSpec | Registration] = (),
        *,
        failure_rate: float = 0.0,
        start_delay: float = 0.0,
        seed: int = 0,
        rename: bool = False,
    ) -> None:
        self.agents: dict[str, AgentSpec] = {}
        """Those that are registered, by id."""
        self._newcomers = list(agents)
        self._workload = Workload(failure_rate, start_delay, seed)
        self._recalled: list[str] = []
        self._rename = rename
        self._copy = 1
        self._client: Client | None = None

    async def register(self, agents: Iterable[AgentSpec | Registration]) -> None:
        """Add agents while connected. A `Registration` brings tasks that the agent already runs."""
        given = (Registration(each) if isinstance(each, AgentSpec) else each for each in agents)
        registrations = (replace(each, simulated=True, wants_runs=True) for each in given)
        for batch in _batches(registrations):
            await self._introduce(batch)
        await self._connected().ask_to_react()

    async def update(self, agent: AgentSpec) -> None:
        """Change an agent's resources, attributes, labels or taints."""
        await self._connected().call(UpdateAgent(agent))
        self.agents[agent.id] = agent

    async def unregister(self, agent_ids: Iterable[str]) -> None:
        remaining = iter(agent_ids)
        while batch := list(islice(remaining, _BATCH)):
            await self._connected().call(UnregisterAgents(batch))
            for agent_id in batch:
                self._drop(agent_id)

    async def join(self, client: Client) -> None:
        self._client = client
        self._recalled.clear()
        client.listen(AgentEvent, self._workload.tasks.hear)
        client.listen(AgentRemoved, lambda event: self._drop(event.agent_id))
        client.listen(EndTask, lambda event: self._workload.end(event.ending))
        client.listen(RegisterAgain, lambda event: self._recalled.append(event.agent_id))
        for batch in _batches(self._returning(list(self.agents))):
            await self._bring_back(batch)
        newcomers, self._newcomers = self._newcomers, []
        await self.register(newcomers)

    async def react(self, now: float) -> float | None:
        client, reports = self._connected(), self._workload.reports(now)
        if self._recalled:
            recalled, self._recalled = self._recalled, []
            for batch in _batches(self._returning(dict.fromkeys(recalled))):
                await client.send(RegisterAgents(batch))
        for command in reports:
            await client.send(command)
        return self._workload.next_deadline()

    async def leave(self) -> None:
        await self.unregister(list(self.agents))

    def _returning(self, agent_ids: Iterable[str]) -> Iterator[Registration]:
        for agent_id in agent_ids:
            if agent_id in self.agents:
                tasks = self._workload.tasks.on(agent_id)
                yield Registration(self.agents[agent_id], tasks, True, simulated=True, wants_runs=True)

    async def _introduce(self, batch: list[Registration]) -> None:
        while True:
            named = batch if self._copy == 1 else [_renamed(each, f"-{self._copy}") for each in batch]
            # Known before they are sent, since their first events may come ahead of the reply.
            new = [each for each in named if each.agent.id not in self.agents]
            for each in new:
                self.agents[each.agent.id] = each.agent
                for task in each.tasks:
                    self._workload.adopt(each.agent.id, task)
            try:
                return await self._connected().call(RegisterAgents(named))
            except Refusal as refusal:
                for each in new:
                    self._drop(each.agent.id)
                if not (self._rename and refusal.code == "conflict" and self._copy < _MOST_COPIES):
                    raise
                self._copy += 1

    async def _bring_back(self, batch: list[Registration]) -> None:
        """One agent that is no longer welcome must not keep the others out."""
        try:
            await self._connected().call(RegisterAgents(batch))
        except Refusal as refusal:
            if refusal.code in ("unavailable", "not_leader"):
                raise
            if len(batch) == 1:
                warn("agent refused", agent=batch[0].agent.id, cause=str(refusal))
                self._drop(batch[0].agent.id)
            else:
                await self._bring_back(batch[: len(batch) // 2])
                await self._bring_back(batch[len(batch) // 2 :])

    def _drop(self, agent_id: str) -> None:
        self.agents.pop(agent_id, None)
        self._workload.tasks.drop_agent(agent_id)

    def _connected(self) -> Client:
        if self._client is None:
            raise Refusal("these simulated agents have not joined a cluster yet", "unavailable")
        return self._client


def _batches(registrations: Iterable[Registration]) -> Iterator[list[Registration]]:
    """Tasks count towards the size of a batch, so that it fits a frame."""
    batch: list[Registration] = []
    size = 0
    for registration in registrations:
        batch.append(registration)
        size += 1 + len(registration.tasks)
        if size >= _BATCH:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _renamed(registration: Registration, suffix: str) -> Registration:
    agent = registration.agent
    labels = {key: value + suffix * (key == HOSTNAME_LABEL) for key, value in agent.labels.items()}
    agent = replace(agent, id=agent.id + suffix, hostname=agent.hostname and agent.hostname + suffix)
    return replace(registration, agent=replace(agent, labels=labels))
