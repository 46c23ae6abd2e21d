cimport cython


@cython.final
cdef class Shape:
    cdef readonly object spec, policy, gpus, arriving, assumed_cpus, assumed_mem, traits
    cdef readonly dict requests
    cdef readonly tuple claims
    cdef readonly double cpus, mem
    cdef public bint dependent
    cdef object __weakref__


cdef object _cpus_and_mem(object resources)
