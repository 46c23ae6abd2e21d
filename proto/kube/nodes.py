"""Node and CSINode objects."""

import sys
from typing import Annotated, Any, Literal

from msgspec import Meta

from apportion.proto import limits
from apportion.proto.errors import Refusal
from apportion.proto.kube.quantities import Quantity, is_resource, read_thousandths, read_whole, to_resources
from apportion.proto.kube.schema import Condition, Loose, Object, Strict, convert
from apportion.proto.messages.agents import AgentSpec, Taint


class _Taint(Strict, frozen=True):
    key: str
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: str = ""
    time_added: str = ""


class _Spec(Loose, frozen=True):
    taints: tuple[_Taint, ...] = ()
    unschedulable: bool = False


class _Image(Loose, frozen=True):
    names: tuple[str, ...] = ()
    size_bytes: Annotated[int, Meta(ge=0, le=2**50)] = 0


class _Status(Loose, frozen=True):
    conditions: tuple[Condition, ...] = ()
    images: tuple[_Image, ...] = ()
    allocatable: dict[str, Quantity] = {}
    capacity: dict[str, Quantity] = {}


class _Node(Object, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()


def read_node(plain: dict[str, Any]) -> AgentSpec:
    node = convert(plain, _Node, "")
    field = "status.allocatable" if node.status.allocatable else "status.capacity"
    quantities = dict(node.status.allocatable or node.status.capacity)
    if not (quantities or node.metadata.creation_timestamp):  # A real one has none until its kubelet reports.
        raise Refusal("status.allocatable: a node needs resources, such as `cpu: 4`")
    pods = quantities.pop("pods", None)
    # Real nodes list more than pods can ask for. Any other name is a slip, and is refused.
    real = {
        name: quantity
        for name, quantity in quantities.items()
        if is_resource(name) or not name.startswith(("attachable-volumes-", "storage"))
    }
    return AgentSpec(
        node.metadata.name,
        to_resources(read_thousandths(real, field), field),
        labels=node.metadata.labels,
        taints=tuple(Taint(taint.key, taint.effect, taint.value) for taint in node.spec.taints),
        cordoned=node.spec.unschedulable,
        max_pods=None if pods is None else min(read_whole(pods, f"{field}.pods"), limits.AMOUNT),
        images={sys.intern(name): image.size_bytes for image in node.status.images for name in image.names},
    )


def is_unready(plain: dict[str, Any]) -> bool:
    """A node that says nothing of its readiness, as one written by hand, is taken to be ready."""
    conditions = convert(plain, _Node, "").status.conditions
    return any(each.type == "Ready" and not each.holds for each in conditions)


class _Allocatable(Loose, frozen=True):
    count: Annotated[int, Meta(ge=0, lt=2**31)] | None = None


class _Driver(Loose, frozen=True):
    name: str
    allocatable: _Allocatable = _Allocatable()


class _Drivers(Loose, frozen=True):
    drivers: tuple[_Driver, ...] = ()


def read_volume_limits(csi_node: dict[str, Any]) -> dict[str, int]:
    drivers = convert(csi_node.get("spec"), _Drivers, "spec").drivers
    return {each.name: each.allocatable.count for each in drivers if each.allocatable.count is not None}
