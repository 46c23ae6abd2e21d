"""The one reader of node lists: Kubernetes' Node manifests, or a table of machines."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from apportion.proto.errors import Refusal
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.names import check_id
from apportion.proto.resources import Kind, Resources
from apportion.proto.resources.amounts import DEVICE, UNITS_PER_BYTE
from apportion.proto.tables.columns import BYTE_UNITS, CPU_UNITS, Column, Layout, columns, remap
from apportion.proto.tables.reading import read_table
from apportion.proto.tables.rows import Row

MODEL = "model"
"""The attribute, and the label, that holds the model of a machine's GPUs."""
CPU_COLUMNS = (Column("cpu_milli", "m", whole=True), *columns("cpus", "cpu"))
MEMORY_COLUMNS = (Column("memory_mib", "mi", whole=True), *columns("memory", "mem"))
_LAYOUT: Layout = {
    "name": columns("sn", "name", "node", "hostname"),
    "cpus": CPU_COLUMNS,
    "memory": MEMORY_COLUMNS,
    "gpus": columns("gpu", "gpus"),
    "model": columns("model"),
}
_MANIFESTS = re.compile(r"\.(ya?ml|json)(\.gz)?$", re.IGNORECASE)


class Inventory(NamedTuple):
    nodes: list[AgentSpec]
    warnings: list[str]


def read_nodes(text: str, source: str, mappings: Iterable[str] = ()) -> Inventory:
    """The ending of `source` says whether these are manifests. `mappings` name a table's own columns."""
    if _MANIFESTS.search(source):
        from apportion.proto.kube import read_manifests  # Loads PyYAML.

        manifests = read_manifests(text, source)
        if not manifests.nodes:
            raise Refusal(f"{source} lists no nodes")
        return Inventory(manifests.nodes, list(manifests.warnings))
    table = read_table(text, source, remap(_LAYOUT, mappings), required=("name", "cpus", "memory"))
    nodes = [_read_node(name, row) for name, row in table.by_name("name", "node").items()]
    return Inventory(nodes, table.warnings())


def _read_node(name: str, row: Row) -> AgentSpec:
    amounts = {
        "cpus": round(row.amount("cpus", CPU_UNITS)),
        "mem": round(row.amount("memory", BYTE_UNITS)) * UNITS_PER_BYTE,
        "gpus": row.integer("gpus", 0) * DEVICE,
    }
    try:
        check_id(name, "the name")
        resources = Resources.checked((Kind(kind), units) for kind, units in amounts.items())
    except Refusal as refusal:
        raise row.refusal(str(refusal)) from None
    if model := row.text("model", ""):
        return AgentSpec(name, resources, attributes={MODEL: model}, labels={MODEL: model})
    return AgentSpec(name, resources)
