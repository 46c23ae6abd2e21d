"""Exact scalars, port ranges and sets, and their spellings."""

from apportion.proto.resources.kinds import Disk, Kind, Reservation
from apportion.proto.resources.ranges import Ranges
from apportion.proto.resources.resources import NOTHING, Resources

__all__ = ["NOTHING", "Disk", "Kind", "Ranges", "Reservation", "Resources"]
