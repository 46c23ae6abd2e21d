"""Where a pod may go. A node that several filters refuse is counted under the first."""

from apportion.allocator.placement.filters.affinity import PodAffinity
from apportion.allocator.placement.filters.ports import HostPorts
from apportion.allocator.placement.filters.resources import GpuParts, Room
from apportion.allocator.placement.filters.selection import Active, NodeSelection, SameCluster, Schedulable
from apportion.allocator.placement.filters.spread import TopologySpread
from apportion.allocator.placement.filters.taints import Taints
from apportion.allocator.placement.filters.volume_limits import VolumeLimits
from apportion.allocator.placement.filters.volumes import VolumeBinding
from apportion.allocator.placement.plugins import Filter

FILTERS: tuple[type[Filter], ...] = (
    Schedulable,
    SameCluster,
    Active,
    Taints,
    NodeSelection,
    HostPorts,
    Room,
    GpuParts,
    VolumeLimits,
    VolumeBinding,
    TopologySpread,
    PodAffinity,
)
