cimport cython

from apportion.allocator.core.sharing.amounts cimport total
from apportion.allocator.core.sharing.backoff cimport Patience, Retries
from apportion.allocator.core.sharing.queues cimport Unit
from apportion.proto.resources.amounts cimport add_into


@cython.final
cdef class Nomination:
    cdef readonly object claimant, size
    cdef readonly Unit unit
    cdef readonly tuple place
    cdef readonly Patience patience
    cdef readonly dict room
    cdef public object start, clear, in_way, waits, lapses_at, review_at, shortfalls, early_ends
    cdef public bint waited, touched, elsewhere

    cpdef bint outlasts(self, object end)


@cython.final
cdef class Nominations:
    cdef readonly dict on, of, for_unit, amounts, changed
    cdef readonly object version
    cdef dict _priorities
    cdef object _allocator, _serials
    cdef Retries _retries

    cpdef tuple next_place(self, bint evicted=*)
    @cython.locals(each=Nomination, first=Unit)
    cpdef Unit first_unit(self, object claimant)
    cpdef object lowest_priority(self, object claimant)
    cpdef void add(self, Nomination nomination)
    cpdef void remove(self, Nomination nomination)
    cdef void _count(self, Nomination nomination, object sign)
