"""`apportion serve`."""

import signal
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any

import trio
from cyclopts import App, ArgumentCollection, Parameter

from apportion.agents.concurrency import background
from apportion.allocator.daemon import Settings, run_daemon
from apportion.allocator.daemon.config import read_config
from apportion.allocator.daemon.logs import Level, configure_logging, log
from apportion.bench.files import check_outputs

_WIRE_PORT, _HTTP_PORT, _STATE = 5055, 5050, "apportion.db"
_typed: set[str] = set()


def _note_typed(app: App, commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
    """A flag beats the file even when it repeats the default, so the values alone are not enough."""
    _typed.clear()
    _typed.update(argument.keys[0] for argument in arguments if argument.keys and argument.tokens)


@dataclass(frozen=True, kw_only=True)
class _Flags(Settings):
    state: str = _STATE
    """Where state is kept: an SQLite file, `memory`, or `etcd://HOST:PORT,...`."""
    policy: str = "default"
    """The placement policy for pods that name none: a name, or your own as `file.py:name`."""
    predicates: Annotated[tuple[str, ...], Parameter(name="--predicate")] = ()
    """A slow predicate for pods: an async function, as `file.py:name` or `module:name`. Repeatable."""
    weights: Annotated[dict[str, float], Parameter(parse=False)] = field(default_factory=dict)
    quotas: Annotated[tuple[Any, ...], Parameter(parse=False)] = ()
    namespaces: Annotated[dict[str, Any], Parameter(parse=False)] = field(default_factory=dict)


def _as_typed(default: object) -> Any:
    """None leaves a default that is off or empty out of the help."""
    if default is None or default is False or default == ():
        return None
    return ", ".join(default) if isinstance(default, tuple) else str(default).removesuffix(".0")


app = App(
    name="serve",
    config=_note_typed,
    default_parameter=Parameter(negative_iterable=(), negative_bool=(), show_default=_as_typed),
)


@app.default
def serve(
    *,
    config: Path | None = None,
    log_level: Level | None = None,
    flags: Annotated[_Flags | None, Parameter(name="*")] = None,
) -> None:
    """Run the daemon.

    It serves msgpack on port 5055 and HTTP on port 5050. Given only `--wire-port`, it serves no HTTP.
    With `--kubeconfig` or `--in-cluster`, it also schedules that Kubernetes cluster: try `--shadow` first.

    Args:
        config: A TOML file of these options, and of roles with their weights and quota. Flags beat it.
        log_level: The least that is logged, on standard error: `info` unless told.
    """
    options: dict[str, Any] = {"state": _STATE} | (read_config(config) if config else {})
    level_in_file = options.pop("log_level", "info")
    configure_logging(log_level or level_in_file)
    options |= {each.name: getattr(flags, each.name) for each in fields(Settings) if each.name in _typed}
    if "wire_port" not in options:
        options = {"wire_port": _WIRE_PORT, "port": _HTTP_PORT} | options
    settings = Settings(**options)
    check_outputs(filter(None, [settings.record]), [config])
    _allow_open_files()
    trio.run(_serve_until_signalled, settings)


def _allow_open_files() -> None:
    """The usual soft limit of 1,024 is below our limit of connections."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


async def _serve_until_signalled(settings: Settings) -> None:
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with background() as nursery:
            nursery.start_soon(_serve, settings)
            log("info", "stopping", signal=signal.Signals(await anext(signals)).name)


async def _serve(settings: Settings) -> None:
    if settings.kubeconfig or settings.in_cluster:
        await _serve_kubernetes(settings)
    else:
        async with run_daemon(settings):
            await trio.sleep_forever()


async def _serve_kubernetes(settings: Settings) -> None:
    """The bridge is a client of the daemon, in the same process."""
    from apportion.agents import Client, kube  # Loads YAML and the readers of manifests.

    path = settings.kubeconfig
    access = kube.read_kubeconfig(path, settings.context) if path else kube.in_cluster()
    options = kube.Options(
        scheduler_name=settings.scheduler_name, grants=settings.namespaces, shadow=settings.shadow
    )
    async with run_daemon(settings) as daemon:
        await daemon.leading.wait()
        session = daemon.entrance.open_trusted("kubernetes")
        async with Client.over(session) as client:
            await kube.run_bridge(client, access, options, session.until_leading)
