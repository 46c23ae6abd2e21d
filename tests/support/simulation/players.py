"""Agents, frameworks and an operator. Each knows only what it has been told."""

from itertools import count

from msgspec.structs import replace

from apportion.proto.errors import Refusal
from apportion.proto.messages import agents, faults, frameworks, operations, operators
from apportion.proto.messages.offers import Window
from apportion.proto.messages.tasks import UNDERWAY, Executor, TaskSpec, run_of
from apportion.proto.resources import Disk, Kind, Ranges, Reservation, Resources
from support.simulation.counting import atoms, charges, held
from support.simulation.server import Answer

ROLES = ("eng", "eng/ci", "ops")
AGENTS = tuple(f"agent-{number}" for number in range(4))
SHAPES = (
    "cpus:4;mem:1024;disk:400;ports:[1-4]",
    "cpus:2.5;mem:512;gpus:2;ports:[1-2]",
    "cpus:2;cpus(eng):2;mem:768;disk(eng):300;ports:[3-6]",
)
EXECUTOR = Executor("executor", Resources.parse("cpus:0.1;mem:32"))


class Player:
    def __init__(self, name, chance):
        self.name = name
        self.chance = chance
        self.connection = None

    @property
    def connected(self):
        return self.connection is not None and self.connection.open

    def say(self, command):
        if self.connected:
            self.connection.commands.append(command)

    def join(self):
        """What it says first on a new connection."""

    def hear(self, event):
        pass

    def crash(self):
        """Forget whatever does not outlive its process."""


class Agent(Player):
    """Some are as simple as the first release's: they know nothing of runs, and cannot be partitioned."""

    def __init__(self, name, chance, endings=None):
        super().__init__(name, chance)
        self.modern = chance.random() < 0.6
        self.registered_on = None
        self.endings = set() if endings is None else endings
        self.spec = agents.AgentSpec(name, Resources.parse(chance.choice(SHAPES)))
        self.tasks = {}
        self.returning = False

    def running(self):
        return {key: task for key, task in self.tasks.items() if task.state in UNDERWAY}

    def join(self):
        manner = self.returning, self.modern, self.modern
        self.say(agents.RegisterAgents([agents.Registration(self.spec, tuple(self.tasks.values()), *manner)]))

    def crash(self):
        self.tasks, self.returning = {}, False

    def act(self):
        draw = self.chance.random()
        if self.connected and self.registered_on is not self.connection and not self.modern:
            return
        if draw < 0.02:
            self.spec = replace(self.spec, resources=self.spec.resources + Resources.parse("cpus:1"))
            self.say(agents.UpdateAgent(self.spec))
        elif draw < 0.04:
            self.spec = replace(self.spec, attributes={"rack": self.chance.choice("ab")})
            self.say(agents.UpdateAgent(self.spec))
        elif draw < 0.05:
            self.say(agents.UnregisterAgents([self.name]))
        elif running := self.running():
            key = self.chance.choice(list(running))
            endings = ("finished", "failed", "running")
            self._report(key, "running" if running[key].state == "staging" else self.chance.choice(endings))

    def hear(self, event):
        match event:
            case agents.RunTask(_, framework_id, role, spec):
                assert (framework_id, spec.task_id) not in self.tasks, f"{self.name} is told twice: {event}"
                self.tasks[framework_id, spec.task_id] = agents.AgentTask(framework_id, role, spec, "staging")
                self._check_room()
            case agents.KillTask(_, framework_id, task_id) if (framework_id, task_id) in self.running():
                self._report((framework_id, task_id), "killed")
            case agents.ForgetTask(_, framework_id, task_id):
                self.tasks.pop((framework_id, task_id), None)
            case agents.AgentRemoved() | Answer(agents.RegisterAgents(), Refusal()):
                self.crash()
                self.connection.cut()
            case Answer(agents.RegisterAgents()):
                self.returning, self.registered_on = True, self.connection
            case agents.RegisterAgain():
                self.join()
            case agents.EndTask(_, ending) if (ending.framework_id, ending.task_id) in self.running():
                self._report((ending.framework_id, ending.task_id), ending.state)

    def _report(self, key, state):
        self.tasks[key] = replace(self.tasks[key], state=state)
        spec = self.tasks[key].task
        if state == "finished":
            self.endings.add(spec.name or run_of(spec))
        report = agents.TaskReport(self.name, *key, state, run=run_of(spec) if self.modern else "")
        self.say(agents.ReportTasks([report]))

    def _check_room(self):
        """The promise that matters most, judged on the machine itself."""
        running = [(task.framework_id, task.task) for task in self.running().values()]
        excess = held(charges(running), physical=True) - atoms(self.spec.resources, physical=True)
        assert not excess, f"{self.name} lacks {excess} to run {running}"


