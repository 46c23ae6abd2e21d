cimport cython

from apportion.allocator.core.roles.tally cimport Scale, Tally
from apportion.proto.resources.footprint cimport Footprint
from apportion.proto.resources.resources cimport Resources


cdef class Holder(Tally):
    cdef public long long count
    cdef public Holder parent
    cdef public double weight
    cdef readonly str name
    cdef readonly Tally used

    @cython.locals(footprint=Footprint, holder=Holder)
    cpdef int charge(self, object agent, Resources resources, int sign, int count) except -1
    @cython.locals(footprint=Footprint, holder=Holder)
    cdef void charge_use(self, object agent, Resources resources, int sign)


cdef class Role(Holder):
    cdef readonly dict children
    cdef readonly str path


@cython.final
cdef class RoleTree:
    cdef readonly Role root
    cdef readonly dict roles, weights, totals
    cdef object _excluded
    cdef Scale _scale

    cpdef Scale scale(self)
