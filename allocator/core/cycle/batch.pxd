cimport cython

from apportion.allocator.core.books.agent cimport Agent
from apportion.allocator.core.books.holdings cimport Holdings
from apportion.allocator.core.roles.claimant cimport Claimant
from apportion.proto.resources.resources cimport Resources


@cython.final
cdef class Batch:
    cdef list _served
    cdef dict shared_out
    cdef Holdings _holdings
    cdef object _seconds, _first_id

    cdef Resources free_on(self, Agent agent)
    cdef int grant(self, Claimant claimant, Agent agent, Resources resources) except -1
    @cython.locals(claimant=Claimant)
    cpdef dict finish(self)