class Framework(Player):
    def __init__(self, name, chance):
        super().__init__(name, chance)
        self.id = None
        self.spec = self._new_spec()
        self.offers = {}
        self.diligence = 0.9
        """How likely it is to acknowledge an update."""
        self.inverse_offers = []
        self.tasks = {}
        self._numbers = count()

    def join(self):
        self.offers.clear()
        self.say(frameworks.Subscribe(self.spec, self.id))

    def crash(self):
        self.tasks.clear()
        if self.chance.random() < 0.3:
            self.id = None

    def hear(self, event):
        match event:
            case frameworks.Subscribed(framework_id):
                if framework_id != self.id:
                    self.id, self.tasks = framework_id, {}
            case frameworks.Offers(_, offers):
                self.offers |= {offer.id: offer for offer in offers}
            case frameworks.Rescinded(_, offer_ids) if self.chance.random() < 0.8:
                self.offers = {key: offer for key, offer in self.offers.items() if key not in offer_ids}
            case frameworks.InverseOffers(_, inverse_offers):
                self.inverse_offers = [offer.id for offer in inverse_offers]
            case frameworks.Update():
                self.tasks[event.task_id] = event.state
                if event.uuid and self.chance.random() < self.diligence:
                    self.say(frameworks.Acknowledge(event.framework_id, event.task_id, event.uuid))
            case frameworks.Unsubscribed() | Answer(frameworks.Subscribe(), Refusal()):
                self.id = None
                self.connection.cut()

    def act(self):
        chance = self.chance
        if self.id is None:
            return
        if self.offers and chance.random() < 0.85:
            self._answer_offer(self.offers.pop(chance.choice(list(self.offers))))
            return
        draw = chance.random()
        if draw < 0.25 and self.tasks:
            self.say(frameworks.Kill(self.id, chance.choice(list(self.tasks))))
        elif draw < 0.35:
            self.say(frameworks.Reconcile(self.id, tuple(self.tasks)[: chance.randrange(4)]))
        elif draw < 0.42:
            self.say(frameworks.Suppress(self.id, self.spec.roles[:1]))
        elif draw < 0.5:
            self.spec = self._new_spec()
            self.say(frameworks.UpdateFramework(self.id, self.spec))
        elif draw < 0.55:
            self.say(frameworks.Shutdown(self.id, chance.choice(AGENTS), EXECUTOR.id))
        elif draw < 0.65:
            self.say(frameworks.AnswerInverseOffers(self.id, self.inverse_offers, chance.random() < 0.5))
        elif draw < 0.67:
            self.say(frameworks.Teardown(self.id))
        else:
            self.say(frameworks.Revive(self.id))

    def _new_spec(self):
        roles = tuple(self.chance.sample(ROLES, self.chance.choice((1, 1, 2))))
        capabilities = ("GPU_RESOURCES", "SHARED_RESOURCES", "RESERVATION_REFINEMENT", "PARTITION_AWARE")
        timeout = self.chance.choice((0, 20, 1000, 1000))
        return frameworks.FrameworkSpec(
            self.name, roles, (), capabilities[: self.chance.randint(2, 4)], timeout
        )

    def _answer_offer(self, offer):
        chance = self.chance
        refuse_seconds = chance.choice((0, 0, 0, 2, 10))
        if chance.random() < 0.15:
            self.say(frameworks.Decline(self.id, [offer.id], refuse_seconds))
            return
        # Operations are drawn against the whole offer, so that later ones often ask for what is gone.
        planned = [self._operation(offer) for _ in range(chance.randint(1, 3))]
        siblings = [other.id for other in self.offers.values() if other.agent.id == offer.agent.id]
        self.say(
            frameworks.Accept(self.id, [offer.id, *siblings[: chance.randrange(2)]], planned, refuse_seconds)
        )

    def _operation(self, offer):
        draw = self.chance.random()
        if draw < 0.3:
            return conversion(self.chance, offer.resources, offer.role)
        if draw < 0.4:
            return operations.LaunchGroup(EXECUTOR, [self._task(offer), self._task(offer)])
        task = self._task(offer)
        return operations.Launch([replace(task, command=None, executor=EXECUTOR) if draw < 0.5 else task])

    def _task(self, offer):
        task_id = name = f"{self.name}-task-{next(self._numbers)}"
        ended = [each for each, state in self.tasks.items() if state in ("finished", "failed", "killed")]
        if ended and self.chance.random() < 0.5:
            task_id = ended[-1]
        self.tasks[task_id] = "staging"
        entries = [entry for entry in offer.resources.entries() if self.chance.random() < 0.7]
        return TaskSpec(
            task_id, Resources.of(part_of(self.chance, *entry) for entry in entries), "work", name=name
        )


