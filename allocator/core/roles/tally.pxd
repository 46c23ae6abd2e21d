cimport cython

from apportion.proto.resources.footprint cimport Footprint


cdef class Tally:
    cdef readonly double cpus, mem, disk
    cdef readonly dict rest
    cdef dict _copies

    cpdef int add(self, Footprint footprint, int sign) except -1


@cython.final
cdef class Scale:
    cdef double _cpus, _mem, _disk
    cdef dict _rest

    @cython.locals(share=double, other=double)
    cpdef double share(self, Tally held)
