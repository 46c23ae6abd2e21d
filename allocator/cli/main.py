"""The `apportion` command. Each subcommand is imported only when it is run."""

import io
import os
import sys
from importlib.metadata import version

from cyclopts import App, Group

from apportion.proto.errors import Refusal, lone_error

_COMMANDS = {
    "Run a cluster": {
        "demo": ("demo:demo", "Watch shares converge on a simulated cluster."),
        "serve": ("serve:app", "Run the daemon."),
        "agents": ("agents:agents", "Connect simulated agents to a daemon."),
        "framework": ("framework:framework", "Connect a simulated framework to a daemon."),
    },
    "Operate it": {
        "roles": ("roles:roles", "Show the role tree, with weight, share, quota and use."),
        "frameworks": ("frameworks:frameworks", "List the frameworks."),
        "weight": ("weight:weight", "Show or set weights."),
        "quota": ("quota:quota", "Show, set or remove quota."),
        "clock": ("clock:clock", "Show, advance or settle the clock."),
        "why": ("why:why", "Explain why a framework or a pod is getting nothing."),
        "submit": ("submit:submit", "Submit pods from Kubernetes manifests."),
        "pods": ("pods:pods", "List or delete pods."),
    },
    "Work offline": {
        "replay": ("replay:replay", "Play a trace through the allocator."),
        "place": ("place:place", "Place pods on a cluster described by Kubernetes manifests."),
        "simulate": ("simulate:simulate", "Play a cluster trace through placement policies."),
    },
    "Measure": {
        "bench": ("bench:app", "Run, compare and chart benchmarks."),
        "perf": ("perf:perf", "Run a perf suite over real sockets, and chart it."),
    },
}


def build_app(chosen: list[str]) -> App:
    app = App(name="apportion", help="A fair-share cluster allocator.", version=lambda: version("apportion"))
    app["--help"].group = app["--version"].group = Group("Options", sort_key=len(_COMMANDS))
    for order, (title, commands) in enumerate(_COMMANDS.items()):
        group = Group(title, sort_key=order)
        for place, (name, (target, summary)) in enumerate(commands.items()):
            # A summary spares the overview an import, but would hide the chosen command's own help.
            brief = None if name in chosen else summary
            app.command(f"{__package__}.{target}", name=name, help=brief, group=group, sort_key=place)
    return app


def _flush(_: object) -> None:
    """Before the exit, where a reader that has gone would be a traceback."""
    print(end="", flush=True)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with lone_error():
            build_app(sys.argv[1:2])(result_action=_flush)
    except BrokenPipeError:
        # The reader has gone, as with `| head`. Python would complain again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Refusal as refusal:
        sys.exit(f"apportion: {refusal}")
    except OSError as error:
        sys.exit(f"apportion: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}")
    except KeyboardInterrupt:
        sys.exit(130)
