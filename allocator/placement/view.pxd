cimport cython

from apportion.allocator.placement.bindings cimport Binding
from apportion.allocator.placement.search.ranking cimport Ranking
from apportion.allocator.placement.search.search cimport Search
from apportion.allocator.placement.shapes cimport Shape
from apportion.allocator.placement.state.cluster cimport State
from apportion.allocator.placement.state.node cimport Node


@cython.final
cdef class View:
    cdef readonly State state
    cdef readonly object nodes
    cdef View _below
    cdef bint _shares_specs
    cdef object _policies, _eligible_budget, _ranking_budget
    cdef dict _plugins, _stages, _eligible, _rankings, _searches

    cpdef Search search(self, Shape pod)
    @cython.locals(binding=Binding)
    cpdef Binding bind(self, Shape pod, Node node, object gpus=*, object started=*, object owner=*)
    @cython.locals(search=Search)
    cpdef list place(self, Shape pod, Py_ssize_t count, object started)
    cdef object _stage(self, object policy, str reads)
    cdef Ranking _ranking(self, Shape pod)
    cdef object _eligible_nodes(self, Shape pod)
