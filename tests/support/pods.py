"""Short ways to make pods and see where they are."""

from apportion.agents.client.pods import list_pods, submit_pods
from apportion.proto import Resources
from apportion.proto.messages.pods import Pod
from apportion.proto.messages.queries import Audit


def pod(name, resources="cpus:1", **fields):
    return Pod(name, Resources.parse(resources), **fields)


async def submit(cluster, *pods, **options):
    await submit_pods(cluster.client, pods, **options)
    await cluster.settle()


async def states(client):
    return {view.id.removeprefix("default/"): view.state for view in await list_pods(client)}


async def nodes(client):
    return {view.id.removeprefix("default/"): view.node for view in await list_pods(client)}


async def audit(cluster):
    await cluster.client.call(Audit())
    assert not [each.reason for each in await list_pods(cluster.client) if "failed" in each.reason]


def job(name, cpus, seconds, **fields):
    """It runs for as long as it says it may."""
    return pod(name, f"cpus:{cpus}", command=f"sleep {seconds}", max_runtime=seconds, **fields)


async def view(cluster, name):
    (found,) = await list_pods(cluster.client, ids=[name])
    return found


async def starts(cluster):
    pods = await list_pods(cluster.client)
    return {each.id.removeprefix("default/"): each.bound_at for each in pods if each.bound_at is not None}


async def counter(cluster, name):
    return (await cluster.client.summary()).counters.get(name, 0)
