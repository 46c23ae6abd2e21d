cimport cython

from apportion.allocator.core.roles.tree cimport Holder
from apportion.allocator.core.sorter.sorter cimport Seat, Sorter


cdef class Lottery(Sorter):
    cdef unsigned long long _salt, _state
    cdef dict _drawn

    cpdef void start(self, str salt)
    @cython.locals(lot=double, bits=cython.ulonglong)
    cpdef Holder first(self, object occasion, int turn)
    @cython.locals(seat=Seat, child=Seat)
    cpdef Seat _choose(self, Seat parent, Py_ssize_t passed)
    @cython.locals(bits=cython.ulonglong)
    cdef Py_ssize_t _draw(self, list odds)
    @cython.locals(copy=Lottery)
    cdef Sorter _empty_copy(self)
