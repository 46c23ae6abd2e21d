cimport cython

from apportion.allocator.core.roles.tally cimport Scale
from apportion.allocator.core.roles.tree cimport Holder, Role, RoleTree

cdef list _NO_CHILDREN


@cython.final
@cython.no_gc
cdef class Seat:
    cdef readonly double share
    cdef readonly long long count
    cdef readonly Holder holder
    cdef readonly list children
    cdef readonly Py_ssize_t size, cursor
    cdef public list odds

    cdef bint precedes(self, Seat other)
    @cython.locals(high=Py_ssize_t, middle=Py_ssize_t, other=Seat)
    cdef Py_ssize_t position(self, Seat child, Py_ssize_t low)
    cdef void seat(self, Seat child)
    cdef void unseat(self, Seat child)


cdef class Sorter:
    cdef readonly Seat root
    cdef public bint takes_shortcuts
    cdef readonly RoleTree _tree
    cdef Scale _scale
    cdef dict _seats, _outdated
    cdef Seat _parent

    cpdef void add(self, Holder claimant)
    @cython.locals(seat=Seat, parent=Seat)
    cpdef void discard(self, Holder claimant)
    @cython.locals(seat=Seat)
    cpdef void outdate(self, Holder holder)
    @cython.locals(seat=Seat, parent=Seat)
    cpdef void refresh(self)
    cpdef void start(self, str salt)
    cpdef Holder first(self, object occasion, int turn)
    @cython.locals(seat=Seat)
    cpdef Holder next(self)
    cpdef Holder next_outside(self, Holder role)
    @cython.locals(sorter=Sorter)
    cpdef Sorter narrowed(self, object claimants)
    @cython.locals(seat=Seat)
    cpdef Py_ssize_t size_under(self, Holder role)
    @cython.locals(seat=Seat, seats=list)
    cpdef list claimants_under(self, Holder role)
    @cython.locals(only_child=bint)
    cdef Holder _descend(self, Seat seat, Py_ssize_t passed)
    @cython.locals(seat=Seat, parent=Seat)
    cdef Seat _seat_of(self, Holder holder, bint in_order)
    @cython.locals(seat=Seat)
    cdef void _sort(self, Seat parent)
    cdef int _rank(self, Seat seat) except -1
    cpdef Seat _choose(self, Seat parent, Py_ssize_t passed)
    cdef Sorter _empty_copy(self)


cdef class DrfSorter(Sorter):
    cdef int _rank(self, Seat seat) except -1
    @cython.locals(seat=Seat, other=Seat, last=Py_ssize_t)
    cpdef Seat _choose(self, Seat parent, Py_ssize_t passed)
