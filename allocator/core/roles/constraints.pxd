cimport cython


@cython.final
cdef class AttributeTest:
    cdef readonly str attribute, value, test
    cdef bint _negated, _presence, _pattern

    cdef bint passes(self, object agent)


@cython.final
cdef class Constraints:
    cdef readonly set attributes
    cdef readonly list keys
    cdef list _groups

    @cython.locals(group=list, test=AttributeTest, first=AttributeTest)
    cpdef AttributeTest first_failed(self, object agent)


cpdef attribute_of(object agent, str name)
