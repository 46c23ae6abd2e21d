"""From the files and options of `apportion simulate` to nodes, jobs and settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from apportion.agents.simulators.inventory import read_nodes
from apportion.allocator.daemon.config import read_config
from apportion.allocator.daemon.settings import Settings
from apportion.bench.files import read_file
from apportion.bench.simulate.readers.sacct import read_sacct
from apportion.bench.simulate.readers.swf import read_machine, read_swf
from apportion.bench.simulate.readers.table import read_job_table
from apportion.bench.simulate.trace import Job, Node
from apportion.proto.errors import Refusal
from apportion.proto.names import lineage

_SHARING_OPTIONS = ("weights", "quotas", "fair_sharing_excluded", "sorter", "seed")


class Trace(NamedTuple):
    title: str
    nodes: list[Node]
    jobs: list[Job]
    settings: Settings
    warnings: list[str]


@dataclass(frozen=True)
class Inputs:
    nodes: Path | None = None
    pods: Path | None = None
    sacct: Path | None = None
    swf: Path | None = None
    processors: int | None = None
    columns: Sequence[str] = ()
    node_columns: Sequence[str] = ()
    role_by: str | None = None
    config: Path | None = None

    def __post_init__(self) -> None:
        if sum(map(bool, (self.pods, self.sacct, self.swf))) != 1 or not (self.nodes or self.swf):
            raise Refusal("give --nodes with one of --pods and --sacct, or else --swf")
        if self.swf and (self.nodes or self.columns or self.node_columns):
            raise Refusal("--swf has its own machine and fields: drop --nodes, --column and --node-column")
        if self.processors is not None and not self.swf:
            raise Refusal("--processors needs --swf")

    def files(self) -> list[Path | None]:
        return [self.nodes, self.pods, self.sacct, self.swf, self.config]

    def read(self, *, timed: bool) -> Trace:
        source = self.pods or self.sacct or self.swf
        assert source is not None
        text, name = read_file(source), str(source)
        if self.nodes is None:
            nodes = [read_machine(text, name, self.processors)]
            jobs, warnings = read_swf(text, name, self.role_by)
            title = f"{source.name} on {nodes[0].cpu_milli // 1000:,} processors"
        else:
            inventory = read_nodes(read_file(self.nodes), str(self.nodes), self.node_columns)
            nodes = list(map(Node.of, inventory.nodes))
            columns = [*self.columns, f"role={self.role_by}"] if self.role_by else self.columns
            listed = (
                read_sacct(text, name, columns)
                if self.sacct
                else read_job_table(text, name, columns, timed=timed)
            )
            jobs, warnings = listed.jobs, inventory.warnings + listed.warnings
            title = f"{source.name} on {self.nodes.name}"
        if self.config is None:
            return Trace(title, nodes, jobs, Settings(), warnings)
        settings, more = _read_roles(self.config, jobs)
        return Trace(f"{title}, with {self.config.name}", nodes, jobs, settings, warnings + more)


def _read_roles(path: Path, jobs: Sequence[Job]) -> tuple[Settings, list[str]]:
    options = read_config(path)
    settings = Settings(**{name: options[name] for name in _SHARING_OPTIONS if name in options})
    used = {each for role in {job.role for job in jobs} for each in lineage(role)}
    warnings = []
    if idle := sorted({*settings.weights, *(quota.role for quota in settings.quotas)} - used):
        warnings.append(f"{path}: no job is in these roles: {', '.join(idle)}")
    if ignored := [name for name in ("preemption", "policy", "predicates", "extender") if options.get(name)]:
        warnings.append(f"{path}: these options are not used here: {', '.join(ignored)}")
    return settings, warnings
