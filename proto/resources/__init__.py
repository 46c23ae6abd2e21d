"""Exact scalars, port ranges and sets, and their spellings."""

from apportion.proto.resources.kinds import Disk as Disk, Kind as Kind, Reservation as Reservation
from apportion.proto.resources.ranges import Ranges as Ranges
from apportion.proto.resources.resources import NOTHING as NOTHING, Resources as Resources
