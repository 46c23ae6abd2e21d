"""Every option of the daemon. The command line's help and the configuration file both come from here."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any, Literal

from apportion.allocator.core import Rules
from apportion.allocator.daemon.storage import LEASE_SECONDS, EtcdLogin
from apportion.allocator.master.cluster import Timeouts
from apportion.proto import limits
from apportion.proto.durations import check_seconds
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.operators import Quota
from apportion.proto.resources import Resources

_SHORTEST_SECONDS = 0.001
_NEEDS = {
    "tls_key": ("tls_cert",),
    "etcd_key": ("etcd_cert",),
    "etcd_password_file": ("etcd_user",),
    "extender_ca": ("extender",),
    "context": ("kubeconfig",),
    "shadow": ("kubeconfig", "in_cluster"),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    host: str = "127.0.0.1"
    """The address to listen on."""
    wire_port: int | None = None
    """The msgpack port. 0 picks a free one."""
    port: int | None = None
    """The HTTP port: Mesos' API, metrics and the dashboard. 0 picks a free one."""
    advertise: str | None = None
    """The host that standbys send clients to while this daemon leads, if it is not the one listened on."""
    state: str = "memory"
    """Where state is kept: an SQLite file, `memory`, or `etcd://HOST:PORT,...`."""
    lease_seconds: float = LEASE_SECONDS
    """With etcd, how long a dead leader keeps its place, in whole seconds."""
    etcd_ca: Path | None = None
    """Use TLS to etcd, trusting the authority in this PEM file. `etcds://` alone trusts the system's."""
    etcd_cert: Path | None = None
    """Use TLS to etcd, and show it this PEM certificate."""
    etcd_key: Path | None = None
    """That certificate's private key, unless it is in the same file."""
    etcd_user: str | None = None
    """Sign in to etcd as this user."""
    etcd_password_file: Path | None = None
    """A file that holds that user's password. Without one, it comes from APPORTION_ETCD_PASSWORD."""

    manual_clock: bool = False
    """Move time only on `advance`."""
    allocation_interval: float = 1.0
    """Seconds between periodic cycles."""
    seed: int = 0
    """Seeds the order of agents and the random sorter."""
    order: Literal["shuffle", "id"] = "shuffle"
    """The order in which a cycle visits agents."""
    sorter: Literal["drf", "random"] = "drf"
    """Rank by dominant share, or draw by weight."""
    fair_sharing_excluded: Sequence[str] = ()
    """A resource name that does not count towards shares. Repeat it, or put commas between."""
    min_allocatable: Sequence[str] = ("cpus:0.01", "mem:32")
    """An alternative, of which an offer must meet one. Repeatable."""
    allow_list: Sequence[str] | None = None
    """Offer only agents with this hostname. Repeat it, or put commas between."""

    offer_timeout: float | None = None
    """Seconds after which an unanswered offer is rescinded."""
    agent_timeout: float = 75.0
    """Seconds after which a silent or disconnected agent is removed."""
    recovery_timeout: float = 30.0
    """After a restart, the most seconds to hold back offers while known agents return."""
    settle_timeout: float = 30.0
    """On the manual clock, the real seconds that a simulator may take to answer a step."""
    framework_patience: float = 0.0
    """On the manual clock, the real seconds to wait at each instant for a framework on HTTP to answer."""

    policy: Any = "default"
    """The placement policy for pods that name none: a name, `file.py:name`, or a `Policy`."""
    preemption: bool = False
    """Evict pods for those of higher priority, and for roles below their deserved share."""
    try_nodes_concurrency: int | str = 1
    """How many nodes slow predicates try at once: a number, or `adaptive`."""
    extender: str | None = None
    """The URL of a Kubernetes scheduler extender's filter call."""
    extender_ca: Path | None = None
    """The PEM certificate of the authority that signed the extender's, if it is a private one."""
    predicates: Sequence[Any] = ()
    """A slow predicate: an async function, or its name as `file.py:name` or `module:name`. Repeatable."""
    predicate_timeout: float = 5.0
    """Real seconds that a slow predicate may take for one node, or an extender for one call."""

    kubeconfig: Path | None = None
    """Schedule the Kubernetes cluster of this kubeconfig."""
    in_cluster: bool = False
    """Schedule the Kubernetes cluster that this pod runs in."""
    context: str | None = None
    """The kubeconfig's context, if not its current one."""
    scheduler_name: str = "apportion"
    """Schedule the Kubernetes pods with this `schedulerName`."""
    shadow: bool = False
    """Write nothing to Kubernetes, and report where its own scheduler chose otherwise."""

    credentials: Path | None = None
    """A file of principals. With it, every client must say who it is."""
    tls_cert: Path | None = None
    """A PEM certificate chain. With it, both ports speak TLS."""
    tls_key: Path | None = None
    """The certificate's private key, unless it is in the same file."""
    allow_unauthenticated: bool = False
    """Listen beyond loopback even without credentials."""
    max_connections: int = limits.CONNECTIONS
    """Open connections on each port."""
    max_outbox: int = limits.OUTBOX_ITEMS
    """The events and offers that a client may fall behind by before it is disconnected."""
    handshake_timeout: float = limits.HANDSHAKE_SECONDS
    """Real seconds for a new connection to introduce itself."""

    record: Path | None = None
    """Write a trace that `apportion replay` reproduces."""
    weights: dict[str, float] = field(default_factory=dict)
    quotas: Sequence[Quota] = ()
    namespaces: dict[str, Sequence[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._read_loose_spellings()
        for name in ("wire_port", "port"):
            if not 0 <= (getattr(self, name) or 0) < 2**16:
                raise Refusal(f"{_flag(name)} must be from 0 to 65535, not {getattr(self, name)}")
        for name in ("allocation_interval", "offer_timeout", "agent_timeout", "settle_timeout",
                     "handshake_timeout", "lease_seconds", "predicate_timeout"):  # fmt: skip
            if (seconds := getattr(self, name)) is not None:
                if seconds < _SHORTEST_SECONDS:
                    raise Refusal(f"{_flag(name)} must be at least {_SHORTEST_SECONDS} s, not {seconds}")
                check_seconds(seconds, _flag(name))
        for name in ("recovery_timeout", "framework_patience"):
            check_seconds(getattr(self, name), _flag(name))
        if self.framework_patience >= self.settle_timeout:
            raise Refusal(f"framework-patience must be below settle-timeout, {self.settle_timeout:g} s")
        for name in ("max_connections", "max_outbox"):
            if getattr(self, name) < 1:
                raise Refusal(f"{_flag(name)} must be at least 1")
        for name, choices in (("order", ("shuffle", "id")), ("sorter", ("drf", "random"))):
            if getattr(self, name) not in choices:
                raise Refusal(f"{name} must be {' or '.join(choices)}, not {quote(getattr(self, name))}")
        self._check_combinations()

    def _check_combinations(self) -> None:
        for name, needs in _NEEDS.items():
            if getattr(self, name) and not any(getattr(self, other) for other in needs):
                raise Refusal(f"{_flag(name)} needs {' or '.join(map(_flag, needs))}")
        for first, second in combinations(("kubeconfig", "in_cluster", "manual_clock"), 2):
            if getattr(self, first) and getattr(self, second):
                raise Refusal(f"{_flag(first)} and {_flag(second)} cannot be used together")
        if self.record:
            files = {name: getattr(self, name) for name in _PATHS if name != "record"}
            for name, path in (files | {"state": self.state != "memory" and self.state}).items():
                if path and os.path.realpath(os.path.expanduser(path)) == os.path.realpath(self.record):
                    raise Refusal(f"record and {_flag(name)} cannot both be {self.record}")

    def _read_loose_spellings(self) -> None:
        """Text for a path or for a list of one, and names with commas between, as Mesos' flags take them."""
        put = partial(object.__setattr__, self)
        put("state", os.fspath(self.state))
        for name in _PATHS:
            if (path := getattr(self, name)) is not None:
                put(name, Path(os.path.expanduser(path)))
        for name in ("fair_sharing_excluded", "allow_list", "min_allocatable", "predicates"):
            if isinstance(lone := getattr(self, name), str):
                put(name, (lone,))
        for name in ("fair_sharing_excluded", "allow_list"):
            if texts := getattr(self, name):
                put(name, tuple(filter(None, map(str.strip, ",".join(texts).split(",")))))

    def rules(self) -> Rules:
        return Rules(
            allocation_interval=self.allocation_interval,
            seed=self.seed,
            order=self.order,
            sorter=self.sorter,
            fair_sharing_excluded=frozenset(self.fair_sharing_excluded),
            min_allocatable=tuple(map(Resources.parse, self.min_allocatable)),
        )

    def etcd_login(self) -> EtcdLogin:
        return EtcdLogin(self.etcd_ca, self.etcd_cert, self.etcd_key, self.etcd_user, self.etcd_password_file)

    def timeouts(self) -> Timeouts:
        return Timeouts(self.offer_timeout, self.agent_timeout, self.recovery_timeout)


_PATHS = [each.name for each in fields(Settings) if each.type == Path | None]


def _flag(name: str) -> str:
    return name.replace("_", "-")
