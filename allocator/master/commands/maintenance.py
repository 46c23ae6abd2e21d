"""Changing the maintenance schedule and the allow-list."""

from apportion.allocator.master.access import Peer
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.commands import agents
from apportion.allocator.master.slices import Slices
from apportion.proto.durations import check_seconds
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.operators import (
    Maintenance,
    SetAllowList,
    SetMaintenance,
    StartMaintenance,
    StopMaintenance,
)
from apportion.proto.names import check_id

_LATEST_START = 2**63 / 1e9  # What Mesos' nanoseconds can say.


def set_schedule(cluster: Cluster, peer: Peer, command: SetMaintenance) -> Slices[None]:
    scheduled = yield from _checked_hostnames(command.schedule)
    if dropped := cluster.machines.down - scheduled:
        raise Refusal(f"machine {quote(min(dropped))} is down, so it must stay on the schedule", "conflict")
    cluster.machines.plan(command.schedule, cluster.machines.down)
    yield from _follow_plan(cluster)


def start(cluster: Cluster, peer: Peer, command: StartMaintenance) -> Slices[None]:
    machines, hostnames = cluster.machines, {hostname.lower() for hostname in command.hostnames}
    if unscheduled := hostnames.difference(machines.windows):
        raise Refusal(f"machine {quote(min(unscheduled))} is not on the maintenance schedule", "conflict")
    machines.plan(machines.schedule, machines.down | hostnames)
    yield from _follow_plan(cluster)


def stop(cluster: Cluster, peer: Peer, command: StopMaintenance) -> Slices[None]:
    machines, hostnames = cluster.machines, {hostname.lower() for hostname in command.hostnames}
    if up := hostnames - machines.down:
        raise Refusal(f"machine {quote(min(up))} is not down", "conflict")
    remaining = (
        Maintenance([name for name in entry.hostnames if name.lower() not in hostnames], entry.unavailability)
        for entry in machines.schedule
    )
    machines.plan([entry for entry in remaining if entry.hostnames], machines.down - hostnames)
    yield from _follow_plan(cluster)


def set_allow_list(cluster: Cluster, peer: Peer, command: SetAllowList) -> Slices[None]:
    for hostname in command.hostnames or ():
        check_id(hostname, "hostname")
        yield
    cluster.machines.allow(command.hostnames)
    yield
    for agent_id in list(cluster.agents):
        if (agent := cluster.agents.get(agent_id)) is not None:
            cluster.pods.agent_changed(agent)
        yield


def _follow_plan(cluster: Cluster) -> Slices[None]:
    for agent_id in list(cluster.agents):
        agent = yield from agents.unlocked(cluster, agent_id)
        if agent is not None and cluster.machines.is_down(agent.spec):
            yield from agents.remove(cluster, agent, "gone", "its machine is down for maintenance")
        elif agent is not None:
            agents.change(cluster, agent, agent.spec)
        yield


def _checked_hostnames(schedule: list[Maintenance]) -> Slices[set[str]]:
    hostnames: set[str] = set()
    for entry in schedule:
        window = entry.unavailability
        if not entry.hostnames:
            raise Refusal("a maintenance window names no machines")
        if not 0 <= window.start <= _LATEST_START:
            raise Refusal(f"a maintenance window cannot start at {window.start}")
        check_seconds(window.duration or 0, "a maintenance window's duration")
        for hostname in entry.hostnames:
            check_id(hostname, "hostname")
            if hostname.lower() in hostnames:
                raise Refusal(f"machine {quote(hostname)} is on the schedule twice")
            hostnames.add(hostname.lower())
            yield
    return hostnames
