"""Scenes for the bystander benchmark: what agents, frameworks and operators can send."""

import httpx
import trio

from apportion.agents import Framework, connect, identical_agents
from apportion.bench.cases.bystander import Stage, case
from apportion.proto import limits
from apportion.proto.messages import agents, changes, clock, faults, frameworks, operators, queries, why
from apportion.proto.messages.offers import Window
from apportion.proto.messages.operations import Launch, LaunchGroup, Reserve, Unreserve
from apportion.proto.messages.tasks import Executor, TaskSpec
from apportion.proto.resources import Kind, Ranges, Reservation, Resources

_MACHINE = "cpus:8;mem:32768"
_CRUMB = Resources.parse("cpus:0.01")
_PAGE = limits.PAGE_ITEMS


def part(most: int, percent: int) -> int:
    return max(1, most * percent // 100)


def registering(count: int, resources: Resources | str = _MACHINE) -> agents.RegisterAgents:
    return agents.RegisterAgents([agents.Registration(spec) for spec in identical_agents(count, resources)])


@case()
async def many_agents(stage: Stage, percent: int) -> None:
    """As many agents as fit one message, all on offer to one framework."""
    fleet, operator, count = await stage.client(), await stage.client(), part(limits.LIST_ITEMS, percent)
    register = registering(count)
    ids = [each.agent.id for each in register.registrations]
    await stage.call(fleet, register)
    client = await stage.client()
    async with stage.watching("subscribe, offered every agent"):
        framework = await client.subscribe("hoarder", "eng", backlog=0)
        await framework.wait_for_offers(count)
    for query in (
        why.Why(framework.id), why.WhyRole("eng"), queries.GetSummary(), queries.GetAgents(limit=_PAGE),
        queries.GetAgentLoads(limit=_PAGE), queries.GetOffers(limit=_PAGE),
    ):  # fmt: skip
        await stage.call(operator, query)
    await stage.call(operator, queries.GetAgents(limit=_PAGE, ids=tuple(ids)), "by id")
    await stage.call(
        client, frameworks.Accept(framework.id, await _all_offers(framework, count), []), "at once"
    )
    await stage.call(client, frameworks.Decline(framework.id, await _all_offers(framework, count), 1000))
    await stage.call(client, frameworks.Revive(framework.id))
    await _all_offers(framework, count)
    await stage.call(operator, operators.SetWeights({"eng": 2}), "rescinding")
    await _all_offers(framework, count)
    await stage.call(
        operator, operators.SetQuotas([operators.Quota("eng", limits={"cpus": 8})]), "rescinding"
    )
    await operator.remove_quota("eng")
    await framework.wait_for_offers(count)
    await stage.call(
        client, frameworks.UpdateFramework(framework.id, frameworks.FrameworkSpec(roles=("ops",)))
    )
    await stage.call(operator, operators.SetAllowList(ids))
    await stage.call(operator, operators.SetMaintenance([operators.Maintenance(ids, Window(0))]))
    await framework.wait_until(lambda: len(framework.inverse_offers) == count)
    await stage.call(operator, queries.GetMaintenance())
    await stage.call(
        client, frameworks.AnswerInverseOffers(framework.id, list(framework.inverse_offers), True, 1000)
    )
    await stage.call(client, frameworks.Teardown(framework.id), "with offers")
    await stage.call(operator, operators.StartMaintenance(ids[: count // 2]))
    await stage.call(operator, operators.StopMaintenance(ids[: count // 2]))
    await stage.call(fleet, agents.UnregisterAgents(ids[count // 2 :]))


@case()
async def long_cycles(stage: Stage, percent: int) -> None:
    """As many agents as fit one message come free at once, for frameworks that are hard to serve."""
    operator, client, count = await stage.client(), await stage.client(), part(limits.LIST_ITEMS, percent)
    await operator.call(operators.SetAllowList([]))
    await (await stage.client()).call(registering(count))
    quotas = [operators.Quota(f"org{org}", {"cpus": count / 2}, {"cpus": count}) for org in range(10)]
    await operator.call(operators.SetQuotas(quotas))
    roles = [f"org{number % 10}/team{number}" for number in range(part(1000, percent))]
    for note, specs in (
        ("under quota", [frameworks.FrameworkSpec(roles=(role,)) for role in roles]),
        ("that no pattern matches", [_matching_no_host(role) for role in roles[:10]]),
    ):
        subscribed = [await client.call(frameworks.Subscribe(spec)) for spec in specs]
        async with stage.watching(f"offering agents {note}"):
            await operator.call(operators.SetAllowList(None))
            await client.call(frameworks.Revive(subscribed[0]))
            await client.settle()
        await operator.call(operators.SetAllowList([]))
        for framework_id in subscribed:
            await client.call(frameworks.Teardown(framework_id))


def _matching_no_host(role: str) -> frameworks.FrameworkSpec:
    pattern = frameworks.Constraint("@hostname", "matches", f"{role}-[0-9]+")
    return frameworks.FrameworkSpec(roles=(role,), constraints={role: [[pattern]]})


@case(agent_timeout=5)
async def timeouts(stage: Stage, percent: int) -> None:
    """A whole fleet loses its connection, and times out at one instant."""
    operator, count = await stage.client(), part(limits.LIST_ITEMS, percent)
    async with stage.watching("a fleet's disconnection and timeout"):
        async with connect(stage.daemon.wire) as fleet:
            await fleet.call(registering(count))
        while (await operator.summary()).gauges["agents_unreachable"] < count:
            await trio.sleep(0.1)
    await stage.call(operator, queries.GetUnreachableAgents(limit=_PAGE))


@case()
async def many_tasks(stage: Stage, percent: int) -> None:
    """As many tasks as fit one message, all on one agent."""
    fleet, operator, count = await stage.client(), await stage.client(), part(limits.LIST_ITEMS, percent)
    register = registering(1, "cpus:100000;mem:100000")
    await fleet.call(register)
    client, spec = await stage.client(), register.registrations[0].agent
    framework = await client.subscribe(acknowledge=False, backlog=count, failover_timeout=3600)
    tasks = [TaskSpec(f"t{number}", _CRUMB, "run") for number in range(count)]
    ids = tuple(task.task_id for task in tasks)
    await stage.call(operator, changes.WatchCluster())
    await stage.call(
        client, frameworks.Accept(framework.id, await _all_offers(framework, 1), [Launch(tasks)])
    )
    await operator.call(changes.WatchCluster(stop=True))
    await stage.call(client, frameworks.Accept(framework.id, [0], [Launch(tasks)]), "stale")
    await stage.call(
        fleet, agents.ReportTasks([agents.TaskReport(spec.id, framework.id, each, "running") for each in ids])
    )
    async with stage.watching("unacknowledged updates, sent again"):
        await trio.sleep(11 * percent / 100)
    updates = [each for each in framework.events if isinstance(each, frameworks.Update)]
    uuids = [(each.task_id, each.uuid) for each in updates if each.uuid]
    await stage.call(client, frameworks.Reconcile(framework.id, ids))
    await stage.call(client, frameworks.ReconcileOperations(framework.id, ids))
    await stage.call(client, frameworks.Subscribe(framework.spec, framework.id), "failing over")
    await stage.call(client, frameworks.AcknowledgeUpdates(framework.id, uuids))
    await stage.call(operator, queries.GetTasks(limit=_PAGE, framework_id=framework.id))
    await stage.call(client, frameworks.Shutdown(framework.id, spec.id, ids[-1]))
    await stage.call(
        client, frameworks.MessageExecutor(framework.id, spec.id, "e", bytes(limits.FRAME_BYTES - 1000))
    )
    await stage.call(operator, operators.DeactivateAgent(spec.id))
    await stage.call(operator, operators.DrainAgent(spec.id))
    await stage.call(operator, operators.RemoveAgent(spec.id))
    await stage.call(operator, queries.GetTasks(limit=_PAGE, ended=True), "ended")
    brought = tuple(agents.AgentTask(framework.id, "*", task) for task in tasks)
    for note in ("bringing tasks", "returning with tasks"):
        await stage.call(fleet, agents.RegisterAgents([agents.Registration(spec, brought, True)]), note)
    await stage.call(operator, operators.RemoveFramework(framework.id))

    framework = await client.subscribe(acknowledge=False, backlog=0)
    group = LaunchGroup(Executor("e"), [TaskSpec(each, _CRUMB) for each in ids])
    await stage.call(
        client, frameworks.Accept(framework.id, await _all_offers(framework, 1), [group]), "a group"
    )
    failure = agents.TaskReport(spec.id, framework.id, ids[0], "failed")
    await stage.call(fleet, agents.ReportTasks([failure]), "ending a group")


@case()
async def many_roles(stage: Stage, percent: int) -> None:
    operator, client = await stage.client(), await stage.client()
    await (await stage.client()).call(registering(part(1000, percent)))
    async with stage.watching("6,000 subscriptions at once"), trio.open_nursery() as nursery:
        for number in range(part(6000, percent)):
            nursery.start_soon(client.subscribe, "", f"team-{number}")
    async with httpx.AsyncClient(
        base_url=f"http://{stage.daemon.http}", trust_env=False, timeout=None
    ) as http:
        for route in ("/metrics", "/metrics/snapshot", "/roles", "/state"):
            async with stage.watching(f"GET {route}"):
                (await http.get(route)).raise_for_status()
    await stage.call(operator, queries.GetFrameworks(limit=_PAGE))
    roles = tuple(f"org/team-{number}" for number in range(part(limits.ROLES_PER_FRAMEWORK, percent)))
    wide = await stage.call(
        client, frameworks.Subscribe(frameworks.FrameworkSpec(roles=roles)), "in 10,000 roles"
    )
    for command in (
        frameworks.Suppress(wide, roles),
        frameworks.Revive(wide, roles),
        why.Why(wide),
        frameworks.Teardown(wide),
    ):
        await stage.call(client, command, "in 10,000 roles")
    roles = tuple(f"role-{number}" for number in range(part(limits.LIST_ITEMS, percent)))
    await stage.call(operator, operators.SetWeights(dict.fromkeys(roles, 2.0)))
    await stage.call(
        operator, operators.SetQuotas([operators.Quota(role, {}, {"cpus": 1}) for role in roles])
    )
    await stage.call(operator, operators.SetQuotas([operators.Quota("one-more", {"cpus": 1})]), "one more")
    await stage.call(
        operator, operators.SetQuotas([operators.Quota(role) for role in roles[::2]]), "removing"
    )
    for query in (queries.GetWeights(), queries.GetQuotas(), queries.GetRoles(limit=_PAGE)):
        await stage.call(operator, query)
    await stage.call(operator, queries.GetRoles(), "unpaged")


@case()
async def fragments(stage: Stage, percent: int) -> None:
    """One agent with as many reservations, and then port ranges, as the limits allow."""
    fleet, operator, client = await stage.client(), await stage.client(), await stage.client()
    await fleet.call(registering(1, "cpus:100000;mem:100000;ports:[1-65535]"))
    framework = await client.subscribe(roles="eng", capabilities=("RESERVATION_REFINEMENT",), backlog=0)
    pieces = [_reserved(number) for number in range(part(limits.KINDS_OF_RESOURCE - 8, percent))]
    for operation in (Reserve, Unreserve):
        accept = frameworks.Accept(
            framework.id, await _all_offers(framework, 1), list(map(operation, pieces)), 0
        )
        await stage.call(client, accept, f"{len(pieces)} times {operation.__name__.lower()}")
    await framework.suppress()
    async with stage.watching(f"operate, {len(pieces)} times"):
        for piece in pieces:
            await operator.send(operators.Operate("agent-00000", Reserve(piece)))
        await operator.flush()
    await stage.call(operator, operators.Operate("agent-00000", Unreserve(Resources.total(pieces))), "on all")

    ports = range(1, part(2 * limits.ITEMS_PER_RESOURCE - 2, percent), 2)
    tasks = [
        TaskSpec(f"t{port}", Resources.parse(f"cpus:0.01;ports:[{port}-{port}]"), "run") for port in ports
    ]
    accept = frameworks.Accept(framework.id, await _all_offers(framework, 1), [Launch(tasks)])
    await stage.call(client, accept, f"{len(tasks)} ports")
    reports = [agents.TaskReport("agent-00000", framework.id, task.task_id, "finished") for task in tasks]
    await stage.call(fleet, agents.ReportTasks(reports), f"freeing {len(tasks)} ports")
    scattered = Resources.of([(Kind("ports", "RANGES"), Ranges.of((port, port) for port in ports))])
    await stage.call(fleet, agents.UpdateAgent(agents.AgentSpec("agent-00000", scattered)), "scattered ports")
    many = [
        agents.Registration(agents.AgentSpec(f"scattered-{number}", scattered))
        for number in range(part(40, percent))
    ]
    await stage.call(fleet, agents.RegisterAgents(many), "scattered ports")


@case("--manual-clock", "--settle-timeout", "1")
async def manual_clock(stage: Stage, percent: int) -> None:
    """A follower that does not answer, a century, and the scripted faults."""
    operator, silent = await stage.client(), await stage.client()
    await (await stage.client()).call(registering(part(10_000, percent)))
    framework = await operator.subscribe(backlog=0)
    await silent.call(clock.FollowClock())
    await stage.refused(operator, clock.Settle(), "with a silent follower")
    await stage.call(operator, clock.Advance(limits.SECONDS))
    task = await framework.launch(framework.offers[0], _CRUMB)
    await stage.call(operator, faults.FailTask(task, message="x" * limits.TEXT_LENGTH))
    await stage.call(operator, faults.DropFramework(framework.id))


async def _all_offers(framework: Framework, count: int) -> list[int]:
    """Give back what the handle thinks it has, and return the ids of fresh offers."""
    await framework.decline(None, 0)
    await framework.revive()
    return [offer.id for offer in await framework.wait_for_offers(count)]


def _reserved(number: int) -> Resources:
    reservation = Reservation("eng", dynamic=True, labels=(("number", str(number)),))
    return Resources.of([(Kind("cpus", reservations=(reservation,)), 1000)])
