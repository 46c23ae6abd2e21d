cimport cython

from apportion.allocator.core.books.agent cimport Agent


@cython.final
cdef class Agents:
    cdef readonly dict by_id, open
    cdef dict _refused, _below_minimum
    cdef readonly long long version
    cdef object _allowed
    cdef set _changed

    @cython.locals(agent=Agent)
    cpdef Agent get(self, object agent_id)
    cpdef void describe(self, Agent agent, object info, bint active)
    cpdef void reopen(self, Agent agent)
    cdef void close(self, Agent agent, bint below_minimum)
    cdef int note_change(self, Agent agent) except -1
