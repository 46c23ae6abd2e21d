"""Node objects."""

from typing import Any, Literal

from apportion.proto import limits
from apportion.proto.errors import Refusal
from apportion.proto.kube.quantities import Quantity, is_resource, read_thousandths, read_whole, to_resources
from apportion.proto.kube.schema import Loose, Metadata, Strict, convert
from apportion.proto.messages.agents import AgentSpec, Taint


class _Taint(Strict, frozen=True):
    key: str
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: str = ""
    time_added: str = ""


class _Spec(Loose, frozen=True):
    taints: tuple[_Taint, ...] = ()
    unschedulable: bool = False


class _Status(Loose, frozen=True):
    allocatable: dict[str, Quantity] = {}
    capacity: dict[str, Quantity] = {}


class _Node(Loose, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()


def read_node(plain: dict[str, Any], metadata: Metadata) -> AgentSpec:
    node = convert(plain, _Node, "")
    field = "status.allocatable" if node.status.allocatable else "status.capacity"
    quantities = dict(node.status.allocatable or node.status.capacity)
    if not quantities:
        raise Refusal("status.allocatable: a node needs resources, such as `cpu: 4`")
    pods = quantities.pop("pods", None)
    # Real nodes list more than pods can ask for. Any other name is a slip, and is refused.
    real = {
        name: quantity
        for name, quantity in quantities.items()
        if is_resource(name) or not name.startswith(("attachable-volumes-", "storage"))
    }
    return AgentSpec(
        metadata.name,
        to_resources(read_thousandths(real, field), field),
        labels=metadata.labels,
        taints=tuple(Taint(taint.key, taint.effect, taint.value) for taint in node.spec.taints),
        cordoned=node.spec.unschedulable,
        max_pods=None if pods is None else min(read_whole(pods, f"{field}.pods"), limits.AMOUNT),
    )
