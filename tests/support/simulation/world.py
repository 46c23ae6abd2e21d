"""One run: a storm in which anything may be late, lost or repeated, then a calm in which all must agree."""

import random
from contextlib import contextmanager

from apportion.allocator.core import Rules
from apportion.allocator.daemon import Settings
from apportion.allocator.daemon.placing import Placing
from apportion.allocator.master.cluster import Timeouts
from apportion.proto.messages import faults, frameworks, operators, pods
from apportion.proto.messages.agents import RegisterAgents
from apportion.proto.messages.tasks import UNDERWAY
from support.simulation.checker import Checker
from support.simulation.counting import atoms, held
from support.simulation.players import AGENTS, ROLES, Agent, Framework, Operator
from support.simulation.pods import Submitter
from support.simulation.server import Server

STEPS = 600
TIMEOUTS = {"agent": 25.0, "recovery": 10.0}
_STORY_LINES = 60


def simulate(seed):
    world = World(seed)
    with world.retelling():
        world.storm()
        world.calm()
        world.check_agreement()
        world.check_nothing_leaked()
    return world


class World:
    def __init__(self, seed):
        self.seed = seed
        self.story = []
        self.chance = chance = random.Random(seed)
        preemption = chance.random() < 0.6
        self.checker = Checker(TIMEOUTS["recovery"], preemption)
        rules = Rules(seed=seed, sorter=chance.choice(("drf", "drf", "random")))
        timeouts = Timeouts(offer=chance.choice((None, 5.0)), **TIMEOUTS)
        self.server = Server(
            rules,
            timeouts,
            Placing(Settings(preemption=preemption)).options,
            self.checker,
            self.story,
            chance,
        )
        self.agents = [Agent(name, chance, self.checker.endings) for name in AGENTS]
        self.frameworks = [Framework(f"player-{number}", chance) for number in range(3)]
        self.operator = Operator("operator", chance)
        self.submitter, self._pod_rate = Submitter("submitter", chance), chance.choice((0, 0, 3))
        self.players = [*self.agents, *self.frameworks, self.submitter, self.operator]

    @contextmanager
    def retelling(self):
        try:
            yield
        except Exception as error:
            error.add_note("\n".join(str(line)[:600] for line in self.story[-_STORY_LINES:]))
            error.add_note(
                f"Seed {self.seed} failed. Run it alone with APPORTION_SEEDS={self.seed}-{self.seed}"
            )
            raise

    def storm(self):
        chance = self.chance
        # Each run has its own weather, since some faults need one kind of trouble and none of the others.
        troubles = (self._cut, self._crash, self._repeat, self._restart)
        moves = {trouble: chance.choice((0, 0.5, 2)) for trouble in troubles}
        moves[self._cut] *= 3
        moves |= {self.server.back_up: 1, self.server.restore: chance.choice((0, 0, 0.5))}
        self.server.slicing = chance.choice((0, 0, 0.05, 0.3))
        moves |= {self._act: 35, self._carry: 25, self._commit: 10, self._tick: 15}
        moves |= {self._notice: chance.choice((0, 3)), self.flush: chance.choice((5, 20))}
        moves |= {self._reconnect: chance.choice((3, 10))}
        for move in chance.choices(list(moves), list(moves.values()), k=STEPS):
            move()

    def calm(self):
        self.server.slicing = 0
        self.flush()
        self.connect(self.operator)
        self.operate(*map(faults.Heal, AGENTS))
        self.operate(operators.StopMaintenance(self.checker.seen.maintenance.down))
        for rounds in range(10):
            # A drain may end, and so remove its agent, in any round.
            if rounds >= 4 and all(player.connected for player in self.players):
                break
            for connection in [each for each in self.server.connections if not each.open]:
                self.server.notice_loss(connection)
                self.server.finish_work()
            for player in self.players:
                self.connect(player)
            self.flush()
            self.server.advance(1)
            self.flush()
        assert all(player.connected for player in self.players), "someone cannot get back in"

    def check_agreement(self):
        """The master, the agents and, once they have asked, the frameworks name the same tasks."""
        for framework in self.frameworks:
            framework.diligence = 1
        self.server.advance(600)  # Every update is sent again.
        self.flush()
        for framework in self.frameworks:
            framework.say(frameworks.Reconcile(framework.id))
            framework.say(frameworks.Reconcile(framework.id, tuple(framework.tasks)))
        self.flush()
        booked = {(task.agent_id, task.framework_id, task.spec.task_id) for task in self.checker.seen.tasks}
        running = {(agent.name, *key) for agent in self.agents for key in agent.running()}
        assert booked == running, f"only booked: {booked - running}; only running: {running - booked}"
        for framework in self.frameworks:
            believed = {task_id for task_id, state in framework.tasks.items() if state in UNDERWAY}
            its_own = {task_id for _, owner, task_id in running if owner == framework.id}
            assert believed == its_own, f"{framework.id} is wrong about {believed ^ its_own}"

    def check_nothing_leaked(self):
        """With everyone gone and every rule lifted, a newcomer is offered the whole cluster."""
        self.operate(
            *(operators.RemoveFramework(framework.id) for framework in self.checker.seen.frameworks),
            pods.DeletePods(tuple(pod.id for pod in self.checker.seen.pods)),
            operators.SetQuotas([operators.Quota(role) for role in ROLES]),
            operators.SetAllowList(None),
        )
        self.operate(*(operators.ReactivateAgent(name) for name in AGENTS))
        left = [*self.checker.seen.tasks, *(task for agent in self.agents for task in agent.tasks.values())]
        assert not left, f"{left} are left"
        newcomer = Framework("newcomer", self.chance)
        everything = {role: [] for role in ROLES}
        capabilities = ("GPU_RESOURCES", "SHARED_RESOURCES", "RESERVATION_REFINEMENT")
        newcomer.spec = frameworks.FrameworkSpec("", ROLES, (), capabilities, 0, everything)
        self.players.append(newcomer)
        self.connect(newcomer)
        self.flush()
        self.server.advance(1)
        for agent in self.checker.seen.agents:
            if agent.connected:
                assert held(offer.resources for offer in agent.offers) == atoms(agent.total), agent

    def _act(self):
        self.operator.seen = self.checker.seen
        holders = [framework for framework in self.frameworks if framework.offers]
        self.chance.choice([*self.players, *holders * 6, *[self.submitter] * self._pod_rate]).act()

    def _carry(self):
        for player in self.chance.sample(self.players, 3):
            if (
                player.connected
                and (player.connection.commands or player.connection.work)
                and self.chance.random() < 0.7
            ):
                self.server.receive(player.connection)
            for _ in range(self.chance.randrange(4)):
                if player.connected and player.connection.events:
                    player.hear(player.connection.events.popleft())

    def _commit(self):
        for _ in range(self.chance.randint(0, len(self.server.uncommitted))):
            self.server.commit()

    def _tick(self):
        self.server.advance(self.chance.choice((0, 0.3, 1, 1, 1, 1, 1, 1, 1, 3, 12)))

    def _reconnect(self):
        for player in self.players:
            if self.chance.random() < 0.5:
                self.connect(player)

    def _notice(self):
        if lost := [connection for connection in self.server.connections if not connection.open]:
            self.server.notice_loss(self.chance.choice(lost), silent=self.chance.random() < 0.15)

    def _cut(self):
        player = self.chance.choice(self.players)
        if player.connected:
            self.story.append(f"{player.name} is cut off")
            player.connection.cut()
        return player

    def _crash(self):
        player = self._cut()
        self.story.append(f"{player.name} crashes")
        player.crash()

    def _repeat(self):
        for player in self.players:
            if player.connected and player.connection.commands:
                last = player.connection.commands[-1]
                if not isinstance(last, RegisterAgents | frameworks.Subscribe):
                    player.say(last)

    def _restart(self):
        if self.server.uncommitted and self.chance.random() < 0.5:
            self.server.commit()  # It reaches the disk, but its messages never leave.
        self.server.restart()

    def connect(self, player):
        if not player.connected:
            player.connection = self.server.connect(player.name)
            player.join()

    def operate(self, *commands):
        for command in commands:
            self.operator.say(command)
        self.flush()

    def flush(self):
        """Carry everything, until nobody has more to say."""
        while True:
            self.server.finish_work()
            while self.server.uncommitted:
                self.server.commit()
            connected = [player for player in self.players if player.connected]
            busy = [each for each in connected if each.connection.commands or each.connection.events]
            if not busy:
                return
            for player in busy:
                if player.connection.commands or player.connection.work:
                    self.server.receive(player.connection)
                while player.connection.events:
                    player.hear(player.connection.events.popleft())
