"""The one reader of node lists: Kubernetes' Node manifests, or a table of machines."""

import re
from typing import NamedTuple

from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.names import check_id
from apportion.proto.resources import Resources
from apportion.proto.tables import Row, read_table

MODEL = "model"
"""The attribute, and the label, that holds the model of a machine's GPUs."""
_MANIFESTS = re.compile(r"\.(ya?ml|json)(\.gz)?$", re.IGNORECASE)


class Inventory(NamedTuple):
    nodes: list[AgentSpec]
    warnings: list[str]


def read_nodes(text: str, source_name: str) -> Inventory:
    """The ending of `source_name` says whether these are manifests."""
    if _MANIFESTS.search(source_name):
        from apportion.proto.kube import read_manifests  # Loads PyYAML.

        manifests = read_manifests(text, source_name)
        inventory = Inventory(manifests.nodes, list(manifests.warnings))
    else:
        inventory = Inventory(read_inventory(text, source_name), [])
    if not inventory.nodes:
        raise Refusal(f"{source_name} lists no nodes")
    return inventory


def read_inventory(text: str, source_name: str) -> list[AgentSpec]:
    rows = read_table(text, source_name, required=("sn", "cpu_milli", "memory_mib"), optional=("gpu", MODEL))
    lines: dict[str, int] = {}
    agents = []
    for row in rows:
        agent = _read_agent(row)
        if lines.setdefault(agent.id, row.line) != row.line:
            raise row.refusal(f"sn {quote(agent.id)} is on line {lines[agent.id]} too")
        agents.append(agent)
    return agents


def _read_agent(row: Row) -> AgentSpec:
    name, model = row.text("sn"), row.text(MODEL, "")
    cpus, mem, gpus = row.integer("cpu_milli") / 1000, row.integer("memory_mib"), row.integer("gpu", 0)
    try:
        check_id(name, "sn")
        resources = Resources.parse(f"cpus:{cpus};mem:{mem};gpus:{gpus}")
    except Refusal as refusal:
        raise row.refusal(str(refusal)) from None
    return (
        AgentSpec(name, resources, "", {MODEL: model}, {MODEL: model})
        if model
        else AgentSpec(name, resources)
    )
