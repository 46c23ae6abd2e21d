cimport cython


@cython.final
@cython.no_gc
cdef class Footprint:
    cdef readonly double cpus, mem, disk
    cdef readonly dict rest, plain, unreserved
    cdef readonly tuple roles
    cdef readonly Footprint plain_part
    cdef readonly bint revocable, shared, whole_thousandths

    cpdef bint covers(self, Footprint other)
    @cython.locals(scalars=dict, roles=dict)
    cdef dict _include(self, dict others)
