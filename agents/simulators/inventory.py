"""Agents from a table of machines, with the columns of Alibaba's GPU cluster trace."""

from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.names import check_id
from apportion.proto.resources import Resources
from apportion.proto.tables import Row, read_table

MODEL = "model"
"""The attribute, and the label, that holds the model of a machine's GPUs."""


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
