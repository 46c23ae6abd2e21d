"""Where every client comes in: it is authenticated, then given a session or sent to the leader."""

from typing import Literal

from apportion.allocator.daemon.actor import Actor
from apportion.allocator.daemon.credentials import Credentials
from apportion.allocator.daemon.session import Session
from apportion.allocator.daemon.settings import Settings
from apportion.allocator.daemon.stats import ActorStats
from apportion.allocator.daemon.storage import Store
from apportion.allocator.master.access import ANYONE, Principal
from apportion.proto.errors import Refusal


class Entrance:
    def __init__(self, settings: Settings, store: Store, credentials: Credentials | None) -> None:
        self.settings = settings
        self.stats = ActorStats()
        self.started_at = self.stats.started_at
        self.actor: Actor | None = None
        """None while standing by."""
        self._store = store
        self._credentials = credentials

    def open(
        self, name: str, principal: str = "", secret: str = "", *, protocol: Literal["wire", "http"] = "wire"
    ) -> Session:
        # Some clients send their credentials only once they have found the leader, as Mesos lets them.
        actor = self._leading(protocol)
        known = self._credentials.authenticate(principal, secret) if self._credentials else ANYONE
        return self._session(actor, name, known)

    def open_trusted(self, name: str) -> Session:
        """For callers in this process."""
        return self._session(self._leading("wire"), name, ANYONE)

    def _leading(self, protocol: Literal["wire", "http"]) -> Actor:
        if self.actor is not None:
            return self.actor
        addresses = self._store.leader()
        leader = getattr(addresses, protocol) if addresses else None
        where = f"the leader is at {leader}" if leader else "no leader is known yet"
        raise Refusal(f"this daemon is standing by: {where}", "not_leader", leader=leader)

    def _session(self, actor: Actor, name: str, principal: Principal) -> Session:
        session = Session(actor, name, principal, self.settings.max_outbox)
        actor.sessions.add(session)
        return session
