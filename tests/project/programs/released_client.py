"""Run with the first release's package, against today's daemon. Prints what it saw."""

import json
import sys

import trio

from apportion.agents import (
    SimulatedAgents,
    connect,
    identical_agents,
    list_pods,
    simulate,
    submit_pods,
    why_pod,
)
from apportion.proto import Resources
from apportion.proto.messages import agents, pods, queries, why
from apportion.proto.messages.frameworks import Update


async def main(master):
    assert not hasattr(agents.AgentSpec("a", Resources.parse("")), "address"), "this is not the old package"
    fleet = SimulatedAgents(identical_agents(2, "cpus:4;mem:4096"))
    async with connect(master) as client, simulate(master, fleet):
        framework = await client.subscribe("old", roles="eng")
        await client.set_quota("eng", limits="cpus:2")
        await submit_pods(client, [pods.Pod("old", Resources.parse("cpus:1"), command="sleep 1")])
        await client.settle()
        await framework.launch(framework.offers[0], "cpus:1;mem:64", "sleep 2")
        await client.advance(5)
        for query in (queries.GetTasks(), queries.GetTasks(ended=True), pods.GetStorage(), why.Why("old")):
            await client.call(query)
        for kind in (queries.GetSummary, queries.GetRoles, queries.GetFrameworks, queries.GetMaintenance):
            await client.call(kind())
        seen = {
            "updates": [each.state for each in framework.take_events() if isinstance(each, Update)],
            "agents": len(await client.call(queries.GetAgents())),
            "pods": {pod.id: pod.state for pod in await list_pods(client)},
            "why": (await why_pod(client, "new")).state,
        }
    print(json.dumps(seen))


trio.run(main, sys.argv[1])
