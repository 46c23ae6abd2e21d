cimport cython

from apportion.allocator.core.sharing.queues cimport EquivalenceClass, Queue, Unit


@cython.final
cdef class Waker:
    cdef object _placer, _nodes, _nominations, _shares
    cdef dict _queues

    @cython.locals(queue=Queue, group=EquivalenceClass, unit=Unit, more_kept=bint, freed=bint)
    cpdef object wake(self)
    cdef bint _has_quota_again(self, EquivalenceClass group)


cdef bint _could_start(object hints, EquivalenceClass group)
cdef bint _could_help(object hints, EquivalenceClass group)
