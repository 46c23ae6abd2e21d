cimport cython


@cython.final
cdef class Budget:
    cdef readonly Budget parent
    cdef readonly int depth
    cdef readonly object role, name, guarantee, limit, consumed, held_back, beneath
    cdef public object free, nominated, promised_beneath

    cpdef left(self)
    cpdef room(self, object owed)
    @cython.locals(budget=Budget, owed=object)
    cpdef owed(self)
    @cython.locals(budget=Budget, is_root=bint, owed=object)
    cpdef allowance(self, bint with_owed, int depth)
    @cython.locals(budget=Budget)
    cpdef void consume(self, object units)
