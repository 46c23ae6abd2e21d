cimport cython

from apportion.allocator.core.sharing.amounts cimport copies
from apportion.proto.resources.amounts cimport add_into


@cython.final
cdef class Forecast:
    cdef object _allocator, _nodes, _nominations, _shares, _effort, _interval, _now

    @cython.locals(departures=dict, works=list, end=tuple)
    cdef tuple _future(self, object node, object place, dict above, object worst)
    cdef list _openings_on(self, object node, object size, object most, dict at_first, dict departures)
    cdef tuple _end_of(self, object work, dict above)


cdef object _part_to_drain(object size, object count, object free)
