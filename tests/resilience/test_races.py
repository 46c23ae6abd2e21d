"""Orders of events that the random storms reach too seldom."""

from apportion.proto.messages import frameworks, operators
from apportion.proto.messages.operations import Launch, Reserve
from apportion.proto.messages.tasks import TaskSpec
from apportion.proto.resources import Kind, Reservation, Resources
from support.simulation.world import TIMEOUTS, World


def small_world():
    world = World(0)
    agent = world.agents[0]
    agent.spec = type(agent.spec)(agent.name, Resources.parse("cpus:1;mem:64"))
    world.connect(world.operator)
    world.connect(agent)
    world.flush()
    return world, agent


def take_everything(world, framework):
    world.connect(framework)
    world.flush()
    world.server.advance(1)
    world.flush()
    [offer] = framework.offers.values()
    framework.say(
        frameworks.Accept(framework.id, [offer.id], [Launch([TaskSpec("all", offer.resources, "work")])])
    )
    world.flush()


def test_a_returning_agent_drops_a_dead_task_before_it_starts_its_successor():
    world, agent = small_world()
    first, second = world.frameworks[:2]
    take_everything(world, first)
    agent.connection.cut()  # The master does not notice, so both orders below are lost.
    first.say(frameworks.Teardown(first.id))
    take_everything(world, second)
    world.connect(agent)
    world.flush()
    assert list(agent.running()) == [(second.id, "all")]


def test_an_agent_that_was_unreachable_keeps_what_an_operator_did_to_it():
    world, agent = small_world()
    reserved = Resources.of([(Kind("cpus", reservations=(Reservation("eng", True),)), 1000)])
    world.operate(operators.Operate(agent.name, Reserve(reserved)), operators.DeactivateAgent(agent.name))
    agent.connection.cut()
    world.server.notice_loss(agent.connection)
    world.server.advance(TIMEOUTS["agent"] + 1)
    world.flush()
    world.server.restart()
    world.connect(agent)
    world.flush()
    [returned] = world.checker.seen.agents
    assert reserved in returned.total and returned.deactivated
