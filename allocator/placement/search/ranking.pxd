cimport cython

from apportion.allocator.placement.search.stages cimport add_scores, passes, passing
from apportion.allocator.placement.state.nodes cimport Nodes


@cython.final
cdef class Ranking:
    cdef readonly object eligible, filters
    cdef public bint counted, reused
    cdef Nodes _nodes
    cdef object _pod, _scores, _totals
    cdef bint _elementwise, _by_amounts
    cdef long long _position, _version

    cpdef void forget(self)
    @cython.locals(nodes=Nodes, changed=list)
    cpdef object totals(self, object budget)
    cdef object best_once(self)
    cdef object _judge_all(self)
    cdef object _runs(self)
    cdef void _judge_one(self, object row)
    cdef object _judge(self, object rows, object base)
    cdef object _writable(self)
