cimport cython

from apportion.allocator.core.sharing.backoff cimport Effort, Retries
from apportion.allocator.core.sharing.nodes cimport Nodes
from apportion.allocator.core.sharing.nominating cimport Nominator
from apportion.allocator.core.sharing.nominations cimport Nomination, Nominations
from apportion.allocator.core.sharing.queues cimport Unit


@cython.final
cdef class Reviewer:
    cdef object _allocator, _planner
    cdef Nodes _nodes
    cdef Nominations _nominations
    cdef Effort _effort
    cdef Retries _retries
    cdef Nominator _nominator
    cdef long long _visits_saved

    cpdef bint is_due(self, Nomination nomination, Unit unit, object now)
    cpdef bint review(self, Nomination nomination)
    cdef void _review(self, Nomination nomination)
    cdef bint _is_thwarted(self, Nomination nomination)
    cdef bint _worth_planning(self, Nomination nomination)
    cdef void _plan_again(self, Nomination nomination, Unit unit)
