cimport cython

from apportion.allocator.core.sharing.amounts cimport copies
from apportion.allocator.core.sharing.backoff cimport Effort, Patience
from apportion.allocator.core.sharing.nodes cimport Nodes
from apportion.allocator.core.sharing.nominations cimport Nomination, Nominations
from apportion.allocator.core.sharing.shares cimport Shares
from apportion.proto.resources.amounts cimport add_into


@cython.final
cdef class Forecast:
    cdef object _allocator, _interval, _now
    cdef Nodes _nodes
    cdef Nominations _nominations
    cdef Shares _shares
    cdef Effort _effort

    cpdef list openings(self, object nodes, object size, object most, tuple place, Patience past)
    @cython.locals(departures=dict, works=list, end=tuple, ahead=Nomination)
    cdef tuple _future(self, object node, object place, dict above, object worst)
    cdef list _openings_on(self, object node, object size, object most, dict at_first, dict departures)
    cdef tuple _end_of(self, object work, dict above)


cdef object _part_to_drain(object size, object count, object free)
