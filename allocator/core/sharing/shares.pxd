cimport cython

from apportion.allocator.core.sharing.amounts cimport less, total, within
from apportion.allocator.core.sharing.nodes cimport Nodes
from apportion.allocator.core.sharing.nominations cimport Nominations
from apportion.allocator.core.sharing.queues cimport EquivalenceClass, Queue
from apportion.proto.resources.amounts cimport add_into


@cython.final
cdef class Shares:
    cdef readonly bint lends, behind
    cdef object _allocator, _host, _pool, _filled_at
    cdef Nominations _nominations
    cdef Nodes _nodes
    cdef dict _queues, _deserved, _shares, _frameworks, _excesses, _largest
    cdef bint _stale, _costly

    cpdef void forget(self, bint demands=*)
    cpdef void forget_standings(self)
    @cython.locals(queue=Queue, group=EquivalenceClass)
    cpdef dict waiting(self)
    cpdef object held(self, object claimant)
    cpdef object deserved(self, object claimant, bint exact=*)
    cpdef double excess(self, object claimant, object amounts)
    cpdef bint is_above(self, object claimant)
    cpdef bint is_below(self, object claimant)
    cpdef bint may_nominate_more(self, object claimant, object size, object chosen=*)
    cpdef object largest_later(self, object claimant)
    cpdef list headroom(self, object claimant)
    cpdef list shortfalls(self, object claimant, object size, object end=*, object place=*)
    cdef double _excess_now(self, object claimant)
    cdef dict _largest_after(self, object claimant, object chosen)
