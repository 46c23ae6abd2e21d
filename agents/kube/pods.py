"""One Kubernetes pod: what the API server says of it, and what we are doing about it."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import structlog
from msgspec.structs import replace

from apportion.agents.kube.api.kinds import Object
from apportion.agents.kube.roles import Grants, role_of
from apportion.proto.errors import Refusal
from apportion.proto.kube.pods import controller_key, read_pod
from apportion.proto.messages.external import Assignment, ExternalPod
from apportion.proto.messages.pod_specs import Pod
from apportion.proto.resources import NOTHING, Resources
from apportion.proto.resources.amounts import DEVICE

_SIZING_FIELDS = ("containers", "initContainers", "overhead", "resources")
log = structlog.get_logger()


@dataclass(slots=True, eq=False)
class KubePod:
    id: str
    uid: str
    created: str
    spec: Pod

    # As the API server has it.
    version: str = ""
    role: str = ""
    """Empty for another scheduler's pod."""
    node: str = ""
    terminating: bool = False
    gated: bool = False
    controller: tuple[str, str, str] | None = None
    unschedulable: str | None = None
    """The message of its condition `PodScheduled=False`."""
    nominated: str = ""

    # What has been decided, and does not show there yet.
    assignment: Assignment | None = None
    binding: bool = False
    """A request to bind it has been sent, so it may be bound already."""
    evicting: bool = False
    failures: int = 0
    failure: str = ""
    """Why its last binding failed, while it backs off."""

    # As the daemon has it.
    mirrored: ExternalPod | None = None

    @classmethod
    def named(cls, pod_id: str, plain: Object) -> "KubePod":
        metadata = plain["metadata"]
        bare = Pod(metadata["name"], namespace=metadata["namespace"])
        return cls(pod_id, metadata["uid"], sys.intern(metadata["creationTimestamp"]), bare)

    @property
    def waits(self) -> bool:
        return bool(self.role) and not (self.node or self.assignment or self.terminating)

    @property
    def host(self) -> str:
        """The node on which it has room."""
        return self.node or (self.assignment.node if self.assignment else "")

    @property
    def unit(self) -> object:
        """What the members of a gang have in common, and no other pod has."""
        return (self.spec.namespace, self.spec.gang) if self.spec.gang else self

    def update(self, plain: Object, ours: bool, grants: Grants, priorities: Mapping[str, int]) -> None:
        metadata, spec, status = plain["metadata"], plain["spec"], plain.get("status", {})
        self.version, self.node = metadata["resourceVersion"], sys.intern(spec.get("nodeName", ""))
        self.terminating, self.gated = "deletionTimestamp" in metadata, bool(spec.get("schedulingGates"))
        self.nominated = status.get("nominatedNodeName", "")
        self.unschedulable = None if self.node else _unschedulable(status)
        if self.node:
            self.assignment = None
        try:
            read = _read(plain, priorities)
            # What only placing it needed is kept, so that the daemon can see that it is the same pod.
            self.spec = replace(read, annotations=self.spec.annotations) if self.node else read
            self.controller = self.controller if self.node else controller_key(plain)
        except Refusal as refusal:
            self.give_up(str(refusal), _read_size(plain))
        if ours:
            self._find_role(metadata.get("annotations", {}) | metadata.get("labels", {}), grants)

    def doubt_mirror(self) -> None:
        """No revision is 0, so it will be mirrored again, and no decision counts until then."""
        self.mirrored = self.mirrored and replace(self.mirrored, revision=0)

    def give_up(self, problem: str, size: Resources) -> bool:
        """Keep only its size, which takes up room if it is bound. Returns whether the problem is new."""
        pod, defect = self.spec, f"cannot be read: {problem}"
        self.spec = Pod(pod.name, size, pod.namespace, defect=defect, external=True)
        if defect != pod.defect:
            log.warning("cannot be read", kind="Pod", name=self.id, cause=problem)
        return defect != pod.defect

    def _find_role(self, marks: Mapping[str, str], grants: Grants) -> None:
        try:
            self.role = sys.intern(role_of(self.spec.namespace, marks, grants))
        except Refusal as refusal:
            self.role = self.spec.namespace
            self.spec = replace(self.spec, defect=f"has no role: {refusal}")


def _read(plain: Object, priorities: Mapping[str, int]) -> Pod:
    pod = read_pod(plain)
    if "priority" not in plain["spec"]:  # The API server fills it in, unless that plugin is off.
        pod = replace(pod, priority=priorities.get(plain["spec"].get("priorityClassName", ""), 0))
    if part := pod.resources.plain.get("gpus", 0) % DEVICE:  # The device plugin deals in whole ones.
        pod = replace(pod, resources=pod.resources + Resources({"gpus": DEVICE - part}, {}))
    return replace(pod, policy="", node="", command=None, argv=(), env={}, workdir="", external=True)


def _read_size(plain: Object) -> Resources:
    metadata = {field: plain["metadata"][field] for field in ("name", "namespace")}
    with suppress(Refusal):
        spec = {field: value for field, value in plain["spec"].items() if field in _SIZING_FIELDS}
        return read_pod({"metadata": metadata, "spec": spec}).resources
    return NOTHING


def _unschedulable(status: Object) -> str | None:
    for each in status.get("conditions") or ():
        if (each["type"], each["status"], each.get("reason")) == ("PodScheduled", "False", "Unschedulable"):
            return str(each.get("message", ""))
    return None
