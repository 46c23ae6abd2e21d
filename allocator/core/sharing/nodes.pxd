cimport cython

from apportion.allocator.core.sharing.amounts cimport common, less
from apportion.allocator.core.sharing.backoff cimport Effort
from apportion.allocator.core.sharing.nominations cimport Nomination, Nominations
from apportion.allocator.core.sharing.queues cimport EquivalenceClass
from apportion.proto.resources.amounts cimport add_into


@cython.final
cdef class Nodes:
    cdef readonly dict names, kept, all_kept, outside
    cdef readonly object version
    cdef public bint more_kept
    cdef object _allocator, _placer, _host
    cdef Nominations _nominations
    cdef Effort _effort
    cdef dict _work, _withheld, _touched, _behind
    cdef long long _specs

    cpdef void touch(self, object node)
    cpdef void sync(self, bint books=*, bint placed=*)
    cpdef void catch_up(self)
    cpdef Py_ssize_t visits_to_all(self)
    cpdef Py_ssize_t most_nominations(self)
    cpdef bint could_hold(self, EquivalenceClass group)
    cpdef object free(self, object node)
    cpdef list work(self, object node)
    @cython.locals(each=Nomination)
    cpdef dict room_for(self, object node, object end, object place=*)
    cdef void _take_changes(self, bint placed)
    cdef void _pass_on(self, Py_ssize_t behind, Py_ssize_t touched)
    @cython.locals(nomination=Nomination, each=Nomination, most=dict, needed=dict)
    cdef dict _needed(self, object node, object queue, object end)
    @cython.locals(nomination=Nomination)
    cdef void _update(self, object node)
    @cython.locals(nomination=Nomination, each=Nomination)
    cdef dict _kept_from_offers(self, object node, object free)


cdef list _take_first(dict nodes, Py_ssize_t count)
