cimport cython

from apportion.allocator.core.sharing.nodes cimport Nodes
from apportion.allocator.core.sharing.nominations cimport Nomination, Nominations
from apportion.allocator.core.sharing.queues cimport EquivalenceClass, Queue, Unit
from apportion.allocator.core.sharing.shares cimport Shares


@cython.final
cdef class Waker:
    cdef object _placer
    cdef Nodes _nodes
    cdef Nominations _nominations
    cdef Shares _shares
    cdef dict _queues

    @cython.locals(queue=Queue, group=EquivalenceClass, unit=Unit, nomination=Nomination, more_kept=bint)
    cpdef object wake(self)
    cdef bint _has_quota_again(self, EquivalenceClass group)


cpdef bint woke_in_vain(EquivalenceClass group)
cdef bint _could_start(object hints, EquivalenceClass group)
cdef bint _could_help(object hints, EquivalenceClass group)
