"""A paused daemon, and parties that speak bare messages to it."""

from contextlib import asynccontextmanager

from apportion.allocator.daemon import Settings, run_daemon
from apportion.proto import Refusal, Resources
from apportion.proto.messages import agents, clock, frameworks, operations, queries, session, tasks

R = Resources.parse
MACHINE = "cpus:4;mem:4096;disk:1000;ports:[31000-31009]"


def task(task_id, resources="cpus:1;mem:64", command="true", **fields):
    return tasks.TaskSpec(task_id, R(resources), command, **fields)


class Party:
    def __init__(self, link):
        self.link = link
        self.id = None
        self._heard = []

    async def call(self, command):
        await self.link.send(command, 1)
        while True:
            events = await self.link.receive()
            self._heard += (event for event in events if getattr(event, "ref", None) != 1)
            for answer in (event for event in events if getattr(event, "ref", None) == 1):
                if isinstance(answer, session.Error):
                    raise Refusal(answer.message, answer.code)
                return answer.result

    async def heard(self, kind):
        """Take the events of one kind that have come so far."""
        await self.call(session.Heartbeat())
        taken = [event for event in self._heard if isinstance(event, kind)]
        self._heard = [event for event in self._heard if not isinstance(event, kind)]
        return taken

    async def offers(self):
        return [offer for event in await self.heard(frameworks.Offers) for offer in event.offers]

    async def updates(self):
        return [
            (update.task_id, update.state, update.reason) for update in await self.heard(frameworks.Update)
        ]

    async def rescinded(self):
        return [offer_id for event in await self.heard(frameworks.Rescinded) for offer_id in event.offer_ids]

    async def accept(self, offers, *steps, refuse_seconds=0):
        await self.call(
            frameworks.Accept(self.id, [offer.id for offer in offers], list(steps), refuse_seconds)
        )

    async def launch(self, offers, *specs, **options):
        await self.accept(offers, operations.Launch(list(specs)), **options)

    async def acknowledge_all(self):
        states = []
        while updates := await self.heard(frameworks.Update):
            for update in updates:
                states.append((update.task_id, update.state))
                if update.uuid:
                    await self.call(frameworks.Acknowledge(self.id, update.task_id, update.uuid))
        return states

    async def report(self, framework, task_id, *states):
        reports = [agents.TaskReport(self.id, framework.id, task_id, state) for state in states]
        await self.call(agents.ReportTasks(reports))


class Scene(Party):
    """Itself the operator."""

    def __init__(self, daemon):
        super().__init__(daemon.entrance.open_trusted("operator"))
        self.daemon = daemon

    def party(self):
        return Party(self.daemon.entrance.open_trusted("party"))

    async def agent(self, agent_id="a", resources=MACHINE, running=(), returning=False, **fields):
        party = self.party()
        party.id = agent_id
        spec = agents.AgentSpec(agent_id, R(resources), **fields)
        await party.call(agents.RegisterAgents([agents.Registration(spec, tuple(running), returning)]))
        return party

    async def framework(self, *roles, framework_id=None, **fields):
        party = self.party()
        spec = frameworks.FrameworkSpec(roles=roles or ("*",), **fields)
        party.id = await party.call(frameworks.Subscribe(spec, framework_id))
        return party

    async def offered(self, *roles, **fields):
        """An agent, and a framework with an offer of all of it."""
        agent, framework = await self.agent(), await self.framework(*roles, **fields)
        await self.advance(0)
        return agent, framework, await framework.offers()

    async def advance(self, seconds):
        await self.call(clock.Advance(seconds))

    async def summary(self):
        return await self.call(queries.GetSummary())


@asynccontextmanager
async def paused(**settings):
    async with run_daemon(Settings(manual_clock=True, **settings)) as daemon:
        scene = Scene(daemon)
        yield scene
        await scene.call(queries.Audit())
