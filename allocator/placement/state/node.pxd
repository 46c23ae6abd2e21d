cimport cython

from apportion.allocator.placement.bindings cimport Binding
from apportion.allocator.placement.shapes cimport Shape


@cython.final
cdef class Node:
    cdef readonly object row, name, spec, layer, offerable_ports, assumed_cpus, assumed_mem, pod_room, gpu_room
    cdef public object taken_ports
    cdef public dict free
    cdef readonly dict capacity, bindings, held
    cdef readonly list ports
    cdef readonly double cpu_size, cpu_used, cpu_left, cpu_load, mem_size, mem_used, mem_left, mem_load
    cdef readonly double mean_weight, both_sizes

    @cython.locals(twin=Node)
    cpdef Node copy(self, object layer)
    @cython.locals(twin=Node)
    cpdef Node emptied(self, object layer)
    @cython.locals(cpus=double, mem=double)
    cpdef void measure(self)
    @cython.locals(count=Py_ssize_t, whole=Py_ssize_t, held=dict, free=list)
    cpdef list devices(self)
    @cython.locals(free=dict)
    cpdef dict free_with(self, object more)
    cpdef object ports_taken_from(self, object free)
    cpdef void add(self, Binding binding, object traits)
    cpdef object remove(self, Binding binding)
    @cython.locals(shape=Shape, free=dict)
    cdef void _charge(self, Binding binding, object sign)


cdef (double, double, double) _load(double size, double free, double assumed)
