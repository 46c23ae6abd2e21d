"""The registry of frameworks."""

from collections.abc import Callable, Iterator
from itertools import count

from msgspec.structs import replace

from apportion.allocator.master.access import Peer
from apportion.allocator.master.records import Framework
from apportion.allocator.master.state.context import Context
from apportion.allocator.master.state.registry import Registry, RetiredIds
from apportion.allocator.master.state.views import framework_view
from apportion.allocator.master.stored import StoredFramework
from apportion.proto import limits
from apportion.proto.messages.changes import FrameworkAdded, FrameworkDropped, FrameworkUpdated
from apportion.proto.messages.frameworks import FrameworkSpec

_CROWD = 100


class Frameworks(Registry[Framework]):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.removed = RetiredIds(context, "removed-framework")
        self.connected = 0
        self._peers: dict[Peer, None] = {}
        self._serials = count(1)

    def new_id(self) -> str:
        while True:
            candidate = f"framework-{self._context.epoch}-{next(self._serials):06d}"
            if candidate not in self.by_id and candidate not in self.removed:
                return candidate

    def add(
        self,
        framework_id: str,
        spec: FrameworkSpec,
        principal: str,
        peer: Peer | None = None,
        unproven: bool = False,
    ) -> Framework:
        context = self._context
        context.allocator.add_framework(framework_id, spec, peer is not None)
        framework = Framework(framework_id, spec, principal, context.now, unproven=unproven)
        framework.from_before = peer is None or unproven
        self.by_id[framework_id] = framework
        if peer is not None:
            self._attach(framework, peer)
            self._save(framework)
        self._publish(FrameworkAdded, framework)
        return framework

    def reconnect(self, framework: Framework, peer: Peer, spec: FrameworkSpec) -> None:
        context = self._context
        context.timers.cancel(framework.failover)
        framework.failover, framework.subscribed_at = None, context.now
        framework.principal = peer.principal.name or framework.principal
        self._attach(framework, peer)
        self.update(framework, spec)
        context.allocator.activate_framework(framework.id)

    def update(self, framework: Framework, spec: FrameworkSpec) -> None:
        self._context.allocator.update_framework(framework.id, spec)
        framework.spec = spec
        self._save(framework)
        self._publish(FrameworkUpdated, framework)

    def prove(self, framework: Framework, owner: str) -> None:
        """An agent has brought back a task that `owner` launched under this id."""
        framework.unproven, framework.principal = False, framework.principal or owner

    def disconnect(self, framework: Framework) -> None:
        """It gets no more offers. The caller takes back those that it has."""
        if (peer := framework.peer) is not None:
            peer.framework_ids.remove(framework.id)
            if not peer.framework_ids:
                del self._peers[peer]
            framework.peer = None
            self.connected -= 1
            self._context.allocator.deactivate_framework(framework.id)
            if not framework.removed:
                self._publish(FrameworkUpdated, framework)

    def await_failover(self, framework: Framework, seconds: float, give_up: Callable[[], None]) -> None:
        framework.failover = self._context.after(min(seconds, limits.SECONDS), give_up)

    def begin_removal(self, framework: Framework, *, retire_id: bool) -> None:
        """It stays listed until its tasks have been ended."""
        framework.removed = True
        self._context.timers.cancel(framework.failover)
        self._context.store(f"framework/{framework.id}", None)
        if retire_id:
            self.removed.add(framework.id)

    def finish_removal(self, framework: Framework) -> None:
        self._publish(FrameworkDropped, framework)
        self._context.allocator.remove_framework(framework.id)
        del self.by_id[framework.id]

    def hearing_of_every_agent(self) -> Iterator[str]:
        """The ids of the connected frameworks, but for the crowds that simulators put on one connection.

        A thousand of those would be evicted by the news of a fleet's leaving.
        """
        for peer in self._peers:
            if len(peer.framework_ids) <= _CROWD:
                yield from peer.framework_ids

    def save_all(self) -> None:
        self.removed.save_all()
        for framework in self.values():
            if framework.peer or framework.failover:  # The others are known only from their tasks.
                self._save(framework)

    def _attach(self, framework: Framework, peer: Peer) -> None:
        framework.peer = peer
        peer.framework_ids.add(framework.id)
        self._peers[peer] = None
        self.connected += 1

    def _save(self, framework: Framework) -> None:
        if self._context.durable:
            spec = replace(framework.spec, suppressed_roles=())  # It says these again when it subscribes.
            record = StoredFramework(spec, framework.principal, framework.unproven)
            self._context.store(f"framework/{framework.id}", record)

    def _publish(
        self, change: type[FrameworkAdded | FrameworkUpdated | FrameworkDropped], framework: Framework
    ) -> None:
        if self._context.watchers:
            self._context.publish(change(framework_view(self._context.allocator, framework)))
