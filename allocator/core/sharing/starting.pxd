cimport cython

from apportion.allocator.core.sharing.amounts cimport common, fits, less, total
from apportion.allocator.core.sharing.backoff cimport Effort
from apportion.allocator.core.sharing.nodes cimport Nodes
from apportion.allocator.core.sharing.nominations cimport Nomination, Nominations
from apportion.allocator.core.sharing.queues cimport EquivalenceClass, Queue, Unit
from apportion.allocator.core.sharing.shares cimport Shares


@cython.final
cdef class Starter:
    cdef object _allocator, _placer, _host, _planner
    cdef Nodes _nodes
    cdef Nominations _nominations
    cdef Shares _shares
    cdef Effort _effort
    cdef list _pods, _bindings

    cpdef bint is_plain(self, Unit unit)
    @cython.locals(unit=Unit)
    cpdef Py_ssize_t start_plain(self, Queue queue, EquivalenceClass group, list units)
    cpdef void flush(self)
    cpdef bint start(self, Queue queue, Unit unit, Nomination nomination=*)
    cdef object _plan(self, Unit unit, object end, Nomination nomination, list first)
    cdef void _count_search(self, EquivalenceClass group)
    cdef bint _over_quota(self, Unit unit, object plan, object end, Nomination nomination)
    cdef dict _borrowable(self, Unit unit, object end, Nomination nomination)
    cdef dict _room_of(self, Nomination nomination, object node, object end)
