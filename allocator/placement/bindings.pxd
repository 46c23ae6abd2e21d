cimport cython

from apportion.allocator.placement.shapes cimport Shape


@cython.final
cdef class Binding:
    cdef readonly Shape shape
    cdef readonly object node, row, priority, gpus
    cdef public object started, owner, matches
