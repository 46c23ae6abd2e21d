"""A workload, and the sets of like pods that its controller makes."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from apportion.proto.kube.gangs import NO_GANG, Gang
from apportion.proto.kube.schema import Condition, Metadata
from apportion.proto.kube.workloads.fields import Field
from apportion.proto.messages.pod_specs import Claim, Selector

_ENDINGS = frozenset(("Aborted", "Complete", "Completed", "Failed", "Succeeded", "Terminated"))
# Kueue's jobs are written suspended, for it to start.
_KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"


class Workload(NamedTuple):
    kind: str
    metadata: Metadata
    root: Field

    @property
    def name(self) -> str:
        return self.metadata.name

    def is_idle(self) -> bool:
        """Whether it is suspended or has ended, in any kind's way of saying so."""
        root = self.root
        conditions: tuple[Condition, ...] = root.get("status.conditions", (), tuple[Condition, ...])
        state = root.at("status.state").plain
        suspended = root.get("spec.suspend", False) or root.get("spec.runPolicy.suspend", False)
        return bool(
            (suspended and _KUEUE_QUEUE not in self.metadata.labels)
            or root.get("status.completionTime", "")
            or any(each.type in _ENDINGS and each.holds for each in conditions)
            or root.get("status.jobDeploymentStatus", "") in _ENDINGS
            or (isinstance(state, dict) and root.get("status.state.phase", "") in _ENDINGS)
        )


class PodSet(NamedTuple):
    template: Field
    name: str
    replicas: int | None
    """They are called NAME-0 and so on. None is one pod, called NAME."""
    labels: Mapping[str, str] = {}
    """What the controller adds to the template's."""
    own_labels: Callable[[int], dict[str, str]] | None = None
    """Those that differ, by a pod's index."""
    first_index: int = 0
    selector: Selector = ()
    """By which its pods are spread by default."""
    claims: Sequence[Claim] = ()
    """Each pod gets its own copy of these."""
    gang: Gang = NO_GANG
    exclusive_by: str = ""
    """A label. The gang's topology domain takes no pod that has another value of it."""
    deadline: int | None = None
    priority_class: str = ""
    on_every_node: bool = False


def index_label(key: str) -> Callable[[int], dict[str, str]]:
    return lambda index: {key: str(index)}
