cimport cython

from apportion.allocator.placement.state.node cimport Node


@cython.final
cdef class LoadColumns:
    cdef readonly set stale
    cdef list _nodes
    cdef dict _named, _free, _common, _totals
    cdef object _nothing

    @cython.locals(twin=LoadColumns)
    cpdef LoadColumns copy(self, list nodes)
    cpdef object read(self, str name, object rows)
    cpdef object named(self, str name)
    cpdef object free(self, object name)
    cdef dict _shared(self)
    @cython.locals(node=Node)
    cdef void _catch_up(self)


cdef class _Column:
    cdef str _name
