cimport cython

from apportion.allocator.placement.bindings cimport Binding
from apportion.allocator.placement.state.node cimport Node
from apportion.allocator.placement.state.nodes cimport Nodes


@cython.final
cdef class State:
    cdef readonly Nodes nodes
    cdef public object pods, volumes, objects

    @cython.locals(nodes=Nodes, node=Node)
    cpdef void occupy(self, Binding binding, object traits)
    @cython.locals(nodes=Nodes, node=Node)
    cpdef object vacate(self, Binding binding)
