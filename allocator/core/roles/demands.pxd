cimport cython

from apportion.allocator.core.roles.constraints cimport Constraints
from apportion.proto.resources.footprint cimport Footprint
from apportion.proto.resources.resources cimport Resources


@cython.final
cdef class Minimum:
    cdef readonly list alternatives
    cdef list _floors

    @cython.locals(size=Footprint, floor=Footprint)
    cpdef bint met_by(self, Resources resources)
    cpdef bint within_reach(self, dict bounds)


@cython.final
cdef class Demands:
    cdef readonly bint takes_gpus, takes_revocable, takes_shared
    cdef readonly Minimum minimum
    cdef readonly Resources size
    cdef readonly Constraints constraints


cdef bint _fits(dict wanted, dict amounts, object absent)

@cython.locals(amounts=dict)
cdef dict _counted(Resources resources)