class Operator(Player):
    def __init__(self, name, chance):
        super().__init__(name, chance)
        self.seen = None
        """Its last look at the cluster, which may be out of date by the time a command arrives."""

    def act(self):
        chance = self.chance
        role, agent_id = chance.choice(ROLES), chance.choice(AGENTS)
        amounts = [{}, {"cpus": chance.randint(0, 3)}, {"cpus": chance.randint(3, 9), "mem": 2048}]
        window = Window(self.seen.summary.now + 10)
        commands = [
            operators.SetWeights({role: chance.choice((0.5, 1, 3)), "ops": chance.choice((2, 2, -1))}),
            operators.SetQuotas(
                [operators.Quota(role, chance.choice(amounts[:2]), chance.choice(amounts[::2]))],
                chance.random() < 0.5,
            ),
            operators.SetAllowList(chance.choice((None, None, chance.sample(AGENTS, 3)))),
            operators.SetMaintenance([operators.Maintenance(chance.sample(AGENTS, 2), window)]),
            chance.choice((operators.StartMaintenance, operators.StopMaintenance))([agent_id]),
            chance.choice((operators.DeactivateAgent, operators.RemoveAgent))(agent_id),
            operators.DrainAgent(agent_id, chance.random() < 0.5),
        ]
        commands += [faults.Partition(agent_id), faults.Heal(agent_id)] * 3
        for task in self.seen.tasks[-1:]:
            commands.append(
                chance.choice((faults.FailTask, operators.StopTask))(task.spec.task_id, task.framework_id)
            )
        commands += (
            operators.ReactivateAgent(agent.spec.id) for agent in self.seen.agents if agent.deactivated
        )
        commands += (operators.RemoveFramework(framework.id) for framework in self.seen.frameworks[:1])
        commands += (
            operators.Operate(agent.spec.id, conversion(chance, agent.total, role))
            for agent in self.seen.agents
        )
        self.say(chance.choice(commands))


def part_of(chance, kind, amount):
    if kind.type == "RANGES":
        port = chance.choice(chance.choice(amount.pairs()))
        return kind, Ranges.of([(port, port)])
    unit = Resources.parse({"cpus": "cpus:0.5", "gpus": "gpus:1"}.get(kind.name, "mem:100")).plain
    return kind, amount if kind.indivisible else min(amount, sum(unit.values()) * chance.randint(1, 2))


def conversion(chance, resources, role):
    """Reserve, unreserve, create or destroy a part of these, whichever suits that part."""
    entries = list(resources.entries())
    disks = [entry for entry in entries if entry[0].name == "disk"]
    kind, amount = part_of(chance, *chance.choice(disks if disks and chance.random() < 0.6 else entries))
    if kind.volume_id:
        operation = operations.DestroyVolumes
    elif kind.name == "disk" and kind.reservations and chance.random() < 0.8:
        operation = operations.CreateVolumes
        volume = Disk(volume_id=f"volume-{chance.randrange(3)}", container_path="data", mode="RW")
        kind = kind._replace(disk=volume, shared=chance.random() < 0.5)
    elif kind.reservations and kind.reservations[-1].dynamic and chance.random() < 0.7:
        operation = operations.Unreserve
    else:
        operation = operations.Reserve
        outer = tuple(level for level in kind.reservations if role.startswith(level.role + "/"))
        kind = Kind(kind.name, kind.type, (*outer, Reservation(role, dynamic=True)))
    return operation(Resources.of([(kind, amount)]))
