"""The `apportion` command. Each subcommand is imported only when it is run."""

import sys
from difflib import get_close_matches
from typing import NoReturn

from cyclopts import App, CycloptsError, Group, UnknownOptionError, UnusedCliTokensError

from apportion.allocator.cli.common.streams import outlast_readers
from apportion.proto.errors import Refusal, lone_error, printable, quote

_COMMANDS = {
    "Start a cluster": {
        "demo": ("cluster.demo:demo", "Watch shares converge on a simulated cluster."),
        "init": ("cluster.init:init", "Make the credentials and the certificate for a real cluster."),
        "serve": ("cluster.serve:app", "Run the daemon."),
        "worker": ("cluster.worker:worker", "Offer this machine to a daemon, and run its tasks."),
        "agents": (
            "cluster.agents:agents",
            "Connect simulated agents. To list a cluster's agents, use `nodes`.",
        ),
        "framework": ("cluster.framework:framework", "Connect a simulated framework."),
    },
    "Run work": {
        "run": ("jobs.run:run", "Run a command on the cluster, and show its output."),
        "submit": ("jobs.submit:submit", "Submit pods from Kubernetes manifests."),
        "pods": ("jobs.pods:pods", "List or delete pods."),
        "logs": ("jobs.logs:logs", "Show the output of a job, a pod or a task."),
        "kill": ("jobs.kill:kill", "Kill jobs, pods or tasks."),
        "why": ("jobs.why:why", "Explain why a framework or a pod is getting nothing."),
    },
    "Share it out": {
        "roles": ("operate.roles:roles", "Show the role tree, with weight, share, quota and use."),
        "weight": ("operate.weight:weight", "Show or set weights."),
        "quota": ("operate.quota:quota", "Show, set or remove quota."),
        "reserve": ("operate.reservations:reserve", "Reserve part of a node for a role."),
        "unreserve": ("operate.reservations:unreserve", "Undo a reservation."),
    },
    "Operate it": {
        "nodes": ("operate.nodes:nodes", "List the nodes: workers and other agents."),
        "describe": ("operate.nodes:describe", "Show a node in full, with what runs on it."),
        "frameworks": ("operate.frameworks:frameworks", "List the frameworks."),
        "tasks": ("operate.tasks:tasks", "List the tasks."),
        "offers": ("operate.offers:offers", "List the outstanding offers."),
        "teardown": ("operate.frameworks:teardown", "Remove a framework, and kill its tasks."),
        "cordon": ("operate.draining:cordon", "Keep new work off nodes."),
        "uncordon": ("operate.draining:uncordon", "Let nodes take work again."),
        "drain": ("operate.draining:drain", "Cordon nodes, and end what runs on them."),
        "remove": ("operate.draining:remove", "Take nodes out of the cluster."),
        "maintenance": ("operate.maintenance:app", "Show or change the maintenance windows."),
        "clock": ("operate.clock:clock", "Show, advance or settle the clock."),
        "backup": ("operate.backup:backup", "Save the daemon's state to a file."),
        "restore": ("operate.backup:restore", "Replace the daemon's state with a backup."),
    },
    "Work offline": {
        "replay": ("offline.replay:replay", "Play a trace through the allocator."),
        "place": ("offline.place:place", "Place pods on a cluster described by Kubernetes manifests."),
        "simulate": ("offline.simulate:simulate", "Play a trace of jobs through the scheduler."),
    },
    "Measure": {
        "bench": ("measure.bench:app", "Run, compare and chart benchmarks."),
        "perf": ("measure.perf:perf", "Run a perf suite over real sockets, and chart it."),
    },
}


def build_app(chosen: list[str]) -> App:
    app = App(name="apportion", help="A fair-share cluster allocator.", version=_version)
    app["--help"].group = app["--version"].group = Group("Options", sort_key=len(_COMMANDS))
    for order, (title, commands) in enumerate(_COMMANDS.items()):
        group = Group(title, sort_key=order)
        for place, (name, (target, summary)) in enumerate(commands.items()):
            # A summary spares the overview an import, but would hide the chosen command's own help.
            brief = None if name in chosen else summary
            app.command(f"{__package__}.{target}", name=name, help=brief, group=group, sort_key=place)
    return app


def _version() -> str:
    from importlib.metadata import version

    from apportion.proto.build import BUILD

    return f"{version('apportion')} ({BUILD})"


def _check_command(words: list[str]) -> None:
    """Cyclopts would import every command to make its own suggestion."""
    names = [name for commands in _COMMANDS.values() for name in commands]
    if not words or words[0] in names or {"--help", "-h", "--version"}.intersection(words[:1]):
        return
    if words[0].startswith("-") and (later := [word for word in words if word in names]):
        _misused(f"options go after the command, as in `apportion {later[0]} {words[0]} ...`")
    meant = words[1] if words[0] == "get" and words[1:] else words[0]  # As in `kubectl get nodes`.
    close = get_close_matches(meant[:80].lower(), [*names, "--help", "--version"], n=1)
    hint = f"did you mean `apportion {close[0]}`?" if close else "`apportion --help` lists them"
    _misused(f"there is no command {quote(words[0])}: {hint}")


def _explain(error: CycloptsError) -> str:
    command = " ".join(["apportion", *(error.command_chain or ())])
    if isinstance(error, UnusedCliTokensError):
        return f"{quote((error.unused_tokens or [''])[0])} was not expected. See `{command} --help`."
    if isinstance(error, UnknownOptionError) and command == "apportion run" and "--" not in sys.argv:
        return f"{error} Put `--` before the job's own command, or see `{command} --help`."
    return f"{error} See `{command} --help`."


def _misused(message: str) -> NoReturn:
    print(f"apportion: {printable(message)}", file=sys.stderr)
    sys.exit(2)


def main() -> None:
    outlast_readers()
    _check_command(sys.argv[1:])
    try:
        with lone_error():
            build_app(sys.argv[1:2])(result_action="return_value", print_error=False, exit_on_error=False)
        sys.stdout.flush()
    except CycloptsError as error:
        _misused(_explain(error))
    except Refusal as refusal:
        sys.exit(f"apportion: {refusal}")
    except OSError as error:
        sys.exit(f"apportion: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}")
    except KeyboardInterrupt:
        sys.exit(130)
