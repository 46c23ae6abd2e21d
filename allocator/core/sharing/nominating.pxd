cimport cython

from apportion.allocator.core.sharing.amounts cimport within
from apportion.allocator.core.sharing.backoff cimport Effort, Retries
from apportion.allocator.core.sharing.forecast cimport Forecast
from apportion.allocator.core.sharing.nodes cimport Nodes
from apportion.allocator.core.sharing.nominations cimport Nomination, Nominations
from apportion.allocator.core.sharing.queues cimport EquivalenceClass, Queue, Unit
from apportion.allocator.core.sharing.shares cimport Shares


@cython.final
cdef class Nominator:
    cdef readonly object rescinder
    cdef object _allocator, _placer, _host, _planner, _soonest, _preemptor
    cdef Nodes _nodes
    cdef Nominations _nominations
    cdef Shares _shares
    cdef Effort _effort
    cdef Retries _retries
    cdef Forecast _forecast

    @cython.locals(group=EquivalenceClass)
    cpdef bint has_candidates(self, Queue queue)
    @cython.locals(group=EquivalenceClass)
    cpdef list candidates(self, Queue queue, bint first)
    cpdef Nomination nominate(self, Unit unit, bint first)
    cpdef Nomination preempt(self, Unit unit)
    cpdef object search(self, Unit unit, tuple place, object breadth, tuple also=*)
    cpdef Nomination add(self, Unit unit, tuple place, dict room, object start)
    @cython.locals(group=EquivalenceClass, preempts=bint)
    cdef bint _could_displace(self, Queue queue)
    cdef bint _has_few(self, object claimant)
    cdef bint _is_owed(self, EquivalenceClass group, bint first)
    cdef Nomination _lower_in_role(self, EquivalenceClass group)
