"""Where a pod may go. A node that several filters refuse is counted under the first."""

from apportion.allocator.placement.filters.affinity import PodAffinity
from apportion.allocator.placement.filters.ports import HostPorts
from apportion.allocator.placement.filters.resources import Room
from apportion.allocator.placement.filters.selection import Active, NodeSelection
from apportion.allocator.placement.filters.spread import TopologySpread
from apportion.allocator.placement.filters.taints import Taints
from apportion.allocator.placement.filters.volumes import VolumeBinding
from apportion.allocator.placement.pieces import Filter

FILTERS: tuple[type[Filter], ...] = (
    Active,
    Taints,
    NodeSelection,
    HostPorts,
    Room,
    VolumeBinding,
    TopologySpread,
    PodAffinity,
)
