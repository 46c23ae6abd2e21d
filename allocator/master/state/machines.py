"""Which machines may be used: the maintenance schedule and the allow-list."""

from apportion.allocator.master.records import Agent
from apportion.allocator.master.state.context import Context
from apportion.allocator.master.stored import Stored, StoredAllowList, StoredMaintenance
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.offers import AgentInfo, Window
from apportion.proto.messages.operators import Maintenance


class Machines:
    """The schedule takes no notice of letter case, as in Mesos."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.schedule: list[Maintenance] = []
        self.windows: dict[str, Window] = {}
        """The schedule, by lower-case hostname."""
        self.down: frozenset[str] = frozenset()
        self._allowed: frozenset[str] | None = None

    def describe(self, spec: AgentSpec) -> AgentInfo:
        """The agent as offers show it."""
        hostname = spec.hostname or spec.id
        window = self.windows.get(hostname.lower()) if self.windows and not spec.external else None
        return AgentInfo(spec.id, hostname, spec.attributes, window, spec.address)

    def is_down(self, spec: AgentSpec) -> bool:
        return bool(self.down) and not spec.external and (spec.hostname or spec.id).lower() in self.down

    def allows(self, agent: Agent) -> bool:
        return self._allowed is None or agent.info.hostname in self._allowed

    def plan(self, schedule: list[Maintenance], down: frozenset[str]) -> None:
        if schedule is not self.schedule:
            self.windows = {name.lower(): each.unavailability for each in schedule for name in each.hostnames}
        self.schedule, self.down = schedule, down
        self._save_plan()

    def allow(self, hostnames: list[str] | None) -> None:
        self._allowed = None if hostnames is None else frozenset(hostnames)
        self._context.allocator.set_allow_list(self._allowed)
        self._context.store("allow-list", None if hostnames is None else StoredAllowList(hostnames))

    def restore(self, stored: Stored) -> None:
        if allowed := stored.get("allow-list", StoredAllowList):
            self.allow(allowed.hostnames)
        if planned := stored.get("maintenance", StoredMaintenance):
            self.plan(planned.schedule, frozenset(planned.down))

    def save_all(self) -> None:
        self._save_plan()
        if self._allowed is not None:
            self._context.store("allow-list", StoredAllowList(sorted(self._allowed)))

    def _save_plan(self) -> None:
        if self._context.durable:
            self._context.store("maintenance", StoredMaintenance(self.schedule, sorted(self.down)))
