"""Which machines may be used: the maintenance schedule and the allow-list."""

from apportion.allocator.master import agents
from apportion.allocator.master.access import Peer
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.stored import StoredAllowList, StoredMaintenance
from apportion.proto.durations import check_seconds
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.offers import Window
from apportion.proto.messages.operators import (
    Maintenance,
    SetAllowList,
    SetMaintenance,
    StartMaintenance,
    StopMaintenance,
)
from apportion.proto.names import check_id

_LATEST_START = 2**63 / 1e9  # What Mesos' nanoseconds can say.


def set_schedule(cluster: Cluster, peer: Peer, command: SetMaintenance) -> None:
    unavailable = by_hostname(command.schedule)
    if dropped := cluster.down.difference(unavailable):
        raise Refusal(f"machine {quote(min(dropped))} is down, so it must stay on the schedule", "conflict")
    _adopt(cluster, command.schedule)


def start(cluster: Cluster, peer: Peer, command: StartMaintenance) -> None:
    hostnames = {hostname.lower() for hostname in command.hostnames}
    if unscheduled := hostnames.difference(cluster.unavailable):
        raise Refusal(f"machine {quote(min(unscheduled))} is not on the maintenance schedule", "conflict")
    cluster.down |= hostnames
    for agent in [agent for agent in cluster.agents.values() if agent.info.hostname.lower() in hostnames]:
        agents.remove(cluster, agent, "gone", "its machine is down for maintenance")
    _save(cluster)


def stop(cluster: Cluster, peer: Peer, command: StopMaintenance) -> None:
    hostnames = {hostname.lower() for hostname in command.hostnames}
    if up := hostnames - cluster.down:
        raise Refusal(f"machine {quote(min(up))} is not down", "conflict")
    cluster.down -= hostnames
    remaining = (
        Maintenance([name for name in entry.hostnames if name.lower() not in hostnames], entry.unavailability)
        for entry in cluster.schedule
    )
    _adopt(cluster, [entry for entry in remaining if entry.hostnames])


def set_allow_list(cluster: Cluster, peer: Peer, command: SetAllowList) -> None:
    for hostname in command.hostnames or ():
        check_id(hostname, "hostname")
    allow(cluster, command.hostnames)
    cluster.store("allow-list", None if command.hostnames is None else StoredAllowList(command.hostnames))


def allow(cluster: Cluster, hostnames: list[str] | None) -> None:
    cluster.allowed = None if hostnames is None else frozenset(hostnames)
    cluster.allocator.set_allow_list(hostnames)
    for agent in cluster.agents.values():
        cluster.pods.agent_changed(agent)


def by_hostname(schedule: list[Maintenance]) -> dict[str, Window]:
    unavailable: dict[str, Window] = {}
    for entry in schedule:
        window = entry.unavailability
        if not entry.hostnames:
            raise Refusal("a maintenance window names no machines")
        if not 0 <= window.start <= _LATEST_START:
            raise Refusal(f"a maintenance window cannot start at {window.start}")
        check_seconds(window.duration or 0, "a maintenance window's duration")
        for hostname in entry.hostnames:
            check_id(hostname, "hostname")
            if hostname.lower() in unavailable:
                raise Refusal(f"machine {quote(hostname)} is on the schedule twice")
            unavailable[hostname.lower()] = window
    return unavailable


def _adopt(cluster: Cluster, schedule: list[Maintenance]) -> None:
    cluster.schedule, cluster.unavailable = schedule, by_hostname(schedule)
    for agent in cluster.agents.values():
        if agent.info.unavailability != cluster.unavailable.get(agent.info.hostname.lower()):
            agents.change(cluster, agent, agent.spec)
    _save(cluster)


def _save(cluster: Cluster) -> None:
    cluster.store("maintenance", StoredMaintenance(cluster.schedule, sorted(cluster.down)))
