cimport cython

from apportion.proto.resources.footprint cimport Footprint


@cython.no_gc
cdef class Resources:
    cdef readonly dict plain, others
    cdef object _spelling
    cdef Footprint _footprint
    cdef Py_hash_t _hash

    cpdef Footprint footprint(self)
    cpdef Resources rounded_down(self)


cpdef Resources bundle(dict plain, dict others)
cdef Py_ssize_t _items_in(amount) except -1
