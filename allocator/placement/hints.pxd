cimport cython

from apportion.allocator.placement.shapes cimport Shape
from apportion.allocator.placement.state.nodes cimport Nodes
from apportion.allocator.placement.view cimport View


@cython.final
cdef class QueueingHints:
    cdef View _view
    cdef Nodes _nodes
    cdef object _events, _rows
    cdef dict _rooms
    cdef bint _sweeping, _roomier
    cdef long long _position

    cpdef void refresh(self)
    cpdef bint could_help(self, Shape pod)
    @cython.locals(room=_MostRoom)
    cdef bint _has_room_for(self, Shape pod)
    cdef list _loads_among(self, object eligible)


@cython.final
cdef class _MostRoom:
    cdef list _loads
    cdef dict _most
    cdef object _gpu_room

    cdef bint may_hold(self, Shape pod)


cdef object _largest(object units)
