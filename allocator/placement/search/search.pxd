cimport cython

from apportion.allocator.placement.search.ranking cimport Ranking
from apportion.allocator.placement.search.stages cimport add_scores, passes, passing
from apportion.allocator.placement.shapes cimport Shape
from apportion.allocator.placement.state.cluster cimport State


@cython.final
cdef class Search:
    cdef readonly Ranking ranking
    cdef readonly object stage
    cdef State _state
    cdef Shape _pod
    cdef object _budget, _filters, _objectors, _scores
    cdef bint _elementwise
    cdef long long _version

    cpdef object best(self, object bias=*)
    @cython.locals(state=State, version=cython.longlong)
    cpdef object cluster_filters(self)
    cpdef object totals(self, object bias=*)
    cdef object _biased(self, object bias)
    cdef object _filtered(self, object totals)
    cdef object _top(self, object totals)
    cdef object _top_passing(self, object totals)
