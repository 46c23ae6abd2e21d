cimport cython

from apportion.allocator.placement.state.loads cimport LoadColumns
from apportion.allocator.placement.state.node cimport Node


@cython.final
cdef class Nodes:
    cdef readonly dict rows
    cdef readonly list by_row
    cdef readonly set with_ports
    cdef readonly object labels, present, active, cordoned, external
    cdef readonly long long version, with_images, with_soft_taints, with_volume_limits
    cdef public long long position
    cdef object _layer, _flags
    cdef Nodes _below, _emptied
    cdef list _vacant, _log
    cdef LoadColumns _columns

    cpdef Node named(self, object name)
    cpdef object loads(self, object rows)
    @cython.locals(first=Py_ssize_t)
    cpdef list changed_since(self, long long position)
    @cython.locals(twin=Nodes)
    cpdef Nodes overlay(self)
    @cython.locals(empty=Nodes)
    cpdef Nodes emptied(self)
    @cython.locals(node=Node)
    cpdef Node edit(self, Py_ssize_t row)
    cpdef void refresh(self, Node node)
    @cython.locals(node=Node, plain=dict, now=dict, same_ports=bint, roomier=bint)
    cpdef bint set_free(self, Py_ssize_t row, object free)
