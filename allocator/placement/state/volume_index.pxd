cimport cython


cpdef tuple usable_from(object volume)


@cython.final
@cython.no_gc
cdef class _Bucket:
    cdef readonly object rows
    cdef readonly list volumes


@cython.final
cdef class VolumeIndex:
    cdef readonly object need, largest
    cdef object _labels
    cdef list _buckets
    cdef dict _numbers, _buckets_by_row

    @cython.locals(twin=VolumeIndex)
    cpdef VolumeIndex copy(self)
    cdef _Bucket _bucket(self, object volume)
    cdef void _measure(self, object rows)
